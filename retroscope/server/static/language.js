// The words of RQL. The server alone decides what a query means; this is only for colour.

export const KEYWORDS = `ALL_NODES AND AS ASC AT BY DESC EPISODES EVERY EXCEPT EXISTS EXPLAIN FALSE FOR FORALL FROM IF
  IN INTERSECT IS ISPROPSUBSET ISSUBSET KEY LAST LASTING LIMIT LIVE NODES NOT NOTIN NULL ON OR ORDER PER PERCENTILES
  SELECT SUMMARY TIME TO TRUE UNION WATCH WHEN`.split(/\s+/);

export const FUNCTIONS = `ABS AGE ALIVE ALWAYS AVG CARDINALITY CEIL COUNT FLATTEN FLOOR KEY KTH LAST_WHEN MAX MIN NODE
  NODESUM ONCE POSSIBLY PREV RUN SINCE SUM`.split(/\s+/);

const RESERVED = ["NOT", "NULL", "TRUE", "FALSE", "NODES", "EXISTS", "FORALL"];
const TOKEN = new RegExp(
  [
    /(?<comment>#.*|\/\*[^]*?(?:\*\/|$))/u,
    /(?<string>"(?:[^"]|"")*"?|'(?:[^']|'')*'?)/u,
    /(?<number>\d[\p{L}\d_.]*)/u,
    /(?<name>[\p{L}_][\p{L}\p{N}_]*|`(?:[^`]|``)*`?)/u,
    /(?<space>\s+)|(?<symbol>[^])/u,
  ].map((part) => part.source).join("|"),
  "yu",
);
// A node's name with more than letters and digits in it, such as order-7 or web-*.
const PATTERN = /(?<name>(?:[\p{L}\p{N}_]+[-.:@*]|\*)[-\p{L}\p{N}_.:@*]*)/yu;

/** Split any text into tokens of {kind, text, start, end} that cover it. */
export function tokenize(query) {
  const tokens = [];
  let [start, previous, isInNodes, opensNode] = [0, "", false, false];
  while (start < query.length) {
    TOKEN.lastIndex = PATTERN.lastIndex = start;
    const { 0: text, groups } = (opensNode && PATTERN.exec(query)) || TOKEN.exec(query);
    const [word, end] = [text.toUpperCase(), start + text.length];
    let kind = Object.keys(groups).find((name) => groups[name] !== undefined);
    if (kind === "name" && query[end] === "(" && FUNCTIONS.includes(word)) kind = "function";
    else if (kind === "name" && (KEYWORDS.includes(word) || (word === "INF" && previous === "TO"))) kind = "keyword";
    if (kind === "keyword") isInNodes = word === "NODES" ? ["AT", "LIVE"].includes(previous) : isInNodes && word === "EXCEPT";
    if (kind !== "space" && kind !== "comment") [previous, opensNode] = [word, isInNodes && (kind === "keyword" || word === ",")];
    tokens.push({ kind, text, start, end });
    start = end;
  }
  return tokens;
}

export const findKeyword = (query, word) => tokenize(query).find(({ kind, text }) => kind === "keyword" && text.toUpperCase() === word);

/** Write a name as a query has to. */
export function spell(name) {
  const isPlain = /^[\p{L}_][\p{L}\d_]*$/u.test(name) && !RESERVED.includes(name.toUpperCase());
  return isPlain ? name : `\`${name.replaceAll("`", "``")}\``;
}
