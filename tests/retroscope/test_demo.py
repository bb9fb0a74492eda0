"""The demo, as a new user runs it, and its cluster as a service."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from bisect import bisect_right

import psutil
import pytest

import retrolog
import retroscope
from retroscope.demo import race
from retroscope.demo.cluster import CROWDS, run_cluster
from retroscope.demo.folder import prepare
from retroscope.demo.nodes import run_nodes
from retroscope.demo.processes import DemoError
from retroscope.demo.tour import STEPS
from retroscope.rql.times import parse_time
from tests.support.cases import CASES, FOLDER
from tests.support.command_line import COMMAND, run, run_on_terminal, without_styles
from tests.support.servers import free_ports, wait_for


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The folder where the demo ran, and what an 80-column terminal showed."""
    folder = tmp_path_factory.mktemp("demo")
    status, sent = run_on_terminal("demo", columns=80, cwd=folder)
    assert status == 0, sent
    return folder, without_styles(sent)


def endless_demo(setting):
    """The demo's command, with a setting that makes one part of it go on until the test interferes."""
    imports = "import sys; from retroscope.cli.app import main; from retroscope.demo import clients, race"
    return [sys.executable, "-c", f"{imports}; {setting} = 10**9; sys.exit(main())", "demo"]


def states(store):
    ran = run("info", "--store", store, "--format", "json")
    nodes = json.loads(ran.out)["nodes"] if ran.status == 0 else []
    return [each["state"] for node in nodes for each in node["runs"]]


def assert_the_story_holds(store, screen):
    database, prose = retroscope.open(store), " ".join(screen.split())
    answers = [database.query(step.query) for step in STEPS]
    for answer in answers:
        assert answer.complete and answer.cuts_matched, answer.warnings
        assert f"{answer.cuts_matched:,} of {answer.cuts_examined:,} cuts" in prose
    assert "INCOMPLETE" not in prose
    assert "n3 is last in" in prose and "That happens in 0 of these cuts" in prose
    assert int(re.search(r"n3 has up to (\d+) clients", prose)[1]) >= max(CROWDS)
    assert f"reaches {max(row['lag_max'] for row in answers[-1].rows())} versions" in prose
    assert sum(row["lag_max"] >= 10 for row in answers[-1].rows()) >= 2
    assert answers[0].rows()[-1]["vr1"] == dict.fromkeys(("n1", "n2", "n3"), 60 * len(CROWDS))

    plain, possibly = database.query(race.PLAIN), database.query(race.POSSIBLY)
    for answer in (plain, possibly):
        assert answer.complete and f"{answer.cuts_matched} of {answer.cuts_examined} cuts" in prose
    assert f"to w2 {round(plain.cuts_examined / 4)} times" in prose
    assert f"stamps, {plain.cuts_matched or 'none'} of the hand-overs" in prose
    found, overlaps = map(int, re.search(r"POSSIBLY finds (\d+) of the (\d+) true overlaps", prose).groups())
    assert plain.cuts_matched < found == overlaps <= possibly.cuts_matched
    assert "witness: w1 at" in prose


def test_the_demo_finds_its_straggler(demo):
    folder, screen = demo
    assert_the_story_holds(folder / "retroscope-demo", screen)
    assert states(folder / "retroscope-demo") == ["closed"] * 5
    assert max(map(len, screen.splitlines())) <= 80


def test_the_race_is_real_and_only_possibly_finds_all_of_it(tmp_path):
    hand_overs = race.run_race(str(tmp_path))
    starts = [each.start for each in hand_overs]
    plain, possibly = (
        {bisect_right(starts, parse_time(row["time"])) - 1 for row in retroscope.open(tmp_path).query(text)}
        for text in (race.PLAIN, race.POSSIBLY)
    )
    overlaps = {at for at, each in enumerate(hand_overs) if each.overlap_ns}
    assert overlaps - plain and overlaps | plain <= possibly


