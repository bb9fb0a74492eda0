package retroscope.retrolog;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.Test;

/** The vectors that the Python client is held to as well. */
public class VectorsTest {
    private static final String RUN = "0123456789abcdef";
    private static final long MAX_SKEW_NS = 60_000_000_000L;

    @Test
    public void tokens() throws IOException {
        for (JsonObject each : cases("tokens")) {
            String text = each.get("text").getAsString();
            Token token = Token.parse(text);
            if (each.has("run")) {
                assertEquals(each.get("stamp").getAsLong(), token.stamp);
                assertEquals(each.get("run").getAsString(), token.run);
                assertEquals(text, token.toString());
            } else {
                assertNull(text, token);
            }
        }
    }

    @Test
    public void values() throws IOException {
        for (JsonObject each : cases("values")) {
            Object value = valueOf(each.get("value"));
            if (each.has("size")) {
                byte[] packed = Values.pack(value);
                String start = each.get("start").getAsString();
                assertEquals(each.toString(), each.get("size").getAsInt(), packed.length);
                assertEquals(each.toString(), start, hex(packed).substring(0, start.length()));
            } else {
                assertThrows(each.toString(), Refusal.class, () -> Values.pack(value));
            }
        }
    }

    @Test
    public void frames() throws IOException {
        for (JsonObject each : cases("runs")) {
            AtomicLong wall = new AtomicLong();
            Framer framer = new Framer("n1", RUN, 32 << 20, MAX_SKEW_NS, () -> {});
            Recorder recorder = new Recorder(RUN, framer, new Clock(wall::get, () -> 0, MAX_SKEW_NS));
            framer.openLog("app");
            each.getAsJsonArray("steps").forEach(step -> take(step.getAsJsonArray(), recorder, wall));
            List<String> frames = new ArrayList<>();
            framer.waiting(Integer.MAX_VALUE).forEach(frame -> frames.add(hex(frame.data)));
            assertEquals(each.get("name").getAsString(), valueOf(each.get("frames")), frames);
        }
    }

    private static void take(JsonArray step, Recorder recorder, AtomicLong wall) {
        Log log = new Log(recorder, "app");
        List<?> words = (List<?>) valueOf(step);
        switch ((String) words.get(0)) {
            case "wall":
                wall.set(step.get(1).getAsLong());
                break;
            case "send":
                assertEquals(words.get(1), recorder.send().toString());
                break;
            case "receive":
                recorder.receive(Token.parse((String) words.get(1)));
                break;
            case "update":
                log.update(recordOf(step.get(1).getAsJsonObject()), words.get(2), ttlOf(words, 3));
                break;
            case "set":
                log.set((String) words.get(1), words.get(2), words.get(3), ttlOf(words, 4));
                break;
            case "add":
                log.add((String) words.get(1), words.get(2), words.get(3));
                break;
            case "remove":
                log.remove((String) words.get(1), words.get(2), words.get(3));
                break;
            case "mark":
                assertEquals(words.get(2), RunIds.markOf((String) words.get(1)));
                break;
            case "rewind":
                assertEquals(words.get(1), recorder.rewindIfStranded(wall.get()));
                break;
            case "frame":
                recorder.mark();
                break;
            default:
                recorder.sayGoodbye();
        }
    }

    /** No Duration is NaN, so that becomes 0, which is as bad. */
    private static Duration ttlOf(List<?> words, int index) {
        Number seconds = index < words.size() ? (Number) words.get(index) : null;
        return seconds == null ? null : Duration.ofMillis(Math.round(seconds.doubleValue() * 1000));
    }

    private static List<JsonObject> cases(String name) throws IOException {
        List<JsonObject> cases = new ArrayList<>();
        for (String line : Files.readAllLines(Paths.get("../../tests/vectors", name + ".jsonl"))) {
            cases.add(JsonParser.parseString(line).getAsJsonObject());
        }
        assertFalse(cases.isEmpty());
        return cases;
    }

    private static Object valueOf(JsonElement written) {
        if (written.isJsonNull()) {
            return null;
        }
        if (written.isJsonArray()) {
            List<Object> items = new ArrayList<>();
            written.getAsJsonArray().forEach(item -> items.add(valueOf(item)));
            return items;
        }
        if (written.isJsonObject()) {
            return untagged(recordOf(written.getAsJsonObject()));
        }
        if (written.getAsJsonPrimitive().isNumber()) {
            return written.toString().contains(".") ? (Object) written.getAsDouble() : written.getAsBigInteger();
        }
        return written.getAsJsonPrimitive().isBoolean() ? (Object) written.getAsBoolean() : written.getAsString();
    }

    private static Map<String, Object> recordOf(JsonObject written) {
        Map<String, Object> fields = new LinkedHashMap<>();
        written.entrySet().forEach(field -> fields.put(field.getKey(), valueOf(field.getValue())));
        return fields;
    }

    private static Object untagged(Map<String, Object> record) {
        String tag = record.size() == 1 ? record.keySet().iterator().next() : "";
        Object content = record.get(tag);
        switch (tag) {
            case "$set":
                return new LinkedHashSet<>((List<?>) content);
            case "$float":
                return Double.valueOf((String) content);
            case "$bytes":
                Bytes octets = new Bytes();
                for (int i = 0; i < content.toString().length(); i += 2) {
                    octets.put(Integer.parseInt(content.toString().substring(i, i + 2), 16));
                }
                return octets.toArray();
            case "$repeat":
                return repeated(((List<?>) content).get(0), ((Number) ((List<?>) content).get(1)).intValue());
            case "$nest":
                List<?> nest = Collections.emptyList();
                for (int depth = 1; depth < ((Number) content).intValue(); depth++) {
                    nest = Collections.singletonList(nest);
                }
                return nest;
            default:
                return record;
        }
    }

    private static Object repeated(Object part, int times) {
        if (part instanceof String) {
            return String.join("", Collections.nCopies(times, (String) part));
        }
        if (part instanceof byte[]) {
            Bytes octets = new Bytes();
            Collections.nCopies(times, (byte[]) part).forEach(octets::put);
            return octets.toArray();
        }
        List<Object> items = new ArrayList<>();
        Collections.nCopies(times, (List<?>) part).forEach(items::addAll);
        return items;
    }

    private static String hex(byte[] data) {
        StringBuilder digits = new StringBuilder();
        for (byte octet : data) {
            digits.append(Character.forDigit(octet >> 4 & 15, 16)).append(Character.forDigit(octet & 15, 16));
        }
        return digits.toString();
    }
}
