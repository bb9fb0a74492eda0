package retroscope.retrolog;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.junit.rules.Timeout;

/** Getting back to true time, after a wall clock that was ahead has been corrected. */
public class RewindTest {
    private static final long HOUR_NS = 3600 * Clock.SECOND_NS;
    private static final Duration LONG = Duration.ofSeconds(30);

    @Rule
    public final TemporaryFolder folder = new TemporaryFolder();
    @Rule
    public final Timeout timeout = Timeout.seconds(60);

    private final long now = System.currentTimeMillis() * 1_000_000;
    private volatile long wall = now + 2 * HOUR_NS;
    private final RetroLog settings = RetroLog.settings().node("n1").wallNs(() -> wall);
    private Gate gate;

    @Before
    public void makeSpool() throws IOException {
        gate = new Gate(folder.getRoot().toPath());
        settings.url(folder.getRoot().toString());
    }

    private static long stampOf(Node node) {
        return Token.parse(node.send()).stamp;
    }

    private void correctClock(Node node) throws InterruptedException {
        wall = now;
        while (stampOf(node) > now + HOUR_NS) {
            Thread.sleep(10);
        }
    }

    @Test
    public void flushAndCloseWaitForFramesThatAreStampedBeforeDeliveredOnes() throws InterruptedException {
        Node node = gate.connect(settings, "n1");
        Log log = node.log("app");
        assertTrue(node.flush(LONG));
        correctClock(node);
        gate.shut();
        log.set("after", 1);
        assertFalse(node.flush(Duration.ofMillis(100)));
        gate.open();
        assertTrue(node.flush(LONG));
        assertTrue(gate.took("after"));
        gate.shut();
        assertFalse(node.close(Duration.ofMillis(100)));
    }

    @Test
    public void aGoodbyeIsSaidInTrueTimeEvenAmidAnOverflow() {
        Node node = gate.connect(settings.bufferBytes(4096), "n1");
        Log log = node.log("app");
        gate.shut();
        for (int i = 0; i < 10_000; i++) {
            log.set("x", i);
        }
        log.set("kept", 1);
        wall = now;
        gate.open();
        assertTrue(node.close(LONG));
        assertTrue(gate.took("kept") && gate.took("misplaced"));
        assertTrue(gate.last().watermark < now + HOUR_NS);
    }

    @Test
    public void aRestartIgnoresAStrandedWatermarkAndSavesOverIt() {
        assertTrue(settings.connect().close(LONG));
        wall = now;
        Node second = settings.connect();
        long stamp = stampOf(second);
        assertTrue(stamp < now + HOUR_NS);
        assertTrue(second.close(LONG));
        wall = now - HOUR_NS;
        try (Node third = settings.connect()) {
            assertTrue(stampOf(third) > stamp);
        }
    }

    @Test
    public void aFileWithOnlyAWatermarkIsStillAFloor() throws IOException {
        wall = now;
        long saved = now + 30 * Clock.SECOND_NS;
        Bytes stamp = new Bytes().littleEndian(saved, 8);
        Path path = Home.inSpool(folder.getRoot().toPath().resolve("spool")).clockFile("n1");
        Files.createDirectories(path.getParent());
        Files.write(path, stamp.littleEndian(Draft.crc32(stamp.toArray()), 4).toArray());
        try (Node node = settings.connect()) {
            assertTrue(stampOf(node) > saved);
        }
    }

    @Test
    public void theFileKeepsAWriteThatIsSavedAfterAnotherRunsLaterHeartbeat() throws IOException {
        Path path = folder.getRoot().toPath().resolve("clock");
        ClockFile idle = new ClockFile(path, stamp -> false);
        ClockFile writing = new ClockFile(path, stamp -> false);
        idle.save(new Trail(30, 0, 0));
        writing.save(new Trail(20, 10, 0));
        assertEquals(30, idle.read().last);
        idle.save(new Trail(40, 0, 0));
        assertEquals(10, idle.read().lastWrite);
        idle.close();
        writing.close();
    }

    @Test
    public void aWallClockThatFailsOrFallsBehindTheSystemsStrandsNothing() {
        Clock clock = new Clock(() -> wall, () -> now, 60 * Clock.SECOND_NS);
        assertFalse(clock.isStranded(now + HOUR_NS, 0));
        assertFalse(clock.isStranded(now, now - HOUR_NS));
        assertFalse(clock.isStranded(now + 61 * Clock.SECOND_NS, now));
        assertTrue(clock.isStranded(now + 61 * Clock.SECOND_NS + 1, now));
    }

    @Test
    public void aNodeThatLogsNowhereGetsBackToo() {
        Node node = settings.url("").connect();
        node.send();
        wall = now;
        assertEquals(now + 1, stampOf(node));
    }
}
