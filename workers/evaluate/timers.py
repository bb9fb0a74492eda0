"""A loop's timers: a binary heap in order of time, and then of group. All is in the subset that `workers.jit` compiles.

`heap[0]` is their number. The timer i, counted from 1, has three words from 3 * i: when it is due, its group, and its
alarm, which says what it is for.

Whatever owns a timer has a cell with the time for which it is *armed*, or MISSING. A timer is never taken out early.
Where its owner comes to need a later time, it rings for nothing and is armed again. Where the owner needs an earlier
one, a second timer is added, and the first is known to be stale by not matching the cell.
"""

from __future__ import annotations

from typing import Any

from retroscope.workers.scan.batch import MISSING, Array

NEVER = 2**63 - 2


def later(time: int, by_ns: int) -> int:
    return min(time, NEVER - by_ns) + by_ns


def is_due(heap: Array, time: int, group: int) -> Any:
    return heap[0] > 0 and (heap[3] < time or (heap[3] == time and heap[4] <= group))


def arm(heap: Array, armed: Array, place: int, due: int, group: int, alarm: int) -> None:
    if due < NEVER and (armed[place] == MISSING or due < armed[place]):
        armed[place] = due
        heap[0] += 1
        at = heap[0]
        while at > 1 and _is_before(due, group, heap, at >> 1):
            _move(heap, at >> 1, at)
            at >>= 1
        heap[3 * at], heap[3 * at + 1], heap[3 * at + 2] = due, group, alarm


def pop(heap: Array) -> tuple[int, int, int]:
    due, group, alarm = heap[3], heap[4], heap[5]
    last, at = heap[0], 1
    heap[0] = last - 1
    while 2 * at < last:
        child = 2 * at
        if child + 1 < last and _is_before(heap[3 * child + 3], heap[3 * child + 4], heap, child):
            child += 1
        if _is_before(heap[3 * last], heap[3 * last + 1], heap, child):
            break
        _move(heap, child, at)
        at = child
    _move(heap, last, at)
    return due, group, alarm


def next_bound(bounds: Array, variable: int, node: int, age_ns: int) -> int:
    """Return the least bound above an age. `bounds` has their number, and then each as in `rql.physical.AgeBound`."""
    least = NEVER
    for at in range(bounds[0]):
        is_own = bounds[3 * at + 1] == variable and (bounds[3 * at + 2] < 0 or bounds[3 * at + 2] == node)
        if is_own and bounds[3 * at + 3] > age_ns:
            least = min(least, bounds[3 * at + 3])
    return least


def _is_before(due: int, group: int, heap: Array, at: int) -> Any:
    return due < heap[3 * at] or (due == heap[3 * at] and group <= heap[3 * at + 1])


def _move(heap: Array, at: int, to: int) -> None:
    heap[3 * to], heap[3 * to + 1], heap[3 * to + 2] = heap[3 * at], heap[3 * at + 1], heap[3 * at + 2]
