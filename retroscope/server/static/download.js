// The menu that saves all of a query's rows as a file, and the line that says how that went.

import { send } from "./api.js";
import { $, element, fill, latestOnly } from "./dom.js";
import { count, printable } from "./text.js";

const FORMATS = { csv: "CSV", jsonl: "JSON Lines", parquet: "Parquet" };
const KEEP_FILE_MS = 60_000;

export class Download {
  #query = null;
  #next = latestOnly();
  #note = element("p", { id: "download-note", role: "status", hidden: true });

  constructor() {
    const choices = Object.entries(FORMATS).map(([format, name]) => element("button.quiet", { onclick: () => this.#save(format) }, name));
    this.menu = element("details", { id: "download", hidden: true }, element("summary", { title: "Save all the rows" }, "Download"), element("div", {}, choices));
    $("#results > header").after(this.#note);
    addEventListener("pointerdown", ({ target }) => this.menu.contains(target) || this.menu.removeAttribute("open"));
  }

  /** Offer the rows of a stored query, or with null nothing. */
  offer(query) {
    this.#query = query;
    this.menu.hidden = !query;
  }

  async #save(format) {
    const signal = this.#next();
    this.menu.open = false;
    this.#say(`Preparing the ${FORMATS[format]} file…`, "none", "Cancel");
    try {
      const response = await send("api/download", { query: this.#query, format }, signal);
      // This fails if fewer bytes arrive than the server announced, and the browser keeps a large one on disk.
      const file = URL.createObjectURL(await response.blob());
      const [, name] = /filename="(.+)"/.exec(response.headers.get("Content-Disposition"));
      element("a", { href: file, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(file), KEEP_FILE_MS);
      const saved = `${name} has ${count(Number(response.headers.get("Retroscope-Rows")), "row")}.`;
      if (response.headers.get("Retroscope-Complete") === "true") this.#say(saved, "none");
      else this.#say(`${saved} Some of the data is missing, so the answer is incomplete.`, "missing");
    } catch (error) {
      if (!signal.aborted) this.#say(`No file was saved: ${printable(error.message)}`, "missing");
    }
  }

  #say(text, tone, action = "Close") {
    const onclick = () => {
      this.#next();
      this.#note.hidden = true;
    };
    fill(this.#note, element("span", {}, text), element("button", { onclick }, action));
    this.#note.dataset.tone = tone;
    this.#note.hidden = false;
  }
}
