// Monitors, node health, variables and examples.

import { $, changes, element, fill, pressedIn, say } from "./dom.js";
import { examples, plainQuery } from "./examples.js";
import { monitorEntries, nodeEntry, URGENCY } from "./health.js";
import { byName, shortNames } from "./names.js";
import { causesOf, update } from "./state.js";
import { compact, grouped, printable, size } from "./text.js";
import { parseTime } from "./time.js";

const MOST_ENTRIES = 1000;

const urgencyOf = ({ tone }) => URGENCY[tone];

export class Sidebar {
  #isNew = { "#monitors": changes(), "#nodes": changes(), "#variables": changes(), "#examples": changes() };
  #isPressed = pressedIn($("#catalog"), () => update({}));

  constructor({ onQuery, onMonitor, onPin }) {
    Object.assign(this, { onQuery, onMonitor, onPin });
  }

  render(state) {
    if (this.#isPressed()) return;
    say($("#offline"), state.offline && `Out of date: ${printable(state.offline)}`);
    if (!state.overview) return;
    const { catalog, monitors } = state.overview;
    // With no word from the server, nothing is known to be well.
    const doubted = (entry) => (state.offline && entry.tone === "good" ? { ...entry, tone: "none", detail: "unknown" } : entry);
    $("#monitors").hidden = !monitors.length;
    this.#list("#monitors", monitors.map(monitorEntries).sort(([a], [b]) => urgencyOf(a) - urgencyOf(b)).flat().map(doubted));
    this.#list("#nodes", this.#nodes(state).map(doubted));
    this.#list("#variables", catalog.logs.flatMap((log) => [
      { name: log.name, kind: "log" },
      ...log.variables.map((variable) => ({
        name: variable.name,
        detail: `${variable.keyed ? "keyed " : ""}${variable.types.length > 1 ? "mixed" : (variable.types[0] ?? "")}`,
        action: { query: plainQuery({ ...variable, log: log.name }) },
      })),
    ]));
    this.#list("#examples", examples(catalog).map(({ title, query }) => ({ name: title, action: { query }, hint: query })));
    $("#store").textContent = `${compact(catalog.events)} events, ${size(catalog.bytes)}`;
  }

  #nodes(state) {
    const { overview: { catalog, now }, asked, view, pinned } = state;
    const [gaps, labels, causes] = [Map.groupBy(catalog.gaps, ({ node }) => node), shortNames(catalog.nodes.map(({ name }) => name)), causesOf(state)];
    const range = asked ? view : { start: parseTime(now), end: parseTime(now) };
    const entries = catalog.nodes.map((node) => nodeEntry(node, gaps.get(node.name) ?? [], range));
    const states = Map.groupBy(entries, (entry) => entry.state ?? "retired");
    $("#nodes h2 span").textContent = state.offline ? "" : [...states].filter(([name]) => name).map(([name, each]) => `${grouped(each.length)} ${name}`).join(", ");
    const rank = ({ name }) => 2 * causes.includes(name) + pinned.includes(name);
    return entries
      .sort((a, b) => rank(b) - rank(a) || urgencyOf(a) - urgencyOf(b) || byName(a.name, b.name))
      .map((entry) => ({ ...entry, name: labels.get(entry.name), isPinned: pinned.includes(entry.name), action: { pin: entry.name } }));
  }

  #list(section, entries) {
    // Rebuilding a list that is the same would take the focus from it.
    if (!this.#isNew[section](entries)) return;
    const rest = entries.length > MOST_ENTRIES ? `and ${grouped(entries.length - MOST_ENTRIES)} more` : !entries.length && "None yet";
    fill($(`${section} > div`), entries.slice(0, MOST_ENTRIES).map((entry) => this.#entry(entry)), rest && element("p.entry.muted", {}, rest));
  }

  #entry({ name, detail = "", hint = name, kind = "", tone, action, isPinned }) {
    const properties = {
      title: hint.split("\n").map(printable).join("\n"),
      ...(tone && { "data-tone": tone }),
      ...(isPinned !== undefined && { "aria-pressed": isPinned }),
      ...(action && { onclick: () => this.#act(action) }),
    };
    const parts = [element("span.name", {}, printable(name)), element("span.detail", {}, detail)];
    return element(`${action ? "button" : "div"}.entry.${kind}`, properties, parts);
  }

  #act({ pin, query, monitor, choice }) {
    if (pin !== undefined) return this.onPin(pin);
    $("#ask").scrollIntoView(); // in a narrow window the sidebar is below the answer
    return query ? this.onQuery(query) : this.onMonitor(monitor, choice);
  }
}
