"""Rules that restate quantifiers as aggregates, each of which reads one member at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import reduce

from retroscope.rql.check.types import EXACT_IN_FLOAT, NUMBER, Scope, Typer
from retroscope.rql.operators import ORDERINGS
from retroscope.rql.rules.domains import is_domain, is_local, renamed
from retroscope.rql.tree import NULL, Bound, Const, Each, Expr, Op, free_names, op, walk

_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MOST_PARTS_TO_COPY = 300


def may_be_copied(expr: Expr) -> bool:
    """A rule that writes a part twice would double a nest of them at each level, so it leaves large ones alone."""
    return sum(1 for _ in walk(expr)) <= _MOST_PARTS_TO_COPY


def _quantified(expr: Expr, typer: Typer, scope: Scope) -> Each | None:
    """Return the generator of an EXISTS over a domain, if it cannot be a type error."""
    match expr:
        case Op("exists", (Each() as each,)) if is_domain(each.source) and not typer.facts(expr, scope).may_fault:
            return each
    return None


def negations_inward(expr: Expr, typer: Typer, scope: Scope) -> Expr | None:
    """In a quantifier's body, `NOT (a < b OR p)` becomes `a >= b AND NOT p`."""
    each = _quantified(expr, typer, scope)
    return each and op("exists", Each(each.name, each.source, pushed_inward(each.element)))


def pushed_inward(condition: Expr, negated: bool = False) -> Expr:
    match condition:
        case Op("not", (inner,)):
            return pushed_inward(inner, not negated)
        case Op("and" | "or" as name, args):
            name = {"and": "or", "or": "and"}[name] if negated else name
            return Op(name, tuple(pushed_inward(arg, negated) for arg in args))
        case Op(name, args) if negated and name in _OPPOSITE:
            return Op(_OPPOSITE[name], args, condition.span)
    return op("not", condition) if negated else condition


def agreeing_pairs_as_counts(expr: Expr, typer: Typer, scope: Scope) -> Expr | None:
    """Two members that agree on some things and differ in one exist if that one adds to the distinct tuples.

    So there are two leaders in one term if there are more leaders than distinct terms among the leaders.
    """
    match _quantified(expr, typer, scope):
        case Each(a, source, Op("exists", (Each(b, second, body),))) if second == source and is_local(body, a, b):
            parts = list(conjuncts(body))
        case _:
            return None
    tests = [part for part in parts if b not in free_names(part)]
    if {renamed(test, a, b) for test in tests} != {part for part in parts if a not in free_names(part)}:
        return None
    agree: list[Expr] = []
    differ: list[Expr] = []
    for part in parts:
        if free_names(part) == {a, b}:
            if (compared := _compared_with_twin(part, a, b)) is None or compared[0] in ("<=", ">="):
                return None
            (agree if compared[0] == "=" else differ).append(compared[1])
    if len(differ) > 1 and Bound(a) in differ:
        differ.remove(Bound(a))  # members that differ in something else are two anyway
    if len(differ) != 1:
        return None

    def of_tested(name: str, values: list[Expr], *more_tests: Expr) -> Expr:
        tested = [*(only_if([*tests, *more_tests], value) for value in values[:1]), *values[1:]]
        return op(name, Each(a, source, tested[0] if len(tested) == 1 else op("tuple", *tested)))

    if differ == [Bound(a)]:
        finer, coarser = of_tested("count", agree or differ), of_tested("cardinality", agree)
    else:
        finer = of_tested("cardinality", agree + differ)
        coarser = of_tested("cardinality", agree, op("not", op("isnull", differ[0])))
    return op(">", finer, coarser if agree else Const(1))


def _compared_with_twin(condition: Expr, a: str, b: str) -> tuple[str, Expr] | None:
    """For `f(a) OP f(b)`, either way round, return OP and f(a)."""
    if isinstance(condition, Op) and condition.name in _MIRRORED:
        for this, that in (condition.args, condition.args[::-1]):
            if free_names(this) == {a} and renamed(this, a, b) == that:
                return condition.name, this
    return None


def drop_idle_inequality(expr: Expr, typer: Typer, scope: Scope) -> Expr | None:
    """Drop `a != b` where another condition, such as `x[a] < x[b]`, already fails for a member and itself."""
    match _quantified(expr, typer, scope):
        case Each(a, first, Op("exists", (Each(b, second, body),))) if is_domain(second):
            idle = (op("!=", Bound(a), Bound(b)), op("!=", Bound(b), Bound(a)))
            rest = [part for part in conjuncts(body) if part not in idle]
            if len(rest) < len(list(conjuncts(body))) and any(never_true(renamed(part, b, a)) for part in rest):
                return op("exists", Each(a, first, op("exists", Each(b, second, all_of(rest)))))
    return None


