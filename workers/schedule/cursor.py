"""The one sweep: a search that has read a store up to some time, and can go on from there.

A stored query, a WATCH, a monitor and the timeline differ only in their sinks, and in how far they tell it to go.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.writes import EARLIEST
from retroscope.rql.physical import Plan
from retroscope.rql.shards import Shard
from retroscope.rql.tree import Episodes
from retroscope.workers.causal.feeding import PossibleFeeder
from retroscope.workers.causal.window import joined
from retroscope.workers.control import Control
from retroscope.workers.evaluate.evaluator import Codes
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.jit import Overflow
from retroscope.workers.scan.batch import Array
from retroscope.workers.scan.labels import Labels
from retroscope.workers.schedule.carrying import carried_before
from retroscope.workers.schedule.feeding import Feeder, Tables
from retroscope.workers.schedule.job import Job
from retroscope.workers.sinks.pages import Page
from retroscope.workers.sinks.pieces import PieceSink
from retroscope.workers.sinks.rows import RowSink
from retroscope.workers.sinks.stretches import StretchSink


class Sink(Protocol):
    def pages(self, cuts: Cuts) -> Iterable[Page]:
        """Take the next cuts, and give any pages that they make."""


def answer_sink(plan: Plan, control: Control) -> Sink:
    if (shape := plan.query.shape) is None:
        return RowSink(plan, control)
    return PieceSink(plan, shape) if isinstance(shape, Episodes) else StretchSink(plan, shape)


def search_shard(job: Job, shard: Shard, control: Control) -> Iterator[Page]:
    yield from Cursor(job, shard.start, control, [answer_sink(job.plan, control)]).pages(job.snapshot, shard.end)


class Cursor:
    def __init__(
        self, job: Job, start: int, control: Control, sinks: Sequence[Sink], observe: Callable[[Tables], object] = bool
    ) -> None:
        """`observe` is shown the writes as they are read."""
        self._job, self._start, self._control, self._sinks, self._observe = job, start, control, sinks, observe
        self._keys = Labels([None])
        self._is_exact = False
        self._feeder: Feeder | None = None
        self._undecided: tuple[int, int] | None = None  # since the last page

    def pages(self, snapshot: Snapshot, end: int) -> Iterator[Page]:
        """Go on to `end`, in a snapshot that agrees with the earlier ones about all that was read."""
        reader, told = Reader(self._job.store, snapshot), 0
        for page in self._exact_pages(reader, end):
            page.damage, told = list(reader.damage.values())[told:], len(reader.damage)
            page.undecided, self._undecided = self._undecided, None
            yield page

    def peek(self, time: int) -> tuple[Array, dict[int, Codes]] | None:
        """As `Search.peek`, at the time that it has reached."""
        try:
            return self._feeder.search.peek(time) if self._feeder else None
        except Overflow:
            self._is_exact, self._feeder = True, None
            return None

    @property
    def is_undecided(self) -> bool:
        """Whether a verdict that stands is one that POSSIBLY gave up on."""
        return self._feeder is not None and self._feeder.search.is_undecided

    def _exact_pages(self, reader: Reader, end: int) -> Iterator[Page]:
        try:
            yield from self._pages(reader, end)
        except Overflow:
            # The sinks have seen nothing of the batch that overflowed, so a new search takes over where they are.
            self._is_exact, self._feeder = True, None
            yield from self._pages(reader, end)

    def _pages(self, reader: Reader, end: int) -> Iterator[Page]:
        self._feeder = self._feeder or self._begun(reader)
        for cuts in self._feeder.cuts(reader, end, self._observe):
            self._start = max(self._start, cuts.until + 1)
            self._undecided = joined(self._undecided, cuts.undecided)
            for sink in self._sinks:
                yield from sink.pages(cuts)
            if cuts.failure:
                yield Page(cuts.until, failure=cuts.failure)
                return
        yield Page(end)

    def _begun(self, reader: Reader) -> Feeder:
        job, programs = self._job, self._job.programs(exact=self._is_exact)
        if programs.plan.method:
            return PossibleFeeder(job, programs, self._keys, self._control, reader, self._start)
        if (lookback_ns := programs.plan.lookback_ns) is None:
            begin, memories = carried_before(job, programs, reader, self._start, self._control)
        else:
            begin, memories = max(self._start - lookback_ns, EARLIEST), None
        feeder = Feeder(job, programs, self._keys, self._control, begin=begin, start=self._start)
        if memories is not None:
            feeder.search.remember(memories, begin - 1)
        return feeder
