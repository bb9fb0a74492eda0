package retroscope.retrolog;

import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.function.LongConsumer;

/** The one lock under which a run's steps are stamped and framed. Nothing waits under it. */
final class Recorder {
    private final String run;
    private final Framer framer;
    private final Clock clock;
    /** The number of the mark that the goodbye was. */
    private long goodbye;
    /** Once false, steps are ignored and the clock goes on. */
    private volatile boolean recording;
    /** Null unless the run is durable. */
    private volatile Runnable commit;
    private long badValues, badTokens, refusedClocks;
    /** A description, or the class of an error, which can be noted when memory has run out. */
    private volatile Object lastError;

    /** With no framer, nothing is recorded. */
    Recorder(String run, Framer framer, Clock clock) {
        this.run = run;
        this.framer = framer;
        this.clock = clock;
        this.recording = framer != null;
    }

    /** Starts above an earlier run's watermark, or in true time if that is stranded. Call it before any step. */
    void resume(Trail saved) {
        long wall = clock.wall();
        if (clock.isStranded(saved.last, wall)) {
            framer.resume(Trail.EMPTY, saved.misplaced(wall - wall % 1000));
        } else {
            framer.resume(saved, Collections.emptyList());
            clock.resume(saved.last);
        }
    }

    /** Makes the run durable: this is called after each of the host's steps, outside the lock. */
    void commitWith(Runnable commit) {
        this.commit = commit;
    }

    boolean recording() {
        return recording;
    }

    Token send() {
        long wall = clock.wall();
        long stamp;
        synchronized (this) {
            if (framer == null && clock.isStranded(wall)) { // a node that logs nowhere has no heartbeat
                clock.rewind(wall);
            }
            // A durable run's frames reach past its tokens, or its death would not account for them.
            stamp = recording && commit != null ? step(wall, framer::pass) : clock.tick(wall);
        }
        commit();
        return new Token(stamp, run);
    }

    /** Takes null for what was offered as a token and is none. */
    void receive(Token token) {
        long wall = clock.wall();
        synchronized (this) {
            if (token == null) {
                badTokens++;
                return;
            }
            if (!clock.adopt(token.stamp, wall)) {
                refusedClocks++;
                step(wall, stamp -> framer.refusal(stamp, token.stamp));
            }
            step(wall, stamp -> framer.receipt(stamp, token));
        }
        commit();
    }

    void write(List<Write> writes) {
        long wall = clock.wall();
        synchronized (this) {
            step(wall, stamp -> framer.write(stamp, writes));
        }
        commit();
    }

    /** Has a frame end now. Returns the {@link Frame#marks} that must be delivered for nothing to be left. */
    long mark() {
        long wall = clock.wall();
        synchronized (this) {
            if (!recording) {
                return goodbye;
            }
            long mark = framer.marks() + 1;
            step(wall, framer::mark);
            return mark;
        }
    }

    void heartbeat() {
        long wall = clock.wall();
        synchronized (this) {
            // A rewind ends an overflow at once, so a clock that kept jumping could outgrow the buffer.
            boolean rewound = !framer.overflowing() && rewindIfStranded(wall);
            if (rewound || framer.idle()) { // behind frames that are stuck, a heartbeat says nothing
                step(wall, framer::mark);
            }
        }
    }

    /** Gets back to true time if the clock is stranded, and tells whether it was. */
    synchronized boolean rewindIfStranded(long wall) {
        boolean stranded = recording && clock.isStranded(wall);
        if (stranded) {
            step(wall, stamp -> framer.rewind(stamp, clock.rewind(wall)));
        }
        return stranded;
    }

    /** Ends the run, and tells whether this call did. */
    boolean sayGoodbye() {
        long wall = clock.wall();
        synchronized (this) {
            boolean ending = recording;
            if (ending) {
                rewindIfStranded(wall);
                goodbye = framer.marks() + 1;
                step(wall, framer::goodbye);
                recording = false;
            }
            return ending;
        }
    }

    /** Throws {@link Refusal}. */
    synchronized void openLog(String name) {
        if (recording) {
            framer.openLog(name);
        }
    }

    /** Ends a frame at the last step, and tells whether every step is now in a frame or declared lost. */
    synchronized boolean frameAll() {
        try {
            return framer.frameAll();
        } catch (Throwable error) {
            giveUp(error);
            return false;
        }
    }

    synchronized List<Frame> waiting(int mostBytes) {
        return framer.waiting(mostBytes);
    }

    synchronized void sent(int count) {
        try {
            framer.sent(count);
        } catch (Throwable error) {
            giveUp(error);
        }
    }

    synchronized Trail trail() {
        return framer.trail();
    }

    /** Has the run declare a loss without end. */
    void brokenOffBy(Throwable error) {
        giveUp(error);
        commit();
    }

    synchronized void badValue(String reason) {
        badValues++;
        lastError = reason;
    }

    void problem(String description) {
        lastError = description;
    }

    synchronized Stats stats() {
        long droppedEvents = framer == null ? 0 : framer.droppedEvents();
        return new Stats(droppedEvents, badValues, badTokens, refusedClocks, Objects.toString(lastError, null));
    }

    private void commit() {
        Runnable durably = commit;
        if (durably != null) {
            durably.run();
        }
    }

    private synchronized void giveUp(Throwable error) {
        if (framer != null) {
            framer.giveUp();
        }
        lastError = error.getClass();
    }

    private long step(long wall, LongConsumer action) {
        if (!recording) {
            return 0;
        }
        long stamp = clock.tick(wall);
        try {
            action.accept(stamp);
        } catch (Throwable error) {
            giveUp(error);
        }
        return stamp;
    }
}
