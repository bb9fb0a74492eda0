"""The operators that need only their arguments' values. Each takes the expression, to blame, and values not NULL."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from typing import Any

from retroscope.blockstore.values import FALSE, TRUE, Bool, Record, as_set
from retroscope.rql.tree import Expr
from retroscope.workers.general.faults import Fault, needs, unordered
from retroscope.workers.values import NUMBERS, divide, scaled, unscaled

Operator = Callable[..., Any]

MOST_BITS = 4096


def _arithmetic(function: Operator, on_integers: Operator | None = None) -> Operator:
    exact = on_integers or function

    def apply(expr: Expr, left: Any, right: Any) -> Any:
        try:
            if type(left) is int and type(right) is int:
                return exact(left, right)
            result = function(_float(expr, left), _float(expr, right))
        except ZeroDivisionError:
            return None
        return result if result == result else None

    return apply


_multiply = _arithmetic(operator.mul)


def _product(expr: Expr, left: Any, right: Any) -> Any:
    product = _multiply(expr, left, right)
    if type(product) is int and product.bit_length() > MOST_BITS:
        raise Fault(f"a product is past the limit of {MOST_BITS:,} bits", expr)
    return product


def _float(expr: Expr, value: Any) -> float:
    return value if type(_number(expr, value)) is float else divide(value, 1)


def _number(expr: Expr, value: Any) -> Any:
    if type(value) not in NUMBERS:
        raise needs(expr, "a number", value)
    return value


def _rounding(function: Operator) -> Operator:
    return lambda expr, value: value if abs(_number(expr, value)) == math.inf else function(value)


def _ordering(function: Operator) -> Operator:
    def apply(expr: Expr, left: Any, right: Any) -> Bool:
        if (type(left) in NUMBERS and type(right) in NUMBERS) or (type(left) is str and type(right) is str):
            return TRUE if function(left, right) else FALSE
        raise unordered(expr, left, right)

    return apply


def _not(expr: Expr, value: Any) -> Bool:
    if type(value) is not Bool:
        raise needs(expr, "a condition", value)
    return FALSE if value is TRUE else TRUE


def _item(_: Expr, owner: Any, position: Any) -> Any:
    if type(owner) is Record:
        return owner.get(position)
    return owner[position] if type(owner) is tuple and type(position) is int and 0 <= position < len(owner) else None


def members(expr: Expr, collection: Any) -> Collection[Any]:
    if type(collection) is frozenset:
        return collection
    if type(collection) is not tuple:
        raise needs(expr, "a set or a list", collection)
    return [member for member in collection if member is not None] if None in collection else collection


def _on_sets(function: Operator) -> Operator:
    def apply(expr: Expr, left: Any, right: Any) -> Any:
        if type(left) is frozenset is type(right):
            return function(left, right)
        return function(frozenset(members(expr, left)), frozenset(members(expr, right)))

    return apply


def _sum(expr: Expr, collection: Any) -> Any:
    numbers = [_number(expr, member) for member in members(expr, collection)]
    if float not in set(map(type, numbers)):
        return sum(numbers)
    total = sum(scaled(number) for number in numbers if abs(number) != math.inf)
    return unscaled(total, 1, has_infinity=math.inf in numbers, has_minus_infinity=-math.inf in numbers)


def _average(expr: Expr, collection: Any) -> Any:
    total = _sum(expr, collection)
    return None if total is None else OPERATORS["/"](expr, total, len(members(expr, collection)))


def _orderable(expr: Expr, collection: Any) -> Collection[Any]:
    found = members(expr, collection)
    types = set(map(type, found))
    if not (types <= set(NUMBERS) or types == {str}):
        raise unordered(expr, *found)
    return found


def whole_rank(expr: Expr, k: Any) -> int:
    if type(k) is not int:
        raise Fault("the rank in KTH must be a whole number; FLOOR and CEIL give one", expr)
    return k


def _kth(expr: Expr, collection: Any, k: Any) -> Any:
    ascending = sorted(_orderable(expr, collection))
    return ascending[-k] if 1 <= whole_rank(expr, k) <= len(ascending) else None


def _flatten(expr: Expr, collection: Any) -> frozenset[Any]:
    return frozenset().union(*(members(expr, member) for member in members(expr, collection)))


OPERATORS: dict[str, Operator] = {
    "neg": lambda expr, value: -_number(expr, value),
    "abs": lambda expr, value: abs(_number(expr, value)),
    "floor": _rounding(math.floor),
    "ceil": _rounding(math.ceil),
    "not": _not,
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _product,
    "/": _arithmetic(operator.truediv, divide),
    "%": _arithmetic(operator.mod),
    "=": lambda _, left, right: TRUE if left == right else FALSE,
    "!=": lambda _, left, right: FALSE if left == right else TRUE,
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "item": _item,
    "tuple": lambda _, *values: values,
    "asset": lambda _, value: as_set(value) if type(value) is tuple else value,
    "collect": lambda expr, value: frozenset(members(expr, value)),
    "flatten": _flatten,
    "count": lambda expr, value: len(value if type(value) is frozenset else members(expr, value)),
    "cardinality": lambda expr, value: len(value if type(value) is frozenset else set(members(expr, value))),
    "sum": _sum,
    "avg": _average,
    "min": lambda expr, value: min(_orderable(expr, value), default=None),
    "max": lambda expr, value: max(_orderable(expr, value), default=None),
    "kth": _kth,
    "union": _on_sets(operator.or_),
    "intersect": _on_sets(operator.and_),
    "except": _on_sets(operator.sub),
    "subset": _on_sets(lambda left, right: TRUE if left <= right else FALSE),
    "propersubset": _on_sets(lambda left, right: TRUE if left < right else FALSE),
    "in": lambda expr, value, collection: TRUE if value in members(expr, collection) else FALSE,
}
