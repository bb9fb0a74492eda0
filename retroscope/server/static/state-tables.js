// The tables of the State panel: each node's values at one instant.

import { element } from "./dom.js";
import { byName, shortNames } from "./names.js";
import { keyChip } from "./table.js";
import { count, printable, showValue } from "./text.js";
import { about, parseTime } from "./time.js";

const table = (head, rows) => rows.length > 0 && element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, rows));
const heading = ({ name, is_named }) => element(`th.${is_named ? "named" : ""}`, { title: printable(name) }, printable(name));

export class StateTables {
  /** `page` has the page's `asked`, `key` and `pinned`. */
  constructor(moment, page, onKey) {
    Object.assign(this, { moment, page, onKey, labels: shortNames(page.asked.nodes ?? []) });
  }

  /**
   * Variables with one value on each node share a table, and each of the others lists its keys. A table with a cause
   * comes first. `times` has each node's time in a witness. Without `hasCauses`, no value is marked as one.
   */
  of(variables, { times = null, hasCauses = true } = {}) {
    const listed = variables.map((variable) => ({ ...variable, values: variable.values.map((value) => ({ ...value, is_cause: hasCauses && value.is_cause })) }));
    const hasKeys = ({ values }) => this.page.key === null && values.some(({ key }) => key !== null);
    const groups = [listed.filter((variable) => !hasKeys(variable)), ...listed.filter(hasKeys).map((variable) => [variable])];
    const weight = (group) => 2 * group.some(({ values }) => values.some(({ is_cause }) => is_cause)) + group.some(({ is_named }) => is_named);
    const left = listed.filter(({ hidden }) => hidden).map(({ name, hidden }) => `${count(hidden, "older value")} of ${printable(name)}`);
    return [
      groups.toSorted((a, b) => weight(b) - weight(a)).map((group) => (group === groups[0] ? this.#byNode(group, times) : this.#byKey(group[0]))),
      left.length > 0 && element("p.empty", {}, `Not shown: ${left.join(", ")}. Filter the nodes or pick a key to see them.`),
    ];
  }

  #byNode(variables, times) {
    const values = variables.map((variable) => new Map(variable.values.map((value) => [value.node, value])));
    const isCause = (node) => values.some((each) => each.get(node)?.is_cause);
    const rank = (node) => 2 * isCause(node) + this.page.pinned.includes(node);
    const nodes = [...new Set([...(this.page.filter ? [] : (times?.keys() ?? [])), ...values.flatMap((each) => [...each.keys()])])];
    const ranks = new Map(nodes.map((node) => [node, rank(node)]));
    const timeOf = (node) => times && element("td.whole", { title: times.get(node) }, times.get(node).replace(this.moment.time.slice(0, 11), "").slice(0, -1));
    return table(
      [element("th", {}, "node"), times && element("th", {}, "last write"), variables.map(heading)],
      nodes.sort((a, b) => ranks.get(b) - ranks.get(a) || byName(a, b)).map((node) => this.#row(node, isCause(node), timeOf(node), variables.map((variable, at) => this.#cell(variable, values[at].get(node))))),
    );
  }

  #byKey(variable) {
    const values = variable.values.toSorted((a, b) => b.is_cause - a.is_cause || byName(a.key ?? "", b.key ?? "") || byName(a.node, b.node));
    return table(
      [element("th", {}, "node"), element("th", {}, "key"), heading(variable)],
      values.map((value) => this.#row(value.node, value.is_cause, element("td", {}, value.key !== null && keyChip(value.key, this.onKey)), this.#cell(variable, value))),
    );
  }

  #row(node, isCause, ...cells) {
    return element(`tr.${isCause ? "causing" : ""}`, {}, element("th", { title: printable(node) }, printable(this.labels.get(node) ?? node)), cells);
  }

  #cell(variable, standing) {
    // A value that was left out must not pass for one that is not set.
    if (!standing) return element("td", variable.hidden ? { title: "not shown, or not set" } : {}, element("span", {}, variable.hidden ? "…" : "·"), element("small"));
    const { value, written, is_cause } = standing;
    const [age, text] = [parseTime(this.moment.time) - parseTime(written), showValue(value)];
    const marks = [written === this.moment.cut && "changed", is_cause && "cause", text.length <= 24 && "whole"].filter(Boolean).join(".");
    const title = `written at ${written}${is_cause ? "; it makes the condition true" : ""}`;
    return element(`td.${marks}`, { title }, element("span", {}, text), element("small", {}, age ? about(age) : "now"));
  }
}
