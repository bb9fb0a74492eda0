"""What an interpreted loop calls for values that are Python objects, as `blockstore.values` makes them."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from retroscope.blockstore.values import Bool, Record, as_set
from retroscope.rql.tree import Expr
from retroscope.workers.evaluate.primitives import divide, real
from retroscope.workers.scan.batch import INFINITY_BITS, WHOLE_ZERO
from retroscope.workers.values import NUMBERS, scaled, unscaled

MOST_BITS = 4096

_NAMES: dict[type, str] = {Bool: "a boolean", int: "a number", float: "a number", str: "text", bytes: "bytes"}
_NAMES |= {tuple: "a list", frozenset: "a set", Record: "a record"}


class Fault(Exception):
    """A type error. It spreads like a third kind of unknown, and fails a query only if it decides the answer."""

    expr: Expr

    def __eq__(self, other: object) -> bool:
        """One type error after another is no change, so it makes no cut."""
        return type(other) is Fault

    def __hash__(self) -> int:
        return 0

    def at(self, expr: Expr) -> Fault:
        self.expr = expr
        return self.with_traceback(None)


def needs(wanted: str, value: Any) -> Fault:
    return Fault(f"found {_NAMES[type(value)]} where {wanted} is needed")


# An operator's `takes` names one of these, which checks its operands and brings them to types that Python can combine.


def numbers(*values: Any) -> Any:
    for value in values:
        if type(value) not in NUMBERS:
            raise needs("a number", value)
    return values if type(values[0]) is type(values[-1]) else [divide(value, 1) for value in values]


def ordered(left: Any, right: Any) -> Any:
    return orderable((left, right))


def sets(left: Any, right: Any) -> Any:
    return frozenset(members_of(left)), frozenset(members_of(right))


def members(collection: Any, *rest: Any) -> Any:
    return members_of(collection), *rest


def value_and_members(value: Any, collection: Any) -> Any:
    return value, members_of(collection)


def members_of(collection: Any) -> Collection[Any]:
    if type(collection) is frozenset:
        return collection
    if type(collection) is not tuple:
        raise needs("a set or a list", collection)
    return [member for member in collection if member is not None] if None in collection else collection


def orderable(values: Collection[Any]) -> Collection[Any]:
    types = set(map(type, values))
    if not (types.issubset(NUMBERS) or types == {str}):
        raise Fault(f"cannot put {' and '.join(sorted({_NAMES[each] for each in types}))} in order")
    return values


def settled_number(number: Any) -> Any:
    return number if number == number else None


def settled_product(product: Any) -> Any:
    if type(product) is int and product.bit_length() > MOST_BITS:
        raise Fault(f"a product is past the limit of {MOST_BITS:,} bits")
    return settled_number(product)


def mixed_as_object(code: int) -> Any:
    return code - WHOLE_ZERO if code > INFINITY_BITS else real(code)


def item(owner: Any, position: Any) -> Any:
    if type(owner) is Record:
        return owner.get(position)
    return owner[position] if type(owner) is tuple and type(position) is int and 0 <= position < len(owner) else None


def set_if_list(value: Any) -> Any:
    return as_set(value) if type(value) is tuple else value


def flatten(collections: Collection[Any]) -> frozenset[Any]:
    return frozenset().union(*map(members_of, collections))


def exact_sum(values: Collection[Any]) -> Any:
    if all(type(value) is int for value in values):
        return sum(values)
    numbers(*values)
    total = sum(scaled(number) for number in values if abs(number) != math.inf)
    return unscaled(total, 1, has_infinity=math.inf in values, has_minus_infinity=-math.inf in values)


def average(values: Collection[Any]) -> float | None:
    total = exact_sum(values)
    return None if total is None or not values else divide(total, len(values))


def kth(values: Collection[Any], k: Any) -> Any:
    ascending = sorted(orderable(values))
    if type(k) is not int:
        raise Fault("the rank in KTH must be a whole number; FLOOR and CEIL give one")
    return ascending[-k] if 1 <= k <= len(ascending) else None
