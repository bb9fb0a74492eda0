// The timeline: it has the server summarise the page's range, and has the summary drawn.

import { ask } from "./api.js";
import { warn } from "./caveats.js";
import { $, changes, element, fill, latestOnly } from "./dom.js";
import { watchEdition } from "./edition.js";
import { listen } from "./gestures.js";
import { Legend } from "./legend.js";
import { paintLanes, paintRuler, readTheme } from "./paint.js";
import { lanesQuestion, subjectOf } from "./questions.js";
import { sceneOf } from "./scene.js";
import { causesOf, state, update } from "./state.js";
import { printable } from "./text.js";
import { formatTime, parseTime } from "./time.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { between, holds, panned, rounded, shareAt, spanOf, timeAt, zoomed } from "./viewport.js";

const SETTLE_MS = 70;
const MOST_BUCKETS = 4000;
const REACH_PIXELS = 4;
const MOST_COLOURED_LABELS = 10_000;

export class Timeline {
  #card = $("#timeline");
  #plots = [$("#ruler .plot"), $("#lanes .plot")];
  #legend;
  #scene = null;
  #drawn = null; // the scene and the witness on the canvases
  #problem = null;
  #view = null; // the range that was last asked for
  #advancedTo = null;
  #isBusy = false;
  #isAdvancing = false;
  #next = latestOnly();
  #nextWatch = latestOnly();
  #timer = 0;
  #frame = 0;
  #theme = readTheme();
  #colours = new Map();
  #isNew = { subject: changes(), lanes: changes(), order: changes(), view: changes(), legend: changes(), empty: changes() };

