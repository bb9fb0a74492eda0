package retroscope.retrolog;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.io.File;
import java.io.IOException;
import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.After;
import org.junit.Before;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import org.junit.rules.Timeout;

/** What is in the spool, and whether the lock file is, when a call of a durable run returns. */
public class DurableTest {
    /** A system without a boot id has no lock files. */
    private static final boolean PROVABLE = new File("/proc/sys/kernel/random/boot_id").exists();

    @Rule
    public final TemporaryFolder folder = new TemporaryFolder();
    @Rule
    public final Timeout timeout = Timeout.seconds(60);

    private Gate gate;
    private Node node;
    private Log log;
    private File lock;

    @Before
    public void connect() throws IOException {
        gate = new Gate(folder.getRoot().toPath());
        node = gate.connectDurably(RetroLog.settings(), "n1");
        log = node.log("app");
        lock = new File(folder.getRoot(), "spool/" + Gate.RUN + ".lock");
    }

    @After
    public void close() throws InterruptedException {
        assertTrue(node.close(Duration.ofSeconds(30)));
        gate.closed.await();
        assertFalse(lock.exists());
    }

    @Test
    public void everyKindOfStepIsInTheSpoolWhenItsCallReturns() {
        assertEquals(PROVABLE, lock.exists());
        log.set("written", 1);
        assertTrue(gate.took("written"));
        log.set("refused", new Object());
        assertTrue(gate.took("refused"));
        node.log("opened");
        assertTrue(gate.took("opened"));
        node.receive(new Token(1, "fedcba9876543210").toString());
        assertTrue(gate.took("fedcba9876543210"));
        long sent = Token.parse(node.send()).stamp;
        assertTrue(gate.last().watermark >= sent);
    }

    @Test
    public void noThreadReturnsBeforeItsOwnStepIsInTheSpool() {
        assertTrue(IntStream.range(0, 2000).parallel()
                .allMatch(i -> Token.parse(node.send()).stamp <= gate.last().watermark));
    }

    @Test
    public void aFullDiskTakesTheLockFileAwayUntilTheSpoolHasCaughtUp() throws InterruptedException {
        gate.full = true;
        log.set("buffered", 1);
        assertFalse(lock.exists());
        assertTrue(node.stats().lastError().contains("No space"));
        assertFalse(node.flush(Duration.ofMillis(300)));
        assertFalse(lock.exists());
        gate.full = false;
        assertTrue(node.flush(Duration.ofSeconds(30)));
        awaitLock();
        assertTrue(gate.took("buffered"));
    }

    @Test
    public void aLockFileThatSomeoneDeletedIsMadeAnew() throws InterruptedException {
        assertEquals(PROVABLE, lock.delete());
        awaitLock();
    }

    @Test
    public void anInterruptedThreadWritesAndStaysInterrupted() {
        Thread.currentThread().interrupt();
        log.set("interrupted", 1);
        assertTrue(Thread.interrupted());
        assertTrue(gate.took("interrupted"));
        assertEquals(PROVABLE, lock.exists());
    }

    private void awaitLock() throws InterruptedException {
        while (PROVABLE && lock.length() == 0) {
            Thread.sleep(10);
        }
    }
}
