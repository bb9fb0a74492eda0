// The answer that Rows shows, stored or live. Each belongs to one question, and calls `onChange` as it grows.

import { ask } from "./api.js";
import { currentEdition, watchEdition } from "./edition.js";
import { LiveRows, MOST_ROWS } from "./live-rows.js";
import { poll } from "./polling.js";
import { streamRows } from "./rows.js";
import { MILLISECOND, parseTime } from "./time.js";

const POLL_MS = 400;

class Answer {
  phase = "searching"; // or "done", "plan", "failed", "cancelled"; if live, "connecting", "catching up", "live", "lost"
  columns = [];
  nodes = [];
  rows = [];
  retracted = new Set();
  notes = [];
  totals = null; // the server's counts and warnings
  error = null;
  #controller = new AbortController();

  constructor(question, onChange) {
    Object.assign(this, { question, onChange, signal: this.#controller.signal });
  }

  stop() {
    this.#controller.abort();
  }

  change(fields) {
    Object.assign(this, fields);
    this.onChange();
  }
}

export class StoredAnswer extends Answer {
  progress = null;
  elapsed = 0n;
  freshness = "fresh"; // or "unknown", "outdated"

  get matched() {
    return this.totals.matched;
  }

  async fetch() {
    const [{ query }, began] = [this.question, performance.now()];
    let isPlan = false;
    try {
      // It is taken first, so that what arrives during the search counts as a change.
      const edition = await currentEdition(query, null, this.signal);
      for await (const message of streamRows({ query, max_rows: MOST_ROWS }, this.signal)) {
        if (message.type === "head") {
          isPlan = message.is_explain;
          this.change({ columns: message.columns, nodes: message.nodes });
        } else if (message.type === "rows") this.change({ rows: [...this.rows, ...message.rows] });
        else if (message.type === "progress") this.change({ progress: Number(message.done) / Number(message.total) });
        else if (message.type === "end") {
          this.change({ phase: isPlan ? "plan" : "done", totals: message, elapsed: BigInt(Math.ceil(performance.now() - began)) * MILLISECOND });
        }
      }
      if (!isPlan) watchEdition(query, edition, this.signal, (freshness) => this.change({ freshness }));
    } catch (error) {
      if (!this.signal.aborted) this.change({ phase: "failed", error });
    }
  }

  cancel() {
    this.stop();
    this.change({ phase: "cancelled" });
  }
}

export class LiveAnswer extends Answer {
  phase = "connecting";
  range = null; // that has been searched
  #rows = new LiveRows();
  #ticket = null;

  get matched() {
    return this.rows.length > this.retracted.size || this.totals.row_count > 0;
  }

  /** `judgedMs()` says how far back missing events make the answer incomplete. */
  fetch(judgedMs) {
    const request = async (signal) => {
      const answer = await ask("api/console/live", { query: this.question.query, ticket: this.#ticket, since: this.#rows.since, judged_ms: judgedMs() }, signal);
      this.#take(answer);
      return this.phase !== "live" ? 0 : answer.finished ? null : POLL_MS;
    };
    const onTrouble = (error) => {
      this.change({ phase: error.line ? "failed" : "lost", error });
      return Boolean(error.line); // the query itself is at fault
    };
    return poll({ request, onTrouble, signal: this.signal });
  }

  #take(answer) {
    const isKept = this.#rows.take(answer);
    this.#ticket = isKept ? answer.ticket : null;
    const { rows, retracted, notes } = this.#rows;
    const [start, end] = [parseTime(answer.since), parseTime(answer.watermark)];
    const isCurrent = isKept && (answer.is_current || answer.finished);
    this.change({
      ...(answer.columns.length > 0 && { columns: answer.columns, nodes: answer.nodes }),
      ...(isCurrent && start !== null && end > start && { range: { start, end } }),
      phase: isCurrent ? "live" : "catching up",
      rows,
      retracted,
      notes: [...answer.skips.slice(-2).reverse().map(({ description }) => `T${description.slice(1)}.`), ...notes],
      totals: answer,
      error: null,
    });
  }
}