@pytest.mark.parametrize(("victim", "status"), [("demo", -signal.SIGKILL), ("worker", 2)])
def test_a_kill_during_the_race_leaves_nothing_running(tmp_path, victim, status):
    def workers():
        children = psutil.Process(demo.pid).children()
        return len(children) == 2 and "w2" in children[1].cmdline() + children[0].cmdline() and children

    command = [*endless_demo("race._MOST_ROUNDS = race._BRIEF_OVERLAPS"), "--store", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as demo:
        try:
            worker, _ = wait_for(workers, "the workers to start")
            (worker if victim == "worker" else demo).kill()
            _, err = demo.communicate()  # the workers share its stderr, so this waits for them too
        finally:
            demo.kill()
    assert demo.returncode == status
    assert err.startswith(b"error: the demo's worker") if victim == "worker" else err == b""


def test_it_runs_the_four_defining_queries():
    assert [step.query for step in STEPS[:4]] == [case["query"].replace("–", "-") for case in CASES[:4]]


def test_the_commands_that_it_suggests_work(demo, monkeypatch):
    folder, screen = demo
    monkeypatch.chdir(folder)
    lines = re.findall(r"^retroscope (.*)", screen.replace("\\\n", ""), re.M)
    info, query, check = (run(*shlex.split(line)) for line in lines)
    assert (info.status, query.status, check.status) == (0, 0, 0)
    assert "No gaps" in info.out and "why:" in query.out and "PASS" in check.err


def test_an_earlier_demo_is_replaced_and_files_beside_it_stay(tmp_path):
    prepare(str(tmp_path))
    run_nodes(str(tmp_path), crowds=[])
    (tmp_path / "notes.txt").write_text("mine")
    assert states(tmp_path) == ["closed"] * 5
    prepare(str(tmp_path))
    assert retroscope.open(tmp_path).snapshot().ledger.runs == {}
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("was_a_demo", [False, True])
@pytest.mark.parametrize("way", ["import", "client"])
def test_a_persons_data_is_never_replaced(tmp_path, was_a_demo, way):
    if was_a_demo:
        prepare(str(tmp_path))
    if way == "import":
        run("import", FOLDER / "setd.jsonl", "--store", tmp_path)
    else:
        with retrolog.connect(tmp_path, "mine") as node:
            node.log("setd").set("vr1", 1)
    ran = run("demo", "--store", tmp_path)
    assert ran.status == 2 and "give another folder" in ran.err
    assert retroscope.open(tmp_path).query("SELECT vr1 FROM setd").cuts_matched == (80 if way == "import" else 1)


def test_a_replica_that_cannot_log_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DemoError, match="n1 did not start"):
        run_cluster(str(tmp_path / "file"))


@pytest.mark.parametrize(
    ("command", "how", "status"),
    [
        ([*endless_demo("clients._WRITES_IN_CALM"), "--store", "."], signal.SIGINT, 130),
        ([*endless_demo("clients._WRITES_IN_CALM"), "--store", "."], signal.SIGKILL, -signal.SIGKILL),
        ([sys.executable, "-m", "retroscope.demo"], signal.SIGTERM, 0),
    ],
)
def test_the_replicas_close_their_logs_however_the_demo_ends(tmp_path, command, how, status):
    environment = os.environ | {"RETROLOG_URL": str(tmp_path)}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as demo:
        try:
            wait_for(lambda: states(tmp_path).count("live") == 3, "the replicas to start")
        finally:
            demo.send_signal(how)
        _, err = demo.communicate()  # the replicas share its stderr, so this waits for them too
    assert (demo.returncode, err.strip(), set(states(tmp_path))) == (status, b"", {"closed"})


def test_the_demo_through_kafka(tmp_path, kafka):
    store = tmp_path / "store"
    command = [*COMMAND, "demo", "--store", store, "--kafka", f"kafka://{kafka.address}"]
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"XDG_STATE_HOME": str(tmp_path)})
    assert (ran.returncode, ran.stderr) == (0, "")
    assert_the_story_holds(store, ran.stdout)
    assert [bool(each.feed) for each in retroscope.open(store).snapshot().ledger.runs.values()] == [True] * 5


def test_a_broker_that_is_not_there_is_an_error(tmp_path):
    ran = run("demo", "--store", tmp_path, "--kafka", f"kafka://127.0.0.1:{free_ports(1)[0]}")
    assert ran.status == 2 and ran.err.startswith("error: retroscope ingest did not start")
    assert "takes kafka://" in run("demo", "--store", tmp_path, "--kafka", "127.0.0.1:9092").err
