"""What can be known of an expression's value before any cut is seen."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from retroscope.rql.catalog import Catalog, Type
from retroscope.rql.operators import AGGREGATES, ARITHMETIC, ORDERINGS
from retroscope.rql.tree import NODES, Bound, Const, Each, Expr, Op, Var

NOTHING = Type(0)
NUMBER = Type.INT | Type.FLOAT
ANYTHING = ~NOTHING
EXACT_IN_FLOAT = 2.0**53  # every integer below this is also a float

SET_MAKERS = frozenset({"nodes", "holders", "set", "collect", "flatten", "union", "intersect", "except"})

_TYPE_OF: dict[type, Type] = {bool: Type.BOOL, int: Type.INT, float: Type.FLOAT, str: Type.TEXT}
_MOST_MEMBERS = 2.0**31


@dataclass(frozen=True, slots=True)
class Facts:
    types: Type
    magnitude: float = 0  # no number that it gives is further from zero
    may_fault: bool = False


Scope = Mapping[str, Facts]
NumberKind = Literal["always", "maybe", "never"]
_RESULTS = {
    **dict.fromkeys(["isnull", "alive"], Facts(Type.BOOL)),
    **dict.fromkeys(["node", "key"], Facts(Type.TEXT)),
    **dict.fromkeys(["age", "aged"], Facts(Type.INT, 2.0**62)),
    **dict.fromkeys(["now", "written"], Facts(Type.INT, 2.0**61)),  # only their difference is used, which is an age
    "run": Facts(Type.INT, _MOST_MEMBERS),
    "item": Facts(ANYTHING, math.inf),
}


class Typer:
    def __init__(self, catalog: Catalog, *, per_key: bool = False) -> None:
        self.catalog = catalog
        self.per_key = per_key
        self._known: dict[int, tuple[Expr, Facts]] = {}
        self.node_count = len(frozenset().union(*catalog.nodes.values()))

    def by_pair(self, variable: Var) -> bool:
        """Tell whether a variable has a value for each (node, key) pair, rather than for each node."""
        return not self.per_key and self.catalog.variables[variable].keys > 0

    def members_of(self, variable: Var | None) -> int:
        """Estimate how many nodes, or (node, key) pairs, hold a variable. None stands for NODES."""
        return self.node_count * (self.catalog.variables[variable].keys if variable and self.by_pair(variable) else 1)

    def inside(self, each: Each, scope: Scope) -> Scope:
        member = self.member(each.source, scope)
        return {**scope, each.name: Facts(member.types, member.magnitude)}

    def member(self, collection: Expr, scope: Scope) -> Facts:
        """Describe a collection's members. `may_fault` covers the collection itself too."""
        match collection:
            case Var():
                known = self.catalog.variables[collection]
                return Facts(known.types, known.magnitude)
            case Each(_, source, element):
                facts = self.facts(element, self.inside(collection, scope))
                return Facts(facts.types, facts.magnitude, facts.may_fault or self.member(source, scope).may_fault)
            case Op("holders", (Var() as variable,)):
                return Facts(Type.OTHER if self.by_pair(variable) else Type.TEXT)
            case Op("nodes"):
                return Facts(Type.TEXT)
            case Op("set", members):
                return _either(self.facts(member, scope) for member in members)
            case Op("collect" | "union" | "intersect" | "except", parts):
                return _either(self.member(part, scope) for part in parts)
        return Facts(ANYTHING, math.inf, may_fault=True)

    def facts(self, expr: Expr, scope: Scope) -> Facts:
        # The planner asks of every part of a tree. Each is kept with its answer, so that no other can take its id.
        if scope:
            return self._facts(expr, scope)
        if id(expr) not in self._known:
            self._known[id(expr)] = expr, self._facts(expr, scope)
        return self._known[id(expr)][1]

    def _facts(self, expr: Expr, scope: Scope) -> Facts:
        match expr:
            case Const(value):
                types = _TYPE_OF.get(type(value), NOTHING)
                return Facts(types, abs(float(value or 0)) if types & NUMBER else 0)
            case Bound(name):
                return scope[name]
            case Op(name, args):
                name = name.removeprefix("running ")
                if name in SET_MAKERS:
                    return Facts(Type.OTHER, 0, self.member(expr, scope).may_fault)
                if name in AGGREGATES or name == "pairs":
                    return self._aggregate(name, args, scope)
                if name == "at":
                    held = self.member(args[0], scope)
                    return Facts(held.types, held.magnitude, self.facts(args[1], scope).may_fault)
                if name in ("in", "subset", "propersubset"):
                    left = self.facts(args[0], scope) if name == "in" else self.member(args[0], scope)
                    return Facts(Type.BOOL, 0, left.may_fault or self.member(args[1], scope).may_fault)
                return _scalar(expr, [self.facts(arg, scope) for arg in args])
        return Facts(Type.OTHER)

    def _aggregate(self, name: str, args: tuple[Expr, ...], scope: Scope) -> Facts:
        member = self.member(args[0], scope)
        types, magnitude, may_fault = member.types, member.magnitude, member.may_fault
        if name in ("exists", "pairs"):
            return Facts(Type.BOOL, 0, may_fault or types not in Type.BOOL)
        if name in ("count", "cardinality"):
            return Facts(Type.INT, self._most_members(args[0]), may_fault)
        if name == "sum":
            total = magnitude * self._most_members(args[0])
            return Facts(types & NUMBER or Type.INT, total, may_fault or types not in NUMBER)
        if name == "avg":
            total = magnitude * self._most_members(args[0])
            return Facts(Type.FLOAT, magnitude if total < math.inf else total, may_fault or types not in NUMBER)
        if name == "kth":
            rank = self.facts(args[1], scope)
            may_fault = may_fault or rank.may_fault or rank.types not in Type.INT
        return Facts(types & (NUMBER | Type.TEXT), magnitude, may_fault or not _ordered(types))

    def _most_members(self, collection: Expr) -> float:
        match collection:
            case Each(_, source, _) | Op("holders", (source,)):
                return self._most_members(source)
        by_node = collection == NODES or (isinstance(collection, Var) and not self.by_pair(collection))
        return max(self.node_count, 1) if by_node else _MOST_MEMBERS