def never_true(condition: Expr) -> bool:
    match condition:
        case Op("<" | ">" | "!=", (left, right)) if left == right:
            return True
        case Op(
            ">" | ">=" as order, (Op("-", (x, y)) | Op("abs", (Op("-", (x, y)),)), Const(int() | float() as least))
        ):
            return x == y and (least > 0 or (least == 0 and order == ">"))
    return False


def quantifiers_as_aggregates(expr: Expr, typer: Typer, scope: Scope) -> Expr | None:
    """`EXISTS a, b IN x : (a - b >= 2)` becomes `MAX(x) - MIN(x) >= 2`, one name at a time from the inside."""
    each = _quantified(expr, typer, scope)
    if each is None or is_local(each.element, each.name):
        return None
    return _eliminate(each.name, each.source, each.element, typer, typer.inside(each, scope))


def _eliminate(name: str, domain: Expr, body: Expr, typer: Typer, scope: Scope) -> Expr | None:
    """Restate EXISTS so that nothing under its name reads another member, or return None."""
    parts = list(conjuncts(body))
    outer = [op("holds", part) for part in parts if name not in free_names(part)]
    tests = [part for part in parts if name in free_names(part) and is_local(part, name)]
    mixed = [part for part in parts if name in free_names(part) and not is_local(part, name)]
    found: Expr | None = None
    if not mixed:
        found = op("exists", Each(name, domain, all_of(tests)))
    elif len(mixed) == 1 and (cases := cases_of(mixed[0], typer, scope)):
        if may_be_copied(body):
            left, right = (_eliminate(name, domain, all_of([*tests, case]), typer, scope) for case in cases)
            found = op("or", left, right) if left and right else None
    elif len(mixed) == 1:

        def best(value: Expr, upward: bool) -> Expr:
            return op("max" if upward else "min", Each(name, domain, only_if(tests, value)))

        found = at_best(mixed[0], name, typer, scope, best)
    return all_of([*outer, found]) if found else None


def cases_of(condition: Expr, typer: Typer, scope: Scope) -> tuple[Expr, Expr] | None:
    """Split a condition into two, of which one is true just when it is."""
    match condition:
        case Op("or", (left, right)):
            return left, right
        case Op("!=", sides) if all(typer.facts(side, scope).types in NUMBER for side in sides):
            return Op("<", sides), Op(">", sides)
        case Op(">" | ">=" as order, (Op("abs", (inner,)), limit)):
            return op(order, inner, limit), op(order, op("neg", inner), limit)
        case Op("<" | "<=" as order, (limit, Op("abs") as size)):
            return cases_of(op(_MIRRORED[order], size, limit), typer, scope)
    return None


def at_best(condition: Expr, name: str, typer: Typer, scope: Scope, best: Callable[[Expr, bool], Expr]) -> Expr | None:
    """If a comparison only gains from a larger (or smaller) value of the member, try the best value alone."""

    def place(expr: Expr, upward: bool) -> Expr | None:
        facts = typer.facts(expr, scope)
        if is_local(expr, name):
            return best(expr, upward) if facts.types in NUMBER else None
        # Rounding keeps the order of values of one type; infinities, and mixed types that round, may not.
        single = isinstance(expr, Op) and all(typer.facts(arg, scope).types != NUMBER for arg in expr.args)
        if not facts.magnitude < (math.inf if single else EXACT_IN_FLOAT):
            return None
        match expr:
            case Op("+" | "-" | "neg"):
                return descend(expr, lambda side: upward == (expr.name == "+" or (expr.name, side) == ("-", 0)))
            case Op("*" | "/", (_, Const(int() | float() as by))) | Op("*", (Const(int() | float() as by), _)):
                return descend(expr, lambda _: upward == (by > 0))
        return None

    def descend(parent: Op, upward: Callable[[int], bool]) -> Expr | None:
        sides = [side for side, arg in enumerate(parent.args) if name in free_names(arg)]
        placed = place(parent.args[sides[0]], upward(sides[0])) if len(sides) == 1 else None
        args = tuple(placed if placed and side in sides else arg for side, arg in enumerate(parent.args))
        return Op(parent.name, args, parent.span) if placed else None

    if not (isinstance(condition, Op) and condition.name in ORDERINGS):
        return None
    found = descend(condition, lambda side: (side == 0) == condition.name.startswith(">"))
    return op("holds", found) if found else None


def all_of(parts: list[Expr]) -> Expr:
    if len(parts) < 3:
        return reduce(lambda left, right: op("and", left, right), parts) if parts else Const(True)
    return op("and", all_of(parts[: len(parts) // 2]), all_of(parts[len(parts) // 2 :]))


def only_if(tests: list[Expr], value: Expr) -> Expr:
    return op("if", all_of(tests), value, NULL) if tests else value


def conjuncts(condition: Expr, through: tuple[str, ...] = ("and", "holds")) -> Iterator[Expr]:
    """Yield conditions that are all true just when this one is."""
    if isinstance(condition, Op) and condition.name in through:
        for arg in condition.args:
            yield from conjuncts(arg, through)
    else:
        yield condition
