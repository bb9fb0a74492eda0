package retroscope.retrolog;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.channels.OverlappingFileLockException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.HashMap;
import java.util.Map;

/**
 * A default name, which is this node's for as long as it holds the lock on a file. The Python client locks the same
 * files.
 *
 * <p>The JVM loses a lock if it closes any handle on the file. So a handle that finds the lock held in this JVM is
 * kept open, and used for the next try.
 */
final class NameLock {
    private static final int MAX_NAMES = 10_000;
    /** A literal is one object in the whole JVM, so copies of this class in other loaders share it. */
    private static final Object MONITOR = "retrolog default names";
    private static final Map<Object, RandomAccessFile> SPARE_HANDLES = new HashMap<>();

    final String name;
    private final RandomAccessFile file;

    private NameLock(String name, RandomAccessFile file) {
        this.name = name;
        this.file = file;
    }

    /** Takes the first of HOST, HOST_2, HOST_3 and so on that is free. Returns null where no lock can be had. */
    static NameLock claim(Home home, String host) {
        synchronized (MONITOR) {
            for (int number = 1; number <= MAX_NAMES; number++) {
                String name = number == 1 ? host : host + "_" + number;
                Path path = home.nameFile(name);
                try {
                    RandomAccessFile file = tryLock(path);
                    if (file != null) {
                        return new NameLock(name, file);
                    }
                } catch (IOException error) {
                    boolean isAnotherUsers = Files.exists(path) && !Files.isWritable(path);
                    if (!isAnotherUsers) {
                        return null;
                    }
                }
            }
            return null;
        }
    }

    void release() throws IOException {
        synchronized (MONITOR) {
            file.close();
        }
    }

    private static RandomAccessFile tryLock(Path path) throws IOException {
        Home.makeFolder(path.getParent());
        RandomAccessFile spare = SPARE_HANDLES.remove(identityOf(path));
        RandomAccessFile file = spare == null ? new RandomAccessFile(path.toFile(), "rw") : spare;
        try {
            if (file.getChannel().tryLock() != null) {
                return file;
            }
        } catch (OverlappingFileLockException heldInThisJvm) {
            SPARE_HANDLES.put(identityOf(path), file);
            return null;
        } catch (IOException error) {
            file.close();
            throw error;
        }
        file.close();
        return null;
    }

    /** Tells a file from an earlier one that had its path. */
    private static Object identityOf(Path path) throws IOException {
        try {
            Object key = Files.readAttributes(path, BasicFileAttributes.class).fileKey();
            return key == null ? path : key;
        } catch (NoSuchFileException absent) {
            return path;
        }
    }
}
