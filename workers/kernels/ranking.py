"""Running MIN, MAX and KTH, on tournament trees.

A group's tree has its members' codes as leaves in the second half of a row, and the larger of places 2i and 2i + 1 at
place i. `~code` reverses the order of codes, so the same tree finds the least.
"""

from __future__ import annotations

import numpy as np

from retroscope.workers.batch import MISSING, Array
from retroscope.workers.frame import Places
from retroscope.workers.jit import helper, loop

_CACHED_CODES = 1 << 16
_AHEAD = 256


def in_float_order(codes: Array) -> Array:
    """Map the bits of floats to integers in the same order, or back."""
    return np.where((codes < 0) & (codes != MISSING), codes ^ (2**63 - 1), codes)


class Extremes:
    """The greatest and the least in one pass, since most queries that want one want both."""

    def __init__(self) -> None:
        self._trees = np.full((0, 0, 2), MISSING)

    def __call__(self, places: Places, codes: Array) -> Array:
        self._trees = _fitted(self._trees, places.shape)
        out = np.empty((2, len(codes)), np.int64)
        _extremes(codes, places.group, places.rank, places.shape[1], self._trees.reshape(-1), out[0], out[1])
        return out


@loop
def _extremes(codes: Array, group: Array, rank: Array, width: int, trees: Array, most: Array, least: Array) -> None:
    # Unsigned, or each index would first be tested for being negative. A place here is twice the tree's own.
    leaves, size, one, two = np.uint64(2 * width), np.uint64(4 * width), np.uint64(1), np.uint64(2)
    for start in range(0, len(codes), _AHEAD):
        stretch = range(np.uint64(start), np.uint64(min(start + _AHEAD, len(codes))))
        if len(trees) > _CACHED_CODES:
            # Touch the next trees in a loop so short that the processor fetches them all at once.
            for at in stretch:
                tree = np.uint64(group[at]) * size
                most[at] = trees[tree + two] + trees[tree + leaves + two * np.uint64(rank[at])]
        for at in stretch:
            tree, place, high = np.uint64(group[at]) * size, leaves + two * np.uint64(rank[at]), codes[at]
            low = high if high == MISSING else ~high
            while place > two:
                trees[tree + place], trees[tree + place + one] = high, low
                sibling = tree + (place ^ two)
                high, low, place = max(high, trees[sibling]), max(low, trees[sibling + one]), place >> two << one
            trees[tree + two], trees[tree + two + one] = high, low
            most[at], least[at] = high, low if low == MISSING else ~low


class Kth:
    """The k largest codes are in one tree, which knows its least, and the rest in another."""

    def __init__(self) -> None:
        self._top = self._rest = np.full((0, 0), MISSING)
        self._sizes = np.zeros(0, np.int64)  # of the top

    def __call__(self, places: Places, codes: Array, ks: Array) -> Array:
        self._top, self._rest = _fitted(self._top, places.shape), _fitted(self._rest, places.shape)
        if len(self._sizes) < places.shape[0]:
            self._sizes = (self._top[:, places.shape[1] :] != MISSING).sum(axis=1)
        out = np.empty(len(codes), np.int64)
        _kth(codes, ks, places.group, places.rank, self._top, self._rest, self._sizes, out)
        return out


@loop
def _kth(codes: Array, ks: Array, group: Array, rank: Array, top: Array, rest: Array, sizes: Array, out: Array) -> None:
    width = top.shape[1] // 2
    for at in range(len(codes)):
        g, r, code, k = group[at], rank[at], codes[at], ks[at]
        was_in_top = top[g, width + r] != MISSING
        # The code to beat. For an empty top it is the largest integer, which no code is.
        is_in_top = code > (rest[g, 1] if was_in_top else ~top[g, 1])
        if is_in_top or was_in_top:
            _put(top, g, r, ~code if is_in_top else MISSING)
        if not (is_in_top and was_in_top):
            _put(rest, g, r, MISSING if is_in_top else code)
        size = sizes[g] + int(is_in_top) - int(was_in_top)
        while size < k and rest[g, 1] != MISSING:
            _move(rest, top, g)
            size += 1
        while size > k > 0:
            _move(top, rest, g)
            size -= 1
        sizes[g] = size
        out[at] = ~top[g, 1] if size == k > 0 else MISSING


@helper
def _put(trees: Array, group: int, rank: int, code: int) -> None:
    g, place, one = np.uint64(group), np.uint64(trees.shape[1] // 2 + rank), np.uint64(1)
    trees[g, place] = code
    while place > one:
        code = max(code, trees[g, place ^ one])
        place >>= one
        trees[g, place] = code


@helper
def _move(source: Array, target: Array, g: int) -> None:
    width, best, place = source.shape[1] // 2, source[g, 1], 1
    while place < width:
        place = 2 * place + int(source[g, 2 * place] != best)
    _put(source, g, place - width, MISSING)
    _put(target, g, place - width, ~best)


def _fitted(trees: Array, shape: tuple[int, int]) -> Array:
    groups, width = shape
    if trees.shape[:2] == (groups, 2 * width):
        return trees
    larger = np.full((groups, 2 * width, *trees.shape[2:]), MISSING)
    old = larger[: len(trees)]
    old[:, width : width + trees.shape[1] // 2] = trees[:, trees.shape[1] // 2 :]
    while width > 1:
        old[:, width // 2 : width] = np.maximum(old[:, width : 2 * width : 2], old[:, width + 1 : 2 * width : 2])
        width //= 2
    return larger
