// What could stand at the caret: keywords, functions, and the store's own names.

import { FUNCTIONS, KEYWORDS, quote, spell, tokenize } from "./language.js";

const MOST = 9;
const PHRASES = { PER: "PER KEY", AT: ["AT NODES", "AT LIVE NODES"], LIVE: "LIVE NODES", ON: "ON TIME", ORDER: "ORDER BY" };
const WORDLIKE = ["name", "keyword", "function", "string"];
const AFTER_NODES = ["ON", "LAST", "EPISODES", "SUMMARY", "ORDER", "LIMIT"];

const phrases = (words) => words.flatMap((word) => PHRASES[word] ?? word).map((name) => ({ name, insert: name, detail: "" }));

/** Return the stretch of text to replace, and the options for it as {name, insert, detail}. */
export function complete(query, caret, catalog) {
  const tokens = tokenize(query);
  const here = tokens.find((token) => token.start < caret && caret <= token.end);
  if (["comment", "number"].includes(here?.kind)) return { options: [] };
  const word = WORDLIKE.includes(here?.kind) ? here : null;
  const start = word?.start ?? caret;
  const typed = query.slice(start, caret).replace(/^["'`]/, "");
  const before = tokens.filter((token) => token.end <= start && !["space", "comment"].includes(token.kind));
  const rank = ({ name }) => name.toLowerCase().indexOf(typed.toLowerCase());
  const options = candidates(query, before, word?.kind === "string", catalog)
    .filter((option) => (option.isName ? rank(option) >= 0 : rank(option) === 0))
    .sort((a, b) => Math.sign(rank(a)) - Math.sign(rank(b)));
  const isDone = options.some((option) => option.insert.toLowerCase() === word?.text.toLowerCase());
  // A quote that is still open runs on to the end of the query.
  const end = word && /^(["'`])(?![^]*\1$)/.test(word.text) ? caret : (word?.end ?? caret);
  return { start, end, isDone, hasWord: Boolean(word), options: options.slice(0, MOST) };
}

function candidates(query, before, isString, catalog) {
  const named = (name, insert, detail) => ({ name, insert, detail, isName: true });
  const clause = before.findLast((token) => token.kind === "keyword")?.text.toUpperCase();
  const previous = before.at(-1)?.text.toUpperCase();
  const startsItem = previous === clause || previous === ",";
  const nodes = catalog.nodes.map(({ name }) => named(name, quote(name), "node"));
  if (isString || previous === "[") return nodes;
  if (before.at(-1)?.opensNode) {
    // AT LIVE NODES needs no names, so the next clause may follow it.
    const others = before.at(-2).text.toUpperCase() === "LIVE" ? AFTER_NODES : [];
    return previous === "NODES" ? [...nodes, ...phrases(["EXCEPT", ...others])] : nodes;
  }
  if (previous === "TO" && /^\d.*[a-z]$/i.test(before.at(-2)?.text)) return phrases(["INF"]);
  if (clause === "FROM" && startsItem) return catalog.logs.map(({ name }) => named(name, spell(name), "log"));

  const words = new Set(tokenize(query).map((token) => token.text));
  const opened = catalog.logs.filter((log) => words.has(spell(log.name)));
  const ofOneLog = catalog.logs.filter((log) => spell(log.name) === before.at(-2)?.text);
  const variables = (previous === "." ? ofOneLog : opened.length ? opened : catalog.logs).flatMap((log) =>
    log.variables.map(({ name, types }) => named(name, spell(name), `${types.join(", ")} in ${log.name}`)),
  );
  if (previous === ".") return variables;
  const keywords = phrases(KEYWORDS);
  const functions = Object.entries(FUNCTIONS).map(([name, form]) => ({ name, insert: `${name}(`, detail: `${name}(${form})` }));
  if (!before.length) return keywords.filter(({ name }) => ["SELECT", "WATCH", "EXPLAIN"].includes(name));
  const wantsValue = before.at(-1).kind === "keyword" || /^[^\p{L}\d_)\]}"'`]$/u.test(previous);
  return wantsValue ? [...variables, ...functions, ...keywords] : keywords;
}
