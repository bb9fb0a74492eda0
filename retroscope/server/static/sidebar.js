// Monitors, node health, variables and examples, kept fresh.

import { ask } from "./api.js";
import { $, element, fill, say } from "./dom.js";
import { examples, plainQuery } from "./examples.js";
import { compact, count, printable, size } from "./text.js";

const EVERY_MS = 2000;
const MOST_ENTRIES = 200;
const URGENCY = ["match", "missing", "good", "none"];
const ROUTINE_GAPS = ["edges", "pending", "stopped", "unread"];

export class Sidebar {
  #shown = new Map();

  constructor({ onQuery, onCatalog }) {
    Object.assign(this, { onQuery, onCatalog });
  }

  /** Resolve after the first attempt, and go on for as long as the page is open. */
  async refresh() {
    try {
      const [catalog, monitors] = await Promise.all([ask("api/catalog"), ask("api/monitors")]);
      say($("#offline"), null);
      this.onCatalog(catalog);
      this.#show(catalog, monitors);
    } catch (error) {
      say($("#offline"), `Out of date: ${printable(error.message)}`);
    }
    const again = () => (document.hidden ? setTimeout(again, EVERY_MS) : this.refresh());
    setTimeout(again, EVERY_MS);
  }

  #show(catalog, monitors) {
    $("#monitors").hidden = !monitors.length;
    this.#list("#monitors", byUrgency(monitors.map(monitorEntry)));
    this.#list("#nodes", byUrgency(catalog.nodes.map((node) => nodeEntry(node, catalog.gaps))));
    this.#list("#variables", catalog.logs.flatMap((log) => [
      { name: log.name, kind: "log" },
      ...log.variables.map((variable) => ({
        name: variable.name,
        detail: `${variable.keyed ? "keyed " : ""}${variable.types.length > 1 ? "mixed" : (variable.types[0] ?? "")}`,
        query: plainQuery({ ...variable, log: log.name }),
      })),
    ]));
    this.#list("#examples", examples(catalog).map(({ title, query }) => ({ name: title, query, hint: query })));
    $("#store").textContent = `${compact(catalog.events)} events, ${size(catalog.bytes)}`;
  }

  #list(section, entries) {
    // Rebuilding a list that is the same would take the focus from it.
    const content = JSON.stringify(entries);
    if (this.#shown.get(section) === content) return;
    this.#shown.set(section, content);
    const rest = entries.length > MOST_ENTRIES ? `and ${entries.length - MOST_ENTRIES} more` : !entries.length && "None yet";
    fill($(`${section} > div`), entries.slice(0, MOST_ENTRIES).map((entry) => this.#entry(entry)), rest && element("p.entry.muted", {}, rest));
  }

  #entry({ name, detail = "", hint = name, kind = "", tone, query }) {
    const properties = {
      title: hint.split("\n").map(printable).join("\n"),
      ...(tone && { "data-tone": tone }),
      ...(query && { onclick: () => this.onQuery(query) }),
    };
    const parts = [element("span.name", {}, printable(name)), element("span.detail", {}, detail)];
    return element(`${query ? "button" : "div"}.entry.${kind}`, properties, parts);
  }
}

const byUrgency = (entries) => entries.sort((a, b) => URGENCY.indexOf(a.tone) - URGENCY.indexOf(b.tone));

function monitorEntry({ name, description, query, violated, complete, episodes, warnings = [] }) {
  const [tone, detail] = violated ? ["match", "violated"] : complete ? ["good", "ok"] : ["missing", "incomplete"];
  const hint = [name, description, count(episodes, "episode"), ...warnings].filter(Boolean).join("\n");
  return { name, tone, detail: violated && !complete ? "violated, incomplete" : detail, query, hint };
}

function nodeEntry({ name, runs, retired }, gaps) {
  if (retired) return { name, tone: "none", detail: "retired", hint: `${name}\nretired ${retired}` };
  const state = runs.some((run) => run.state === "live") ? "live" : (runs.at(-1)?.state ?? "");
  const losses = gaps.filter((gap) => gap.node === name && !ROUTINE_GAPS.includes(gap.cause));
  const tone = state === "silent" || losses.length ? "missing" : state === "live" ? "good" : "none";
  const detail = state === "silent" || !losses.length ? state : [state, count(losses.length, "gap")].filter(Boolean).join(", ");
  const seen = state !== "live" && runs.length ? [`last seen ${runs.at(-1).last_seen}`] : [];
  const late = runs.reduce((sum, run) => sum + run.late_events, 0);
  const hint = [name, `${count(runs.length, "run")}, ${count(late, "late event")}`, ...seen, ...losses.slice(-5).map((gap) => gap.description)];
  return { name, tone, detail, hint: hint.join("\n") };
}
