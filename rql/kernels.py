"""Which parts of a rewritten expression can run on columns of machine numbers, exactly and without a fault."""

from __future__ import annotations

from collections.abc import Iterator

from retroscope.rql.catalog import Type
from retroscope.rql.tree import TEMPORAL, Bound, Const, Each, Expr, Op, Var, children, free_names
from retroscope.rql.types import EXACT_IN_FLOAT, NUMBER, ORDERINGS, Facts, Scope, Typer

_FITS_INT64 = 1.5 * 2.0**62  # leaves room for the rounding of the bounds themselves
_SUMS_WITHOUT_OVERFLOW = 1e300

_ROW_BY_ROW = frozenset(
    {"+", "-", "*", "/", "%", "neg", "abs", "floor", "ceil", "=", "!=", "not", "and", "or", "holds", "if", "isnull"}
    | ORDERINGS
)
_REASONS = {
    "running pairs": "it compares members in pairs",
    "alive": "ALIVE depends on the time of each cut",
    "item": "fields and items can hold any type",
}
_COLLECTIONS = "it works on sets, lists or records"


def has_column(facts: Facts) -> bool:
    """Tell whether values can be held in one array of booleans, int64, float64, or numbered texts."""
    return _misfit(facts) is None


def first_obstacle(expr: Expr, typer: Typer, scope: Scope | None = None) -> tuple[Expr, str] | None:
    """Return an innermost part that keeps a closed expression off the kernels, and the reason; None if none does."""
    scope = scope or {}
    match expr:
        case Var():
            return expr, "it shows whole states"
        case Op("at", (_, Bound() | Const(str()))):
            parts: tuple[Expr, ...] = ()
        case Op("at"):
            return expr, "its node is computed"
        case Op(name, (Each(_, _, element) as each, *rest)) if name not in _REASONS:
            if not name.startswith("running "):
                return expr, _COLLECTIONS if name in (
                    "collect",
                    "flatten",
                ) else "it must visit every member at each cut"
            scope = typer.inside(each, scope)
            parts = (*(children(element) if _is_tuple(element) else (element,)), *rest)
        case Op("node"):
            parts = ()
        case Op(name) if name not in _ROW_BY_ROW and name not in TEMPORAL:
            return expr, _REASONS.get(name, _COLLECTIONS)
        case _:
            parts = children(expr)
    for part in parts:
        if found := first_obstacle(part, typer, scope):
            return found
    facts = typer.facts(expr, scope)
    reason = _misfit(facts) or _inexact(expr, facts, [typer.facts(part, scope) for part in parts])
    return (expr, reason) if reason else None


def kernel_parts(expr: Expr, typer: Typer) -> Iterator[Expr]:
    """Yield the largest parts of an expression that run on kernels. The general evaluator does the rest."""
    if isinstance(expr, Op) and not free_names(expr) and first_obstacle(expr, typer) is None:
        yield expr
    elif isinstance(expr, Op) and expr.name.startswith("running "):
        for rank in expr.args[1:]:
            yield from kernel_parts(rank, typer)
    else:
        for child in children(expr):
            yield from kernel_parts(child, typer)


def _is_tuple(element: Expr) -> bool:
    return isinstance(element, Op) and element.name == "tuple"


def _misfit(facts: Facts) -> str | None:
    if facts.types & Type.OTHER:
        return _COLLECTIONS
    if len(facts.types) > 1:
        return "its values are of more than one type"
    if facts.may_fault:
        return "its types may not fit together"
    return "its integers may not fit in 64 bits" if facts.types == Type.INT and facts.magnitude > _FITS_INT64 else None


def _inexact(expr: Expr, facts: Facts, args: list[Facts]) -> str | None:
    name = expr.name if isinstance(expr, Op) else ""
    types = [arg.types for arg in args]
    if (name in ORDERINGS or name in ("running min", "running max", "running kth")) and Type.TEXT in types:
        return "it puts text in order"
    compares_unlike = (name in ORDERINGS or name in ("=", "!=")) and types[0] | types[1] == NUMBER
    if (name == "/" or compares_unlike) and any(a.types == Type.INT and a.magnitude >= EXACT_IN_FLOAT for a in args):
        return "its integers are too large to pass through floats"
    if name == "running sum" and facts.magnitude > _SUMS_WITHOUT_OVERFLOW:
        return "the sum may be infinite"
    return None
