// The only way that the console makes markup. A string always becomes text, so no value or name can become HTML.

export const $ = (selector) => document.querySelector(selector);

/** Make an element from "tag.class.class". Properties that the element lacks, such as aria-*, become attributes. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const [property, value] of Object.entries(properties)) {
    if (property === "style") Object.assign(made.style, value);
    else if (property in made) made[property] = value;
    else made.setAttribute(property, value);
  }
  fill(made, ...children);
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((child) => child || child === ""));
}

/** Show a message in an element, or hide the element if there is none. */
export function say(place, message) {
  place.hidden = !message;
  place.textContent = message ?? "";
}

/** Return a test of whether some plain data differs from what the test was last given. */
export function changes() {
  let latest;
  return (data) => {
    const before = latest;
    latest = JSON.stringify(data, (_, value) => (typeof value === "bigint" ? `${value}n` : value));
    return latest !== before;
  };
}

/** Run one task at a time: each call aborts the task before it. */
export function latestOnly() {
  let controller = new AbortController();
  return () => {
    controller.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

/** Return a test of whether a click in `place` has begun and not ended. It would be lost if its target were drawn anew. */
export function pressedIn(place, onRelease) {
  let isPressed = false;
  const release = () => {
    if (!isPressed) return;
    isPressed = false;
    onRelease();
  };
  place.addEventListener("pointerdown", () => (isPressed = true));
  for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, () => setTimeout(release));
  return () => isPressed;
}
