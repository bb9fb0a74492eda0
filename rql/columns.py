"""The columns of a query's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from retroscope.rql.catalog import Type
from retroscope.rql.check.types import NUMBER, Typer, number_kind
from retroscope.rql.tree import Item, Query, Summary, Var

_LARGEST_COUNT = 2.0**62


@dataclass(frozen=True, slots=True)
class Column:
    """`form` is "nodes" for an object from node to value, "keys" for one from node to key to value, "stored" for
    one node's value of a variable, and "witness" for an object from node to `{"time": ...}`.
    """

    name: str
    form: Literal["time", "duration", "value", "stored", "nodes", "keys", "witness"]
    types: Type = Type.TEXT
    magnitude: float = 0  # no number in it is further from zero


def columns_of(query: Query, typer: Typer) -> tuple[Column, ...]:
    key, summary = [Column("key", "value")] if query.per_key else [], query.summary
    if query.shape is None:
        witness = [Column("witness", "witness")] * query.is_possibly
        return (Column("time", "time"), *key, *(_column(item, typer) for item in query.items), *witness)
    start, cuts = Column("start", "time"), Column("cuts", "value", Type.INT, _LARGEST_COUNT)
    duration, matched = (Column(name, "duration", Type.INT, _LARGEST_COUNT) for name in ("duration_ns", "matched_ns"))
    if summary and summary is not query.shape:
        return start, replace(cuts, name="episodes"), *_measures(duration, summary), matched
    columns = [start, *key, cuts] if summary else [start, Column("end", "time"), duration, *key, cuts]
    for item in query.items:
        kind, column = number_kind(item.expr, typer.catalog), _column(item, typer)
        if kind != "always" and not summary:
            columns.append(column)
        if kind != "never":
            columns += _measures(column, summary)
    return (*columns, matched) if summary else tuple(columns)


def _measures(of: Column, summary: Summary | None) -> list[Column]:
    return [
        Column(f"{of.name}_{suffix}", of.form, Type.FLOAT if suffix == "mean" else of.types & NUMBER, of.magnitude)
        for suffix in (summary.suffixes if summary else ("min", "max"))
    ]


def _column(item: Item, typer: Typer) -> Column:
    if isinstance(item.expr, Var):
        facts = typer.member(item.expr, {})
        return Column(item.name, "keys" if typer.by_pair(item.expr) else "nodes", facts.types, facts.magnitude)
    facts = typer.facts(item.expr, {})
    return Column(item.name, "value", facts.types, facts.magnitude)
