"""The least, the greatest and the exact weighted total of an item's values in each of many pieces."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from retroscope.rql.physical import Plan
from retroscope.workers.evaluate.evaluator import Codes, Values
from retroscope.workers.evaluate.objects import Fault
from retroscope.workers.evaluate.search import failure_of
from retroscope.workers.evaluate.source import FLOATS
from retroscope.workers.scan.batch import MISSING, Array
from retroscope.workers.sinks.pages import Statistic
from retroscope.workers.sinks.spreads import spreads_of
from retroscope.workers.values import NUMBERS, SCALE_BITS


class Weights(NamedTuple):
    each: Array
    with_spread: bool


class Vector(NamedTuple):
    """Numbers that may be NULL. Where one is, its `data` may be anything."""

    data: Array
    valid: Array | None = None  # None if none is NULL


def vector_of(values: Codes) -> Vector:
    codes = values.codes
    data = codes.view(np.float64) if values.kind in FLOATS else codes
    return Vector(data, codes != MISSING if codes.min(initial=0) == MISSING else None)


def measured(
    plan: Plan, items: Sequence[Values], times: Array, events: Array, pieces: Array, count: int, weights: Weights | None
) -> list[tuple[Statistic, ...]]:
    """Return, for each of `count` pieces, a statistic for each item. `pieces` says which one each event is in."""
    columns = []
    for output, values in zip(plan.numbers, items, strict=False):
        if isinstance(values, Codes):
            columns.append(_of_column(vector_of(values), pieces, count, weights))
            continue
        columns.append(column := [Statistic() for _ in range(count)])
        for at, (value, piece) in enumerate(zip(values, pieces.tolist(), strict=True)):
            if type(value) in NUMBERS:
                column[piece].absorb(Statistic(1, value, value))
                if weights:
                    column[piece].weigh(value, int(weights.each[at]), with_spread=weights.with_spread)
            elif type(value) is Fault:
                column[piece].absorb(Statistic(failure=failure_of(value, output.expr, int(times[events[at]]))))
            elif value is not None:
                column[piece].has_others = True
    return list(zip(*columns, strict=True)) if columns else [()] * count


def _of_column(values: Vector, pieces: Array, count: int, weights: Weights | None) -> list[Statistic]:
    taken = slice(None) if values.valid is None else values.valid
    data, pieces = values.data[taken], pieces[taken]
    if not len(data):
        return [Statistic() for _ in range(count)]
    low, high = np.full(count, data.max()), np.full(count, data.min())
    if count > 1:
        np.minimum.at(low, pieces, data)
        np.maximum.at(high, pieces, data)
    else:
        low, high = high, low
    sizes = np.bincount(pieces, minlength=count).tolist() if count > 1 else [len(data)]
    columns = zip(sizes, low.tolist(), high.tolist(), strict=True)
    statistics = [Statistic(*each) if each[0] else Statistic() for each in columns]
    if weights:
        _weigh(statistics, data, pieces, weights._replace(each=weights.each[taken]))
    return statistics


def _weigh(statistics: list[Statistic], data: Array, pieces: Array, weights: Weights) -> None:
    count, each = len(statistics), weights.each
    totals = _scaled_totals(data, each, pieces, count)
    for statistic, weight, total in zip(statistics, _sums(each, pieces, count).tolist(), totals.tolist(), strict=True):
        statistic.weight, statistic.total = weight, total
    if data.dtype == np.float64:
        for piece in np.unique(pieces[(data == np.inf) & (each > 0)]).tolist():
            statistics[piece].has_infinity = True
        for piece in np.unique(pieces[(data == -np.inf) & (each > 0)]).tolist():
            statistics[piece].has_minus_infinity = True
    if weights.with_spread:
        spreads = spreads_of(data[each > 0], each[each > 0], pieces[each > 0], count)
        for statistic, spread in zip(statistics, spreads, strict=True):
            statistic.spread = spread


def _sums(integers: Array, pieces: Array, count: int) -> Array:
    if count == 1:
        return np.array([integers.sum()])
    sums = np.zeros(count, np.int64)
    np.add.at(sums, pieces, integers)
    return sums


def _scaled_totals(data: Array, weights: Array, pieces: Array, count: int) -> Array:
    """Both factors are cut into limbs so short that no sum of products can overflow."""
    totals = np.zeros(count, object)
    for integers, taken, exponent in _as_integers(data):
        for weight_limb, weight_shift in _limbs(weights[taken], 32):
            for limb, shift in _limbs(integers, 62 - int(weight_limb.sum()).bit_length()):
                sums = _sums(limb * weight_limb, pieces[taken], count)
                totals += sums.astype(object) << (SCALE_BITS + exponent + weight_shift + shift)
    return totals


def _limbs(integers: Array, bits: int) -> Iterable[tuple[Array, int]]:
    """Yield the parts and their shifts. Only the last has a sign."""
    *lower, last = range(0, max(int(integers.max()), -int(integers.min()), 1).bit_length(), bits)
    yield from ((integers >> shift & (1 << bits) - 1, shift) for shift in lower)
    yield integers >> last if last else integers, last


def _as_integers(data: Array) -> Iterable[tuple[Array, Array | slice, int]]:
    """Yield the finite numbers as int64s times a power of two, in as few groups as that takes."""
    if data.dtype != np.float64:
        yield data, slice(None), 0
        return
    fractions, exponents = np.frexp(np.where(np.isfinite(data), data, 0))
    exponents = exponents.astype(np.int64) - 53
    integers, bands = (fractions * 2.0**53).astype(np.int64) << (exponents & 7), exponents & ~7
    for band in np.unique(bands).tolist():
        yield integers[bands == band], bands == band, band
