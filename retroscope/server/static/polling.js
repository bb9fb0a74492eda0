// Asking again and again, with one request at a time, and noticing when the answers stop.

const SILENCE_MS = 4000;
const RETRY_MS = 1000;
const HIDDEN_MS = 5000;
const FIRST_PATIENCE_MS = 15_000;

/** A tab that is out of sight waits longer, until it is looked at. */
function pause(delayMs) {
  return new Promise((resolve) => {
    const wake = () => {
      removeEventListener("visibilitychange", wake);
      resolve();
    };
    addEventListener("visibilitychange", wake);
    setTimeout(wake, document.hidden ? Math.max(delayMs, HIDDEN_MS) : delayMs);
  });
}

/**
 * Call `request(signal)` until `signal` aborts, or it resolves to null. Otherwise it resolves to the milliseconds to
 * wait. `onTrouble` is told of each error, and of an answer that is overdue; it returns true to give up.
 */
export async function poll({ request, onTrouble, signal = new AbortController().signal }) {
  let patienceMs = FIRST_PATIENCE_MS;
  while (!signal.aborted) {
    const silence = new Error(`the server has not answered for over ${SILENCE_MS / 1000} s`);
    const overdue = setTimeout(() => signal.aborted || onTrouble(silence), SILENCE_MS);
    // A connection that is lost without a word would never end. A slow answer gets twice as long the next time.
    const timeout = AbortSignal.timeout(patienceMs);
    let delayMs = RETRY_MS;
    try {
      delayMs = await request(AbortSignal.any([signal, timeout]));
    } catch (error) {
      if (timeout.aborted) patienceMs *= 2;
      if (signal.aborted || onTrouble(timeout.aborted ? silence : error)) return;
    } finally {
      clearTimeout(overdue);
    }
    if (delayMs === null) return;
    await pause(delayMs);
  }
}
