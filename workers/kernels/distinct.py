"""Running CARDINALITY. Members are chained by the hash of their value, so memory does not grow with past values."""

from __future__ import annotations

import numpy as np

from retroscope.workers.batch import MISSING, Array
from retroscope.workers.frame import Places
from retroscope.workers.jit import helper, loop

_END = -1
_BEFORE, _AFTER = 0, 1
_MIXER = 0x5851F42D4C957F2D


class Distinct:
    def __init__(self, columns: int) -> None:
        self._allocate((0, 0), columns)

    def __call__(self, places: Places, codes: Array, settles: Array) -> Array:
        """`codes` has a row for each event, which is NULL if its first code is. Only events that `settles` count."""
        if self._held.shape[:2] != places.shape:
            old = self._held
            self._allocate(places.shape, old.shape[2])
            group, rank = (axis.astype(np.int32) for axis in np.nonzero(old[:, :, 0] != MISSING))
            self(Places(group, rank, places.shape), old[group, rank], np.ones(len(group), np.bool_))
        out = np.empty(len(codes), np.int64)
        _distinct(codes, settles, places.group, places.rank, self._held, self._heads, self._links, self._counts, out)
        return out

    def _allocate(self, shape: tuple[int, int], columns: int) -> None:
        groups, width = shape
        self._held = np.full((groups, width, columns), MISSING)
        self._heads = np.full((groups, 4 * width), _END, np.int32)
        self._links = np.full((groups, width, 2), _END, np.int32)
        self._counts = np.zeros(groups, np.int64)


@loop
def _distinct(
    codes: Array,
    settles: Array,
    group: Array,
    rank: Array,
    held: Array,
    heads: Array,
    links: Array,
    counts: Array,
    out: Array,
) -> None:
    for at in range(len(codes)):
        g, r = group[at], rank[at]
        differs = 0
        for column in range(codes.shape[1] if codes[at, 0] != MISSING else 1):
            differs |= int(held[g, r, column] != codes[at, column])
        if not (differs and settles[at]):
            out[at] = counts[g]
            continue
        if held[g, r, 0] != MISSING:
            bucket = _hash(held, g, r) & (heads.shape[1] - 1)
            before, after = links[g, r, _BEFORE], links[g, r, _AFTER]
            if before == _END:
                heads[g, bucket] = after
            else:
                links[g, before, _AFTER] = after
            if after != _END:
                links[g, after, _BEFORE] = before
            counts[g] -= _is_absent(held, links, g, r, heads[g, bucket])
        held[g, r, 0] = codes[at, 0]
        if codes[at, 0] != MISSING:
            for column in range(1, codes.shape[1]):
                held[g, r, column] = codes[at, column]
            bucket = _hash(held, g, r) & (heads.shape[1] - 1)
            first = heads[g, bucket]
            counts[g] += _is_absent(held, links, g, r, first)
            links[g, r, _BEFORE], links[g, r, _AFTER] = _END, first
            if first != _END:
                links[g, first, _BEFORE] = r
            heads[g, bucket] = r
        out[at] = counts[g]


@helper
def _hash(held: Array, g: int, r: int) -> int:
    mixed = np.int64(0)
    for column in range(held.shape[2]):
        code = held[g, r, column]
        mixed = (mixed ^ code ^ (code >> 32)) * _MIXER
    return int(mixed >> 32)


@helper
def _is_absent(held: Array, links: Array, g: int, r: int, other: int) -> int:
    """Return 1 if no member of the chain from `other` has the value of member `r`."""
    absent = 1
    while other != _END and absent:
        absent = 0
        for column in range(held.shape[2]):
            absent |= int(held[g, other, column] != held[g, r, column])
        other = links[g, other, _AFTER]
    return absent
