"""One unbroken pass of a standing query over a store that grows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from retroscope.blockstore.reader import Damage
from retroscope.blockstore.snapshot import Snapshot
from retroscope.workers.causal.window import Times, joined
from retroscope.workers.control import Control
from retroscope.workers.schedule.cursor import Cursor, Sink, answer_sink
from retroscope.workers.schedule.job import Job
from retroscope.workers.sinks import joining
from retroscope.workers.sinks.gauges import Gauges
from retroscope.workers.sinks.ordering import Row, error_of, rows_of
from retroscope.workers.sinks.pages import Page, Piece
from retroscope.workers.sinks.summaries import Bucket, summary_of


class Report(NamedTuple):
    row: Row
    span: tuple[int, int] | None = None  # of the cuts behind an episode or a bucket that has ended
    opens: bool = False


class Swept(Exception):
    """A compaction has replaced and deleted a block of the snapshot that was being read."""


class Follower:
    def __init__(self, job: Job, start: int, control: Control, earlier_starts: Mapping[str | None, int]) -> None:
        """`earlier_starts` has, by key, those of the episodes that were open before retention cut into them."""
        self._job, self._earlier_starts = job, dict(earlier_starts)
        self._plan = job.plan
        self.gauges = Gauges(job.plan) if job.plan.purpose == "monitor" else None
        sinks: list[Sink] = [*filter(None, [self.gauges]), answer_sink(job.plan, control)]
        self._cursor = Cursor(job, start, control, sinks)
        self._joiner = joining.Joiner(job.plan)
        self._summary = summary_of(job.plan)
        self.announced = self._joiner.announced
        self.damage: dict[str, Damage] = {}
        self.undecided: Times | None = None

    @property
    def is_undecided(self) -> bool:
        return self._cursor.is_undecided

    @property
    def earliest_open(self) -> int | None:
        """The first cut behind any episode or bucket that has not ended."""
        return (self._summary or self._joiner).earliest_open

    def pages(self, snapshot: Snapshot, until: int) -> Iterator[tuple[Page, list[Report]]]:
        """Go on to `until`, in a snapshot that agrees with the earlier ones about all that was read.

        After `Swept` it still knows what was open at its last page, and can go no further.
        """
        for page in self._cursor.pages(snapshot, until):
            if page.damage:
                in_force = {block.path for block in self._job.store.snapshot().blocks}
                if any(damage.path not in in_force for damage in page.damage):
                    raise Swept
            self.damage.update((damage.path, damage) for damage in page.damage)
            self.undecided = joined(self.undecided, page.undecided)
            if page.failure:
                raise error_of(page.failure, self._plan.query)
            if self._plan.query.shape is None:
                yield page, list(map(Report, rows_of(page.matches, self._plan.query))) if page.matches else []
            elif self._summary:
                yield page, self._buckets(self._summary.add(page, self._job.whole.end))
            else:
                for piece in page.pieces if self._earlier_starts else ():
                    if piece.start == self._job.whole.start and piece.cuts:
                        piece.start = self._earlier_starts.pop(piece.key, piece.start)
                turns = self._joiner.turns(page, page.until)
                yield (
                    page,
                    [self._whole(each) if is_whole else self.opening(each, page.until) for each, is_whole in turns],
                )
        if self.gauges and (standing := self._cursor.peek(until)):
            self.gauges.bring_up(*standing)

    def finish(self) -> list[Report]:
        """Give the buckets that the end of the range cuts short."""
        return self._buckets(self._summary.finish(self._job.whole.end)) if self._summary else []

    def opening(self, piece: Piece, horizon: int) -> Report:
        """An episode that has already ended opens with its whole duration."""
        until = horizon if piece.end is None else piece.end
        return Report(joining.row_of(replace(piece, end=None), self._plan, until), opens=True)

    def _whole(self, piece: Piece) -> Report:
        return Report(joining.row_of(piece, self._plan, 0), (piece.start, piece.end or 0))

    def _buckets(self, buckets: Iterable[Bucket]) -> list[Report]:
        assert self._summary
        return [Report(self._summary.row_of(bucket), (bucket.since, bucket.end)) for bucket in buckets]
