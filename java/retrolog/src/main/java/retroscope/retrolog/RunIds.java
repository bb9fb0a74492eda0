package retroscope.retrolog;

import java.security.SecureRandom;

/** A run's id begins with a mark of where it logs to, so that its tokens tell a store whether to expect it. */
final class RunIds {
    static final String NOWHERE = "000";

    private RunIds() {}

    /** Takes kafka:TOPIC, or folder: and a store's resolved path. */
    static String markOf(String place) {
        String mark = Digests.of(place).substring(0, NOWHERE.length());
        return mark.equals(NOWHERE) ? "001" : mark;
    }

    static String next(String mark) {
        return mark + Token.hex(new SecureRandom().nextLong()).substring(mark.length());
    }
}
