package retroscope.retrolog;

import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.OpenOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;

/** The transport that needs no server: frames appended to segment files in a store's spool folder. */
final class SpoolTransport implements Transport {
    private static final long SEGMENT_BYTES = 4 << 20;
    /** A writer leaves a segment long before a reader may take its writer for dead and delete it. */
    private static final long SEGMENT_LIFE_MS = 600_000;

    private final Path folder;
    private final String run;
    private volatile long segments;
    /** The number of the first segment that may have frames which are not durable. */
    private long unsynced;
    /** How many segments have a durable entry in the folder. */
    private long listed;
    private File path;
    private RandomAccessFile file;
    private long openedAtMs;
    /** Where the last whole frame ends. */
    private long wholeBytes;
    /** A write failed after that point. */
    private boolean torn;

    /** Throws if the folder cannot be made or written. */
    SpoolTransport(Path folder, String run) throws IOException {
        this.folder = folder;
        this.run = run;
        Home.makeFolder(folder);
        if (!Files.isWritable(folder)) {
            throw new AccessDeniedException(folder.toString());
        }
    }

    @Override
    public int send(List<Frame> frames, Consumer<String> onDelay) throws IOException {
        byte[] frame = frames.get(0).data;
        chooseSegment();
        // After a full disk, the same frame is written again over the part of it that fitted.
        torn = true;
        file.seek(wholeBytes);
        file.write(frame);
        torn = false;
        wholeBytes += frame.length;
        // A process that was suspended for long may have written to a segment that a reader has deleted.
        if (!path.exists()) {
            close();
            return 0;
        }
        return 1;
    }

    /** Opens the segments anew, so that a durable run's writes need not wait for this. */
    @Override
    public void sync() throws IOException {
        long count = segments;
        for (long number = unsynced; number < count; number++) {
            force(segment(number), StandardOpenOption.WRITE);
        }
        if (count > listed && folder.getFileSystem().supportedFileAttributeViews().contains("posix")) {
            force(folder, StandardOpenOption.READ);
        }
        listed = count;
        unsynced = Math.max(count - 1, 0);
    }

    @Override
    public void close() throws IOException {
        RandomAccessFile open = file;
        file = null;
        if (open != null) {
            open.close();
        }
    }

    private void chooseSegment() throws IOException {
        long nowMs = System.currentTimeMillis();
        if (!torn && (wholeBytes >= SEGMENT_BYTES || Math.abs(nowMs - openedAtMs) > SEGMENT_LIFE_MS)) {
            close();
        }
        if (file == null) {
            Home.makeFolder(folder);
            path = segment(segments).toFile();
            file = new RandomAccessFile(path, "rw");
            segments++;
            openedAtMs = nowMs;
            wholeBytes = 0;
        }
    }

    private Path segment(long number) {
        return folder.resolve(String.format(Locale.ROOT, "%s-%010d.frames", run, number));
    }

    private static void force(Path path, OpenOption access) throws IOException {
        try (FileChannel channel = FileChannel.open(path, access)) {
            channel.force(true);
        } catch (NoSuchFileException stored) {
            // Ingest deletes a segment only once it has stored it.
        }
    }
}
