"""Columns of values that may be NULL, and the operators that work row by row."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from retroscope.blockstore.values import FALSE, TRUE
from retroscope.rql.catalog import Type
from retroscope.workers.batch import MISSING, Array


class Vector(NamedTuple):
    """A constant has no dimensions. Where a row is NULL, its `data` may be anything."""

    data: Array
    valid: Array | None = None  # None if no row is NULL

    def where(self, condition: Array | None) -> Vector:
        return Vector(self.data, both(self.valid, condition))

    def is_true(self) -> Array:
        return self.data if self.valid is None else self.data & self.valid

    def is_false(self) -> Array:
        return Vector(~self.data, self.valid).is_true()

    def is_valid(self) -> Array:
        return np.array(True) if self.valid is None else self.valid

    def take(self, rows: Array) -> Vector:
        def taken(column: Array) -> Array:
            return column.take(rows) if column.ndim else np.full(len(rows), column)

        return Vector(taken(self.data), None if self.valid is None else taken(self.valid))


NULL = Vector(np.array(False), np.array(False))


def both(left: Array | None, right: Array | None) -> Array | None:
    return right if left is None else left if right is None else left & right


def full(column: Array, rows: int) -> Array:
    return column if column.ndim else np.full(rows, column)


def encode(vector: Vector, rows: int) -> Array:
    """Return int64 codes that are equal just when the values are."""
    data = full(vector.data, rows)
    codes = (data + 0.0).view(np.int64) if data.dtype == np.float64 else data.astype(np.int64, copy=False)
    return codes if vector.valid is None else np.where(vector.valid, codes, MISSING)


def decode(codes: Array, kind: Type, *, has_nulls: bool = True) -> Vector:
    """Without `has_nulls`, the caller vouches that there are none."""
    data = codes.view(np.float64) if kind == Type.FLOAT else codes == 1 if kind == Type.BOOL else codes
    return Vector(data, codes != MISSING if has_nulls and codes.min(initial=0) == MISSING else None)


def to_values(vector: Vector, kind: Type, texts: list[str]) -> list[Any]:
    """Return the rows as the general evaluator holds them."""
    data = vector.data if vector.valid is None else vector.data[vector.valid]
    values: list[Any] = data.tolist()
    if kind in (Type.BOOL, Type.TEXT):
        values = list(map(((FALSE, TRUE) if kind == Type.BOOL else texts).__getitem__, values))
    if vector.valid is None:
        return values
    spread = np.empty(len(vector.data), object)
    spread[vector.valid] = np.fromiter(values, object, len(values))
    return list(spread)


def _strict(function: Callable[..., Array]) -> Callable[..., Vector]:
    def apply(*args: Vector) -> Vector:
        data = np.asarray(function(*(arg.data for arg in args)))
        valid = functools.reduce(both, (arg.valid for arg in args))
        if data.dtype == np.float64 and (is_nan := np.isnan(data)).any():
            valid = both(valid, ~is_nan)
        return Vector(data, valid)

    return apply


def _dividing(function: Callable[..., Array]) -> Callable[..., Vector]:
    return lambda left, right: _strict(function)(left, right.where(None if right.data.all() else right.data != 0))


def _rounding(function: Callable[..., Array]) -> Callable[..., Vector]:
    return _strict(lambda data: function(data).astype(np.int64) if data.dtype == np.float64 else data)


def _and(left: Vector, right: Vector) -> Vector:
    known = both(left.valid, right.valid)
    if known is None:
        return Vector(left.data & right.data)
    return Vector(left.is_true() & right.is_true(), known | left.is_false() | right.is_false())


def _or(left: Vector, right: Vector) -> Vector:
    known, data = both(left.valid, right.valid), left.is_true() | right.is_true()
    return Vector(data, None if known is None else known | data)


def _if(condition: Vector, then: Vector, otherwise: Vector) -> Vector:
    chosen = condition.is_true()
    if otherwise is NULL:
        return then.where(chosen)
    data = np.where(chosen, then.data, otherwise.data)
    if then.valid is None and otherwise.valid is None:
        return Vector(data)
    return Vector(data, chosen & then.is_valid() | ~chosen & otherwise.is_valid())


OPERATORS: dict[str, Callable[..., Vector]] = {
    "+": _strict(np.add),
    "-": _strict(np.subtract),
    "*": _strict(np.multiply),
    "/": _dividing(np.true_divide),
    "%": _dividing(np.remainder),
    "neg": _strict(np.negative),
    "abs": _strict(np.absolute),
    "floor": _rounding(np.floor),
    "ceil": _rounding(np.ceil),
    "=": _strict(np.equal),
    "!=": _strict(np.not_equal),
    "<": _strict(np.less),
    "<=": _strict(np.less_equal),
    ">": _strict(np.greater),
    ">=": _strict(np.greater_equal),
    "not": _strict(np.logical_not),
    "and": _and,
    "or": _or,
    "if": _if,
    "holds": lambda condition: Vector(condition.is_true()),
    "isnull": lambda value: Vector(~value.is_valid()),
}
# For two values of types that are never equal.
UNLIKE = {"=": _strict(lambda *_: np.array(False)), "!=": _strict(lambda *_: np.array(True))}
