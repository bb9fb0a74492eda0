// From the server's summary to what is drawn: lanes, their tracks, and where each lies. It touches no page.

import { parseTime } from "./time.js";

export const AXIS_HEIGHT = 26;
export const STRIP_HEIGHT = 20;
export const HEAT_LEVELS = 9;
const FEWEST_PIXELS = 26;
const HEAT_MAP_PIXELS = { all: 144, most: 96, fewest: 40 };

/** JSON spells the infinities as text. */
export const numeric = (value) => (typeof value === "string" ? Number(value) : value);

/** Integers are subtracted exactly, so that steps of 1 show in a counter near 2 to the 63. */
function difference(a, b) {
  const isExact = (value) => typeof value === "bigint" || Number.isInteger(value);
  return (typeof a === "bigint" || typeof b === "bigint") && isExact(a) && isExact(b) ? Number(BigInt(a) - BigInt(b)) : Number(a) - Number(b);
}

/** One scale serves a variable on every node, so that lanes can be compared. */
function scaleOf({ lanes }) {
  let [low, high] = [null, null];
  for (const value of lanes.flatMap((lane) => [lane.before, lane.low, lane.high]).flat()) {
    if (value === null || !Number.isFinite(Number(value))) continue;
    if (low === null || value < low) low = value;
    if (high === null || value > high) high = value;
  }
  const range = difference(high, low);
  const share = (value) => {
    const above = difference(numeric(value), low);
    return range ? Math.min(Math.max(above / range, 0), 1) || 0 : 0.5 + Math.sign(above) / 2;
  };
  return { low, high, share };
}

/** The tracks share `roomPixels` of height, unless there are too many. */
export function sceneOf(summary, roomPixels) {
  const { nodes, variables, items } = summary;
  const scales = new Map([...variables, ...items].map((quantity) => [quantity, quantity.kind === "numbers" ? scaleOf(quantity) : null]));
  const room = Math.floor(roomPixels / (nodes.length * variables.length + items.length));
  const trackOf = (quantity, at, colour) => ({
    ...quantity,
    data: quantity.lanes[at],
    scale: scales.get(quantity),
    colour,
    height: Math.max(FEWEST_PIXELS, Math.min(room, quantity.kind === "numbers" ? 90 : 32)),
  });
  const lanes = nodes.map((node, at) => ({ node, tracks: variables.map((variable, colour) => trackOf(variable, at, colour)) }));
  const mapped = variables.filter(({ heat_map }) => heat_map);
  const height = Math.max(Math.min(Math.floor(HEAT_MAP_PIXELS.all / mapped.length), HEAT_MAP_PIXELS.most), HEAT_MAP_PIXELS.fewest);
  const maps = mapped.map(({ name, heat_map }) => ({ ...heat_map, name, kind: "heatMap", colour: null, height }));
  if (maps.length) lanes.unshift({ node: null, title: "fleet", tracks: maps });
  if (items.length) lanes.unshift({ node: null, title: "query", tracks: items.map((item) => trackOf(item, 0, null)) });
  let top = 0;
  for (const lane of lanes) {
    lane.top = top;
    for (const track of lane.tracks) {
      track.top = top;
      top += track.height;
    }
    lane.height = top - lane.top;
    top += 1;
  }
  return {
    ...summary,
    lanes,
    start: parseTime(summary.start),
    end: parseTime(summary.end),
    step: BigInt(summary.step_ns),
    knownUntil: parseTime(summary.known_until),
    gaps: summary.gaps.map((gap) => ({ ...gap, start: parseTime(gap.start), end: parseTime(gap.end) })),
    messages: summary.messages?.map((each) => ({ ...each, sent: parseTime(each.sent), received: parseTime(each.received) })),
  };
}

/** Return each value that a track is known to have had in a bucket: the one that stood as it began, and those written. */
export function valuesIn({ data }, bucket) {
  const at = data.at.findLastIndex((each) => each <= bucket);
  const isWritten = data.at[at] === bucket;
  const previous = isWritten ? at - 1 : at;
  const standing = previous < 0 ? data.before : data.last[previous];
  return { isWritten, values: [...new Set(isWritten ? [standing, data.low[at], data.high[at], data.last[at]] : [standing])] };
}
