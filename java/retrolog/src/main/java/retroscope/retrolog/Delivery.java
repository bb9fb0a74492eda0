package retroscope.retrolog;

import java.io.IOException;
import java.util.List;
import java.util.function.Consumer;

/**
 * Hands a run's frames to its transport, one thread at a time. That is the background thread, and in a durable run
 * also each of the host's threads, after its step.
 *
 * <p>A durable run is either <em>in step</em>, with its lock file, or behind, without it. While it is behind, steps
 * wait in the buffer as in any other run.
 */
final class Delivery {
    private static final int WINDOW_BYTES = 2 << 20;

    private final Recorder recorder;
    private final Transport transport;
    private final ClockFile clockFile;
    /** Null unless the run is durable. */
    private final RunLock lock;
    private volatile long marks;
    private volatile boolean inStep;
    private volatile boolean stuck;
    private final Consumer<String> onDelay = this::stuck;

    Delivery(Recorder recorder, Transport transport, ClockFile clockFile, RunLock lock) {
        this.recorder = recorder;
        this.transport = transport;
        this.clockFile = clockFile;
        this.lock = lock;
        this.inStep = lock != null;
    }

    /** The {@link Frame#marks} of the last frame that the transport took. */
    long marks() {
        return marks;
    }

    /** Tells whether the transport has failed or been slow, and taken nothing since. */
    boolean isStuck() {
        return stuck;
    }

    void keptWaiting() {
        stuck = true;
    }

    void stuck(String problem) {
        stuck = true;
        recorder.problem(problem);
    }

    /** Puts every step so far in the spool, or else sees to it that there is no lock file. It never throws. */
    void commit() {
        if (inStep) {
            commitInStep();
        }
    }

    /** The background thread's turn. Tells whether there were frames. */
    synchronized boolean advance() throws IOException, InterruptedException {
        closeClockFile();
        boolean busy = !inStep && send();
        if (lock != null && !busy) {
            if (lock.isLost()) {
                lock.delete();
            }
            // In this order, a step either is committed here, or waits for its own turn.
            inStep = true;
            commitInStep();
        }
        return busy;
    }

    /** Makes durable what the transport has taken, and returns its marks. The host's steps go on meanwhile. */
    long sync() throws IOException {
        long taken = marks;
        transport.sync();
        return taken;
    }

    synchronized void close() throws IOException {
        try {
            fallBehind();
        } finally {
            closeClockFile();
            transport.close();
        }
    }

    private synchronized void commitInStep() {
        try {
            boolean whole = false;
            try {
                whole = inStep && sendAll();
            } finally {
                if (!whole) {
                    fallBehind();
                }
            }
            if (whole) {
                lock.make();
            }
        } catch (IOException error) {
            stuck(error.toString());
        } catch (Throwable error) {
            stuck = true; // memory may have run out, and the background thread reports what lasts
        }
    }

    private boolean sendAll() throws IOException, InterruptedException {
        if (!recorder.frameAll()) {
            return false;
        }
        for (List<Frame> frames = recorder.waiting(Integer.MAX_VALUE); !frames.isEmpty(); ) {
            frames = frames.subList(send(frames), frames.size());
        }
        return true;
    }

    /** At each of the background thread's turns, so that a file which was deleted is made anew. */
    private void closeClockFile() {
        try {
            clockFile.close();
        } catch (IOException error) {
            recorder.problem(error.toString());
        }
    }

    private void fallBehind() throws IOException {
        if (lock != null) {
            lock.delete();
        }
        inStep = false;
    }

    private boolean send() throws IOException, InterruptedException {
        List<Frame> frames = recorder.waiting(WINDOW_BYTES);
        if (!frames.isEmpty()) {
            send(frames);
        }
        return !frames.isEmpty();
    }

    private int send(List<Frame> frames) throws IOException, InterruptedException {
        try {
            clockFile.save(recorder.trail());
        } catch (IOException error) {
            recorder.problem(error.toString());
        }
        int count = transport.send(frames, onDelay);
        recorder.sent(count);
        if (count > 0) {
            marks = frames.get(count - 1).marks;
            stuck = false;
        }
        return count;
    }
}
