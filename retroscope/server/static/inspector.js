// The State panel: the global state at the page's instant, and stepping from cut to cut.

import { ask } from "./api.js";
import { warn } from "./caveats.js";
import { $, changes, element, fill, latestOnly } from "./dom.js";
import { watchEdition } from "./edition.js";
import { momentQuestion, subjectOf } from "./questions.js";
import { state, update } from "./state.js";
import { StateTables } from "./state-tables.js";
import { keyChip } from "./table.js";
import { count, printable, showValue } from "./text.js";
import { about, parseTime } from "./time.js";
import { accountOf, witnessOf } from "./witness.js";

const MOST_WAITING_STEPS = 3;

const badge = (text, tone) => element(`span.badge.${tone === "good" ? "clear" : ""}`, { "data-tone": tone }, text);
const remark = (text) => element("span.muted", {}, text);
const line = (...parts) => element("p.facts", {}, parts);

export class Inspector {
  /** Resolves to the server's account of the page's instant, unless that failed or another was asked for. */
  moment = Promise.resolve(null);
  #panel = $("#state");
  #body = $("#state .body");
  #next = latestOnly();
  #steps = [];
  #isNewQuestion = changes();
  #isNewSubject = changes();

  /** `onStep` is told of the time that a step has reached, and `onZoom` of a witness that the user wants to see. */
  constructor({ onStep, onKey, onZoom }) {
    Object.assign(this, { onStep, onKey, onZoom });
    $("#back").onclick = () => this.step("back");
    $("#forward").onclick = () => this.step("forward");
  }

  render() {
    const question = momentQuestion(state);
    $("#instant").textContent = question?.time ?? "";
    $("#back").disabled = $("#forward").disabled = !question;
    if (!this.#isNewQuestion(question)) return;
    this.#steps = [];
    warn("state", []);
    update({ witness: null, ...(!question && { causesAt: [] }) });
    const isNewSubject = this.#isNewSubject(question && subjectOf(state));
    if (question) {
      // The old values stay, faded, so that the panel does not jump. Their verdict does not.
      if (isNewSubject) fill(this.#body, line());
      fill(this.#body.firstChild, remark("Searching"));
      this.moment = this.#load("stay");
      return;
    }
    this.#next();
    [this.moment, this.#panel.ariaBusy] = [Promise.resolve(null), false];
    const keys = [element("kbd", {}, "←"), " and ", element("kbd", {}, "→")];
    fill(this.#body, element("p.empty", {}, "Click the timeline or a row to see every node's state then.", element("br"), keys, " step cut by cut."));
  }

  /** Steps wait their turn, so that quick presses each move one cut. */
  step(move) {
    if (!momentQuestion(state)) return;
    if (this.#panel.ariaBusy !== "true") this.moment = this.#load(move);
    else if (this.#steps.length < MOST_WAITING_STEPS) this.#steps.push(move);
  }

  async #load(move) {
    const signal = this.#next();
    this.#panel.ariaBusy = true;
    let moment = null;
    try {
      moment = await ask("api/console/moment", { ...momentQuestion(state), move }, signal);
      this.#show(moment, move);
      watchEdition(state.asked.query, moment.edition, signal, (freshness) => this.#heed(freshness));
    } catch (error) {
      if (signal.aborted) return null;
      warn("state", []);
      fill(this.#body, element("p.empty.error", {}, printable(error.message)));
      update({ witness: null, causesAt: [] });
    }
    this.#panel.ariaBusy = false;
    if (this.#steps.length) this.step(this.#steps.shift());
    return moment;
  }

  #heed(freshness) {
    this.#body.querySelector(".badge.clear")?.setAttribute("data-tone", freshness === "fresh" ? "good" : "none");
    if (freshness !== "outdated") return;
    this.#isNewQuestion(null); // so that it is asked again
    update({});
  }

  #show(moment, move) {
    const [at, tables] = [parseTime(moment.time), new StateTables(moment, state, this.onKey)];
    const rest = moment.hidden_variables > 0 && element("p.empty", {}, `Not shown: ${count(moment.hidden_variables, "more variable")}.`);
    warn("state", moment.problem ? [moment.problem, ...moment.warnings] : moment.warnings);
    fill(this.#body, this.#facts(moment, move), moment.witness ? this.#witnessed(moment, tables) : tables.of(moment.variables), rest);
    if (move === "stay") this.#body.scrollTop = 0;
    this.#isNewQuestion(momentQuestion({ ...state, at })); // this is its answer already
    update({ at, witness: witnessOf(moment), causesAt: [...new Set(moment.why.map(({ node }) => node))] });
    if (moment.moved) this.onStep(at);
  }

  #facts({ time, cut, moved, matched, items, keys, key_count, warnings, problem, is_possibly }, move) {
    const since = cut && parseTime(time) - parseTime(cut);
    const verdict = matched ? badge("Match", "match") : matched === false && badge("No match", warnings.length ? "none" : "good");
    const shown = (item) => element(`code.${item.problem ? "error" : ""}`, {}, `${printable(item.name)} = `, element("b", {}, item.problem ? printable(item.problem) : showValue(item.value)));
    return [
      line(
        problem && badge("Failed", "missing"),
        warnings.length > 0 && badge("Incomplete", "missing"),
        verdict,
        state.key !== null && state.asked.is_per_key === false && (verdict || items.length > 0) && remark("over all keys, as there is no PER KEY"),
        items.map(shown),
        cut ? since > 0n && remark(`${about(since)} after the last cut`) : remark("Before the first cut"),
        move !== "stay" && !moved && remark(`There is no ${move === "back" ? "earlier" : "later"} cut`),
      ),
      key_count > 0 && line(remark(count(key_count, "matching key")), keys.map((key) => keyChip(key, this.onKey))),
      key_count > 0 && is_possibly && line(remark("Pick a key to see its witness. These values are in the order of the stamps.")),
    ];
  }

  /** The witness's values, and below them what the stamps say, where nothing is a cause. */
  #witnessed(moment, tables) {
    const { witness } = moment;
    const isPlain = witness.left_out === null;
    const zoom = element("button", { title: "Fit the timeline to the witness", onclick: () => this.onZoom(witnessOf(moment)) }, "Zoom");
    const others = moment.variables.filter(({ is_named }) => !isPlain || !is_named);
    return [
      element("section.witness", {},
        line(element("b", {}, "Witness"), remark("a possible state"), zoom),
        element("p.facts.account", {}, accountOf(witness)),
        tables.of(witness.variables, { times: new Map(witness.nodes.map(({ node, time }) => [node, time])) })),
      others.length > 0 && element("section.stamps", {},
        line(element("b", {}, isPlain ? "Other variables" : "In the order of the stamps")),
        tables.of(others, { hasCauses: false })),
    ];
  }
}
