// The table of rows. A variable has a column for each node, or in a fleet one column that leads with the causes.

import { fleetCell, valueCell } from "./cells.js";
import { $, element, fill, say } from "./dom.js";
import { Download } from "./download.js";
import { byName, shortNames } from "./names.js";
import { IS_FINAL, MOST_NODE_COLUMNS } from "./rows.js";
import { count, grouped, own, printable, showValue } from "./text.js";
import { about, formatDuration, parseTime } from "./time.js";

export class Table {
  #head = $("#results thead");
  #body = $("#results tbody");
  #count = element("span", { id: "row-count", hidden: true });
  #download = new Download();
  #shape = null;
  #lines = new Map(); // for each row that is drawn: its line, the row that it was compared with, and the suspects then
  #suspects = [];
  #chosen = null; // a row's identity, which it keeps while an open episode grows
  #unfolded = new Set();

  constructor({ onRow, onKey }) {
    Object.assign(this, { onRow, onKey });
    $("#verdict").after(this.#count);
    $("#results > header").append(this.#download.menu);
  }

  /**
   * Show `rows` in their order, or with null nothing. A row that is the same object as last time keeps its line.
   * `query` gives all `total` rows. `causes` are the nodes to put first where a row has no `why` of its own.
   */
  show(answer) {
    const { query = null, columns = [], nodes = [], rows = [], retracted = new Set(), total = null, causes = [], isNewestFirst = false } = answer ?? {};
    if (!answer) {
      this.#chosen = null;
      this.#unfolded.clear();
    }
    this.#download.offer(query);
    say(this.#count, columns.length > 0 && describeCount(rows.filter((row) => !retracted.has(row)).length, total, isNewestFirst));
    this.#reshape(columns, nodes, rows[0]);
    this.#suspects = nodes.length > MOST_NODE_COLUMNS ? causes : [];
    const suspects = JSON.stringify(this.#suspects);

    const [lines, latest] = [new Map(), new Map()];
    for (const row of isNewestFirst ? rows.toReversed() : rows) {
      const key = this.#keyOf(row);
      const [known, before] = [this.#lines.get(row), latest.get(key)];
      const isCurrent = known && known.before === before && (known.suspects === suspects || this.#reasons(row).length > 0);
      lines.set(row, isCurrent ? known : { line: this.#line(row, before), before, suspects });
      lines.get(row).line.classList.toggle("retracted", retracted.has(row));
      latest.set(key, row);
    }
    for (const [row, { line }] of this.#lines) if (lines.get(row)?.line !== line) line.remove();
    this.#lines = lines;
    // A line that is in its place is not touched, so that it keeps the focus and any selected text.
    let next = this.#body.firstChild;
    for (const { line } of rows.map((row) => lines.get(row))) {
      if (line === next) next = line.nextSibling;
      else this.#body.insertBefore(line, next);
    }
  }

  #reshape(columns, nodes, firstRow) {
    const isFleet = nodes.length > MOST_NODE_COLUMNS;
    const isTimed = columns[0]?.form === "time";
    const date = (isTimed && firstRow?.[columns[0].name]?.slice(0, 10)) || null; // the times on that day leave it out
    const layout = JSON.stringify([columns.map(({ name, form }) => [name, form]), nodes, date]);
    if (layout === this.#shape?.layout) return;
    const has = (name, form) => columns.some((column) => column.name === name && column.form === form);
    const isSplit = ({ form }) => ["nodes", "witness"].includes(form) && !isFleet && nodes.length > 0;
    const isSummedUp = ({ form }) => ["nodes", "keys"].includes(form) && isFleet;
    const [ordered, labels] = [nodes.toSorted(byName), shortNames(nodes)];
    const cells = columns.flatMap((column) => (isSplit(column) ? ordered.map((node) => ({ ...column, node })) : [{ ...column, isSummedUp: isSummedUp(column) }]));
    const hasOwnWhy = columns.some(({ name }) => name === "why");
    this.#shape = { layout, cells, labels, date, isTimed, hasOwnWhy, hasKeys: has("key", "value"), isEpisodes: has("duration_ns", "duration") };

    const rowSpan = columns.some(isSplit) ? 2 : 1;
    const heading = (column) => {
      const title = printable(column.form === "duration" ? column.name.replace("_ns", "") : column.name);
      return element(`th.${isSummedUp(column) ? "fleet" : ""}`, isSplit(column) ? { colSpan: nodes.length } : { rowSpan }, title);
    };
    const nodeHeading = ({ node }) => element("th", { title: printable(node) }, printable(labels.get(node)));
    fill(
      this.#head,
      columns.length > 0 && element("tr", {}, columns.map(heading)),
      rowSpan > 1 && element("tr.nodes", {}, cells.filter((cell) => "node" in cell).map(nodeHeading)),
    );
    if (date) this.#head.querySelector("th").dataset.date = date;
    this.#lines.clear();
    fill(this.#body);
  }

  #keyOf(row) {
    return this.#shape.hasKeys ? row.key : null;
  }

  #line(row, before) {
    const { cells, isTimed, isEpisodes } = this.#shape;
    const [start, key] = [row[cells[0].name], this.#keyOf(row)];
    const identity = JSON.stringify([start, key]);
    const draw = (cell) => {
      const place = JSON.stringify([identity, cell.name, cell.node]);
      const toggle = () => {
        if (!this.#unfolded.delete(place)) this.#unfolded.add(place);
        const redrawn = draw(cell);
        drawn.replaceWith(redrawn);
        redrawn.querySelector(".fold").focus();
      };
      const drawn = this.#cell(cell, row, before, { isOpen: this.#unfolded.has(place), toggle });
      return drawn;
    };
    const line = element(`tr.${identity === this.#chosen ? "chosen" : ""}`, {}, cells.map(draw));
    const time = isTimed ? parseTime(start) : null;
    if (time === null) return line;
    const choose = () => {
      this.#body.querySelector(".chosen")?.classList.remove("chosen");
      line.classList.add("chosen");
      this.#chosen = identity;
      this.onRow({ time, key, duration: isEpisodes ? BigInt(row.duration_ns ?? 0) : null });
    };
    const onkeydown = (event) => {
      if (event.key === "Enter" && event.target === line) choose();
    };
    return Object.assign(line, { tabIndex: 0, onclick: choose, onkeydown });
  }

  #cell(cell, row, before, fold) {
    const { cells, date, isTimed, isEpisodes, hasKeys, labels } = this.#shape;
    const value = own(row, cell.name);
    if (cell.form === "witness") return witnessCell(value, parseTime(row[cells[0].name]), "node" in cell ? cell.node : null);
    if (cell.isSummedUp) return fleetCell(value, { ...this.#leaders(row, cell.name), labels }, fold);
    if ("node" in cell) {
      const [held, earlier] = [row, before].map((each) => own(own(each, cell.name), cell.node));
      const drawn = valueCell(held, fold);
      drawn.classList.toggle("changed", Boolean(before) && showValue(held) !== showValue(earlier));
      return drawn;
    }
    if (cell.form === "time" && !value) return element("td", {}, cell === cells[0] ? "·" : row[IS_FINAL] ? "not known" : element("span.open", {}, "still open"));
    if (cell.form === "time") return element("td", { title: value }, value.replace(`${date}T`, ""));
    if (cell.form === "duration" && value !== null) {
      const whole = typeof value === "bigint" ? value : BigInt(Math.round(value)); // a mean is a float
      return element("td", {}, `${isEpisodes && !row.end ? "≥ " : ""}${formatDuration(whole)}`);
    }
    if (cell.name === "key" && hasKeys) return element("td", {}, keyChip(value, this.onKey));
    return isTimed ? valueCell(value, fold) : element("td.wide", {}, showValue(value));
  }

  #reasons(row) {
    return ((!this.#shape.hasOwnWhy && row.why) || []).filter((reason) => "node" in reason);
  }

  #leaders(row, column) {
    const reasons = this.#reasons(row);
    const nodesOf = (some) => [...new Set(some.map(({ node }) => node))].sort(byName);
    const deciding = nodesOf(reasons.filter(({ variable }) => column === variable || column.endsWith(`.${variable}`)));
    return { causes: nodesOf(reasons), deciding, suspects: reasons.length ? [] : this.#suspects };
  }
}

function describeCount(shown, total, isNewestFirst) {
  if (total === null) return `${count(shown, "row")} shown`;
  return shown < total ? `${isNewestFirst ? "Newest" : "First"} ${grouped(shown)} of ${count(total, "row")}` : count(shown, "row");
}

/** Say how long before the cut a node's time is. With no `node`, the cell names the latest and the earliest. */
function witnessCell(witness, cut, node) {
  const before = (time) => (parseTime(time) < cut ? `−${about(cut - parseTime(time))}` : "at the cut");
  if (node !== null) {
    const time = own(witness, node)?.time;
    return element("td", { title: time ?? "no write of this node is in the witness" }, time ? before(time) : "·");
  }
  const places = Object.entries(witness).sort(([, a], [, b]) => (a.time < b.time) - (a.time > b.time)).map(([name, { time }]) => `${printable(name)} ${before(time)}`);
  const shown = places.length > 3 ? [places[0], `${places.length - 2} more`, places.at(-1)] : places;
  return element("td.places", { title: places.join("\n") }, shown.join(", "));
}

export function keyChip(key, onKey) {
  return element("button.chip", { title: `Show the key ${showValue(key)} on the timeline`, onclick: () => onKey(key) }, showValue(key));
}
