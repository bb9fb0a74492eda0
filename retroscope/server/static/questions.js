// What each panel must ask the server, given the page's state. A panel drops its answer when its question changes.

import { findKeyword } from "./language.js";
import { isRelative, LIVE_SECONDS } from "./ranges.js";
import { formatTime } from "./time.js";

export const MOST_UNSORTED_NODES = 6;

export const onTime = ({ start, end }) => `ON TIME "${formatTime(start)}" TO "${formatTime(end)}"`;

/** A live SUMMARY needs buckets. */
export function liveShape({ shape }) {
  const summary = findKeyword(shape, "SUMMARY");
  return summary && !findKeyword(shape, "EVERY") ? `${shape.slice(0, summary.end)} EVERY 1s${shape.slice(summary.end)}` : shape;
}

/** Rows that are held still answer the live question. */
export function rowsQuestion({ asked, isLive, held, inView, view }) {
  if (!asked) return null;
  const { run, query, stored, mode, head, range, shape, ending } = asked;
  if (isLive || held) {
    return { run, isLive: true, query: mode === "WATCH" ? query : `${head} ${isRelative(asked) ? range : `LAST ${LIVE_SECONDS}s`} ${liveShape(asked)}` };
  }
  if (inView && mode !== "EXPLAIN") return { run, isInView: true, query: `${head} ${onTime(view)} ${shape} ${ending}` };
  return { run, query: mode === "WATCH" ? stored : query };
}

/** What the lanes and State are about, at any time. */
export const subjectOf = ({ asked, key }) => asked && { run: asked.run, query: asked.query, key };

export function lanesQuestion({ asked, pinned, filter, offset, causesAt }) {
  return { pinned, filter, offset, causes: asked?.nodes?.length > MOST_UNSORTED_NODES ? causesAt : [] };
}

export function momentQuestion(state) {
  const { asked, at, pinned, filter } = state;
  return asked && at !== null ? { ...subjectOf(state), time: formatTime(at), pinned, filter } : null;
}
