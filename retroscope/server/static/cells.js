// The cells of the table that hold more than fits: long text, and a variable on many nodes.

import { element } from "./dom.js";
import { byName } from "./names.js";
import { grouped, own, printable, showValue } from "./text.js";

const LONGEST_TEXT = 44;
const LONGEST_IN_FLEET = 24;
const MOST_GROUPS = 3;
const MOST_SUSPECTS = 20;
const characters = new Intl.Segmenter();

/** Return the beginning of a text, or null if it is short. A joined emoji is never cut in two. */
function beginning(text, most) {
  if (text.length <= most) return null;
  let taken = 0;
  for (const { index } of characters.segment(text)) if (taken++ === most) return text.slice(0, index);
  return null;
}

/** `fold` is {isOpen, toggle} for one cell. */
function foldButton(fold, label) {
  const onclick = (event) => {
    event.stopPropagation(); // which would choose the row
    fold.toggle();
  };
  return element("button.fold", { "aria-expanded": fold.isOpen, onclick }, fold.isOpen ? "less" : label);
}

/** Like `showValue`, but the lines of a text stay lines. */
const showWhole = (value) => (typeof value === "string" && /\S\r?\n/.test(value) ? value.split(/\r?\n/).map(printable).join("\n") : showValue(value));

export function valueCell(value, fold) {
  const text = showValue(value);
  const start = beginning(text, LONGEST_TEXT);
  if (start === null) return element("td", {}, text);
  if (!fold.isOpen) return element("td", {}, element("bdi", {}, `${start}…`), foldButton(fold, "more"));
  return element("td.unfolded", {}, element("div", {}, foldButton(fold), element("p", { dir: "auto" }, showWhole(value))));
}

/** Return the groups of nodes with one value that say the most: the lowest and the highest number, or the rarest texts. */
function tellingGroups(nodes, values) {
  const identity = (node) => (typeof values[node] === "object" ? `\0${showValue(values[node])}` : values[node]);
  const groups = [...Map.groupBy(nodes, identity).values()].sort((a, b) => a.length - b.length);
  if (groups.length <= MOST_GROUPS) return groups;
  const sample = ([node]) => values[node];
  const isNumber = (group) => typeof sample(group) === "number" || typeof sample(group) === "bigint";
  const numbers = groups.filter(isNumber);
  numbers.sort((a, b) => (sample(a) > sample(b)) - (sample(a) < sample(b)));
  const others = groups.filter((group) => !isNumber(group));
  const extremes = numbers.length > 1 ? [numbers[0], numbers.at(-1)] : numbers;
  return [...extremes, ...others].slice(0, MOST_GROUPS);
}

/**
 * One variable on many nodes. The `causes` made this row match, those that are `deciding` by this very variable, and the
 * `suspects` made some row match. They come first. Folded, the other nodes are summed up; unfolded, all are listed.
 */
export function fleetCell(values, { causes, deciding, suspects, labels }, fold) {
  const holders = Object.keys(values ?? {});
  if (!holders.length) return element("td.fleet", {}, "·");
  const first = new Set([...causes, ...suspects.filter((node) => own(values, node) !== undefined).slice(0, MOST_SUSPECTS)]);
  const rest = holders.filter((node) => !first.has(node));
  const entry = (nodes) => {
    const [node] = nodes;
    const text = fold.isOpen ? showWhole(own(values, node)) : showValue(own(values, node));
    const start = fold.isOpen ? null : beginning(text, LONGEST_IN_FLEET);
    const name = nodes.length > 1 ? `${grouped(nodes.length)} nodes` : printable(labels.get(node) ?? node);
    const title = nodes.length > 1 ? "" : printable(node);
    return element(`span.held.${causes.includes(node) ? "cause" : ""}.${deciding.includes(node) ? "deciding" : ""}`, { title }, element("bdi.muted", {}, name), " ", element("bdi", {}, start === null ? text : `${start}…`));
  };
  const groups = fold.isOpen ? rest.sort(byName).map((node) => [node]) : tellingGroups(rest, values);
  const entries = [...[...first].map((node) => [node]), ...groups].map(entry);
  const hidden = rest.length - groups.flat().length;
  const button = foldButton(fold, hidden ? `${grouped(hidden)} more` : "all");
  return element(`td.fleet.${fold.isOpen ? "unfolded" : ""}`, {}, element("div", {}, fold.isOpen ? [button, entries] : [entries, button]));
}
