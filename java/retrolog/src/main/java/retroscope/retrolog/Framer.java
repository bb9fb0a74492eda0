package retroscope.retrolog;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;

/**
 * Makes the frames of one run from steps that come in order of time, and holds them in a bounded buffer. No thread,
 * I/O or clock is used here.
 *
 * <p>While the buffer is full, steps make no frames, and only the last write to each key is kept. Once it is half
 * empty, the lost interval is declared and those writes are sent, so that the state at its end is right.
 */
final class Framer {
    /** With the most that logs and losses take, a step of this size still fits in a frame. */
    static final int MAX_STEP_BYTES = 512 * 1024;
    private static final int MAX_LOG_NAMES_BYTES = 64 * 1024;
    /** Small enough that the caller who fills a frame hardly feels encoding it. */
    private static final int FULL_FRAME_BYTES = 128 * 1024;
    private static final int SLOT_BYTES = 64;
    private static final int MIN_OVERFLOW_BYTES = 1 << 20;

    private final String node, run;
    private final long bufferBytes, maxSkewNs;
    private final Runnable onFrame;
    private final Set<byte[]> logs = new TreeSet<>(Bytes::compare);
    private final Deque<Frame> outbox = new ArrayDeque<>();
    private final Losses losses = new Losses();
    private Draft draft = new Draft();
    private Overflow overflow;
    private Trail trail = Trail.EMPTY;
    private int logNamesBytes;
    private long waitingBytes, droppedEvents, sequence, rewinds;
    /** How many marks have been taken, and how many of them are in frames. */
    private long marks, framedMarks;
    /** The stamps of the first step, the last frame's watermark, and the last step. */
    private long started, framed, taken;
    /** A step or a frame was broken off at some unknown point. */
    private boolean broken;

    Framer(String node, String run, long bufferBytes, long maxSkewNs, Runnable onFrame) {
        this.node = node;
        this.run = run;
        this.bufferBytes = bufferBytes;
        this.maxSkewNs = maxSkewNs;
        this.onFrame = onFrame;
    }

    /** Goes on from an earlier run's trail, and declares what that run misplaced. Call it before any step. */
    void resume(Trail saved, List<Loss> misplaced) {
        trail = new Trail(saved.last, saved.lastWrite, 0, saved.leaps);
        misplaced.forEach(losses::add);
    }

    /** Throws {@link Refusal} if a frame would have no room for one more name. */
    void openLog(String name) {
        byte[] utf8 = Names.utf8(name);
        if (logNamesBytes + utf8.length + 3 > MAX_LOG_NAMES_BYTES) {
            throw new Refusal("the names of a node's logs may take at most " + MAX_LOG_NAMES_BYTES + " bytes");
        }
        logNamesBytes += logs.add(utf8) ? utf8.length + 3 : 0;
    }

    void write(long stamp, List<Write> writes) {
        begin(stamp, sizeBytes(writes));
        trail = trail.after(stamp, true, maxSkewNs);
        for (Write write : writes) {
            losses.follow(stamp, write);
            if (write.kind != null && overflow == null) {
                draft.add(stamp, write);
            } else if (write.kind != null) {
                drop(stamp);
                overflow.keep(stamp, write);
            }
        }
    }

    void receipt(long stamp, Token token) {
        begin(stamp, Draft.RECEIPT_BYTES);
        if (overflow == null) {
            draft.add(stamp, token);
        } else {
            drop(stamp);
        }
    }

    void refusal(long stamp, long remote) {
        begin(stamp, 0);
        losses.add(new Loss("clock", stamp, Math.max(stamp, remote), null, null));
    }

    /** Has the next frame reach at least this stamp. */
    void pass(long stamp) {
        begin(stamp, 0);
    }

    /** Ends a frame at this stamp, now or once the buffer has room. */
    void mark(long stamp) {
        begin(stamp, 0);
        marks++;
        if (overflow == null) {
            seal(stamp, false);
        }
    }

    void goodbye(long stamp) {
        begin(stamp, 0);
        marks++;
        restate();
        seal(stamp, true);
    }

    /** Ends a frame at the last step, and tells whether every step is now in a frame or declared lost. */
    boolean frameAll() {
        if (broken || overflow != null) {
            return false;
        }
        if (taken > framed) {
            seal(taken, false);
        }
        return true;
    }

