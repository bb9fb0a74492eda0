// The rows of a live query, kept right through late events and lost connections. It touches no page.

import { IS_FINAL } from "./rows.js";
import { count, grouped } from "./text.js";

export const MOST_ROWS = 500;
const MOST_NOTES = 3;

const written = (row) => JSON.stringify(row, (_, value) => (typeof value === "bigint" ? `${value}n` : value));
const inOrder = (a, b) => (a > b) - (a < b);
/** A large revision lists only its first rows, which are not those that are shown. */
const isCutShort = ({ added, retracted, added_count, retracted_count }) => added.length < added_count || retracted.length < retracted_count;

export class LiveRows {
  rows = []; // newest first
  retracted = new Set();
  notes = [];
  #whole = new Map(); // by identity
  #open = [];
  #unconfirmed = new Set(); // shown before the query was read anew, and not yet found again
  #since = null;
  #columns = [];

  /** Where the server must read from, if it has lost its place: all that is shown, for late events may have changed it. */
  get since() {
    const isFull = this.rows.length >= MOST_ROWS && this.#columns[0]?.name === "time";
    return isFull ? this.rows.at(-1).time : this.#since;
  }

  /** Take the server's answer to a poll. Return false if the rows had to be dropped, and must be read anew. */
  take({ is_anew, is_current, changes, open, columns, since, watermark, skips }) {
    this.#since = since ?? this.#since;
    if (columns.length) this.#columns = columns;
    if (is_anew) this.#unconfirmed = new Set([...this.#whole.values()].filter((row) => !this.retracted.has(row)));
    for (const { rows, revision } of changes) {
      for (const row of rows) this.#put(row);
      if (revision) this.#revise(revision);
    }
    if (is_current) {
      this.#open = open;
      this.#strikeUnconfirmed(watermark, skips);
    }
    const isKept = !changes.some(({ revision }) => revision && isCutShort(revision));
    if (!isKept) {
      this.#open = [];
      for (const row of this.#whole.values()) this.#forget(row);
    }
    this.#list();
    return isKept;
  }

  #timeOf(row) {
    return row[this.#columns[0].name];
  }

  #identity(row) {
    return JSON.stringify([this.#timeOf(row), this.#columns.some(({ name, form }) => name === "key" && form === "value") ? row.key : null]);
  }

  #put(row) {
    const known = this.#whole.get(this.#identity(row));
    this.#unconfirmed.delete(known);
    this.retracted.delete(known);
    if (!known || written(known) !== written(row)) this.#whole.set(this.#identity(row), { ...row, [IS_FINAL]: true });
  }

  #revise({ start, end, added, retracted, added_count, retracted_count }) {
    for (const row of retracted) {
      this.#put(row);
      this.retracted.add(this.#whole.get(this.#identity(row)));
    }
    // An episode that is still open comes with each answer.
    for (const row of added) if (row.end !== null || this.#columns[1].form !== "time") this.#put(row);
    this.#note(`Late events changed the answer from ${start} to ${end}: ${count(added_count, "row")} added and ${grouped(retracted_count)} retracted.`);
  }

  #strikeUnconfirmed(watermark, skips) {
    const wasSearched = (time) => this.#since <= time && time <= watermark && !skips.some(({ start, end }) => start <= time && time <= end);
    const reopened = new Set(this.#open.map((row) => this.#identity(row)));
    const gone = [...this.#unconfirmed].filter((row) => wasSearched(this.#timeOf(row)) && !reopened.has(this.#identity(row)));
    for (const row of gone) {
      this.#unconfirmed.delete(row);
      this.retracted.add(row);
    }
    if (gone.length) this.#note(`Late events have retracted ${count(gone.length, "row")} since the connection was lost.`);
  }

  #note(text) {
    this.notes = [text, ...this.notes].slice(0, MOST_NOTES);
  }

  /** Episodes that are open are never the ones dropped. */
  #list() {
    const open = this.#open.filter((row) => {
      const whole = this.#whole.get(this.#identity(row));
      if (whole && (this.retracted.has(whole) || whole.end === null)) this.#forget(whole);
      return !this.#whole.has(this.#identity(row));
    });
    const newestFirst = (a, b) => inOrder(this.#timeOf(b), this.#timeOf(a)) || inOrder(a.key, b.key);
    const whole = [...this.#whole.values()].sort(newestFirst);
    for (const row of whole.splice(MOST_ROWS - open.length)) this.#forget(row);
    this.rows = [...open, ...whole].sort(newestFirst);
  }

  #forget(row) {
    this.#whole.delete(this.#identity(row));
    this.retracted.delete(row);
    this.#unconfirmed.delete(row);
  }
}
