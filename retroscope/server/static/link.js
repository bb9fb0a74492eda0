// What the address carries, so that a link shows a colleague the same thing.

import { ask } from "./api.js";
import { formatTime, parseTime, shortTime } from "./time.js";

/** An alert's link has only a monitor's name and a time. Put that of the episode in its place, or return why not. */
export async function followAlert() {
  const fields = new URLSearchParams(location.search);
  const [name, at] = [fields.get("monitor"), parseTime(fields.get("at"))];
  if (name === null) return null;
  try {
    const { link } = await ask("api/console/monitor", { name, time: at === null ? null : formatTime(at) });
    history.replaceState(null, "", link);
    return null;
  } catch (error) {
    return `The link to the monitor "${name}" was not followed: ${error.message}.`;
  }
}

export function readLink() {
  const fields = new URLSearchParams(location.search);
  const [from, to, at] = ["from", "to", "at"].map((name) => parseTime(fields.get(name)));
  const unread = Object.entries({ from, to, at }).filter(([name, time]) => time === null && fields.get(name));
  const problems = unread.map(([name]) => `its "${name}" is not a time`);
  if (from !== null && to !== null && to < from) problems.push("its range ends before it starts");
  const isSound = !problems.length;
  return {
    query: fields.get("q") ?? "",
    from: isSound ? from : null,
    to: isSound ? to : null,
    at,
    key: fields.get("key"),
    isLive: fields.has("live"),
    // A link from a dashboard asks about its range. One from the console says when the rows cover more.
    inView: isSound && (from !== null || to !== null) && fields.get("rows") !== "all",
    problem: isSound ? null : `The link's range was left out: ${problems.join(", and ")}.`,
  };
}

export function writeLink({ query, view, at, key, isLive, inView }) {
  const range = view && !isLive && { from: shortTime(view.start), to: shortTime(view.end), ...(!inView && { rows: "all" }) };
  const fields = { q: query, ...range, ...(at !== null && { at: shortTime(at) }), ...(key !== null && { key }), ...(isLive && { live: 1 }) };
  return `${location.origin}${location.pathname}?${new URLSearchParams(fields).toString().replaceAll("%3A", ":")}`;
}
