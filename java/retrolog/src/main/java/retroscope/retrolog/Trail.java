package retroscope.retrolog;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * Where a node's stamps have been, which tells what was misplaced if its wall clock turns out to have been ahead. It
 * goes on from one run to the next, and begins anew when the clock is set back.
 */
final class Trail {
    static final Trail EMPTY = new Trail(0, 0, 0);
    static final int MAX_LEAPS = 8;
    static final long CREDIBLE_NS = 60 * Clock.SECOND_NS;
    static final long GREATEST_AGE_NS = 3600 * Clock.SECOND_NS;

    final long last, lastWrite;
    /** The first stamp of the latest run, or since it set its clock back. */
    final long first;
    /** The stamps before and after each of the latest jumps of over the allowed skew, in order. */
    final long[] leaps;

    Trail(long last, long lastWrite, long first, long... leaps) {
        this.last = last;
        this.lastWrite = lastWrite;
        this.first = first;
        this.leaps = leaps;
    }

    Trail after(long stamp, boolean isWrite, long maxSkewNs) {
        long[] latest = leaps;
        if (stamp - last > maxSkewNs) {
            latest = with(last == 0 ? leaps : with(leaps, last), stamp);
        }
        return new Trail(stamp, isWrite ? stamp : lastWrite, first == 0 ? stamp : first, latest);
    }

    private static long[] with(long[] leaps, long stamp) {
        long[] latest = Arrays.copyOfRange(leaps, leaps.length < MAX_LEAPS ? 0 : 1, leaps.length + 1);
        latest[latest.length - 1] = stamp;
        return latest;
    }

    /** Returns the losses of a stranded clock: where its writes belong, and where they lie. */
    List<Loss> misplaced(long now) {
        if (lastWrite <= now) {
            return Collections.emptyList();
        }
        long[] ahead = Arrays.stream(leaps).filter(stamp -> stamp > now + CREDIBLE_NS).toArray();
        // If all that are remembered lie ahead, an earlier one may too.
        long leap = ahead.length > 0 && ahead.length < MAX_LEAPS ? ahead[0] : Math.min(first, now);
        long since = now - Math.min(last - leap, GREATEST_AGE_NS) - Clock.SECOND_NS;
        if (ahead.length > 0) { // the correction may have come long before it was noticed, as at a restart
            int before = leaps.length - ahead.length - 1;
            since = before >= 0 ? Math.min(since, leaps[before]) : since - GREATEST_AGE_NS;
        }
        return Arrays.asList(
                new Loss("misplaced", Math.max(since, 0), now, null, null),
                new Loss("misplaced", now < leap && leap <= lastWrite ? leap : now, lastWrite, null, null));
    }
}
