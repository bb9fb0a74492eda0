"""The Java client in a real JVM, judged by what the real ingest makes of its frames."""

import re
import subprocess
import time
import xml.etree.ElementTree as ET

import pytest

import retrolog
import retroscope
from tests.support.client import drained, gaps, receipts, runs, values
from tests.support.cluster import ingesting, numbers, wait_until_drained
from tests.support.java import built, class_path, java_peer
from tests.support.kafka import PASSWORD, USERNAME
from tests.support.servers import ROOT, wait_for
from tests.support.stored import stored_writes

pytestmark = pytest.mark.usefixtures("java")


def last_row(folder, items):
    (row,) = retroscope.open(folder).query(f"SELECT {items} FROM app ORDER BY time DESC LIMIT 1").rows()
    return row


def test_maven_runs_every_unit_test():
    built()
    sources = sorted((ROOT / "java").glob("*/src/test/**/*Test.java"))
    assert sources
    for source in sources:
        (report,) = (ROOT / "java").glob(f"*/target/surefire-reports/TEST-*.{source.stem}.xml")
        counts = ET.parse(report).getroot().attrib
        assert (int(counts["tests"]), counts["skipped"]) == (source.read_text().count("@Test"), "0")


@pytest.mark.parametrize("offset_ms", [-20_000, 20_000])
def test_a_token_passes_between_the_clients_both_ways_under_skew(tmp_path, offset_ms):
    with retrolog.connect(tmp_path, "python") as node, java_peer(tmp_path, tmp_path, offset_ms=offset_ms) as ask:
        for number in range(50):
            node.log("app").set("sent", number)
            node.log("app").set("answered", int(node.unwrap(ask(f"echo {node.wrap(str(number))}"))))
        assert node.stats().bad_tokens == 0
    store = drained(tmp_path)
    order = [(write[3], write[5]) for write in stored_writes(store)]
    assert order == [(step, number) for number in range(50) for step in ("sent", "received", "answered")]
    node_of = {name: run.node for name, run in store.snapshot().ledger.runs.items()}
    edges = [(node_of[sender], receiver) for _, receiver, _, sender in receipts(store)]
    assert edges == [("python", "java"), ("java", "python")] * 50
    assert not gaps(store)


def test_java_types_become_values(tmp_path):
    with java_peer(tmp_path, tmp_path) as ask:
        ask("values")
    row = last_row(tmp_path, 'scalars["java"] AS s, arrays["java"] AS a, record["java"] AS r')
    assert row["s"] == [1, 2, 0.5, "c", "b", "DAYS"]
    assert row["a"] == [[1, 2], "Aw==", [None]]
    assert row["r"] == {"peers": ["n2"]}


def test_threads_lose_nothing_and_keep_their_order(tmp_path):
    with java_peer(tmp_path, tmp_path, **{"java.util.concurrent.ForkJoinPool.common.parallelism": 4}) as ask:
        ask("threads 20000")
    writes = stored_writes(drained(tmp_path))
    assert len({write[0] for write in writes}) == 80_000
    for thread in "0123":
        assert [write[5] for write in writes if write[4] == thread] == list(range(20_000))


def test_the_largest_updates_and_losses_fit_in_frames_and_fill_segments(tmp_path):
    with java_peer(tmp_path, tmp_path) as ask:
        ask("doubts 100")
        ask("large 10")
        ask("doubts 1500")
    assert len(list(tmp_path.glob("spool/*.frames"))) > 1
    store = drained(tmp_path)
    assert values(store, "a") == values(store, "b") == [bytes(260_000)] * 10
    assert {gap.cause for gap in gaps(store)} == {"value"}
    assert any(gap.lingers for gap in gaps(store) if gap.variable is None)


def test_an_overflow_is_declared_and_the_state_is_right_after_it(tmp_path):
    with java_peer(tmp_path, tmp_path, gated="true", buffer_bytes=4096) as ask:
        ask("shut")
        ask("churn 10000")
        ask("keys 500")
        assert ask("flush 50") == "false"
        ask("open")
        assert ask("flush 30000") == "true"
        ask("count 0 1")
    store = drained(tmp_path)
    edges, gap = sorted(gaps(store), key=lambda gap: gap.cause)
    assert (edges.cause, gap.cause, gap.node, gap.lingers) == ("edges", "overflow", "java", False)
    assert gap.end < stored_writes(store)[-1][0]
    row = last_row(tmp_path, "a, b, window, SUM(keyed) AS total")
    assert (row["a"], row["b"], row["window"]) == ({"java": 9999}, {"java": 9999}, {"java": [97, 98, 99]})
    assert row["total"] == sum(range(500))
    torn = retroscope.open(tmp_path).query('SELECT a FROM app WHEN a["java"] != b["java"]')
    assert (torn.cuts_matched, torn.complete) == (0, False)


