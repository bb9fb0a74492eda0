package retroscope.retrolog;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.zip.CRC32;

/** The events of the next frame, already in columns. docs/frame-format.md specifies the bytes. */
final class Draft {
    static final int RECEIPT_BYTES = 33;
    private static final byte[] MAGIC = {(byte) 0xC1, 'R', 'L', 'F'};
    private static final int VERSION = 2;

    private final List<Column> columns = new ArrayList<>();
    /** The newest column for each name of a variable, which is nearly always the only one. */
    private final Map<String, Column> byVariable = new HashMap<>();
    private final Bytes receiptTimes = new Bytes();
    private final Bytes sentTimes = new Bytes();
    private final Bytes senders = new Bytes();
    private int sizeBytes;

    /** No less than what the events take in a frame. */
    int sizeBytes() {
        return sizeBytes;
    }

    void add(long stamp, Write write) {
        Column newest = byVariable.get(write.variable);
        Column column = newest;
        while (column != null && !column.holds(write)) {
            column = column.namesake;
        }
        if (column == null) {
            column = new Column(write, newest);
            columns.add(column);
            byVariable.put(write.variable, column);
            sizeBytes += write.columnBytes();
        }
        column.add(stamp, write);
        sizeBytes += write.rowBytes();
    }

    void add(long stamp, Token token) {
        receiptTimes.littleEndian(stamp, 8);
        sentTimes.littleEndian(token.stamp, 8);
        senders.text(token.run);
        sizeBytes += RECEIPT_BYTES;
    }

    /** Returns the whole frame, given the fields that place it in its run. */
    byte[] encode(Fields body, Collection<byte[]> logs, List<Loss> losses, boolean goodbye, long rewinds) {
        if (!logs.isEmpty()) {
            logs.forEach(body.add("logs").array(logs.size())::text);
        }
        if (!columns.isEmpty()) {
            Bytes out = body.add("columns").array(columns.size());
            columns.forEach(column -> column.fields().writeTo(out));
        }
        if (senders.size() > 0) {
            Bytes out = body.add("receipts").map(3);
            out.text("times").binary(receiptTimes).text("sent").binary(sentTimes);
            out.text("senders").array(sentTimes.size() / 8).put(senders);
        }
        if (!losses.isEmpty()) {
            Bytes out = body.add("losses").array(losses.size());
            losses.forEach(loss -> new Fields().text("cause", loss.cause)
                    .integer("start", loss.start).integer("end", loss.end)
                    .text("log", loss.log).text("variable", loss.variable).writeTo(out));
        }
        if (goodbye) {
            body.add("goodbye").bool(true);
        }
        if (rewinds > 0) {
            body.integer("rewinds", rewinds);
        }
        return enclose(body.writeTo(new Bytes()).toArray());
    }

    static long crc32(byte[] data) {
        CRC32 checksum = new CRC32();
        checksum.update(data, 0, data.length);
        return checksum.getValue();
    }

    private static byte[] enclose(byte[] body) {
        Bytes frame = new Bytes().put(MAGIC).littleEndian(VERSION, 4);
        frame.littleEndian(body.length, 4).littleEndian(crc32(body), 4);
        return frame.littleEndian(crc32(frame.toArray()), 4).put(body).toArray();
    }

    /** A MessagePack map that counts its fields. */
    static final class Fields {
        private final Bytes content = new Bytes();
        private int count;

        /** Begins a field, and returns where its value goes. */
        Bytes add(String name) {
            count++;
            return content.text(name);
        }

        /** Leaves out a null. */
        Fields text(String name, String value) {
            if (value != null) {
                add(name).text(value);
            }
            return this;
        }

        Fields integer(String name, long value) {
            add(name).integer(value);
            return this;
        }

        Bytes writeTo(Bytes out) {
            return out.map(count).put(content);
        }
    }

    private static final class Column {
        private final Write first;
        private final Column namesake;
        private final Bytes times = new Bytes();
        private final Bytes values = new Bytes();
        private final Bytes keys = new Bytes();
        private boolean keyed;

        Column(Write first, Column namesake) {
            this.first = first;
            this.namesake = namesake;
        }

        boolean holds(Write write) {
            return write.kind == first.kind && write.change == first.change && write.ttlNs == first.ttlNs
                    && write.log.equals(first.log);
        }

        void add(long stamp, Write write) {
            times.littleEndian(stamp, 8);
            if (write.keyUtf8 == null) {
                keys.nil();
            } else {
                keys.text(write.keyUtf8);
                keyed = true;
            }
            switch (write.kind) {
                case BOOL:
                    values.put((Boolean) write.value ? 1 : 0);
                    break;
                case INT:
                    values.littleEndian((Long) write.value, 8);
                    break;
                case FLOAT:
                    values.littleEndian(Double.doubleToLongBits((Double) write.value), 8);
                    break;
                case TEXT:
                    values.text((byte[]) write.value);
                    break;
                case PACKED:
                    values.binary((byte[]) write.value);
                    break;
                case UNSET:
                    break;
            }
        }

        Fields fields() {
            int rows = times.size() / 8;
            Fields fields = new Fields().text("log", first.log).text("variable", first.variable);
            fields.text("kind", nameOf(first.kind)).add("times").binary(times);
            if (first.kind == Write.Kind.TEXT || first.kind == Write.Kind.PACKED) {
                fields.add(first.kind == Write.Kind.TEXT ? "texts" : "packed").array(rows).put(values);
            } else if (first.kind != Write.Kind.UNSET) {
                fields.add("numbers").binary(values);
            }
            if (keyed) {
                fields.add("keys").array(rows).put(keys);
            }
            fields.text("change", nameOf(first.change));
            return first.ttlNs == 0 ? fields : fields.integer("ttl_ns", first.ttlNs);
        }

        private static String nameOf(Enum<?> constant) {
            return constant == null ? null : constant.name().toLowerCase(Locale.ROOT);
        }
    }
}
