"""The driver for a fleet: a Faust agent feeds a Kafka topic's records to the core, and its batches are committed."""

from __future__ import annotations

import asyncio
import logging
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from aiokafka.errors import KafkaError

from retrolog.kafka_settings import KafkaTopic
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.ingest.core import NewerFrameError
from retroscope.ingest.kafka.broker import Gauge, IngestError, ensure_topic
from retroscope.ingest.kafka.faust_app import IngestApp
from retroscope.ingest.kafka.partitions import UNREAD, Batch, Partitions, feed_name
from retroscope.ingest.upkeep import Upkeep

if TYPE_CHECKING:
    from faust.types import Message

__all__ = ["Counters", "Ingest", "IngestError"]

DEFAULT_PARTITIONS = 8
COMMIT_S = 0.2
IDLE_COMMIT_S = 0.4
DRAIN_S = 5.0
_COMMIT_BYTES = 12 << 20
_GAUGE_WAIT_S = 0.04
_OUTAGE_S = 2.0  # a broker that answers more slowly than this was away
_RECONNECT_S = 3.0  # how long clients then get to deliver what they held, before an empty partition means anything
_RETRY_S = 1.0
_UPKEEP_S = 2.0

log = logging.getLogger(__name__)


@dataclass
class Counters:
    """What one ingest has stored since it started. Any thread may read them."""

    events: int = 0
    late_events: int = 0
    frames: int = 0
    poison: int = 0
    commits: int = 0
    store_failures: int = 0
    partitions: int = 0  # how many it reads now
    lag: int | None = None  # records that these hold beyond the last commit; None while that is not known


