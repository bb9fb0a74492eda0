"""Each query of the cookbook, on a run that is healthy but awkward, and on one that has the bug."""

import ast
import json
import re
import shlex
import threading
from fractions import Fraction

import pytest

import retrolog
from retroscope.rql.times import parse_time
from tests.support.client import ROOT, T0
from tests.support.command_line import run

PAGE = (ROOT / "docs/cookbook.md").read_text()
QUERIES = dict(re.findall(r"^### ([^\n]+)\n(?:(?!^#).)*?```sql\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))

# A line is a time in ms, a node, and what it does: one step of writes, "close", or "hears" a message of another node.
ELECTED = """
    1 n1 role="follower" term=0
    2 n2 role="follower" term=0
    3 n3 role="follower" term=0
    150 n1 role="candidate" term=1
    151 n2 term=1
    152 n3 term=1
    153 n1 role="leader"
"""
OPENED = """
    1 n1 opening=100 balance=100
    2 n1 balance=70 sent=30
    5 n2 opening=50 balance=50
"""
COPIED = """
    1 n1 key="/a" version=1
    2 n2 key="/a" version=1
    3 n3 key="/a" version=1
"""
RING = """
    1 n1 id="1f" successor="1f"
    100 n2 id="80"
    200 n2 successor="1f"
    1000 n1 successor="80"
    2000 n3 id="c4" successor="1f"
    3000 n2 successor="c4"
"""
HOT_KEY = [
    f'{100 * version + delay_ms} {node} key="/a@{version}" applied=True'
    for version in range(1, 30)
    for node, delay_ms in (("n1", 0), ("n2", 10), ("n3", 250))
]

RESET = "1 n1 served=0 \n 2 n1 served=40 \n 3 n2 served=7 \n 4 n1 close \n 9 n1 served=0 \n 10 n1 served=3 \n"
ACKED = """
    1 w1 acked=1
    2 r1 key=1 reading=True
    3 w2 acked=2
    4 r1 key=2 reading=True
    5 r1 key=1 got=1
    6 r1 key=1 reading=None got=None
    7 w1 acked=3
"""
END_MS = 20_000
MS = 10**6


def ticks(node, until_ms=END_MS):
    return "".join(f"{time_ms} {node} tick=True \n" for time_ms in range(1000, until_ms, 1000))


def requests(durations_ms):
    return "".join(
        f"{10 * key} n1 key={key} pending=True \n {10 * key + duration_ms} n1 key={key} pending=None \n"
        for key, duration_ms in enumerate(durations_ms, 1)
    )


def serving(node, start_ms, end_ms):
    """Ten requests a second."""
    return "".join(f"{at} {node} served={count} \n" for count, at in enumerate(range(start_ms, end_ms, 100)))


def just_after(time_ms):
    return time_ms + Fraction(1, MS)


# By heading: a healthy run, then each run with the bug and the time in ms at which it first shows.
RUNS = {
    "Two leaders in one term": (
        ELECTED + '300 n2 role="candidate" term=2 \n 301 n3 term=2 \n 302 n2 role="leader" \n'
        '900 n1 role="follower" term=2',
        (ELECTED + '160 n3 role="candidate" \n 162 n3 hears n2 \n 163 n3 role="leader"', 163),
    ),
    "No leader for two seconds": (
        ELECTED + '5000 n1 close \n 5200 n2 role="candidate" \n 6900 n2 role="leader"',
        (ELECTED + '5000 n1 close \n 5200 n2 role="candidate" \n 7100 n2 role="leader"', just_after(5000)),
        (ELECTED + "5000 n1 close", just_after(5000)),
        (ELECTED + "5000 n1 close \n 5100 n1 term=1", just_after(5000)),
    ),
    "Two votes by one node in a term": (
        '1 n1 key=1 vote="n1" \n 2 n2 key=1 vote="n2" \n 3 n3 key=1 vote="n1" \n 4 n3 key=1 vote="n1" \n'
        '5 n3 key=2 vote="n2"',
        ('1 n3 key=1 vote="n1" \n 2 n3 close \n 3 n1 key=1 vote="n1" \n 9 n3 key=1 vote="n2"', 9),
    ),
    "A commit beyond the quorum": (
        "1 n1 stored=0 commit=0 \n 2 n1 stored=2 \n 3 n2 stored=1 commit=0 \n 4 n1 commit=1 \n 5 n3 stored=0 \n"
        "6 n3 stored=2 \n 7 n1 commit=2 \n 8 n2 commit=1",
        ("1 n1 stored=2 commit=0 \n 2 n2 stored=1 \n 3 n3 stored=1 \n 4 n1 commit=1 \n 5 n1 commit=2", 5),
        ("1 n1 stored=1 commit=0 \n 2 n1 commit=1 \n 3 n2 stored=1", 2),
        ("1 n1 stored=1 commit=1 \n 2 n1 stored=2 \n 3 n1 commit=2 \n 4 n2 stored=2 commit=1", 3),
        ("1 n1 stored=1 commit=1 \n 2 n2 stored=1 commit=1 \n 3 n1 stored=2 \n 4 n1 commit=2", 4),
        ("1 n1 stored=5 commit=5 \n 2 n2 stored=4 commit=4 \n 3 n3 stored=4 commit=4", 3),
    ),
    "Different data at the same index": (
        '1 n1 key=1 entry="a" \n 2 n1 key=2 entry="b" \n 3 n2 key=1 entry="a" \n 4 n2 key=2 entry="b"',
        ('1 n1 key=1 entry="a" \n 2 n1 key=2 entry="b" \n 3 n2 key=1 entry="b"', 3),
    ),
    "A counter going backwards": (
        "1 n1 term=4 \n 2 n2 term=0 \n 3 n2 term=4 \n 4 n1 close \n 9 n1 term=4",
        ("1 n1 term=4 \n 2 n2 term=0 \n 4 n1 close \n 9 n1 term=3", 9),
    ),
    "A counter going backwards between restarts": (
        RESET,
        (RESET + "11 n1 served=2", 11),
        (RESET + "11 n2 served=0", 11),
        ("1 n1 served=3 \n 2 n2 served=1 \n 4 n1 close \n 9 n1 served=3 \n 10 n1 served=2", 10),
    ),
    "A node that has stalled": (
        ticks("n1") + ticks("n2", 4000) + "4000 n2 close",
        (ticks("n1") + ticks("n2", 4000), just_after(8000)),
        (ticks("n1", 2000), just_after(6000)),
    ),
    "A replica that has stopped catching up": (
        "1 n1 applied=1 \n 2 n2 applied=1 \n 3 n3 applied=1 \n 4 n3 close \n 8000 n1 applied=9 \n"
        "12000 n2 applied=5 \n 16000 n2 applied=9",
        ("1 n1 applied=1 \n 2 n2 applied=1 \n 8000 n1 applied=2 \n 11000 n2 applied=1", 13000),
    ),
    "A read older than what was acknowledged when it began": (
        ACKED + "8 r1 key=2 got=2 \n 9 r1 key=2 reading=None got=None",
        (ACKED + "8 r1 key=2 got=1 \n 9 r1 key=2 reading=None got=None", 8),
    ),
    "Replicas that disagree": (
        '1 n1 version=1 digest="a" \n 2 n1 version=2 digest="b" \n 3 n2 version=1 digest="a" \n'
        '9000 n2 version=2 digest="b"',
        ('1 n1 version=1 digest="a" \n 2 n2 version=1 digest="a" \n 3 n1 version=2 digest="b" \n'
         '4 n2 version=2 digest="x"', 4),
    ),
    "A stale key": (
        COPIED + '10 n1 key="/a" version=5 \n 20 n2 key="/a" version=5 \n 900 n3 key="/a" version=5 \n'
        '1000 n3 close \n 1100 n4 key="/a" version=5 \n 2003 n4 key="/a" version=None \n'
        '2000 n1 key="/a" version=None \n 2001 n2 key="/a" version=None',
        (COPIED + '10 n1 key="/a" version=2 \n 20 n2 key="/a" version=2', 10),
        (COPIED + '10 n1 key="/b" version=1 \n 20 n2 key="/b" version=1', 10),
        (COPIED + '10 n1 key="/a" version=None \n 20 n2 key="/a" version=None', 10),
    ),
    "A stale key that is written without pause": (
        "\n".join(HOT_KEY),
        ("\n".join(HOT_KEY[:-1]), 2900),
    ),
    "A conserved sum": (
        OPENED + "6 n2 balance=40 sent=10 \n 7 n2 balance=70 received=30 \n 8 n1 balance=80 received=10",
        (OPENED + "6 n2 balance=40 sent=10 \n 7 n2 balance=80 received=30", 7),
    ),
    "A message sent and never received": (
        "1 n1 key=1 sent=True \n 2 n1 key=2 sent=True \n 3 n2 key=2 received=True \n 4000 n2 key=1 received=True \n"
        "19000 n1 key=3 sent=True",
        ("1 n1 key=1 sent=True \n 2 n1 key=2 sent=True \n 3 n2 key=2 received=True", 1),
    ),
    "A request not answered within 500 ms": (
        requests([5, 499, 20]) + "19900 n1 key=4 pending=True \n 50 n2 key=5 pending=True \n 60 n2 close",
        (requests([5, 501, 20]), 20),
        (requests([5]) + "100 n1 key=2 pending=True", 100),
        (requests([700]) + "400 n1 key=1 pending=True", 10),
    ),
    "A Chord ring with a broken successor": (
        RING + '9000 n2 close \n 9500 n1 successor="80" \n 11000 n1 successor="c4"',
        (RING + "9000 n2 close", just_after(9000)),
        (RING + '4000 n4 id="e0" successor="e0"', 4000),
        (RING + '4000 n3 successor=None', 4000),
    ),
}  # fmt: skip
# By heading: a healthy run and one with the bug, each with some figures of its last row.
MEASURES = {
    "The p99 of a lag": (
        ("1 n1 applied=0 \n 1 n2 applied=0 \n 1 n3 applied=0 \n 50 n3 close \n 100 n1 applied=9 \n 200 n2 applied=9",
         {"lag_p50": 0, "lag_p99": 0, "lag_max": 9}),
        ("1 n1 applied=0 \n 1 n2 applied=0 \n 100 n1 applied=9 \n 400 n2 applied=9",
         {"lag_p50": 0, "lag_p99": 9, "lag_max": 9}),
    ),
    "The p99 of a request's duration": (
        (requests([905] + [5] * 99), {"episodes": 100, "duration_ns_p50": 5 * MS, "duration_ns_p99": 5 * MS}),
        (requests([905] * 2 + [5] * 98), {"episodes": 100, "duration_ns_p50": 5 * MS, "duration_ns_p99": 905 * MS}),
    ),
    "A rate": (
        (serving("n1", 10, END_MS) + serving("n2", 20, 12_000) + "12000 n2 close \n" + serving("n2", 12_120, END_MS),
         {"per_second_min": 10, "per_second_max": 20}),
        (serving("n1", 10, 12_000) + serving("n2", 20, 12_000), {"per_second_min": 0, "per_second_max": 20}),
    ),
}  # fmt: skip


def play(store, log, script):
    """Log a script through the client. The nodes that are still running close at END_MS."""
    now_ns = 0
    this_thread = threading.current_thread()
    nodes = {}

    def wall_ns():
        return now_ns if threading.current_thread() is this_thread else 0  # so that no heartbeat takes a step's time

    lines = sorted((line.split() for line in script.splitlines() if line.strip()), key=lambda words: int(words[0]))
    for time_ms, name, *words in lines:
        if name not in nodes:
            now_ns = T0 + int(time_ms) * 10**6 - 1000
            nodes[name] = retrolog.connect(store, name, wall_ns=wall_ns)
            nodes[name].log(log)
        now_ns = T0 + int(time_ms) * 10**6
        if words == ["close"]:
            nodes.pop(name).close()
        elif words[0] == "hears":
            nodes[name].receive(nodes[words[1]].send())
        else:
            pairs = (word.split("=") for word in words)
            nodes[name].log(log).update(**{variable: ast.literal_eval(value) for variable, value in pairs})
    now_ns = T0 + END_MS * 10**6
    for node in nodes.values():
        node.close()


def check(store, query, script):
    play(store, re.search(r"FROM (\w+)", query)[1], script)
    ran = run("check", "--store", store, "--format", "json", query)
    assert ran.err == ""
    return ran.status, json.loads(ran.out)


def test_every_query_of_the_page_has_its_runs():
    assert QUERIES.keys() == RUNS.keys() | MEASURES.keys()
    assert len(QUERIES) == PAGE.count("```sql")


@pytest.mark.parametrize("heading", RUNS)
def test_a_healthy_run_raises_no_alarm(tmp_path, heading):
    status, answer = check(tmp_path, QUERIES[heading], RUNS[heading][0])
    assert (status, answer["rows"]) == (0, [])
    assert answer["cuts_examined"] >= 4


@pytest.mark.parametrize(
    ("heading", "number"), [(heading, number) for heading, runs in RUNS.items() for number in range(1, len(runs))]
)
def test_the_bug_is_found_where_it_begins(tmp_path, heading, number):
    script, time_ms = RUNS[heading][number]
    status, answer = check(tmp_path, QUERIES[heading], script)
    [row] = answer["rows"]
    assert (status, parse_time(row.get("time") or row["start"])) == (1, T0 + time_ms * MS)


@pytest.mark.parametrize(
    "script",
    [
        "1 n1 stored=1 commit=1 \n 2 n2 stored=1 commit=1 \n 3 n3 stored=1 commit=1",
        "1 n1 commit=1 \n 2 n1 stored=1 \n 3 n2 commit=1 \n 4 n2 stored=1",
        "1 n1 stored=9 commit=9 \n 2 n2 stored=4 commit=4 \n 3 n2 stored=6 commit=6 \n 4 n3 stored=9 commit=8",
    ],
)
def test_a_commit_that_a_node_starts_with_is_not_beyond_the_quorum(tmp_path, script):
    status, answer = check(tmp_path, QUERIES["A commit beyond the quorum"], script)
    assert (status, answer["rows"]) == (0, [])


@pytest.mark.parametrize(
    ("condition", "ending", "status"),
    [("", "", 1), ("AND RUN(n) = PREV(RUN(n))", "", 1), ("", "AT LIVE NODES", 0)],
)
def test_the_other_forms_take_a_reset_counter_as_the_page_says(tmp_path, condition, ending, status):
    query = f"SELECT served FROM web WHEN EXISTS n IN NODES : (served[n] < PREV(served[n]) {condition}) {ending}"
    assert check(tmp_path / "reset", query, RESET)[0] == status
    assert check(tmp_path / "fallen", query, RESET + "11 n1 served=2")[0] == 1


@pytest.mark.parametrize(("heading", "number"), [(heading, number) for heading in MEASURES for number in (0, 1)])
def test_a_measure_tells_the_runs_apart(tmp_path, heading, number):
    script, figures = MEASURES[heading][number]
    _, answer = check(tmp_path, QUERIES[heading], script)
    row = max(reversed(answer["rows"]), key=lambda row: row["matched_ns"])
    # A write at the same microsecond as the one before is stamped a nanosecond later.
    assert {name: row[name] for name in figures} == pytest.approx(figures, rel=1e-6)


def test_the_explanation_is_as_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    play("S", "raft", RUNS["Two leaders in one term"][1][0])
    command, shown = re.search(r"```console\n\$ retroscope (.*?')\n(.*?)```", PAGE, re.DOTALL).groups()
    assert run(*shlex.split(command)).out == shown
