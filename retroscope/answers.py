"""A query's answer, as a stream of rows."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

from retroscope import completeness
from retroscope.rql.columns import Column
from retroscope.rql.errors import QueryError
from retroscope.rql.explain import explain
from retroscope.workers.context import Context
from retroscope.workers.executors import on_threads
from retroscope.workers.gathering import Gathering
from retroscope.workers.job import Job
from retroscope.workers.pages import Page
from retroscope.workers.search import Control, Halted

Row = dict[str, Any]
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
        self.evidence = [
            name for name, wanted in (("why", job.request.explains), ("context", settings.context)) if wanted
        ]
        if taken := set(self.evidence).intersection(column.name for column in self.columns):
            raise QueryError(f'the rows will have a column "{min(taken)}"; give that item another name with AS')
        self.complete = False
        self.warnings: list[str] = []
        self._job, self._settings, self._judged_at, self._progress = job, settings, judged_at, progress
        self._control = Control.under(settings.control)
        self._deadline_s = math.inf
        self._gathering = Gathering(plan, job.horizon_in(job.snapshot))
        self._rows = self._explain() if self.is_explain else self._search()

    @property
    def cuts_examined(self) -> int:
        return self._gathering.cuts_examined

    @property
    def cuts_matched(self) -> int:
        return self._gathering.cuts_matched

    @property
    def matched(self) -> bool:
        """Whether there is a matching cut, or under EPISODES an episode that is long enough."""
        return self._gathering.matched

    @property
    def stopped_early(self) -> bool:
        return self._gathering.stopped_at is not None

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()

    def only_count(self) -> None:
        """Finish the search for its totals, without building the rest of the rows."""
        query = self._job.plan.query
        self._control.wants_rows = query.limit is not None or query.order is not None
        self._settings = replace(self._settings, context=0)
        for _ in self._rows:
            pass

    def cancel(self) -> None:
        """From any thread, make the reading of the rows end with an error."""
        self._control.halted = True

    def _explain(self) -> Generator[Row]:
        self.complete = True
        for topic, detail in explain(self._job.plan, self._job.shards(), *self._job.extent):
            yield {"topic": topic, "detail": detail}

    def _search(self) -> Generator[Row]:
        job, gathering, timeout = self._job, self._gathering, self._settings.timeout
        context = Context(job, self._settings.context) if self._settings.context else None
        with contextlib.ExitStack() as stack:
            if timeout is not None:
                self._deadline_s = time.monotonic() + timeout
                timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self.cancel)
                timer.daemon = True
                timer.start()
                stack.callback(timer.cancel)
            pages = stack.enter_context(contextlib.closing(self._pages()))
            try:
                for row in gathering.rows(self._reported(pages)):
                    if context and self._settings.context:
                        self._control.pause()
                        row.cells["context"] = [] if row.time is None else context.before(row.time, row.key)
                    yield row.cells
            except Halted:
                reason = f"ran past its timeout of {timeout:g} s" if self._is_late else "was cancelled"
                raise QueryError(f"the query {reason}") from None
        damage = gathering.damage.values()
        until = next(end for end in (gathering.stopped_at, job.plan.query.end, job.whole.end) if end is not None)
        self.warnings = completeness.warnings(job, damage, now=self._judged_at, start=job.plan.query.start, until=until)
        self.complete = not self.warnings

    @property
    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline_s

    def _pages(self) -> Generator[Page]:
        settings = self._settings
        if settings.scheduler is None:
            return on_threads(self._job, self._control, settings.workers or os.cpu_count() or 1)
        try:
            from retroscope.workers.cluster import on_dask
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
