"""The oracle that the engine is tested against: every cut is built from scratch, and every quantifier is a loop."""

import itertools
import math
from typing import NamedTuple

from retroscope.rql.catalog import Catalog, Type, VariableFacts
from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes, Var
from tests.support.naive_history import History, histories
from tests.support.naive_operators import FAULT, exact_mean, is_number, rank, shown, truth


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


class Visit(NamedTuple):
    """A cut in the query's range."""

    time: int
    history: History
    number: int
    matches: object  # True, False, None or FAULT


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
        )
    nodes = {log: frozenset(w.node for w in writes if w.log == log) for log in {w.log for w in writes}}
    return Catalog(variables, nodes)


def evaluate(query, writes, runs=(), *, number_kind=lambda expr, catalog: "maybe", newest=None):
    """Answer a checked query, or raise `NaiveError`.

    `runs` holds (node, first, last). `number_kind` tells whether an item is "always", "maybe" or "never" a number.
    `newest` is the last time known for the query's logs, if not every run has opened them.
    """
    visits = [
        Visit(cut.time, history, number, truth(history.value(query.when, number, {})))
        for history in histories(query, writes, runs)
        for number, cut in enumerate(history.cuts)
        if query.start is None or query.start <= cut.time <= query.end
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

    table = _Table(query, catalog_of(writes), number_kind)
    if query.shape is None:
        rows = [table.cut_row(visit) for visit in matching]
    elif isinstance(query.shape, Episodes):
        known = [w.time for w in writes if w.log in query.logs] + [last for _, _, last in runs]
        rows = table.episode_rows(visits, (newest or max(known)) if query.end is None else query.end)
    else:
        rows = table.summary_rows(matching)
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


def _refuse_faults(values):
    if any(value is FAULT for value in values):
        raise NaiveError("item")


def _grouped(visits, key):
    groups = {}
    for visit in visits:
        groups.setdefault(key(visit), []).append(visit)
    return groups


class _Table:
    def __init__(self, query, catalog, number_kind):
        self.query = query
        self.catalog = catalog
        self.number_kind = number_kind

    def cut_row(self, visit):
        items = {item.name: self._item(item.expr, visit) for item in self.query.items}
        return {"time": format_time(visit.time), **self._key(visit), **items}

    def episode_rows(self, visits, horizon):
        rows = []
        for of_key in _grouped(visits, lambda visit: visit.history.key).values():
            stretches = [list(s) for _, s in itertools.groupby(of_key, lambda visit: visit.matches is True)]
            for run, after in itertools.zip_longest(stretches, stretches[1:]):
                duration_ns = (after[0].time if after else horizon) - run[0].time
                if run[0].matches is True and duration_ns >= self.query.shape.lasting_ns:
                    row = {"start": format_time(run[0].time), "end": format_time(after[0].time) if after else None}
                    row |= {"duration_ns": duration_ns, "cuts": len(run), **self._key(run[0])}
                    rows.append(row | self._statistics(run))
        return sorted(rows, key=self._start_then_key)

    def summary_rows(self, matching):
        every_ns = self.query.shape.every_ns
        if not matching and every_ns is None and not self.query.per_key:
            return [{"start": None, "cuts": 0, **self._statistics([])}]
        rows = []
        for group in _grouped(
            matching, lambda visit: (visit.history.key, every_ns and visit.time // every_ns)
        ).values():
            start = group[0].time // every_ns * every_ns if every_ns else group[0].time
            rows.append({"start": format_time(start), "cuts": len(group), **self._key(group[0])})
            rows[-1] |= self._statistics(group)
        return sorted(rows, key=self._start_then_key)

    def _key(self, visit):
        return {"key": visit.history.key} if self.query.per_key else {}

    def _start_then_key(self, row):
        return (row["start"], row["key"] if self.query.per_key else "")

    def _statistics(self, visits):
        is_episode = isinstance(self.query.shape, Episodes)
        columns = {}
        for item in self.query.items:
            kind = "never" if isinstance(item.expr, Var) else self.number_kind(item.expr, self.catalog)
            values = [] if kind == "never" else [self._item(item.expr, visit) for visit in visits]
            values = [value for value in values if value is not None]
            if any(value is FAULT for value in values):
                columns |= dict.fromkeys(
                    [item.name, f"{item.name}_min", f"{item.name}_max", f"{item.name}_mean"], FAULT
                )
                continue
            assert kind != "always" or all(map(is_number, values)), f"{item.name} is not always a number: {values}"
            if kind == "always" or (values and all(map(is_number, values))):
                columns[f"{item.name}_min"] = min(values, default=None)
                columns[f"{item.name}_max"] = max(values, default=None)
                if not is_episode:
                    columns[f"{item.name}_mean"] = exact_mean(values) if values else None
            elif is_episode:
                columns[item.name] = self._item(item.expr, visits[0])
        return columns

    def _item(self, expr, visit):
        if isinstance(expr, Var):
            return self._variable(expr, visit.history.cuts[visit.number])
        return visit.history.value(expr, visit.number, {})

    def _variable(self, variable, cut):
        by_node = {}
        for (owner, node, key), value in cut.values.items():
            if owner != variable:
                continue
            if self.catalog.variables[variable].keys and not self.query.per_key:
                by_node.setdefault(node, {})["(no key)" if key is None else key] = value
            else:
                by_node[node] = value
        return by_node
