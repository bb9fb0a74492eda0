package retroscope.retrolog;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A kafka:// URL, and the settings for reaching its brokers. No error quotes a password. */
final class KafkaTopic {
    private static final Pattern SERVER = Pattern.compile("([A-Za-z0-9._-]+|\\[[0-9A-Fa-f:.]+])(?::([0-9]{1,5}))?");
    private static final Pattern TOPIC = Pattern.compile("(?!\\.\\.?\\z)[A-Za-z0-9._-]{1,249}");
    private static final int DEFAULT_PORT = 9092;
    private static final List<String> NAMES = Arrays.asList(
            "compression", "tls", "sasl_mechanism", "ca_file", "cert_file", "key_file", "username", "password");

    final String servers;
    final String name;
    /** By the names that Kafka's producer gives them. */
    final Map<String, Object> settings = new HashMap<>();
    private final Map<String, String> chosen = new HashMap<>();

    /** A setting that is not given is read from the environment. */
    KafkaTopic(String url, Map<String, String> given) {
        String[] parts = url.substring("kafka://".length()).split("/", 2);
        List<String> addresses = new ArrayList<>();
        for (String host : parts[0].split(",", -1)) {
            Matcher server = SERVER.matcher(host);
            String digits = server.matches() ? server.group(2) : "0";
            int port = digits == null ? DEFAULT_PORT : Integer.parseInt(digits);
            require(port > 0 && port < 1 << 16,
                    "a Kafka URL is kafka://HOST:PORT/TOPIC, with commas between brokers and no login");
            addresses.add(server.group(1) + ":" + port);
        }
        require(parts.length == 2 && TOPIC.matcher(parts[1]).matches(),
                "a Kafka URL ends in /TOPIC: up to 249 letters, digits, dots, dashes and underscores");
        servers = String.join(",", addresses);
        name = parts[1];
        choose(given);
        settings.put("compression.type", oneOf("compression", "gzip", "zstd", "none"));
        secure();
    }

    @Override
    public String toString() {
        return "kafka://" + servers + "/" + name;
    }

    private void choose(Map<String, String> given) {
        for (String setting : given.keySet()) {
            String shown = Urls.isMisplaced(String.valueOf(setting)) ? "of that name" : setting;
            require(NAMES.contains(setting), "there is no Kafka setting " + shown + ", only " + NAMES);
        }
        for (String setting : NAMES) {
            String inherited = RetroLog.environment("RETROLOG_KAFKA_" + setting.toUpperCase(Locale.ROOT));
            String value = given.getOrDefault(setting, inherited);
            if (value != null && !value.isEmpty()) {
                chosen.put(setting, value);
            }
        }
    }

    private void secure() {
        boolean login = has("username") || has("password") || has("sasl_mechanism");
        boolean files = has("ca_file") || has("cert_file") || has("key_file");
        // A password travels in the clear only when that is asked for.
        boolean tls = oneOf("tls", "on", "off").equals("on") && (has("tls") || login || files);
        String mechanism = oneOf("sasl_mechanism", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512");
        require(!login || has("username") && has("password"),
                "a Kafka login needs both the settings username and password");
        require(tls || !files, "the Kafka settings ca_file, cert_file and key_file need TLS, but tls is off");
        require(has("cert_file") || !has("key_file"), "the Kafka setting key_file needs cert_file");
        settings.put("security.protocol", (login ? "SASL_" : "") + (tls ? "SSL" : "PLAINTEXT"));
        if (has("ca_file")) {
            settings.put("ssl.truststore.type", "PEM");
            settings.put("ssl.truststore.certificates", pem("ca_file", "CERTIFICATE"));
        }
        if (has("cert_file")) {
            settings.put("ssl.keystore.type", "PEM");
            settings.put("ssl.keystore.certificate.chain", pem("cert_file", "CERTIFICATE"));
            settings.put("ssl.keystore.key", pem(has("key_file") ? "key_file" : "cert_file", "PRIVATE KEY"));
        }
        if (login) {
            // Each is a whole name, so that a build which moves Kafka to another package rewrites it.
            String module = mechanism.equals("PLAIN")
                    ? "org.apache.kafka.common.security.plain.PlainLoginModule"
                    : "org.apache.kafka.common.security.scram.ScramLoginModule";
            settings.put("sasl.mechanism", mechanism);
            settings.put("sasl.jaas.config",
                    module + " required username=" + quoted("username") + " password=" + quoted("password") + ";");
        }
    }

    private boolean has(String setting) {
        return chosen.containsKey(setting);
    }

    /** The first choice is the default. */
    private String oneOf(String setting, String... choices) {
        String value = chosen.getOrDefault(setting, choices[0]);
        require(Arrays.asList(choices).contains(value),
                "the Kafka setting " + setting + " must be one of " + String.join(", ", choices));
        return value;
    }

    private String quoted(String setting) {
        String escaped = chosen.get(setting).replace("\\", "\\\\").replace("\"", "\\\"");
        return '"' + escaped.replace("\n", "\\n").replace("\r", "\\r") + '"';
    }

    private String pem(String setting, String label) {
        String path = chosen.get(setting);
        require(!Urls.isMisplaced(path), "the Kafka setting " + setting + " is a file, not a URL");
        try {
            String text = new String(Files.readAllBytes(Paths.get(path)), StandardCharsets.ISO_8859_1);
            String header = "-----BEGIN " + label + "-----";
            require(text.contains(header), "the TLS file " + path + " has no line " + header);
            return text;
        } catch (IOException error) {
            throw new IllegalArgumentException("cannot load the TLS file " + path + ": " + error, error);
        }
    }

    private static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalArgumentException(otherwise);
        }
    }
}
