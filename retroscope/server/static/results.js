// Runs a query, stored or live, and says what its rows amount to.

import { watch } from "./api.js";
import { warn } from "./caveats.js";
import { $, element, fill, latestOnly } from "./dom.js";
import { streamRows } from "./rows.js";
import { Table } from "./table.js";
import { count, grouped } from "./text.js";
import { about, MILLISECOND, parseTime } from "./time.js";

const MOST_ROWS = 500;
const MOST_REVISIONS = 3;
const RETRY_MS = 2000;

export class Results {
  #next = latestOnly();
  #table;
  #shown = null;

  constructor({ onRow, onKey, onError }) {
    this.#table = new Table({ onRow, onKey });
    this.onError = onError;
    $("#cancel").onclick = () => {
      this.#next();
      this.#fail("Cancelled", "the query was cancelled before it had searched all of its range");
    };
  }

  /** Stop any query, and forget its answer. */
  clear() {
    const signal = this.#next();
    this.#empty();
    this.#busy(false);
    this.#verdict(null);
    warn("results", []);
    return signal;
  }

  async run(query, { hasCondition, scope }) {
    const signal = this.clear();
    const began = performance.now();
    this.#busy(true);
    this.#verdict("Searching");
    let isExplain = false;
    try {
      for await (const message of streamRows({ query, max_rows: MOST_ROWS }, signal)) {
        if (message.type === "head") {
          this.#show({ query, columns: message.columns, nodes: message.nodes });
          isExplain = message.is_explain;
        } else if (message.type === "rows") this.#show({ rows: [...this.#shown.rows, ...message.rows] });
        else if (message.type === "progress") $("#progress").value = Number(message.done) / Number(message.total);
        else if (message.type === "end") {
          this.#busy(false);
          this.#show({ total: message.row_count });
          if (isExplain) return this.#verdict("Plan");
          const elapsed = about(BigInt(Math.ceil(performance.now() - began)) * MILLISECOND);
          this.#conclude(message, message.matched, hasCondition, `${scope} in ${elapsed}${message.stopped_early ? ", up to the LIMIT" : ""}`);
        }
      }
    } catch (error) {
      if (signal.aborted) return;
      this.#fail("Failed", `the query failed: ${error.message}`);
      this.onError(error);
    }
  }

  /** Follow a query until another begins. A lost connection shows, and is tried again. */
  async follow(query, { hasCondition, onWatermark }) {
    const signal = this.clear();
    this.#verdict("Connecting");
    while (!signal.aborted) {
      try {
        let isFirst = true;
        for await (const update of watch(query, signal)) {
          if (isFirst) this.#empty();
          isFirst = false;
          this.#update(update, hasCondition);
          onWatermark(parseTime(update.watermark));
        }
        return;
      } catch (error) {
        if (signal.aborted) return;
        this.#fail("Not live", `the live query has stopped: ${error.message}`);
        if (error.line) return this.onError(error);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }

  #update(update, hasCondition) {
    const { columns, nodes, revision, rows, watermark } = update;
    if (columns.length) this.#show({ columns, nodes, isNewestFirst: true });
    if (revision) this.#revise(revision);
    this.#prepend(rows);
    const reach = update.finished ? "; finished" : watermark ? `, up to ${watermark.slice(11, 23)}` : "; no node is reporting";
    this.#conclude(update, this.#shown.rows.some((row) => !this.#shown.retracted.has(row)), hasCondition, reach, !update.finished);
  }

  #show(change) {
    this.#table.show(Object.assign(this.#shown, change));
  }

  #identity(row) {
    return JSON.stringify([row[this.#shown.columns[0].name], row.key]);
  }

  #prepend(rows) {
    const byIdentity = new Map([...this.#shown.rows.toReversed(), ...rows].map((row) => [this.#identity(row), row]));
    this.#show({ rows: [...byIdentity.values()].slice(-MOST_ROWS).reverse() });
  }

  #revise({ start, end, added, retracted, added_count, retracted_count }) {
    const gone = new Set(retracted.map((row) => this.#identity(row)));
    for (const row of this.#shown.rows) if (gone.has(this.#identity(row))) this.#shown.retracted.add(row);
    this.#prepend(added);
    const change = `${count(added_count, "row")} added and ${grouped(retracted_count)} retracted`;
    $("#revisions").prepend(element("li", {}, `Late events changed the answer from ${start} to ${end}: ${change}.`));
    $("#revisions").children[MOST_REVISIONS]?.remove();
  }

  #conclude({ complete, warnings, cuts_examined, cuts_matched }, matched, hasCondition, suffix, isLive = false) {
    const examined = count(cuts_examined, "cut");
    $("#totals").textContent = `${hasCondition ? `${grouped(cuts_matched)} of ` : ""}${examined}${suffix}`;
    warn("results", complete || warnings.length ? warnings : ["the server gave no reason"]);
    if (!complete) this.#verdict(matched && hasCondition ? "Match, incomplete" : "Incomplete", "missing");
    else if (!cuts_examined) this.#verdict("No cuts");
    else if (!hasCondition) this.#verdict("Complete");
    else this.#verdict(matched ? "Match" : "No match", matched ? "match" : "good");
    let note = cuts_examined ? `No row from ${examined}${isLive ? " so far" : ""}.` : "Nothing was written in this range.";
    if (!complete) note = "No row was found, but that proves nothing: some of the data is missing.";
    $("#rows-note").textContent = this.#shown.rows.length ? "" : note;
  }

  #fail(verdict, reason) {
    this.#busy(false);
    this.#verdict(verdict, "missing");
    $("#rows-note").textContent = "";
    warn("results", [reason]);
  }

  #empty() {
    this.#shown = { rows: [], retracted: new Set() };
    this.#table.show(null);
    for (const place of ["#totals", "#rows-note", "#revisions"]) fill($(place));
  }

  #busy(isBusy) {
    $("#progress").hidden = $("#cancel").hidden = !isBusy;
    $("#progress").removeAttribute("value");
  }

  #verdict(text, tone = "none") {
    Object.assign($("#verdict"), { hidden: !text, textContent: text }).dataset.tone = tone;
  }
}
