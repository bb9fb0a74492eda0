// The query editor: a text area over a coloured copy of its text, with completion and marked errors.

import { Completions } from "./completion.js";
import { $, element, fill } from "./dom.js";
import { tokenize } from "./language.js";
import { printable } from "./text.js";

export class Editor {
  #area = $("#query");
  #copy = $("#editor pre");
  #completions;
  #errorAt = null;
  #isReplacing = false;
  #isUntouched = true; // there is nothing yet for undo to bring back

  constructor({ onRun, onEdit }) {
    const replace = (start, end, text) => {
      this.#replace(start, end, text);
      onEdit();
    };
    this.#completions = new Completions({ replace, placeOf: (offset) => this.#placeOf(offset) });
    this.#area.addEventListener("input", ({ inputType }) => {
      this.#isUntouched = false;
      if (this.#isReplacing) return;
      this.showError(null);
      if (inputType === "insertText" || (inputType === "deleteContentBackward" && this.#completions.isActive)) this.#completions.suggest(false);
      else this.#completions.close();
      onEdit();
    });
    this.#area.addEventListener("keydown", (event) => {
      if (event.isComposing) return; // the key belongs to an input method
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
        this.#completions.close();
        onRun();
      } else if (event.key === " " && event.ctrlKey) this.#completions.suggest(true);
      else if (!this.#completions.steer(event)) return;
      event.preventDefault();
    });
    for (const type of ["blur", "pointerdown"]) this.#area.addEventListener(type, () => this.#completions.close());
    this.#paint();
  }

  get text() {
    return this.#area.value;
  }

  /** Undo brings back what this replaces. The focus stays where it is. */
  set text(text) {
    this.#completions.close();
    if (this.#isUntouched) this.#area.value = text;
    else if (text !== this.text) this.#replace(0, this.text.length, text);
    this.#isUntouched &&= !text;
    this.showError(null);
  }

  #replace(start, end, text) {
    const focused = document.activeElement;
    this.#isReplacing = true;
    this.#area.focus({ preventScroll: true });
    this.#area.setSelectionRange(start, end);
    // Nothing newer than execCommand keeps the undo history. It edits what has the focus, which a dialog may hold on to.
    const isDone = document.activeElement === this.#area && document.execCommand(text ? "insertText" : "delete", false, text);
    if (!isDone) this.#area.setRangeText(text, start, end, "end");
    if (focused !== this.#area) {
      this.#area.blur();
      focused?.focus({ preventScroll: true });
    }
    this.#isReplacing = false;
    this.showError(null);
  }

  /** Mark the place of an error, whose column counts code points. With null, clear the mark. */
  showError(error) {
    this.#errorAt = null;
    if (error?.line) {
      const lines = this.text.split("\n").slice(0, error.line);
      const last = [...lines.pop()].slice(0, error.column - 1).join("");
      this.#errorAt = [...lines, last].join("\n").length;
    }
    const at = this.#errorAt;
    const goThere = () => {
      this.#area.focus();
      this.#area.setSelectionRange(at, at);
    };
    $("#query-error").hidden = !error;
    const place = at !== null && element("button", { onclick: goThere }, `${error.line}:${error.column}`);
    fill($("#query-error"), place, error && printable(error.message));
    this.#paint();
  }

  #paint() {
    // The space gives an empty last line its height, and an error at the end something to mark.
    const tokens = [...tokenize(this.text), { kind: "space", text: " ", start: this.text.length, end: Infinity }];
    const isCulprit = ({ start, end }) => this.#errorAt !== null && start <= this.#errorAt && this.#errorAt < end;
    fill(this.#copy, tokens.map((token) => element(`span.${token.kind}.${isCulprit(token) ? "culprit" : ""}`, { "data-start": token.start }, token.text)));
  }

  #placeOf(offset) {
    return [...this.#copy.children].findLast((span) => Number(span.dataset.start) <= offset).getClientRects()[0];
  }
}