class Ingest:
    """Stores one topic. Copies that are given the same topic and store share its partitions.

    Await `run` in any event loop, or give it a thread of its own with `asyncio.run`. It handles no signals.
    """

    def __init__(
        self, topic: KafkaTopic, store: Store, *, partitions: int = DEFAULT_PARTITIONS, retention_ns: int | None = None
    ) -> None:
        """A missing topic will be created with that many partitions."""
        self.counters = Counters()
        self.group = ""  # the consumer group, once it runs
        self._topic, self._store, self._new_partitions = topic, store, partitions
        self._upkeep = Upkeep(store, retention_ns)
        self._partitions = Partitions(topic.name)
        self._assigned = False
        self._failure: BaseException | None = None
        self._stop_asked = threading.Event()
        self._stopped_at: int | None = None  # by the store's clock
        self._give_up_at_s = float("inf")
        self._trust_gauge_at_s = 0.0
        self._full, self._room = asyncio.Event(), asyncio.Event()
        # Always the same thread, since the allocator keeps a commit's worth of memory for each that has made one.
        self._writer = ThreadPoolExecutor(1, "ingest-writer")
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def stop(self, drain_s: float = DRAIN_S) -> None:
        """Make `run` store what the topic holds now, for that long at most, and return. Any thread may call this."""
        if not self._stop_asked.is_set():
            self._stopped_at, self._give_up_at_s = self._store.clock(), time.monotonic() + drain_s
            self._stop_asked.set()

    async def run(self) -> None:
        """Run until stopped, through outages of the broker and the store. Raises IngestError or StoreError."""
        count = await ensure_topic(self._topic, self._new_partitions)
        unread = {feed_name(self._topic.name, number): UNREAD for number in range(count)}
        try:
            await asyncio.to_thread(self._store.commit, {}, Ledger(feeds=unread))
            await self._name_group()
        except OSError as error:
            raise StoreError(f"cannot write to the store: {error}") from error
        try:
            while not await self._read_in(self.group):
                self.revoke()
        finally:
            self._writer.shutdown(wait=False)
        if isinstance(self._failure, NewerFrameError | KafkaError):
            raise IngestError(f"cannot go on reading {self._topic}: {self._failure}") from self._failure
        if self._failure:
            raise self._failure

    async def _read_in(self, group: str) -> bool:
        """Return True when stopped or failed, and False when the store turns out to have another group."""
        async with AsyncExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="retroscope-")))
            app = IngestApp(self._topic, self, group=group, scratch=scratch)
            gauge = Gauge(self._topic)
            stack.push_async_callback(gauge.stop)
            stack.push_async_callback(app.stop)
            stack.push_async_callback(self._cancel_tasks)
            try:
                await gauge.start()
            except KafkaError as error:
                raise IngestError(f"cannot reach {self._topic}: {error}") from error
            self._spawn("app", app.start)
            self._spawn("upkeep", self._keep_up)
            return await self._commit_until_stopped(app, gauge, group)

    async def _name_group(self) -> None:
        # Each store has a group of its own, since two that shared one would each get a part of the topic.
        self.group = f"retroscope-{self._topic.name}-{await asyncio.to_thread(self._store.identity)}"

    # What the Faust app calls.

    async def assign(self, numbers: set[int], *, of: int) -> None:
        await self._persist(self._learn)
        self._partitions.assign(numbers, of=of, now=self._store.clock())
        self._assigned, self.counters.partitions = True, len(numbers)
        log.info("reading %d of the %d partitions of %s", len(numbers), of, self._topic)

    def revoke(self) -> None:
        self._partitions.assign((), of=0, now=self._store.clock())
        self._assigned, self.counters.partitions, self.counters.lag = False, 0, None

    def positions(self) -> Mapping[int, int]:
        return self._partitions.positions()

    async def wait_for_room(self) -> None:
        while self._partitions.size_bytes >= _COMMIT_BYTES:
            self._room.clear()
            self._full.set()
            await self._room.wait()

    def take(self, record: Message) -> None:
        if self._failure:
            return
        try:
            written_at = int((record.timestamp or 0) * 1e9)
            now = self._store.clock()
            self._partitions.take(record.partition, record.offset, record.value, written_at=written_at, now=now)
        except Exception as error:
            self._failure = error

    # Committing.

    async def _commit_until_stopped(self, app: IngestApp, gauge: Gauge, group: str) -> bool:
        began_s = sealed_s = 0.0
        last = False
        while not last:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._full.wait(), max(began_s + COMMIT_S - time.monotonic(), 0.001))
            self._full.clear()
            began_s = time.monotonic()
            # Asked just before the seal, so that the commit can vouch for all the time up to now.
            await asyncio.wait([self._spawn("gauge", lambda: self._measure(gauge))], timeout=_GAUGE_WAIT_S)
            self._failure = self._failure or app.crash_reason
            if self._failure and not isinstance(self._failure, NewerFrameError):
                return True  # what was taken since the last commit cannot be trusted, and stays in Kafka
            if group != self.group and not self._failure and not self._stop_asked.is_set():
                return False
            drained = self._stopped_at is not None and self._partitions.drained_since(self._stopped_at)
            last = bool(self._failure) or (drained and self._assigned) or began_s >= self._give_up_at_s
            if last or self._partitions.has_records or began_s - sealed_s >= IDLE_COMMIT_S:
                sealed_s = began_s
                await self._commit(app, last=last)
        return True

    async def _commit(self, app: IngestApp, *, last: bool) -> None:
        """The one place that orders a commit: poison, then blocks, then their manifest, and only then offsets."""
        lag = self._partitions.lag if self._assigned else None
        batch = self._partitions.seal(self._store.clock(), stopped_at=self._stopped_at if last else None)
        self._room.set()
        if not batch.ledger.feeds:
            self.counters.lag = lag
            return
        await self._persist(lambda: asyncio.wrap_future(self._writer.submit(self._publish, batch)))
        self._count(batch, lag)
        offsets = {number: feed.next_offset for number, feed in batch.feeds.items()}
        if last:
            await self._cancel_tasks("offsets")
        task = self._spawn("offsets", lambda: self._commit_offsets(app, offsets))
        if last:
            await asyncio.wait([task], timeout=_RETRY_S)

    def _publish(self, batch: Batch) -> None:
        for name, records in batch.set_aside.items():
            self._store.set_aside(name, records)
        self._store.commit(batch.writes, batch.ledger)

    def _count(self, batch: Batch, lag: int | None) -> None:
        counters = self.counters
        counters.events += batch.intake.events
        counters.late_events += batch.intake.late_events
        counters.frames += batch.intake.frames
        counters.poison += batch.poison
        counters.commits += 1
        counters.lag = lag
        for name in batch.set_aside:
            log.warning("records that are not frames were kept in set-aside/%s", name)

    async def _commit_offsets(self, app: IngestApp, offsets: Mapping[int, int]) -> None:
        # They serve only those who watch the group's lag, and the next commit makes up for one that fails.
        with suppress(KafkaError):
            await app.commit_positions(offsets)

    async def _persist(self, work: Callable[[], Awaitable[None]]) -> None:
        """Repeat work on the store until it succeeds, or the time for stopping has run out."""
        while True:
            try:
                return await work()
            except (OSError, StoreError) as error:
                self.counters.store_failures += 1
                if time.monotonic() >= self._give_up_at_s:
                    raise StoreError(f"the store failed, and the unstored records stay in Kafka: {error}") from error
                log.warning("the store failed, and will be tried again: %s", error)
                await asyncio.sleep(_RETRY_S)

    # Work in the background.

    async def _measure(self, gauge: Gauge) -> None:
        positions, asked_at, began_s = self._partitions.positions(), self._store.clock(), time.monotonic()
        extents = await gauge.extents(positions)
        if len(extents) < len(positions) or time.monotonic() - began_s > _OUTAGE_S:
            log.warning("%s is slow to answer, or out of reach", self._topic)
            self._trust_gauge_at_s = time.monotonic() + _RECONNECT_S
        elif began_s >= self._trust_gauge_at_s:
            self._partitions.measure(extents, asked_at=asked_at, positions=positions)

    async def _learn(self) -> None:
        self._partitions.learn((await asyncio.to_thread(self._store.snapshot)).ledger)

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(_UPKEEP_S)
            await self._persist(self._name_group)
            await self._persist(self._learn)
            if 0 in self._partitions.positions():  # so that one of the copies does it
                await self._persist(lambda: asyncio.to_thread(self._upkeep.run))

    def _spawn(self, name: str, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """Start a task, unless the last of that name is still running. If it fails, so does the ingest."""

        async def watched() -> None:
            try:
                await work()
            except Exception as error:
                self._failure = self._failure or error

        if name not in self._tasks or self._tasks[name].done():
            self._tasks[name] = asyncio.create_task(watched(), name=f"ingest-{name}")
        return self._tasks[name]

    async def _cancel_tasks(self, *names: str) -> None:
        tasks = [task for name, task in self._tasks.items() if name in names or not names]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
