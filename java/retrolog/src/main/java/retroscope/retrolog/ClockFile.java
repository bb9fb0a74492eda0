package retroscope.retrolog;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.function.LongPredicate;

/**
 * A node's latest watermark on disk, so that its next run starts above it even if the wall clock was set back. The
 * Python client keeps the same file.
 */
final class ClockFile {
    private static final int SIZE_BYTES = 12;

    private final Path path;

    ClockFile(Path path) {
        this.path = path;
    }

    /** Returns 0 if there is none that can be trusted. */
    long read() {
        try (RandomAccessFile file = new RandomAccessFile(path.toFile(), "r")) {
            return decode(file);
        } catch (IOException error) {
            return 0;
        }
    }

    /** Lowers it only if it is stranded, since another run of the node may share the file. */
    void save(long watermark, LongPredicate stranded) throws IOException {
        Home.makeFolder(path.getParent());
        // Written in place: a full disk still has room for that.
        try (RandomAccessFile file = new RandomAccessFile(path.toFile(), "rw")) {
            long saved = decode(file);
            if (saved < watermark || stranded.test(saved)) {
                file.seek(0);
                file.write(encode(watermark));
            }
        }
    }

    private static byte[] encode(long watermark) {
        Bytes stamp = new Bytes().littleEndian(watermark, 8);
        return stamp.littleEndian(Draft.crc32(stamp.toArray()), 4).toArray();
    }

    private static long decode(RandomAccessFile file) throws IOException {
        byte[] data = new byte[SIZE_BYTES];
        boolean whole = file.read(data) == SIZE_BYTES;
        long watermark = ByteBuffer.wrap(data).order(ByteOrder.LITTLE_ENDIAN).getLong();
        return whole && Arrays.equals(data, encode(watermark)) ? watermark : 0;
    }
}
