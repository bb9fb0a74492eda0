"""Behaviour of kafka-python and Faust that the code relies on, and that no end-to-end test is sure to meet."""

import asyncio
import base64
import uuid

import crc32c
import pytest
from aiokafka.errors import KafkaError
from kafka.record import util

from retrolog.kafka_settings import parse_topic
from retroscope.ingest.kafka.broker import Gauge
from retroscope.ingest.kafka.faust_app import IngestApp
from tests.support.cluster import produce
from tests.support.kafka import topic_of


class Reader:
    """Reads partition 0 from offset 1."""

    def __init__(self):
        self.records = asyncio.Queue()

    async def assign(self, numbers, *, of):
        pass

    async def revoke(self):
        pass

    def positions(self):
        return {0: 1}

    async def wait_for_room(self):
        pass

    def take(self, record):
        self.records.put_nowait(record)


def test_the_producer_checksums_in_c():
    # In Python it would hold the host's interpreter twenty times as long.
    assert util.crc32c_c is crc32c.crc32c


def test_a_listing_has_the_id_that_another_client_is_given(kafka):
    url = kafka.create_topic(3)

    async def listing(url):
        gauge = Gauge(parse_topic(url))
        await gauge.start()
        try:
            return await gauge.listing()
        finally:
            await gauge.stop()

    topic_id, partitions = asyncio.run(listing(url))
    with kafka.admin() as admin:
        (described,) = admin.describe_topics([topic_of(url)])
    assert (str(uuid.UUID(bytes=base64.urlsafe_b64decode(f"{topic_id}=="))), partitions) == (
        str(described["topic_id"]),
        3,
    )
    assert asyncio.run(listing(kafka.url())) is None


def test_faust_commits_nothing_by_itself_and_survives_a_refused_commit(kafka, tmp_path):
    url = kafka.create_topic()
    produce(url, [b"0", b"1", b"2"])

    async def read():
        reader = Reader()
        app = IngestApp(parse_topic(url), reader, group=tmp_path.name, scratch=tmp_path)
        try:
            await app.start()
            assert [(await reader.records.get()).value for _ in range(2)] == [b"1", b"2"]
            with pytest.raises(KafkaError):
                await app.commit_positions({7: 1})  # a partition that it does not have, as after a rebalance
            await asyncio.to_thread(produce, url, [b"3"])
            assert (await reader.records.get()).value == b"3"
            await app.consumer.commit()
        finally:
            await app.stop()
        assert app.crash_reason is None

    asyncio.run(asyncio.wait_for(read(), 60))
    with kafka.admin() as admin:
        assert admin.list_group_offsets(tmp_path.name) == {tmp_path.name: {}}
