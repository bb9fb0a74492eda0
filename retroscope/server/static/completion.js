// The list of completions under the caret. The server works out what it offers, as it does for the terminal console.

import { ask } from "./api.js";
import { $, element, fill, latestOnly } from "./dom.js";
import { printable } from "./text.js";

const MOST_LISTED = 100;
const PATIENCE_MS = 10_000;

export class Completions {
  #area = $("#query");
  #list = $("#completions");
  #next = latestOnly();
  #asked = null; // the text and the caret of the request that is under way
  #found = null; // the same, with the offers that are listed
  #chosen = 0;
  #isPicked = false; // the user has gone into the list, so Enter means the choice and not a new line

  /** `replace(start, end, text)` edits the query, and `placeOf(offset)` gives the rectangle of the word there. */
  constructor({ replace, placeOf }) {
    Object.assign(this, { replace, placeOf });
    this.#list.tabIndex = -1;
    this.#list.onpointerdown = (event) => event.preventDefault(); // the editor keeps the focus
  }

  get isActive() {
    return Boolean(this.#asked || this.#found);
  }

  /** List what fits the word at the caret. If `isWanted`, do so even where no word is begun, or it is whole. */
  async suggest(isWanted) {
    const { value: text, selectionStart: caret, selectionEnd } = this.#area;
    if (caret !== selectionEnd || (!isWanted && !/\S/.test(text[caret - 1] ?? ""))) return this.close();
    const signal = AbortSignal.any([this.#next(), AbortSignal.timeout(PATIENCE_MS)]);
    const asked = { text, caret, isAccepted: false };
    [this.#asked, this.#found] = [asked, null];
    // The sidebar tells of a server that does not answer.
    const answer = await ask("api/console/complete", { before: text.slice(0, caret), after: text.slice(caret) }, signal).catch(() => null);
    if (asked !== this.#asked) return;
    const [best] = answer?.offers ?? [];
    const isUnwanted = !isWanted && (!answer?.typed || (best?.insertion === answer.typed && !asked.isAccepted));
    if (!best || isUnwanted || !this.#isCurrent(asked)) return this.close();
    [this.#asked, this.#found] = [null, { ...asked, typed: answer.typed, offers: answer.offers.slice(0, MOST_LISTED) }];
    this.#isPicked = isWanted;
    if (asked.isAccepted) this.#accept(best);
    else this.#open();
  }

  /** Return whether the key was used. */
  steer({ key, shiftKey, ctrlKey, altKey, metaKey }) {
    const isPlain = !(shiftKey || ctrlKey || altKey || metaKey);
    if (key === "Tab" && isPlain && this.#asked && !this.#asked.isAccepted) {
      this.#asked.isAccepted = true; // typing was faster than the server
      return true;
    }
    if (this.#found && isPlain) {
      const { offers } = this.#found;
      if (key === "ArrowDown" || key === "ArrowUp") {
        this.#isPicked = true;
        this.#choose((this.#chosen + offers.length + (key === "ArrowUp" ? -1 : 1)) % offers.length);
        return true;
      }
      if (key === "Tab" || (key === "Enter" && this.#isPicked)) return this.#accept(offers[this.#chosen]);
    }
    if (/^(Enter|Escape|Home|End|Arrow|Page)/.test(key)) this.close();
    return false;
  }

  close() {
    this.#next();
    [this.#asked, this.#found] = [null, null];
    this.#list.hidden = true;
    this.#area.removeAttribute("aria-activedescendant");
  }

  #isCurrent({ text, caret }) {
    return this.#area.value === text && this.#area.selectionStart === caret && this.#area.selectionEnd === caret;
  }

  #open() {
    const { offers, caret, typed } = this.#found;
    fill(this.#list, offers.map((offer, at) => {
      const properties = { id: `completion-${at}`, role: "option", onclick: () => this.#accept(offer) };
      return element("li", properties, element("code", {}, printable(offer.text)), element("span.muted", {}, printable(offer.kind)));
    }));
    this.#list.hidden = false;
    const word = this.placeOf(caret - typed.length);
    const left = Math.max(Math.min(word.left - 13, innerWidth - this.#list.offsetWidth - 8), 0);
    Object.assign(this.#list.style, { left: `${left}px`, top: `${word.bottom + 6}px` });
    this.#choose(0);
  }

  #choose(chosen) {
    this.#chosen = chosen;
    for (const [at, item] of [...this.#list.children].entries()) item.ariaSelected = at === chosen;
    this.#list.children[chosen].scrollIntoView({ block: "nearest" });
    this.#area.setAttribute("aria-activedescendant", `completion-${chosen}`);
  }

  /** Return whether the offer was taken. One that was made for another text or caret never is. */
  #accept({ insertion, present }) {
    const found = this.#found;
    this.close();
    if (!found || !this.#isCurrent(found)) return false;
    const start = found.caret - found.typed.length;
    this.replace(start, found.caret, insertion);
    const end = start + insertion.length + present.length;
    this.#area.setSelectionRange(end, end);
    return true;
  }
}
