"""The distinct values that an item took and the weight of each, from which its percentiles are exact."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from retroscope.rql.errors import QueryError
from retroscope.workers.scan.batch import Array

MOST_VALUES = 20_000_000
_LEAST_TO_MERGE = 1 << 12
_COST_OF_A_PART = 16  # in values


class Spread:
    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array]] = []
        self._loose: dict[Any, int] = {}
        self._merged = 0  # how large it was when last merged
        self.size = 0

    @classmethod
    def of(cls, values: Array, weights: Array) -> Spread:
        spread = cls()
        spread._parts, spread.size = [(values, weights)], len(values) + _COST_OF_A_PART
        return spread

    def add(self, value: Any, weight: int) -> None:
        self._loose[value] = self._loose.get(value, 0) + weight
        self._grow(1)

    def absorb(self, other: Spread) -> None:
        self._parts += other._parts
        for value, weight in other._loose.items():
            self._loose[value] = self._loose.get(value, 0) + weight
        self._grow(other.size)

    def percentiles(self, percents: Sequence[Decimal]) -> list[Any]:
        values, weights = self.merged()
        reached = np.cumsum(weights)
        needed = [math.ceil(Fraction(percent) * int(reached[-1]) / 100) for percent in percents]
        found: list[Any] = values[np.searchsorted(reached, needed)].tolist()
        return found

    def merged(self) -> tuple[Array, Array]:
        """Return the distinct values in order, and their weights."""
        parts = [*self._parts, *[(exactly(list(self._loose)), np.array([*self._loose.values()]))] * bool(self._loose)]
        is_mixed = len({values.dtype for values, _ in parts}) > 1
        values = np.concatenate([values.astype(object) if is_mixed else values for values, _ in parts])
        order = np.argsort(values, kind="stable")  # which takes each part, already in order, as one run
        values, weights = values[order], np.concatenate([weights for _, weights in parts])[order]
        firsts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        if len(firsts) > MOST_VALUES:
            raise QueryError(
                f"a percentile has more than the limit of {MOST_VALUES:,} distinct values behind it; "
                "round the item with FLOOR, or use SUMMARY EVERY"
            )
        self._parts, self._loose = [(values[firsts], np.add.reduceat(weights, firsts))], {}
        self._merged = self.size = len(firsts)
        return self._parts[0]

    def _grow(self, by: int) -> None:
        self.size += by
        if self.size > 2 * self._merged + _LEAST_TO_MERGE:
            self.merged()


def exactly(numbers: list[Any]) -> Array:
    """Return an array of machine words, unless one of the numbers would lose something there."""
    types = set(map(type, numbers))
    fits = types == {float} or (types == {int} and max(map(abs, numbers)) < 2**63)
    return np.array(numbers, None if fits else object)


def spreads_of(values: Array, weights: Array, pieces: Array, count: int) -> list[Spread | None]:
    """`pieces` says which of the `count` pieces each value is in. No weight is 0."""
    if not len(values):
        return [None] * count
    low = values.min()
    if values.dtype == np.int64 and (width := int(values.max()) - int(low) + 1) * count <= 4 * len(values):
        totals = np.zeros(width * count, np.int64)
        np.add.at(totals, pieces * width + (values - low), weights)
        places = np.flatnonzero(totals)
        values, weights, pieces = places % width + low, totals[places], places // width
    else:
        order = np.argsort(values)
        order = order[np.argsort(pieces[order], kind="stable")] if count > 1 else order
        values, weights, pieces = values[order], weights[order], pieces[order]
    borders = itertools.pairwise(np.searchsorted(pieces, np.arange(count + 1)).tolist())
    return [Spread.of(values[a:b].copy(), weights[a:b].copy()) if a < b else None for a, b in borders]
