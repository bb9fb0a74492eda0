"""Running a request's work on a thread, within the server's limits, for as long as its client stays."""

from __future__ import annotations

import asyncio
import contextlib
import os
import queue
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, Gauge, Histogram
from starlette.requests import Request

from retroscope.api.database import Database
from retroscope.rql.errors import QueryError
from retroscope.workers.control import Control, Halted

T = TypeVar("T")
Emit = Callable[[T], None]

_CHECK_S = 0.1
_END = object()


@dataclass(frozen=True)
class Limits:
    seconds: float = 60
    rows: int = 100_000
    queries: int = max(2 * (os.cpu_count() or 1), 4)  # more wait their turn, within their time
    waiting: int = 100
    watches: int = 50


class Busy(Exception):
    pass


class Service:
    def __init__(
        self, database: Database, limits: Limits, registry: CollectorRegistry, scheduler: str | None = None
    ) -> None:
        self.database = database
        self.limits = limits
        self.scheduler = scheduler
        self.is_stopping: Callable[[], bool] = bool
        self._turns = threading.Semaphore(limits.queries)
        self._admitted = {"queries": 0, "watches": 0}
        self._latency = Histogram("retroscope_query_seconds", "Queries' durations", ["outcome"], registry=registry)
        for outcome in ("answered", "failed", "cancelled"):
            self._latency.labels(outcome)
        for kind in self._admitted:
            gauge = Gauge(f"retroscope_{kind}", f"The {kind} in progress", registry=registry)
            gauge.set_function(lambda kind=kind: self._admitted[kind])  # type: ignore[misc]

    async def run(self, request: Request, work: Callable[[Control], T]) -> T:
        def once(halt: Control, emit: Emit[T]) -> None:
            emit(work(halt))

        results = [each async for each in self.query(request, once)]
        if not results:
            raise QueryError("the query was cancelled")
        return results[0]

    def query(self, request: Request, work: Callable[[Control, Emit[T]], None]) -> AsyncGenerator[T]:
        """Yield what the work emits."""

        def in_turn(halt: Control, emit: Emit[T]) -> None:
            started, outcome = time.monotonic(), "failed"
            try:
                while not self._turns.acquire(timeout=_CHECK_S):
                    halt.pause()
                try:
                    work(halt, emit)
                finally:
                    self._turns.release()
                outcome = "answered"
            finally:
                outcome = "cancelled" if halt.halted and outcome == "failed" else outcome
                self._latency.labels(outcome).observe(time.monotonic() - started)

        return self._produce(
            request, in_turn, "queries", self.limits.queries + self.limits.waiting, self.limits.seconds
        )

    def watch(self, request: Request, work: Callable[[Control, Emit[T]], None]) -> AsyncGenerator[T]:
        return self._produce(request, work, "watches", self.limits.watches, float("inf"))

    async def _produce(
        self, request: Request, work: Callable[[Control, Emit[T]], None], kind: str, most: int, seconds: float
    ) -> AsyncGenerator[T]:
        if self._admitted[kind] >= most:
            raise Busy(f"the server already has its limit of {most} {kind}")
        loop, halt, arrived = asyncio.get_running_loop(), Control(), asyncio.Event()
        emitted: queue.Queue[Any] = queue.Queue(4)

        def emit(item: Any) -> None:
            while True:
                halt.pause()
                with contextlib.suppress(queue.Full):
                    emitted.put(item, timeout=_CHECK_S)
                    loop.call_soon_threadsafe(arrived.set)
                    return

        def run() -> None:
            with contextlib.suppress(Halted):
                try:
                    work(halt, emit)
                except Exception as error:
                    emit(error)
                emit(_END)

        # A timer, so that the limit holds even while a client that does not read keeps this generator suspended.
        timer = loop.call_later(min(seconds, 1e9), setattr, halt, "halted", True)
        with self._counted(kind):
            threading.Thread(target=run, name=f"retroscope-{kind}", daemon=True).start()
            try:
                while not await request.is_disconnected():
                    if halt.halted:
                        raise QueryError(f"the query ran past the server's limit of {seconds:g} s")
                    if self.is_stopping():
                        raise Busy("the server is stopping")
                    if emitted.empty():
                        arrived.clear()
                        with contextlib.suppress(TimeoutError):
                            await asyncio.wait_for(arrived.wait(), _CHECK_S)
                    elif (item := emitted.get()) is _END:
                        return
                    elif isinstance(item, Exception):
                        raise item
                    else:
                        yield item
            finally:
                timer.cancel()
                halt.halted = True

    @contextlib.contextmanager
    def _counted(self, kind: str) -> Iterator[None]:
        self._admitted[kind] += 1
        try:
            yield
        finally:
            self._admitted[kind] -= 1
