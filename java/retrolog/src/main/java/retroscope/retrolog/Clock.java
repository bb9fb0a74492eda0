package retroscope.retrolog;

import java.util.function.LongSupplier;

/** The hybrid logical clock of one run. Its owner locks it, except to read the wall clock. */
final class Clock {
    /** In the year 2255. With the greatest skew, stamps still fit in 64 bits. */
    static final long LATEST_WALL_NS = 9_000_000_000_000_000_000L;
    static final long SECOND_NS = 1_000_000_000L;

    private final LongSupplier wallNs, systemNs;
    private final long maxSkewNs;
    /** Every stamp will be greater than this. */
    private long last;

    Clock(LongSupplier wallNs, LongSupplier systemNs, long maxSkewNs) {
        this.wallNs = wallNs;
        this.systemNs = systemNs;
        this.maxSkewNs = maxSkewNs;
    }

    /** Returns 0 when an injected clock fails, so that the counter carries on. */
    long wall() {
        try {
            long now = wallNs.getAsLong();
            return now >= 0 && now <= LATEST_WALL_NS ? now : 0;
        } catch (Throwable error) {
            return 0;
        }
    }

    /** Goes on from the watermark that an earlier run saved. */
    void resume(long saved) {
        last = saved;
    }

    long tick(long wall) {
        last = Math.max(last + 1, wall - wall % 1000);
        return last;
    }

    /** Moves up to a peer's stamp, and returns false instead if that is too far ahead. */
    boolean adopt(long remote, long wall) {
        if (remote > wall + maxSkewNs && remote > last) {
            return false;
        }
        last = Math.max(last, remote);
        return true;
    }

    /** Tells whether only a wall clock that was too fast, and has been corrected, explains this stamp. */
    boolean isStranded(long stamp, long wall) {
        long credibleNs = stamp - maxSkewNs - SECOND_NS;
        return wall != 0 && credibleNs > wall && credibleNs > systemNs.getAsLong();
    }

    boolean isStranded(long wall) {
        return isStranded(last, wall);
    }

    /** Sets the clock back to the wall clock, and returns its new value. */
    long rewind(long wall) {
        last = wall - wall % 1000;
        return last;
    }
}
