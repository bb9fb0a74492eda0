"""A member's own values, event by event: as they stand, and as they stood at the cut before."""

from __future__ import annotations

import numpy as np

from retroscope.workers.batch import MISSING, Array, grown
from retroscope.workers.frame import Places
from retroscope.workers.jit import loop


class Latest:
    """For each event, the code that its member was last given."""

    def __init__(self) -> None:
        self._held = np.full((1, 1), MISSING)

    def __call__(self, places: Places, codes: Array, writes: Array) -> Array:
        self._held = grown(self._held, places.shape, MISSING)
        out = np.empty(len(codes), np.int64)
        _latest(codes, writes, places.group, places.rank, self._held, out)
        return out


@loop
def _latest(codes: Array, writes: Array, group: Array, rank: Array, held: Array, out: Array) -> None:
    for at in range(len(codes)):
        g, r, code = np.uint32(group[at]), np.uint32(rank[at]), codes[at]
        before = held[g, r]
        out[at] = held[g, r] = before ^ ((before ^ code) & -np.int64(writes[at]))


class Earlier:
    """For each event, the code that its member had before this instant."""

    def __init__(self) -> None:
        self._held = np.full((1, 1, 3), MISSING)  # the time of its last event, and its code after and before that time

    def __call__(self, places: Places, codes: Array, times: Array) -> Array:
        self._held = grown(self._held, places.shape, MISSING)
        out = np.empty(len(codes), np.int64)
        _earlier(codes, times, places.group, places.rank, self._held, out)
        return out


@loop
def _earlier(codes: Array, times: Array, group: Array, rank: Array, held: Array, out: Array) -> None:
    for at in range(len(codes)):
        g, r = np.uint32(group[at]), np.uint32(rank[at])
        if held[g, r, 0] != times[at]:
            held[g, r, 0], held[g, r, 2] = times[at], held[g, r, 1]
        held[g, r, 1] = codes[at]
        out[at] = held[g, r, 2]
