"""The functions and set operators of RQL, and the small trees that the checker writes for its shorthands."""

from __future__ import annotations

from collections.abc import Sequence

from retroscope.rql.catalog import Catalog, Type
from retroscope.rql.tree import Const, Expr, Op, Span, Var

_AGGREGATES = ("COUNT", "SUM", "MIN", "MAX", "AVG", "CARDINALITY", "FLATTEN")
# The ways to call each function. `s` is a collection, `d` a duration, `w` a window, and any other letter a value.
FUNCTIONS = {
    **dict.fromkeys([*_AGGREGATES, "NODESUM"], ("s",)),
    **dict.fromkeys(["ABS", "FLOOR", "CEIL"], ("e",)),
    **dict.fromkeys(["ONCE", "ALWAYS"], ("p", "pw")),
    **dict.fromkeys(["ALIVE", "RUN"], ("n",)),
    **dict.fromkeys(["NODE", "KEY", "AGE"], ("v",)),
    "KTH": ("sk",),
    "PREV": ("e", "ed"),
    "SINCE": ("pq", "pqw"),
    "LAST_WHEN": ("ep",),
    "POSSIBLY": ("p", "pd"),
}
LOOK_BACKS = ("PREV", "ONCE", "ALWAYS", "SINCE", "LAST_WHEN")
SET_OPERATORS = {
    "UNION": "union",
    "INTERSECT": "intersect",
    "DIFFERENCE": "except",
    "ISSUBSET": "subset",
    "ISPROPSUBSET": "propersubset",
}
_GIVE_SETS = frozenset({"set", "collect", "flatten", "nodes", "union", "intersect", "except"})


def balanced(name: str, operands: Sequence[tuple[Expr, Span]]) -> Op:
    """Join two or more operands of an associative operator in a tree of the least depth."""
    middle = (len(operands) + 1) // 2
    halves = [half[0][0] if len(half) == 1 else balanced(name, half) for half in (operands[:middle], operands[middle:])]
    return Op(name, tuple(halves), Span(operands[0][1].start, operands[-1][1].end))


def negated(test: Op, negate: bool) -> Op:
    return Op("not", (test,), test.span) if negate else test


def gives_set(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name in _GIVE_SETS


def as_set(expr: Expr, span: Span) -> Expr:
    return expr if gives_set(expr) else Op("collect" if isinstance(expr, Var) else "asset", (expr,), span)


def may_be_collection(expr: Expr, catalog: Catalog) -> bool:
    """Tell `x IN (s)` from SQL's list of one value."""
    if isinstance(expr, Op) and expr.name == "at" and isinstance(variable := expr.args[0], Var):
        return Type.OTHER in catalog.variables[variable].types
    if isinstance(expr, Op):
        return gives_set(expr) or expr.name in ("item", "if", "prev", "delay", "last_when")
    return not isinstance(expr, Const)
