// The witness of a POSSIBLY match: a state in which each node stands at a time of its own. It touches no page.

import { formatDuration, greatest, least, MILLISECOND, parseTime } from "./time.js";
import { holds, padded, spanOf } from "./viewport.js";

const MOST_RACES_IN_VIEW = 20n;
const LEAST_SHARE_OF_VIEW = 1 / 6;

/** Return {cut, times, leftOut, causes} from the server's account of an instant, or null if it has no witness. */
export function witnessOf({ cut, witness, why }) {
  return witness && {
    cut: parseTime(cut),
    times: new Map(witness.nodes.map(({ node, time }) => [node, parseTime(time)])),
    leftOut: parseTime(witness.left_out),
    causes: new Set(why.map(({ node }) => node)),
  };
}

/** The race runs from the first write that is left out to the cut. A node's time that would dwarf it stays out of sight. */
function extentOf({ cut, times, leftOut }) {
  const end = [...times.values()].reduce(greatest, leftOut ?? [...times.values()][0] ?? cut);
  const earlier = [...times.values()].filter((time) => time < end);
  const start = leftOut ?? (earlier.length ? earlier.reduce(greatest) : end);
  const reach = MOST_RACES_IN_VIEW * greatest(end - start, MILLISECOND);
  const first = earlier.filter((time) => end - time <= reach).reduce(least, start);
  return { start: first < end ? first : end - MILLISECOND, end };
}

export function rangeOf(witness) {
  const { start, end } = extentOf(witness);
  return padded(start, end, 0.4);
}

export function isPlainIn(view, witness) {
  const extent = extentOf(witness);
  return holds(view, extent.start) && holds(view, extent.end) && Number(spanOf(extent)) >= Number(spanOf(view)) * LEAST_SHARE_OF_VIEW;
}

/** Say why the state could have occurred. `skew_ns` is the least skew that allows it. */
export function accountOf({ left_out, skew_ns }) {
  if (left_out === null) return "It is the state in the order of the stamps, so it needs no skew.";
  const skew = BigInt(skew_ns) > 1n ? `a skew of over ${formatDuration(BigInt(skew_ns) - 1n)}` : "a skew of 1 ns";
  return `It leaves out some writes, from ${left_out.slice(11, -1)} on. No message orders those before its own, and it needs ${skew}.`;
}