def test_keys_that_outgrow_an_overflow_stay_in_doubt_from_its_end(tmp_path):
    with java_peer(tmp_path, tmp_path, gated="true", buffer_bytes=4096) as ask:
        ask("shut")
        ask("keys 20000")
        ask("open")
    found = [gap for gap in gaps(drained(tmp_path)) if gap.cause == "overflow"]
    (dropped,) = (gap for gap in found if gap.variable is None)
    assert any(gap.variable == "keyed" and gap.lingers and gap.end >= dropped.end for gap in found)


def test_a_full_heap_throws_nothing_into_the_host_and_leaves_a_gap(tmp_path):
    with java_peer(tmp_path, tmp_path, {"JAVA_TOOL_OPTIONS": "-Xmx16m -XX:+UseSerialGC"}) as ask:
        ask("count 0 1")
        ask("starve")
        ask("count 1 2")
        assert ask("flush 30000") == "true"
    store = drained(tmp_path)
    assert values(store, "n")[-1] == 1
    assert any(gap.lingers for gap in gaps(store))


@pytest.mark.parametrize(("ending", "causes"), [("terminate", []), ("kill", ["silent"])])
def test_sigterm_says_goodbye_and_sigkill_leaves_a_gap(tmp_path, ending, causes):
    with java_peer(tmp_path, tmp_path) as ask:
        ask("count 0 3")
        wait_for(lambda: values(drained(tmp_path), "n") == [0, 1, 2], "a heartbeat")
        getattr(ask.process, ending)()
        ask.process.wait()
    assert [gap.cause for gap in gaps(drained(tmp_path), later_s=60)] == causes


def test_a_python_run_starts_above_the_java_run_of_its_node(tmp_path):
    ahead = time.time_ns() + 49 * 10**9
    with java_peer(tmp_path, tmp_path, offset_ms=50_000) as ask:
        ask("count 0 1")
    with retrolog.connect(tmp_path, "java") as node:
        node.log("app").set("n", 1)
    store = drained(tmp_path)
    assert values(store, "n") == [0, 1]
    assert runs(store)[1].started > ahead


def test_kafka_gets_everything_after_a_hang_over_tls_with_a_login(kafka, tmp_path):
    url = kafka.create_topic(partitions=2)
    login = {"USERNAME": USERNAME, "PASSWORD": PASSWORD, "CA_FILE": kafka.certificate, "COMPRESSION": "zstd"}
    environment = {f"RETROLOG_KAFKA_{name}": value for name, value in login.items()}
    with java_peer(kafka.url(url.rpartition("/")[2], "SASL_SSL"), tmp_path, environment) as ask:
        ask("count 0 100")
        assert ask("flush 60000") == "true", ask("stats")
        with kafka.frozen():
            ask("count 100 50000")
            assert ask("flush 100") == "false"
            wait_for(lambda: "does not answer" in ask("stats"), "the hang to be reported")
        assert ask("flush 60000") == "true", ask("stats")
    with ingesting(url, tmp_path / "store"):
        wait_until_drained(tmp_path / "store")
    assert numbers(tmp_path / "store") == {"java": list(range(50_000))}


def test_the_example_in_the_docs_runs(tmp_path):
    (example,) = re.findall(r"```java\n(.*?)```", (ROOT / "docs" / "java.md").read_text(), re.DOTALL)
    (tmp_path / "Example.java").write_text(example)
    subprocess.run(["java", "-XX:TieredStopAtLevel=1", "-cp", class_path(), "Example.java"], cwd=tmp_path, check=True)
    answer = retroscope.open(tmp_path / "store").query("SELECT vr1, role FROM setd")
    assert answer.complete
    assert list(answer.rows())[-1] | {"time": None} == {"time": None, "vr1": {"n1": 7}, "role": {"n1": "leader"}}
