"""Turning quantifiers and aggregates into running ones, whose work for a write does not grow with the nodes.

These operators appear beside those of `rql.tree`:

| Operator | Meaning |
|---|---|
| `holders(x)` | The nodes, or (node, key) pairs, that have a value of x. With NODES, it is a *domain*. |
| `holds(p)` | p is true: never NULL. |
| `tuple(a, ...)` | The values together; NULL if any is. |
| `running F(each)` | The aggregate F over a domain, of an element that reads only that member's own variables. |
| `running pairs(each)` | Two nested `exists`, whose body reads only the two members' own variables. |
| `running changes(each)` | A `running count` whose element may also read PREV of those variables. |

A rewrite that reorders evaluation is made only where no part can fault, so that it changes no error either.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import reduce

from retroscope.rql.kernels import first_obstacle
from retroscope.rql.members import MEMBER, SECOND, is_domain, is_local, over_domains, renamed, running, without_prev
from retroscope.rql.tree import NULL, Bound, Const, Each, Expr, Op, free_names, map_children, op
from retroscope.rql.types import EXACT_IN_FLOAT, NUMBER, ORDERINGS, Scope, Typer

_TRUE = Const(True)
_OPPOSITE = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MOST_SPLITS = 64


def rewrite(expr: Expr, typer: Typer, scope: Scope | None = None) -> Expr:
    return _Rewriter(typer).rewrite(over_domains(expr, typer), scope or {})


class _Rewriter:
    def __init__(self, typer: Typer) -> None:
        self._typer = typer
        self._splits_left = _MOST_SPLITS  # each split copies a body, and nested ones would multiply

    def rewrite(self, expr: Expr, scope: Scope) -> Expr:
        match expr:
            case Each(name, source, element):
                return Each(name, self.rewrite(source, scope), self.rewrite(element, self._typer.inside(expr, scope)))
            case Op("in", (Const() as wanted, Op("collect", (Each(name, source, element),)))) if wanted != NULL:
                if is_domain(source) and not self._typer.facts(expr, scope).may_fault:
                    return self._exists(Each(name, source, op("=", element, wanted)), scope)
            case Op("cardinality", (Op("collect", (collection,)),)):
                return self.rewrite(Op("cardinality", (collection,), expr.span), scope)
            case Op("exists", (Each() as each,)) if is_domain(each.source) and not _is_local(each):
                return self._exists(each, scope, expr)
            case Op(name, (Each() as each, *rest)) if is_domain(each.source) and name not in ("collect", "flatten"):
                if _is_local(each):
                    if name == "avg":
                        return Op("/", (running("sum", each, span=expr.span), running("count", each)), expr.span)
                    return running(name, each, *(self.rewrite(arg, scope) for arg in rest), span=expr.span)
                if name == "count" and (changes := self._changes(each)):
                    return changes
        return map_children(expr, lambda child: self.rewrite(child, scope))

    def _exists(self, each: Each, scope: Scope, original: Op | None = None) -> Expr:
        span = original.span if original else None
        inner = self._typer.inside(each, scope)
        rewritten: Expr | None = None  # kept, since rewriting a body twice at each level would take exponential time
        if not self._typer.facts(op("exists", each), scope).may_fault:
            each = Each(each.name, each.source, _negations_inward(each.element))
            if found := self._clash(each):
                return found
            each = _without_idle_inequality(each)
            rewritten = self.rewrite(each.element, inner)
            if found := self._eliminate(each.name, each.source, rewritten, inner):
                return found
            if changes := self._changes(Each(each.name, each.source, op("if", each.element, _TRUE, NULL))):
                return op(">", changes, Const(0))
        match each:
            case Each(a, first, Op("exists", (Each(b, second, body),))) if is_domain(second) and is_local(body, a, b):
                pair = Each(SECOND, second, renamed(renamed(body, a, MEMBER), b, SECOND))
                return Op("running pairs", (Each(MEMBER, first, op("exists", pair)),), span)
        return Op("exists", (Each(each.name, each.source, rewritten or self.rewrite(each.element, inner)),), span)

    def _changes(self, each: Each) -> Expr | None:
        if is_local(without_prev(each.element), each.name):
            changes = running("changes", each)
            if first_obstacle(changes, self._typer) is None:
                return changes
        return None

    def _clash(self, each: Each) -> Expr | None:
        """Two members that agree on some things and differ in one exist if that one adds to the distinct tuples."""
        a = each.name
        match each.element:
            case Op("exists", (Each(b, source, body),)) if source == each.source and is_local(body, a, b):
                pass
            case _:
                return None
        parts = list(conjuncts(body))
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
            tested = [*(_only_if([*tests, *more_tests], value) for value in values[:1]), *values[1:]]
            return running(name, Each(a, source, tested[0] if len(tested) == 1 else op("tuple", *tested)))

        if differ == [Bound(a)]:
            finer, coarser = of_tested("count", agree or differ), of_tested("cardinality", agree)
        else:
            finer = of_tested("cardinality", agree + differ)
            coarser = of_tested("cardinality", agree, op("not", op("isnull", differ[0])))
        return op(">", finer, coarser if agree else Const(1))

    def _eliminate(self, name: str, domain: Expr, body: Expr, scope: Scope) -> Expr | None:
        """Restate EXISTS without its name, or return None."""
        parts = list(conjuncts(body))
        outer = [op("holds", part) for part in parts if name not in free_names(part)]
        tests = [part for part in parts if name in free_names(part) and is_local(part, name)]
        mixed = [part for part in parts if name in free_names(part) and not is_local(part, name)]
        found: Expr | None = None
        if not mixed:
            found = running("exists", Each(name, domain, _all(tests)))
        elif len(mixed) == 1 and (cases := self._cases(mixed[0], scope)) and self._splits_left:
            self._splits_left -= 1
            left, right = (self._eliminate(name, domain, _all([*tests, case]), scope) for case in cases)
            found = op("or", left, right) if left and right else None
        elif len(mixed) == 1:

            def best(value: Expr, upward: bool) -> Expr:
                return running("max" if upward else "min", Each(name, domain, _only_if(tests, value)))

            found = self._at_best(mixed[0], name, scope, best)
        return _all([*outer, found]) if found else None

    def _cases(self, condition: Expr, scope: Scope) -> tuple[Expr, Expr] | None:
        """Split a condition into two, of which one is true just when it is."""
        match condition:
            case Op("or", (left, right)):
                return left, right
            case Op("!=", sides) if all(self._typer.facts(side, scope).types in NUMBER for side in sides):
                return Op("<", sides), Op(">", sides)
            case Op(">" | ">=" as order, (Op("abs", (inner,)), limit)):
                return op(order, inner, limit), op(order, op("neg", inner), limit)
            case Op("<" | "<=" as order, (limit, Op("abs") as size)):
                return self._cases(op(_MIRRORED[order], size, limit), scope)
        return None

    def _at_best(self, condition: Expr, name: str, scope: Scope, best: Callable[[Expr, bool], Expr]) -> Expr | None:
        """If a comparison only gains from a larger (or smaller) value of the member, try the best value alone."""

        def place(expr: Expr, upward: bool) -> Expr | None:
            facts = self._typer.facts(expr, scope)
            if is_local(expr, name):
                return best(expr, upward) if facts.types in NUMBER else None
            # Rounding keeps the order of values of one type; infinities, and mixed types that round, may not.
            single = isinstance(expr, Op) and all(self._typer.facts(arg, scope).types != NUMBER for arg in expr.args)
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


def _is_local(each: Each) -> bool:
    return is_local(each.element, each.name)


def _all(parts: list[Expr]) -> Expr:
    if len(parts) < 3:
        return reduce(lambda left, right: op("and", left, right), parts) if parts else _TRUE
    return op("and", _all(parts[: len(parts) // 2]), _all(parts[len(parts) // 2 :]))


def _only_if(tests: list[Expr], value: Expr) -> Expr:
    return op("if", _all(tests), value, NULL) if tests else value


def conjuncts(condition: Expr) -> Iterator[Expr]:
    """Yield conditions that are all true just when this one is."""
    if isinstance(condition, Op) and condition.name in ("and", "holds"):
        for arg in condition.args:
            yield from conjuncts(arg)
    else:
        yield condition


def _negations_inward(condition: Expr, negated: bool = False) -> Expr:
    match condition:
        case Op("not", (inner,)):
            return _negations_inward(inner, not negated)
        case Op("and" | "or" as name, args):
            name = {"and": "or", "or": "and"}[name] if negated else name
            return Op(name, tuple(_negations_inward(arg, negated) for arg in args))
        case Op(name, args) if negated and name in _OPPOSITE:
            return Op(_OPPOSITE[name], args, condition.span)
        case Op("exists", (Each(name, source, body),)):
            condition = Op("exists", (Each(name, source, _negations_inward(body)),), condition.span)
    return op("not", condition) if negated else condition


def _compared_with_twin(condition: Expr, a: str, b: str) -> tuple[str, Expr] | None:
    """For `f(a) OP f(b)`, either way round, return OP and f(a)."""
    if isinstance(condition, Op) and condition.name in _MIRRORED:
        for this, that in (condition.args, condition.args[::-1]):
            if free_names(this) == {a} and renamed(this, a, b) == that:
                return condition.name, this
    return None


def _without_idle_inequality(each: Each) -> Each:
    """Drop `a != b` where another condition already fails for a member and itself."""
    match each:
        case Each(a, first, Op("exists", (Each(b, second, body),))) if is_domain(second):
            idle = (op("!=", Bound(a), Bound(b)), op("!=", Bound(b), Bound(a)))
            rest = [part for part in conjuncts(body) if part not in idle]
            if any(_never_true(renamed(part, b, a)) for part in rest):
                return Each(a, first, op("exists", Each(b, second, _all(rest))))
    return each


def _never_true(condition: Expr) -> bool:
    match condition:
        case Op("<" | ">" | "!=", (left, right)) if left == right:
            return True
        case Op(
            ">" | ">=" as order, (Op("-", (x, y)) | Op("abs", (Op("-", (x, y)),)), Const(int() | float() as least))
        ):
            return x == y and (least > 0 or (least == 0 and order == ">"))
    return False
