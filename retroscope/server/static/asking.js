// Running a query: from the editor, the sidebar or a link. Each way says what it keeps of the page's place.

import { ask } from "./api.js";
import { $, latestOnly } from "./dom.js";
import { examples } from "./examples.js";
import { readLink } from "./link.js";
import { everything, lately, ownRange } from "./ranges.js";
import { state, update } from "./state.js";
import { between } from "./viewport.js";

const CHECK_MS = 900;
const NOWHERE = { at: null, key: null, inView: false, isRangeChosen: false };

export class Asking {
  #editor;
  #nextRun = latestOnly();
  #nextCheck = latestOnly();
  #timer = 0;
  #runs = 0;
  #before = null; // the last query that had an outline

  constructor(editor) {
    this.#editor = editor;
  }

  edited() {
    update({ draft: this.#editor.text });
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(), CHECK_MS);
  }

  /** Run the editor's text where the page is looking now. */
  runDraft(changes = {}) {
    return this.#run(this.#editor.text, changes);
  }

  /** Run another query over its own range. */
  runAfresh(query) {
    return this.#run(query, NOWHERE);
  }

  /** Show what a link does. `find(signal)` gives its search part, and `blame(error)` says why it could not. */
  async open(find, blame) {
    const signal = this.#nextRun();
    update({ asked: null, isOpening: true, isAsking: true });
    let link;
    try {
      link = readLink(await find(signal));
    } catch (error) {
      if (signal.aborted) return;
      update({ isOpening: false, isAsking: false, isLive: false, isFollowing: false, held: null });
      this.#editor.showError({ message: blame(error) });
      return;
    }
    const query = link.query || (state.overview && examples(state.overview.catalog)[0]?.query) || "";
    await this.#run(query, { ...NOWHERE, ...link.place }, link.range);
    if (link.problem) this.#editor.showError({ message: link.problem });
  }

  /** The old answers go at once, so that none is ever shown beside the new query. */
  async #run(text, changes, range = null) {
    const signal = this.#nextRun();
    this.#editor.text = text;
    const query = this.#editor.text; // with its own line ends
    const known = range && range.from !== null && range.to !== null && { view: between(range.from, range.to), isRangeChosen: true };
    update({ draft: query, asked: null, isOpening: false, isAsking: true, held: null, watermark: null, offset: 0, causesInView: [], ...changes, ...known });
    let outline = null;
    try {
      outline = query.trim() ? await ask("api/console/outline", { query }, signal) : null;
    } catch (error) {
      if (signal.aborted) return;
      if (query === this.#editor.text) this.#editor.showError(error);
    }
    if (!outline) return update({ isAsking: false, isLive: false, isFollowing: false });
    const before = "key" in changes ? null : this.#before;
    const asked = { ...outline, query, run: ++this.#runs };
    this.#before = asked;
    const isLive = asked.mode ? asked.mode === "WATCH" : state.isLive;
    const key = before && asked.head !== before.head ? null : state.key;
    update({ asked, isAsking: false, isLive, isFollowing: isLive, key, ...placeFor(asked, before, isLive, range) });
  }

  /** Mark a mistake once typing has paused, unless the query has only not been finished. */
  async #check() {
    const query = this.#editor.text;
    try {
      await ask("api/console/outline", { query }, this.#nextCheck());
    } catch (error) {
      const lines = query.trimEnd().split("\n");
      const isAtEnd = error.line >= lines.length && (error.line > lines.length || error.column > [...lines.at(-1)].length);
      if (error.line && !isAtEnd && query === this.#editor.text && $("#completions").hidden) this.#editor.showError(error);
    }
  }
}

/** A range that the user chose lasts until the query names another. */
function placeFor(asked, before, isLive, range) {
  if (isLive) return { view: lately(asked), isRangeChosen: false, inView: false };
  if (range) return { view: between(range.from ?? everything(asked).start, range.to ?? everything(asked).end), isRangeChosen: true };
  return state.isRangeChosen && (!before || asked.range === before.range) ? {} : { view: ownRange(asked), isRangeChosen: false };
}
