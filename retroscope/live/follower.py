"""One unbroken pass of a standing query over a store that grows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from retroscope.blockstore.reader import Damage
from retroscope.blockstore.snapshot import Snapshot
from retroscope.rql.tree import Episodes, Expr
from retroscope.workers import joining
from retroscope.workers.job import Cursor, Job
from retroscope.workers.pages import Page, Piece
from retroscope.workers.rows import Row, error_of, row_of
from retroscope.workers.search import Control


class Report(NamedTuple):
    row: Row
    end: int | None = None  # of an episode that has closed
    opens: bool = False


class Follower:
    def __init__(self, job: Job, start: int, control: Control, gauged: Sequence[Expr] = ()) -> None:
        self._job = job
        self._plan = job.plan
        self._cursor = Cursor(job, start, control, gauged)
        self._joiner = joining.Joiner(job.plan)
        self._too_short: dict[str | None, Piece] = {}  # open episodes that LASTING does not yet keep, oldest first
        self.announced: dict[str | None, Piece] = {}  # the other open ones
        self.gauges = self._cursor.gauges
        self.damage: dict[str, Damage] = {}

    @property
    def earliest_open(self) -> int | None:
        """The start of the oldest episode or bucket that has not ended."""
        return next((piece.start for piece in self._joiner.open.values()), None)

    def pages(self, snapshot: Snapshot, until: int) -> Iterator[tuple[Page, list[Report]]]:
        """Go on to `until`, in a snapshot that agrees with the earlier ones about all that was read."""
        horizon = self._job.horizon_in(snapshot)
        for page in self._cursor.pages(snapshot, until):
            self.damage.update((damage.path, damage) for damage in page.damage)
            if page.failure:
                raise error_of(page.failure, self._plan.query)
            if self._plan.query.shape is None:
                yield page, [Report(row_of(match, self._plan)) for match in page.matches]
            elif isinstance(self._plan.query.shape, Episodes):
                yield page, list(self._episodes(page, min(page.until, horizon), self._plan.query.shape.lasting_ns))
            else:
                yield page, [self._whole(piece) for piece in self._joiner.add(page)]

    def finish(self) -> list[Report]:
        """Give the buckets that the end of the range cuts short."""
        is_summary = not isinstance(self._plan.query.shape, Episodes)
        return [self._whole(piece) for piece in self._joiner.finish(0)] if is_summary else []

    def opening(self, piece: Piece, horizon: int) -> Report:
        still_open = Piece(piece.start, piece.key, None, piece.cuts, piece.statistics, piece.first)
        return Report(joining.row_of(still_open, self._plan, horizon), opens=True)

    def _whole(self, piece: Piece) -> Report:
        return Report(joining.row_of(piece, self._plan, 0), piece.end)

    def _episodes(self, page: Page, horizon: int, lasting_ns: int) -> Iterator[Report]:
        for piece in self._joiner.closed(page):
            assert piece.end is not None
            if self.announced.pop(piece.key, None) is None:
                yield self.opening(piece, piece.end)
            yield self._whole(piece)
        for piece in page.pieces:
            if piece.end is not None:
                self._too_short.pop(piece.key, None)
            elif self._joiner.open.get((piece.key, 0)) is piece:
                self._too_short[piece.key] = piece
        ripe = []
        for piece in self._too_short.values():
            if max(horizon - piece.start, 0) < lasting_ns:
                break
            ripe.append(piece)
        for piece in ripe:
            self.announced[piece.key] = self._too_short.pop(piece.key)
            yield self.opening(piece, horizon)
