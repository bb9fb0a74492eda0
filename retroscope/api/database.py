"""A store that is open for queries."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retrolog.frame import NewerFrameError
from retroscope.api.results import Result
from retroscope.api.retiring import Retired, retire
from retroscope.api.stream import Progress, Settings, Stream
from retroscope.blockstore import coverage
from retroscope.blockstore.compaction import is_crowded
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.ingest.spool import Spool
from retroscope.ingest.upkeep import Upkeep, merge_crumbs
from retroscope.rql.errors import QueryError
from retroscope.rql.witnesses import Explains
from retroscope.workers import completeness
from retroscope.workers.control import Control
from retroscope.workers.rows import Rows
from retroscope.workers.schedule.job import Job, Request
from retroscope.workers.sinks.context import MOST_EVENTS

if TYPE_CHECKING:
    from retroscope.api.overview import Overview
    from retroscope.workers.live.watch import Watch

_POLL_S = 0.05
_KEPT_VALUES = 1 << 13


class Database:
    """Safe to share between threads. Each query sees the store as it is then."""

    def __init__(
        self,
        store: Store,
        *,
        patience_s: float = completeness.PATIENCE_NS / 1e9,
        shard_rows: int | None = None,
        upkeep: Upkeep | None = None,
    ) -> None:
        """A query waits up to `patience_s` for running nodes to report as far as its range goes.

        With `upkeep`, which the caller must close, no query compacts anything itself.
        """
        self.store = store
        self._spool = Spool(store)
        self._patience_s = patience_s
        self._shard_rows = shard_rows
        self._upkeep = upkeep

    def snapshot(self) -> Snapshot:
        """Take in what clients have spooled, and return the store as it then is."""
        return self._snapshot(self._upkeep)

    def _snapshot(self, upkeep: Upkeep | None) -> Snapshot:
        try:
            drained = self._spool.drain()
        except (NewerFrameError, OSError) as error:
            raise StoreError(f"cannot take in what clients have logged: {error}") from error
        snapshot = self.store.snapshot()
        if drained and upkeep is None:
            return merge_crumbs(self.store, snapshot)
        if drained and upkeep and is_crowded(snapshot):
            upkeep.start_merging()
        return snapshot

    def query(
        self,
        text: str,
        workers: int | None = None,
        *,
        scheduler: str | None = None,
        timeout: float | None = None,
        explain_match: bool = False,
        context: int = 0,
    ) -> Result:
        """Answer a query, or raise `QueryError`. `timeout` is in seconds.

        Rows past the first thousand or so are only counted, until they are asked for.
        """
        settings = Settings(workers, scheduler, timeout, context)
        job, judged_at = self._prepare(text, settings, explain_match)
        most = max(_KEPT_VALUES // (job.plan.values_in_row * (1 + context)), 1)
        with Stream(job, settings, judged_at) as stream:
            first: list[Rows] = []
            count = 0
            while count <= most and (rows := next(stream.batches(), None)):
                first.append(rows)
                count += len(rows)
            stream.only_count()

        def all_rows() -> Iterator[Rows]:
            with Stream(job, settings, judged_at) as again:
                yield from again.batches()
            if again.warnings != stream.warnings:
                raise QueryError("the store has lost blocks since this result was found; run the query again")

        return Result(stream, all_rows if count > most else lambda: first)

    def stream(
        self,
        text: str,
        workers: int | None = None,
        *,
        scheduler: str | None = None,
        timeout: float | None = None,
        explain_match: Explains = False,
        context: int = 0,
        progress: Progress | None = None,
        control: Control | None = None,
    ) -> Stream:
        """Like `query`, but give the rows as they are found. Use it in a `with` block, whose end stops the search."""
        settings = Settings(workers, scheduler, timeout, context, control)
        job, judged_at = self._prepare(text, settings, explain_match)
        return Stream(job, settings, judged_at, progress)

    def watch(self, text: str, *, control: Control | None = None) -> Watch:
        """Follow a query as events arrive. Use it in a `with` block."""
        from retroscope.workers.live.watch import Watch

        if self._upkeep:
            return Watch(self.store, self.snapshot, text, control)
        upkeep = Upkeep(self.store)
        return Watch(self.store, lambda: self._snapshot(upkeep), text, control, on_end=upkeep.close)

    def overview(self) -> Overview:
        """Tell what the store holds, and what is missing from it."""
        from retroscope.api.overview import overview

        return overview(self.snapshot(), now=self.store.clock())

    def retire(self, *names: str) -> list[Retired]:
        """From now on, unset what these nodes' ended runs wrote, take them out of NODES, and end their gaps."""
        return retire(self.store, self.snapshot, names, self._patience_s and coverage.PATIENCE_NS / 1e9 + 2)

    def _prepare(self, text: str, settings: Settings, explains: Explains) -> tuple[Job, int]:
        """Return the job, and the time at which its snapshot was taken."""
        if settings.workers is not None and settings.workers < 1:
            raise QueryError("workers must be at least 1")
        if not 0 <= settings.context <= MOST_EVENTS:
            raise QueryError(f"the context must be from 0 to the limit of {MOST_EVENTS:,} events")
        now = taken_at = self.store.clock()
        snapshot = self.snapshot()
        present = max(now, coverage.newest(snapshot.ledger, (block.last for block in snapshot.blocks), now=now) or now)
        # Past all that is known, so that a run which has not closed always owes something, even if its clock is ahead.
        request = Request(text, now, present + 1, explains, self._shard_rows, ahead_ns=present - now)
        job = Job(self.store, snapshot, request)
        if job.extent[1] > present:  # stamps too far ahead are searched too, but only by the queries that read them
            job = Job(self.store, snapshot, request := replace(request, until=job.extent[1] + 1))
        patience_s = self._patience_s if settings.timeout is None else min(self._patience_s, settings.timeout)
        give_up = time.monotonic() + (0 if job.plan.query.explain else patience_s)
        while completeness.awaited(job, now=taken_at) and time.monotonic() < give_up:
            time.sleep(_POLL_S)
            taken_at = self.store.clock()
            job = Job(self.store, self.store.poll(self.snapshot), request)
        return job, taken_at
