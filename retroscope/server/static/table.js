// The table of rows. A variable has a column for each node.

import { $, element, fill } from "./dom.js";
import { own, printable, showValue } from "./text.js";
import { about, formatDuration, parseTime } from "./time.js";

const MOST_NODE_COLUMNS = 12;

export class Table {
  #head = $("#results thead");
  #body = $("#results tbody");
  #cells = [];
  #latest = new Map();
  #byIdentity = new Map();
  #layout = "";
  #date = null; // of the first row; it stands in the heading, and the times on that day leave it out

  constructor({ onRow, onKey }) {
    Object.assign(this, { onRow, onKey });
  }

  get size() {
    return this.#body.rows.length;
  }

  get hasStandingRows() {
    return this.#body.querySelector("tr:not(.retracted)") !== null;
  }

  clear() {
    this.#layout = "";
    this.#date = null;
    this.#latest.clear();
    this.#byIdentity.clear();
    fill(this.#head);
    fill(this.#body);
  }

  /** Set the columns. If they change, as when a node joins a live query, the rows so far are laid out anew. */
  shape(columns, nodes) {
    const layout = JSON.stringify([columns.map(({ name, form }) => [name, form]), nodes]);
    if (layout === this.#layout) return;
    this.#layout = layout;
    const isSplit = (column) => ["nodes", "witness"].includes(column.form) && nodes.length <= MOST_NODE_COLUMNS;
    this.#cells = columns.flatMap((column) => (isSplit(column) ? nodes.map((node) => ({ ...column, node })) : [column]));
    this.hasKeys = columns.some(({ name, form }) => name === "key" && form === "value");
    this.isEpisodes = columns.some(({ name, form }) => name === "duration_ns" && form === "duration");
    const title = ({ name, form }) => printable(form === "duration" ? name.replace("_ns", "") : name);
    const rowSpan = columns.some(isSplit) ? 2 : 1;
    fill(
      this.#head,
      element("tr", {}, columns.map((column) => element("th", isSplit(column) ? { colSpan: nodes.length } : { rowSpan }, title(column)))),
      rowSpan > 1 && element("tr.nodes", {}, this.#cells.filter((cell) => "node" in cell).map(({ node }) => element("th", {}, printable(node)))),
    );
    for (const line of this.#body.rows) this.#write(line, line.row, undefined);
  }

  append(rows) {
    this.#body.append(...rows.map((row) => this.#line(row)));
  }

  /** Put live rows on top and keep the newest `most`. An episode that closes replaces the row that opened it. */
  prepend(rows, most) {
    for (const row of rows.slice(-most)) {
      const line = this.#line(row);
      const earlier = this.#byIdentity.get(this.#identity(row));
      if (earlier) earlier.replaceWith(line);
      else this.#body.prepend(line);
      this.#byIdentity.set(this.#identity(row), line);
    }
    while (this.size > most) {
      this.#byIdentity.delete(this.#identity(this.#body.lastChild.row));
      this.#body.lastChild.remove();
    }
    this.#latest.clear();
  }

  retract(rows) {
    for (const row of rows) this.#byIdentity.get(this.#identity(row))?.classList.add("retracted");
  }

  #identity(row) {
    return JSON.stringify([row[this.#cells[0].name], this.hasKeys ? row.key : null]);
  }

  #line(row) {
    const line = element("tr");
    const key = this.hasKeys ? row.key : null;
    this.#write(line, row, this.#latest.get(key));
    this.#latest.set(key, row);
    const time = this.#cells[0].form === "time" ? parseTime(row[this.#cells[0].name]) : null;
    if (time === null) return line;
    const choose = () => {
      this.#body.querySelector(".chosen")?.classList.remove("chosen");
      line.classList.add("chosen");
      this.onRow({ time, key, duration: this.isEpisodes ? BigInt(row.duration_ns ?? 0) : null });
    };
    const onkeydown = (event) => event.key === "Enter" && event.target === line && choose();
    return Object.assign(line, { tabIndex: 0, onclick: choose, onkeydown });
  }

  #write(line, row, before) {
    line.row = row;
    if (this.#cells[0].form === "time") this.#date ??= row[this.#cells[0].name]?.slice(0, 10);
    if (this.#date) this.#head.querySelector("th").dataset.date = this.#date;
    fill(line, this.#cells.map((cell, at) => {
      const value = own(row, cell.name);
      if (cell.form === "witness") return witnessCell(value, parseTime(row[this.#cells[0].name]), "node" in cell ? cell.node : null);
      if ("node" in cell) {
        const [text, earlier] = [row, before].map((each) => showValue(own(own(each, cell.name), cell.node)));
        return element(`td.${before && text !== earlier ? "changed" : ""}`, { title: text }, text);
      }
      if (cell.form === "time" && !value) return element("td", {}, at ? element("span.open", {}, "still open") : "·");
      if (cell.form === "time") return element("td", { title: value }, value.replace(`${this.#date}T`, ""));
      if (cell.form === "duration" && value !== null) {
        const whole = typeof value === "bigint" ? value : BigInt(Math.round(value)); // a mean is a float
        return element("td", {}, `${this.isEpisodes && !row.end ? "≥ " : ""}${formatDuration(whole)}`);
      }
      if (cell.name === "key" && this.hasKeys) return element("td", {}, keyChip(value, this.onKey));
      const text = showValue(value);
      return element(`td.${this.#cells[0].form === "time" ? "" : "wide"}`, { title: text }, text);
    }));
  }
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
  return element("button.chip", { title: "Show this key on the timeline", onclick: () => onKey(key) }, showValue(key));
}
