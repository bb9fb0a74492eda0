"""From a query's text to all that the workers need to run it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from retroscope.rql.catalog import Catalog
from retroscope.rql.checker import check
from retroscope.rql.columns import Column, columns_of
from retroscope.rql.errors import QueryError, unknown
from retroscope.rql.members import domain_variable, is_domain
from retroscope.rql.rewrite import rewrite
from retroscope.rql.tree import TEMPORAL, Const, Each, Expr, Op, Query, Var, children, free_names, uses, walk
from retroscope.rql.types import NumberKind, Typer, number_kind

MAX_STEPS_PER_CUT = 10**8
_MEMBERS_OF_A_VALUE = 4  # a guess, since the size of a stored set is not known before it is read


@dataclass(frozen=True)
class Plan:
    query: Query
    typer: Typer
    nodes: tuple[str, ...]  # those that the query sees, sorted
    when: Expr
    items: tuple[Expr, ...]
    columns: tuple[Column, ...]
    lookback_ns: int | None  # how long before a shard its operators must start; None for all of history

    @cached_property
    def kinds(self) -> tuple[NumberKind, ...]:
        return tuple(number_kind(item.expr, self.typer.catalog) for item in self.query.items)

    @cached_property
    def values_in_row(self) -> int:
        """Estimate the size of a row."""
        states = [item for item in self.items if isinstance(item, Var)]
        return len(self.columns) + sum(_holders(variable, self.typer) for variable in states)


def make_plan(text: str, catalog: Catalog, *, now: int, ahead_ns: int = 0, watches: bool = False) -> Plan:
    query = check(text, catalog, now=now, ahead_ns=ahead_ns, watches=watches)
    typer = Typer(catalog, per_key=query.per_key)
    columns = columns_of(query, typer)
    names = [column.name for column in columns]
    if query.order and query.order.column not in names:
        raise QueryError(unknown("column", query.order.column, names), text, query.order.span)
    exprs = [query.when, *(item.expr for item in query.items)]
    when, *items = (rewrite(expr, typer) for expr in exprs)
    for expr in (when, *items):
        if (steps := _steps(expr, typer)) > MAX_STEPS_PER_CUT:
            raise QueryError(
                f"the quantifiers here would take about {steps:.0e} steps at every cut, and the limit is "
                f"{MAX_STEPS_PER_CUT:.0e}: nest fewer of them, or use PER KEY",
                text,
                next((part.span for part in walk(expr) if isinstance(part, Op) and part.span), None),
            )
    nodes = query.nodes or frozenset().union(*(catalog.nodes[log] for log in query.logs))
    return Plan(query, typer, tuple(sorted(nodes)), when, tuple(items), columns, _lookback_ns(exprs))


def _lookback_ns(exprs: list[Expr]) -> int | None:
    """A start state is the cut before it and stands until the next, so PREV needs no time, and a window its own."""
    longest = 0
    for part in (part for expr in exprs for part in walk(expr) if isinstance(part, Op) and part.name in TEMPORAL):
        # An inner operator's value at a standing cut depends on when that cut was made, however long ago.
        if any(uses(arg, TEMPORAL) for arg in part.args):
            return None
        match part:
            case Op("once", (_, Const(int() as window_ns))):
                longest = max(longest, window_ns)
            case Op("once" | "since"):
                return None
    return longest


def _holders(variable: Var | None, typer: Typer) -> int:
    return typer.node_count * (typer.catalog.variables[variable].keys if variable and typer.by_pair(variable) else 1)


def _steps(expr: Expr, typer: Typer) -> float:
    """Estimate the general evaluator's work at one cut."""

    def members(source: Expr) -> float:
        if not is_domain(source):
            return len(source.args) if isinstance(source, Op) and source.name == "set" else _MEMBERS_OF_A_VALUE
        return float(_holders(domain_variable(source), typer))

    def inline(part: Expr) -> float:
        match part:
            case Each(_, source, element):
                return nested(source) + members(source) * nested(element)
            case Op(name, (Each(_, _, element), *_)) if name.startswith("running "):
                return nested(element)
        return 1 + sum(map(nested, children(part)))

    def apart(part: Expr) -> bool:
        """Closed parts are worked out once a cut, and temporal ones once for each choice of nodes."""
        return isinstance(part, Op) and (part.name in TEMPORAL or not free_names(part))

    def nested(part: Expr) -> float:
        return 1 if apart(part) else inline(part)

    return sum(inline(part) * float(typer.node_count) ** len(free_names(part)) for part in walk(expr) if apart(part))
