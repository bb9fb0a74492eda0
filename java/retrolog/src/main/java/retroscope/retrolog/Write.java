package retroscope.retrolog;

import java.time.Duration;
import java.util.Arrays;
import java.util.List;

/** One write, holding its own copy of the value. */
final class Write {
    /** No later write has this key, so the doubt that it raises is never lifted. */
    static final Object BAD_KEY = new Object();

    /** No less than a column's field names and lengths. */
    private static final int COLUMN_BYTES = 100;
    private static final Duration GREATEST_TTL = Duration.ofDays(3660);
    /** No less than a stamp and a number, or a stamp and the length of a value. */
    private static final int ROW_BYTES = 16;

    enum Kind { UNSET, BOOL, INT, FLOAT, TEXT, PACKED }

    enum Change { ADD, REMOVE }

    /** Null for a name that could not be logged, and so for any. */
    final String log, variable;
    /** Null, a String, or {@link #BAD_KEY}. */
    final Object key;
    /** Null for a write that could not be logged. */
    final Kind kind;
    final Change change;
    /** A Boolean, Long or Double; or the bytes of a text or packed value. */
    final Object value;
    final byte[] keyUtf8;
    /** 0 if the write never expires. */
    final long ttlNs;

    private Write(String log, String variable, Object key, Kind kind, Change change, Object value, long ttlNs) {
        this.log = log;
        this.variable = variable;
        this.key = key;
        this.kind = kind;
        this.change = change;
        this.value = value;
        this.ttlNs = ttlNs;
        this.keyUtf8 = key instanceof String ? Names.utf8((String) key) : null;
    }

    /** Throws {@link Refusal}, or whatever the value's own methods throw. */
    static Write of(String log, String variable, Object key, Object given, Change change, Duration ttl) {
        if (ttl != null && (ttl.isNegative() || ttl.isZero() || ttl.compareTo(GREATEST_TTL) > 0)) {
            throw new Refusal("a ttl must be above 0 and at most " + GREATEST_TTL.toDays() + " days");
        }
        Object value = Values.plain(given);
        Kind kind;
        if (value instanceof Long) {
            kind = Kind.INT;
        } else if (value instanceof Boolean) {
            kind = Kind.BOOL;
        } else if (value instanceof Double) {
            kind = Kind.FLOAT;
        } else if (value instanceof String) {
            kind = Kind.TEXT;
            value = Values.withinLimit(Names.utf8((String) value), 0);
        } else if (value == null && change == null) {
            kind = Kind.UNSET;
        } else {
            kind = Kind.PACKED;
            value = change == null ? Values.pack(value) : Values.packMember(value);
        }
        long ttlNs = ttl == null || kind == Kind.UNSET ? 0 : ttl.toNanos();
        return new Write(log, variable, key, kind, change, value, ttlNs);
    }

    static Write doubt(String log, String variable, Object key) {
        return new Write(log, variable, key, null, null, null, 0);
    }

    /** Equal for the writes to one key of one variable. */
    List<Object> slot() {
        return Arrays.asList(log, variable, key);
    }

    /** No less than what the write adds to a column. */
    int rowBytes() {
        return ROW_BYTES + (keyUtf8 == null ? 1 : keyUtf8.length + 3)
                + (value instanceof byte[] ? ((byte[]) value).length : 0);
    }

    /** No less than what a column of its own adds to a frame, beside its rows. */
    int columnBytes() {
        return COLUMN_BYTES + (kind == null ? 0 : Names.sizeBytes(log) + Names.sizeBytes(variable));
    }
}
