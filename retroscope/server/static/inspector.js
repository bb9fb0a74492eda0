// The global state at one instant, and stepping from cut to cut.

import { ask } from "./api.js";
import { warn } from "./caveats.js";
import { $, element, fill, latestOnly } from "./dom.js";
import { keyChip } from "./table.js";
import { count, printable, showValue } from "./text.js";
import { about, formatTime, parseTime } from "./time.js";
import { accountOf, witnessOf } from "./witness.js";

const MOST_WAITING_STEPS = 3;
const inOrder = (a, b) => (a > b) - (a < b);

export class Inspector {
  time = null;
  #panel = $("#state");
  #body = $("#state .body");
  #next = latestOnly();
  #subject = null;
  #steps = [];

  /** `onWitness` is told of the witness that is shown, or null, and `onZoom` of one that the user wants to see. */
  constructor({ onMove, onKey, onWitness, onZoom }) {
    Object.assign(this, { onMove, onKey, onWitness, onZoom });
    $("#back").onclick = () => this.step("back");
    $("#forward").onclick = () => this.step("forward");
    this.show(null);
  }

  /** Set the {query, key} to inspect, or null. */
  follow(subject) {
    this.#subject = subject;
    return this.show(subject && this.time);
  }

  /** Resolves to the server's account of that instant, unless it failed or another was asked for. */
  async show(time) {
    this.#steps = [];
    this.#place(time);
    this.onWitness(null);
    if (time !== null && this.#subject) return this.#load("stay");
    this.#next();
    this.#panel.ariaBusy = false;
    warn("state", []);
    const keys = [element("kbd", {}, "←"), " and ", element("kbd", {}, "→")];
    fill(this.#body, element("p.empty", {}, "Click the timeline or a row to see every node's state then.", element("br"), keys, " step cut by cut."));
  }

  /** Steps wait their turn, so that quick presses each move one cut. */
  step(move) {
    if (this.time === null) return;
    if (this.#panel.ariaBusy !== "true") this.#load(move);
    else if (this.#steps.length < MOST_WAITING_STEPS) this.#steps.push(move);
  }

  #place(time, hasStepped = false) {
    this.time = time;
    $("#instant").textContent = time === null ? "" : formatTime(time);
    $("#back").disabled = $("#forward").disabled = time === null;
    this.onMove(time, hasStepped);
  }

  async #load(move) {
    const signal = this.#next();
    this.#panel.ariaBusy = true;
    let moment;
    try {
      moment = await ask("api/console/moment", { ...this.#subject, time: formatTime(this.time), move }, signal);
      this.#place(parseTime(moment.time), moment.moved);
      warn("state", moment.warnings);
      fill(this.#body, this.#facts(moment, move), moment.witness ? this.#witnessed(moment) : this.#tables(moment));
    } catch (error) {
      if (signal.aborted) return;
      warn("state", []);
      fill(this.#body, element("p.empty.error", {}, printable(error.message)));
    }
    this.onWitness(moment ? witnessOf(moment) : null);
    this.#panel.ariaBusy = false;
    if (this.#steps.length) this.#load(this.#steps.shift());
    return moment;
  }

  #facts({ cut, moved, matched, items, keys, key_count, warnings, is_possibly }, move) {
    const badge = (text, tone) => element("span.badge", { "data-tone": tone }, text);
    const remark = (text) => element("span.muted", {}, text);
    const since = cut && this.time - parseTime(cut);
    const verdict = matched ? badge("Match", "match") : matched === false && badge("No match", warnings.length ? "none" : "good");
    const shown = ({ name, value, problem }) =>
      element(`code.${problem ? "error" : ""}`, {}, `${printable(name)} = `, element("b", {}, problem ? printable(problem) : showValue(value)));
    const facts = [
      warnings.length > 0 && badge("Incomplete", "missing"),
      verdict,
      ...items.map(shown),
      cut ? since > 0n && remark(`${about(since)} after the last cut`) : remark("Before the first cut"),
      move !== "stay" && !moved && remark(`There is no ${move === "back" ? "earlier" : "later"} cut`),
    ].filter(Boolean);
    return [
      facts.length > 0 && element("p.facts", {}, facts),
      key_count > 0 && element("p.facts", {}, remark(count(key_count, "matching key")), keys.map((key) => keyChip(key, this.onKey))),
      key_count > 0 && is_possibly && element("p.facts", {}, remark("Pick a key to see its witness. These values are in the order of the stamps.")),
    ];
  }

  /** The witness's values, and below them what the stamps say, where nothing is a cause. */
  #witnessed(moment) {
    const { witness } = moment;
    const isPlain = witness.left_out === null;
    const zoom = element("button", { title: "Fit the timeline to the witness", onclick: () => this.onZoom(witnessOf(moment)) }, "Zoom");
    const others = moment.variables.filter(({ is_named }) => !isPlain || !is_named);
    return [
      element("section.witness", {},
        element("p.facts", {}, element("b", {}, "Witness"), element("span.muted", {}, "a possible state"), zoom),
        element("p.facts.account", {}, accountOf(witness)),
        this.#tables({ ...moment, variables: witness.variables, hidden_variables: 0 }, witness)),
      others.length > 0 && element("section.stamps", {},
        element("p.facts", {}, element("b", {}, isPlain ? "Other variables" : "In the order of the stamps")),
        this.#tables({ ...moment, variables: others, why: [] })),
    ];
  }

  /** Variables with one value on each node share a table. Each of the others lists its keys. A witness adds each node's time. */
  #tables(moment, witness = null) {
    const hasKeys = ({ values }) => this.#subject.key === null && values.some(({ key }) => key !== null);
    const isShared = (name) => moment.variables.filter((variable) => variable.name === name).length > 1;
    const heading = ({ log, name, is_named }) => element(`th.${is_named ? "named" : ""}`, { title: printable(name) }, printable(isShared(name) ? `${log}.${name}` : name));
    const table = (head, rows) => rows.length > 0 && element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, rows));
    const nodeHeading = (node) => element("th", { title: printable(node) }, printable(node));
    const plain = moment.variables.filter((variable) => !hasKeys(variable));
    const times = new Map(witness?.nodes.map(({ node, time }) => [node, time]));
    // Of many nodes, those that make a witness match must not be hard to find.
    const causes = new Set(witness && moment.why.map(({ node }) => node));
    const nodes = [...new Set([...times.keys(), ...plain.flatMap(({ values }) => values.map(({ node }) => node))])];
    nodes.sort((a, b) => causes.has(b) - causes.has(a) || inOrder(a, b));
    const timeOf = (node) => witness && element("td.whole", { title: times.get(node) }, times.get(node).replace(moment.time.slice(0, 11), "").slice(0, -1));
    const rowOf = (node) => plain.map((variable) => this.#cell(moment, variable, variable.values.findLast((value) => value.node === node)));
    const left = [
      ...moment.variables.filter(({ hidden }) => hidden).map(({ name, hidden }) => `${count(hidden, "older value")} of ${printable(name)}`),
      ...(moment.hidden_variables ? [count(moment.hidden_variables, "more variable")] : []),
    ];
    return [
      table([element("th", {}, "node"), witness && element("th", {}, "last write"), plain.map(heading)], nodes.map((node) => element("tr", {}, nodeHeading(node), timeOf(node), rowOf(node)))),
      moment.variables.filter(hasKeys).map((variable) => table(
        [element("th", {}, "node"), element("th", {}, "key"), heading(variable)],
        variable.values.toSorted((a, b) => inOrder(a.key ?? "", b.key ?? "") || inOrder(a.node, b.node)).map((value) => {
          const key = element("td", {}, value.key !== null && keyChip(value.key, this.onKey));
          return element("tr", {}, nodeHeading(value.node), key, this.#cell(moment, variable, value));
        }),
      )),
      left.length > 0 && element("p.empty", {}, `Not shown: ${left.join(", ")}.`),
    ];
  }

  #cell({ cut, why }, variable, standing) {
    if (!standing) return element("td", {}, element("span", {}, "·"), element("small"));
    const { node, key, value, written } = standing;
    const isCause = why.some((cause) => cause.variable === variable.name && cause.node === node && cause.key === key);
    const age = this.time - parseTime(written);
    const text = showValue(value);
    const marks = [written === cut && "changed", isCause && "cause", text.length <= 24 && "whole"].filter(Boolean).join(".");
    const title = `written at ${written}${isCause ? "; it makes the condition true" : ""}`;
    return element(`td.${marks}`, { title }, element("span", {}, text), element("small", {}, age ? about(age) : "now"));
  }
}
