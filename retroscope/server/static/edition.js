// Noticing that an answer has gone out of date. An edition is the server's name for what a query reads up to a time.

import { ask } from "./api.js";
import { poll } from "./polling.js";

const CHECK_MS = 2000;

/** With no `until`, it is that of the query's own range. */
export const currentEdition = (query, until, signal) => ask("api/console/edition", { query, until }, signal);

/** Tell `onNews` whether the answer is "fresh", "unknown" or "outdated", until it is the last or `signal` aborts. */
export function watchEdition(query, { name, until }, signal, onNews) {
  const request = async (signal) => {
    const isFresh = (await currentEdition(query, until, signal)).name === name;
    onNews(isFresh ? "fresh" : "outdated");
    return isFresh ? CHECK_MS : null;
  };
  setTimeout(() => poll({ request, onTrouble: () => void onNews("unknown"), signal }), CHECK_MS);
}
