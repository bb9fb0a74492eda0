// How monitors and nodes are faring, as entries for the sidebar. It touches no page.

import { count, showValue } from "./text.js";
import { about, parseTime } from "./time.js";

const ROUTINE_GAPS = ["edges", "pending", "stopped", "unread"];
// A monitor that comes and goes keeps its place, or it would move from under the pointer.
export const URGENCY = { match: 0, recent: 0, missing: 1, good: 2, none: 3 };

/** Return the monitor's own entry, and then those for why it is incomplete and for its latest episodes. */
export function monitorEntries({ name, description, violated, violated_recently, complete, episodes, warnings, latest }) {
  const [tone, word] = violated ? ["match", "violated"] : violated_recently ? ["recent", "just violated"] : complete ? ["good", "ok"] : ["missing", "incomplete"];
  const detail = !complete && tone !== "missing" ? `${word}, incomplete` : word;
  const hint = [name, description, count(episodes, "episode")].filter(Boolean).join("\n");
  const more = warnings.length > 1 ? ` (and ${warnings.length - 1} more)` : "";
  return [
    { name, tone, detail, hint, kind: "monitor", action: { monitor: name, choice: { wants_latest: true } } },
    ...(complete || !warnings.length ? [] : [{ name: `${warnings[0]}${more}`, hint: warnings.join("\n"), kind: "reason" }]),
    ...latest.map(({ start, end, key }) => ({
      name: `${start.slice(11, 23)}${key === null ? "" : ` ${showValue(key)}`}`,
      detail: end === null ? "open" : about(parseTime(end) - parseTime(start)),
      hint: `The episode that began at ${start}`,
      kind: "episode",
      action: { monitor: name, choice: { time: start, key } },
    })),
  ];
}

/** Return the gaps in which events were lost, and that touch a range. */
export function lossesIn(gaps, { start, end }) {
  return gaps.filter((gap) => !ROUTINE_GAPS.includes(gap.cause) && (parseTime(gap.start) ?? start) <= end && (parseTime(gap.end) ?? end) >= start);
}

/** A gap counts only if it touches `range`. */
export function nodeEntry({ name, runs, retired }, gaps, range) {
  if (retired) return { name, tone: "none", detail: "retired", hint: `${name}\nretired ${retired}` };
  const state = runs.some((run) => run.state === "live") ? "live" : (runs.at(-1)?.state ?? "");
  const losses = lossesIn(gaps, range);
  const tone = state === "silent" || losses.length ? "missing" : state === "live" ? "good" : "none";
  const detail = state === "silent" || !losses.length ? state : [state, count(losses.length, "gap")].filter(Boolean).join(", ");
  const seen = state !== "live" && runs.length ? [`last seen ${runs.at(-1).last_seen}`] : [];
  const late = runs.reduce((sum, run) => sum + run.late_events, 0);
  const hint = [name, `${count(runs.length, "run")}, ${count(late, "late event")}`, ...seen, ...losses.slice(-5).map((gap) => gap.description)];
  return { name, tone, detail, state, hint: hint.join("\n") };
}
