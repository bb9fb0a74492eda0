package retroscope.retrolog;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;

/** A real spool whose writes can be made to hang or fail. */
final class Gate implements Transport {
    static final String RUN = "0123456789abcdef";

    final CountDownLatch closed = new CountDownLatch(1);
    /** The frames that the spool has taken. */
    final List<Frame> taken = new CopyOnWriteArrayList<>();
    volatile boolean full;
    private final Path folder;
    private final Transport spool;
    private volatile CountDownLatch opened = new CountDownLatch(0);

    Gate(Path store) throws IOException {
        folder = store.resolve("spool");
        spool = new SpoolTransport(folder, RUN);
    }

    Node connect(RetroLog settings, String node) {
        return settings.start(node, RUN, this, Home.inSpool(folder), null, null);
    }

    Node connectDurably(RetroLog settings, String node) {
        return settings.start(node, RUN, this, Home.inSpool(folder), null, new RunLock(folder, RUN));
    }

    Frame last() {
        return taken.get(taken.size() - 1);
    }

    boolean took(String text) {
        return taken.stream().anyMatch(frame -> new String(frame.data, StandardCharsets.ISO_8859_1).contains(text));
    }

    void shut() {
        opened = new CountDownLatch(1);
    }

    void open() {
        opened.countDown();
    }

    @Override
    public int send(List<Frame> frames, Consumer<String> onDelay) throws IOException, InterruptedException {
        if (opened.getCount() > 0) { // an open gate, like the spool, ignores an interrupt
            opened.await();
        }
        if (full) {
            throw new IOException("No space left on device");
        }
        int count = spool.send(frames, onDelay);
        taken.addAll(frames.subList(0, count));
        return count;
    }

    @Override
    public void sync() throws IOException {
        spool.sync();
    }

    @Override
    public void close() throws IOException {
        spool.close();
        closed.countDown();
    }
}
