// The words around the timeline: the names and scales of its lanes, and what it leaves out.

import { $, changes, element, fill } from "./dom.js";
import { shortNames } from "./names.js";
import { AXIS_HEIGHT, STRIP_HEIGHT } from "./scene.js";
import { causesOf } from "./state.js";
import { compact, count, grouped, printable } from "./text.js";
import { about } from "./time.js";

const LONGEST_NAME = 22;

export class Legend {
  #areNewLanes = changes();
  #areNewPages = changes();

  constructor({ onPin, onPage }) {
    Object.assign(this, { onPin, onPage });
  }

  render(scene, state) {
    $("#timeline-note").title = $("#timeline-note").textContent = scene ? notesOn(scene) : "";
    if (!scene) {
      for (const place of ["#ruler .names", "#lanes .names"]) $(place).style.visibility = "hidden"; // they keep their room
      return;
    }
    for (const place of ["#ruler .names", "#lanes .names"]) $(place).style.visibility = "";
    const row = (pixels, ...parts) => element("div", { style: { height: `${pixels}px` } }, parts.map((part) => element("span", {}, part)));
    const { matches } = scene;
    fill($("#ruler .names"), row(AXIS_HEIGHT, "UTC", about(scene.end - scene.start)), matches && row(STRIP_HEIGHT, "Matches", count(matches.count, "episode")));
    this.#lanes(scene, state);
    this.#pages(scene);
  }

  /** A lane's button outlives a change of its scale, so that a click on it is not lost while the timeline is live. */
  #lanes({ lanes, nodes }, state) {
    const [labels, causes] = [shortNames([...(state.asked.nodes ?? []), ...nodes]), causesOf(state)];
    const heads = lanes.map(({ node, title }) => ({ node, label: title ?? labels.get(node), isCause: causes.includes(node), isPinned: state.pinned.includes(node) }));
    const names = $("#lanes .names");
    if (this.#areNewLanes(heads)) {
      const longest = Math.min(Math.max(...heads.map(({ label }) => label.length), 5), LONGEST_NAME);
      $("#chart").style.setProperty("--name-width", `calc(${longest}ch + 30px)`);
      fill(names, heads.map((head) => this.#lane(head)));
    }
    const nameOf = (track) => (track.kind === "heatMap" ? heatName(track, labels) : trackName(track));
    for (const [at, { tracks }] of lanes.entries()) fill(names.children[at].lastChild, tracks.map(nameOf));
  }

  #lane({ node, label, isCause, isPinned }) {
    if (node === null) return element(`div.lane.${label === "query" ? "items" : "fleet"}`, {}, element("span", {}, label), element("div"));
    const title = `${printable(node)}${isCause ? "\nIt makes the condition true." : ""}\nClick to ${isPinned ? "unpin" : "pin"} it.`;
    const name = element("button.node", { title, "aria-pressed": isPinned, onclick: () => this.onPin(node) }, printable(label));
    return element(`div.lane.${isCause ? "cause" : ""}`, {}, name, element("div"));
  }

  #pages({ earlier_nodes, later_nodes, page_size }) {
    if (!this.#areNewPages([earlier_nodes, later_nodes, page_size])) return;
    const button = (text, offset) => element("button", { onclick: () => this.onPage(offset) }, text);
    $("#pages").hidden = !earlier_nodes && !later_nodes;
    fill(
      $("#pages"),
      earlier_nodes > 0 && button(`← ${count(earlier_nodes, "earlier node")}`, Math.max(earlier_nodes - page_size, 0)),
      later_nodes > 0 && button(`${count(later_nodes, "more node")} →`, earlier_nodes + page_size),
    );
  }
}

function notesOn({ cuts, messages, nodes, earlier_nodes, later_nodes, filtered_nodes, hidden_variables, variables }) {
  const undrawn = earlier_nodes + later_nodes + filtered_nodes;
  const notes = [
    count(cuts, "cut"),
    messages ? messages.length > 0 && count(messages.length, "message") : "zoom in for messages",
    undrawn > 0 && `lanes for ${grouped(nodes.length)} of ${count(nodes.length + undrawn, "node")}`,
    hidden_variables > 0 && `${count(hidden_variables, "variable")} not drawn`,
    variables.some(({ kind }) => kind === "writes") && "pick a key for values",
  ];
  return notes.filter(Boolean).join(" · ");
}

/** The ends of a scale are short, unless they would then look alike. */
function scaleLabels({ high, low }) {
  const short = (value) => {
    const size = Math.abs(Number(value));
    return String(value).length <= 6 ? String(value) : size < 1e15 && size >= 1 ? compact(value) : Number(value).toExponential(1);
  };
  const whole = (value) => (typeof value === "bigint" || Number.isInteger(value) ? grouped(value) : String(value));
  return [high, low].map(short(high) === short(low) && high !== low ? whole : short);
}

function trackName({ name, height, colour, scale }) {
  const ends = scale && scale.low !== null ? scaleLabels(scale) : [];
  return element(
    "div.track",
    { style: { height: `${height}px` } },
    element("span.name", { title: printable(name), style: { color: colour === null ? "" : `var(--series-${colour})` } }, printable(name)),
    element("span.scale", {}, ends.map((label, at) => element("span", { title: String(at ? scale.low : scale.high) }, label))),
  );
}

function heatName({ name, height, reach, outlier }, labels) {
  const key = reach === null ? [element("span.above", {}, "■"), " not the usual value"] : [element("span.below", {}, `■ −${compact(reach)}`), " median ", element("span.above", {}, `■ +${compact(reach)}`)];
  return element(
    "div.track.heat",
    { style: { height: `${height}px` } },
    element("span.name", { title: printable(name) }, printable(name)),
    element("span.muted", {}, outlier === null ? "all nodes alike" : key),
    outlier !== null && element("span.muted", { title: printable(outlier) }, `furthest: ${printable(labels.get(outlier) ?? outlier)}`),
  );
}
