"""What the timeline and the state panel are told is what the naive evaluator and the plain writes say."""

import itertools
import json
import random
from unittest import mock

import pytest

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Feed, Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.rql.syntax.clauses import split
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.control import Control, Halted
from retroscope.workers.evaluate import search
from retroscope.workers.timeline import summary
from retroscope.workers.timeline.lanes import LaneChoice
from retroscope.workers.timeline.moment import moment
from retroscope.workers.timeline.summary import summarise
from retroscope.workers.timeline.view import View
from tests.support import races
from tests.support.engine import expected, store_trace
from tests.support.incident import END, GAP, MS, SPLIT, T0, TWO_LEADERS, store_incident
from tests.support.random_queries import random_query
from tests.support.searches import scaled
from tests.support.stored import commit_writes
from tests.support.stores import flip_byte, write
from tests.support.strategies import random_trace


def subject(store, text, key=None, purpose="timeline"):
    return View(store, store.snapshot, text, key, Control(), purpose)


def state_at(store, text, time, move="stay", key=None):
    return moment(subject(store, text, key, "moment"), time, move)


def episodes_of(answer, key):
    """Return (start, last instant or None) for each."""
    rows = [row for row in answer["rows"] if key is None or row.get("key", key) == key]
    return [(parse_time(row["start"]), row["end"] and parse_time(row["end"]) - 1) for row in rows]


def touching(episodes, start, end):
    return [first for first, last in episodes if first <= end and (last is None or last >= start)]


def test_shading_agrees_with_the_naive_episodes(tmp_path):
    compared = 0
    for seed in range(64):
        rng = random.Random(seed)
        if seed % 8 == 0:
            trace = random_trace(seed, 30)
            store = store_trace(tmp_path / str(seed), trace, seed)
        head, lasting = split(random_query(trace, seed)).head, rng.choice(["", "", "LASTING 1ns", "LASTING 4ms"])
        text = f"{head} EPISODES {lasting}"
        if " WHEN " not in head or (answer := expected(trace, text)) is None:
            continue
        key = rng.choice([None, rng.choice(trace.writes).key])
        start, end = sorted(rng.choice(trace.writes).time + rng.choice([-MS, -1, 0, 0, 1, 3 * MS]) for _ in range(2))
        with mock.patch.object(search, "BATCH_ROWS", rng.choice([1, 5, 1000])):
            found = summarise(subject(store, text, key), start, end, rng.choice([1, 7, 100]))
        if found["matches"] is None:
            continue
        episodes, step, first = episodes_of(answer, key), found["step_ns"], parse_time(found["start"])
        counts = [len(touching(episodes, edge, min(edge + step - 1, end))) for edge in range(first, end + 1, step)]
        marks = found["matches"]
        assert dict(zip(marks["at"], marks["episodes"], strict=True)) == {
            at: count for at, count in enumerate(counts) if count
        }, (seed, text, key)
        assert marks["count"] == len(touching(episodes, first, end)), (seed, text)
        assert set(marks["first_start"]) <= {None, *(row["start"] for row in answer["rows"])}, (seed, text)
        compared += marks["count"] > 0
    assert compared > 15


def test_the_state_has_the_verdict_and_the_items_of_the_naive_on_time(tmp_path):
    matched = 0
    for seed in range(scaled(96)):
        rng = random.Random(seed)
        if seed % 8 == 0:
            trace = random_trace(seed, 30)
            store = store_trace(tmp_path / str(seed), trace, seed)
        head, time = split(random_query(trace, seed)).head, rng.choice(trace.writes).time + rng.choice([0, 1, MS])
        if " WHEN " not in head or (answer := expected(trace, f'{head} ON TIME "{format_time(time)}"')) is None:
            continue
        key = rng.choice([None, rng.choice(trace.writes).key])
        state = state_at(store, head, time, key=key)
        rows = [row for row in answer["rows"] if key is None or row.get("key", key) == key]
        assert bool(state["matched"]) == bool(rows) or state["matched"] is None, (seed, head)
        for item in state["items"] if rows else ():
            assert item["value"] == rows[0][item["name"]], (seed, head)
        matched += bool(state["matched"])
    assert matched > 10


