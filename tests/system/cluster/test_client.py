"""The client's transport, and what a query says when a client has lost something."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import time

import psutil
import pytest

import retrolog
from retrolog.frame import decode_frame
from retrolog.kafka import WINDOW_BYTES, KafkaWriter
from retrolog.kafka_settings import parse_topic
from retroscope.blockstore.writes import FOREVER
from retroscope.rql.times import format_time
from tests.support.cluster import check, finish, gaps, ingesting, numbers, records
from tests.support.kafka import topic_of
from tests.support.servers import ROOT, free_ports, wait_for

NEVER = "SELECT n FROM count WHEN EXISTS v IN n : (v < 0)"


def python(url, code):
    source = f"import os, sys, time, retrolog\nnode = retrolog.connect({url!r}, 'n1')\n{textwrap.dedent(code)}"
    command = [sys.executable, "-W", "ignore:This process:DeprecationWarning", "-c", source]  # of a fork with threads
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def kafka_threads():
    return {thread for thread in threading.enumerate() if "kafka" in thread.name or "retrolog" in thread.name}


def test_each_node_keeps_to_one_partition_in_order(kafka):
    url = kafka.create_topic(4)
    for name in [f"n{number}" for number in range(6)] * 2:
        with retrolog.connect(url, name) as node:
            for number in range(3):
                node.log("count").set("n", number)
                assert node.flush(30)
    places, sequences = {}, {}
    for record in records(url):
        frame = decode_frame(record.value)
        places.setdefault(frame.node, set()).add(record.partition)
        sequences.setdefault(frame.run, []).append(frame.sequence)
    assert [len(partitions) for partitions in places.values()] == [1] * 6
    assert len(set.union(*places.values())) > 1
    assert len(sequences) == 12
    assert all(found == list(range(len(found))) for found in sequences.values())


@pytest.mark.parametrize(
    ("settings", "small"), [({}, True), ({"compression": "gzip"}, True), ({"compression": "none"}, False)]
)
def test_compression(kafka, settings, small):
    url = kafka.create_topic()
    with retrolog.connect(url, "n1", kafka=settings) as node:
        node.log("count").set("text", "abc" * 20_000)
        assert node.flush(30)
    on_disk = sum(file.stat().st_size for file in kafka.folder.glob(f"logs/{topic_of(url)}-0/*.log"))
    assert (on_disk < 10_000) == small


@pytest.mark.parametrize("partitions", [1, 4])
def test_a_run_goes_on_in_a_topic_that_was_made_anew(kafka, partitions):
    url = kafka.create_topic(4)
    nodes = [retrolog.connect(url, f"n{number}") for number in range(4)]
    assert all(node.flush(30) for node in nodes)
    assert any(record.partition for record in records(url))
    kafka.make_anew(url, partitions)
    for node in nodes:
        node.log("count").set("n", 0)
    assert all([node.close(30) for node in nodes])  # noqa: C419
    frames = [decode_frame(record.value) for record in records(url)]
    assert {frame.node for frame in frames if frame.columns} == {node.name for node in nodes}


def test_frames_wait_for_a_topic_that_ingest_has_yet_to_create(kafka, store):
    url = kafka.url()
    node = retrolog.connect(url, "n1")
    node.log("count").set("n", 0)
    assert not node.flush(0.2)
    with ingesting(url, store):
        assert node.close(30)
    assert numbers(store) == {"n1": [0]}


def test_with_no_broker_the_transport_refuses_frames_and_leaves_nothing_behind(request):
    gc.disable()  # as some hosts do
    request.addfinalizer(gc.enable)
    topic = parse_topic(f"kafka://127.0.0.1:{free_ports(1)[0]}/shop")
    threads, files = kafka_threads(), psutil.Process().num_fds()
    writer = KafkaWriter(topic, "n1")
    taken = sum(writer.send(bytes(100_000)) for _ in range(100))
    assert 0 < taken <= WINDOW_BYTES // 100_000 + 1
    with pytest.raises(ConnectionError, match="cannot write to kafka://"):
        wait_for(lambda: writer.confirm(0.1), "an error")
    writer.close()
    wait_for(lambda: kafka_threads() <= threads, "the threads to end")
    wait_for(lambda: psutil.Process().num_fds() <= files, "the sockets to close")


def test_closing_with_frames_pending_leaves_no_thread(kafka):
    threads = kafka_threads()
    node = retrolog.connect(kafka.create_topic(), "n1")
    assert node.flush(30)
    with kafka.frozen():
        node.log("count").set("n", 0)
        assert not node.close(0.2)
        wait_for(lambda: kafka_threads() <= threads, "the threads to end", timeout_s=20)


def test_exit_says_goodbye_and_a_forked_child_is_a_run_of_its_own(kafka):
    url = kafka.create_topic()
    client = python(
        url,
        """
        node.log("count").set("n", 0)
        assert node.flush(30)
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        node.log("count").set("n", 2 if child else 1)
        """,
    )
    assert (client.communicate(timeout=60)[0], client.returncode) == (b"", 0)
    frames = [decode_frame(record.value) for record in records(url)]
    written = [(frame.forked, column.numbers[0]) for frame in frames for column in frame.columns]
    assert written == [(False, 0), (True, 1), (False, 2)]
    assert [frame.forked for frame in frames if frame.goodbye] == [True, False]


def test_a_killed_client_makes_check_exit_3_and_is_named(kafka, store):
    url = kafka.create_topic(2)
    with ingesting(url, store), retrolog.connect(url, "healthy") as healthy:
        healthy.log("count").set("n", 0)
        with python(url, "node.log('count').set('n', 1); print(node.flush(30), flush=True); time.sleep(99)") as client:
            flushed = client.stdout.readline()
            client.kill()
        assert flushed == b"True\n"
        (gap,) = wait_for(lambda: [gap for gap in gaps(store) if gap.cause == "silent"], "the silence")
        healthy.log("count").set("n", 2)
    finish(url, store)
    assert (gap.node, gap.end) == ("n1", FOREVER)
    status, answer = check(store, NEVER)
    assert (status, answer["complete"]) == (3, False)
    (warning,) = answer["warnings"]
    assert "n1" in warning
    assert format_time(gap.start) in warning


def test_an_overflow_while_the_broker_hangs_makes_check_exit_3_and_is_named(kafka, store):
    url = kafka.create_topic()
    node = retrolog.connect(url, "n1", buffer_bytes=1 << 16)
    log = node.log("count")
    assert node.flush(30)
    written = 0
    with kafka.frozen():
        deadline_s = time.monotonic() + 60
        while not node.stats().dropped_events and time.monotonic() < deadline_s:
            log.update(n=written, padding=os.urandom(2000))
            written += 1
    assert node.close(30)
    finish(url, store)
    (gap,) = [gap for gap in gaps(store) if gap.cause != "edges"]
    assert (gap.cause, gap.node) == ("overflow", "n1")
    assert [value for value in numbers(store)["n1"] if isinstance(value, int)][-1] == written - 1
    status, answer = check(store, NEVER)
    assert (status, answer["complete"]) == (3, False)
    (warning,) = answer["warnings"]
    assert all(part in warning for part in ("n1", format_time(gap.start), format_time(gap.end)))
