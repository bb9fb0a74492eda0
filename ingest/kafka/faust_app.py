"""A Faust app whose agent is given each partition's records in order, from where its reader says, without a hole.

This module holds all that ingest needs of Faust's private parts, which is why Faust is pinned. Its acks are off,
because they can commit past records that were never stored.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import retroscope.ingest.kafka.faust_import  # noqa: F401

# isort: split
import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaConnectionError
from faust.app import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message, StreamT

from retrolog.kafka_settings import KafkaTopic

_SESSION_S = 6.0  # how soon a killed peer's partitions are taken over; by default, brokers allow no less
_CONNECT_S = 10.0
_LEAVE_S = 2.0
_FETCH_RECORDS = 64  # of up to a megabyte each
_FAUST_LOG = logging.getLogger("faust")  # a subclass would otherwise log Faust's messages under this module's name


class Reader(Protocol):
    async def assign(self, numbers: set[int], *, of: int) -> None: ...
    async def revoke(self) -> None: ...
    def positions(self) -> Mapping[int, int]: ...
    async def wait_for_room(self) -> None: ...

    def take(self, record: Message) -> None:
        """Must not raise: Faust would restart the agent, and go on from the next record."""


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = _FAUST_LOG
    _starting: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._starting = asyncio.create_task(super().start())
        await asyncio.shield(self._starting)

    async def stop(self) -> None:
        # A thread that is still starting misses the stop, and then keeps the process from ever exiting.
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        await super().stop()

    async def on_start(self) -> None:
        try:
            await asyncio.wait_for(super().on_start(), _CONNECT_S)
        except TimeoutError:
            raise KafkaConnectionError("the broker does not answer") from None

    async def on_thread_stop(self) -> None:
        # Leaving the group lets a peer take over at once, but is not worth waiting for a broker that hangs.
        if self._consumer is not None:
            leaving = asyncio.create_task(self._consumer.stop())
            await asyncio.wait([leaving], timeout=_LEAVE_S)
            await self._consumer._client.close()
        await super().on_thread_stop()


class _Consumer(driver.Consumer):
    app: IngestApp
    logger = _FAUST_LOG
    _misplaced = True  # the positions are not the reader's

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.app.reader.revoke()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # The app's signal of this name comes too late: records flow without waiting for its handlers.
        known = self._thread._ensure_consumer().partitions_for_topic(self.app.source) or ()
        await self.app.reader.assign({partition.partition for partition in assigned}, of=len(known))
        self._misplaced = True
        await super().on_partitions_assigned(assigned, generation_id)

    def resume_partitions(self, tps: Iterable[TP]) -> None:
        # Faust drops records while partitions are paused, which they are in every rebalance.
        self._misplaced = True
        super().resume_partitions(tps)

    async def perform_seek(self) -> None:
        """Do nothing, where Faust would go to the group's offsets."""

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        # Held back here, a record is dropped by a rebalance. One that the agent held would outlive it.
        async for record in super().getmany(timeout):
            yield record
            await self.app.reader.wait_for_room()

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        if self._misplaced:
            self._misplaced = False
            await self._thread.call_thread(self._place, self.app.reader.positions())
        self._read_offset.clear()  # or Faust would hide the records of a topic that was made anew
        records = await super()._getmany(active_partitions, timeout)
        return {} if self._misplaced else records

    async def _place(self, positions: Mapping[int, int]) -> None:
        client = self._thread._ensure_consumer()
        for partition in client.assignment():
            if partition.partition in positions:
                client.seek(partition, positions[partition.partition])

    async def commit_positions(self, positions: Mapping[int, int]) -> None:
        # Faust's own commit crashes the app when it meets a rebalance or an outage.
        offsets = {TopicPartition(self.app.source, number): offset for number, offset in positions.items()}
        commit = self._thread._ensure_consumer().commit(offsets)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(commit, self._thread.thread_loop))

    async def expect_partitions(self, count: int) -> None:
        await self._thread.call_thread(self._refresh, count)

    async def _refresh(self, count: int) -> None:
        client = self._thread._ensure_consumer()
        if len(client.partitions_for_topic(self.app.source) or ()) != count:
            client._client.force_metadata_update()  # the consumer joins the group again when it sees the change

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing, where Faust would crash the app over a partition that has no position yet."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False


class IngestApp(faust.App):
    logger = _FAUST_LOG

    BootStrategy = _ConsumeOnly

    def __init__(self, topic: KafkaTopic, reader: Reader, *, group: str, scratch: Path) -> None:
        super().__init__(
            group,
            loop=asyncio.get_running_loop(),
            broker=[f"kafka://{server}" for server in topic.servers],
            broker_client_id="retroscope-ingest",
            broker_credentials=_credentials(topic.security),
            broker_session_timeout=_SESSION_S,
            broker_heartbeat_interval=0.5,
            broker_max_poll_records=_FETCH_RECORDS,
            consumer_auto_offset_reset="earliest",
            datadir=scratch,
            env={},  # otherwise variables as common as APP_VERSION and BROKER_URL would beat these arguments
            key_serializer="raw",
            value_serializer="raw",
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.source, self.reader = topic.name, reader

        async def store_frames(stream: StreamT[bytes]) -> None:
            async for event in stream.events():
                reader.take(event.message)

        self.agent(self.topic(topic.name, acks=False))(store_frames)

    def _init_fixups(self) -> list[Any]:
        """Give none, where Faust would load the Django project that DJANGO_SETTINGS_MODULE names."""
        return []

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    async def commit_positions(self, positions: Mapping[int, int]) -> None:
        """Set the group's offsets. Raises KafkaError in a rebalance."""
        assert isinstance(self.consumer, _Consumer)
        await self.consumer.commit_positions(positions)

    async def expect_partitions(self, count: int) -> None:
        """Have the group share out the partitions anew, if the consumer knows of another number of them."""
        assert isinstance(self.consumer, _Consumer)
        await self.consumer.expect_partitions(count)


def _credentials(security: Mapping[str, Any]) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = security.get("ssl_context")
    if "sasl_mechanism" not in security:
        return faust.SSLCredentials(context) if context else None
    return faust.SASLCredentials(
        username=security["sasl_plain_username"],
        password=security["sasl_plain_password"],
        mechanism=security["sasl_mechanism"],
        ssl_context=context,
    )
