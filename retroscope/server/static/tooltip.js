// What lies under the pointer on the timeline.

import { $, element, fill } from "./dom.js";
import { valuesIn } from "./scene.js";
import { count, printable } from "./text.js";
import { formatTime } from "./time.js";

const MOST_GAPS = 3;

export const hideTooltip = () => ($("#tooltip").hidden = true);

function described(track, bucket) {
  const { isWritten, standing, low, high } = valuesIn(track, bucket);
  if (track.kind === "writes") return isWritten ? "written; pick a key to see values" : "pick a key to see values";
  if (track.kind === "numbers") {
    return low === null ? "·" : `${track.is_rounded ? "about " : ""}${low}${low === high ? "" : ` to ${high}`}`;
  }
  const labels = [...new Set([standing ?? low, low, high])].map((code) => track.labels[code] ?? "·");
  return labels.map(printable).join(", ");
}

/** `lane` is null over the ruler. `reach` is how many nanoseconds the pointer may miss by. `witness` may be null. */
export function showTooltip(event, scene, time, lane, reach, witness) {
  const tooltip = $("#tooltip");
  const bucket = Number((time - scene.start) / scene.step);
  const isKnown = time >= scene.start && time <= scene.end;
  const episodes = scene.matches?.episodes[scene.matches.at.indexOf(bucket)];
  const isHere = (gap) => gap.start - reach <= time && time <= gap.end + reach && (!lane?.node || [null, lane.node].includes(gap.node));
  fill(
    tooltip,
    element("div.muted", {}, formatTime(time), lane?.node && ` on ${printable(lane.node)}`),
    isKnown && lane?.tracks.map((track) => element("div", {}, `${printable(track.name)} `, element("b", {}, described(track, bucket)))),
    isKnown && episodes && element("div.error", {}, count(episodes, "episode")),
    witness?.times.has(lane?.node) && element("div.error", {}, `in the witness up to ${formatTime(witness.times.get(lane.node))}`),
    scene.gaps.filter(isHere).slice(0, MOST_GAPS).map((gap) => element("div.gap", {}, printable(gap.description))),
  );
  tooltip.hidden = false;
  const fitsRight = event.clientX + tooltip.offsetWidth + 24 < innerWidth;
  tooltip.style.left = `${Math.max(fitsRight ? event.clientX + 14 : event.clientX - 14 - tooltip.offsetWidth, 0)}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8)}px`;
}
