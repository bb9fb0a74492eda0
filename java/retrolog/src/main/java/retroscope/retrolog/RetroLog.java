package retroscope.retrolog;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.security.SecureRandom;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.function.LongSupplier;

/**
 * Settings into a running node. This is the one place where the client throws: {@link IllegalArgumentException} for a
 * bad setting, and {@link UncheckedIOException} for a folder that cannot be written.
 */
public final class RetroLog {
    private static final long MIN_BUFFER_BYTES = 4096;
    private static final Duration GREATEST_SKEW = Duration.ofDays(366);

    private String url;
    private String node;
    private long bufferBytes = 32 << 20;
    private Duration maxSkew = Duration.ofSeconds(60);
    private LongSupplier wallNs = RetroLog::systemWallNs;
    private Map<String, String> kafka = Collections.emptyMap();

    private RetroLog() {}

    /** Starts a run of a node with the default settings. Null stands for the default of either argument. */
    public static Node connect(String url, String node) {
        return settings().url(url).node(node).connect();
    }

    public static RetroLog settings() {
        return new RetroLog();
    }

    /** A store's folder or kafka://HOST:PORT/TOPIC; by default RETROLOG_URL. If empty, only the clock propagates. */
    public RetroLog url(String url) {
        this.url = url;
        return this;
    }

    /** The node's name in queries; by default RETROLOG_NODE, and else the host's name. */
    public RetroLog node(String node) {
        this.node = node;
        return this;
    }

    /** How much may wait for the disk or broker. */
    public RetroLog bufferBytes(long bufferBytes) {
        this.bufferBytes = bufferBytes;
        return this;
    }

    /** How far ahead of the wall clock a peer's stamp may be. */
    public RetroLog maxSkew(Duration maxSkew) {
        this.maxSkew = maxSkew;
        return this;
    }

    /** The wall clock, in epoch nanoseconds. If it fails later, the counter carries on. */
    public RetroLog wallNs(LongSupplier wallNs) {
        this.wallNs = wallNs;
        return this;
    }

    /** The compression, TLS and SASL settings of a kafka:// URL, which default to RETROLOG_KAFKA_*. */
    public RetroLog kafka(Map<String, String> kafka) {
        this.kafka = new HashMap<>(kafka);
        return this;
    }

    /** Starts a run of a node, and waits up to 0.5 s for its first frame to leave. */
    public Node connect() {
        String name = Names.of(node == null ? defaultName() : node);
        check(name);
        String place = url == null ? environment("RETROLOG_URL") : url;
        String run = Token.hex(new SecureRandom().nextLong());
        if (place.isEmpty()) {
            return new Node(name, new Recorder(run, null, wallNs, maxSkew.toNanos(), 0), null);
        }
        if (place.startsWith("kafka://")) {
            KafkaTopic topic = new KafkaTopic(place, kafka);
            requireClass("org.apache.kafka.clients.producer.KafkaProducer", "a kafka:// URL needs kafka-clients");
            if (topic.settings.get("compression.type").equals("zstd")) {
                requireClass("com.github.luben.zstd.Zstd", "zstd compression needs zstd-jni");
            }
            return start(name, run, new KafkaTransport(topic, name), ClockFile.ofUser(topic.toString(), name));
        }
        if (place.startsWith("kafka:") || Urls.isMisplaced(place)) {
            throw new IllegalArgumentException(
                    "cannot log to this URL: give the folder of a store, or kafka://HOST:PORT/TOPIC");
        }
        Path spool = Paths.get(place).toAbsolutePath().resolve("spool");
        try {
            return start(name, run, new SpoolTransport(spool, run), new ClockFile(spool, name));
        } catch (IOException error) {
            throw new UncheckedIOException("cannot write to " + spool + ": " + error, error);
        }
    }

    Node start(String name, String run, Transport transport, ClockFile clockFile) {
        Semaphore wake = new Semaphore(0);
        Framer framer = new Framer(name, run, bufferBytes, wake::release);
        Recorder recorder = new Recorder(run, framer, wallNs, maxSkew.toNanos(), clockFile.read());
        Pump pump = new Pump(recorder, transport, clockFile, wake);
        pump.start();
        return new Node(name, recorder, pump);
    }

    static String environment(String variable) {
        String value = System.getenv(variable);
        return value == null ? "" : value;
    }

    private void check(String name) {
        if (name.isEmpty()) {
            throw new IllegalArgumentException("a node needs a name");
        }
        if (Urls.hasLogin(name)) {
            throw new IllegalArgumentException("a node's name is stored, so it cannot be a URL with a login");
        }
        if (bufferBytes < MIN_BUFFER_BYTES) {
            throw new IllegalArgumentException("the buffer needs at least " + MIN_BUFFER_BYTES + " bytes");
        }
        if (maxSkew == null || maxSkew.isNegative() || maxSkew.compareTo(GREATEST_SKEW) > 0) {
            throw new IllegalArgumentException("the greatest skew must be from 0 to 366 days, not " + maxSkew);
        }
        long now = wallNs == null ? -1 : wallNs.getAsLong();
        if (now < 0 || now > Recorder.LATEST_WALL_NS) {
            throw new IllegalArgumentException("the wall clock must return epoch nanoseconds");
        }
    }

    private static String defaultName() {
        String name = environment("RETROLOG_NODE");
        try {
            return name.isEmpty() ? InetAddress.getLocalHost().getHostName() : name;
        } catch (UnknownHostException error) {
            throw new IllegalArgumentException("the host's name does not resolve, so name the node", error);
        }
    }

    private static void requireClass(String name, String otherwise) {
        try {
            Class.forName(name, false, RetroLog.class.getClassLoader());
        } catch (ClassNotFoundException error) {
            throw new IllegalArgumentException(otherwise + " on the class path", error);
        }
    }

    private static long systemWallNs() {
        Instant now = Instant.now();
        return now.getEpochSecond() * 1_000_000_000L + now.getNano();
    }
}
