"""One ingest and a real broker."""

import asyncio
import base64
import json
import threading
import time

import psutil
import pytest
from faust.transport.drivers.aiokafka import Consumer
from kafka import TopicPartition
from mode.threads import ServiceThread

import retrolog
from retrolog.frame import VERSION, enclose
from retrolog.kafka_settings import parse_topic
from retroscope.blockstore.coverage import watermark
from retroscope.blockstore.store import Store
from retroscope.ingest.kafka.agents import Ingest, IngestError
from retroscope.ingest.kafka.faust_app import _ConsumerThread
from tests.support.cluster import (
    Counting,
    IngestProcess,
    Script,
    finish,
    gaps,
    ingesting,
    ledger,
    numbers,
    produce,
    wait_until_drained,
)
from tests.support.kafka import topic_of
from tests.support.servers import free_ports, wait_for


def declared(store):
    return [(gap.cause, gap.source, gap.lingers) for gap in ledger(store).gaps]


def test_the_command_creates_the_topic_and_stops_cleanly_on_sigterm(kafka, store):
    url = kafka.url()
    with kafka.admin() as admin, IngestProcess(url, store, "--partitions=3") as ingest:
        topics = set(admin.list_topics())
        ingest.wait_until_it_says("reading 3 of the 3 partitions")
        with Counting(url) as clients:
            wait_for(lambda: numbers(store), "events to be stored")
        wait_until_drained(store)
        assert ingest.terminate() == 0
        assert f"stored {clients.written * 4:,} events" in ingest.output
        assert sum("slow to answer" not in line for line in ingest.output.splitlines()) == 2
        assert set(admin.list_topics()) - topics - {"__consumer_offsets"} == {topic_of(url)}  # Faust adds none
    clients.assert_stored_once(store)
    assert sorted(ledger(store).feeds) == [f"{topic_of(url)}/{number}" for number in range(3)]


def test_it_runs_in_a_hosts_loop_and_leaves_no_task_or_server(kafka, store):
    url = kafka.create_topic()
    script = Script("n1")
    produce(url, [script.frame(5), script.frame(2, goodbye=True)])
    ingest = Ingest(parse_topic(url), Store.open(store, create=True))

    def listening():
        return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}

    async def host():
        before = listening()
        running = asyncio.create_task(ingest.run())
        while ingest.counters.lag != 0 and not running.done():
            await asyncio.sleep(0.05)
        assert listening() == before
        ingest.stop()
        await running
        if ending := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(ending, timeout=10)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(host())
    assert (ingest.counters.events, ingest.counters.frames, ingest.counters.poison) == (7, 2, 0)
    assert numbers(store) == {"n1": list(range(7))}
    with kafka.admin() as admin:
        assert [at.offset for at in admin.list_group_offsets(ingest.group)[ingest.group].values()] == [2]


@pytest.mark.parametrize("moment", ["before it runs", "while its consumer's thread starts"])
def test_a_stop_before_it_has_started_returns(kafka, store, monkeypatch, moment):
    ingest = Ingest(parse_topic(kafka.url()), Store.open(store, create=True))
    start_thread, ask_to_stop, stop_thread = ServiceThread._start_thread, _ConsumerThread.stop, ServiceThread.stop
    asked, order = threading.Event(), []

    def start_once_asked_to_stop(thread):
        ingest.stop(drain_s=0)
        order.append("started" if asked.wait(60) else "never asked to stop")
        start_thread(thread)

    async def asking(thread):
        asyncio.get_running_loop().call_soon(asked.set)  # once the stop has got as far as it can without waiting
        await ask_to_stop(thread)

    async def stopping(thread):
        order.append("stopped")  # a thread that has not started would miss this
        await stop_thread(thread)

    if moment == "before it runs":
        ingest.stop(drain_s=0)
    else:
        monkeypatch.setattr(ServiceThread, "_start_thread", start_once_asked_to_stop)
        monkeypatch.setattr(_ConsumerThread, "stop", asking)
        monkeypatch.setattr(ServiceThread, "stop", stopping)
    threads = set(threading.enumerate())
    asyncio.run(ingest.run())
    assert moment == "before it runs" or order[:2] == ["started", "stopped"]
    assert {gap.cause for gap in gaps(store)} == {"unread"}
    wait_for(lambda: set(threading.enumerate()) <= threads, "its threads to end", timeout_s=10)


@pytest.mark.parametrize(
    "variables",
    [
        {"APP_VERSION": "1.4.2", "BROKER_URL": "kafka://127.0.0.1:1", "BROKER_SESSION_TIMEOUT": "soon"},
        {"FAUST_WEB_PORT": "tcp://127.0.0.1:1", "F_LOOP": "gevent", "DJANGO_SETTINGS_MODULE": "absent"},
    ],
    ids=["settings", "at import"],
)
def test_fausts_environment_variables_are_ignored(kafka, store, monkeypatch, variables):
    url = kafka.create_topic()
    produce(url, [Script("n1").frame(goodbye=True)])
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with IngestProcess(url, store) as ingest:
        ingest.wait_until_it_says("reading 1 of the 1 partitions")
        wait_until_drained(store)
        assert ingest.terminate() == 0
    assert numbers(store) == {"n1": [0]}


