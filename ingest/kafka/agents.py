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
from retroscope.blockstore.store import Store
from retroscope.ingest.core import NewerFrameError
from retroscope.ingest.kafka.broker import Gauge, IngestError, ensure_topic
from retroscope.ingest.kafka.faust_app import IngestApp
from retroscope.ingest.kafka.partitions import Batch, Partitions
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
_WARN_S = 10.0
_UPKEEP_S = 2.0
_HANDOVER_S = 2 * DRAIN_S  # how long a finish waits for the partitions of a copy that may be stopping
_LOG_APPEND_TIME = 1  # the type of a timestamp that the broker gave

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
        self,
        topic: KafkaTopic,
        store: Store,
        *,
        partitions: int = DEFAULT_PARTITIONS,
        retention_ns: int | None = None,
        finish: bool = False,
    ) -> None:
        """A missing topic will be created with that many partitions.

        With `finish`, the topic must exist. `run` reads it to its end, seals it and returns, or else sets `unfinished`.
        """
        self.counters = Counters()
        self.group = ""  # the consumer group, once it runs
        self.unfinished = "it was stopped first" if finish else None  # why the topic was not sealed
        self._topic, self._store, self._new_partitions, self._finish = topic, store, partitions, finish
        self._upkeep = Upkeep(store, retention_ns)
        self._partitions = Partitions(topic.name)
        self._assigned = False
        self._shared_out = 0  # how many partitions the group had when it last gave this copy its share
        self._shared_out_at_s = 0.0
        self._made_anew = False  # since the consumer started
        self._failure: BaseException | None = None
        self._stop_asked = threading.Event()
        self._stopped_at: int | None = None  # by the store's clock
        self._give_up_at_s = float("inf")
        self._trust_gauge_at_s = self._warn_at_s = 0.0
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
        await ensure_topic(self._topic, None if self._finish else self._new_partitions)
        async with AsyncExitStack() as stack:
            stack.callback(self._writer.shutdown, wait=False)
            gauge = Gauge(self._topic)
            stack.push_async_callback(gauge.stop)
            try:
                await gauge.start()
                await self._enter_partitions(gauge)
                await self._name_group()
            except KafkaError as error:
                raise IngestError(f"cannot reach {self._topic}: {error}") from error
            except OSError as error:
                raise StoreError(f"cannot write to the store: {error}") from error
            while not await self._read_in(self.group, gauge):
                await self.revoke()
        if isinstance(self._failure, NewerFrameError | KafkaError):
            raise IngestError(f"cannot go on reading {self._topic}: {self._failure}") from self._failure
        if self._failure:
            raise self._failure

    async def _enter_partitions(self, gauge: Gauge) -> None:
        """Show every partition in the ledger, unsealed, before any is read."""
        await self._learn()
        before = self._partitions.progress()
        self._partitions.confirm(await gauge.first_listing(), before, now=self._store.clock())
        await asyncio.to_thread(self._publish, self._partitions.seal(self._store.clock()))

    async def _read_in(self, group: str, gauge: Gauge) -> bool:
        """Return True when stopped or failed, and False when it takes a new consumer: for another group or topic."""
        self._made_anew = False
        async with AsyncExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="retroscope-")))
            app = IngestApp(self._topic, self, group=group, scratch=scratch)
            stack.push_async_callback(app.stop)
            stack.push_async_callback(self._cancel_tasks)
            self._spawn("app", app.start)
            self._spawn("upkeep", self._keep_up)
            return await self._commit_until_stopped(app, gauge, group)

    async def _name_group(self) -> None:
        # Each store has a group of its own, since two that shared one would each get a part of the topic.
        self.group = f"retroscope-{self._topic.name}-{await asyncio.to_thread(self._store.identity)}"

    # What the Faust app calls.

    async def assign(self, numbers: set[int], *, of: int) -> None:
        await self._persist(self._learn)
        self._partitions.assign(numbers, now=self._store.clock())
        self._shared_out, self._shared_out_at_s, self.counters.partitions = of, time.monotonic(), len(numbers)
        self._assigned = True
        log.info("reading %d of the %d partitions of %s", len(numbers), of, self._topic)

    async def revoke(self) -> None:
        self._partitions.assign((), now=self._store.clock())
        self._assigned, self.counters.partitions, self.counters.lag = False, 0, None
        # The next owner reads on from what the store holds, so it would repeat a commit that is still being written.
        # One try is waited for, since a copy whose store fails must not keep the partitions from its peers.
        await asyncio.wrap_future(self._writer.submit(lambda: None))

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
            stored_at = round(record.timestamp * 1000) * 10**6 if record.timestamp_type == _LOG_APPEND_TIME else 0
            now = self._store.clock()
            self._partitions.take(record.partition, record.offset, record.value, stored_at=stored_at, now=now)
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
            if self._made_anew:
                # The consumer may hold records of either topic, and what it has not stored stays in Kafka.
                return bool(self._failure) or began_s >= self._give_up_at_s
            if group != self.group and not self._failure and not self._stop_asked.is_set():
                return False
            has_share = self._assigned and self._shared_out == self._partitions.listing.partitions
            if self._assigned and not has_share:
                self._spawn("share", lambda: app.expect_partitions(self._partitions.listing.partitions))
            finished = self._finish and has_share and self._may_finish()
            drained = self._stopped_at is not None and self._partitions.drained_since(self._stopped_at)
            last = finished or bool(self._failure) or (drained and has_share) or began_s >= self._give_up_at_s
            if last or self._partitions.has_records or began_s - sealed_s >= IDLE_COMMIT_S:
                sealed_s = began_s
                await self._commit(app, last=last, finished=finished)
            if finished:
                self.unfinished = None
        return True

    def _may_finish(self) -> bool:
        """Tell whether the topic can be sealed now. Stop if it never can."""
        if self._failure or self._stop_asked.is_set():
            return False
        held = self._shared_out - self.counters.partitions
        if held and time.monotonic() - self._shared_out_at_s > _HANDOVER_S:
            self.unfinished = f"another copy of ingest holds {held} of its {self._shared_out} partitions"
            self.stop()
        return self._partitions.at_end

    async def _commit(self, app: IngestApp, *, last: bool, finished: bool) -> None:
        """The one place that orders a commit: poison, then blocks, then their manifest, and only then offsets."""
        lag = self._partitions.lag if self._assigned else None
        stopped_at = self._stopped_at if last else None
        batch = self._partitions.seal(self._store.clock(), stopped_at=stopped_at, finished=finished)
        self._room.set()
        if not (batch.ledger.feeds or batch.intake):
            self.counters.lag = lag
            return
        await self._persist(lambda: asyncio.wrap_future(self._writer.submit(self._publish, batch)))
        self._count(batch, lag)
        offsets = {number: feed.next_offset for number, feed in batch.feeds.items()}
        if not offsets:
            return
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
        """Ask where the partitions end, and then whether those were still all the partitions of the same topic."""
        partitions, clock = self._partitions, self._store.clock
        positions, asked_at, began_s = partitions.positions(), clock(), time.monotonic()
        extents = await gauge.extents(positions, _OUTAGE_S)
        trusted = len(extents) == len(positions) and began_s >= self._trust_gauge_at_s
        partitions.measure(extents if trusted else {}, asked_at=asked_at, positions=positions, now=clock())
        before = partitions.progress()
        listing = await gauge.listing()
        if listing and not partitions.confirm(listing, before, now=clock()):
            log.warning("%s was made anew, and will be read from its start", self._topic)
            self._made_anew = True
        elif not listing or len(extents) < len(positions) or time.monotonic() - began_s > _OUTAGE_S:
            if began_s >= self._warn_at_s:
                log.warning("%s is slow to answer, out of reach, or deleted", self._topic)
                self._warn_at_s = time.monotonic() + _WARN_S
        else:
            return
        self._trust_gauge_at_s = time.monotonic() + _RECONNECT_S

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
