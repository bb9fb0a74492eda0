package retroscope.retrolog;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/** A service for the Python tests to drive. It answers each line of its input with one, and exits without closing. */
public final class Peer {
    private final RetroLog settings = RetroLog.settings().bufferBytes(Long.getLong("buffer_bytes", 32 << 20));
    private volatile long offsetMs = Long.getLong("offset_ms", 0);
    private final Gate gate;
    private final Node node;
    private final Log log;

    private Peer() throws IOException {
        settings.wallNs(() -> (System.currentTimeMillis() + offsetMs) * 1_000_000);
        gate = Boolean.getBoolean("gated") ? new Gate(Paths.get(System.getenv("RETROLOG_URL"))) : null;
        node = gate == null ? settings.connect() : gate.connect(settings, System.getenv("RETROLOG_NODE"));
        log = node.log("app");
    }

    public static void main(String[] arguments) throws IOException {
        Peer peer = new Peer();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            System.out.println(peer.answer(line.split(" ")));
        }
    }

    private Object answer(String[] words) {
        switch (words[0]) {
            case "echo":
                String payload = node.unwrap(words[1]);
                log.set("received", Long.parseLong(payload));
                return node.wrap(payload);
            case "name":
                return node.name();
            case "another":
                return settings.connect().name();
            case "send":
                return node.send();
            case "receive":
                node.receive(words[1]);
                break;
            case "log":
                node.log(words[1]);
                break;
            case "offset":
                offsetMs = Long.parseLong(words[1]);
                break;
            case "lease":
                log.set("lease", 1, Duration.ofMillis(number(words[1])));
                log.update(Collections.singletonMap("held", 2), "k", Duration.ofMillis(number(words[1])));
                break;
            case "team":
                log.set("team", Collections.singleton("founder"), Duration.ofMillis(number(words[1])));
                break;
            case "join":
                log.add("team", words[1]);
                break;
            case "interrupt":
                Thread.currentThread().interrupt();
                break;
            case "count":
                IntStream.range(number(words[1]), number(words[2])).forEach(i -> log.set("n", i));
                break;
            case "keys":
                IntStream.range(0, number(words[1])).forEach(i -> log.set("keyed", i, i));
                break;
            case "churn":
                IntStream.range(0, number(words[1])).forEach(this::churn);
                break;
            case "threads":
                IntStream.range(0, 4).parallel().forEach(thread ->
                        IntStream.range(0, number(words[1])).forEach(i -> log.set("n", i, thread)));
                break;
            case "large":
                IntStream.range(0, number(words[1])).forEach(i -> large());
                break;
            case "doubts":
                IntStream.range(0, number(words[1])).forEach(i -> log.set(padded(i), new Object()));
                break;
            case "values":
                log.set("scalars", Arrays.asList((byte) 1, (short) 2, 0.5f, 'c', new StringBuffer("b"), TimeUnit.DAYS));
                log.set("arrays", new Object[] {new int[] {1, 2}, new byte[] {3}, new String[] {null}});
                log.set("record", Collections.singletonMap("peers", Collections.singleton("n2")));
                break;
            case "starve":
                starve();
                break;
            case "shut":
                gate.shut();
                break;
            case "open":
                gate.open();
                break;
            case "flush":
                return node.flush(Duration.ofMillis(number(words[1])));
            case "stats":
                return node.stats();
            default:
                throw new IllegalArgumentException(words[0]);
        }
        return "done";
    }

    private void churn(int i) {
        Map<String, Integer> both = new HashMap<>();
        both.put("a", i);
        both.put("b", i);
        log.update(both);
        log.add("window", i % 100);
        log.remove("window", (i + 97) % 100);
    }

    private void large() {
        Map<String, byte[]> both = new HashMap<>();
        both.put("a", new byte[260_000]);
        both.put("b", new byte[260_000]);
        log.update(both);
    }

    /** Writes while the heap is full. */
    private void starve() {
        Object[] hoard = null;
        for (int size = 1 << 16; size > 0; size /= 2) {
            try {
                while (true) {
                    Object[] more = new Object[size];
                    more[0] = hoard;
                    hoard = more;
                }
            } catch (OutOfMemoryError full) {
                log.set(node.name(), Boolean.TRUE);
            }
        }
        hoard[0] = null;
    }

    private static String padded(int number) {
        return String.format("%01024d", number);
    }

    private static int number(String word) {
        return Integer.parseInt(word);
    }
}
