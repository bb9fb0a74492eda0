// Joins the panels: one query, one range, one key and one instant, which the address always carries.

import { onThemeChange } from "./theme.js";
import { ask } from "./api.js";
import { $, latestOnly, say } from "./dom.js";
import { Editor } from "./editor.js";
import { examples } from "./examples.js";
import { Inspector } from "./inspector.js";
import { findKeyword } from "./language.js";
import { followAlert, readLink, writeLink } from "./link.js";
import { Results } from "./results.js";
import { Sidebar } from "./sidebar.js";
import { showValue } from "./text.js";
import { floorTo, formatTime, least, MILLISECOND, parseTime, SECOND } from "./time.js";
import { Timeline } from "./timeline.js";
import { between, padded } from "./viewport.js";
import { isPlainIn, rangeOf, witnessOf } from "./witness.js";

const LIVE_SECONDS = 30n;
const CHECK_MS = 900;
const SETTLE_MS = 250;
const ADVANCE_MS = 400;

let catalog = null;
let asked = null; // the query that was run, and its clauses
let key = null;
let isLive = false;
let isFollowing = false; // the timeline keeps up with the present
let hasMoved = false; // the user has chosen the range, so the next query keeps it
let advancedAt = 0;
const timers = {};
const nextCheck = latestOnly();
const nextRun = latestOnly();

const editor = new Editor({ onRun: () => run(), onEdit: () => soon(check, CHECK_MS) });
const timeline = new Timeline({ onView: viewMoved, onPick: inspect });
const inspector = new Inspector({ onMove: cursorMoved, onKey: async (value) => bringOut(await pickKey(value)), onWitness: (witness) => timeline.trace(witness), onZoom: zoomTo });
const results = new Results({ onRow: rowChosen, onKey: pickKey, onError: (error) => error.line && editor.text === asked.query && editor.showError(error) });
const sidebar = new Sidebar({
  onCatalog: (found) => (catalog = found),
  onQuery: (query) => {
    editor.text = query;
    run();
  },
});

function soon(task, delayMs) {
  clearTimeout(timers[task.name]);
  timers[task.name] = setTimeout(task, delayMs);
}

const now = () => BigInt(Date.now()) * MILLISECOND;
const isRelative = () => /^last/i.test(asked?.range);
const link = () => writeLink({ query: asked.query, view: hasMoved || $("#in-view").checked ? timeline.view : null, at: inspector.time, key, isLive, inView: $("#in-view").checked });

function saveLink() {
  if (asked) history.replaceState(null, "", link());
}

/** All that the query's logs hold, up to where the running nodes have reported. */
function everything(outline = asked) {
  if (!outline.first) return lately();
  const [first, watermark] = [parseTime(outline.first), parseTime(outline.watermark)];
  const view = padded(first, parseTime(outline.last), 0.01);
  return watermark === null || watermark <= first ? view : between(view.start, least(view.end, floorTo(watermark, MILLISECOND)));
}

function lately() {
  const end = parseTime(asked.watermark) ?? now();
  const span = isRelative() && asked.start ? parseTime(asked.end) - parseTime(asked.start) : LIVE_SECONDS * SECOND;
  return between(end - span, end);
}

/** Mark a mistake once typing has paused, unless the query has only not been finished. */
async function check() {
  const query = editor.text;
  try {
    await ask("api/console/outline", { query }, nextCheck());
  } catch (error) {
    const lines = query.trimEnd().split("\n");
    const isAtEnd = error.line >= lines.length && (error.line > lines.length || error.column > [...lines.at(-1)].length);
    if (error.line && !isAtEnd && query === editor.text && $("#completions").hidden) editor.showError(error);
  }
}

/** Run what the editor holds. `opened` is a link that says where to look. */
async function run(opened = null) {
  const [query, signal] = [editor.text, nextRun()];
  let outline = null;
  editor.showError(null);
  try {
    outline = query.trim() && (await ask("api/console/outline", { query }, signal));
  } catch (error) {
    if (signal.aborted) return;
    if (query === editor.text) editor.showError(error);
  }
  const before = asked;
  asked = outline ? { query, ...outline } : null;
  if (!asked) {
    // The last query's answer must not pass for this one's.
    results.clear();
    timeline.follow(null);
    inspector.follow(null);
    return setLive(false);
  }
  if (!opened && query !== before?.query) history.pushState(null, "", location.href);
  setLive(asked.mode ? asked.mode === "WATCH" : isLive);
  setKey(opened ? opened.key : asked.head === before?.head ? key : null);
  const view = viewFor(before, opened);
  timeline.follow({ query, key }, view);
  inspector.follow({ query, key });
  if (opened) inspector.show(opened.at).then((moment) => !hasMoved && !isLive && bringOut(moment));
  askForRows();
  saveLink();
}

function viewFor(before, opened) {
  if (isLive) return lately();
  if (opened && (opened.from !== null || opened.to !== null)) {
    hasMoved = true;
    return between(opened.from ?? everything().start, opened.to ?? everything().end);
  }
  if (hasMoved && asked.range === before?.range) return timeline.view;
  hasMoved = false;
  if (!asked.start) return everything();
  const [start, end] = [parseTime(asked.start), parseTime(asked.end)];
  return start < end ? between(start, end) : between(start - SECOND, end + SECOND);
}

