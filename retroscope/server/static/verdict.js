// What an answer amounts to, in words. Green needs one that is whole, fresh, and for the query in the editor.

import { lossesIn } from "./health.js";
import { findKeyword } from "./language.js";
import { isRelative } from "./ranges.js";
import { isEdited } from "./state.js";
import { count, grouped } from "./text.js";
import { about, formatTime, parseTime, SECOND } from "./time.js";

const FRESH_FOR = 10n * SECOND;
const UNFINISHED = {
  searching: () => ({ text: "Searching" }),
  connecting: () => ({ text: "Connecting" }),
  "catching up": () => ({ text: "Catching up" }),
  plan: () => ({ text: "Plan" }),
  failed: ({ error }) => ({ text: "Failed", tone: "missing", warnings: [`the query failed: ${error.message}`] }),
  lost: ({ error }) => ({ text: "Not live", tone: "missing", warnings: [`the live query has stopped: ${error.message}`] }),
  cancelled: () => ({ text: "Cancelled", tone: "missing", warnings: ["the query was cancelled before it had searched all of its range"] }),
};

const clock = (time) => formatTime(time).slice(11, 23);

/** Return {text, tone, totals, note, warnings}, of which any may be left out. `note` is for a table with no rows. */
export function verdictOf(state, answer) {
  if (!answer) return state.isAsking ? { text: "Searching" } : {};
  const isHeldUnfinished = state.held && ["catching up", "lost"].includes(answer.phase);
  const verdict = isHeldUnfinished ? { text: "Incomplete", tone: "missing", warnings: ["Live was turned off before it had caught up"] } : (UNFINISHED[answer.phase]?.(answer) ?? concluded(state, answer));
  return isEdited(state) ? { text: "Not run", totals: "The rows are those of the last query", warnings: verdict.warnings } : verdict;
}

function concluded(state, answer) {
  const { complete = true, cuts_examined, cuts_matched } = answer.totals;
  const warnings = complete || answer.totals.warnings.length ? answer.totals.warnings : ["the server gave no reason"];
  const [hasCondition, examined] = [Boolean(findKeyword(state.asked.head, "WHEN")), count(cuts_examined, "cut")];
  const { scope, isFresh } = answer.question.isLive ? liveScope(state, answer) : storedScope(state, answer);
  const totals = `${hasCondition ? `${grouped(cuts_matched)} of ` : ""}${examined}${scope}`;
  if (warnings.length) {
    const note = "No row was found, but that proves nothing: some of the data is missing.";
    return { text: answer.matched && hasCondition ? "Match, incomplete" : "Incomplete", tone: "missing", totals, warnings, note };
  }
  if (!cuts_examined) return { text: "No cuts", totals, note: "Nothing was written in this range." };
  const isTooShort = cuts_matched > 0 && findKeyword(state.asked.shape, "LASTING");
  const note = isTooShort ? `WHEN held at ${count(cuts_matched, "cut")}, but never for as long as LASTING asks.` : `No row from ${examined}${state.isLive ? " so far" : ""}.`;
  if (!hasCondition) return { text: "Complete", totals, note };
  return answer.matched ? { text: "Match", tone: "match", totals, note } : { text: "No match", tone: isFresh ? "good" : "none", totals, note };
}

/** Only what is in view is judged, so the gaps before it are counted here. */
function liveScope({ held, overview }, { range, totals, nodes }) {
  const gaps = range && overview && !totals.warnings.length ? lossesIn(overview.catalog.gaps, range).filter(({ node }) => node === null || nodes.includes(node)) : [];
  const earlier = gaps.length ? `; the store has ${count(gaps.length, "gap")} since Live began` : "";
  const reach = `${range ? `, up to ${clock(range.end)}` : ""}${earlier}`;
  if (held) return { scope: `, held from ${clock(held.start)} to ${clock(held.end)}${earlier}`, isFresh: false };
  if (totals.finished) return { scope: `; finished${earlier}`, isFresh: true };
  return totals.is_idle ? { scope: `${reach}; no node is running`, isFresh: false } : { scope: reach, isFresh: true };
}

/** A query with no fixed end is out of date once the store has gone on. */
function storedScope({ asked, overview, offline }, { question, totals, elapsed }) {
  const hasFixedEnd = question.isInView || (asked.range !== "" && !isRelative(asked));
  const [searched, stored] = [parseTime(asked.settled), parseTime(overview?.catalog.last)];
  const isOvertaken = !hasFixedEnd && searched !== null && stored !== null && stored - searched > FRESH_FOR;
  const limit = totals.stopped_early ? ", up to the LIMIT" : "";
  return { scope: `${question.isInView ? " in view," : ""} in ${about(elapsed)}${limit}${isOvertaken ? "; the store has newer events" : ""}`, isFresh: hasFixedEnd || !(isOvertaken || offline) };
}
