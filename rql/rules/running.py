"""Rules that keep an aggregate up to date at each write, so that a cut need not visit every member."""

from __future__ import annotations

from retroscope.rql.check.types import Scope, Typer
from retroscope.rql.rules.domains import MEMBER, is_domain, is_local, renamed
from retroscope.rql.rules.quantifiers import conjuncts, may_be_copied
from retroscope.rql.tree import NULL, TEMPORAL, Each, Expr, Op, children, op, uses

_COMMUTATIVE = frozenset({"=", "!=", "+", "*", "or", "union", "intersect"})
_CAN_RUN = frozenset({"count", "exists", "sum", "min", "max", "kth", "cardinality"})


def averages_as_sums(expr: Expr, _: Typer, __: Scope) -> Expr | None:
    """`AVG(g)` becomes `SUM(g) / COUNT(g)`."""
    match expr:
        case Op("avg", (Each() | Op("set") as collection,)) if may_be_copied(collection):
            return Op("/", (Op("sum", (collection,), expr.span), op("count", collection)), expr.span)
    return None


def ages_as_times(expr: Expr, _: Typer, __: Scope) -> Expr | None:
    """`MAX(AGE(v) FOR ...)` becomes `now - MIN(written(v) FOR ...)`, whose elements change only at a write."""

    def written(age: Expr) -> Expr | None:
        match age:
            case Op("age", value):
                return Op("written", value)
            case Op("if", (test, then, otherwise)) if otherwise == NULL:
                return (time := written(then)) and op("if", test, time, NULL)
        return None

    match expr:
        case Op("min" | "max" as name, (Each(member, source, element),)) if time := written(element):
            return op("-", op("now"), Op("max" if name == "min" else "min", (Each(member, source, time),), expr.span))
    return None


def running_pairs(expr: Expr, _: Typer, __: Scope) -> Expr | None:
    """In `EXISTS a, b`, a write tries only the pairs that hold the writer."""
    match expr:
        case Op("exists", (Each(a, first, Op("exists", (Each(b, second, body),))),)):
            if is_domain(first) and is_domain(second) and is_local(body, a, b) and not uses(body, TEMPORAL):
                return Op("running pairs", expr.args, expr.span)
    return None


def is_symmetric(pairs: Each) -> bool:
    """Tell whether the body of `running pairs` is plainly the same with its two members exchanged."""
    (inner,) = children(pairs.element)
    assert isinstance(inner, Each)
    a, b, spare = pairs.name, inner.name, MEMBER * 2
    exchanged = renamed(renamed(renamed(inner.element, a, spare), b, a), spare, b)
    return pairs.source == inner.source and _unordered(inner.element) == _unordered(exchanged)


def _unordered(expr: Expr) -> object:
    match expr:
        case Op("abs", (Op("-", sides),)):
            return "distance", frozenset(map(_unordered, sides))
        case Op("and", _):
            return "and", frozenset(map(_unordered, conjuncts(expr, ("and",))))
        case Op(name, args):
            return name, (frozenset if name in _COMMUTATIVE else tuple)(map(_unordered, args))
    return expr


def running_aggregates(expr: Expr, _: Typer, __: Scope) -> Expr | None:
    """An aggregate over a domain runs if each element depends on its own member alone."""
    match expr:
        case Op(name, (Each(member, source, element), *_)) if name in _CAN_RUN:
            if is_domain(source) and is_local(element, member):
                return Op(f"running {name}", expr.args, expr.span)
    return None