    /** Ends a frame at this stamp, the last before the clock is set back to {@code now}. */
    void rewind(long stamp, long now) {
        begin(stamp, 0);
        restate();
        seal(stamp, false);
        losses.rewind(now);
        trail.misplaced(now).forEach(losses::add);
        trail = new Trail(now, 0, 0);
        rewinds++;
    }

    /** Has the next step declare a loss without end. This allocates nothing, since memory may have run out. */
    void giveUp() {
        broken = true;
    }

    boolean idle() {
        return outbox.isEmpty();
    }

    boolean overflowing() {
        return overflow != null;
    }

    Trail trail() {
        return trail;
    }

    long marks() {
        return marks;
    }

    long droppedEvents() {
        return droppedEvents;
    }

    /** Returns the oldest frames, up to the one that reaches that size. */
    List<Frame> waiting(int mostBytes) {
        List<Frame> frames = new ArrayList<>();
        int sizeBytes = 0;
        for (Frame frame : outbox) {
            frames.add(frame);
            sizeBytes += frame.data.length + SLOT_BYTES;
            if (sizeBytes >= mostBytes) {
                break;
            }
        }
        return frames;
    }

    /** Lets go of that many of the oldest frames. */
    void sent(int count) {
        for (int i = 0; i < count; i++) {
            waitingBytes -= outbox.remove().data.length + SLOT_BYTES;
        }
        if (overflow != null && !broken && waitingBytes <= bufferBytes / 2) {
            restate();
            if (taken > framed) {
                seal(taken, false);
            }
        }
    }

    static int sizeBytes(List<Write> writes) {
        long sizeBytes = 0;
        for (Write write : writes) {
            sizeBytes += write.columnBytes() + write.rowBytes();
        }
        return (int) Math.min(sizeBytes, MAX_STEP_BYTES + 1);
    }

    private void begin(long stamp, int stepBytes) {
        if (stamp <= taken && trail.first != 0) { // a rewind was broken off
            losses.add(new Loss("overflow", Math.max(stamp - Trail.GREATEST_AGE_NS, 0), Loss.FOREVER, null, null));
            trail = new Trail(stamp - 1, 0, 0);
            rewinds++;
        }
        if (trail.first == 0) { // the run begins, or has set its clock back
            started = started == 0 ? stamp : started;
            framed = stamp - 1;
        }
        if (broken) {
            overflow = null;
            draft = new Draft();
            losses.add(new Loss("overflow", framed + 1, Loss.FOREVER, null, null));
            broken = false;
        }
        if (overflow == null) {
            boolean full = waitingBytes >= bufferBytes;
            if (draft.sizeBytes() > 0 && (full || lacksRoomFor(stepBytes))) {
                seal(taken, false);
            }
            overflow = full ? new Overflow(Math.max(bufferBytes / 2, MIN_OVERFLOW_BYTES)) : null;
        }
        trail = trail.after(stamp, false, maxSkewNs);
        taken = stamp;
    }

    private boolean lacksRoomFor(int stepBytes) {
        return draft.sizeBytes() + stepBytes > Math.min(FULL_FRAME_BYTES, bufferBytes / 4);
    }

    private void drop(long stamp) {
        droppedEvents++;
        overflow.drop(stamp);
    }

    private void restate() {
        if (overflow == null) {
            return;
        }
        overflow.declareTo(losses);
        overflow.steps().forEach((stamp, writes) -> {
            if (draft.sizeBytes() > 0 && lacksRoomFor(sizeBytes(writes))) {
                seal(stamp - 1, false);
            }
            writes.forEach(write -> draft.add(stamp, write));
        });
        overflow = null;
    }

    private void seal(long watermark, boolean goodbye) {
        Draft.Fields place = new Draft.Fields().text("node", node).text("run", run).integer("sequence", sequence);
        place.integer("started", started).integer("since", framed).integer("watermark", watermark);
        byte[] data = draft.encode(place, logs, losses.due(goodbye ? Loss.FOREVER : taken), goodbye, rewinds);
        // In this order, an error leaves a hole that shows, and never two frames with one number.
        sequence++;
        framed = watermark;
        framedMarks = watermark == taken ? marks : framedMarks;
        outbox.add(new Frame(watermark, framedMarks, data));
        waitingBytes += data.length + SLOT_BYTES;
        if (watermark == taken) { // a store takes a loss without end to reach only as far as the frame that declares it
            losses.declared();
        }
        draft = new Draft();
        onFrame.run();
    }
}
