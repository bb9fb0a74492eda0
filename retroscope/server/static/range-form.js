// The two fields in which the timeline's range is read and typed.

import { $, changes } from "./dom.js";
import { parseTime, shortTime } from "./time.js";
import { between } from "./viewport.js";

export class RangeForm {
  #form = $("#range");
  #fields = [$("#from"), $("#to")];
  #isNewView = changes();

  constructor(onRange) {
    // Either end may mend what was wrong with the other.
    this.#form.oninput = () => this.#forgive();
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      const range = this.#read();
      if (!range) return;
      $("#chart").focus();
      onRange(range);
    };
  }

  render({ view, isFollowing }) {
    const isBeingTyped = isFollowing && this.#form.contains(document.activeElement);
    if (!view || isBeingTyped || !this.#isNewView(view)) return;
    [view.start, view.end].forEach((time, at) => {
      const field = this.#fields[at];
      field.value = shortTime(time);
      field.style.width = `${field.value.length + 2.5}ch`;
    });
    this.#forgive();
  }

  #forgive() {
    for (const field of this.#fields) field.setCustomValidity("");
  }

  #read() {
    const [start, end] = this.#fields.map((field) => {
      const time = parseTime(field.value);
      field.setCustomValidity(time === null ? "Write a time like 2026-01-31T12:00:00.5Z" : "");
      return time;
    });
    if (start !== null && end !== null && end <= start) $("#to").setCustomValidity("The range must end after it starts");
    return this.#form.reportValidity() ? between(start, end) : null;
  }
}
