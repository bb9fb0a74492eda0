// The range that the timeline opens on, given the server's outline of a query. It touches no page.

import { floorTo, least, MILLISECOND, parseTime, SECOND } from "./time.js";
import { between, padded } from "./viewport.js";

export const LIVE_SECONDS = 30n;

export const isRelative = ({ range }) => /^last/i.test(range);

/** All that the query's logs hold, up to where the running nodes have reported. */
export function everything(outline) {
  if (!outline.first) return lately(outline);
  const [first, watermark] = [parseTime(outline.first), parseTime(outline.watermark)];
  const view = padded(first, parseTime(outline.last), 0.01);
  return watermark === null || watermark <= first ? view : between(view.start, least(view.end, floorTo(watermark, MILLISECOND)));
}

export function lately(outline) {
  const end = floorTo(parseTime(outline.settled) ?? BigInt(Date.now()) * MILLISECOND, MILLISECOND);
  const span = isRelative(outline) && outline.start ? parseTime(outline.end) - parseTime(outline.start) : LIVE_SECONDS * SECOND;
  return between(end - span, end);
}

export function ownRange(outline) {
  if (!outline.start) return everything(outline);
  if (isRelative(outline) && outline.watermark) return lately(outline);
  const [start, end] = [parseTime(outline.start), parseTime(outline.end)];
  return start < end ? between(start, end) : between(start - SECOND, end + SECOND);
}
