// The names of nodes, ordered and shortened for people. It touches no page.

const LONGEST_WHOLE = 14;
const collator = new Intl.Collator("en", { numeric: true });

/** n2 comes before n10. */
export const byName = (a, b) => collator.compare(a, b) || (a > b) - (a < b);

function sharedLength(lists) {
  const most = Math.min(...lists.map((list) => list.length)) - 1;
  let length = 0;
  while (length < most && lists.every((list) => list[length] === lists[0][length])) length++;
  return length;
}

/**
 * Map each name to a label. Long names lose the words that all of their kind begin and end with, so
 * `shop-eu-replica-7.svc.local` becomes `…replica-7…`. Names are of one kind if they have the same first word.
 */
export function shortNames(names) {
  const labels = new Map(names.map((name) => [name, name]));
  const long = [...labels.keys()].filter((name) => name.length > LONGEST_WHOLE).map((name) => name.split(/(?<=[-_.:/ ])/));
  for (const kind of Map.groupBy(long, (words) => words[0]).values()) {
    if (kind.length < 2) continue;
    const before = sharedLength(kind);
    const after = sharedLength(kind.map((words) => words.slice(before).reverse()));
    for (const words of kind) {
      const from = /^\d/.test(words[before]) ? Math.max(before - 1, 0) : before; // a bare number says too little
      const middle = words.slice(from, words.length - after).join("");
      labels.set(words.join(""), `${from ? "…" : ""}${after ? `${middle.slice(0, -1)}…` : middle}`);
    }
  }
  const alike = Map.groupBy(labels.keys(), (name) => labels.get(name));
  for (const [name, label] of labels) if (alike.get(label).length > 1) labels.set(name, name);
  return labels;
}
