"""Where AGE may stand. An age grows at every nanosecond, so a condition on one needs a fixed bound."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from retroscope.rql.errors import QueryError
from retroscope.rql.tree import INFINITE_NS, NULL, TEMPORAL, Const, Each, Expr, Op, map_children

_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ARITHMETIC: dict[str, Callable[..., float]] = {
    "neg": operator.neg,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_ADVICE = (
    "an age, or the MIN or MAX of ages, can only be compared with a constant, "
    "as in AGE(x[n]) > 2s or MAX(AGE(v) FOR v IN x) > 2s"
)


def with_age_bounds(expr: Expr, text: str, *, is_shown: bool) -> Expr:
    """Turn each `age` that is compared with a constant into `aged`. Any other may stand only where it `is_shown`."""

    def checked(part: Expr, place: str | None) -> Expr:
        match part:
            case Op("age") if place:
                raise QueryError(f"{place}, {_ADVICE}", text, part.span)
            case Op(name, sides) if name in _MIRRORED:
                for side, order in enumerate((name, _MIRRORED[name])):
                    limit = _constant(sides[1 - side])
                    if limit is not None and (aged := _aged(sides[side], _bounds(order, limit))):
                        part = Op(name, (sides[0], aged) if side else (aged, sides[1]), part.span)
            case Op(name) if name in TEMPORAL:
                place = "inside a look-back"
        return map_children(part, lambda child: checked(child, place))

    return checked(expr, None if is_shown else "in WHEN")


def _aged(expr: Expr, bounds: tuple[Const, ...]) -> Expr | None:
    """Return None unless `expr` is an age, or the least or greatest of some."""
    match expr:
        case Op("age", (value,)):
            return Op("aged", (value, *bounds), expr.span)
        case Op("if", (test, age, otherwise)) if otherwise == NULL:
            return (inner := _aged(age, bounds)) and Op("if", (test, inner, NULL), expr.span)
        case Op("min" | "max", (Each() | Op("set" | "collect") as ages,)):
            return (inner := _all_aged(ages, bounds)) and Op(expr.name, (inner,), expr.span)
    return None


def _all_aged(ages: Expr, bounds: tuple[Const, ...]) -> Expr | None:
    if isinstance(ages, Each):
        return (element := _aged(ages.element, bounds)) and Each(ages.name, ages.source, element)
    if not isinstance(ages, Op):
        return None
    members = [(_all_aged if ages.name == "collect" else _aged)(member, bounds) for member in ages.args]
    return Op(ages.name, tuple(filter(None, members)), ages.span) if members and all(members) else None


def _bounds(order: str, limit: float) -> tuple[Const, ...]:
    """Return the ages at which `age <order> limit` differs from what it was a nanosecond before."""
    if not 0 <= limit < INFINITE_NS - 1:
        return ()
    reached, passed = math.ceil(limit), math.floor(limit) + 1
    ages = [reached] if order in ("<", ">=") else [passed] if order in (">", "<=") else [reached, passed]
    return () if len(set(ages)) < len(ages) else tuple(Const(age) for age in ages if age)


def _constant(expr: Expr) -> float | None:
    match expr:
        case Const(int() | float() as number) if not isinstance(number, bool):
            return number
        case Op(name, args) if name in _ARITHMETIC:
            numbers = [number for number in map(_constant, args) if number is not None and abs(number) < 2**64]
            if len(numbers) == len(args) and (name != "/" or numbers[1]):
                return _ARITHMETIC[name](*numbers)
    return None
