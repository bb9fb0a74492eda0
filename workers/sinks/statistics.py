"""The least, the greatest and the exact total of an item's values in each of many pieces."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from retroscope.workers.evaluate.evaluator import Codes
from retroscope.workers.evaluate.source import FLOATS
from retroscope.workers.scan.batch import MISSING, Array
from retroscope.workers.sinks.pages import Failure, Statistic
from retroscope.workers.values import NUMBERS, SCALE_BITS, scaled


class Vector(NamedTuple):
    """Numbers that may be NULL. Where one is, its `data` may be anything."""

    data: Array
    valid: Array | None = None  # None if none is NULL


def vector_of(values: Codes) -> Vector:
    codes = values.codes
    data = codes.view(np.float64) if values.kind in FLOATS else codes
    return Vector(data, codes != MISSING if codes.min(initial=0) == MISSING else None)


def of_column(values: Vector, pieces: Array, count: int, *, with_totals: bool) -> list[Statistic]:
    """`pieces` says which of the `count` pieces each value is in."""
    data = values.data
    if values.valid is not None:
        data, pieces = data[values.valid], pieces[values.valid]
    if not len(data):
        return [Statistic() for _ in range(count)]
    low, high = np.full(count, data.max()), np.full(count, data.min())
    if count > 1:
        np.minimum.at(low, pieces, data)
        np.maximum.at(high, pieces, data)
    else:
        low, high = high, low
    totals = _scaled_totals(data, pieces, count).tolist() if with_totals else [0] * count
    columns = zip(np.bincount(pieces, minlength=count).tolist(), low.tolist(), high.tolist(), totals, strict=True)
    return [Statistic(*each) if each[0] else Statistic() for each in columns]


def add_value(statistic: Statistic, value: Any) -> None:
    if type(value) in NUMBERS:
        statistic.absorb(Statistic(1, value, value, 0 if abs(value) == math.inf else scaled(value)))
    elif type(value) is Failure:
        statistic.absorb(Statistic(failure=value))
    elif value is not None:
        statistic.has_others = True


def _scaled_totals(data: Array, pieces: Array, count: int) -> Array:
    totals = np.zeros(count, object)
    for integers, where, exponent in _as_integers(data, pieces):
        # In halves, whose sums cannot overflow.
        for half, shift in ((integers >> 32, 32), (integers & 0xFFFFFFFF, 0)):
            sums = np.zeros(count, np.int64)
            np.add.at(sums, where, half)
            totals += sums.astype(object) << (SCALE_BITS + exponent + shift)
    return totals


def _as_integers(data: Array, pieces: Array) -> Iterable[tuple[Array, Array, int]]:
    """Yield the finite numbers as int64s times a power of two, in as few groups as that takes."""
    if data.dtype != np.float64:
        yield data, pieces, 0
        return
    fractions, exponents = np.frexp(np.where(np.isfinite(data), data, 0))
    exponents = exponents.astype(np.int64) - 53
    integers, bands = (fractions * 2.0**53).astype(np.int64) << (exponents & 7), exponents & ~7
    for band in np.unique(bands).tolist():
        yield integers[bands == band], pieces[bands == band], band
