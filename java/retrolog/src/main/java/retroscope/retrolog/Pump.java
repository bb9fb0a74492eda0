package retroscope.retrolog;

import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;

/** The thread that moves a run's frames from its buffer to its transport. */
final class Pump {
    private static final long HEARTBEAT_NS = TimeUnit.MILLISECONDS.toNanos(250);
    private static final long RETRY_MS = 250;
    private static final Duration FIRST_FRAME_WAIT = Duration.ofMillis(500);
    private static final Duration NEW_LOG_WAIT = Duration.ofSeconds(1);
    private static final Duration LONGEST_WAIT = Duration.ofDays(365);

    private final Recorder recorder;
    private final Delivery delivery;
    /** Null unless the node holds a default name. */
    private final NameLock nameLock;
    private final Semaphore wake;
    private final Thread thread = new Thread(this::run, "retrolog");
    private final Thread atExit = new Thread(() -> close(Node.CLOSE_TIMEOUT), "retrolog-exit");
    /** The last mark that a flush asked for, and the last that is durable. */
    private final AtomicLong wanted = new AtomicLong();
    private volatile long confirmed;
    private volatile boolean stopped;

    /** {@code wake} is released whenever the recorder has a new frame, unless the run is durable. */
    Pump(Recorder recorder, Delivery delivery, NameLock nameLock, Semaphore wake) {
        this.recorder = recorder;
        this.delivery = delivery;
        this.nameLock = nameLock;
        this.wake = wake;
    }

    /** Starts the run, and gives its first frame a moment to leave. */
    void start() {
        long mark = recorder.mark();
        delivery.commit();
        thread.setDaemon(true);
        thread.start();
        unlessExiting(() -> Runtime.getRuntime().addShutdownHook(atExit));
        awaitTaken(mark, FIRST_FRAME_WAIT);
    }

    /** Gives a frame with the name of each open log a moment to leave. */
    void announce() {
        long mark = recorder.mark();
        delivery.commit();
        wake.release();
        if (!awaitTaken(mark, NEW_LOG_WAIT)) {
            delivery.keptWaiting();
        }
    }

    boolean flush(Duration timeout) {
        long mark = recorder.mark();
        wanted.accumulateAndGet(mark, Math::max);
        wake.release();
        return await(() -> confirmed >= mark, timeout);
    }

    boolean close(Duration timeout) {
        boolean first = recorder.sayGoodbye();
        boolean delivered = flush(timeout);
        if (first) {
            stopped = true;
            thread.interrupt();
            announceProgress();
            unlessExiting(() -> Runtime.getRuntime().removeShutdownHook(atExit));
            releaseName();
        }
        return delivered;
    }

    private void run() {
        long beatAtNs = System.nanoTime() + HEARTBEAT_NS;
        while (!stopped) {
            try {
                if (System.nanoTime() - beatAtNs >= 0) {
                    beatAtNs = System.nanoTime() + HEARTBEAT_NS;
                    recorder.heartbeat();
                }
                wake.drainPermits();
                if (!deliver()) {
                    wake.tryAcquire(beatAtNs - System.nanoTime(), TimeUnit.NANOSECONDS);
                }
            } catch (Throwable error) {
                recover(error);
            }
        }
        try {
            Thread.interrupted();
            delivery.close();
        } catch (Throwable error) {
            recorder.problem(error.toString());
        }
    }

    /** Tells whether there were frames. */
    private boolean deliver() throws IOException, InterruptedException {
        boolean busy = delivery.advance();
        if (wanted.get() > confirmed && delivery.marks() > confirmed) {
            confirmed = delivery.sync();
        }
        announceProgress();
        return busy;
    }

    /** Returns false if time ran out. A transport that is known to be stuck is not waited for. */
    private boolean awaitTaken(long mark, Duration timeout) {
        return await(() -> delivery.marks() >= mark || delivery.isStuck() || stopped, timeout);
    }

    private void releaseName() {
        try {
            if (nameLock != null) {
                nameLock.release();
            }
        } catch (IOException error) {
            recorder.problem(error.toString());
        }
    }

    private void recover(Throwable error) {
        try {
            if (!stopped) {
                delivery.stuck(error.toString());
                announceProgress();
                Thread.sleep(RETRY_MS);
            }
        } catch (InterruptedException | OutOfMemoryError another) {
            // The loop goes on, or ends if it was stopped. An uncaught error could make the host exit.
        }
    }

    private synchronized void announceProgress() {
        notifyAll();
    }

    /** An interrupt is kept for the caller and does not end the wait: a thread that is told to stop still closes. */
    private synchronized boolean await(BooleanSupplier done, Duration timeout) {
        Duration bounded = timeout == null || timeout.isNegative() ? Duration.ZERO : timeout;
        long deadlineNs = System.nanoTime() + (bounded.compareTo(LONGEST_WAIT) > 0 ? LONGEST_WAIT : bounded).toNanos();
        boolean interrupted = false;
        while (!done.getAsBoolean() && !stopped && deadlineNs - System.nanoTime() > 0) {
            try {
                TimeUnit.NANOSECONDS.timedWait(this, deadlineNs - System.nanoTime());
            } catch (InterruptedException interruption) {
                interrupted = true;
            }
        }
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
        return done.getAsBoolean();
    }

    private static void unlessExiting(Runnable changeToHooks) {
        try {
            changeToHooks.run();
        } catch (IllegalStateException exiting) {
            // The hooks have started already, and can no longer be changed.
        }
    }
}
