"""Running sums over each member's latest value. All are exact, so none drifts with history."""

from __future__ import annotations

import numpy as np

from retroscope.workers.batch import MISSING, Array, grown
from retroscope.workers.frame import Places
from retroscope.workers.jit import helper, loop

_MOST_PARTS = 44  # floats span 2098 bits, a tidy part covers 53, and an event adds two parts
_UNTIDY = 4


class IntegerSum:
    def __init__(self) -> None:
        self._held = np.zeros((1, 1), np.int64)
        self._totals = np.zeros(1, np.int64)

    def __call__(self, places: Places, values: Array) -> Array:
        self._held, self._totals = grown(self._held, places.shape), grown(self._totals, places.shape[:1])
        out = np.empty(len(values), np.int64)
        _integer_sum(values, places.group, places.rank, self._held, self._totals, out)
        return out


@loop
def _integer_sum(values: Array, group: Array, rank: Array, held: Array, totals: Array, out: Array) -> None:
    for at in range(len(values)):
        g, r, value = np.uint32(group[at]), np.uint32(rank[at]), np.int64(values[at])
        out[at] = totals[g] = totals[g] + (value - held[g, r])
        held[g, r] = value


class Pulse:
    """The sum over only those members that the current cut has written."""

    def __init__(self) -> None:
        self._held = np.full((1, 1, 2), MISSING)  # the time of its last event, and the value then

    def __call__(self, places: Places, values: Array, times: Array) -> Array:
        self._held = grown(self._held, places.shape, MISSING)
        out = np.empty(len(values), np.int64)
        _pulse(values, times, places.group, places.rank, self._held, out)
        return out


@loop
def _pulse(values: Array, times: Array, group: Array, rank: Array, held: Array, out: Array) -> None:
    for at in range(len(values)):
        g, r = np.uint32(group[at]), np.uint32(rank[at])
        out[at] = values[at]
        if at and times[at] == times[at - 1] and group[at] == group[at - 1]:
            out[at] += out[at - 1] - (held[g, r, 1] if held[g, r, 0] == times[at] else 0)
        held[g, r, 0], held[g, r, 1] = times[at], values[at]


class FloatSum:
    """A total is kept as floats whose bits do not overlap, smallest first (Shewchuk's expansions), and rounded once."""

    def __init__(self) -> None:
        self._held = np.zeros((1, 1))
        self._parts = np.zeros((1, _MOST_PARTS))
        self._counts = np.zeros(1, np.int64)

    def __call__(self, places: Places, values: Array) -> Array:
        groups = places.shape[:1]
        self._held, self._parts = grown(self._held, places.shape), grown(self._parts, groups)
        self._counts = grown(self._counts, groups)
        out, spare = np.empty(len(values)), np.empty((1, 2 * _MOST_PARTS))
        _float_sum(values, places.group, places.rank, self._held, self._parts, self._counts, spare, out)
        return out


@loop
def _float_sum(
    values: Array, group: Array, rank: Array, held: Array, parts: Array, counts: Array, spare: Array, out: Array
) -> None:
    for at in range(len(values)):
        g, r = group[at], rank[at]
        count = _add(parts, g, counts[g], -held[g, r])
        count = _add(parts, g, count, values[at])
        held[g, r] = values[at]
        counts[g] = _tidy(parts, g, count, spare) if count > _UNTIDY else count
        out[at] = _rounded(parts, g, counts[g])


@helper
def _add(parts: Array, g: int, count: int, value: float) -> int:
    kept = 0
    for place in range(count):
        part = parts[g, place]
        total = value + part
        from_part = total - value
        lost = (value - (total - from_part)) + (part - from_part)
        parts[g, kept] = lost
        kept += int(lost != 0)
        value = total
    parts[g, kept] = value
    return kept + int(value != 0)


@helper
def _rounded(parts: Array, g: int, count: int) -> float:
    total = lost = 0.0
    while count and lost == 0:
        count -= 1
        before = total
        total = before + parts[g, count]
        lost = parts[g, count] - (total - before)
    # What looked like a tie is none if the parts below lean the same way.
    if count and (lost < 0) == (parts[g, count - 1] < 0) and (total + 2 * lost) - total == 2 * lost:
        total += 2 * lost
    return total


@helper
def _tidy(parts: Array, g: int, count: int, spare: Array) -> int:
    """Restate a total as its rounding, the rounding of what is left, and so on."""
    for place in range(count):
        spare[0, place] = parts[g, place]
    taken = 0
    while count:
        taken += 1
        parts[g, _MOST_PARTS - taken] = _rounded(spare, 0, count)
        count = _add(spare, 0, count, -parts[g, _MOST_PARTS - taken])
    for place in range(taken):
        parts[g, place] = parts[g, _MOST_PARTS - taken + place]
    return taken
