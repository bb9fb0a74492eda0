"""Why a cut matched: the nodes and values that made its condition true."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from retroscope.blockstore.values import FALSE
from retroscope.rql.members import is_domain, over_domains
from retroscope.rql.rewrite import rewrite
from retroscope.rql.tree import TEMPORAL, Bound, Each, Expr, Op, Var, children, op
from retroscope.rql.types import Scope
from retroscope.workers.general.compiler import Compiler, Names
from retroscope.workers.general.faults import attempt
from retroscope.workers.general.scene import Closure
from retroscope.workers.values import rank, shown

MOST_CAUSES = 20

Cause: TypeAlias = dict[str, Any]
_Finder: TypeAlias = Callable[[], Iterator[Cause]]


class _Place(NamedTuple):
    names: Names
    scope: Scope
    labels: Mapping[str, str]  # for each bound name, what to call the values that are read through it


def compile_why(compiler: Compiler) -> Callable[[], list[Cause]]:
    """The closure needs an evaluator that keeps the times of writes."""
    when = over_domains(compiler.plan.query.when, compiler.plan.typer)
    find = _Witnesses(compiler).finder(when, _Place({}, {}, {}))

    def why() -> list[Cause]:
        causes: list[Cause] = []
        for cause in itertools.islice(find(), MOST_CAUSES * MOST_CAUSES):
            if cause not in causes:
                causes.append(cause)
        return causes[:MOST_CAUSES]

    return why


class _Witnesses:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._typer = compiler.plan.typer

    def finder(self, expr: Expr, place: _Place) -> _Finder:
        """Return what yields the values that decide an expression's own."""
        match expr:
            case Op("at", (Var() as variable, holder)):
                return self._read(variable, holder, place)
            case Op("and" | "or", args):
                whole = self._value(expr, place)
                sides = [(self._value(arg, place), self.finder(arg, place)) for arg in args]
                return lambda: (cause for side, find in sides if side() is whole() for cause in find())
            case Op(name, (Each() as each, *_)):
                return self._members(
                    expr, each, place, each.name if name in ("exists", "collect", "flatten") else name.upper()
                )
            case Op(name) if name in TEMPORAL:
                return lambda: iter(())  # what decided it is no longer in the state
        finders = [self.finder(child, place) for child in children(expr) if not isinstance(child, Each)]
        return lambda: (cause for find in finders for cause in find())

    def _value(self, expr: Expr, place: _Place) -> Closure:
        closure = self._compiler.compile(rewrite(expr, self._typer, place.scope), place.names)
        return lambda: attempt(closure)

    def _read(self, variable: Var, holder: Expr, place: _Place) -> _Finder:
        scene, number, which = self._compiler.scene, self._compiler.number(variable), self._value(holder, place)
        label = place.labels.get(holder.name) if isinstance(holder, Bound) else None

        def find() -> Iterator[Cause]:
            if (found := which()) in scene.values[number]:
                node, key = found if type(found) is tuple else (found, scene.world.key)
                yield {
                    "name": label,
                    "variable": variable.name,
                    "node": node,
                    "key": key if self._typer.catalog.variables[variable].keys else None,
                    "value": shown(scene.values[number][found]),
                    "age_ns": scene.time - scene.world.written[number, found],
                }

        return find

    def _members(self, expr: Op, each: Each, place: _Place, label: str) -> _Finder:
        """For EXISTS, MIN, MAX and KTH, take the first member that gives the result. For the rest, all that count."""
        source = each.source if is_domain(each.source) else rewrite(each.source, self._typer, place.scope)
        (name, members), names = self._compiler.range(Each(each.name, source, each.element), place.names)
        inner = _Place(names, self._typer.inside(each, place.scope), {**place.labels, each.name: label})
        whole, element = self._value(expr, place), self._value(each.element, inner)
        within, before = self.finder(each.element, inner), self.finder(op("tuple", each.source), place)
        one_decides, bound = expr.name in ("exists", "min", "max", "kth"), self._compiler.scene.bound

        def find() -> Iterator[Cause]:
            result, choices = whole(), attempt(members)
            if result is None or result is FALSE or isinstance(result, Exception) or isinstance(choices, Exception):
                return
            yield from before()
            for member in sorted(choices, key=rank):
                self._compiler.pause()
                bound[name] = member
                value = element()
                if (value == result) if one_decides else value is not None:
                    yield from within()
                    if one_decides:
                        return

        return find
