"""Searching shards side by side, and handing their pages on in order."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Protocol

from retroscope.rql.shards import Shard, cut_range
from retroscope.workers.control import Control
from retroscope.workers.schedule.cursor import search_shard
from retroscope.workers.schedule.job import Job
from retroscope.workers.sinks.pages import Page

_SHARDS_FOR_EACH_WORKER = 8


class Turn(Protocol):
    """Work on a shard that has been started. It stops at a bounded number of rows, so none pile up unread."""

    def finish(self) -> tuple[list[Page], Turn | None]:
        """Wait for the pages, and start the shard's next turn if it needs one."""


def take_turn(pages: Iterator[Page], *, most_rows: int, is_due: Callable[[], bool]) -> tuple[list[Page], bool]:
    """Return some pages, and whether more may follow. Once it `is_due`, any row ends the turn."""
    taken, rows = [], 0
    for page in pages:
        taken.append(page)
        rows += page.size_in_rows
        if rows >= most_rows or (rows and is_due()):
            return taken, True
    return taken, False


def in_order(shards: Sequence[Shard], begin: Callable[[Shard], Turn], at_once: int) -> Iterator[Page]:
    waiting = iter(shards)
    started = deque(map(begin, itertools.islice(waiting, at_once)))
    while started:
        pages, following = started.popleft().finish()
        if following is None:
            started.extend(map(begin, itertools.islice(waiting, 1)))
        else:
            started.appendleft(following)
        yield from pages


def rows_in_turn(job: Job, values: int) -> int:
    query = job.plan.query
    rows = max(values // job.plan.values_in_row, 1)
    return min(rows, query.limit or 1) if query.stops_at_limit else rows


def on_threads(job: Job, control: Control, workers: int) -> Generator[Page]:
    # Each shard pays for its start, so neighbours are joined until there are just enough to keep the workers busy.
    shards = job.shards() if workers > 1 else cut_range(job.searched, [], 0)
    step = max(len(shards) // (_SHARDS_FOR_EACH_WORKER * workers), 1)
    shards = [Shard(shards[at].start, shards[at : at + step][-1].end) for at in range(0, len(shards), step)]
    most_rows = rows_in_turn(job, 1 << 15)

    class ThreadTurn:
        def __init__(self, pages: Iterator[Page]) -> None:
            self._pages = pages
            self._is_awaited = threading.Event()
            self._future = pool.submit(take_turn, pages, most_rows=most_rows, is_due=self._is_awaited.is_set)

        def finish(self) -> tuple[list[Page], Turn | None]:
            self._is_awaited.set()
            # A wait without a timeout would miss a Ctrl-C that the system delivers to another thread.
            while not wait([self._future], timeout=0.1).done:
                pass
            pages, has_more = self._future.result()
            return pages, ThreadTurn(self._pages) if has_more else None

    with ThreadPoolExecutor(workers, "retroscope") as pool:
        try:
            yield from in_order(shards, lambda shard: ThreadTurn(search_shard(job, shard, control)), 2 * workers)
        except BaseException:
            control.halted = True
            raise
