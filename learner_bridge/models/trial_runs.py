"""Running a trial's queries: read-only, on one snapshot, in one process, and for a bounded time."""

from __future__ import annotations

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import psycopg

from learner_bridge.plans.work import Work, work_of
from learner_bridge.postgres import Connection, fetch
from learner_bridge.stopwatch import Stopwatch

T = TypeVar("T")

_FLOAT_DIGITS = 9  # a sum of floats depends on the order of its rows
_LEAST_TIMEOUT_S, _MOST_TIMEOUT_S = 0.05, 2e6
_ATTEMPTS = 5


class TooSlow(Exception):
    pass


@dataclass(frozen=True)
class Run(Generic[T]):
    result: T
    seconds: float


class Runner:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.stopwatch = connection, Stopwatch(connection)
        self._elapsed_per_second = 1.0  # in the last run: above 1 while the backend waits for a core or a disk

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Planning belongs in here too, since it may call functions."""
        with self.connection.transaction(force_rollback=True):
            self.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            # A scan that starts where the last one stopped would make the counts differ from run to run.
            self.connection.execute("SET LOCAL max_parallel_workers = 0; SET LOCAL synchronize_seqscans = off")
            yield

    def count(self, sql: str, limit_s: float | None = None) -> Run[Work]:
        counting = f"EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {sql}"
        return self._run(counting, lambda rows: work_of(rows[0][0]), limit_s)

    def answer(self, sql: str, limit_s: float | None = None) -> Run[bytes]:
        return self._run(sql, digest_of_rows, limit_s)

    def _run(self, sql: str, read: Callable[[list[Any]], T], limit_s: float | None) -> Run[T]:
        """Raise `TooSlow` past `limit_s` on the stopwatch. A run that was cancelled while it waited is tried again."""
        timeout_s = _LEAST_TIMEOUT_S + (limit_s or 0) * self._elapsed_per_second
        for attempt in range(_ATTEMPTS):
            started_s, began = self.stopwatch.now_s(), time.perf_counter()
            try:
                with self.connection.transaction(force_rollback=True):  # which also undoes any setting
                    if limit_s is not None:
                        timeout_ms = round(1000 * min(timeout_s * 2**attempt, _MOST_TIMEOUT_S))
                        self.connection.execute(f"SET LOCAL statement_timeout = {timeout_ms}".encode())
                    rows = fetch(self.connection, sql)
            except psycopg.errors.QueryCanceled:
                if limit_s is None:
                    raise
                if self.stopwatch.now_s() - started_s >= limit_s:
                    break
            else:
                seconds = max(self.stopwatch.now_s() - started_s, 1e-6)
                self._elapsed_per_second = max((time.perf_counter() - began) / seconds, 1)
                return Run(read(rows), seconds)
        raise TooSlow


def digest_of_rows(rows: Iterable[Sequence[object]]) -> bytes:
    """A result in a form that compares equal whatever the order of its rows."""
    texts = (ascii([f"{it:.{_FLOAT_DIGITS}g}" if isinstance(it, float) else it for it in row]) for row in rows)
    return hashlib.blake2b("\n".join(sorted(texts)).encode()).digest()
