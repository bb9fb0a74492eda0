// Moving the page's range, instant, key and pins, within the query that was run.

import { ask } from "./api.js";
import { everything } from "./ranges.js";
import { state, update } from "./state.js";
import { SECOND } from "./time.js";
import { holds, padded, panned, shareAt, zoomed } from "./viewport.js";
import { isPlainIn, rangeOf } from "./witness.js";

/** A zoom leaves a live timeline following. */
export function move(view, isZoom = false) {
  if (state.asked) update({ view, isRangeChosen: true, isFollowing: state.isFollowing && isZoom });
}

/** Zoom about the instant if it is in sight. */
export function zoom(factor) {
  const { asked, view, at } = state;
  if (asked) move(zoomed(view, factor, at !== null && holds(view, at) ? shareAt(view, at) : 0.5), true);
}

export function pan(share) {
  if (state.asked) move(panned(state.view, share));
}

export function reveal(time) {
  if (!holds(state.view, time)) pan(shareAt(state.view, time) - 0.5);
}

export async function showEverything() {
  const { asked } = state;
  // The store may have grown. If the server cannot say, the timeline will tell of that.
  const outline = asked && (await ask("api/console/outline", { query: asked.query }).catch(() => asked));
  if (asked && asked === state.asked) update({ view: everything(outline), isRangeChosen: false, isFollowing: false });
}

export const zoomToWitness = (witness) => move(rangeOf(witness));

/** A witness spans milliseconds, so in most views it would be a straight line. */
export async function bringOutWitness(inspector) {
  const moment = await inspector.moment;
  if (moment && state.witness && !isPlainIn(state.view, state.witness)) zoomToWitness(state.witness);
}

export async function inspect(inspector, at, mayZoom = true) {
  update({ at, isFollowing: false });
  const moment = await inspector.moment;
  if (moment?.is_possibly && moment.key_count === 1) update({ key: moment.keys[0] }); // a witness is that of one key
  if (moment && mayZoom) await bringOutWitness(inspector);
}

export function chooseRow(inspector, { time, key, duration }) {
  if (key !== null) update({ key });
  const mayZoom = !state.inView; // or it would take the other rows away
  if (duration !== null && mayZoom) move(around(time, duration));
  else reveal(time);
  return inspect(inspector, time, mayZoom);
}

/** The margin stops where the running nodes have reported to, since what follows is not missing but still to come. */
function around(start, duration) {
  const view = padded(start, start + (duration || SECOND), 0.5);
  const limit = state.watermark ?? (state.asked.watermark ? everything(state.asked).end : null);
  return limit !== null && start < limit && limit < view.end ? { start: view.start, end: limit } : view;
}

export function togglePin(node) {
  const { pinned } = state;
  update({ pinned: pinned.includes(node) ? pinned.filter((each) => each !== node) : [...pinned, node] });
}
