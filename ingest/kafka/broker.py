"""What ingest asks of the brokers beside records: that the topic exists, and where its partitions begin and end."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from retrolog.kafka_settings import KafkaTopic
from retroscope.ingest.kafka.partitions import Extent

_TIMEOUT_MS = 10_000
_BROKERS_CHOICE = -1


class IngestError(Exception):
    """Ingest cannot start or go on, for a reason that the message gives the user."""


async def ensure_topic(topic: KafkaTopic, partitions: int) -> int:
    """Create the topic if it is missing, and return how many partitions it has."""
    admin = AIOKafkaAdminClient(bootstrap_servers=list(topic.servers), request_timeout_ms=_TIMEOUT_MS, **topic.security)
    try:
        await admin.start()
        # All topics are listed, since asking for one by name may make the broker create it with its own defaults.
        if topic.name not in await admin.list_topics():
            wanted = NewTopic(topic.name, partitions, 1)
            wanted.replication_factor = _BROKERS_CHOICE  # which the constructor refuses
            _, code, reason = (await admin.create_topics([wanted])).topic_errors[0]
            if errors.for_code(code) not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise IngestError(f"cannot create {topic}: {reason or errors.for_code(code).__name__}")
        async with asyncio.timeout(_TIMEOUT_MS / 1000):
            while topic.name not in await admin.list_topics():
                await asyncio.sleep(0.05)
        return len((await admin.describe_topics([topic.name]))[0]["partitions"])
    except (errors.KafkaError, TimeoutError) as error:
        raise IngestError(f"cannot reach {topic}: check the address, and the TLS and SASL settings") from error
    finally:
        await admin.close()


class Gauge:
    """Measures partitions over its own connections. On the consumer's, a request would wait behind a long poll."""

    def __init__(self, topic: KafkaTopic) -> None:
        self._topic = topic.name
        self._client = AIOKafkaConsumer(
            bootstrap_servers=list(topic.servers), request_timeout_ms=_TIMEOUT_MS, **topic.security
        )

    async def start(self) -> None:
        await self._client.start()

    async def stop(self) -> None:
        await self._client.stop()

    async def extents(self, numbers: Iterable[int]) -> dict[int, Extent]:
        """Returns nothing if the brokers do not answer."""
        partitions = [TopicPartition(self._topic, number) for number in numbers]
        try:
            firsts = await self._client.beginning_offsets(partitions)
            ends = await self._client.end_offsets(partitions)
        except errors.KafkaError:
            return {}
        return {at.partition: Extent(firsts[at], end) for at, end in ends.items() if at in firsts}
