"""Shards on a real Dask cluster: a scheduler and workers that are processes of their own."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client

import retroscope
from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes
from retroscope.workers import jit
from tests.support.cases import CASES, FOLDER, TRACES
from tests.support.command_line import COMMAND, run
from tests.support.engine import assert_agrees, expected, store_trace
from tests.support.random_queries import random_query
from tests.support.searches import scaled
from tests.support.servers import free_ports, wait_for
from tests.support.strategies import random_trace

# A loop inside a loop at every cut, on sets, so that a shard takes a while.
SLOW = "SELECT x FROM big WHEN EXISTS a, b, c IN x : ({a * b} = {c + 1000})"
ENDLESS = "SELECT x FROM big WHEN EXISTS a, b, c, d, e, f, g IN x : ({a * b * c * d * e * f} = {g + 0.5})"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
        self.processes = {}
        self._start("scheduler", "dask_scheduler", "--host", self.address, "--dashboard-address", "127.0.0.1:0")

    def add_worker(self, name):
        options = ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--name", name]
        self._start(name, "dask_worker", self.address, *options, "--dashboard-address", "127.0.0.1:0")

    def _start(self, name, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *arguments, "--no-dashboard"]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def busy(self):
        """Name the workers that are running a task."""
        answers = self.client.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executing_count))
        return [name for name, count in answers.values() if count]


@pytest.fixture(scope="module")
def dask(servers_allowed, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("dask"))
    try:
        cluster.add_worker("first")
        cluster.add_worker("second")
        with Client(cluster.address, timeout=60, set_as_default=False) as cluster.client:
            cluster.client.wait_for_workers(2, timeout=60)
            yield cluster
    finally:
        for process in cluster.processes.values():
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    rng, rows = np.random.default_rng(0), 6000
    store = Store.open(tmp_path_factory.mktemp("big"), create=True, block_rows=500)
    nodes = [f"n{number}" for number in rng.integers(0, 6, rows)]
    writes = make_writes(time=np.arange(rows) * 1000, node=nodes, int=rng.integers(0, 100, rows))
    store.commit({Series("big", "x"): writes}, Ledger())
    return Database(store, shard_rows=500)


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_the_cases(dask, place, request, tmp_path):
    url = str(tmp_path) if place == "folder" else request.getfixturevalue("s3").url()
    assert run("import", *(FOLDER / trace for trace in TRACES), "--store", url).status == 0
    for case in CASES:
        ran = run("query", "--store", url, "--scheduler", dask.address, "--format", "json", case["query"])
        answer = {name: case[name] for name in ("rows", "cuts_examined", "cuts_matched")}
        assert json.loads(ran.out) == {**answer, "complete": True, "warnings": []}, case["name"]


def test_possibly_has_the_same_witnesses_and_undecided_cuts(dask, big):
    found = "SELECT x FROM big WHEN POSSIBLY(MAX(x) - MIN(x) > 97, 20us)"
    hard = 'SELECT x FROM big WHEN POSSIBLY(SUM(x) % 2 = 2, 1ms) ON TIME "1970-01-01T00:00:00.003Z"'
    for text, causes in ((found, []), (hard, ["undecided"])):
        here, there = big.query(text, 1), big.query(text, scheduler=dask.address)
        assert (there.rows(), there.gaps) == (here.rows(), here.gaps)
        assert ([gap.cause for gap in here.gaps], bool(here.cuts_matched)) == (causes, not causes)


@pytest.fixture
def dask_loops(dask, request):
    def interpret(steps):
        from retroscope.workers import jit

        jit.INTERPRETED_STEPS = steps

    dask.client.run(interpret, 0 if request.param == "compiled" else 10**18)
    yield
    dask.client.run(interpret, jit.INTERPRETED_STEPS)


@pytest.mark.parametrize(
    ("dask_loops", "seed"),
    [("compiled" if seed % 4 == 0 else "interpreted", seed) for seed in range(scaled(8))],
    indirect=["dask_loops"],
)
def test_random_queries_agree_with_the_naive_evaluator(dask, dask_loops, seed, tmp_path):
    trace = random_trace(seed, 25)
    store = store_trace(tmp_path, trace, seed)
    for number in range(10):
        text = random_query(trace, seed * 100 + number)
        assert_agrees(store, text, expected(trace, text), shard_rows=30, scheduler=dask.address)


@pytest.mark.parametrize("seed", range(3))
def test_percentiles_carried_look_backs_and_live_nodes_cross_shards(dask, seed, tmp_path):
    trace = random_trace(seed, 60)
    store = store_trace(tmp_path, trace, seed, block_rows=4)
    head = "SELECT SUM(x) AS total, LAST_WHEN(MAX(x), MIN(x) < 2) AS held FROM a WHEN SINCE(MAX(x) > 0, MAX(x) > 2)"
    for shape in "SUMMARY PERCENTILES 50, 99", "EPISODES", "EPISODES SUMMARY PERCENTILES 0, 90":
        text = f"{head} AT LIVE NODES {shape}"
        answer = expected(trace, text)
        assert answer["cuts_matched"] > 0
        assert_agrees(store, text, answer, shard_rows=8, scheduler=dask.address)


def test_a_shard_with_many_rows_comes_in_several_turns(dask, tmp_path):
    store, rows = Store.open(tmp_path, create=True), 20_000
    nodes = [f"n{number % 30}" for number in range(rows)]
    store.commit({Series("big", "x"): make_writes(time=np.arange(rows), node=nodes, int=np.arange(rows))}, Ledger())
    text = "SELECT x, PREV(MAX(x)) AS before FROM big"
    with Database(store).stream(text, scheduler=dask.address) as remote, Database(store).stream(text) as local:
        assert list(remote) == list(local)
    assert remote.cuts_examined == rows


def test_workers_keep_the_blocks_that_they_have_read(dask, tmp_path):
    assert run("import", FOLDER / "setd.jsonl", "--store", tmp_path).status == 0
    database, text = retroscope.open(tmp_path), "SELECT vr1 FROM setd"
    rows = database.query(text, scheduler=dask.address).rows()
    for block in (tmp_path / "blocks").iterdir():
        block.unlink()
    assert not database.query(text).complete
    assert database.query(text, scheduler=dask.address).rows() == rows


def test_limit_cancels_the_other_shards(dask, big):
    text = ENDLESS.replace("WHEN", "WHEN COUNT(x) < 3 OR") + " LIMIT 1"
    assert big.query(text, scheduler=dask.address, timeout=60).cuts_matched == 1
    wait_for(lambda: not dask.busy(), "the workers to stop", 20)


def test_an_interrupt_cancels_the_query(dask, big):
    command = [*COMMAND, "query", "--store", big.store.files.url, "--scheduler", dask.address, ENDLESS]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_for(dask.busy, "the query to start")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    wait_for(lambda: not dask.busy(), "the workers to stop", 20)


def test_a_timeout_stops_the_workers(dask, big, monkeypatch):
    def patient_client(address, timeout, **options):  # the query's timeout would bound its connecting too
        return Client(address, timeout=60, **options)

    monkeypatch.setattr("retroscope.workers.schedule.cluster.Client", patient_client)
    with pytest.raises(retroscope.QueryError, match=r"timeout of 1\.5 s"):
        big.query(ENDLESS, scheduler=dask.address, timeout=1.5)
    wait_for(lambda: not dask.busy(), "the workers to stop", 20)


def test_a_killed_workers_shard_is_redone(dask, big):
    def die_in_a_shard(dask_worker):
        from retroscope.workers.schedule import cluster

        if dask_worker.name == "first":
            cluster.search_shard = lambda *_: os.kill(os.getpid(), signal.SIGKILL)

    dask.client.run(die_in_a_shard)
    with big.stream(SLOW, scheduler=dask.address) as stream:
        rows = list(stream)
    assert dask.processes["first"].wait(60) == -signal.SIGKILL
    dask.add_worker("third")
    assert rows == big.query(SLOW).rows()
    assert (stream.cuts_examined, stream.complete) == (6000, True)


def test_no_scheduler_is_an_error(big):
    with pytest.raises(retroscope.QueryError, match="Dask cluster"):
        big.query(SLOW, scheduler=f"tcp://127.0.0.1:{free_ports(1)[0]}", timeout=0.5)
