package retroscope.retrolog;

import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;

/** The digests that name clock files and mark runs. */
final class Digests {
    private Digests() {}

    /** Returns the first 32 hex digits of the SHA-256 of the text's UTF-8. */
    static String of(String text) {
        try {
            ByteBuffer digest = ByteBuffer.wrap(MessageDigest.getInstance("SHA-256").digest(Names.utf8(text)));
            return Token.hex(digest.getLong()) + Token.hex(digest.getLong());
        } catch (NoSuchAlgorithmException error) {
            throw new AssertionError("every JVM has SHA-256", error);
        }
    }
}
