// What the address carries, so that a link shows a colleague the same thing.

import { ask } from "./api.js";
import { formatTime, parseTime, shortTime } from "./time.js";

const SETTLE_MS = 100;

/** Return the address of a monitor's episode. `choice` is {time, key}, or {wants_latest}. */
export const episodeLink = async (name, choice, signal) => (await ask("api/console/monitor", { name, ...choice }, signal)).link;

/** An alert's link has only a monitor's name and a time. Return that of the episode, or any other link as it is. */
export function resolved(search, signal) {
  const fields = new URLSearchParams(search);
  const at = parseTime(fields.get("at"));
  return fields.has("monitor") ? episodeLink(fields.get("monitor"), { time: at === null ? null : formatTime(at) }, signal) : search;
}

export function readLink(search) {
  const fields = new URLSearchParams(search);
  const [from, to, at] = ["from", "to", "at"].map((name) => parseTime(fields.get(name)));
  const unread = Object.entries({ from, to, at }).filter(([name, time]) => time === null && fields.get(name));
  const problems = unread.map(([name]) => `its "${name}" is not a time`);
  if (from !== null && to !== null && to < from) problems.push("its range ends before it starts");
  const hasRange = !problems.length && (from !== null || to !== null);
  return {
    query: fields.get("q") ?? "",
    range: hasRange ? { from, to } : null,
    problem: problems.length ? `The link's range was left out: ${problems.join(", and ")}.` : null,
    place: {
      at,
      key: fields.get("key"),
      isLive: fields.has("live"),
      // A link from a dashboard asks about its range. One from the console says when the rows cover more.
      inView: hasRange && fields.get("rows") !== "all",
      pinned: fields.getAll("pin"),
      filter: fields.get("filter") ?? "",
    },
  };
}

export function linkOf({ draft, view, isRangeChosen, inView, held, isLive, at, key, pinned, filter }) {
  const range = held ?? ((isRangeChosen || inView) && !isLive && view);
  const fields = [
    draft && ["q", draft],
    range && ["from", shortTime(range.start)],
    range && ["to", shortTime(range.end)],
    range && !inView && !held && ["rows", "all"],
    at !== null && ["at", shortTime(at)],
    key !== null && ["key", key],
    isLive && ["live", "1"],
    ...pinned.map((node) => ["pin", node]),
    filter && ["filter", filter],
  ];
  return `${location.origin}${location.pathname}?${new URLSearchParams(fields.filter(Boolean)).toString().replaceAll("%3A", ":")}`;
}

export class Address {
  #timer = 0;
  #latest = null;
  #ran = null; // the query that this entry of the history has run

  /** The entry of a query that was run stays as it is once the text changes, so that Back returns to it. */
  render(state) {
    if (state.isOpening) return;
    const isAnother = this.#ran !== null && state.draft !== this.#ran;
    if (isAnother) {
      this.flush();
      history.pushState(null, "", linkOf(state));
    }
    this.#ran = state.asked?.query === state.draft ? state.draft : isAnother ? null : this.#ran;
    const link = linkOf(state);
    if (link === this.#latest) return;
    this.#latest = link;
    clearTimeout(this.#timer);
    // A browser limits how often a page may do this.
    this.#timer = setTimeout(() => this.flush(), SETTLE_MS);
  }

  flush() {
    clearTimeout(this.#timer);
    if (this.#latest) history.replaceState(null, "", this.#latest);
  }

  /** The browser has gone to another entry. */
  forget() {
    this.#ran = this.#latest = null;
    clearTimeout(this.#timer);
  }
}
