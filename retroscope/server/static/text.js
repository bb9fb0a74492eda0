// Names and values as text for people.

// The invisible characters that are part of how a text is spelled, by the rule of the command line's output/text.py:
// a joiner or a non-joiner after a letter of a script that has them or after an emoji, and the tags of a region's flag.
const JOINER = /(?<=[\u0620-\u0dff\u1000-\u109f\u1780-\u18af\u2190-\u2bff\u{1f000}-\u{1faff}]|\ufe0f)(?:\u200c|\u200d)/u;
const FLAG_TAGS = /(?<=\u{1f3f4})[\u{e0061}-\u{e007a}]{5}\u{e007f}/u;
const INVISIBLE = new RegExp(`(${JOINER.source}|${FLAG_TAGS.source})|[\\p{Cc}\\p{Cf}\\p{Cs}\\p{Zl}\\p{Zp}]`, "gu");
const NAMED = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const MISREADABLE = /^$|^[\s"[{]|\s$|^(?:true|false|null|·|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)$/;

/** Spell out the characters that a browser would hide or obey, such as escape codes and changes of direction. */
export function printable(text) {
  return text.replace(INVISIBLE, (character, spelling) => {
    if (spelling) return spelling;
    const hex = character.codePointAt(0).toString(16);
    return NAMED[character] ?? (hex.length <= 2 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`);
  });
}

function written(value) {
  if (typeof value === "string") return `"${printable(value.replace(/["\\]/g, "\\$&"))}"`;
  if (Array.isArray(value)) return `[${value.map(written).join(", ")}]`;
  if (value === null || typeof value !== "object") return String(value);
  return `{${Object.entries(value).map(([name, field]) => `${written(name)}: ${written(field)}`).join(", ")}}`;
}

/** Text is bare, unless it could then be taken for something else. */
export function showValue(value) {
  if (value === null || value === undefined) return "·";
  return typeof value === "string" && !MISREADABLE.test(value) ? printable(value) : written(value);
}

/** Read a field that users named, which may be called `constructor`. */
export const own = (record, name) => (record && Object.hasOwn(record, name) ? record[name] : undefined);

export const grouped = new Intl.NumberFormat("en-US").format;
export const count = (number, noun) => `${grouped(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;
export const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
