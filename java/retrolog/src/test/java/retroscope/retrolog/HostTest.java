package retroscope.retrolog;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.junit.rules.Timeout;

/** What the host sees. What reaches a store is tested from Python, through the real ingest. */
public class HostTest {
    private static final long T0 = 1_767_225_600_000_000_000L;
    private static final Duration LONG = Duration.ofSeconds(30);

    @Rule
    public final TemporaryFolder folder = new TemporaryFolder();
    @Rule
    public final Timeout timeout = Timeout.seconds(60);

    private RetroLog settings() {
        return RetroLog.settings().url(folder.getRoot().toString()).node("n1");
    }

    private static void assertRefused(String reason, RetroLog settings) {
        String message = assertThrows(IllegalArgumentException.class, settings::connect).getMessage();
        assertTrue(message, message.contains(reason));
        assertFalse(message, message.contains("secret"));
    }

    private RetroLog kafka(String... pairs) {
        Map<String, String> kafka = new HashMap<>();
        for (int i = 0; i < pairs.length; i += 2) {
            kafka.put(pairs[i], pairs[i + 1]);
        }
        return settings().url("kafka://127.0.0.1:1/topic").kafka(kafka);
    }

    @Test
    public void badSettingsThrowInConnect() throws IOException {
        assertRefused("needs a name", settings().node(""));
        assertRefused("at least 4096", settings().bufferBytes(4095));
        assertRefused("skew", settings().maxSkew(Duration.ofSeconds(-1)));
        assertRefused("epoch nanoseconds", settings().wallNs(() -> -1));
        assertRefused("folder of a store", settings().url("s3://user:secret@127.0.0.1/bucket"));
        assertRefused("no login", settings().url("kafka://user:secret@127.0.0.1/topic"));
        assertRefused("HOST:PORT", settings().url("kafka://127.0.0.1:65536/topic"));
        assertRefused("/TOPIC", settings().url("kafka://127.0.0.1:1"));
        assertRefused("no Kafka setting pasword", kafka("pasword", "secret"));
        assertRefused("durable run needs the folder", kafka().durable(true));
        assertRefused("both", kafka("password", "secret"));
        assertRefused("one of gzip", kafka("compression", "lzma"));
        assertRefused("tls is off", kafka("tls", "off", "ca_file", "ca.pem"));
        assertRefused("cannot load", kafka("ca_file", new File(folder.getRoot(), "none.pem").toString()));
        assertRefused("BEGIN CERTIFICATE", kafka("ca_file", folder.newFile().toString()));
        assertThrows(UncheckedIOException.class, settings().url(folder.newFile().toString())::connect);
    }

    @Test
    public void aMisplacedUrlIsRefusedAndNotQuoted() {
        String url = "kafka://user:secret@127.0.0.1/topic";
        assertRefused("folder of a store", settings().url(folder.getRoot() + "/s3:/user:secret@bucket"));
        assertRefused("folder of a store", settings().url("user:secret@127.0.0.1:1/topic"));
        assertRefused("folder of a store", settings().url("host=db password=secret"));
        assertRefused("folder of a store", settings().url("password=secret url=s3://bucket"));
        assertRefused("node's name", settings().node(url));
        assertRefused("one of gzip", kafka("compression", url));
        assertRefused("not a URL", kafka("ca_file", url));
        assertRefused("no Kafka setting", kafka(url, "on"));
    }

    @Test
    public void aLoginGoesOverTlsUnlessThatIsSwitchedOff() {
        Map<String, String> login = new HashMap<>();
        login.put("username", "user");
        login.put("password", "a\"b\\");
        Map<String, Object> settings = new KafkaTopic("kafka://127.0.0.1/topic", login).settings;
        assertEquals("SASL_SSL", settings.get("security.protocol"));
        assertTrue(settings.get("sasl.jaas.config").toString().endsWith("password=\"a\\\"b\\\\\";"));
    }

    @Test
    public void noValueThrows() {
        List<Object> cycle = new ArrayList<>();
        cycle.add(cycle);
        Object throwing = new AbstractList<Object>() {
            @Override
            public Object get(int index) {
                throw new AssertionError("secret");
            }

            @Override
            public int size() {
                return 1;
            }
        };
        Object[] values = {
            new Object(), cycle, Collections.nCopies(Integer.MAX_VALUE, 0), Collections.singletonMap(1, 2), throwing,
        };
        try (Node node = settings().connect()) {
            node.log("app").set(null, 1);
            node.log("app").update(null);
            node.log(null).set("x", 1);
            for (Object value : values) {
                node.log("app").set("x", value);
            }
            assertEquals(3 + values.length, node.stats().badValues());
            assertEquals("cannot log x: java.lang.AssertionError", node.stats().lastError());
            assertTrue(node.flush(LONG));
        }
    }

    @Test
    public void aBadTtlIsCountedAndNotThrown() {
        Duration[] bad = {Duration.ZERO, Duration.ofNanos(-1), Duration.ofDays(3661), Duration.ofSeconds(1L << 62)};
        try (Node node = settings().connect()) {
            for (Duration ttl : bad) {
                node.log("app").set("x", 1, ttl);
                node.log("app").update(Collections.singletonMap("x", 1), ttl);
            }
            node.log("app").set("x", 1, Duration.ofDays(3660));
            node.log("app").set("x", 1, null);
            assertEquals(2 * bad.length, node.stats().badValues());
        }
    }