@pytest.mark.parametrize(
    "values",
    [[1, -5, 2**63 - 1, 2**63 - 2], [0.5, -2, float("inf")], ["leader", "follower", ""], [True, "x", 3, [1]]],
    ids=["integers", "floats", "text", "mixed"],
)
def test_each_bucket_has_the_extremes_and_the_last_of_its_writes(tmp_path, values):
    rng = random.Random(1)
    writes = [(T0 + at * 7, rng.choice("ab"), "log", "x", None, rng.choice([*values, None])) for at in range(400)]
    store = Store.open(tmp_path, create=True, block_rows=16)
    commit_writes(store, writes)
    found = summarise(subject(store, "SELECT x FROM log"), T0 + 500, T0 + 2500, 40)
    (variable,), first, step = found["variables"], parse_time(found["start"]), found["step_ns"]
    is_numbers = variable["kind"] == "numbers"
    assert is_numbers == (type(values[0]) in (int, float))

    def drawn(code):
        return code if is_numbers or code is None else variable["labels"][code]

    def plain(value):
        return value if is_numbers or value is None else str(value).lower()

    for node, lane in zip(found["nodes"], variable["lanes"], strict=True):
        by_bucket = {}
        for time, writer, *_, value in writes:
            if writer == node and time <= T0 + 2500:
                by_bucket.setdefault(max((time - first) // step, -1), []).append(plain(value))
        assert drawn(lane["before"]) == by_bucket.pop(-1)[-1]
        assert lane["at"] == list(by_bucket)
        for written, low, high, last in zip(by_bucket.values(), lane["low"], lane["high"], lane["last"], strict=True):
            assert drawn(last) == written[-1]
            if is_numbers:
                numbers = [value for value in written if value is not None]
                assert (low, high) == (min(numbers, default=None), max(numbers, default=None))
            else:
                assert {drawn(low), drawn(high)} <= set(written)
                assert (low != high) == (len(set(written)) > 1)


def test_a_set_is_drawn_whole_though_stored_as_changes(tmp_path):
    store = Store.open(tmp_path, create=True, block_rows=2)
    changes = [("x", "add"), ("y", "add"), ("z", "add"), ("x", "remove"), ("w", "add")]
    commit_writes(store, [(T0 + 10 * at, "a", "log", "peers", None, *change) for at, change in enumerate(changes)])
    (variable,) = summarise(subject(store, "SELECT peers FROM log"), T0 + 20, T0 + 39, 2)["variables"]
    (lane,) = variable["lanes"]
    labels = [variable["labels"][code] for code in (lane["before"], *lane["last"])]
    assert labels == ['["x","y"]', '["x","y","z"]', '["y","z"]']


def standing_in(variable, lane, count):
    """Return what a lane shows at the end of each bucket."""
    last, value, found = dict(zip(lane["at"], lane["last"], strict=True)), lane["before"], []
    for bucket in range(count):
        value = last.get(bucket, value)
        found.append(variable["labels"][value] if variable["kind"] == "labels" and value is not None else value)
    return found


@pytest.mark.parametrize("seed", range(scaled(12)))
def test_lanes_of_live_nodes_show_the_naive_state_at_every_instant(tmp_path, seed):
    rng, trace = random.Random(seed), random_trace(seed, 25, is_dense=True)
    store = store_trace(tmp_path, trace, seed)
    start, end = rng.choice(trace.writes).time - 2, trace.now + 12
    if seed % 3 == 0:
        compact(store, keep_from=start)
    for name in sorted({each.variable for each in trace.writes if each.log == "a"} & {"x", "role", "peers", "ids"}):
        keys = {each.key for each in trace.writes if (each.log, each.variable) == ("a", name)}
        key = max(keys - {None}, default=None)
        if len(keys) > 1 and None in keys:
            continue
        head = f"SELECT {name} FROM a AT LIVE NODES"
        found = summarise(subject(store, head, key), start, end, 10**4)
        (variable,), states = found["variables"], []
        for time in range(start, end + 1):
            rows = expected(trace, f'{head} ON TIME "{format_time(time)}"')["rows"]
            states.append(rows[0][name] if rows else {})
        for node, lane in zip(found["nodes"], variable["lanes"], strict=True):
            values = [state.get(node) if key is None else state.get(node, {}).get(key) for state in states]
            wanted = [json.dumps(each, separators=",:") if type(each) is list else each for each in values]
            assert standing_in(variable, lane, len(states)) == wanted, (name, node)


@pytest.fixture
def outage(tmp_path):
    """Node a stops at 30, and is back from 60 to 100. Node b writes once."""
    store = Store.open(tmp_path, create=True)
    spans = [("a", 0, 30), ("a", 60, 100), ("b", 0, 100)]
    runs = {
        f"{node}{first}": Run(
            node, T0 + first, (Span(0, 0, T0 + first - 1, T0 + last),), frozenset({"log"}), closed=True
        )
        for node, first, last in spans
    }
    writes = [write(T0, 1, "b"), write(T0 + 10, 7), write(T0 + 70, 8)]
    commit_writes(store, writes, Ledger(runs))
    return store


@pytest.mark.parametrize(
    ("clause", "between"), [("", [7] * 39), ("AT LIVE NODES", [None] * 39)], ids=["all nodes", "live nodes"]
)
def test_a_lane_the_query_and_the_state_agree_about_a_node_that_has_stopped(outage, clause, between):
    text = f"SELECT x, MAX(x) AS top FROM log {clause}"
    found = summarise(subject(outage, text), T0, T0 + 99, 100)
    (variable,), (item,) = found["variables"], found["items"]
    of_a, of_b = (standing_in(variable, lane, 100) for lane in variable["lanes"])
    assert (of_a, of_b) == ([None] * 10 + [7] * 21 + between + [8] * 30, [1] * 100)
    assert standing_in(item, item["lanes"][0], 100) == [value or 1 for value in of_a]
    for at in 30, 31, 69, 70:
        values = state_at(outage, text, T0 + at)["variables"][0]["values"]
        assert {each["node"]: each["value"] for each in values}.get("a") == of_a[at]


def test_timed_cuts_are_shaded_counted_and_stepped_through(outage):
    text = 'SELECT AGE(x["a"]) AS age FROM log WHEN age >= 5ns AND NOT ONCE(MAX(x) = 1, 8ns) AT LIVE NODES'
    found = summarise(subject(outage, text), T0, T0 + 99, 100)
    assert found["matches"]["at"] == [*range(18, 31), *range(78, 100)]
    cuts = [0, 10, 15, 18, 31, 70, 75, 78]  # the restart at 60 changes no value
    assert (found["cuts"], found["matches"]["count"]) == (len(cuts), 2)
    for before, after in itertools.pairwise(cuts):
        assert state_at(outage, text, T0 + before, "forward")["time"] == format_time(T0 + after)
        assert state_at(outage, text, T0 + after, "back")["time"] == format_time(T0 + before)
    state = state_at(outage, text, T0 + 25)
    assert (state["cut"], state["matched"], state["items"][0]["value"]) == (format_time(T0 + 18), True, 15)


def test_a_set_is_not_replayed_when_an_overflow_restarts_the_search(tmp_path):
    store = Store.open(tmp_path, create=True)
    changes = [(*write(T0 + at, member, variable="peers"), "add") for at, member in enumerate("pq")]
    commit_writes(store, [*changes, write(T0 + 2, 2**62)])
    found = summarise(subject(store, "SELECT peers FROM log WHEN MAX(x) * MAX(x) > 1"), T0, T0 + 2, 3)
    peers = found["variables"][0]
    assert standing_in(peers, peers["lanes"][0], 3) == ['["p"]', '["p","q"]', '["p","q"]']
    assert found["matches"]["at"] == [2]


@pytest.fixture
def incident(tmp_path):
    return store_incident(tmp_path)


def test_an_item_is_drawn_where_the_condition_does_not_hold(incident):
    text = "SELECT MAX(version) - MIN(version) AS lag FROM kv PER KEY WHEN lag > 100"
    (item,) = summarise(subject(incident, text, "/orders"), T0, END - 1, 10)["items"]
    assert item["lanes"] == [{"before": None, "at": [0, 2, 3], "low": [0, 4, 0], "high": [0, 4, 0], "last": [0, 4, 0]}]
    assert summarise(subject(incident, text), T0, END, 10)["items"] == []


def test_an_episode_is_judged_by_what_lies_outside_the_view(incident):
    text = "SELECT term FROM raft WHEN MAX(term) = 2 EPISODES"
    past_the_end = summarise(subject(incident, f"{text} LASTING 3s"), END + 9000 * MS, END + 9001 * MS, 1)
    assert past_the_end["matches"]["count"] == 1
    from_a_cut_within = summarise(subject(incident, text), T0 + 6000 * MS + 1, T0 + 6000 * MS + 1, 1)
    assert from_a_cut_within["matches"]["first_start"] == [None]


def test_a_view_past_a_stopped_ingest_is_incomplete(incident):
    incident.commit({}, Ledger(feeds={"topic-0": Feed(END, 1, END, stopped=True)}))
    assert summarise(subject(incident, TWO_LEADERS), END - MS, END, 10)["warnings"] == []
    found = summarise(subject(incident, TWO_LEADERS), END, END + MS, 10)
    assert "ingest was stopped" in found["warnings"][0]
    assert [(gap["node"], gap["start"]) for gap in found["gaps"]] == [(None, format_time(END + 1))]


def test_stepping_visits_each_cut_of_the_query_once(incident):
    text = "SELECT role FROM raft AT NODES n2, n3"
    cuts = [row["time"] for row in Database(incident).query(text).rows()]
    for move, time, wanted in (("forward", T0 - 5, cuts), ("back", END, cuts[::-1])):
        visited = []
        while (state := state_at(incident, text, time, move))["moved"]:
            visited.append(state["time"])
            time = parse_time(state["time"])
        assert visited == wanted


def test_stepping_with_a_key_visits_only_its_cuts(tmp_path):
    store = Store.open(tmp_path, create=True)
    keyed = [
        write(T0 + at, value, key=key) for at, value, key in [(1, 1, "j"), (15, 1, "k"), (35, None, "k"), (65, 2, "k")]
    ]
    commit_writes(store, sorted([*keyed, *(write(T0 + at, at, variable="y") for at in range(0, 90, 10))]))
    text = "SELECT x, y FROM log PER KEY WHEN MAX(x) > 0 OR MAX(x) > MAX(y)"
    cuts = [15, 20, 30, 35, 65, 70, 80]  # it is finished from 35 to 65
    for move, time, wanted in (("forward", T0 - 5, cuts), ("back", T0 + 99, cuts[::-1])):
        visited = []
        while (state := state_at(store, text, time, move, "k"))["moved"]:
            visited.append((time := parse_time(state["time"])) - T0)
        assert visited == wanted


@pytest.mark.parametrize("order", [1, -1])
def test_at_one_time_the_write_with_the_key_is_drawn(tmp_path, order):
    store = Store.open(tmp_path, create=True)
    commit_writes(store, [write(T0, 1, key="k"), write(T0, 2)][::order])
    (variable,) = summarise(subject(store, "SELECT x FROM log PER KEY", "k"), T0, T0 + 9, 10)["variables"]
    assert variable["lanes"][0]["last"] == [1]


def test_the_cause_among_very_many_keys_is_listed(tmp_path):
    store = Store.open(tmp_path, create=True)
    commit_writes(store, [write(T0 + at, int(at == 0), "abc"[at % 3], key=f"k{at // 3}") for at in range(900)])
    for per_key in "", "PER KEY":
        (variable,) = state_at(store, f"SELECT x FROM log {per_key} WHEN MAX(x) = 1", T0 + 900)["variables"]
        assert [(each["node"], each["key"]) for each in variable["values"] if each["is_cause"]] == [("a", "k0")]
        assert variable["hidden"] > 0


@pytest.mark.parametrize(("usual", "odd"), [(2**62, 2**62 - 1), (0.5, float("inf")), ("up", "down")])
def test_the_heat_map_keeps_a_brief_outlier(tmp_path, usual, odd):
    store = Store.open(tmp_path, create=True)
    writes = [write(T0, usual, f"n{at}") for at in range(200)]
    commit_writes(store, [*writes, write(T0 + 505, odd, "n77"), write(T0 + 506, usual, "n77")])
    found = summarise(subject(store, "SELECT x FROM log"), T0, T0 + 999, 100)
    heat = found["variables"][0]["heat_map"]
    marked = [(row.furthest, at) for row in heat.rows for at, level in enumerate(row.levels) if level]
    assert (heat.outlier, found["nodes"][0], marked) == ("n77", "n77", [("n77", 50)])


def test_cuts_that_cannot_be_evaluated_are_hatched_and_the_rest_is_drawn(tmp_path):
    store = Store.open(tmp_path, create=True)
    commit_writes(store, [write(T0 + 10 * at, value) for at, value in enumerate([20, "oops", "oops", 1, 1, 20, 1])])
    text = "SELECT x FROM log WHEN MAX(x) > 10"
    found = summarise(subject(store, text), T0, T0 + 99, 100)
    assert found["matches"]["at"] == [*range(10), *range(50, 60)]
    (gap,) = found["gaps"]
    assert (gap["start"], 29 <= parse_time(gap["end"]) - T0 <= 35) == (format_time(T0 + 10), True)
    assert found["warnings"] == [gap["description"]]
    state = state_at(store, text, T0 + 15)
    assert (state["matched"], state["variables"][0]["values"][0]["value"]) == (None, "oops")
    assert "in the values of x" in state["problem"]


def test_a_message_is_given_however_long_after_the_range_it_arrives(tmp_path):
    store = Store.open(tmp_path, create=True, block_rows=2)
    quick = [(time, "a", time + 1, "b") for time in range(20, 90, 5)]
    races.commit_run(store, [(0, "a", "x", 1), (0, "b", "x", 1)], [(1, "a", 2, "b"), *quick, (5, "b", 99, "a")])
    for _ in range(2):  # the second time, it knows which chunks to read
        found = summarise(subject(store, "SELECT x FROM app"), races.at(10), races.at(11), 100)["messages"]
        assert found == [{"from": "b", "sent": races.iso(5), "to": "a", "received": races.iso(99)}]


def test_messages_are_given_only_when_few_enough_to_draw(incident):
    assert summarise(subject(incident, TWO_LEADERS), T0, END, 100)["messages"] is None
    in_flight = summarise(subject(incident, TWO_LEADERS), T0 + 1000, T0 + 400_000, 100)["messages"]
    assert in_flight == [
        {"from": "n1", "sent": format_time(T0 + 1000), "to": "n2", "received": format_time(T0 + 501_000)}
    ]


def test_a_gap_counts_only_where_it_touches_the_view_and_the_query(incident):
    def missing(text, start, end):
        found = summarise(subject(incident, text), start, end, 100)
        assert bool(found["gaps"]) == bool(found["warnings"])
        return [(gap["node"], parse_time(gap["start"]), parse_time(gap["end"])) for gap in found["gaps"]]

    assert missing(TWO_LEADERS, T0, END) == [("n3", *GAP)]
    assert missing(TWO_LEADERS, T0, GAP[0] - 1) == []
    assert missing(f"{TWO_LEADERS} AT NODES n1, n2", T0, END) == []
    assert state_at(incident, TWO_LEADERS, GAP[0])["warnings"]


def test_a_damaged_block_is_hatched_on_every_lane(tmp_path):
    store = Store.open(tmp_path, create=True, block_rows=10)
    commit_writes(store, [(T0 + at, "a", "log", "x", None, at) for at in range(30)])
    block = store.snapshot().blocks[1]
    flip_byte(tmp_path / block.path, 10)
    found = summarise(subject(store, "SELECT x FROM log"), T0, T0 + 29, 30)
    assert [(gap["node"], gap["start"], gap["end"]) for gap in found["gaps"]] == [
        (None, format_time(block.first), format_time(block.last))
    ]
    assert "could not be read" in found["warnings"][0]
    assert state_at(store, "SELECT x FROM log", block.last)["warnings"]


def test_history_that_retention_dropped_is_hatched_and_has_no_cuts(incident):
    horizon = T0 + 5100 * MS
    compact(incident, keep_from=horizon)
    found = summarise(subject(incident, TWO_LEADERS), T0, horizon + MS, 100)
    assert [(gap["node"], gap["end"]) for gap in found["gaps"]] == [(None, format_time(horizon - 1))]
    assert (found["cuts"], found["matches"]["count"]) == (1, 0)
    assert summarise(subject(incident, TWO_LEADERS), T0, SPLIT, 100)["warnings"]
    assert state_at(incident, TWO_LEADERS, SPLIT)["matched"] is None
    assert state_at(incident, TWO_LEADERS, SPLIT, "forward")["time"] == format_time(horizon)


def test_pages_of_lanes_hold_every_node_once_and_each_has_the_cause(tmp_path):
    store = Store.open(tmp_path, create=True)
    nodes = [f"n{at}" for at in range(2 * summary.MOST_TRACKS + 5)]
    commit_writes(store, [write(T0 + at, int(node == "n200"), node) for at, node in enumerate(nodes)])
    view, seen = subject(store, "SELECT x FROM log WHEN MAX(x) = 1"), []
    for _ in range(3):
        found = summarise(view, T0, T0 + len(nodes), 100, LaneChoice(offset=len(seen)))
        assert found["nodes"][0] == "n200"
        seen += found["nodes"][1:]
    assert (seen, found["later_nodes"]) == ([node for node in nodes if node != "n200"], 0)


def test_a_halted_summary_stops(incident):
    halted = subject(incident, TWO_LEADERS)
    halted.control.halted = True
    with pytest.raises(Halted):
        summarise(halted, T0, END, 100)


def test_clauses_keep_the_text_and_its_positions():
    clauses = split(
        "WATCH SELECT x # LAST 1s\nFROM a WHEN (MAX(x) > 1) /* c */ last 5m EPISODES ORDER BY cuts LIMIT 3;"
    )
    assert clauses[1:] == (
        "WATCH",
        "      SELECT x # LAST 1s\nFROM a WHEN (MAX(x) > 1)",
        "last 5m",
        "EPISODES",
        "ORDER BY cuts LIMIT 3",
    )
