"""The table: a column a node, marks on what changed, and no line wider than the terminal."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from retroscope.output.summary import caveats, summary
from retroscope.output.table import Table
from retroscope.output.text import about, percent, show_value
from retroscope.rql.columns import Column

TIME, VR1 = Column("time", "time"), Column("vr1", "nodes")
EPISODE = [Column("start", "time"), Column("end", "time"), Column("duration_ns", "duration"), Column("cuts", "value")]


def at(ms):
    return f"2026-01-01T00:00:00.{ms:03}000000Z"


def shown(columns, rows, room=None, nodes=("n1", "n2", "n10")):
    return ["".join(part.text for part in line) for page in Table(columns, nodes, room).pages(rows) for line in page]


def test_a_column_a_node_and_a_mark_on_what_changed():
    values = [{"n1": 9}, {"n1": 10, "n10": 3}, {"n1": 10, "n2": 1}]
    assert shown([TIME, VR1], [{"time": at(ms), "vr1": value} for ms, value in enumerate(values)]) == [
        "time                             vr1",
        "                                 n1  n2  n10",
        "──────────────────────────────   ───────────",
        "2026-01-01T00:00:00.000000000Z    9   ·    ·",
        "2026-01-01T00:00:00.001000000Z   10*  ·    3*",
        "2026-01-01T00:00:00.002000000Z   10   1*   ·*",
    ]


def test_a_change_of_type_is_a_change():
    rows = [{"time": at(0), "x": value} for value in (1, 1.0, True, True)]
    assert [line.split()[1] for line in shown([TIME, Column("x", "value")], rows)[2:]] == ["1", "1.0*", "true*", "true"]


def test_a_row_is_compared_with_the_last_of_its_key():
    rows = [
        {"time": at(0), "key": key, "vr1": {"n1": value}} for key, value in (("a", 1), ("b", 2), ("a", 1), ("b", 3))
    ]
    lines = shown([TIME, Column("key", "value"), VR1], rows, nodes=["n1"])
    assert [line.split()[1:] for line in lines[3:]] == [["a", "1"], ["b", "2"], ["a", "1"], ["b", "3*"]]


def test_episodes_stay_a_grid_in_80_columns():
    columns = [*EPISODE, *(Column(name, "value") for name in ("lag_min", "lag_max", "load_min", "load_max"))]
    figures = {"lag_min": 2, "lag_max": 31, "load_min": 3, "load_max": 93}
    rows = [
        {"start": at(1), "end": at(7), "duration_ns": 6_001_002, "cuts": 5, **figures},
        {"start": at(9), "end": None, "duration_ns": 213_269_300, "cuts": 101, **figures},
    ]
    assert shown(columns, rows, 80) == [
        "start                 duration   cuts   lag_min   lag_max   load_min   load_max",
        "2026-01-01 UTC",
        "──────────────────   ─────────   ────   ───────   ───────   ────────   ────────",
        "00:00:00.001000000    6.001 ms      5         2        31          3         93",
        "00:00:00.009000000   ≥213.3 ms    101         2        31          3         93",
    ]
    assert shown(columns, rows)[-1].split()[:4] == [at(9), "still", "open", "≥213.2693ms"]


def test_a_summarys_durations_may_be_fractions_or_absent_and_are_never_open():
    names = ("duration_ns_mean", "duration_ns_p99.9", "matched_ns")
    columns = [Column("start", "time"), *(Column(name, "duration") for name in names)]
    rows = [
        {"start": at(1), **dict(zip(names, (1_500_000.25, 2_000_000, 7), strict=True))},
        {"start": None, **dict(zip(names, (None, None, 0), strict=True))},
    ]
    assert shown(columns, rows) == [
        "start                            duration_mean   duration_p99.9   matched",
        "──────────────────────────────   ─────────────   ──────────────   ───────",
        "2026-01-01T00:00:00.001000000Z           1.5ms              2ms       7ns",
        "·                                            ·                ·        0s",
    ]
    assert " ".join(shown(columns, rows[:1], 50)).split()[1:] == [
        *("duration_mean", "1.5", "ms", "duration_p99.9", "2", "ms", "matched", "7", "ns")
    ]


def test_many_nodes_are_grouped_by_value_and_the_odd_one_is_named():
    nodes = [f"n{number}" for number in range(100)]
    rows = [{"time": at(ms), "vr1": dict.fromkeys(nodes, 7) | {"n42": 3 + ms}} for ms in range(2)]
    assert shown([TIME, VR1], rows, 80, nodes)[2:] == [at(1), "  vr1  4 on n42*   7 on n0 n1 n2 n3 …+95"]
    assert len(shown([TIME, VR1], rows, None, nodes)[-1].split()) == 101


def test_a_long_number_is_never_cut_or_made_to_overflow():
    rows = [{"time": at(0), "a_long_variable": {"n10": -1.7976931348623157e308}}]
    assert shown([TIME, Column("a_long_variable", "nodes")], rows, 40)[1:] == [
        "  a_long_v…ble  -1.7976931348623157e+308",
        "                 on n10",
    ]


def test_of_many_keys_a_terminal_shows_those_that_disagree():
    keys = {f"/k{number}": 1 for number in range(100)}
    rows = [{"time": at(0), "held": {"n1": keys, "n2": keys | {"/k77": 2}}}]
    lines = shown([TIME, Column("held", "keys")], rows, 80, ["n1", "n2"])
    assert lines[-2].split() == ["/k77", "1", "2"]
    assert lines[-1] == "  held has 95 more keys"
    assert len(shown([TIME, Column("held", "keys")], rows)) == 3 + 100


def test_the_header_comes_again_only_when_a_column_grows():
    rows = [{"time": at(0), "vr1": {"n1": value}} for value in [1] * 2000 + [123456] + [1] * 2000]
    assert [number for number, line in enumerate(shown([TIME, VR1], rows)) if line.startswith("time")] == [0, 2003]


def test_evidence_follows_its_row():
    why = [{"name": "a", "variable": "vr1", "node": "n1", "key": None, "value": 9, "age_ns": 3_000_000}]
    context = [
        {"time": at(1), "node": "n1", "from": "n2", "sent": at(0)},
        {"time": at(2), "node": "n1", "variable": "vr1", "key": "/a", "value": None},
    ]
    rows = [{"time": at(5), "vr1": {"n1": 9}, "why": why, "context": context}]
    assert shown([TIME, VR1], rows, 44)[4:6] == [
        "  00:00:00.001000000 n1 received what n2",
        "    sent at 00:00:00.000000000",
    ]
    assert shown([TIME, VR1], rows)[4:] == [
        "  00:00:00.001000000 n1 received what n2 sent at 00:00:00.000000000",
        "  00:00:00.002000000 n1 unset vr1 of /a",
        "  why: a is vr1[n1] = 9, 3 ms old",
    ]


def test_a_variable_called_why_hides_no_context():
    context = [{"time": at(1), "node": "n1", "variable": "why", "key": None, "value": 3}]
    lines = shown([TIME, Column("why", "nodes")], [{"time": at(1), "why": {"n1": 3}, "context": context}])
    assert lines[4:] == ["  00:00:00.001000000 n1 set why = 3"]


def test_a_summary_of_nothing_has_no_start():
    assert shown([EPISODE[0], EPISODE[3]], [{"start": None, "cuts": 0}])[-1].split() == ["·", "0"]


TEXT = st.text("ab /世界\x1b\n\t\x9b\u202e[]", max_size=50)
VALUES = st.one_of(st.integers(-(2**63), 2**63 - 1), st.floats(), st.booleans(), TEXT, st.lists(TEXT, max_size=3))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data(), st.lists(TEXT, min_size=1, max_size=6, unique=True), TEXT, st.integers(40, 200))
def test_any_names_and_values_fit_and_are_harmless(data, nodes, name, room):
    by_node = st.dictionaries(st.sampled_from(nodes), VALUES)
    by_key = st.dictionaries(st.sampled_from(nodes), st.dictionaries(TEXT, VALUES, max_size=3), max_size=2)
    row = st.fixed_dictionaries({"time": st.just(at(0)), name: by_node, "held": by_key, "x": VALUES})
    columns = [TIME, Column(name, "nodes"), Column("held", "keys"), Column("x", "value")]
    lines = shown(columns, data.draw(st.lists(row, min_size=1, max_size=3)), room, nodes)
    assert all(line.isprintable() for line in lines)
    assert max(map(cell_len, lines)) <= room


@pytest.mark.parametrize("text", ["", "7", "1.5", "true", "null", "NaN", "·", " a", "a*", "[1]", '"a"'])
def test_text_that_looks_like_something_else_is_quoted(text):
    assert show_value(text) == '"' + text.replace('"', '\\"') + '"'


def test_the_summary():
    outcome = SimpleNamespace(
        cuts_matched=27, cuts_examined=80, stopped_early=False, complete=False, warnings=["a\x1b"]
    )
    assert summary(outcome, 3_010_000).plain == "27 of 80 cuts (33.8%) in 3 ms"
    assert [line.plain[:14] for line in caveats(outcome)] == ["INCOMPLETE: da", "warning: a\\x1b"]


def test_a_share_never_rounds_to_none_or_all():
    assert [percent(part, 10**6) for part in (0, 1, 10**6 - 1, 10**6)] == ["0%", "<0.1%", ">99.9%", "100%"]


@pytest.mark.parametrize(
    ("ns", "text"), [(7, "7 ns"), (9_990_000, "10 ms"), (1_240_000_000, "1.2 s"), (10**12, "17 min")]
)
def test_a_rounded_duration(ns, text):
    assert about(ns) == text


def test_on_a_terminal_too_the_header_comes_again_only_when_a_column_grows():
    table = Table([*EPISODE, Column("why_not", "value")], [], 80)
    closed = {"start": at(1), "end": at(9), "duration_ns": 8_125_000, "cuts": 12345, "why_not": "some text"}
    opened = closed | {"end": None, "duration_ns": 0, "cuts": 1}
    lengths = [len(page) for row in (closed, opened, closed, closed | {"cuts": 123456}) for page in table.pages([row])]
    assert lengths == [4, 1, 1, 4]
