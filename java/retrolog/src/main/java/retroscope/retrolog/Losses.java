package retroscope.retrolog;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The losses that a run has yet to declare, kept few enough to fit in any frame. */
final class Losses {
    private static final int MAX_LOSSES = 100;
    private static final int MAX_DOUBTS = 1000;

    private List<Loss> ended = new ArrayList<>();
    /** For each key that holds a value which could not be logged, the loss that began then. */
    private final Map<List<Object>, Loss> doubts = new LinkedHashMap<>();

    void add(Loss loss) {
        ended.add(loss);
        ended = fewEnough(ended);
    }

    /** Notes the loss that a write begins or ends. */
    void follow(long stamp, Write write) {
        if (write.kind == null) {
            Loss doubt = new Loss("value", stamp, Loss.FOREVER, write.log, write.variable);
            if (doubts.size() < MAX_DOUBTS || doubts.containsKey(write.slot())) {
                doubts.putIfAbsent(write.slot(), doubt);
            } else {
                add(doubt);
            }
        } else if (write.change == null && !doubts.isEmpty()) { // a change leaves the rest of its set in doubt
            Loss doubt = doubts.get(write.slot());
            if (doubt != null) {
                add(until(doubt, stamp - 1));
                doubts.remove(write.slot());
            }
        }
    }

    /** Returns the losses so far. A store's gaps can only grow, so each frame lengthens those that go on. */
    List<Loss> due(long until) {
        List<Loss> losses = new ArrayList<>(ended);
        doubts.values().forEach(doubt -> losses.add(until(doubt, until)));
        return fewEnough(losses);
    }

    /** Forgets the losses that have ended, once a frame holds them. */
    void declared() {
        ended.clear();
    }

    /** Has the losses that go on begin no later than this, since the clock has been set back to it. */
    void rewind(long now) {
        doubts.replaceAll((slot, doubt) ->
                new Loss(doubt.cause, Math.min(doubt.start, now), doubt.end, doubt.log, doubt.variable));
    }

    private static Loss until(Loss loss, long end) {
        return new Loss(loss.cause, loss.start, Math.max(loss.start, end), loss.log, loss.variable);
    }

    /** Returns losses that cover all of these: if need be one for each variable, and then one for each cause. */
    private static List<Loss> fewEnough(List<Loss> losses) {
        List<Loss> fewer = losses.size() > MAX_LOSSES ? hulls(losses, true) : losses;
        return fewer.size() > MAX_LOSSES ? hulls(fewer, false) : fewer;
    }

    private static List<Loss> hulls(List<Loss> losses, boolean byVariable) {
        Map<List<String>, Loss> hulls = new LinkedHashMap<>();
        for (Loss loss : losses) {
            String log = byVariable ? loss.log : null;
            String variable = byVariable ? loss.variable : null;
            hulls.merge(
                    Arrays.asList(loss.cause, log, variable),
                    new Loss(loss.cause, loss.start, loss.end, log, variable),
                    (a, b) -> new Loss(a.cause, Math.min(a.start, b.start), Math.max(a.end, b.end), log, variable));
        }
        return new ArrayList<>(hulls.values());
    }
}
