"""A query's answer, as a stream of rows."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace

from retroscope.rql.columns import Column
from retroscope.rql.errors import QueryError
from retroscope.rql.explain import explain
from retroscope.rql.times import parse_time
from retroscope.workers import completeness
from retroscope.workers.control import Control, Halted
from retroscope.workers.gaps import Missing, warnings_of
from retroscope.workers.rows import Row, Rows
from retroscope.workers.schedule.collector import Collector
from retroscope.workers.schedule.job import Job
from retroscope.workers.schedule.threads import on_threads
from retroscope.workers.sinks.context import Context
from retroscope.workers.sinks.pages import Page

Progress = Callable[[int, int], object]


@dataclass(frozen=True)
class Settings:
    workers: int | None = None
    scheduler: str | None = None
    timeout: float | None = None
    context: int = 0
    control: Control | None = None  # halting it cancels the query


class Stream:
    """Rows as they are found. The totals, `complete` and `warnings` are final after the last row."""

    def __init__(self, job: Job, settings: Settings, judged_at: int, progress: Progress | None = None) -> None:
        plan = job.plan
        self.is_explain = plan.query.explain
        self.nodes = plan.nodes
        self.columns = (Column("topic", "value"), Column("detail", "value")) if self.is_explain else plan.columns
        asked = {"why": job.request.explains, "context": settings.context}
        self.evidence = [name for name in asked if asked[name] and not self.is_explain]
        if taken := set(self.evidence).intersection(column.name for column in self.columns):
            raise QueryError(f'the rows will have a column "{min(taken)}"; give that item another name with AS')
        self.complete = False
        self.warnings: list[str] = []
        self.gaps: list[Missing] = []
        self._job, self._settings, self._judged_at, self._progress = job, settings, judged_at, progress
        self._control = Control.under(settings.control)
        self._deadline_s = math.inf
        self._rows_built = 0
        self._collector = Collector(plan, job.horizon_in(job.snapshot), self._control.pause)
        self._batches = self._explain() if self.is_explain else self._search()
        self._rows = (row for batch in self._batches for row in batch.dicts())

    @property
    def cuts_examined(self) -> int:
        return self._collector.cuts_examined

    @property
    def cuts_matched(self) -> int:
        return self._collector.cuts_matched

    @property
    def matched(self) -> bool:
        """Whether there is a matching cut, or under EPISODES an episode that is long enough."""
        return self._collector.matched

    @property
    def stopped_early(self) -> bool:
        return self._collector.stopped_at is not None

    @property
    def row_count(self) -> int:
        """How many rows the answer has, with those that `only_count` did not build."""
        is_built = self._control.wants_rows or self._job.plan.query.shape or self.is_explain
        return self._rows_built if is_built else self.cuts_matched

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def batches(self) -> Iterator[Rows]:
        """Give the rows column by column, in place of one at a time."""
        return self._batches

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()
        self._batches.close()

    def only_count(self) -> None:
        """Finish the search for its totals, without building the rest of the rows."""
        query = self._job.plan.query
        self._control.wants_rows = query.limit is not None or query.order is not None
        self._settings = replace(self._settings, context=0)
        for _ in self._batches:
            pass

    def cancel(self) -> None:
        """From any thread, make the reading of the rows end with an error."""
        self._control.halted = True

    def _explain(self) -> Generator[Rows]:
        self.complete = True
        topics, details = zip(*explain(self._job.plan, self._job.shards(), *self._job.extent), strict=True)
        self._rows_built = len(topics)
        yield Rows({"topic": list(topics), "detail": list(details)})

    def _search(self) -> Generator[Rows]:
        job, collector, timeout = self._job, self._collector, self._settings.timeout
        context = Context(job, self._settings.context, self._control.pause) if self._settings.context else None
        with contextlib.ExitStack() as stack:
            if timeout is not None:
                self._deadline_s = time.monotonic() + timeout
                timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self.cancel)
                timer.daemon = True
                timer.start()
                stack.callback(timer.cancel)
            pages = stack.enter_context(contextlib.closing(self._pages()))
            try:
                for rows in collector.batches(self._reported(pages)):
                    self._rows_built += len(rows)
                    yield from self._with_context(rows, context) if context else [rows]
            except Halted:
                reason = f"ran past its timeout of {timeout:g} s" if self._is_late else "was cancelled"
                raise QueryError(f"the query {reason}") from None
        damage = collector.damage.values()
        until = next(end for end in (collector.stopped_at, job.plan.query.end, job.whole.end) if end is not None)
        start, undecided = job.plan.query.start, collector.undecided
        self.gaps = completeness.gaps(job, damage, now=self._judged_at, start=start, until=until, undecided=undecided)
        self.warnings, self.complete = warnings_of(self.gaps), not self.gaps

    def _with_context(self, rows: Rows, context: Context) -> Iterator[Rows]:
        """A row at a time, since each takes a while."""
        for row in rows.dicts():
            if not self._settings.context:
                return
            self._control.pause()
            when, key = row[self.columns[0].name], row.get("key") if self._job.plan.query.per_key else None
            row["context"] = [] if when is None else context.before(parse_time(when), key)
            yield Rows.of([row], [*rows.cells, "context"])

    @property
    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline_s

    def _pages(self) -> Generator[Page]:
        settings = self._settings
        if settings.scheduler is None:
            return on_threads(self._job, self._control, settings.workers or os.cpu_count() or 1)
        try:
            from retroscope.workers.schedule.cluster import on_dask
        except ImportError as error:
            raise QueryError(f"a scheduler needs Dask: install retroscope[dask] ({error})") from None
        return on_dask(self._job, self._control, settings.scheduler, settings.workers, settings.timeout)

    def _reported(self, pages: Iterator[Page]) -> Iterator[Page]:
        first, last = self._job.extent
        first, last = max(first, self._job.whole.start), min(last, self._job.whole.end)
        for page in pages:
            if self._is_late:
                raise Halted
            if self._progress and first < last:
                self._progress(min(max(page.until, first), last) - first, last - first)
            yield page
