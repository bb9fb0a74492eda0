"""The Java client in a real JVM that is killed, fills its disk, shares a host, or has a wrong clock."""

import resource
import socket
import time

import pytest
from kafka import KafkaConsumer, TopicPartition

import retrolog
import retroscope
from retrolog.clockfile import ClockFile, clock_file_in
from retrolog.frame import decode_frame
from retrolog.tokens import parse_token
from tests.support.client import drained, gaps, receipts, runs, times, values
from tests.support.cluster import ingesting, numbers, wait_until_drained
from tests.support.java import java_peer
from tests.support.kafka import topic_of
from tests.support.servers import wait_for

pytestmark = pytest.mark.usefixtures("java")

DURABLE = {"RETROLOG_DURABLE": "1"}
UNNAMED = {"RETROLOG_NODE": ""}
HOUR_MS = 3_600_000


def kill(ask):
    ask.process.kill()
    ask.process.wait()


def stamp_of(ask):
    return parse_token(ask("send"))[0]


def is_in_true_time(stamp):
    return stamp < time.time_ns() + 60 * 10**9


def locks(folder):
    return [path for path in folder.glob("spool/*.lock") if path.stat().st_size]


def test_a_killed_durable_run_gives_a_complete_answer_at_once(tmp_path):
    with retrolog.connect(tmp_path, "python") as node, java_peer(tmp_path, tmp_path, DURABLE) as ask:
        ask("interrupt")
        ask("count 0 500")
        assert not any(run.has_ended for run in runs(drained(tmp_path)))
        ask("count 500 1000")
        ask(f"receive {node.send()}")
        token = ask("send")
        kill(ask)
        node.receive(token)
    answer = retroscope.open(tmp_path).query("SELECT n FROM app WHEN MAX(n) > 999")
    assert (answer.cuts_matched, answer.complete) == (0, True)
    store = drained(tmp_path)
    assert values(store, "n") == list(range(1000))
    assert [receiver for _, receiver, _, _ in receipts(store)] == ["java", "python"]
    assert not gaps(store, later_s=60)


