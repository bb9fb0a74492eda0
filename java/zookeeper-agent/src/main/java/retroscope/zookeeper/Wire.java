package retroscope.zookeeper;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.zookeeper.data.Id;
import org.apache.zookeeper.server.quorum.QuorumPacket;
import retroscope.retrolog.Node;

/**
 * Carries tokens between servers, in places that a server without the agent does not act on: as the last of a quorum
 * packet's identities, and behind a vote.
 *
 * <p>A server's own token can come back to it. One without the agent answers a ping, or a request to revalidate a
 * session, with the identities that it was sent, and every server sends its vote to itself. That is no receipt.
 */
final class Wire {
    private static final int REQUEST = 1, FOLLOWERINFO = 11, OBSERVERINFO = 16, LEADERINFO = 17;
    /** The schemes of a token that stands in for no list of identities, and of one added to a list. */
    private static final String ALONE = "hlc", ADDED = "+hlc";
    private static final int TOKEN_BYTES = 37;
    /** Where in a token the id of its sender's run begins. */
    private static final int RUN_AT = 20;
    /** The size of a vote's fields before its configuration, the last of which is that configuration's size. */
    private static final int VOTE_HEAD_BYTES = 44;

    private final Node node;
    private final String endOfOwnTokens;
    private volatile boolean leaderHasAgent;

    Wire(Node node) {
        this.node = node;
        endOfOwnTokens = node.send().substring(RUN_AT);
    }

    /** Returns a copy, since the leader sends one packet to all its followers at once. */
    QuorumPacket stamped(QuorumPacket packet) {
        // The identities of a request are the client's, and are acted on: only an agent may be sent one more.
        if (packet.getType() == REQUEST && !leaderHasAgent) {
            return packet;
        }
        List<Id> own = packet.getAuthinfo();
        List<Id> identities = own == null ? new ArrayList<>(1) : new ArrayList<>(own);
        identities.add(new Id(own == null ? ALONE : ADDED, node.send()));
        return new QuorumPacket(packet.getType(), packet.getZxid(), packet.getData(), identities);
    }

    /** Receives the token, and leaves the packet as its sender's ZooKeeper made it. */
    void arrived(QuorumPacket packet) {
        List<Id> identities = packet.getAuthinfo();
        Id last = identities == null || identities.isEmpty() ? null : identities.get(identities.size() - 1);
        boolean found = last != null && (ALONE.equals(last.getScheme()) || ADDED.equals(last.getScheme()))
                && last.getId() != null && last.getId().length() == TOKEN_BYTES;
        if (found) {
            identities.remove(identities.size() - 1);
            packet.setAuthinfo(ALONE.equals(last.getScheme()) ? null : identities);
            receive(last.getId());
        }
        int type = packet.getType();
        if (type == LEADERINFO) {
            leaderHasAgent = found;
        }
        if (!found && (type == LEADERINFO || type == FOLLOWERINFO || type == OBSERVERINFO)) {
            Agent.say(type == LEADERINFO
                    ? "the leader has no agent, so cuts are only as consistent as the wall clocks"
                    : "a server without the agent has joined, and queries will not see it");
        }
    }

    ByteBuffer stamped(ByteBuffer vote) {
        byte[] token = node.send().getBytes(StandardCharsets.US_ASCII);
        return ByteBuffer.allocate(vote.capacity() + token.length).put(vote.array()).put(token);
    }

    void arrived(ByteBuffer vote) {
        int tokenAt = vote.capacity() - TOKEN_BYTES;
        if (tokenAt >= VOTE_HEAD_BYTES && tokenAt - VOTE_HEAD_BYTES == sizeOfConfiguration(vote)) {
            receive(new String(vote.array(), tokenAt, TOKEN_BYTES, StandardCharsets.ISO_8859_1));
        }
    }

    private void receive(String token) {
        if (!token.endsWith(endOfOwnTokens)) {
            node.receive(token);
        }
    }

    private static int sizeOfConfiguration(ByteBuffer vote) {
        return ByteBuffer.wrap(vote.array()).getInt(VOTE_HEAD_BYTES - Integer.BYTES);
    }
}
