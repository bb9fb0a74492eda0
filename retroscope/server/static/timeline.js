// The timeline: it keeps the visible range, asks the server to summarise it, and has the summary drawn.

import { ask } from "./api.js";
import { warn } from "./caveats.js";
import { $, element, fill, latestOnly, say } from "./dom.js";
import { listen } from "./gestures.js";
import { paintLanes, paintRuler, readTheme } from "./paint.js";
import { AXIS_HEIGHT, STRIP_HEIGHT, sceneOf } from "./scene.js";
import { compact, count, printable } from "./text.js";
import { about, formatTime, parseTime, shortTime } from "./time.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { between, holds, panned, rounded, shareAt, spanOf, timeAt, zoomed } from "./viewport.js";

const SETTLE_MS = 70;
const MOST_BUCKETS = 4000;
const REACH_PIXELS = 4;
const MOST_COLOURED_LABELS = 10_000;

export class Timeline {
  view = null;
  #card = $("#timeline");
  #plots = [$("#ruler .plot"), $("#lanes .plot")];
  #subject = null;
  #scene = null;
  #cursor = null;
  #witness = null;
  #owesScroll = false;
  #next = latestOnly();
  #timer = 0;
  #frame = 0;
  #theme = readTheme();
  #colours = new Map();

  /** `onView` is told of each move that the user makes, and whether it was a zoom. */
  constructor({ onView, onPick }) {
    Object.assign(this, { onView, onPick });
    for (const plot of this.#plots) this.#listen(plot);
    new ResizeObserver(() => this.#draw()).observe(this.#plots[1]);
    $("#range").oninput = (event) => event.target.setCustomValidity("");
    $("#range").onsubmit = (event) => {
      event.preventDefault();
      this.#readRange();
    };
  }

  /** Set the {query, key} to draw, or null, and the range to draw it in. */
  follow(subject, view = this.view) {
    this.#subject = subject;
    this.#scene = null;
    this.#next();
    clearTimeout(this.#timer);
    this.#card.ariaBusy = false;
    warn("timeline", []);
    fill($("#timeline-note"));
    say($("#timeline-empty"), subject ? null : "Run a query to see its variables on each node.");
    for (const plot of this.#plots) plot.firstChild.width = 0;
    if (subject) this.show(view, 0);
  }

  show(view, delayMs = SETTLE_MS) {
    this.#set(view);
    this.#writeRange();
    if (!this.#subject) return;
    const signal = this.#next();
    this.#card.ariaBusy = true;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#fetch(signal), delayMs);
  }

  /** Move on to a later end, unless a summary is still on its way. */
  advance(end) {
    if (this.#card.ariaBusy === "true") return;
    const view = between(end - spanOf(this.view), end);
    const signal = this.#next();
    this.#card.ariaBusy = true;
    this.#fetch(signal, view);
  }

  move(view, isZoom = false) {
    this.show(view);
    this.onView(isZoom);
  }

  /** Zoom about the cursor if it is in sight. */
  zoom(factor) {
    const isSeen = this.#cursor !== null && this.view && holds(this.view, this.#cursor);
    if (this.view) this.move(zoomed(this.view, factor, isSeen ? shareAt(this.view, this.#cursor) : 0.5), true);
  }

  pan(share) {
    if (this.view) this.move(panned(this.view, share));
  }

  reveal(time) {
    if (!holds(this.view, time)) this.pan(shareAt(this.view, time) - 0.5);
  }

  mark(time) {
    this.#cursor = time;
    const isSeen = time !== null && this.view && holds(this.view, time);
    this.#marker("cursor", isSeen ? [shareAt(this.view, time)] : null);
  }

  /** Draw a witness, or none. */
  trace(witness) {
    this.#witness = witness;
    this.#owesScroll = Boolean(witness);
    this.#draw();
  }

  retheme() {
    this.#theme = readTheme();
    this.#redraw();
  }

  #set(view) {
    this.view = view;
    this.mark(this.#cursor);
    this.#redraw();
  }

  #writeRange() {
    const { view } = this;
    for (const [input, time] of [[$("#from"), view.start], [$("#to"), view.end]]) {
      input.value = shortTime(time);
      input.style.width = `${input.value.length + 2.5}ch`;
      input.setCustomValidity("");
    }
  }

  #readRange() {
    const [start, end] = [$("#from"), $("#to")].map((input) => {
      const time = parseTime(input.value);
      input.setCustomValidity(time === null ? "Write a time like 2026-01-31T12:00:00.5Z" : "");
      return time;
    });
    if (start !== null && end !== null && end <= start) $("#to").setCustomValidity("The range must end after it starts");
    if (!$("#range").reportValidity()) return;
    $("#chart").focus();
    this.move(between(start, end));
  }

  async #fetch(signal, view = this.view) {
    const width = Math.min(this.#plots[1].clientWidth || innerWidth, MOST_BUCKETS);
    try {
      const request = { ...this.#subject, start: formatTime(view.start), end: formatTime(view.end), width };
      this.#scene = sceneOf(await ask("api/console/timeline", request, signal), innerHeight * 0.44);
      say($("#timeline-empty"), null);
      warn("timeline", this.#scene.warnings);
      this.#name(this.#scene);
    } catch (error) {
      if (signal.aborted) return;
      this.#scene = null;
      warn("timeline", []);
      fill($("#timeline-note"));
      say($("#timeline-empty"), `There is no timeline: ${printable(error.message)}`);
    }
    this.#set(view);
    if (!$("#range").contains(document.activeElement)) this.#writeRange(); // or it would undo what is being typed
    this.#draw();
    this.#card.ariaBusy = false;
  }

  #name(scene) {
    const { lanes, matches, messages, hidden_nodes, hidden_variables } = scene;
    const row = (pixels, ...parts) => element("div", { style: { height: `${pixels}px` } }, parts.map((part) => element("span", {}, part)));
    fill($("#ruler .names"), row(AXIS_HEIGHT, "UTC", about(scene.end - scene.start)), matches && row(STRIP_HEIGHT, "Matches", count(matches.count, "episode")));
    $("#chart").classList.toggle("long-names", scene.nodes.some((node) => node.length > 7));
    fill($("#lanes .names"), lanes.map(({ node, tracks }) => {
      const name = node === null ? "query" : printable(node);
      return element(`div.lane.${node === null ? "items" : ""}`, {}, element("b", { title: name }, name), element("div", {}, tracks.map(trackName)));
    }));
    const notes = [
      count(scene.cuts, "cut"),
      messages ? messages.length > 0 && count(messages.length, "message") : "zoom in for messages",
      hidden_nodes > 0 && `${count(hidden_nodes, "node")} not drawn: use AT NODES`,
      hidden_variables > 0 && `${count(hidden_variables, "variable")} not drawn`,
      scene.variables.some(({ kind }) => kind === "writes") && "pick a key for values",
    ];
    $("#timeline-note").title = $("#timeline-note").textContent = notes.filter(Boolean).join(" · ");
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    if (!this.#scene || !this.#plots[1].clientWidth) return;
    paintRuler(this.#plots[0].firstChild, this.#scene, this.view, this.#theme);
    paintLanes(this.#plots[1].firstChild, this.#scene, this.view, this.#theme, this.#witness, (variable, label) => {
      if (!this.#colours.has(variable) || this.#colours.get(variable).size > MOST_COLOURED_LABELS) this.#colours.set(variable, new Map());
      const colours = this.#colours.get(variable);
      if (!colours.has(label)) colours.set(label, colours.size);
      return colours.get(label);
    });
    if (this.#owesScroll) this.#scrollToCauses();
  }

  /** Of many lanes, show one whose node makes the witness match. */
  #scrollToCauses() {
    this.#owesScroll = false;
    const chart = $("#chart");
    const room = chart.clientHeight - $("#ruler").offsetHeight;
    const lanes = this.#scene.lanes.filter(({ node }) => this.#witness.causes.has(node));
    if (!lanes.length || lanes.some(({ top, height }) => top >= chart.scrollTop && top + height <= chart.scrollTop + room)) return;
    const spanned = lanes.at(-1).top + lanes.at(-1).height - lanes[0].top;
    chart.scrollTop = lanes[0].top - Math.max((room - spanned) / 2, 0);
  }

  /** Place a line at [share], or a band at [share, share], on both plots. */
  #marker(kind, shares) {
    for (const plot of this.#plots) {
      const marker = plot.querySelector(`.${kind}`) ?? plot.appendChild(element(`div.marker.${kind}`));
      marker.hidden = !shares;
      if (shares) Object.assign(marker.style, { left: `${shares[0] * 100}%`, width: `${(shares.at(-1) - shares[0]) * 100}%` });
    }
  }

  #listen(plot) {
    const isRuler = plot === this.#plots[0];
    const reach = () => timeAt(this.view, REACH_PIXELS / plot.clientWidth) - this.view.start;
    listen(plot, {
      pans: isRuler,
      onHover: (share, event) => {
        if (!this.#scene) return;
        const y = event.clientY - plot.getBoundingClientRect().top;
        this.#marker("hover", [share]);
        showTooltip(event, this.#scene, timeAt(this.view, share), isRuler ? null : this.#scene.lanes.findLast(({ top }) => top <= y), reach(), this.#witness);
      },
      onLeave: () => {
        this.#marker("hover", null);
        hideTooltip();
      },
      onBrush: (shares) => this.#marker("brush", shares),
      onSelect: (from, to) => this.move(rounded(timeAt(this.view, from), timeAt(this.view, to))),
      onPan: (share) => this.pan(share),
      onZoom: (factor, share) => this.move(zoomed(this.view, factor, share), true),
      onPick: (share) => this.onPick(this.#snapped(timeAt(this.view, share), reach())),
    });
  }

  /** No hand can hit an episode that is thinner than a pixel, so a click near its start lands on it. */
  #snapped(time, reach) {
    const distance = (other) => (other > time ? other - time : time - other);
    const starts = (this.#scene?.matches?.first_start ?? []).filter(Boolean).map(parseTime).filter((start) => distance(start) <= reach);
    return starts.sort((a, b) => Number(distance(a) - distance(b)))[0] ?? time;
  }
}

function trackName({ name, height, colour, scale }) {
  const short = (value) => (String(value).length <= 6 ? String(value) : Math.abs(Number(value)) < 1e15 && Math.abs(Number(value)) >= 1 ? compact(value) : Number(value).toExponential(1));
  const ends = scale && scale.low !== null ? [scale.high, scale.low] : [];
  return element(
    "div.track",
    { style: { height: `${height}px` } },
    element("span.name", { title: printable(name), style: { color: colour === null ? "" : `var(--series-${colour})` } }, printable(name)),
    element("span.scale", {}, ends.map((value) => element("span", { title: String(value) }, short(value)))),
  );
}
