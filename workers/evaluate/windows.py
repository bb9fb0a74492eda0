"""The state of windows, and of PREV(e, d). All is in the subset that `workers.jit` compiles.

Each keeps what it already knows of its own future in a list. PREV's entries are the times at which its value will
change, with those values. A window's are the stretches of time in which it will be true. For example, if p is true from
10 to just before 20, then `ONCE(p, 5 TO 30)` is true from 15 to just before 50. Stretches that touch are joined, so a
window with no near end or no far end has at most one. No step costs more for a longer window.

A look-back's cell `c` has two words of `held`: its value, and a note of its operands at the last step. It has three of
`line`: the first and the last entry of its list, and the time for which its timer is armed. All entries are in `queue`,
whose first two words are the first free entry and how far it has been used.
"""

from __future__ import annotations

from typing import Any

from retroscope.workers.evaluate.timers import NEVER, later
from retroscope.workers.scan.batch import MISSING, Array

FIRST, LAST, ARMED = range(3)  # in a line
START, PAYLOAD, NEXT = range(3)  # in an entry
_ONGOING = NEVER + 1  # the end of a stretch whose cause is still true


def step_window(held: Array, line: Array, c: int, queue: Array, t: int, p: int, q: int, near: int, far: int) -> None:
    """Take in the operands of SINCE. For ONCE, p is always true."""
    if not p:
        if line[3 * c] != MISSING:
            queue[line[3 * c + LAST] + NEXT], queue[0] = queue[0], line[3 * c]
            line[3 * c], line[3 * c + LAST] = MISSING, MISSING
        held[2 * c + 1] = 1 if q else MISSING
        if q and near == 0:
            append(line, c, queue, t, _ONGOING)
        return
    if held[2 * c + 1] == 1:  # p need not hold at q's own instant, so the last one before p counts
        held[2 * c + 1] = MISSING
        if near:
            append(line, c, queue, later(t - 1, near), _ONGOING)
    last = line[3 * c + LAST]
    if q:
        if last != MISSING and queue[last + PAYLOAD] >= later(t, near):
            queue[last + PAYLOAD] = _ONGOING
        else:
            append(line, c, queue, later(t, near), _ONGOING)
    elif last != MISSING and queue[last + PAYLOAD] == _ONGOING:
        queue[last + PAYLOAD] = later(t, far)


def advance_window(held: Array, line: Array, c: int, queue: Array, t: int) -> Any:
    """Give a window its value at `t`, and return when that will next change."""
    first = line[3 * c]
    while first != MISSING and queue[first + PAYLOAD] <= t:
        first = _drop_first(line, c, queue)
    held[2 * c] = MISSING
    if first == MISSING:
        return NEVER
    if queue[first] > t:
        return queue[first]
    held[2 * c] = 1
    return queue[first + PAYLOAD]


def advance_delay(held: Array, line: Array, c: int, queue: Array, payloads: Array, t: int) -> Any:
    """The same for PREV. `payloads` is the queue itself, or for objects a table as long as it."""
    first = line[3 * c]
    while first != MISSING and queue[first] <= t:
        held[2 * c] = payloads[first + PAYLOAD]
        first = _drop_first(line, c, queue)
    return NEVER if first == MISSING else queue[first]


def append(line: Array, c: int, queue: Array, start: int, payload: int) -> Any:
    entry = queue[0]
    if entry == MISSING:
        entry = queue[1]
        queue[1] += 3
    else:
        queue[0] = queue[entry + NEXT]
    queue[entry], queue[entry + PAYLOAD], queue[entry + NEXT] = start, payload, MISSING
    if line[3 * c] == MISSING:
        line[3 * c] = entry
    else:
        queue[line[3 * c + LAST] + NEXT] = entry
    line[3 * c + LAST] = entry
    return entry


def _drop_first(line: Array, c: int, queue: Array) -> Any:
    entry = line[3 * c]
    following = queue[entry + NEXT]
    queue[entry + NEXT], queue[0], line[3 * c] = queue[0], entry, following
    if following == MISSING:
        line[3 * c + LAST] = MISSING
    return following
