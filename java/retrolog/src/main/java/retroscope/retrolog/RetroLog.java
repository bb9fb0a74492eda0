package retroscope.retrolog;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.nio.file.Path;
import java.nio.file.Paths;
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
    /** Null leaves it to the environment. */
    private Boolean durable;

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

    /** The node's name in queries; by default RETROLOG_NODE, and else the first free one of HOST, HOST_2 and so on. */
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

    /**
     * Whether each step is in the folder when its call returns, so that a killed run loses nothing; by default
     * whether RETROLOG_DURABLE is 1. A kafka:// URL refuses this setting, and ignores the variable.
     */
    public RetroLog durable(boolean durable) {
        this.durable = durable;
        return this;
    }

    /** Starts a run of a node, and waits up to 0.5 s for its first frame to leave. */
    public Node connect() {
        String given = node == null ? environment("RETROLOG_NODE") : node;
        boolean named = node != null || !given.isEmpty();
        String name = Names.of(named ? given : hostName());
        check(name);
        String place = url == null ? environment("RETROLOG_URL") : url;
        if (place.isEmpty()) {
            return new Node(name, new Recorder(RunIds.next(RunIds.NOWHERE), null, clock()), null);
        }
        if (place.startsWith("kafka://")) {
            return connectToKafka(new KafkaTopic(place, kafka), name, named);
        }
        if (place.startsWith("kafka:") || Urls.isMisplaced(place)) {
            throw new IllegalArgumentException(
                    "cannot log to this URL: give the folder of a store, or kafka://HOST:PORT/TOPIC");
        }
        Path store = Paths.get(place).toAbsolutePath();
        try {
            return connectToFolder(store, name, named);
        } catch (IOException error) {
            throw new UncheckedIOException("cannot write to " + store.resolve("spool") + ": " + error, error);
        }
    }

    private Node connectToKafka(KafkaTopic topic, String nameOrHost, boolean named) {
        if (Boolean.TRUE.equals(durable)) {
            throw new IllegalArgumentException("a durable run needs the folder of a store, not a kafka:// URL");
        }
        requireClass("org.apache.kafka.clients.producer.KafkaProducer", "a kafka:// URL needs kafka-clients");
        if (topic.settings.get("compression.type").equals("zstd")) {
            requireClass("com.github.luben.zstd.Zstd", "zstd compression needs zstd-jni");
        }
        Home home = Home.ofUser(topic.toString());
        NameLock nameLock = named ? null : NameLock.claim(home, nameOrHost);
        String name = nameLock == null ? nameOrHost : nameLock.name;
        String run = RunIds.next(RunIds.markOf("kafka:" + topic.name));
        return start(name, run, new KafkaTransport(topic, name), home, nameLock, null);
    }

    private Node connectToFolder(Path store, String nameOrHost, boolean named) throws IOException {
        boolean inStep = durable == null ? isDurableByDefault() : durable;
        Path spool = store.resolve("spool");
        Home.makeFolder(spool);
        String run = RunIds.next(RunIds.markOf("folder:" + store.toRealPath()));
        Transport transport = new SpoolTransport(spool, run);
        Home home = Home.inSpool(spool);
        NameLock nameLock = named ? null : NameLock.claim(home, nameOrHost);
        String name = nameLock == null ? nameOrHost : nameLock.name;
        return start(name, run, transport, home, nameLock, inStep ? new RunLock(spool, run) : null);
    }

    /** Either lock may be null: one is for a default name, and the other for a durable run. */
    Node start(String name, String run, Transport transport, Home home, NameLock nameLock, RunLock runLock) {
        Semaphore wake = new Semaphore(0);
        Runnable onFrame = runLock == null ? wake::release : () -> {};
        Framer framer = new Framer(name, run, bufferBytes, maxSkew.toNanos(), onFrame);
        Clock clock = clock();
        ClockFile clockFile = new ClockFile(home.clockFile(name), stamp -> clock.isStranded(stamp, clock.wall()));
        Recorder recorder = new Recorder(run, framer, clock);
        recorder.resume(clockFile.read());
        Delivery delivery = new Delivery(recorder, transport, clockFile, runLock);
        if (runLock != null) {
            recorder.commitWith(delivery::commit);
        }
        Pump pump = new Pump(recorder, delivery, nameLock, wake);
        pump.start();
        return new Node(name, recorder, pump);
    }

    private Clock clock() {
        return new Clock(wallNs, RetroLog::systemWallNs, maxSkew.toNanos());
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
        if (now < 0 || now > Clock.LATEST_WALL_NS) {
            throw new IllegalArgumentException("the wall clock must return epoch nanoseconds");
        }
    }

    private static boolean isDurableByDefault() {
        String setting = environment("RETROLOG_DURABLE");
        if (!setting.matches("[01]?")) {
            throw new IllegalArgumentException("RETROLOG_DURABLE must be 1 or 0");
        }
        return setting.equals("1");
    }

    private static String hostName() {
        try {
            return InetAddress.getLocalHost().getHostName();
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
