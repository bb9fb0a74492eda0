"""`retroscope ingest --finish` seals a topic only when it has read all of it."""

import signal
import time

import pytest

from tests.support.cluster import IngestProcess, Script, check, finish, ingesting, ledger, numbers, produce
from tests.support.kafka import topic_of
from tests.support.servers import wait_for

NEVER = "SELECT n FROM count WHEN MIN(n) < 0"


def sealed(store):
    return [feed.sealed for feed in ledger(store).feeds.values()]


def test_a_stopped_store_is_incomplete_until_it_is_finished_and_a_later_ingest_unseals_it(kafka, store):
    url = kafka.create_topic(2)
    with ingesting(url, store):
        produce(url, [Script("n0").frame(goodbye=True)])
    produce(url, [Script("n1").frame(2, goodbye=True)], 1)
    status, answer = check(store, NEVER)
    assert status == 3
    assert "retroscope ingest --finish" in answer["warnings"][0]

    with IngestProcess(url, store, "--finish") as ingest:
        assert ingest.process.wait(60) == 0
        assert "stored 2 events" in ingest.output
    assert numbers(store) == {"n0": [0], "n1": [0, 1]}
    assert check(store, NEVER)[0] == 0

    with ingesting(url, store):
        assert sealed(store) == [False, False]
    assert check(store, NEVER)[0] == 3


def test_it_reads_on_through_many_commits(kafka, store, monkeypatch):
    monkeypatch.setattr("retroscope.ingest.kafka.agents._COMMIT_BYTES", 1)  # so each record takes a commit
    url, script = kafka.create_topic(), Script("n1")
    produce(url, [script.frame(goodbye=frame == 199) for frame in range(200)])
    assert finish(url, store).counters.commits > 1
    assert (numbers(store), sealed(store)) == ({"n1": list(range(200))}, [True])


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_interrupted_it_seals_nothing_and_says_so(kafka, store, how):
    url = kafka.create_topic()
    script = Script("n1")
    produce(url, [script.frame(50_000, goodbye=frame == 39) for frame in range(40)])
    store.mkdir()
    (store / "blocks").touch()  # a file where the folder should be, so it cannot get to the end
    with IngestProcess(url, store, "--finish") as ingest:
        ingest.wait_until_it_says("will be tried again")
        ingest.process.send_signal(how)
        (store / "blocks").unlink()
        assert ingest.process.wait(60) == 3
        assert "the topic was not sealed, because it was stopped first" in ingest.output
    assert sealed(store) == [False]


def test_beside_another_copy_it_seals_nothing_and_says_so(kafka, store):
    url = kafka.create_topic(2)
    with ingesting(url, store), IngestProcess(url, store, "--finish") as ingest:
        assert ingest.process.wait(90) == 3
        assert "not sealed, because another copy of ingest holds 1 of its 2 partitions" in ingest.output
        assert sealed(store) == [False, False]


def test_it_takes_over_from_a_copy_that_was_killed(kafka, store):
    url = kafka.create_topic(2)
    with IngestProcess(url, store):
        now = time.time_ns()
        wait_for(lambda: any(feed.drained_at > now for feed in ledger(store).feeds.values()), "it to read")
    produce(url, [Script("n1").frame(goodbye=True)], 1)
    finish(url, store)
    assert (numbers(store), sealed(store)) == ({"n1": [0]}, [True, True])


def test_a_mistyped_topic_is_not_created_and_sealed(kafka, store):
    url = kafka.url()
    with IngestProcess(url, store, "--finish") as ingest, kafka.admin() as admin:
        assert ingest.process.wait(60) == 2
        assert f"error: {url} does not exist" in ingest.output
        assert topic_of(url) not in admin.list_topics()
