package retroscope.retrolog;

/** An encoded frame that waits for its transport. */
final class Frame {
    final long watermark;
    /** How many of the run's marks are at or before this frame. Unlike stamps, this count never goes back. */
    final long marks;
    final byte[] data;

    Frame(long watermark, long marks, byte[] data) {
        this.watermark = watermark;
        this.marks = marks;
        this.data = data;
    }
}
