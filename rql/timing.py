"""What a query needs of time: how far it looks back, and which ages and runs make cuts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from retroscope.rql.operators import OPERATORS
from retroscope.rql.physical import AgeBound, Step
from retroscope.rql.tree import (
    INFINITE_NS,
    LIVES,
    NODES,
    TEMPORAL,
    Bound,
    Const,
    Each,
    Expr,
    Op,
    Query,
    Var,
    children,
    uses,
    walk,
    window_of,
)

_STRICT = {name for name, operator in OPERATORS.items() if not operator.known}
_STRICT |= {"float", "int", "order", "among", "not"}


def lookback_ns(exprs: Iterable[Expr]) -> int | None:
    """Return how early look-backs must start to have their true values at some time; None if no time is enough."""

    def needed(expr: Expr, is_inner: bool) -> int:
        own = 0
        if is_look_back := isinstance(expr, Op) and expr.name in TEMPORAL:
            assert isinstance(expr, Op)
            # At a cut, PREV(e) is what e was just before. Between cuts, it depends on how long ago the last one was.
            own = window[1] if (window := window_of(expr)) else INFINITE_NS * (is_inner or expr.name != "prev")
        return own + max((needed(child, is_inner or is_look_back) for child in children(expr)), default=0)

    longest = max(needed(expr, False) for expr in exprs)
    return longest if longest < INFINITE_NS else None


def age_bounds(exprs: Iterable[Expr], variables: Sequence[Var], nodes: Sequence[str]) -> tuple[AgeBound, ...]:
    """The expressions have their variables as generators."""
    bounds = set()
    for part in (part for expr in exprs for part in walk(expr)):
        match part:
            case Op("aged", (Op("at", (Var() as variable, holder)), *ages)):
                if not isinstance(holder, Const) or holder.value in nodes:
                    node = nodes.index(holder.value) if isinstance(holder, Const) else -1
                    lengths = (age.value for age in ages if isinstance(age, Const))
                    bounds |= {AgeBound(variables.index(variable), node, int(ns or 0)) for ns in lengths}
    return tuple(sorted(bounds))


def lives_read(query: Query) -> Literal["", "own", "all"]:
    """Tell whose starts and ends can change the query's values, other than by unsetting what they wrote."""

    def names_others(expr: Expr, own: frozenset[Expr]) -> bool:
        match expr:
            case Op(name, (node,)) if name in LIVES:
                if not (node in own or isinstance(node, Const) or (isinstance(node, Op) and node.name == "node")):
                    return True
            case Each(name, source, element) if source == NODES:
                return names_others(element, own | {Bound(name)})
        return any(names_others(child, own) for child in children(expr))

    if not any(uses(expr, LIVES | {"nodes"} if query.live else LIVES) for expr in query.exprs):
        return ""
    return "all" if any(names_others(expr, frozenset()) for expr in query.exprs) else "own"


def is_idle_until_written(step: Step) -> bool:
    """Tell whether a step has no state for a node, or one that stays blank for as long as that node writes nothing."""

    def is_never_true(part: Step) -> bool:
        if part.op == "and":
            return any(map(is_never_true, part.args))
        return all(map(is_never_true, part.args)) if part.op in ("holds", "or") else is_null(part)

    def is_null(part: Step) -> bool:
        return part.op in ("at", "aged") or (part.op in _STRICT and any(map(is_null, part.args)))

    if step.op not in TEMPORAL or not step.detail.nodes:
        return True
    if not step.detail.is_local or step.fallible:
        return False
    return is_null(step.args[0]) if step.op in ("prev", "delay") else is_never_true(step.args[step.op != "once"])
