// What an answer amounts to, in words. Green needs one that is whole, fresh, and for the query in the editor.

import { lossesIn } from "./health.js";
import { findKeyword } from "./language.js";
import { isEdited } from "./state.js";
import { count, grouped } from "./text.js";
import { about, formatTime } from "./time.js";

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
  const { scope, isFresh } = answer.question.isLive ? liveScope(state, answer) : storedScope(answer);
  const totals = `${hasCondition ? `${grouped(cuts_matched)} of ` : ""}${examined}${scope}`;
  const isLasting = Boolean(findKeyword(state.asked.shape, "LASTING"));
  const isWithheld = !answer.matched && cuts_matched > 0 && withholdsRows(state.asked, answer.question);
  const matched = answer.matched || (isWithheld && !isLasting);
  if (warnings.length) {
    const note = "No row was found, but that proves nothing: some of the data is missing.";
    return { text: matched && hasCondition ? "Match, incomplete" : "Incomplete", tone: "missing", totals, warnings, note };
  }
  if (!cuts_examined) return { text: "No cuts", totals, note: "Nothing was written in this range." };
  const reason = isWithheld ? "which no row tells of so far" : cuts_matched > 0 && isLasting && "but never for as long as LASTING asks";
  const found = reason && hasCondition ? `WHEN held at ${count(cuts_matched, "cut")}, ${reason}.` : `No row from ${examined}${state.isLive ? " so far" : ""}.`;
  const note = answer.freshness === "outdated" ? `${found} The store has changed since, so run the query again.` : found;
  if (!hasCondition) return { text: "Complete", totals, note };
  if (matched) return { text: "Match", tone: "match", totals, note };
  return isWithheld ? { text: "No row yet", totals, note } : { text: "No match", tone: isFresh ? "good" : "none", totals, note };
}

/** A live answer knows of a match by its row. But a SUMMARY has none until its bucket has ended, and LIMIT 0 never has. */
const withholdsRows = ({ mode, shape, ending }, { isLive }) => isLive && (Boolean(findKeyword(shape, "SUMMARY")) || (mode === "WATCH" && /\b0+$/.test(ending)));

/** Only what is in view is judged, so the gaps before it are counted here. */
function liveScope({ held, overview }, { range, totals, nodes }) {
  const gaps = range && overview && !totals.warnings.length ? lossesIn(overview.catalog.gaps, range).filter(({ node }) => node === null || nodes.includes(node)) : [];
  const earlier = gaps.length ? `; the store has ${count(gaps.length, "gap")} since Live began` : "";
  const reach = `${range ? `, up to ${clock(range.end)}` : ""}${earlier}`;
  if (held) return { scope: `, held from ${clock(held.start)} to ${clock(held.end)}${earlier}`, isFresh: false };
  if (totals.finished) return { scope: `; finished${earlier}`, isFresh: false }; // a late event would go unnoticed
  return totals.is_idle ? { scope: `${reach}; no node is running`, isFresh: false } : { scope: reach, isFresh: true };
}

function storedScope({ question, totals, elapsed, freshness }) {
  const limit = totals.stopped_early ? ", up to the LIMIT" : "";
  const change = freshness === "outdated" ? "; the store has changed since" : "";
  return { scope: `${question.isInView ? " in view," : ""} in ${about(elapsed)}${limit}${change}`, isFresh: freshness === "fresh" };
}
