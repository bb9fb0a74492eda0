"""Putting stretches, or whole episodes, together into the buckets of a summary, and those into rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from retroscope.rql.errors import QueryError
from retroscope.rql.physical import Plan
from retroscope.rql.times import format_time
from retroscope.rql.tree import Summary
from retroscope.workers.sinks.joining import Joiner
from retroscope.workers.sinks.ordering import Row
from retroscope.workers.sinks.pages import Page, Piece, Statistic, Stretch, Tail
from retroscope.workers.values import unscaled

MOST_BUCKETS_BETWEEN_CUTS = 1_000_000


@dataclass(slots=True)
class Bucket:
    """A row of a summary. Without EVERY, the whole range is one."""

    start: int | None
    key: str | None
    statistics: list[Statistic]
    since: int = 0  # it rests on the cuts from here
    end: int = 0  # up to here
    count: int = 0
    matched_ns: int = 0
    why: Any = None  # of its first matching cut
    first: tuple[int, str] | None = None  # the start and the key of its first episode


class CutSummary:
    """Gives each bucket once it has ended, in order of start and then key."""

    def __init__(self, plan: Plan, summary: Summary) -> None:
        self._plan, self._summary, self._every_ns = plan, summary, summary.every_ns
        self._open: dict[str | None, Bucket] = {}
        self._standing: dict[str | None, Tail] = {}  # each key's latest cut, if it matched
        self._start: int | None = None  # of the bucket that time has reached

    @property
    def earliest_open(self) -> int | None:
        times = [*(bucket.since for bucket in self._open.values()), *(tail.time for tail in self._standing.values())]
        return min(times, default=None)

    def add(self, page: Page, horizon: int) -> Iterator[Bucket]:
        """Nothing stands beyond `horizon`."""
        for stretch in page.stretches:
            yield from self._reach(stretch.head)
            self._take(stretch)
        yield from self._reach(min(page.until + 1, horizon))

    def finish(self, horizon: int) -> Iterator[Bucket]:
        yield from self._reach(horizon)
        for key in self._standing:
            self._weigh(key, horizon)
        is_empty = not (self._open or self._every_ns or self._plan.query.per_key)
        yield from [Bucket(None, None, self._blank())] if is_empty else self._closed(horizon)

    def row_of(self, bucket: Bucket) -> Row:
        plan, measures = self._plan, iter(bucket.statistics)
        row = _row(bucket, {"key": bucket.key} if plan.query.per_key else {}, "cuts")
        for item, kind in zip(plan.query.items, plan.kinds, strict=True):
            measure = Statistic() if kind == "never" else next(measures)
            cells = _measures(item.name, measure, self._summary)
            if kind == "always" or (measure.numbers and not measure.has_others):
                row.cells.update(cells)
            if measure.failure:
                row.failures.update(dict.fromkeys(cells, measure.failure))
        return _ended(row, bucket)

    def _take(self, stretch: Stretch) -> None:
        if stretch.key in self._standing:
            if stretch.head != self._start:
                self._weigh(stretch.key, stretch.head)
            del self._standing[stretch.key]
        if stretch.cuts:
            bucket = self._bucket(stretch.key, stretch.start, stretch.why)
            bucket.count += stretch.cuts
            bucket.matched_ns += stretch.matched_ns
            for mine, theirs in zip(bucket.statistics, stretch.statistics, strict=True):
                mine.absorb(theirs)
        if stretch.tail:
            self._standing[stretch.key] = stretch.tail

    def _reach(self, time: int) -> Iterator[Bucket]:
        if not self._every_ns:
            return
        start = time - time % self._every_ns
        if (
            self._start is not None
            and self._standing
            and start - self._start > MOST_BUCKETS_BETWEEN_CUTS * self._every_ns
        ):
            raise QueryError(
                f"WHEN holds through more than the limit of {MOST_BUCKETS_BETWEEN_CUTS:,} buckets with no cut, "
                f"after {format_time(self._start)}; make EVERY longer, or narrow the range"
            )
        while self._start is not None and self._start < start and (self._open or self._standing):
            end = self._start + self._every_ns
            for key in self._standing:
                self._weigh(key, end)
            self._start = end
            yield from self._closed(end)
        self._start = start if self._start is None else max(start, self._start)

    def _weigh(self, key: str | None, until: int) -> None:
        """Count a key's standing cut for its time in the present bucket."""
        tail = self._standing[key]
        time_ns = max(until - (tail.time if self._start is None else max(tail.time, self._start)), 0)
        bucket = self._bucket(key, tail.time, tail.why)
        bucket.matched_ns += time_ns
        for mine, value in zip(bucket.statistics, tail.values, strict=True):
            mine.absorb(value)
            if value.numbers:
                mine.weigh(value.low, time_ns, with_spread=bool(self._summary.percentiles))

    def _bucket(self, key: str | None, since: int, why: Any) -> Bucket:
        if key not in self._open:
            self._open[key] = Bucket(since if self._start is None else self._start, key, self._blank(), since, why=why)
        return self._open[key]

    def _blank(self) -> list[Statistic]:
        return [Statistic() for _ in self._plan.numbers]

    def _closed(self, end: int) -> list[Bucket]:
        buckets, self._open = sorted(self._open.values(), key=lambda bucket: (bucket.start, bucket.key)), {}
        for bucket in buckets:
            bucket.end = end
        return buckets


