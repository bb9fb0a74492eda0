// Requests to the server. Integers come back exact, and a server that wants a token is given one.

import { askForToken, storedToken } from "./token.js";

export class ServerError extends Error {
  constructor({ error, line = null, column = null }) {
    super(error);
    Object.assign(this, { line, column });
  }
}

function exactInteger(_, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) throw new Error("this browser would round a 64-bit integer; use a newer one");
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

/** An integer that a number cannot hold becomes a BigInt. */
const parse = (text) => JSON.parse(text, /(?<![.\d])\d{16}/.test(text) ? exactInteger : undefined);

export async function send(path, body, signal) {
  for (;;) {
    const token = storedToken();
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const options = { headers, signal, ...(body && { method: "POST", body: JSON.stringify(body) }) };
    const response = await fetch(path, options).catch(lostConnection);
    if (response.ok) return response;
    if (response.status !== 401) {
      const problem = await response.json().catch(() => ({}));
      throw new ServerError(problem.error ? problem : { error: `the server answered ${response.status}` });
    }
    if (token === storedToken()) await askForToken();
  }
}

function lostConnection(error) {
  throw error.name === "AbortError" ? error : Object.assign(new Error("the server cannot be reached"), { isUnanswered: true });
}

export async function ask(path, body, signal) {
  const text = await (await send(path, body, signal)).text().catch(lostConnection);
  signal?.throwIfAborted();
  return parse(text);
}

async function* lines(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(lostConnection);
    if (done) return;
    const whole = value.split("\n");
    whole[0] = rest + whole[0];
    rest = whole.pop();
    for (const line of whole) {
      signal.throwIfAborted();
      yield line;
    }
  }
}

/** Yield a query's messages. The last is of the type "end", or this throws. */
export async function* stream(request, signal) {
  for await (const line of lines(await send("api/stream", request, signal), signal)) {
    if (!line) continue;
    const message = parse(line);
    if (message.type === "error") throw new ServerError(message);
    yield message;
    if (message.type === "end") return;
  }
  throw new Error("the server stopped before the answer was whole");
}
