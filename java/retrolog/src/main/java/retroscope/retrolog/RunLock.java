package retroscope.retrolog;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Path;
import java.util.Arrays;

/**
 * The file by which a durable run proves its death: found unlocked, it says that the spool has every step.
 *
 * <p>The JVM loses the lock if it closes any handle on the file, so there is only one. An interrupt closes a channel
 * that is read or written, so the channel is used only for {@code tryLock}, which ignores interrupts.
 */
final class RunLock {
    private static final String BOOT_ID = "/proc/sys/kernel/random/boot_id";

    private final File path;
    private final byte[] bootId = bootId();
    private RandomAccessFile file;

    RunLock(Path spool, String run) {
        path = spool.resolve(run + ".lock").toFile();
    }

    /** Does nothing if the file is there already, or the system has no boot id. */
    void make() throws IOException {
        if (file != null || bootId.length == 0) {
            return;
        }
        file = new RandomAccessFile(path, "rw");
        boolean made = false;
        try {
            if (file.getChannel().tryLock() == null) {
                throw new IOException("another process holds " + path);
            }
            file.write(bootId);
            made = true;
        } finally {
            if (!made) {
                delete();
            }
        }
    }

    /** Tells whether someone else has deleted the file. */
    boolean isLost() {
        return file != null && !path.exists();
    }

    /** Needs no heap and no room on the disk. After an exception the lock is still held. */
    void delete() throws IOException {
        if (file == null) {
            return;
        }
        if (!path.delete()) {
            file.setLength(0); // without the boot id, it proves nothing
        }
        RandomAccessFile open = file;
        file = null;
        open.close();
    }

    private static byte[] bootId() {
        try (RandomAccessFile source = new RandomAccessFile(BOOT_ID, "r")) {
            byte[] content = new byte[64];
            return Arrays.copyOf(content, Math.max(source.read(content), 0));
        } catch (IOException absent) {
            return new byte[0];
        }
    }
}