@pytest.mark.parametrize("recovers", [False, True])
def test_a_durable_run_on_a_full_disk_proves_nothing_until_it_has_caught_up(tmp_path, recovers):
    with java_peer(tmp_path, tmp_path, DURABLE) as ask:
        ask("count 0 10")
        assert locks(tmp_path)
        limits = resource.prlimit(ask.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(ask.process.pid, resource.RLIMIT_FSIZE, (1000, limits[1]))
        ask("count 10 20")
        assert not list(tmp_path.glob("spool/*.lock"))
        if recovers:
            resource.prlimit(ask.process.pid, resource.RLIMIT_FSIZE, limits)
            wait_for(lambda: locks(tmp_path), "the lock file to be made anew")
            ask("count 20 30")
        kill(ask)
    store = drained(tmp_path)
    assert values(store, "n") == list(range(30 if recovers else 10))
    assert [gap.cause for gap in gaps(store, later_s=60)] == ([] if recovers else ["silent"])


def test_a_full_heap_in_a_durable_run_is_never_taken_for_a_clean_death(tmp_path):
    with java_peer(tmp_path, tmp_path, {**DURABLE, "JAVA_TOOL_OPTIONS": "-Xmx16m -XX:+UseSerialGC"}) as ask:
        ask("count 0 1")
        ask("starve")
        kill(ask)
    assert any(gap.lingers for gap in gaps(drained(tmp_path), later_s=60))


def test_a_kill_casts_doubt_on_a_log_that_was_only_just_opened(tmp_path):
    with java_peer(tmp_path, tmp_path) as ask:
        ask("log fresh")
        kill(ask)
    (gap,) = gaps(drained(tmp_path), later_s=60)
    assert gap.logs == {"app", "fresh"}


@pytest.mark.parametrize("transport", ["folder", "kafka"])
def test_default_names_differ_from_a_python_processes_and_are_used_again(tmp_path, monkeypatch, request, transport):
    url = tmp_path if transport == "folder" else request.getfixturevalue("kafka").create_topic()
    monkeypatch.delenv("RETROLOG_NODE", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    host = socket.gethostname()
    with retrolog.connect(url) as first, java_peer(url, tmp_path, UNNAMED) as ask:
        assert (first.name, ask("name")) == (host, f"{host}_2")
        # Trying a name that its own JVM holds must not let go of it.
        assert ask("another") == f"{host}_3"
        with retrolog.connect(url) as fourth:
            assert fourth.name == f"{host}_4"
        kill(ask)
        with retrolog.connect(url) as heir:
            assert heir.name == f"{host}_2"


def test_values_with_a_ttl_expire_also_after_an_overflow(tmp_path):
    with java_peer(tmp_path, tmp_path, gated="true", buffer_bytes=4096) as ask:
        ask("shut")
        ask("count 0 10000")
        ask("lease 5000")
        ask("open")
        assert ask("flush 30000") == "true"
        ask("offset 10000")
        ask("count 0 1")
    database = retroscope.open(tmp_path)
    rows = list(database.query("SELECT lease, held FROM app").rows())
    assert (rows[0]["lease"], rows[-1]["lease"], rows[-1]["held"]) == ({"java": 1}, {}, {})
    assert "overflow" in {gap.cause for gap in gaps(drained(tmp_path))}


def test_an_overflow_keeps_the_change_that_cancelled_a_ttl(tmp_path):
    with java_peer(tmp_path, tmp_path, gated="true", buffer_bytes=4096) as ask:
        for line in "shut", "count 0 10000", "team 20000", "join guest", "offset 30000", "join guest", "open":
            ask(line)
    rows = list(retroscope.open(tmp_path).query("SELECT team FROM app").rows())
    assert rows[-1]["team"] == {"java": ["founder", "guest"]}


@pytest.mark.parametrize("environment", [{}, DURABLE], ids=["buffered", "durable"])
def test_a_clock_that_jumped_ahead_gets_back_and_its_writes_are_in_doubt(tmp_path, environment):
    with java_peer(tmp_path, tmp_path, environment) as ask:
        ask("count 0 1")
        ask(f"offset {2 * HOUR_MS}")
        ask("count 1 2")
        assert ask("flush 30000") == "true"
        ask("offset 0")
        wait_for(lambda: is_in_true_time(stamp_of(ask)), "the clock to get back")
        ask("count 2 3")
        assert ask("flush 30000") == "true"
        assert values(drained(tmp_path), "n") == [0, 2, 1]
    store = drained(tmp_path)
    (run,) = runs(store)
    assert (run.rewinds, run.closed) == (1, True)
    misplaced = [gap for gap in gaps(store) if gap.cause == "misplaced" and gap.variable is None]
    _, back, ahead = times(store, "n")
    assert any(gap.start <= ahead - 2 * HOUR_MS * 10**6 <= gap.end < back for gap in misplaced)
    assert any(gap.start <= ahead <= gap.end for gap in misplaced)
    assert not retroscope.open(tmp_path).query("SELECT n FROM app WHEN MAX(n) > 5").complete


@pytest.mark.parametrize(("first", "second"), [("java", "java"), ("java", "python"), ("python", "java")])
def test_a_restart_gets_back_to_true_time_and_declares_what_the_run_before_misplaced(tmp_path, first, second):
    def write(client, number, offset_ms):
        if client == "java":
            with java_peer(tmp_path, tmp_path, offset_ms=offset_ms) as ask:
                ask(f"count {number} {number + 1}")
        else:
            with retrolog.connect(tmp_path, "java", wall_ns=lambda: time.time_ns() + offset_ms * 10**6) as node:
                node.log("app").set("n", number)

    write(first, 0, 2 * HOUR_MS)
    write(second, 1, 0)
    store = drained(tmp_path)
    assert values(store, "n") == [1, 0]
    back, ahead = times(store, "n")
    belongs, lies = sorted(
        (gap.start, gap.end) for gap in gaps(store) if gap.cause == "misplaced" and gap.variable is None
    )
    assert belongs[0] <= ahead - 2 * HOUR_MS * 10**6 <= belongs[1] < back < lies[0] <= lies[1] == ahead
    trail = ClockFile(clock_file_in(tmp_path / "spool", "java"), lambda _: False).read()
    assert is_in_true_time(trail.last)
    assert trail.last_write == back


def frames_in(kafka, url):
    with KafkaConsumer(bootstrap_servers=kafka.address) as consumer:
        partition = TopicPartition(topic_of(url), 0)
        consumer.assign([partition])
        consumer.seek_to_beginning()
        end, records = consumer.end_offsets([partition])[partition], []
        while len(records) < end:
            records += consumer.poll(1000).get(partition, [])
    return [decode_frame(record.value) for record in records]


def test_a_topic_made_anew_with_fewer_partitions_gets_the_frames_that_follow(kafka, tmp_path):
    url = kafka.create_topic(partitions=8)
    with java_peer(url, tmp_path, DURABLE) as ask:  # which a topic ignores
        assert ask("flush 60000") == "true", ask("stats")
        with KafkaConsumer(bootstrap_servers=kafka.address) as consumer:
            ends = consumer.end_offsets([TopicPartition(topic_of(url), number) for number in range(8)])
        assert [partition.partition for partition, end in ends.items() if end] != [0]
        with kafka.admin() as admin:
            admin.delete_topics([topic_of(url)])
            options = {"num_partitions": 1, "replication_factor": 1}
            admin.create_topics({topic_of(url): options}, wait_for_metadata=True)
        ask("count 0 3")
        assert ask("flush 60000") == "true", ask("stats")
    frames = frames_in(kafka, url)
    assert sum(len(column.times) // 8 for frame in frames for column in frame.columns) >= 3
    assert frames[-1].goodbye


def test_a_topic_that_trusts_no_other_clock_takes_the_records(kafka, tmp_path):
    # To this topic, any host's clock is as wrong as one that is hours ahead is to a topic with Kafka's defaults.
    url = kafka.create_topic(**{"message.timestamp.after.max.ms": "0", "message.timestamp.before.max.ms": "0"})
    with java_peer(url, tmp_path, offset_ms=3 * HOUR_MS) as ask:
        for number in range(20):
            ask(f"count {number} {number + 1}")
            assert ask("flush 60000") == "true", ask("stats")
        assert "imestamp" not in ask("stats")
    with ingesting(url, tmp_path / "store"):
        wait_until_drained(tmp_path / "store")
    assert numbers(tmp_path / "store") == {"java": list(range(20))}
