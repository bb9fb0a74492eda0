import itertools
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import retrolog
from retrolog.recorder import Recorder
from retrolog.tokens import make_token, parse_token
from tests.support.client import T0, Wall, drained, gaps, receipts, runs, state_gaps, times, values

PEER = "f" * 16
DAY = 86_400 * 10**9


def stamp(node):
    return parse_token(node.send())[0]


def test_a_stamp_is_microseconds_and_a_counter():
    wall = Wall(T0 + 1999)
    node = retrolog.connect("", "n1", wall_ns=wall)
    assert [stamp(node), stamp(node)] == [T0 + 1000, T0 + 1001]
    wall.now += 1
    assert stamp(node) == T0 + 2000


def test_70_000_receipts_under_a_frozen_wall_clock(tmp_path):
    with retrolog.connect(tmp_path, "a", wall_ns=Wall()) as a, retrolog.connect(tmp_path, "b", wall_ns=Wall()) as b:
        for _ in range(35_000):
            b.receive(a.send())
            a.receive(b.send())
    store = drained(tmp_path)
    edges = receipts(store)
    chain = [time for received, _, sent, _ in edges for time in (sent, received)]
    assert len(edges) == 70_000
    assert all(earlier < later for earlier, later in itertools.pairwise(chain))
    assert chain[-1] < T0 + 10**6
    assert gaps(store) == []


def test_a_receipt_with_the_same_physical_part_and_a_higher_counter(tmp_path):
    with retrolog.connect(tmp_path, "n1", wall_ns=Wall()) as node:
        node.receive(make_token(T0 + 900, PEER))
        node.log("app").set("x", 1)
    store = drained(tmp_path)
    [(received, *edge)] = receipts(store)
    assert edge == ["n1", T0 + 900, PEER]
    assert T0 + 900 < received < times(store, "x")[0] < T0 + 1000


def test_a_peer_a_day_ahead_is_refused_and_the_day_is_a_gap(tmp_path):
    with retrolog.connect(tmp_path, "n1", wall_ns=Wall()) as node:
        node.receive(make_token(T0 + DAY, PEER))
        assert stamp(node) < T0 + 1000
    store = drained(tmp_path)
    [gap], [(received, _, sent, _)] = state_gaps(store), receipts(store)
    assert (gap.cause, gap.node, gap.end) == ("clock", "n1", sent)
    assert T0 <= gap.start <= received
    assert node.stats() == retrolog.Stats(refused_clocks=1)


@pytest.mark.parametrize(("ahead_ns", "adopted"), [(2 * 10**9, True), (2 * 10**9 + 1, False), (2**63 - 1 - T0, False)])
def test_the_skew_limit_is_exact(tmp_path, ahead_ns, adopted):
    with retrolog.connect(tmp_path, "n1", wall_ns=Wall(), max_skew_s=2) as node:
        node.receive(make_token(T0 + ahead_ns, PEER))
        assert (stamp(node) > T0 + ahead_ns) == adopted
    assert [gap.cause for gap in state_gaps(drained(tmp_path))] == ([] if adopted else ["clock"])


def test_a_wall_clock_that_steps_back_within_a_run(tmp_path):
    wall = Wall()
    with retrolog.connect(tmp_path, "n1", wall_ns=wall) as node:
        token = node.send()
        for value, wall.now in enumerate([T0 + 5000, T0 - DAY, T0 - 2 * DAY, T0 + 9000]):
            node.log("app").set("x", value)
            node.receive(token)  # far ahead of the wall clock, but behind the node's own
    store = drained(tmp_path)
    assert values(store, "x") == [0, 1, 2, 3]
    assert gaps(store) == []


def test_a_wall_clock_that_steps_back_across_a_restart(tmp_path):
    for value, now in enumerate([T0, T0 - DAY, T0 - 2 * DAY]):
        with retrolog.connect(tmp_path, "n1", wall_ns=Wall(now)) as node:
            node.log("app").set("x", value)
        store = drained(tmp_path)
    assert values(store, "x") == [0, 1, 2]
    assert all(earlier.last_seen < later.started for earlier, later in itertools.pairwise(runs(store)))
    with retrolog.connect(tmp_path, "n2", wall_ns=Wall(T0 - DAY)) as other:
        assert stamp(other) < T0


def test_a_damaged_clock_file_is_ignored_and_written_anew(tmp_path):
    retrolog.connect(tmp_path, "n1", wall_ns=Wall()).close()
    [path] = (tmp_path / "spool" / "clocks").iterdir()
    path.write_bytes(b"\x7f" * 20)
    for now in (T0 + DAY, T0):
        with retrolog.connect(tmp_path, "n1", wall_ns=Wall(now)) as node:
            assert T0 + DAY <= stamp(node) < T0 + DAY + 1000


def test_garbage_tokens_are_only_counted(tmp_path):
    good = make_token(T0 + 10**9, PEER)
    garbage = [None, "", b"\xff" * 37, 7, object(), Mock(spec=str), good[:-1], good + "\n", good.upper(), "r1" * 10**6]
    garbage += [good.replace("r1", "r2"), make_token(2**63, PEER), make_token(-1, PEER), good.replace("1", "١")]
    with retrolog.connect(tmp_path, "n1", wall_ns=Wall()) as node:
        for token in garbage:
            node.receive(token)
        assert stamp(node) < T0 + 1000
    store = drained(tmp_path)
    assert node.stats() == retrolog.Stats(bad_tokens=len(garbage))
    assert (receipts(store), gaps(store)) == ([], [])


def test_the_counter_carries_on_when_an_injected_clock_fails(tmp_path):
    wall = Wall()
    with retrolog.connect(tmp_path, "n1", wall_ns=lambda: wall.now + 0) as node:
        for value, wall.now in enumerate([None, 1.5, 2**70, T0 + 1000]):
            node.log("app").set("x", value)
    assert values(drained(tmp_path), "x") == [0, 1, 2, 3]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 5000)), max_size=60))
def test_a_receipt_follows_its_send_however_the_wall_clocks_move(messages):
    walls = [Wall() for _ in range(3)]
    clocks = [Recorder(wall, max_skew_ns=10**6) for wall in walls]
    for sender, receiver, offset in messages:
        walls[sender].now = T0 + offset
        before = clocks[sender].last
        sent = clocks[sender].tick()
        assert sent > before and sent > walls[sender].now - 1000
        before = clocks[receiver].last
        assert clocks[receiver].receive(sent, PEER)
        assert clocks[receiver].last > max(before, sent)