  /** `onMove` is given each range that the user asks for, and whether it is a zoom. */
  constructor({ onMove, onPick, onPin }) {
    Object.assign(this, { onMove, onPick });
    this.#legend = new Legend({ onPin, onPage: (offset) => update({ offset }) });
    for (const plot of this.#plots) this.#listen(plot);
    new ResizeObserver(() => this.#draw()).observe(this.#plots[1]);
  }

  render() {
    const [subject, lanes] = [subjectOf(state), lanesQuestion(state)];
    const [isNewSubject, areNewLanes] = [this.#isNew.subject(subject), this.#isNew.lanes(lanes)];
    if (isNewSubject) this.#forget();
    if (subject && (isNewSubject || areNewLanes || state.view !== this.#view)) this.#ask(state.view, isNewSubject ? 0 : SETTLE_MS);
    else if (subject) this.#advance();

    const scene = this.#scene;
    const isNewDrawing = [this.#isNew.view(state.view), scene !== this.#drawn?.scene, state.witness !== this.#drawn?.witness].includes(true);
    if (this.#isNew.legend([causesOf(state), state.pinned]) || scene !== this.#drawn?.scene) this.#legend.render(scene, state);
    this.#sayWhyEmpty();
    // A new range comes with each move of the pointer, and can wait for the next frame.
    if (isNewDrawing && this.#isBusy && state.witness === this.#drawn?.witness) this.#frame ||= requestAnimationFrame(() => this.#draw());
    else if (isNewDrawing) this.#draw();
    warn("timeline", scene?.warnings ?? []);
    this.#marker("cursor", state.at !== null && subject && holds(state.view, state.at) ? [shareAt(state.view, state.at)] : null);
    // While it only keeps up with the watermark, what it shows is the page's range.
    this.#card.ariaBusy = (this.#isBusy && !this.#isAdvancing) || state.isAsking || state.isOpening;
  }

  retheme() {
    this.#theme = readTheme();
    this.#draw();
  }

  #forget() {
    this.#scene = this.#problem = this.#advancedTo = null;
    this.#isBusy = false;
    this.#next();
    this.#nextWatch();
    clearTimeout(this.#timer);
    for (const plot of this.#plots) plot.firstChild.width = 0;
  }

  #ask(view, delayMs) {
    const signal = this.#next();
    [this.#view, this.#isBusy, this.#isAdvancing] = [view, true, false];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#fetch(view, signal), delayMs);
  }

  /** Keep up with the watermark. The range moves only once its summary has come, so no edge is ever blank. */
  #advance() {
    const { isFollowing, watermark, view } = state;
    if (!isFollowing || watermark === null || watermark === this.#advancedTo || this.#isBusy || document.hidden) return;
    [this.#advancedTo, this.#isBusy, this.#isAdvancing] = [watermark, true, true];
    this.#fetch(between(watermark - spanOf(view), watermark), this.#next());
  }

  async #fetch(view, signal) {
    const width = Math.min(this.#plots[1].clientWidth || innerWidth, MOST_BUCKETS);
    const lanes = lanesQuestion(state);
    try {
      const request = { ...subjectOf(state), ...lanes, start: formatTime(view.start), end: formatTime(view.end), width };
      const summary = await ask("api/console/timeline", request, signal);
      // The user has stopped the timeline, perhaps with a click on what it showed.
      if (view !== state.view && !state.isFollowing) return this.#settle({});
      [this.#scene, this.#problem] = [sceneOf(summary, innerHeight * 0.44), null];
      watchEdition(request.query, summary.edition, this.#nextWatch(), (freshness) => freshness === "outdated" && this.#refresh());
    } catch (error) {
      if (signal.aborted) return;
      // A live timeline keeps what it has, under the banner of the lost connection.
      if (view !== state.view && error.isUnanswered) return this.#settle({});
      [this.#scene, this.#problem] = [null, error.message];
    }
    this.#view = view;
    this.#settle({ view, causesInView: this.#scene?.causes ?? [] });
    if (this.#isNew.order([state.asked.run, lanes.causes, lanes.filter, lanes.offset])) $("#chart").scrollTop = 0;
  }

  #refresh() {
    this.#view = null; // so that it is asked for again
    update({});
  }

  #settle(found) {
    this.#isBusy = false;
    update(found);
  }

  #sayWhyEmpty() {
    const { asked, isAsking, isOpening, overview } = state;
    const reason = this.#problem ? "problem" : asked || isAsking || isOpening ? null : overview?.catalog.events === 0 ? "store" : "query";
    if (!this.#isNew.empty([reason, this.#problem])) return;
    const code = (text) => element("code", {}, text);
    const words = {
      problem: `There is no timeline: ${printable(this.#problem ?? "")}`,
      store: ["This store is empty. Check ", code("--store"), ", load a file with ", code("retroscope import"), ", or try ", code("retroscope demo --live"), "."],
      query: "Run a query to see its variables on each node.",
    };
    $("#timeline-empty").hidden = !reason;
    fill($("#timeline-empty"), words[reason]);
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { view, witness } = state;
    this.#drawn = { scene: this.#scene, witness };
    if (!this.#scene || !this.#plots[1].clientWidth) return;
    paintRuler(this.#plots[0].firstChild, this.#scene, view, this.#theme);
    paintLanes(this.#plots[1].firstChild, this.#scene, view, this.#theme, witness, (variable, label) => {
      if (!this.#colours.has(variable) || this.#colours.get(variable).size > MOST_COLOURED_LABELS) this.#colours.set(variable, new Map());
      const colours = this.#colours.get(variable);
      if (!colours.has(label)) colours.set(label, colours.size);
      return colours.get(label);
    });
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
    const timeOf = (share) => timeAt(state.view, share);
    const reach = () => timeOf(REACH_PIXELS / plot.clientWidth) - state.view.start;
    const ifAsked = (act) => (...given) => state.asked && act(...given);
    listen(plot, {
      pans: isRuler,
      scrolls: () => !isRuler && $("#chart").scrollHeight > $("#chart").clientHeight + 1,
      onHover: (share, event) => {
        if (!this.#scene) return;
        this.#marker("hover", [share]);
        showTooltip(event, this.#scene, timeOf(share), isRuler ? null : event.clientY - plot.getBoundingClientRect().top, reach(), state.witness);
      },
      onLeave: () => {
        this.#marker("hover", null);
        hideTooltip();
      },
      onBrush: (shares) => this.#marker("brush", shares),
      onSelect: ifAsked((from, to) => this.onMove(rounded(timeOf(from), timeOf(to)))),
      onPan: ifAsked((share) => this.onMove(panned(state.view, share))),
      onZoom: ifAsked((factor, share) => this.onMove(zoomed(state.view, factor, share), true)),
      onPick: ifAsked((share) => this.onPick(this.#snapped(timeOf(share), reach()))),
    });
  }

  /** No hand can hit an episode that is thinner than a pixel, so a click near its start lands on it. */
  #snapped(time, reach) {
    const distance = (other) => (other > time ? other - time : time - other);
    const starts = (this.#scene?.matches?.first_start ?? []).filter(Boolean).map(parseTime).filter((start) => distance(start) <= reach);
    return starts.sort((a, b) => Number(distance(a) - distance(b)))[0] ?? time;
  }
}
