package retroscope.retrolog;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * What is kept of the events that meet a full buffer: only the writes that make up the state at their end. They keep
 * their own stamps, since a restatement at a later time would add cuts that never were.
 */
final class Overflow {
    /** About what the JVM spends on a kept write, beside its names and its value. */
    private static final int WRITE_BYTES = 400;
    /** Past this many variables, all are in doubt. */
    private static final int MAX_FORGOTTEN = 50;
    /** The first change after a whole write is always kept, since it cancels that write's ttl. */
    private static final Object FIRST_CHANGE = new Object();

    private long first, last;
    private long roomBytes;
    /** For each slot: its last whole write under null, the first change since, and the last to each member. */
    private final Map<List<Object>, Map<Object, Kept>> kept = new HashMap<>();
    /** The logs and names of the variables with a write that found no room. */
    private final Set<List<String>> forgotten = new LinkedHashSet<>();

    Overflow(long budgetBytes) {
        roomBytes = budgetBytes;
    }

    void drop(long stamp) {
        first = first == 0 ? stamp : first;
        last = stamp;
    }

    void keep(long stamp, Write write) {
        Map<Object, Kept> writes = kept.computeIfAbsent(write.slot(), slot -> new HashMap<>(2));
        Object member = null;
        if (write.change == null) {
            writes.values().forEach(this::release);
            writes.clear();
        } else if (!writes.containsKey(FIRST_CHANGE)) {
            member = FIRST_CHANGE;
        } else {
            boolean isArray = write.value instanceof byte[];
            member = Arrays.asList(write.kind, isArray ? ByteBuffer.wrap((byte[]) write.value) : write.value);
            release(writes.remove(member));
        }
        Kept entry = new Kept(stamp, write);
        if (entry.sizeBytes <= roomBytes) {
            roomBytes -= entry.sizeBytes;
            writes.put(member, entry);
        } else {
            boolean named = forgotten.size() < MAX_FORGOTTEN;
            forgotten.add(Arrays.asList(named ? write.log : null, named ? write.variable : null));
        }
        if (writes.isEmpty()) {
            kept.remove(write.slot());
        }
    }

    void declareTo(Losses losses) {
        if (first != 0) {
            losses.add(new Loss("overflow", first, last, null, null));
        }
        forgotten.forEach(names -> losses.add(new Loss("overflow", first, Loss.FOREVER, names.get(0), names.get(1))));
    }

    /** Returns the kept writes by stamp. */
    SortedMap<Long, List<Write>> steps() {
        SortedMap<Long, List<Write>> steps = new TreeMap<>();
        for (Map<Object, Kept> writes : kept.values()) {
            writes.values().forEach(each -> steps.computeIfAbsent(each.stamp, at -> new ArrayList<>()).add(each.write));
        }
        return steps;
    }

    private void release(Kept entry) {
        roomBytes += entry == null ? 0 : entry.sizeBytes;
    }

    private static final class Kept {
        final long stamp;
        final Write write;
        final int sizeBytes;

        Kept(long stamp, Write write) {
            this.stamp = stamp;
            this.write = write;
            int keyChars = write.keyUtf8 == null ? 0 : write.keyUtf8.length;
            this.sizeBytes = WRITE_BYTES + write.columnBytes() + write.rowBytes() + 2 * keyChars;
        }
    }
}
