// Joins the panels to the page's one state, and the controls to what changes it.

import { onThemeChange } from "./theme.js";
import { ask } from "./api.js";
import { Asking } from "./asking.js";
import { $, say } from "./dom.js";
import { Editor } from "./editor.js";
import { Inspector } from "./inspector.js";
import { Address, episodeLink, linkOf, resolved } from "./link.js";
import { bringOutWitness, chooseRow, inspect, move, pan, reveal, showEverything, togglePin, zoom, zoomToWitness } from "./navigation.js";
import { poll } from "./polling.js";
import { MOST_UNSORTED_NODES } from "./questions.js";
import { RangeForm } from "./range-form.js";
import { isRelative } from "./ranges.js";
import { Results } from "./results.js";
import { Sidebar } from "./sidebar.js";
import { isEdited, onUpdate, state, update } from "./state.js";
import { showValue } from "./text.js";
import { Timeline } from "./timeline.js";
import { between, spanOf } from "./viewport.js";

const OVERVIEW_MS = 1500;

const editor = new Editor({ onRun: () => asking.runDraft(), onEdit: () => asking.edited() });
const asking = new Asking(editor);
const address = new Address();
const inspector = new Inspector({ onStep: reveal, onKey: pickKey, onZoom: zoomToWitness });
const timeline = new Timeline({ onMove: move, onPick: (time) => inspect(inspector, time), onPin: togglePin });
const results = new Results({
  onRow: (row) => chooseRow(inspector, row),
  onKey: (key) => update({ key }),
  onError: (error) => editor.text === state.asked.query && editor.showError(error),
});
const sidebar = new Sidebar({
  onQuery: (query) => asking.runAfresh(query),
  onMonitor: (name, choice) => open(name, (signal) => episodeLink(name, choice, signal)),
  onPin: togglePin,
});

for (const panel of [{ render: renderControls }, new RangeForm(move), results, inspector, timeline, sidebar, address]) onUpdate(() => panel.render(state));

function renderControls({ asked, isLive, isFollowing, inView, key, filter }) {
  $("main").classList.toggle("edited", isEdited(state));
  $("#live").ariaPressed = $("#in-view").disabled = isLive;
  $("#follow").hidden = !isLive || isFollowing || !asked;
  $("#in-view").checked = inView;
  say($("#key"), key !== null && `key ${showValue(key)} ✕`);
  if (asked) $("#filter").hidden = !filter && !(asked.nodes?.length > MOST_UNSORTED_NODES);
  if ($("#filter").value !== filter) $("#filter").value = filter;
}

function pickKey(key) {
  update({ key });
  bringOutWitness(inspector);
}

async function open(monitor, find) {
  await asking.open(find, (error) => `The link to the monitor "${monitor}" was not followed: ${error.message}.`);
  if (!state.isLive && !state.isRangeChosen) bringOutWitness(inspector);
}

function openAddress() {
  const { search } = location;
  address.forget();
  return open(new URLSearchParams(search).get("monitor"), (signal) => resolved(search, signal));
}

/** The rows stay as they are, and the timeline catches up with them. */
function stopLive() {
  const held = results.answer?.range ?? null;
  const view = held && state.isFollowing ? between(state.watermark - spanOf(state.view), state.watermark) : state.view;
  update({ isLive: false, isFollowing: false, held, view });
}

async function share() {
  // The store grows, and the link should go on showing this.
  if (state.asked && !state.held && !isEdited(state) && !isRelative(state.asked)) update({ isRangeChosen: true });
  address.flush();
  const link = linkOf(state);
  // Only a page on loopback or HTTPS may write to the clipboard.
  const isCopied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
  if (!isCopied) return prompt("Copy this link", link);
  $("#share").textContent = "Copied";
  setTimeout(() => ($("#share").textContent = "Copy link"), 1500);
}

$("#run").onclick = () => asking.runDraft();
$("#live").onclick = () => (state.isLive ? stopLive() : asking.runDraft({ isLive: true, at: null }));
$("#share").onclick = share;
$("#follow").onclick = () => update({ isFollowing: true });
$("#key").onclick = () => update({ key: null });
$("#filter").oninput = () => update({ filter: $("#filter").value, offset: 0 });
$("#zoom-in").onclick = () => zoom(1 / 2);
$("#zoom-out").onclick = () => zoom(2);
$("#zoom-all").onclick = showEverything;
$("#in-view").onchange = () => update({ inView: $("#in-view").checked, held: null });

addEventListener("keydown", (event) => {
  if (event.target.matches("textarea, input:not([type=checkbox])") || event.ctrlKey || event.metaKey || event.altKey) return;
  const arrow = (direction, part) => () => (event.shiftKey || state.at === null ? pan(part) : inspector.step(direction));
  const action = {
    ArrowLeft: arrow("back", -0.2),
    ArrowRight: arrow("forward", 0.2),
    "+": $("#zoom-in").onclick,
    "=": $("#zoom-in").onclick,
    "-": $("#zoom-out").onclick,
    0: showEverything,
    "/": () => $("#query").focus(),
    Escape: () => update({ at: null }),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("popstate", openAddress);
onThemeChange(() => timeline.retheme());

update({});
const overviewed = Promise.withResolvers();
const request = async (signal) => {
  update({ overview: await ask("api/console/overview", null, signal), offline: null });
  overviewed.resolve();
  return OVERVIEW_MS;
};
poll({ request, onTrouble: (error) => update({ offline: error.message }) });
// An address with no query opens on an example, which is made of the store's names.
if (!new URLSearchParams(location.search).get("q")) await overviewed.promise;
await openAddress();