    @Test
    public void aRunsIdTellsWhereItLogs() throws IOException {
        Path store = folder.newFolder().toPath().toRealPath();
        Path link = Files.createSymbolicLink(folder.getRoot().toPath().resolve("link"), store);
        try (Node node = settings().url(link.toString()).connect()) {
            assertTrue(Token.parse(node.send()).run.startsWith(RunIds.markOf("folder:" + store)));
        }
        assertTrue(Token.parse(settings().url("").connect().send()).run.startsWith("000"));
    }

    @Test
    public void aNewLogIsInTheSpoolOnceItIsOpen() throws IOException {
        Gate gate = new Gate(folder.getRoot().toPath());
        try (Node node = gate.connect(settings(), "n1")) {
            node.log("fresh");
            assertTrue(gate.took("fresh"));
        }
    }

    @Test
    public void onlyTheFirstNewLogWaitsForATransportThatHangs() throws IOException {
        Gate gate = new Gate(folder.getRoot().toPath());
        try (Node node = gate.connect(settings(), "n1")) {
            gate.shut();
            for (int i = 0; i < 1000; i++) { // if each waited, the test would time out
                node.log("log-" + i);
            }
            assertFalse(gate.took("log-0"));
            gate.open();
        }
        assertTrue(gate.took("log-999"));
    }

    @Test
    public void nodesWithoutANameTakeTheLowestFreeOne() {
        RetroLog unnamed = settings().node(null);
        Node first = unnamed.connect();
        try (Node second = unnamed.connect(); Node third = unnamed.connect()) {
            assertEquals(first.name() + "_2", second.name());
            assertEquals(first.name() + "_3", third.name());
            first.close();
            try (Node again = unnamed.connect()) {
                assertEquals(first.name(), again.name());
            }
        }
    }

    @Test
    public void withNoUrlTheClockStillPropagates() {
        Node ahead = settings().url("").wallNs(() -> T0 + 5000).connect();
        Node behind = settings().url("").wallNs(() -> T0).connect();
        behind.log("app").set("x", 1);
        assertEquals("hello", behind.unwrap(ahead.wrap("hello")));
        assertArrayEquals(new byte[] {-1}, behind.unwrap(ahead.wrap(new byte[] {-1})));
        assertTrue(Token.parse(behind.send()).stamp > T0 + 5001);
        assertTrue(behind.close(Duration.ZERO));
    }

    @Test
    public void aMessageWithoutATokenIsReturnedWhole() {
        Node node = settings().url("").connect();
        assertEquals("short", node.unwrap("short"));
        assertArrayEquals(new byte[50], node.unwrap(new byte[50]));
        assertNull(node.unwrap((String) null));
        node.receive((byte[]) null);
        node.receive(Names.utf8(node.send()));
        assertEquals(4, node.stats().badTokens());
    }

    @Test
    public void aRestartUnderAClockSetBackStartsAboveTheLastRun() {
        Node first = settings().wallNs(() -> T0).connect();
        long before = Token.parse(first.send()).stamp;
        assertTrue(first.close(LONG));
        try (Node second = settings().wallNs(() -> T0 - 3_600_000_000_000L).connect()) {
            assertTrue(Token.parse(second.send()).stamp > before);
        }
    }

    @Test
    public void theCounterCarriesOnWhenTheWallClockFails() {
        AtomicLong divisor = new AtomicLong(1);
        Node node = settings().url("").wallNs(() -> T0 / divisor.get()).connect();
        node.send();
        divisor.set(0);
        assertEquals(T0 + 1, Token.parse(node.send()).stamp);
    }

    @Test
    public void anInterruptedThreadStillClosesAndStaysInterrupted() {
        Node node = settings().connect();
        node.log("app").set("x", 1);
        Thread.currentThread().interrupt();
        assertTrue(node.close(LONG));
        assertTrue(Thread.interrupted());
        assertTrue(node.flush(Duration.ZERO));
    }

    @Test
    public void aSpoolThatCannotBeWrittenIsReportedAndTriedAgain() throws IOException {
        File spool = new File(folder.getRoot(), "spool");
        try (Node node = settings().connect()) {
            assertTrue(node.flush(LONG));
            while (!spool.isFile()) { // a heartbeat may make the folder anew
                Files.move(spool.toPath(), folder.newFolder().toPath().resolve("moved"));
                spool.createNewFile();
            }
            while (node.stats().lastError() == null) {
                node.flush(Duration.ofMillis(50));
            }
            assertFalse(node.flush(Duration.ofMillis(300)));
            Files.delete(spool.toPath());
            assertTrue(node.flush(LONG));
        }
    }

    @Test
    public void aStuckTransportCostsBoundedMemoryAndLetsCloseReturn() throws IOException, InterruptedException {
        Gate gate = new Gate(folder.getRoot().toPath());
        Node node = gate.connect(settings().bufferBytes(64 << 10), "n1");
        gate.shut();
        for (int i = 0; i < 100_000; i++) {
            node.log("app").set("x", i);
        }
        assertTrue(node.stats().droppedEvents() > 100_000 - (128 << 10) / 16);
        assertFalse(node.close(Duration.ofMillis(100)));
        gate.closed.await();
    }
}
