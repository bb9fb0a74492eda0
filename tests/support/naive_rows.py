"""The naive evaluator's rows: of cuts, episodes and summaries."""

import itertools
from fractions import Fraction
from typing import NamedTuple

from retroscope.rql.times import format_time
from retroscope.rql.tree import Episodes, Var
from tests.support.naive_history import History
from tests.support.naive_operators import FAULT, is_number, weighted_mean


class Visit(NamedTuple):
    """A cut in the query's range."""

    time: int
    until: int | None  # the time of its key's next cut
    history: History
    matches: object  # True, False, None or FAULT


class Stay(NamedTuple):
    """The part of a bucket, or of the whole range, in which a matching cut's values stand."""

    visit: Visit
    first: int
    weight_ns: int


class Episode(NamedTuple):
    visits: list
    start: int
    end: int | None
    duration_ns: int


class Table:
    """The last cut of each key stands until `horizon`, and at that instant too."""

    def __init__(self, query, catalog, number_kind, horizon):
        self._query, self._catalog, self._number_kind, self._horizon = query, catalog, number_kind, horizon

    def cut_row(self, visit):
        items = {item.name: self._item(item.expr, visit) for item in self._query.items}
        return {"time": format_time(visit.time), **self._key(visit), **items}

    def shaped_rows(self, visits):
        shape = self._query.shape
        if not isinstance(shape, Episodes):
            rows = self._summary_rows([visit for visit in visits if visit.matches is True])
        elif shape.summary:
            rows = self._episodes_summary_rows(list(self._episodes(visits)))
        else:
            rows = map(self._episode_row, self._episodes(visits))
        return sorted(rows, key=lambda row: (row["start"], row.get("key") if self._query.per_key else None))

    def _episodes(self, visits):
        for of_key in _grouped(visits, lambda visit: visit.history.key).values():
            for matches, (*stretch,) in itertools.groupby(of_key, lambda visit: visit.matches is True):
                start, end = stretch[0].time, stretch[-1].until
                duration_ns = (self._horizon if end is None else end) - start
                if matches and duration_ns >= self._query.shape.lasting_ns:
                    yield Episode(stretch, start, end, duration_ns)

    def _episode_row(self, episode):
        visits, start, end, duration_ns = episode
        row = {"start": format_time(start), "end": None if end is None else format_time(end)}
        row |= {"duration_ns": duration_ns, "cuts": len(visits), **self._key(visits[0])}
        return row | self._statistics([Stay(visit, visit.time, 0) for visit in visits])

    def _episodes_summary_rows(self, episodes):
        every_ns = self._query.summary.every_ns
        groups = _grouped(episodes, lambda episode: every_ns and episode.start // every_ns)
        for group in groups.values() if groups or every_ns else [[]]:
            yield {
                "start": self._start([episode.start for episode in group]),
                "episodes": len(group),
                **self._measures("duration_ns", [(episode.duration_ns, 1) for episode in group]),
                "matched_ns": sum(episode.duration_ns for episode in group),
            }

    def _summary_rows(self, matching):
        every_ns = self._query.summary.every_ns
        stays = [stay for visit in matching for stay in self._stays(visit, every_ns)]
        groups = _grouped(stays, lambda stay: (stay.visit.history.key, every_ns and stay.first // every_ns))
        for group in groups.values() if groups or every_ns or self._query.per_key else [[]]:
            yield {
                "start": self._start([stay.first for stay in group]),
                **(self._key(group[0].visit) if group else {}),
                "cuts": sum(stay.first == stay.visit.time for stay in group),
                **self._statistics(group),
                "matched_ns": sum(stay.weight_ns for stay in group),
            }

    def _stays(self, visit, every_ns):
        last, stop = (self._horizon, self._horizon) if visit.until is None else (visit.until - 1, visit.until)
        borders = range((visit.time // every_ns + 1) * every_ns, last + 1, every_ns) if every_ns else ()
        return [Stay(visit, first, after - first) for first, after in itertools.pairwise([visit.time, *borders, stop])]

    def _start(self, times):
        every_ns = self._query.summary.every_ns or 1
        return format_time(min(times) // every_ns * every_ns) if times else None

    def _key(self, visit):
        return {"key": visit.history.key} if self._query.per_key else {}

    def _statistics(self, stays):
        columns = {}
        for item in self._query.items:
            kind = "never" if isinstance(item.expr, Var) else self._number_kind(item.expr, self._catalog)
            weighted = [] if kind == "never" else [(self._item(item.expr, s.visit), s.weight_ns) for s in stays]
            weighted = [(value, weight) for value, weight in weighted if value is not None]
            values = [value for value, _ in weighted]
            if any(value is FAULT for value in values):
                columns |= dict.fromkeys([item.name, *self._measures(item.name, [])], FAULT)
                continue
            assert kind != "always" or all(map(is_number, values)), f"{item.name} is not always a number: {values}"
            if kind == "always" or (values and all(map(is_number, values))):
                columns |= self._measures(item.name, weighted)
            elif not self._query.summary:
                columns[item.name] = self._item(item.expr, stays[0].visit)
        return columns

    def _measures(self, name, weighted):
        values = [value for value, _ in weighted]
        found = [min(values, default=None), max(values, default=None)]
        if not (summary := self._query.summary):
            return {f"{name}_min": found[0], f"{name}_max": found[1]}
        # Only the last instant of the range has no weight, so where no time has passed there is one value.
        weighted = [(value, weight) for value, weight in weighted if weight] or [(value, 1) for value in values]
        found += [weighted_mean(weighted) if weighted else None]
        found += [_percentile(weighted, Fraction(share)) for share in summary.percentiles]
        return {f"{name}_{suffix}": value for suffix, value in zip(summary.suffixes, found, strict=True)}

    def _item(self, expr, visit):
        if not isinstance(expr, Var):
            return visit.history.recall(expr, visit.time, {})
        by_node = {}
        for value, node, key, _ in visit.history.choices(expr, visit.time, {}):
            if self._catalog.variables[expr].keys and not self._query.per_key:
                by_node.setdefault(node, {})["(no key)" if key is None else key] = value
            else:
                by_node[node] = value
        return by_node


def _percentile(weighted, percent):
    total = sum(weight for _, weight in weighted)
    enough = (
        v for v, _ in weighted if sum(weight for other, weight in weighted if other <= v) * 100 >= percent * total
    )
    return min(enough, default=None)


def _grouped(things, key):
    groups = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return groups
