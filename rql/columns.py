"""The columns of a query's rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from retroscope.rql.catalog import Type
from retroscope.rql.check.types import NUMBER, Typer, number_kind
from retroscope.rql.tree import Episodes, Item, Query, Summary, Var

_LARGEST_COUNT = 2.0**62


@dataclass(frozen=True, slots=True)
class Column:
    """`form` is "nodes" for an object from node to value, "keys" for one from node to key to value, and "stored" for
    one node's value of a variable.
    """

    name: str
    form: Literal["time", "duration", "value", "stored", "nodes", "keys"]
    types: Type = Type.TEXT
    magnitude: float = 0  # no number in it is further from zero


def columns_of(query: Query, typer: Typer) -> tuple[Column, ...]:
    cuts = Column("cuts", "value", Type.INT, _LARGEST_COUNT)
    key = [Column("key", "value")] if query.per_key else []
    if query.shape is None:
        return (Column("time", "time"), *key, *(_column(item, typer) for item in query.items))
    columns = [Column("start", "time"), *key, cuts]
    if isinstance(query.shape, Episodes):
        columns[1:1] = [Column("end", "time"), Column("duration_ns", "duration", Type.INT, _LARGEST_COUNT)]
    for item in query.items:
        kind, column = number_kind(item.expr, typer.catalog), _column(item, typer)
        if kind != "always" and isinstance(query.shape, Episodes):
            columns.append(column)
        if kind != "never":
            columns += [Column(f"{item.name}_{end}", "value", column.types & NUMBER, column.magnitude) for end in _ENDS]
            if isinstance(query.shape, Summary):
                columns.append(Column(f"{item.name}_mean", "value", Type.FLOAT, column.magnitude))
    return tuple(columns)


_ENDS = ("min", "max")


def _column(item: Item, typer: Typer) -> Column:
    if isinstance(item.expr, Var):
        facts = typer.member(item.expr, {})
        return Column(item.name, "keys" if typer.by_pair(item.expr) else "nodes", facts.types, facts.magnitude)
    facts = typer.facts(item.expr, {})
    return Column(item.name, "value", facts.types, facts.magnitude)
