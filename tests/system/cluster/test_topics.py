"""A topic that is made anew, or gains partitions, hides no violation."""

import contextlib
import time

import pytest
from aiokafka.protocol.metadata import MetadataRequest_v4
from msgspec.structs import replace

import retroscope
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.ingest.kafka.faust_app import IngestApp
from retroscope.ingest.kafka.metadata import ListingRequest
from retroscope.rql.times import format_time
from tests.support.cluster import Script, finish, gaps, ingesting, ledger, numbers, produce, wait_until_drained
from tests.support.command_line import run
from tests.support.kafka import topic_of
from tests.support.servers import wait_for

NEVER = "SELECT n FROM count WHEN MIN(n) < 0"


def fill(url, name, partitions, frames):
    """Log a whole run to each partition, and return the numbers that a store should have of them."""
    for number in range(partitions):
        script = Script(f"{name}{number}")
        produce(url, [script.frame(goodbye=frame == frames - 1) for frame in range(frames)], number)
    return {f"{name}{number}": list(range(frames)) for number in range(partitions)}


def feeds(store):
    return {int(name.rpartition("/")[2]): feed for name, feed in ledger(store).feeds.items()}


def forget_topic_ids(store):
    """Make the feeds as those of a store from before they had ids."""
    old = {n: replace(feed, reported_at=feed.reported_at + 1, topic_id="") for n, feed in ledger(store).feeds.items()}
    Store.open(store).commit({}, Ledger(feeds=old))


@pytest.mark.parametrize("partitions", [1, 2, 3], ids=["fewer", "as many", "more"])
@pytest.mark.parametrize("copies", [0, 1, 2], ids=["ingest is down", "one ingest", "two ingests"])
def test_a_topic_made_anew_is_read_from_its_start_and_the_old_one_is_declared_lost(kafka, store, copies, partitions):
    url = kafka.create_topic(2)
    expected = fill(url, "old", 2, frames=2)
    with contextlib.ExitStack() as running:
        for _ in range(max(copies, 1)):
            running.enter_context(ingesting(url, store))
        wait_until_drained(store)
        if not copies:
            running.close()
        drained_at = min(feed.drained_at for feed in feeds(store).values())
        kafka.make_anew(url, partitions)
        made_at = time.time_ns()
        expected |= fill(url, "new", partitions, frames=5)  # past the old offsets
        if not copies:
            running.enter_context(ingesting(url, store))
        wait_until_drained(store)
    assert numbers(store) == expected
    lost = ledger(store).gaps
    assert {(gap.cause, gap.source) for gap in lost} == {("expired", f"{topic_of(url)}/{number}") for number in (0, 1)}
    assert all(drained_at < gap.start < made_at and gap.end < time.time_ns() for gap in lost)
    assert [number for number, feed in feeds(store).items() if feed.sealed] == [1] * (partitions == 1)


def test_the_doubt_from_a_lost_topic_ends_for_live_nodes_and_when_it_is_retired(kafka, store):
    url = kafka.create_topic(2)
    fill(url, "old", 2, frames=1)
    finish(url, store)
    kafka.make_anew(url)
    finish(url, store)
    database, names = retroscope.open(store), sorted(ledger(store).feeds)

    def ask(tail=""):
        start = time.time_ns()
        fill(url, "new", 1, frames=1)
        finish(url, store)
        return database.query(f'{NEVER} {tail} ON TIME "{format_time(start)}" TO "{format_time(time.time_ns())}"')

    assert all(f"retroscope retire {name}" in " ".join(ask().warnings) for name in names)
    assert ask("AT LIVE NODES").complete
    assert run("retire", *names, "--store", store).status == 0
    assert ask().complete


def test_a_store_without_topic_ids_goes_on_with_no_gap_and_then_has_them(kafka, store):
    url = kafka.create_topic(2)
    expected = fill(url, "first", 2, frames=2)
    finish(url, store)
    forget_topic_ids(store)
    expected |= fill(url, "second", 2, frames=1)
    assert finish(url, store).counters.frames == 2
    assert (numbers(store), gaps(store)) == (expected, [])
    assert all(feed.topic_id for feed in feeds(store).values())


@pytest.mark.parametrize(("partitions", "frames"), [(2, 1), (1, 5)], ids=["lower offsets", "fewer partitions"])
@pytest.mark.parametrize("lacking", ["store", "broker"])
def test_without_topic_ids_a_loss_that_shows_is_declared(kafka, store, monkeypatch, lacking, partitions, frames):
    if lacking == "broker":
        monkeypatch.setattr(ListingRequest, "_CLASSES", (MetadataRequest_v4,))
    url = kafka.create_topic(2)
    expected = fill(url, "old", 2, frames=3)
    finish(url, store)
    forget_topic_ids(store)
    kafka.make_anew(url, partitions)
    expected |= fill(url, "new", partitions, frames)
    finish(url, store)
    assert numbers(store) == expected
    assert sorted((gap.cause, gap.source) for gap in gaps(store)) == [("expired", name) for name in ledger(store).feeds]


def test_poison_at_one_offset_of_two_topics_is_kept_twice(kafka, store):
    url = kafka.create_topic()
    for junk in b"first", b"second":
        kafka.make_anew(url)
        produce(url, [junk])
        finish(url, store)
    assert len(list(store.glob("set-aside/*"))) == feeds(store)[0].set_aside == 2


@pytest.mark.parametrize("copies", [1, 2])
def test_added_partitions_are_unread_from_their_birth_until_they_are_read(kafka, store, monkeypatch, copies):
    url = kafka.create_topic(2)
    with contextlib.ExitStack() as running:
        ingests = [running.enter_context(ingesting(url, store)) for _ in range(copies)]
        before = time.time_ns()
        wait_until_drained(store)
        with monkeypatch.context() as patch:

            async def unheeded(app, count):
                pass

            patch.setattr(IngestApp, "expect_partitions", unheeded)  # so that the group is slow to share them out
            kafka.add_partitions(url, 4)
            added_at = time.time_ns()
            expected = fill(url, "n", 4, frames=1)
            seen = wait_for(lambda: (now := feeds(store))[0].drained_at > added_at and now, "an old partition's drain")
            assert all(before < seen[number].drained_at < added_at for number in (2, 3))
        wait_until_drained(store)
        wait_for(lambda: sum(ingest.counters.partitions for ingest in ingests) == 4, "the last rebalance")
    assert (numbers(store), ledger(store).gaps) == (expected, ())


def test_a_stop_reads_the_partitions_that_were_just_added(kafka, store):
    url = kafka.create_topic()
    with ingesting(url, store) as ingest:
        kafka.add_partitions(url, 2)
        expected = fill(url, "n", 2, frames=1)
        ingest.stop(drain_s=60)
    assert numbers(store) == expected
    assert [feed.stopped for feed in feeds(store).values()] == [True, True]
