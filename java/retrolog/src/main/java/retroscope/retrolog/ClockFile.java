package retroscope.retrolog;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.function.LongPredicate;

/**
 * A node's trail on disk, so that its next run starts above its watermark even if the wall clock was set back. The
 * Python client keeps the same file: the watermark, its CRC-32, the rest of the trail, and the CRC-32 of all that.
 */
final class ClockFile {
    private static final int WATERMARK_BYTES = 12;
    private static final int SIZE_BYTES = WATERMARK_BYTES + 8 * (2 + Trail.MAX_LEAPS) + 4;

    private final Path path;
    private final LongPredicate stranded;
    private RandomAccessFile file;
    private byte[] written;
    /** The last write of the other runs that share the file. */
    private long othersWrite;

    ClockFile(Path path, LongPredicate stranded) {
        this.path = path;
        this.stranded = stranded;
    }

    /** Returns an empty trail if there is none that can be trusted. */
    Trail read() {
        try (RandomAccessFile source = new RandomAccessFile(path.toFile(), "r")) {
            return decode(contentOf(source));
        } catch (IOException error) {
            return Trail.EMPTY;
        }
    }

    /** Lowers only a watermark that is stranded, since another run of the node may share the file. */
    void save(Trail trail) throws IOException {
        if (file == null) {
            Home.makeFolder(path.getParent());
            file = new RandomAccessFile(path.toFile(), "rw");
        }
        byte[] found = contentOf(file);
        Trail saved = decode(found);
        if (saved.last > trail.last && (!stranded.test(saved.last) || stranded.test(trail.last))) {
            if (saved.lastWrite < trail.lastWrite) { // the other run's watermark stays, but this write must be known
                write(encode(new Trail(saved.last, trail.lastWrite, saved.first, saved.leaps)));
            }
            return;
        }
        if (saved.last <= trail.last && !Arrays.equals(found, written)) {
            othersWrite = saved.lastWrite;
        }
        long lastWrite = othersWrite <= trail.last ? Math.max(othersWrite, trail.lastWrite) : trail.lastWrite;
        written = encode(new Trail(trail.last, lastWrite, trail.first, trail.leaps));
        write(written);
    }

    /** Writes in place: a full disk still has room for that. */
    private void write(byte[] data) throws IOException {
        file.seek(0);
        file.write(data);
    }

    /** The next save opens the file again, or makes it anew. */
    void close() throws IOException {
        RandomAccessFile open = file;
        file = null;
        if (open != null) {
            open.close();
        }
    }

    private static byte[] contentOf(RandomAccessFile source) throws IOException {
        byte[] data = new byte[SIZE_BYTES];
        source.seek(0);
        return Arrays.copyOf(data, Math.max(source.read(data), 0));
    }

    private static byte[] encode(Trail trail) {
        Bytes data = new Bytes().littleEndian(trail.last, 8);
        data.littleEndian(Draft.crc32(data.toArray()), 4).littleEndian(trail.lastWrite, 8).littleEndian(trail.first, 8);
        for (long leap : Arrays.copyOf(trail.leaps, Trail.MAX_LEAPS)) {
            data.littleEndian(leap, 8);
        }
        return data.littleEndian(Draft.crc32(data.toArray()), 4).toArray();
    }

    private static Trail decode(byte[] data) {
        ByteBuffer fields = ByteBuffer.wrap(data).order(ByteOrder.LITTLE_ENDIAN);
        if (!isSound(fields, WATERMARK_BYTES)) {
            return Trail.EMPTY;
        }
        long last = fields.getLong();
        if (!isSound(fields, SIZE_BYTES)) {
            return new Trail(last, last, last); // a watermark alone, so any stamp may have been a write
        }
        fields.getInt();
        long lastWrite = fields.getLong();
        long first = fields.getLong();
        long[] leaps = new long[Trail.MAX_LEAPS];
        int count = 0;
        while (count < leaps.length && (leaps[count] = fields.getLong()) != 0) {
            count++;
        }
        return new Trail(last, lastWrite, first, Arrays.copyOf(leaps, count));
    }

    /** Tells whether that many bytes are there, and end in the checksum of the others. */
    private static boolean isSound(ByteBuffer fields, int sizeBytes) {
        return fields.capacity() >= sizeBytes
                && fields.getInt(sizeBytes - 4) == (int) Draft.crc32(Arrays.copyOf(fields.array(), sizeBytes - 4));
    }
}
