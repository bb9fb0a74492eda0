// What lies under the pointer on the timeline.

import { $, element, fill } from "./dom.js";
import { HEAT_LEVELS, numeric, valuesIn } from "./scene.js";
import { compact, count, printable } from "./text.js";
import { formatTime } from "./time.js";

const MOST_GAPS = 3;

export const hideTooltip = () => ($("#tooltip").hidden = true);

/** A bucket is about a pixel of time, so this must hold for every instant in it. */
function described(track, bucket) {
  const { isWritten, values } = valuesIn(track, bucket);
  if (track.kind === "writes") return isWritten ? "written; pick a key to see values" : "pick a key to see values";
  if (track.kind === "labels") {
    const labels = [...new Set(values.map((code) => printable(track.labels[code] ?? "·")))];
    return labels.length > 1 ? `${labels.join(", ")} or another; zoom in` : labels[0];
  }
  const numbers = values.filter((value) => value !== null).sort((a, b) => (numeric(a) > numeric(b)) - (numeric(a) < numeric(b)));
  const range = `${track.is_rounded ? "about " : ""}${numbers[0]}${numbers.length > 1 ? ` to ${numbers.at(-1)}` : ""}`;
  return [numbers.length < values.length && "·", numbers.length > 0 && range].filter(Boolean).join(" or ");
}

function heatAt({ rows, reach, top, height, name }, bucket, y) {
  if (y < top || y >= top + height) return null;
  const { first, last, furthest, levels } = rows[Math.floor(((y - top) / height) * rows.length)];
  const level = levels[bucket] ?? 0;
  const distance = `about ${compact((reach * Math.abs(level)) / HEAT_LEVELS)} ${level < 0 ? "below" : "above"} the median`;
  return [
    element("div", {}, `${printable(name)} `, element("b", {}, !level ? "like the others" : reach === null ? "not the most common value" : distance)),
    element("div", {}, first === last ? printable(first) : `on one of ${printable(first)} to ${printable(last)}`),
    first !== last && levels.some(Boolean) && element("div.muted", {}, `furthest out in this range: ${printable(furthest)}`),
  ];
}

/** `y` is null over the ruler. `reach` is how many nanoseconds the pointer may miss by. `witness` may be null. */
export function showTooltip(event, scene, time, y, reach, witness) {
  const lane = y === null ? null : scene.lanes.findLast(({ top }) => top <= y);
  const tooltip = $("#tooltip");
  const bucket = Number((time - scene.start) / scene.step);
  const isKnown = time >= scene.start && time <= scene.end;
  const episodes = scene.matches?.episodes[scene.matches.at.indexOf(bucket)];
  const isHere = (gap) => gap.start - reach <= time && time <= gap.end + reach && (!lane?.node || [null, lane.node].includes(gap.node));
  const lineOf = (track) => (track.kind === "heatMap" ? heatAt(track, bucket, y) : element("div", {}, `${printable(track.name)} `, element("b", {}, described(track, bucket))));
  fill(
    tooltip,
    element("div.muted", {}, formatTime(time), lane?.node && ` on ${printable(lane.node)}`),
    isKnown && lane?.tracks.map(lineOf),
    isKnown && episodes && element("div.error", {}, count(episodes, "episode")),
    witness?.times.has(lane?.node) && element("div.error", {}, `in the witness up to ${formatTime(witness.times.get(lane.node))}`),
    scene.gaps.filter(isHere).slice(0, MOST_GAPS).map((gap) => element("div.gap", {}, printable(gap.description))),
  );
  tooltip.hidden = false;
  const fitsRight = event.clientX + tooltip.offsetWidth + 24 < innerWidth;
  tooltip.style.left = `${Math.max(fitsRight ? event.clientX + 14 : event.clientX - 14 - tooltip.offsetWidth, 0)}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8)}px`;
}