def as_nodes(names: Iterable[str]) -> Scope:
    return dict.fromkeys(names, Facts(Type.TEXT))


def number_kind(expr: Expr, catalog: Catalog) -> NumberKind:
    """Tell whether an item is a single number, which decides its columns under EPISODES and SUMMARY."""
    types = Typer(catalog).facts(expr, {}).types
    return "never" if not types & NUMBER else "always" if types in NUMBER else "maybe"


def _ordered(types: Type) -> bool:
    return types in NUMBER or types == Type.TEXT


def _either(options: Iterable[Facts]) -> Facts:
    types, magnitude, may_fault = NOTHING, 0.0, False
    for facts in options:
        types, magnitude, may_fault = types | facts.types, max(magnitude, facts.magnitude), may_fault or facts.may_fault
    return Facts(types, magnitude, may_fault)


def _scalar(expr: Op, args: list[Facts]) -> Facts:
    name, both = expr.name, _either(args)
    given = all(arg.types for arg in args)  # otherwise a strict operator is always NULL
    if name in ARITHMETIC:
        magnitude = _magnitude(expr, [arg.magnitude for arg in args])
        if not all(arg.types & NUMBER for arg in args):
            types = NOTHING
        elif name == "/":
            types = Type.FLOAT
        elif name in ("floor", "ceil"):
            types = Type.INT | (both.types & Type.FLOAT if magnitude == math.inf else NOTHING)
        else:
            types = both.types & Type.FLOAT | (Type.INT if all(arg.types & Type.INT for arg in args) else NOTHING)
        return Facts(types, magnitude, both.may_fault or both.types not in NUMBER)
    if name in ("=", "!=") or name in ORDERINGS:
        misfit = name in ORDERINGS and not _ordered(both.types)
        return Facts(Type.BOOL if given else NOTHING, 0, both.may_fault or misfit)
    if name in ("not", "and", "or", "holds", "once", "since"):
        conditions = _either(args[: 1 if name == "once" else 2])
        return Facts(Type.BOOL, 0, both.may_fault or conditions.types not in Type.BOOL)
    if name == "if":
        branches = _either(args[1:])
        return Facts(branches.types, branches.magnitude, both.may_fault or args[0].types not in Type.BOOL)
    if name in ("prev", "delay", "asset", "attempt"):
        return args[0]
    if name == "last_when":
        return Facts(args[0].types, args[0].magnitude, both.may_fault or args[1].types not in Type.BOOL)
    known = _RESULTS.get(name, Facts(Type.OTHER))
    return Facts(known.types, known.magnitude, both.may_fault)


def _magnitude(expr: Op, args: list[float]) -> float:
    if math.inf in args:
        return math.inf
    match expr:
        case Op("+" | "-"):
            return args[0] + args[1]
        case Op("*"):
            return args[0] * args[1]
        case Op("/", (_, Const(int() | float()))) if args[1]:
            return args[0] / args[1]
        case Op("/"):
            return math.inf
        case Op("%"):
            return args[1]
        case Op("floor" | "ceil"):
            return args[0] + 1
    return args[0]
