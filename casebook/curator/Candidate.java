import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.api.BackgroundCallback;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderLatchListener;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.Watcher;
import retroscope.retrolog.Log;
import retroscope.retrolog.Node;
import retroscope.retrolog.RetroLog;

/** Stands for leader until its input ends. The arguments are ZooKeeper's address and a session timeout in seconds. */
public class Candidate {
    private static final Node NODE = RetroLog.connect(null, null); // the store and the name come from the environment
    private static final Log LOG = NODE.log("latch");

    public static void main(String[] arguments) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder()
                .connectString(arguments[0])
                .sessionTimeoutMs(1000 * Integer.parseInt(arguments[1]))
                .retryPolicy(new RetryForever(100))
                .build();
        client.getConnectionStateListenable().addListener((ignored, state) -> announce("connection", state));
        client.start();
        followFirstSession(client);

        LeaderLatch latch = new LeaderLatch(client, "/latch");
        latch.addListener(new LeaderLatchListener() {
            @Override
            public void isLeader() {
                announce("leader", true);
            }

            @Override
            public void notLeader() {
                announce("leader", false);
            }
        });
        announce("leader", false);
        latch.start();
        while (latch.getOurPath() == null) {
            Thread.sleep(10);
        }
        announce("in_line", true);

        System.in.read();
        System.exit(0);
    }

    /** After a reconnection, announces whether the server still keeps our first session, and then when it ends it. */
    private static void followFirstSession(CuratorFramework client) throws Exception {
        String marker = client.create().withMode(CreateMode.EPHEMERAL).forPath("/" + NODE.name());
        BackgroundCallback onReply =
                (ignored, reply) -> announce("first_session", reply.getStat() != null ? "alive" : "expired");
        Watcher onDeletion = event -> {
            if (event.getType() == Watcher.Event.EventType.NodeDeleted) {
                announce("first_session", "expired");
            }
        };
        client.getConnectionStateListenable().addListener((ignored, state) -> {
            if (state == ConnectionState.RECONNECTED) {
                try {
                    client.checkExists().usingWatcher(onDeletion).inBackground(onReply).forPath(marker);
                } catch (Exception error) {
                    throw new IllegalStateException(error);
                }
            }
        });
    }

    /** Logs a variable, and prints it for the test to wait on. */
    private static void announce(String name, Object value) {
        LOG.set(name, value);
        System.out.println(name + " = " + value);
    }
}
