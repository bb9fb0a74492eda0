// Asks for a query's rows in the form that the table needs.

import { stream } from "./api.js";

export const MOST_NODE_COLUMNS = 12;
/** Marks a live row that will not change. If it is an episode with no end, that end is not known. */
export const IS_FINAL = Symbol("is final");

/** Like `stream`. With too many nodes to show them all, each row also says in `why` which of them made it match. */
export async function* streamRows(request, signal) {
  const plain = new AbortController();
  for await (const message of stream(request, AbortSignal.any([signal, plain.signal]))) {
    if (message.type === "head" && needsCauses(message)) {
      plain.abort();
      return yield* stream({ ...request, explain_all: true }, signal);
    }
    yield message;
  }
}

function needsCauses({ nodes, columns }) {
  const hasVariable = columns.some(({ form }) => form === "nodes" || form === "keys");
  return nodes.length > MOST_NODE_COLUMNS && hasVariable && !columns.some(({ name }) => name === "why");
}
