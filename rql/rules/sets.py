"""Rules that answer a question about a set without building the set."""

from __future__ import annotations

from retroscope.rql.check.types import Scope, Typer
from retroscope.rql.rules.domains import MEMBER
from retroscope.rql.rules.quantifiers import may_be_copied
from retroscope.rql.tree import NULL, Bound, Const, Each, Expr, Op, free_names, op


def aggregates_without_sets(expr: Expr, _: Typer, __: Scope) -> Expr | None:
    """`COUNT({g})` becomes `CARDINALITY(g)`, and `MAX({g})` becomes `MAX(g)`."""
    match expr:
        case Op("count" | "cardinality" | "min" | "max" as name, (Op("collect", (Each() as each,)),)):
            return Op("cardinality" if name == "count" else name, (each,), expr.span)
    return None


def membership_as_exists(expr: Expr, typer: Typer, scope: Scope) -> Expr | None:
    """`5 IN x` becomes `EXISTS v IN x : (v = 5)`."""
    match expr:
        case Op("in", (wanted, Op("collect", (Each() as each,)))):
            pass
        case Op("in", (wanted, Op("nodes" | "set", listed) as source)):
            if source.name == "set" and all(isinstance(member, Const) for member in listed):
                return None  # a look-up is quicker
            each = Each(MEMBER, source, Bound(MEMBER))
        case _:
            return None
    if typer.facts(expr, scope).may_fault or each.name in free_names(wanted) or not may_be_copied(wanted):
        return None
    found = Op("exists", (Each(each.name, each.source, op("=", each.element, wanted)),), expr.span)
    return found if isinstance(wanted, Const) and wanted != NULL else op("if", op("isnull", wanted), NULL, found)
