// The Rows panel: it keeps an answer to the page's question, and shows it.

import { LiveAnswer, StoredAnswer } from "./answers.js";
import { warn } from "./caveats.js";
import { $, changes, element, fill, pressedIn } from "./dom.js";
import { liveShape, onTime, rowsQuestion } from "./questions.js";
import { causesOf, state, update } from "./state.js";
import { Table } from "./table.js";
import { printable } from "./text.js";
import { floorTo, greatest, least, MILLISECOND } from "./time.js";
import { verdictOf } from "./verdict.js";
import { spanOf } from "./viewport.js";

const SETTLE_MS = 200;
const LONGEST_JUDGED_MS = 10n ** 12n;

export class Results {
  answer = null;
  #table;
  #timer = 0;
  #isPressed = pressedIn($("#results tbody"), () => this.render());
  #isNewQuestion = changes();
  #areNewNotes = changes();

  constructor({ onRow, onKey, onError }) {
    this.#table = new Table({ onRow, onKey });
    this.onError = onError;
    $("#cancel").onclick = () => this.answer.cancel();
  }

  render() {
    const question = rowsQuestion(state);
    if (this.#isNewQuestion(question)) this.#ask(question);
    if (state.held) this.answer?.stop();
    const { answer } = this;
    const { text = "", tone = "none", totals = "", note = "", warnings = [] } = verdictOf(state, answer);
    Object.assign($("#verdict"), { hidden: !text, textContent: text }).dataset.tone = tone;
    Object.assign($("#totals"), { textContent: totals, title: totals });
    $("#rows-note").textContent = answer?.rows.length ? "" : note;
    $("#live").dataset.tone = answer?.phase === "live" ? "good" : ["lost", "failed"].includes(answer?.phase) ? "missing" : "none";
    $("#progress").hidden = $("#cancel").hidden = answer?.phase !== "searching";
    if (answer?.progress) $("#progress").value = answer.progress;
    else $("#progress").removeAttribute("value");
    warn("results", warnings);
    const notes = answer?.notes ?? [];
    if (this.#areNewNotes(notes)) fill($("#revisions"), notes.map((each) => element("li", {}, printable(each))));
    if (!(answer?.question.isLive && this.#isPressed())) this.#table.show(answer?.columns.length ? this.#shown(answer) : null);
  }

  #shown({ question, columns, nodes, rows, retracted, totals, range }) {
    const query = question.isLive ? range && `${state.asked.head} ${onTime(range)} ${liveShape(state.asked)}` : question.query;
    return { query, columns, nodes, rows, retracted, total: totals?.row_count ?? null, causes: causesOf(state), isNewestFirst: Boolean(question.isLive) };
  }

  #ask(question) {
    // While a range is being dragged, only the last of its questions is sent.
    const delayMs = question?.isInView && this.answer?.question.run === question.run ? SETTLE_MS : 0;
    this.answer?.stop();
    clearTimeout(this.#timer);
    const answer = question && new (question.isLive ? LiveAnswer : StoredAnswer)(question, () => this.#changed(answer));
    const judgedMs = () => Number(least(greatest(spanOf(state.view) / MILLISECOND, 1n), LONGEST_JUDGED_MS));
    this.answer = answer;
    if (answer) this.#timer = setTimeout(() => answer.fetch(judgedMs), delayMs);
  }

  #changed(answer) {
    if (answer !== this.answer) return;
    if (answer.phase === "failed" && answer.error.line) this.onError(answer.error);
    update({ watermark: answer.range ? floorTo(answer.range.end, MILLISECOND) : null });
  }
}
