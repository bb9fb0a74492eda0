"""What ingest asks of the brokers beside records: that the topic exists, which one it is, and how far it reaches."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from retrolog.kafka_settings import KafkaTopic
from retroscope.ingest.kafka.feeds import Listing
from retroscope.ingest.kafka.metadata import ListingRequest, listing_in
from retroscope.ingest.kafka.partitions import Extent

_TIMEOUT_MS = 10_000
_BROKERS_CHOICE = -1
# The broker then stamps each record itself. It refuses no client's clock, and gives a time to judge that clock by.
_TOPIC_SETTINGS = {"message.timestamp.type": "LogAppendTime"}


class IngestError(Exception):
    """Ingest cannot start or go on, for a reason that the message gives the user."""


async def ensure_topic(topic: KafkaTopic, partitions: int | None) -> None:
    """Create the topic with that many partitions if it is missing. With None, a missing topic is an error."""
    admin = AIOKafkaAdminClient(bootstrap_servers=list(topic.servers), request_timeout_ms=_TIMEOUT_MS, **topic.security)
    try:
        await admin.start()
        # All topics are listed, since asking for one by name may make the broker create it with its own defaults.
        if topic.name not in await admin.list_topics():
            if partitions is None:
                raise IngestError(f"{topic} does not exist")
            wanted = NewTopic(topic.name, partitions, 1, topic_configs=_TOPIC_SETTINGS)
            wanted.replication_factor = _BROKERS_CHOICE  # which the constructor refuses
            _, code, reason = (await admin.create_topics([wanted])).topic_errors[0]
            if errors.for_code(code) not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise IngestError(f"cannot create {topic}: {reason or errors.for_code(code).__name__}")
    except (errors.KafkaError, TimeoutError) as error:
        raise IngestError(f"cannot reach {topic}: check the address, and the TLS and SASL settings") from error
    finally:
        await admin.close()


class Gauge:
    """Measures the topic over its own connections. On the consumer's, a request would wait behind a long poll."""

    def __init__(self, topic: KafkaTopic) -> None:
        self._topic = topic.name
        self._client = AIOKafkaConsumer(
            bootstrap_servers=list(topic.servers), request_timeout_ms=_TIMEOUT_MS, **topic.security
        )

    async def start(self) -> None:
        await self._client.start()

    async def stop(self) -> None:
        await self._client.stop()

    async def listing(self) -> Listing | None:
        """Ask a broker, never a cache. Returns None if it does not answer, or has no such topic."""
        client = self._client._client
        try:
            return listing_in(await client.send(client.get_random_node(), ListingRequest(self._topic)))
        except errors.KafkaError:
            return None

    async def first_listing(self) -> Listing:
        """Raises KafkaError if no broker comes to list the topic. One that was just created takes a moment."""
        deadline_s = time.monotonic() + _TIMEOUT_MS / 1000
        while not (listing := await self.listing()):
            if time.monotonic() > deadline_s:
                raise errors.UnknownTopicOrPartitionError
            await asyncio.sleep(0.05)
        return listing

    async def extents(self, numbers: Iterable[int], timeout_s: float) -> dict[int, Extent]:
        """Returns nothing if the brokers do not answer in time, as when one of the partitions is gone."""
        partitions = [TopicPartition(self._topic, number) for number in numbers]
        try:
            async with asyncio.timeout(timeout_s):
                firsts = await self._client.beginning_offsets(partitions)
                ends = await self._client.end_offsets(partitions)
        except (errors.KafkaError, TimeoutError):
            return {}
        return {at.partition: Extent(firsts[at], end) for at, end in ends.items() if at in firsts}
