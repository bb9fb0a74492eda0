"""A client whose clock Kafka would refuse, and whose time ingest believes."""

import subprocess
import sys
import time

import pytest
from kafka.errors import InvalidTimestampError

from retrolog.kafka import KafkaWriter
from retrolog.kafka_settings import parse_topic
from retroscope.blockstore.store import Store
from tests.support.cluster import Script, check, finish, gaps, ingesting, ledger, numbers, produce, records
from tests.support.servers import ROOT, wait_for

HOUR_NS = 3600 * 10**9
BROKERS_TIME = {"message.timestamp.type": "LogAppendTime"}
FAST_HOST = """
import sys, time
ahead_ns, true_ns = int(sys.argv[2]), time.time_ns
time.time_ns = lambda: true_ns() + ahead_ns
time.time = lambda: time.time_ns() / 1e9
import retrolog
node = retrolog.connect(sys.argv[1], "fast")
for number in range(3):
    node.log("count").set("n", number)
    assert node.flush(30), node.stats()
assert node.close(30)
"""


@pytest.mark.parametrize("hours", [2, 100 * 365 * 24])
@pytest.mark.parametrize("maker", ["ingest", "someone else"])
def test_a_fast_clock_reaches_the_store_and_is_named(kafka, store, maker, hours):
    url = kafka.url() if maker == "ingest" else kafka.create_topic()
    with ingesting(url, store):
        subprocess.run([sys.executable, "-c", FAST_HOST, url, str(hours * HOUR_NS)], cwd=ROOT, check=True)
    finish(url, store)
    assert numbers(store) == {"fast": [0, 1, 2]}
    status, answer = check(store, "SELECT n FROM count WHEN MIN(n) < 0")
    assert status == 3
    assert '"fast" had a clock over a minute ahead' in " ".join(answer["warnings"])
    # A time that is far off would make Kafka's retention delete the records at once, or never.
    assert all(each.timestamp == -1 or abs(each.timestamp / 1000 - time.time()) < 3600 for each in records(url))


def test_a_topic_that_ingest_made_takes_any_producers_time(kafka, store):
    ours, theirs, ahead_ms = kafka.url(), kafka.create_topic(), (time.time_ns() + 2 * HOUR_NS) // 10**6
    with pytest.raises(InvalidTimestampError):
        produce(theirs, [b""], timestamp_ms=ahead_ms)
    with ingesting(ours, store):
        produce(ours, [Script("n1").frame(goodbye=True)], timestamp_ms=ahead_ms)
    assert numbers(store) == {"n1": [0]}


def test_frames_that_are_refused_together_arrive_in_order(kafka):
    url = kafka.url()
    writer, frames = KafkaWriter(parse_topic(url), "n1"), [b"%d" % number for number in range(20)]
    try:
        assert all(map(writer.send, frames))  # they pile up while there is no topic
        kafka.create_topic(url=url, **{"message.timestamp.before.max.ms": "0", "message.timestamp.after.max.ms": "0"})
        wait_for(lambda: len(records(url)) >= len(frames), "the frames")
    finally:
        writer.close()
    assert [(each.value, each.timestamp) for each in records(url)] == [(frame, -1) for frame in frames]


@pytest.mark.parametrize(("settings", "causes"), [(BROKERS_TIME, {"ahead"}), ({}, set())], ids=["broker", "producer"])
def test_a_backlogs_stamps_are_judged_by_the_records_time_only_if_it_is_the_brokers(kafka, store, settings, causes):
    url, now = kafka.create_topic(**settings), time.time_ns()
    produce(url, [Script("n1", now + HOUR_NS // 2).frame(goodbye=True)], timestamp_ms=now // 10**6)
    an_hour_later = Store.open(store, create=True, clock=lambda: time.time_ns() + HOUR_NS)
    with ingesting(url, an_hour_later) as ingest:
        wait_for(lambda: ingest.counters.frames, "the frame")
    assert {gap.cause for gap in ledger(store).gaps} - {"misplaced"} == causes


def test_poison_is_not_dated_by_its_producer(kafka, store):
    url = kafka.create_topic()
    finish(url, store)
    sent_at = time.time_ns()
    produce(url, [b"junk"], timestamp_ms=(sent_at - 5 * HOUR_NS) // 10**6)
    finish(url, store)
    (gap,) = gaps(store)
    assert sent_at - HOUR_NS < gap.start <= sent_at <= gap.end < sent_at + HOUR_NS
