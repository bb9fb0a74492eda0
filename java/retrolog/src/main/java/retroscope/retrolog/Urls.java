package retroscope.retrolog;

import java.io.File;
import java.util.regex.Pattern;

/** Tells a URL that was given in another setting's place. It may hold a password, so it is never quoted or stored. */
final class Urls {
    /** A Path leaves one slash of the two. One letter before a colon is a drive on Windows. */
    private static final Pattern SCHEME = Pattern.compile("[A-Za-z0-9]{2}:/|://");
    /** USER:PASSWORD@HOST without a scheme, or a connection string's password=. */
    private static final Pattern LOGIN = Pattern.compile("^(?![/.])([^/:]*:[^/\\\\].*@|.*(?i:password)\\s*=)");
    private static final Pattern URL_WITH_LOGIN = Pattern.compile("://.*@|(?i:password)\\s*=");

    private Urls() {}

    /** Tells whether a path is in fact a URL or a connection string. One that exists is taken for a path. */
    static boolean isMisplaced(String path) {
        boolean alike = SCHEME.matcher(path).find() || LOGIN.matcher(path).find();
        return path.contains("://") || alike && !new File(path).exists();
    }

    static boolean hasLogin(String text) {
        return URL_WITH_LOGIN.matcher(text).find();
    }
}