def test_poison_is_set_aside_once_and_the_stream_goes_on(kafka, store):
    url = kafka.create_topic()
    script = Script("n1")
    first = script.frame(2)
    produce(url, [first, b"not a frame", None, b"", first, script.frame(1, goodbye=True)])
    with ingesting(url, store) as ingest:
        wait_until_drained(store)
    assert (ingest.counters.poison, ingest.counters.frames) == (3, 2)
    assert numbers(store) == {"n1": [0, 1, 2]}
    assert declared(store) == [("poison", f"{topic_of(url)}/0", False)]
    assert [feed.set_aside for feed in ledger(store).feeds.values()] == [3]
    kept = [json.loads(line) for file in sorted(store.glob("set-aside/*")) for line in file.read_text().splitlines()]
    assert [record["offset"] for record in kept] == [1, 2, 3]
    assert base64.b64decode(kept[0]["value"]) == b"not a frame"


def test_a_newer_frame_stops_the_ingest_and_stays_in_kafka(kafka, store):
    url = kafka.create_topic()
    script = Script("n1")
    produce(url, [script.frame(2), enclose(b"from the future", VERSION + 1), script.frame(1)])
    with pytest.raises(IngestError, match="upgrade Retroscope"):
        asyncio.run(Ingest(parse_topic(url), Store.open(store, create=True)).run())
    assert numbers(store) == {"n1": [0, 1]}
    assert [(feed.next_offset, feed.drained_at, feed.stopped) for feed in ledger(store).feeds.values()] == [
        (1, 0, False)
    ]


def test_offsets_that_expired_unread_become_a_gap(kafka, store):
    url = kafka.create_topic(3)
    topic = topic_of(url)
    scripts = [Script(f"n{number}") for number in range(3)]
    for number, script in enumerate(scripts):
        produce(url, [script.frame()], number)
    with ingesting(url, store):
        wait_until_drained(store)
    drained_at = ledger(store).feeds[f"{topic}/0"].drained_at
    for number, script in enumerate(scripts):
        produce(url, [script.frame(), script.frame(goodbye=True)], number)
    with kafka.admin() as admin:  # some that were unread, all of them, and only the one that was read
        admin.delete_records({TopicPartition(topic, number): offset for number, offset in enumerate([2, 3, 1])})
    finish(url, store)
    assert numbers(store) == {"n0": [0, 2], "n1": [0], "n2": [0, 1, 2]}
    assert sorted(declared(store)) == [("expired", f"{topic}/0", True), ("expired", f"{topic}/1", True)]
    assert [gap.start for gap in ledger(store).gaps if gap.source == f"{topic}/0"] == [drained_at + 1]
    assert max(gap.end for gap in ledger(store).gaps) < time.time_ns()


def test_the_store_says_where_to_read_from_whatever_the_group_has_committed(kafka, store):
    url = kafka.create_topic()
    script = Script("n1")
    produce(url, [script.frame(), script.frame(), script.frame(goodbye=True)])
    for name in "first", "second":
        with ingesting(url, store):
            wait_until_drained(store)
        assert numbers(store) == {"n1": [0, 1, 2]}
        assert declared(store) == []
        store.rename(store.with_name(name))


def test_faust_is_given_no_partition_before_the_store_has_said_where_to_read_from(kafka, store, monkeypatch):
    url = kafka.create_topic()
    script = Script("n1")
    produce(url, [script.frame(), script.frame()])
    let_records_flow, known = Consumer.on_partitions_assigned, []

    async def noting_positions(consumer, assigned, generation_id):
        known.append(consumer.app.reader.positions().keys() == {each.partition for each in assigned} == {0})
        await let_records_flow(consumer, assigned, generation_id)

    monkeypatch.setattr(Consumer, "on_partitions_assigned", noting_positions)
    with ingesting(url, store):
        produce(url, [script.frame(goodbye=True)])
    assert known == [True]
    assert (numbers(store), declared(store)) == ({"n1": [0, 1, 2]}, [])


def test_no_nodes_give_no_watermark_and_an_idle_node_does_not_stall_it(kafka, store):
    url = kafka.url()
    with ingesting(url, store):
        wait_until_drained(store)
        assert watermark(ledger(store), now=time.time_ns()) is None
        with retrolog.connect(url, "idle"):
            for _ in range(2):
                now = time.time_ns()
                wait_for(lambda now=now: (watermark(ledger(store), now=now) or 0) > now, "the watermark", timeout_s=8)
    assert {gap.cause for gap in gaps(store)} == {"stopped"}


def test_compaction_and_retention_run_beside_ingest(kafka, store):
    url = kafka.create_topic()
    old, recent = Script("old", time.time_ns() - 7200 * 10**9), Script("recent")
    produce(url, [old.frame(50, goodbye=True)])
    with IngestProcess(url, store, "--retention=1h") as ingest:
        wait_for(lambda: numbers(store).get("old"), "the old events")
        produce(url, [recent.frame(3, goodbye=True)])
        wait_for(lambda: ledger(store).horizon, "retention")
        wait_until_drained(store)
        assert ingest.terminate() == 0
    assert numbers(store) == {"old": [49], "recent": [0, 1, 2]}
    assert Store.open(store).snapshot().replaced


@pytest.mark.parametrize(
    ("source", "place", "message"),
    [
        ("kafka://127.0.0.1:{unused}/shop", "store", "cannot reach kafka://127.0.0.1:"),
        ("kafka://ann:secret@{broker}/shop", "store", "no login"),
        ("kafka://{broker}/shop", "file/store", "cannot open the store"),
    ],
)
def test_a_start_that_cannot_work_fails_clearly(kafka, tmp_path, source, place, message):
    (tmp_path / "file").touch()
    with IngestProcess(source.format(unused=free_ports(1)[0], broker=kafka.address), tmp_path / place) as ingest:
        assert ingest.process.wait(60) == 2
        assert message in ingest.output
        assert "Traceback" not in ingest.output
        assert "secret" not in ingest.output
    assert not (tmp_path / "store").exists()
