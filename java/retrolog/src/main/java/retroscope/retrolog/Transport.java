package retroscope.retrolog;

import java.io.IOException;
import java.util.List;
import java.util.function.Consumer;

/** Carries the frames of one run. It may block. One thread at a time calls it, except for {@link #sync}. */
interface Transport {
    /**
     * Delivers some of the frames, in order, and returns how many. The rest are offered again, as are all after an
     * exception: delivering a frame twice is harmless.
     *
     * @param onDelay is told why the call takes long
     */
    int send(List<Frame> frames, Consumer<String> onDelay) throws IOException, InterruptedException;

    /** Makes the frames that were delivered durable. The background thread calls this, even during a send. */
    void sync() throws IOException;

    /** Lets go of everything, without waiting for delivery. */
    void close() throws IOException;
}
