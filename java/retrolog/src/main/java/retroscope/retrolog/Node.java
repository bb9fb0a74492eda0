package retroscope.retrolog;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A process's place in the system: its clock, its logs, and the tokens on its messages. It is safe under threads.
 * No method throws. Unless the run is durable, only {@code flush}, {@code close} and opening a new log wait.
 */
public final class Node implements AutoCloseable {
    static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(5);

    private final String name;
    private final Recorder recorder;
    /** Null if there is nowhere to log to. */
    private final Pump pump;
    private final Map<String, Log> logs = new ConcurrentHashMap<>();

    Node(String name, Recorder recorder, Pump pump) {
        this.name = name;
        this.recorder = recorder;
        this.pump = pump;
    }

    public String name() {
        return name;
    }

    /**
     * Opens a log. A new one waits briefly for its name to be delivered, so that a run which dies at once casts doubt
     * on it. If the name is refused, each write to the result is declared as a gap.
     */
    public Log log(String name) {
        try {
            String good = Names.of(name);
            if (!logs.containsKey(good)) {
                recorder.openLog(good);
                if (pump != null) {
                    pump.announce();
                }
                logs.putIfAbsent(good, new Log(recorder, good));
            }
            return logs.get(good);
        } catch (Refusal refusal) {
            return new Log(recorder, null);
        }
    }

    /** Returns a token for one outgoing message: 37 ASCII characters that are safe in a header, a URL or JSON. */
    public String send() {
        return recorder.send().toString();
    }

    /** Orders all that follows after the token's send. Anything but a token is counted, and changes nothing. */
    public void receive(String token) {
        received(token);
    }

    public void receive(byte[] token) {
        received(token != null && token.length == Token.LENGTH ? head(token) : null);
    }

    /** Returns the payload with a token in front. */
    public String wrap(String payload) {
        return payload == null ? null : send() + payload;
    }

    public byte[] wrap(byte[] payload) {
        if (payload == null) {
            return null;
        }
        byte[] message = Arrays.copyOf(Names.utf8(send()), Token.LENGTH + payload.length);
        System.arraycopy(payload, 0, message, Token.LENGTH, payload.length);
        return message;
    }

    /** Receives the token in front of a message and returns the rest. A message without one is returned whole. */
    public String unwrap(String message) {
        boolean fits = message != null && message.length() >= Token.LENGTH;
        return received(fits ? message.substring(0, Token.LENGTH) : null) ? message.substring(Token.LENGTH) : message;
    }

    public byte[] unwrap(byte[] message) {
        boolean fits = message != null && message.length >= Token.LENGTH;
        boolean found = received(fits ? head(message) : null);
        return found ? Arrays.copyOfRange(message, Token.LENGTH, message.length) : message;
    }

    /** Waits up to 5 s until all that was logged is durably delivered, or declared lost. False if time ran out. */
    public boolean flush() {
        return flush(CLOSE_TIMEOUT);
    }

    public boolean flush(Duration timeout) {
        return pump == null || pump.flush(timeout);
    }

    /** Says goodbye and flushes for up to 5 s. Afterwards logging does nothing, and the clock still propagates. */
    @Override
    public void close() {
        close(CLOSE_TIMEOUT);
    }

    /** Returns false if time ran out. */
    public boolean close(Duration timeout) {
        return pump == null || pump.close(timeout);
    }

    public Stats stats() {
        return recorder.stats();
    }

    private boolean received(String text) {
        Token token = Token.parse(text);
        recorder.receive(token);
        return token != null;
    }

    private static String head(byte[] message) {
        return new String(message, 0, Token.LENGTH, StandardCharsets.ISO_8859_1);
    }
}
