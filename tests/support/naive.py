"""The oracle that the engine is tested against: every cut is built from scratch, and every quantifier is a loop."""

import itertools
import math
from typing import NamedTuple

from retroscope.rql.catalog import Catalog, Type, VariableFacts
from retroscope.rql.tree import Var
from tests.support.naive_cuts import Cuts
from tests.support.naive_operators import FAULT, is_number, rank, shown, truth
from tests.support.naive_rows import Table, Visit


class Write(NamedTuple):
    time: int
    node: str
    log: str
    variable: str
    key: str | None
    value: object  # None unsets
    change: str | None = None  # "add" or "remove": `value` is one member of a set


class NaiveError(Exception):
    """The query must fail. `part` says what met a fault: "when" or "item"."""

    def __init__(self, part):
        super().__init__(f"{part} has a type error")
        self.part = part


def catalog_of(writes):
    types = {bool: Type.BOOL, int: Type.INT, float: Type.FLOAT, str: Type.TEXT, type(None): Type(0)}
    variables = {}
    for variable in {Var(w.log, w.variable) for w in writes}:
        own = [w for w in writes if Var(w.log, w.variable) == variable]
        values = [set() if w.change else w.value for w in own]
        variables[variable] = VariableFacts(
            types=Type(sum({types.get(type(value), Type.OTHER).value for value in values})),
            magnitude=max((abs(value) for value in values if is_number(value) and not math.isnan(value)), default=0),
            keys=len({w.key for w in own} - {None}),
            is_all_keyed=all(w.key is not None for w in own),
        )
    nodes = {log: frozenset(w.node for w in writes if w.log == log) for log in {w.log for w in writes}}
    return Catalog(variables, nodes)


def newest_known(logs, writes, runs):
    """Return the last sign of life of any node that has written to these logs."""
    own = [w for w in writes if w.log in logs]
    nodes = {w.node for w in own}
    return max([w.time for w in own] + [last for node, _, last in runs if node in nodes], default=0)


def cuts_of(query, writes, runs=(), now=0, forks=(), *, kind=Cuts):
    if query.end is None:
        end = newest_known(query.logs, writes, [*runs, *forks])
    else:
        newest = newest_known({w.log for w in writes}, writes, [*runs, *forks])
        end = min(query.end, max(now, newest + 1, query.start))
    return kind(query, _catalog_for(query, writes), writes, runs, forks, end)


def evaluate(query, writes, runs=(), now=0, forks=(), *, number_kind=lambda expr, catalog: "maybe"):
    """Answer a checked query, or raise `NaiveError`.

    `runs` and `forks` hold (node, first, last). `number_kind` tells whether an item is "always", "maybe" or "never" a
    number.
    """
    cuts = cuts_of(query, writes, runs, now, forks)
    visits = [
        Visit(time, until, history, truth(history.value(query.when, time, {})))
        for history in cuts.histories()
        for time, until in itertools.pairwise([*history.cuts, None])
        if query.start is None or query.start <= time
    ]
    visits.sort(key=lambda visit: visit.time)  # the histories are already in order of key
    matching = [visit for visit in visits if visit.matches is True]
    stops_early = query.shape is None and query.order is None and query.limit
    if stops_early and len(matching) >= query.limit:
        visits = [visit for visit in visits if visit.time <= matching[query.limit - 1].time]
        matching = matching[: query.limit]
    for visit in visits:
        if visit.matches is FAULT:
            raise NaiveError("when")

    table = Table(query, _catalog_for(query, writes), number_kind, cuts.end if query.end is None else query.end)
    rows = table.shaped_rows(visits) if query.shape else [table.cut_row(visit) for visit in matching]
    if query.order:
        column = query.order.column
        _refuse_faults(row.get(column) for row in rows)
        present = [row for row in rows if row.get(column) is not None]
        present.sort(key=lambda row: rank(shown(row[column])), reverse=query.order.descending)
        rows = present + [row for row in rows if row.get(column) is None]
    _refuse_faults(value for row in rows[: query.limit] for value in row.values())
    return {
        "rows": shown(rows[: query.limit]),
        "cuts_examined": len(visits),
        "cuts_matched": sum(visit.matches is True for visit in visits),
    }


def _catalog_for(query, writes):
    """The query may have been checked against more writes than these."""
    catalog = catalog_of(writes)
    return Catalog({**dict.fromkeys(query.variables, VariableFacts(Type(0))), **catalog.variables}, catalog.nodes)


def _refuse_faults(values):
    if any(value is FAULT for value in values):
        raise NaiveError("item")
