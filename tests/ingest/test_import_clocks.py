"""--clock: vector clocks into edges, and the patterns of several lines that their usual logs need."""

import itertools
import json
from random import Random

import pyarrow as pa
import pytest

from tests.support.importing import T0, Importer, jsonl, stored_edges, stored_gaps, use_small_batches
from tests.support.naive_import import reaches
from tests.support.stored import stored_writes

GOVECTOR = r"(?<host>\S*) (?<clock>{.*})\n(?<event>.*)"
EVENTS = [
    ("a", {"a": 1}, "start"),
    ("a", {"a": 2}, 'sending {"to":1}'),
    ("b", {"b": 1, "a": 0}, "idle"),
    ("b", {"a": 2, "b": 2}, "relaying"),
    ("c", {"c": 1, "a": 2, "b": 2}, "got it"),
]
TWO_LINES = "".join(f"{node} {json.dumps(clock)}\n{event}\n" for node, clock, event in EVENTS)
NAMES = sorted({name for _, clock, _ in EVENTS for name in clock})


def table(clocks):
    return pa.table({"host": [each[0] for each in EVENTS], "clock": clocks, "event": [each[2] for each in EVENTS]})


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


FORMS = {
    "govector": ("t.log", TWO_LINES, [GOVECTOR]),
    "with its pattern on top": ("t.log", f"{GOVECTOR}\n\n{TWO_LINES}".replace("\n", "\r\n").strip(), [GOVECTOR]),
    "event first": (
        "t.log",
        "".join(f"{event}\n{node} {json.dumps(clock)}\n" for node, clock, event in EVENTS),
        [r"^(?<event>.*)\n(?<host>\S*) (?<clock>{.*})$"],
    ),
    "objects": ("t.jsonl", jsonl(*({"host": n, "clock": c, "event": e} for n, c, e in reversed(EVENTS))), []),
    "csv": (
        "t.csv",
        "title\nhost,clock,event\n" + "".join(f"{n},{quoted(json.dumps(c))},{quoted(e)}\n" for n, c, e in EVENTS),
        [],
    ),
    "structs": ("t.parquet", table([{name: c.get(name) for name in NAMES} for _, c, _ in EVENTS]), []),
    "floats": ("t.parquet", table(pa.array([c for _, c, _ in EVENTS], pa.map_(pa.string(), pa.float64()))), []),
    "maps": ("t.parquet", table(pa.array([c for _, c, _ in EVENTS], pa.map_(pa.string(), pa.int32()))), []),
}


@pytest.fixture(params=[1, 1 << 20], ids=["row by row", "one batch"])
def importer(tmp_path, monkeypatch, request):
    for module in "from_jsonl", "from_text":
        monkeypatch.setattr(f"retroscope.ingest.formats.{module}.BATCH_CHARACTERS", request.param)
    return Importer(tmp_path)


@pytest.mark.parametrize(("name", "content", "patterns"), FORMS.values(), ids=FORMS)
def test_rows_without_times_get_lamport_times_and_only_direct_edges(importer, name, content, patterns):
    report = importer.run(name, content, clock="clock", patterns=patterns)
    assert [(write[0], write[-1]) for write in stored_writes(importer.store)] == [
        (1, "start"),
        (1, "idle"),
        (2, 'sending {"to":1}'),
        (3, "relaying"),
        (4, "got it"),
    ]
    assert (stored_edges(importer.store), stored_gaps(importer.store)) == ([("a", 2, "b", 3), ("b", 3, "c", 4)], [])
    assert any("Lamport time" in note for note in report.notes)
    assert sum("skipped: 1, the first at line 1" in note for note in report.notes) == str(content).startswith("(?<")


def test_several_patterns_may_take_from_one_event(importer):
    start = r"^(?<host>\S+) (?<clock>{.*})\n"
    patterns = [start + "(?<busy>relaying|sending)", start, start + r"(?<first>[a-z])"]
    writes = importer.writes("t.log", TWO_LINES, clock="clock", patterns=patterns)
    assert [(time, value) for time, node, *_, value in writes if node == "b"] == [(1, "i"), (3, "relaying"), (3, "r")]
    assert stored_edges(importer.store) == [("a", 2, "b", 3), ("b", 3, "c", 4)]


