"""PREV, ONCE and SINCE over columns that have a row for each cut."""

from __future__ import annotations

import numpy as np

from retroscope.workers.batch import MISSING, Array, grown
from retroscope.workers.frame import Frame
from retroscope.workers.jit import loop


class Previous:
    def __init__(self) -> None:
        self._held = np.full(1, MISSING)

    def __call__(self, frame: Frame, codes: Array) -> Array:
        self._held = grown(self._held, frame.by_node.shape[:1], MISSING)
        out = np.empty(len(codes), np.int64)
        _previous(codes, frame.groups, self._held, out)
        return out


@loop
def _previous(codes: Array, groups: Array, held: Array, out: Array) -> None:
    for at in range(len(codes)):
        out[at] = held[groups[at]]
        held[groups[at]] = codes[at]


class Since:
    def __init__(self) -> None:
        self._held = np.zeros(1, np.bool_)

    def __call__(self, frame: Frame, keeps: Array, starts: Array) -> Array:
        self._held = grown(self._held, frame.by_node.shape[:1])
        out = np.empty(len(keeps), np.bool_)
        _since(keeps, starts, frame.groups, self._held, out)
        return out


@loop
def _since(keeps: Array, starts: Array, groups: Array, held: Array, out: Array) -> None:
    for at in range(len(keeps)):
        out[at] = held[groups[at]] = starts[at] | (keeps[at] & held[groups[at]])


class Within:
    """ONCE with a window."""

    def __init__(self, window_ns: int) -> None:
        self._window_ns = window_ns
        self._held = np.full((1, 2), MISSING)  # whether the last cut was true, and when the last true one ended

    def __call__(self, frame: Frame, truths: Array) -> Array:
        self._held = grown(self._held, frame.by_node.shape[:1], MISSING)
        out = np.empty(len(truths), np.bool_)
        _within(truths, frame.times, frame.groups, self._window_ns, self._held, out)
        return out


@loop
def _within(truths: Array, times: Array, groups: Array, window_ns: int, held: Array, out: Array) -> None:
    for at in range(len(truths)):
        g = groups[at]
        ended = held[g, 1] = times[at] if held[g, 0] == 1 else held[g, 1]
        held[g, 0] = truths[at]
        out[at] = truths[at] | (ended > max(times[at], MISSING + window_ns) - window_ns)
