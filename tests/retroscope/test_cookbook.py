"""Each query of the cookbook, on a run that is healthy but awkward, and on one that has the bug."""

import ast
import json
import re
import shlex
import threading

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

# By heading: a healthy run, then each run with the bug and the time in ms at which it first shows.
RUNS = {
    "Two leaders in one term": (
        ELECTED + '300 n2 role="candidate" term=2 \n 301 n3 term=2 \n 302 n2 role="leader" \n'
        '900 n1 role="follower" term=2',
        (ELECTED + '160 n3 role="candidate" \n 162 n3 hears n2 \n 163 n3 role="leader"', 163),
    ),
    "No leader for two seconds": (
        ELECTED + '5000 n1 close \n 5200 n2 role="candidate" \n 7100 n2 role="leader"',
        (ELECTED + '5000 n1 close \n 5200 n2 role="candidate" \n 7200 n2 role="leader"', 5200),
        (ELECTED + '5000 n1 close \n 5200 n2 role="follower"', 5200),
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
    ),
    "Different data at the same index": (
        '1 n1 key=1 entry="a" \n 2 n1 key=2 entry="b" \n 3 n2 key=1 entry="a" \n 4 n2 key=2 entry="b"',
        ('1 n1 key=1 entry="a" \n 2 n1 key=2 entry="b" \n 3 n2 key=1 entry="b"', 3),
    ),
    "A counter going backwards": (
        "1 n1 term=4 \n 2 n2 term=0 \n 3 n2 term=4 \n 4 n1 close \n 9 n1 term=4",
        ("1 n1 term=4 \n 2 n2 term=0 \n 4 n1 close \n 9 n1 term=3", 9),
    ),
    "Replicas that disagree": (
        '1 n1 version=1 digest="a" \n 2 n1 version=2 digest="b" \n 3 n2 version=1 digest="a" \n'
        '9000 n2 version=2 digest="b"',
        ('1 n1 version=1 digest="a" \n 2 n2 version=1 digest="a" \n 3 n1 version=2 digest="b" \n'
         '4 n2 version=2 digest="x"', 4),
    ),
    "A stale key": (
        COPIED + '10 n1 key="/a" version=5 \n 20 n2 key="/a" version=5 \n 900 n3 key="/a" version=5 \n'
        '2000 n1 key="/a" version=None \n 2001 n2 key="/a" version=None \n 2002 n3 key="/a" version=None',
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
    "A Chord ring with a broken successor": (
        RING + '9000 n2 close \n 9500 n1 successor="80" \n 11000 n1 successor="c4"',
        (RING + '9000 n2 close \n 9500 n1 successor="80"', 9500),
        (RING + '4000 n4 id="e0" successor="e0"', 4000),
        (RING + '4000 n3 successor=None', 4000),
    ),
}  # fmt: skip
END_MS = 20_000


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


def check(store, heading, script):
    play(store, re.search(r"FROM (\w+)", QUERIES[heading])[1], script)
    ran = run("check", "--store", store, "--format", "json", QUERIES[heading])
    assert ran.err == ""
    return ran.status, json.loads(ran.out)


def test_every_query_of_the_page_has_its_runs():
    assert QUERIES.keys() == RUNS.keys()
    assert len(QUERIES) == PAGE.count("```sql")


@pytest.mark.parametrize("heading", RUNS)
def test_a_healthy_run_raises_no_alarm(tmp_path, heading):
    status, answer = check(tmp_path, heading, RUNS[heading][0])
    assert (status, answer["rows"]) == (0, [])
    assert answer["cuts_examined"] >= 4


@pytest.mark.parametrize(
    ("heading", "number"), [(heading, number) for heading, runs in RUNS.items() for number in range(1, len(runs))]
)
def test_the_bug_is_found_where_it_begins(tmp_path, heading, number):
    script, time_ms = RUNS[heading][number]
    status, answer = check(tmp_path, heading, script)
    [row] = answer["rows"]
    assert (status, parse_time(row.get("time") or row["start"])) == (1, T0 + time_ms * 10**6)


def test_the_explanation_is_as_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    play("S", "raft", RUNS["Two leaders in one term"][1][0])
    command, shown = re.search(r"```console\n\$ retroscope (.*?')\n(.*?)```", PAGE, re.DOTALL).groups()
    assert run(*shlex.split(command)).out == shown
