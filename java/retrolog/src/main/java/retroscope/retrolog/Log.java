package retroscope.retrolog;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A node's named set of variables. No method throws: what cannot be logged is declared as a gap. Only those of a
 * durable run wait for I/O. A key is text or an integer, or null for none. A ttl is null for none.
 */
public final class Log {
    private final Recorder recorder;
    /** Null if the log could not be opened. */
    private final String log;

    Log(Recorder recorder, String log) {
        this.recorder = recorder;
        this.log = log;
    }

    /** Writes a copy of the value to a variable. Null unsets it. */
    public void set(String name, Object value) {
        write(name, null, value, null, null);
    }

    public void set(String name, Object value, Object key) {
        write(name, key, value, null, null);
    }

    /** Writes a value that is unset {@code ttl} later, unless the variable is written again by then. */
    public void set(String name, Object value, Duration ttl) {
        write(name, null, value, null, ttl);
    }

    public void set(String name, Object value, Object key, Duration ttl) {
        write(name, key, value, null, ttl);
    }

    public void unset(String name) {
        write(name, null, null, null, null);
    }

    public void unset(String name, Object key) {
        write(name, key, null, null, null);
    }

    /** Puts a member into the set that a variable holds. A list counts as its set, any other value as empty. */
    public void add(String name, Object member) {
        write(name, null, member, Write.Change.ADD, null);
    }

    public void add(String name, Object member, Object key) {
        write(name, key, member, Write.Change.ADD, null);
    }

    /** Takes a member out of the set that a variable holds, if it is there. */
    public void remove(String name, Object member) {
        write(name, null, member, Write.Change.REMOVE, null);
    }

    public void remove(String name, Object member, Object key) {
        write(name, key, member, Write.Change.REMOVE, null);
    }

    /** Writes several variables in one step: no cut holds some of them without the others. */
    public void update(Map<String, ?> values) {
        update(values, null, null);
    }

    public void update(Map<String, ?> values, Object key) {
        update(values, key, null);
    }

    /** Writes several variables in one step, each of which is unset {@code ttl} later unless written again. */
    public void update(Map<String, ?> values, Duration ttl) {
        update(values, null, ttl);
    }

    public void update(Map<String, ?> values, Object key, Duration ttl) {
        try {
            List<Write> writes = recorder.recording() ? prepareAll(values, key, ttl) : Collections.emptyList();
            if (!writes.isEmpty()) {
                recorder.write(writes);
            }
        } catch (Throwable error) {
            recorder.brokenOffBy(error);
        }
    }

    private void write(String name, Object key, Object value, Write.Change change, Duration ttl) {
        try {
            if (recorder.recording()) {
                recorder.write(Collections.singletonList(prepare(name, key, value, change, ttl)));
            }
        } catch (Throwable error) {
            recorder.brokenOffBy(error);
        }
    }

    private List<Write> prepareAll(Map<String, ?> values, Object key, Duration ttl) {
        Map<String, Write> byName = new LinkedHashMap<>();
        try {
            for (Map.Entry<?, ?> entry : values.entrySet()) {
                Write write = prepare(entry.getKey(), key, entry.getValue(), null, ttl);
                byName.put(write.variable, write);
            }
        } catch (Throwable error) {
            return Collections.singletonList(doubt(null, Write.BAD_KEY, error));
        }
        List<Write> writes = new ArrayList<>(byName.values());
        if (Framer.sizeBytes(writes) > Framer.MAX_STEP_BYTES) {
            Refusal refusal = new Refusal("an update may take at most " + Framer.MAX_STEP_BYTES + " bytes");
            writes.replaceAll(write -> doubt(write.variable, write.key, refusal));
        }
        return writes;
    }

    private Write prepare(Object name, Object key, Object value, Write.Change change, Duration ttl) {
        String goodName = null;
        Object goodKey = Write.BAD_KEY;
        try {
            if (log == null) {
                throw new Refusal("the log could not be opened");
            }
            goodName = Names.of(name);
            goodKey = key == null ? null : Names.of(key);
            return Write.of(log, goodName, goodKey, value, change, ttl);
        } catch (Throwable error) { // the host's own classes run here, and may throw anything
            return doubt(goodName, goodKey, error);
        }
    }

    private Write doubt(String name, Object key, Throwable error) {
        String reason = error instanceof Refusal ? error.getMessage() : error.getClass().getName();
        recorder.badValue("cannot log " + (name == null ? "a variable" : name) + ": " + reason);
        return Write.doubt(log, name, key);
    }
}