class EpisodeSummary:
    """Gives each bucket once it has ended, and so has every episode that began in it or earlier."""

    def __init__(self, plan: Plan, summary: Summary) -> None:
        self._joiner, self._summary, self._every_ns = Joiner(plan), summary, summary.every_ns
        self._buckets: dict[int, Bucket] = {}
        self._next_due = math.inf  # the least of their numbers

    @property
    def earliest_open(self) -> int | None:
        starts = [self._joiner.earliest_open, *(bucket.since for bucket in self._buckets.values())]
        return min((start for start in starts if start is not None), default=None)

    def add(self, page: Page, horizon: int) -> Iterator[Bucket]:
        self._count(self._joiner.closed(page), horizon)
        if self._every_ns:
            earliest = self._joiner.earliest_open
            yield from self._before((page.until + 1 if earliest is None else earliest) // self._every_ns)

    def finish(self, horizon: int) -> Iterator[Bucket]:
        self._count(self._joiner.finish(horizon), horizon)
        yield from self._before(math.inf) if self._buckets or self._every_ns else [Bucket(None, None, [Statistic()])]

    def row_of(self, bucket: Bucket) -> Row:
        row = _row(bucket, {}, "episodes")
        row.cells.update(_measures("duration_ns", bucket.statistics[0], self._summary))
        return _ended(row, bucket)

    def _count(self, episodes: Iterable[Piece], horizon: int) -> None:
        for episode in episodes:
            number = episode.start // self._every_ns if self._every_ns else 0
            start = number * self._every_ns if self._every_ns else episode.start
            end = max(horizon, episode.start) if episode.end is None else episode.end
            if (bucket := self._buckets.get(number)) is None:
                bucket = self._buckets[number] = Bucket(start, None, [Statistic()], start, end)
                self._next_due = min(self._next_due, number)
            if episode.first and (place := (episode.start, episode.key or "")) <= (bucket.first or place):
                bucket.first, bucket.why = place, episode.first.values.get("why")
            bucket.start = bucket.since = min(bucket.since, start)
            bucket.end, duration_ns = max(bucket.end, end), end - episode.start
            bucket.count += 1
            bucket.matched_ns += duration_ns
            bucket.statistics[0].absorb(Statistic(1, duration_ns, duration_ns))
            bucket.statistics[0].weigh(duration_ns, 1, with_spread=bool(self._summary.percentiles))

    def _before(self, number: float) -> list[Bucket]:
        if number <= self._next_due:
            return []
        due = [self._buckets.pop(each) for each in sorted(self._buckets) if each < number]
        self._next_due = min(self._buckets, default=math.inf)
        return due


def summary_of(plan: Plan) -> CutSummary | EpisodeSummary | None:
    if (summary := plan.query.summary) is None:
        return None
    return (CutSummary if summary is plan.query.shape else EpisodeSummary)(plan, summary)


def _row(bucket: Bucket, key: dict[str, Any], count: str) -> Row:
    start = None if bucket.start is None else format_time(bucket.start)
    return Row({"start": start, **key, count: bucket.count}, bucket.start, bucket.key, {})


def _ended(row: Row, bucket: Bucket) -> Row:
    row.cells["matched_ns"] = bucket.matched_ns
    row.cells.update({} if bucket.why is None else {"why": bucket.why})
    return row


def _measures(name: str, measure: Statistic, summary: Summary) -> dict[str, Any]:
    values: list[Any] = [None] * len(summary.suffixes)
    if measure.numbers:
        if not measure.weight:  # only the last instant of the range has none
            measure.weigh(measure.low, 1, with_spread=bool(summary.percentiles))
        infinities = {"has_infinity": measure.has_infinity, "has_minus_infinity": measure.has_minus_infinity}
        values = [measure.low, measure.high, unscaled(measure.total, measure.weight, **infinities)]
        values += measure.spread.percentiles(summary.percentiles) if measure.spread else ()
    return {f"{name}_{suffix}": value for suffix, value in zip(summary.suffixes, values, strict=True)}