function askForRows() {
  if (!asked) return;
  const { query, mode, head, shape, ending } = asked;
  const hasCondition = Boolean(findKeyword(head, "WHEN"));
  if (isLive) {
    const range = isRelative() ? asked.range : `LAST ${LIVE_SECONDS}s`;
    return results.follow(mode === "WATCH" ? query : `${head} ${range} ${withBuckets(shape)}`, { hasCondition, onWatermark: advance });
  }
  if (!$("#in-view").checked || mode === "EXPLAIN") {
    return results.run(mode === "WATCH" ? asked.stored : query, { hasCondition, scope: "" });
  }
  const range = `ON TIME "${formatTime(timeline.view.start)}" TO "${formatTime(timeline.view.end)}"`;
  results.run(`${head} ${range} ${shape} ${ending}`, { hasCondition, scope: " in view," });
}

/** A live SUMMARY needs buckets. */
function withBuckets(shape) {
  const summary = findKeyword(shape, "SUMMARY");
  return summary && !findKeyword(shape, "EVERY") ? `${shape.slice(0, summary.end)} EVERY 1s${shape.slice(summary.end)}` : shape;
}

function advance(watermark) {
  if (!isFollowing || document.hidden || performance.now() - advancedAt < ADVANCE_MS) return;
  advancedAt = performance.now();
  timeline.advance(floorTo(watermark ?? now(), MILLISECOND));
}

function setLive(value) {
  isLive = value;
  $("#live").ariaPressed = $("#in-view").disabled = isLive;
  setFollowing(isLive);
}

function setFollowing(value) {
  isFollowing = value;
  $("#follow").hidden = !isLive || isFollowing;
}

function setKey(value) {
  key = value;
  say($("#key"), key !== null && `key ${showValue(key)} ✕`);
}

function pickKey(value) {
  if (value === key) return;
  setKey(value);
  timeline.follow({ query: asked.query, key });
  return inspector.follow({ query: asked.query, key });
}

function viewMoved(isZoom) {
  hasMoved = true;
  if (!isZoom) setFollowing(false);
  if ($("#in-view").checked && !isLive) soon(askForRows, SETTLE_MS);
  soon(saveLink, SETTLE_MS);
}

async function inspect(time, mayZoom = true) {
  setFollowing(false);
  let moment = await inspector.show(time);
  if (moment?.is_possibly && moment.key_count === 1) moment = await pickKey(moment.keys[0]); // a witness is that of one key
  if (mayZoom) bringOut(moment);
}

/** A witness spans milliseconds, so in most views it would be a straight line. */
function bringOut(moment) {
  const witness = moment && witnessOf(moment);
  if (witness && !isPlainIn(timeline.view, witness)) zoomTo(witness);
}

function zoomTo(witness) {
  timeline.move(rangeOf(witness));
  timeline.trace(witness);
}

function cursorMoved(time, hasStepped) {
  timeline.mark(time);
  if (hasStepped) timeline.reveal(time);
  soon(saveLink, SETTLE_MS);
}

function rowChosen({ time, key: rowKey, duration }) {
  if (rowKey !== null) pickKey(rowKey);
  // Zooming would take the other rows away.
  const mayZoom = isLive || !$("#in-view").checked;
  if (duration !== null && mayZoom) timeline.move(padded(time, time + (duration || SECOND), 0.5));
  else timeline.reveal(time);
  inspect(time, mayZoom);
}

async function open() {
  const refusal = await followAlert();
  const opened = readLink();
  editor.text = opened.query || (!refusal && catalog && examples(catalog)[0]?.query) || "";
  $("#in-view").checked = opened.inView;
  hasMoved = false;
  setLive(opened.isLive);
  await run(opened);
  if (refusal || opened.problem) editor.showError({ message: refusal ?? opened.problem });
}

async function showEverything() {
  const shown = asked;
  // The store may have grown. If the server cannot say, the timeline will tell of that.
  const outline = shown && (await ask("api/console/outline", { query: shown.query }).catch(() => shown));
  if (!shown || shown !== asked) return;
  timeline.move(everything(outline));
  hasMoved = false;
}

$("#run").onclick = () => run();
$("#live").onclick = () => {
  setLive(!isLive);
  if (isLive) return run();
  hasMoved = $("#in-view").checked = true; // the rows that were live are those of this range
  askForRows();
  saveLink();
};
$("#follow").onclick = () => setFollowing(true);
$("#key").onclick = () => pickKey(null);
$("#zoom-in").onclick = () => timeline.zoom(1 / 2);
$("#zoom-out").onclick = () => timeline.zoom(2);
$("#zoom-all").onclick = showEverything;
$("#in-view").onchange = () => {
  askForRows();
  saveLink();
};
$("#share").onclick = async () => {
  hasMoved ||= !isRelative(); // the store grows, and the link should go on showing this
  saveLink();
  // Only a page on loopback or HTTPS may write to the clipboard.
  const isCopied = await navigator.clipboard?.writeText(location.href).then(() => true, () => false);
  if (!isCopied) return prompt("Copy this link", location.href);
  $("#share").textContent = "Copied";
  setTimeout(() => ($("#share").textContent = "Copy link"), 1500);
};

addEventListener("keydown", (event) => {
  if (event.target.matches("textarea, input:not([type=checkbox])") || event.ctrlKey || event.metaKey || event.altKey) return;
  const arrow = (move, share) => () => (event.shiftKey || inspector.time === null ? timeline.pan(share) : inspector.step(move));
  const action = {
    ArrowLeft: arrow("back", -0.2),
    ArrowRight: arrow("forward", 0.2),
    "+": $("#zoom-in").onclick,
    "=": $("#zoom-in").onclick,
    "-": $("#zoom-out").onclick,
    0: showEverything,
    "/": () => $("#query").focus(),
    Escape: () => inspector.show(null),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("popstate", open);
onThemeChange(() => timeline.retheme());

await sidebar.refresh();
await open();
