"""Generators over the members of a domain: NODES, or the holders of a variable."""

from __future__ import annotations

from retroscope.rql.check.types import Scope, Typer
from retroscope.rql.operators import AGGREGATES
from retroscope.rql.tree import NODES, TEMPORAL, Bound, Each, Expr, Op, Var, children, free_names, map_children, op

MEMBER = "`"  # the name that rules bind, which no query can


def variables_as_generators(expr: Expr, typer: Typer, _: Scope) -> Expr | None:
    """`MAX(x)` becomes `MAX(x[n] FOR n IN holders(x))`, and `v FOR v IN x` becomes `x[v] FOR v IN holders(x)`."""
    match expr:
        case Op(name, (Var() | Op("nodes") as whole, *rest)) if name in AGGREGATES:
            each = Each(MEMBER, whole, Bound(MEMBER))
            return Op(name, (variables_as_generators(each, typer, {}) or each, *rest), expr.span)
        case Each(name, Var() as variable, element):
            member = Bound(name)

            def restated(part: Expr) -> Expr:
                if part == op("key", member):
                    return part
                if part == op("node", member):
                    return part if typer.by_pair(variable) else member
                return op("at", variable, member) if part == member else map_children(part, restated)

            return Each(name, op("holders", variable), restated(element))
    return None


def is_domain(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name in ("nodes", "holders")


def domain_variable(domain: Expr) -> Var | None:
    """Return the variable whose holders make up a domain; None for NODES."""
    variable = None if domain == NODES else children(domain)[0]
    assert variable is None or isinstance(variable, Var)
    return variable


def is_local(expr: Expr, *members: str) -> bool:
    """Tell whether `expr` depends only on these members' own variables, lives and pasts, and not on the time."""

    def reads_only_own(part: Expr) -> bool:
        match part:
            case Op("at", (_, holder)) | Op("alive" | "run", (holder,)):
                return isinstance(holder, Bound) and holder.name in members
            case Op("age" | "now"):
                return False
            case Op(name) if is_domain(part) or (name in TEMPORAL and len(free_names(part)) != 1):
                return False
        return all(map(reads_only_own, children(part)))

    return reads_only_own(expr) and free_names(expr).issubset(members)


def renamed(expr: Expr, old: str, new: str) -> Expr:
    """`new` must not be bound inside `expr`."""
    if isinstance(expr, Each) and expr.name == old:
        return Each(old, renamed(expr.source, old, new), expr.element)
    return Bound(new) if expr == Bound(old) else map_children(expr, lambda child: renamed(child, old, new))
