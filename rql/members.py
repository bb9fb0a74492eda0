"""Generators over the members of a domain: NODES, or the holders of a variable."""

from __future__ import annotations

from retroscope.rql.tree import (
    NODES,
    TEMPORAL,
    Bound,
    Each,
    Expr,
    Op,
    Span,
    Var,
    children,
    free_names,
    map_children,
    op,
)
from retroscope.rql.types import Typer

# The names that running aggregates bind, so that equal ones are equal trees. No query can bind these.
MEMBER = "`1"
SECOND = "`2"

_AGGREGATES = frozenset({"collect", "flatten", "count", "sum", "min", "max", "avg", "cardinality", "exists", "kth"})


def is_domain(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name in ("nodes", "holders")


def over_domains(expr: Expr, typer: Typer) -> Expr:
    """Make every use of a variable as a collection a generator over its holders, whose values are `at` them."""
    match expr:
        case Op(name, (Var() | Op("nodes") as whole, *rest)) if name in _AGGREGATES:
            expr = Op(name, (Each(MEMBER, whole, Bound(MEMBER)), *rest), expr.span)
        case Each(name, Var() as variable, element):
            member = Bound(name)

            def restated(part: Expr) -> Expr:
                if part == op("node", member):
                    return part if typer.by_pair(variable) else member
                return op("at", variable, member) if part == member else map_children(part, restated)

            return Each(name, op("holders", variable), over_domains(restated(element), typer))
    return map_children(expr, lambda child: over_domains(child, typer))


def is_local(expr: Expr, *members: str) -> bool:
    """Tell whether `expr` depends on nothing but these members and their own variables."""

    def reads_only_own(part: Expr) -> bool:
        match part:
            case Op("at", (_, holder)):
                return isinstance(holder, Bound) and holder.name in members
            case Op(name) if name in TEMPORAL or name == "alive" or is_domain(part):
                return False
        return all(map(reads_only_own, children(part)))

    return reads_only_own(expr) and free_names(expr).issubset(members)


def renamed(expr: Expr, old: str, new: str) -> Expr:
    return Bound(new) if expr == Bound(old) else map_children(expr, lambda child: renamed(child, old, new))


def running(name: str, each: Each, *rest: Expr, span: Span | None = None) -> Op:
    return Op(f"running {name}", (Each(MEMBER, each.source, renamed(each.element, each.name, MEMBER)), *rest), span)


def without_prev(expr: Expr) -> Expr:
    """Return an element as it is for a member that the latest cut did not write."""
    match expr:
        case Op("prev", (Op("at") as value,)):
            return value
    return map_children(expr, without_prev)


def domain_variable(domain: Expr) -> Var | None:
    """Return the variable whose holders make up a domain; None for NODES."""
    variable = None if domain == NODES else children(domain)[0]
    assert variable is None or isinstance(variable, Var)
    return variable
