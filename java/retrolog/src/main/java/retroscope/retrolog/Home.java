package retroscope.retrolog;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;

/** Where the nodes that log to one place keep their files between runs. The Python client uses the same paths. */
final class Home {
    private final Path folder;
    private final String prefix;

    private Home(Path folder, String prefix) {
        this.folder = folder;
        this.prefix = prefix;
    }

    static Home inSpool(Path spool) {
        return new Home(spool, "");
    }

    /** Returns the one for a transport that has no folder of its own. */
    static Home ofUser(String url) {
        String state = RetroLog.environment("XDG_STATE_HOME");
        Path folder = Paths.get(state.isEmpty() ? System.getProperty("user.home") + "/.local/state" : state);
        return new Home(folder.toAbsolutePath().resolve("retrolog"), "'" + url + "' ");
    }

    Path clockFile(String node) {
        return folder.resolve("clocks").resolve(Digests.of(prefix + node));
    }

    Path nameFile(String node) {
        return folder.resolve("names").resolve(Digests.of(prefix + node));
    }

    static void makeFolder(Path folder) throws IOException {
        if (!Files.isDirectory(folder)) { // before Java 20, createDirectories refuses a link to a folder
            Files.createDirectories(folder);
        }
    }
}