@pytest.mark.parametrize("end", [r"[^\n]*", r"\n?", r"(?:\\n)?", r"[]\n]?"])
def test_a_line_end_that_need_not_match_takes_no_second_line(importer, end):
    content = f"{T0} a 1\n{T0 + 1} a 2\n{T0 + 2} a 3"
    assert importer.values("t.log", content, patterns=[r"(?P<time>\d+) (?P<node>a) (?P<x>\d)" + end]) == ["1", "2", "3"]


def test_the_clock_orders_a_node_whose_times_step_back(importer):
    rows = [
        {"time": T0 + time, "node": "a", "vc": {"a": count}, "x": count} for time, count in [(5, 2), (9, 1), (20, 7)]
    ]
    writes = importer.writes("t.jsonl", jsonl(*rows), clock="vc")
    assert [(time - T0, value) for time, *_, value in writes] == [(9, 1), (10, 2), (20, 7)]


FIRST = {"node": "a", "vc": {"a": 1, "b": 1}, "x": 1}
OTHER = {"node": "b", "vc": {"b": 1}, "x": 1}
BAD = {
    "no clock": ({"node": "a", "x": 2}, "the row has no clock in 'vc'"),
    "a list": ({"node": "a", "vc": [2, 1]}, "[2, 1] is not a vector clock"),
    "torn": ({"node": "a", "vc": '{"a": 2'}, "is not a vector clock"),
    "negative": ({"node": "a", "vc": {"a": -2}}, "is not a vector clock"),
    "another's": ({"node": "c", "vc": {"a": 1}}, "has no count for the row's own node, 'c'"),
    "a restart": (FIRST, "the clock has the count 1 for 'a', as has that at t.jsonl, line 1"),
    "forgetful": ({"node": "a", "vc": {"a": 2}}, "count for 'b' is lower than that at t.jsonl, line 1"),
    "a lost row": ({"node": "a", "vc": {"a": 2, "b": 2}}, "heard from 'b' at its count 2, but no row"),
    "a lost node": ({"node": "b", "vc": {"b": 2, "z": 1}}, "heard from 'z' at its count 1, but no row"),
    "a late time": ({"node": "b", "vc": {"b": 2}, "time": T0}, "time"),
}


@pytest.mark.parametrize(("row", "problem"), BAD.values(), ids=BAD)
def test_a_bad_row_is_named(importer, row, problem):
    message = importer.refusal("t.jsonl", jsonl(FIRST, OTHER, row), clock="vc")
    assert message.startswith("t.jsonl, line " + ("" if problem == "time" else "3: "))
    assert problem in message


def test_clocks_that_have_each_heard_of_the_other_are_a_cycle(importer):
    message = importer.refusal("t.jsonl", jsonl(FIRST, FIRST | {"node": "b"}), clock="vc")
    assert message.startswith("t.jsonl, line 1: the row receives a message whose send comes after it")


@pytest.mark.parametrize("seed", range(40))
def test_the_edges_give_exactly_the_order_of_the_clocks(tmp_path, monkeypatch, seed):
    random = Random(seed)
    use_small_batches(monkeypatch, random)
    clocks, rows, has_times = {node: {} for node in "abcde"}, [], random.random() < 0.5
    for at in range(random.randrange(1, 50)):
        clock = clocks[node := random.choice("abcde")]
        for heard in random.sample(rows, min(len(rows), random.choice([0, 1, 1, 2]))):
            clock.update({name: max(count, clock.get(name, 0)) for name, count in heard["vc"].items()})
        clock[node] = clock.get(node, 0) + random.choice([1, 1, 5])
        time = {"time": T0 + random.randrange(60)} if has_times else {}
        rows.append({"node": node, "vc": dict(clock), "x": at} | time)
    importer = Importer(tmp_path)
    writes = importer.writes("t.jsonl", jsonl(*random.sample(rows, len(rows))), clock="vc")
    stamps, edges = {write[-1]: write[0] for write in writes}, stored_edges(importer.store)

    def is_before(one, other):
        return one is not other and one["vc"][one["node"]] <= other["vc"].get(one["node"], 0)

    least = {}
    for row in rows:
        least[row["x"]] = max([row.get("time", 1), *(least[other["x"]] + 1 for other in rows if is_before(other, row))])
    assert stamps == least
    for one, other in itertools.permutations(rows, 2):
        assert reaches(edges, one["node"], stamps[one["x"]], other["node"], stamps[other["x"]]) == is_before(one, other)
