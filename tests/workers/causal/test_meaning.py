"""What POSSIBLY means, case by case, and when its answer is incomplete."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

import retroscope
from retroscope import QueryError
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Gap, Ledger, Span
from retroscope.blockstore.writes import Series, make_writes
from retroscope.rql import physical
from tests.support.command_line import run
from tests.support.races import HAND_OVER, MS, TWO_HOLDERS, at, commit_run, database_of, in_ms, iso, run_of


def two_holders(database, skew=", 5ms", tail="", per=""):
    return database.query(f"SELECT holds FROM app {per} WHEN POSSIBLY({TWO_HOLDERS}{skew}) {tail}")


def causes(result):
    return [(gap.cause, gap.node) for gap in result.gaps]


def test_a_race_within_the_skew_has_a_row_of_the_state_that_was_found(tmp_path):
    database = database_of(tmp_path, HAND_OVER)
    result = two_holders(database)
    witness = {"a": {"time": iso(1)}, "b": {"time": iso(12)}}
    assert result.rows() == [{"time": iso(12), "holds": {"a": True, "b": True}, "witness": witness}]
    assert (result.cuts_examined, result.complete) == (4, True)
    assert database.query(f"SELECT holds FROM app WHEN {TWO_HOLDERS}").rows() == []


@pytest.mark.parametrize(("skew", "found"), [(", 2ms", []), (", 5ms", [12]), ("", [12])])
@pytest.mark.parametrize("tail", ["", f'ON TIME "{iso(11)}" TO "{iso(20)}"'])
def test_a_key_is_not_finished_while_its_unset_is_within_the_skew(tmp_path, skew, found, tail):
    writes = [(1, "a", "holds", True, "k"), (10, "a", "holds", None, "k"), (12, "b", "fenced", True)]
    when = f"POSSIBLY(COUNT(holds) > 0 AND COUNT(fenced) > 0{skew})"
    assert in_ms(database_of(tmp_path, writes).query(f"SELECT holds FROM app PER KEY WHEN {when} {tail}")) == found


@pytest.mark.parametrize(("skew", "found"), [(", 0s", []), (", 2ms", []), (", 2000001ns", [12]), ("", [12])])
def test_a_write_as_old_as_the_skew_is_in_every_state(tmp_path, skew, found):
    assert in_ms(two_holders(database_of(tmp_path, HAND_OVER), skew)) == found


@pytest.mark.parametrize(
    ("messages", "found"),
    [
        ([(10, "a", 12, "b")], []),  # a row receives, then writes, then sends
        ([(9.9, "a", 11, "b")], [12]),
        ([(10, "a", 12.1, "b")], [12]),
        ([(10, "b", 11, "a")], [12]),
        ([(10, "a", 10.5, "r"), (10.5, "r", 11, "s"), (11.5, "s", 12, "b")], []),
        ([(10, "a", 11, "r"), (10.5, "r", 11.5, "b")], [12]),
    ],
)
def test_a_chain_of_messages_orders_two_writes(tmp_path, messages, found):
    result = two_holders(database_of(tmp_path, HAND_OVER, messages), tail="AT NODES a, b")
    assert (in_ms(result), result.complete) == (found, True)


def test_a_chain_passes_through_a_restart(tmp_path):
    runs = {"a": run_of("a"), "b": run_of("b"), "r1": run_of("r", 0, 10.6, ()), "r2": run_of("r", 10.7, 100, ())}
    result = two_holders(database_of(tmp_path, HAND_OVER, [(10, "a", 10.5, "r"), (11, "r2", 12, "b")], runs))
    assert (result.rows(), result.complete) == ([], True)


@pytest.mark.parametrize("sent", [9, 10])
def test_a_token_that_waited_carries_only_what_was_known_as_it_was_sent(tmp_path, loops, sent):
    chatter = [(9 + n / 200, "a", 9.001 + n / 200, "r") for n in range(500)]
    messages = [*chatter, (sent + 0.002, "r", 12, "b")]
    assert in_ms(two_holders(database_of(tmp_path, HAND_OVER, messages))) == [12] * (sent < 10)


def test_the_cut_that_opens_a_range_has_the_verdict_of_the_last_write(tmp_path):
    late = [(time + 40, node, name, value, "late") for time, node, name, value in HAND_OVER[:3]]
    database = database_of(tmp_path, [*((*write, "early") for write in HAND_OVER[:3]), *late])
    rows = two_holders(database, tail=f'ON TIME "{iso(90)}"', per="PER KEY").rows()
    assert [(row["key"], row["witness"]["a"]["time"]) for row in rows] == [("early", iso(1)), ("late", iso(41))]


def test_a_new_key_sees_the_unkeyed_writes_of_its_window(tmp_path):
    writes = [(1, "a", "epoch", 1), (8, "a", "epoch", 2), (9, "a", "epoch", 3), (10, "b", "used", 1, "k")]
    text = 'SELECT used FROM app PER KEY WHEN POSSIBLY(used["b"] = epoch["a"], {})'
    database = database_of(tmp_path, writes)
    assert [database.query(text.format(skew)).cuts_matched for skew in ("2ms", "3ms")] == [0, 1]


@pytest.mark.parametrize(("messages", "found"), [([], [12]), ([(9, "a", 11, "b")], [12]), ([(10, "a", 11, "b")], [])])
def test_an_expiry_is_a_write_of_its_node(tmp_path, messages, found):
    database = database_of(tmp_path, HAND_OVER[2:], messages, {node: run_of(node) for node in "ab"})
    lease = make_writes(time=[at(1)], node=["a"], bool=[True], ttl=[9 * MS])
    database.store.commit({Series("app", "holds"): lease}, Ledger())
    assert in_ms(two_holders(database)) == found


def test_the_end_of_a_run_is_a_write_of_its_node(tmp_path):
    writes = [(1, "a", "holds", True), (12, "b", "holds", True)]
    database = database_of(tmp_path, writes, runs={"a": run_of("a", 0, 10), "b": run_of("b")})
    assert [in_ms(two_holders(database, skew, "AT LIVE NODES")) for skew in (", 1ms", ", 3ms")] == [[], [12]]


def test_a_retirement_is_a_write_of_its_node(tmp_path):
    database = database_of(tmp_path, [(1, "a", "holds", True)], runs={"a": run_of("a", 0, 5)})
    readings = iter(range(at(10), at(11)))
    database.store.clock = readings.__next__
    database.retire("a")
    database.store.clock = lambda: at(200)
    commit_run(database.store, [(12, "b", "holds", True)], runs={"b": run_of("b", 11)})
    for condition in (TWO_HOLDERS, "COUNT(NODES) = 2"):
        texts = (f"SELECT holds FROM app WHEN POSSIBLY({condition}, {skew})" for skew in ("1ms", "3ms"))
        assert [in_ms(database.query(text)) for text in texts] == [[], [12]]


def test_a_type_error_counts_only_in_the_order_of_the_stamps(tmp_path):
    together = [(1, "a", "x", 1), (1, "b", "x", 0), (5, "a", "x", "p"), (5, "b", "x", "o")]
    text = 'SELECT x FROM app WHEN POSSIBLY(x["a"] < x["b"], 2ms)'
    database = database_of(tmp_path, together)
    assert database.query(text).rows() == []
    commit_run(database.store, [(6, "a", "x", 2)])
    with pytest.raises(QueryError, match=f"cannot put a number and text in order.* at {iso(6)}"):
        database.query(text)


def test_an_overflow_does_not_change_the_witness(tmp_path):
    writes = [(n, "abc"[n % 3], "x", 2**62 if n == 9 else n % 4) for n in range(1, 20)]
    database = database_of(tmp_path, writes)
    text = "SELECT x FROM app WHEN POSSIBLY(EXISTS a, b IN x : (a * b = 6 AND a > b), 4ms)"
    whole, later = database.query(text, 1).rows(), database.query(f'{text} ON TIME "{iso(17)}" TO "{iso(20)}"').rows()
    assert later
    assert whole[-len(later) :] == later


def test_retention_leaves_the_answer_whole_from_a_skew_after_its_cut_off(tmp_path):
    again = [(time + 40, *rest) for time, *rest in HAND_OVER]
    database = database_of(tmp_path, HAND_OVER + again, [(50, "a", 51, "b")])
    compact(database.store, keep_from=at(46))
    whole, short = (two_holders(database, tail=f'ON TIME "{iso(start)}" TO "{iso(99)}"') for start in (51, 50))
    assert (whole.rows(), whole.complete, causes(short)) == ([], True, [("retention", None)])
    assert "give POSSIBLY a skew" in two_holders(database, "", f'ON TIME "{iso(60)}"').warnings[0]


def test_a_sender_that_is_not_stored_is_a_gap_until_a_cut_past_the_skew(tmp_path):
    runs = {node: run_of(node) for node in "ab"}
    database = database_of(tmp_path, HAND_OVER, [(10, "a", 10.5, "r"), (11, "stranger", 12, "b")], runs)
    assert (
        causes(two_holders(database)) == causes(two_holders(database, tail=f'ON TIME "{iso(15)}"')) == [("edges", None)]
    )
    assert two_holders(database, tail=f'ON TIME "{iso(31)}"').complete
    assert two_holders(database, ", 0s").complete


@pytest.mark.parametrize(("sent", "is_complete"), [(4, True), (11, False)])
def test_what_a_hidden_node_lost_counts_if_it_sent_something_since(tmp_path, sent, is_complete):
    spans = Span(0, 0, at(0), at(5)), Span(2, 2, at(10.8), at(100))
    relay = replace(run_of("r", logs=["other"]), spans=spans)
    database = database_of(
        tmp_path, HAND_OVER, [(sent, "r", 12, "b")], {"a": run_of("a"), "b": run_of("b"), "r": relay}
    )
    assert causes(two_holders(database)) == [("frames", "r")] * (not is_complete)
    assert two_holders(database, tail=f'ON TIME "{iso(20)}"').complete
    assert database.query("SELECT holds FROM app").complete


def test_dropped_receipts_are_a_gap(tmp_path):
    database = database_of(tmp_path, HAND_OVER, gaps=(Gap("edges", at(11), at(11.5), "b"),))
    assert causes(two_holders(database)) == [("edges", "b")]
    assert two_holders(database, tail="AT NODES a").complete


@pytest.mark.parametrize(
    ("logs", "messages", "is_gap"), [(["app"], [], True), ([], [], False), ([], [(1, "b", 2, "a")], True)]
)
def test_two_runs_of_a_node_at_once_are_a_gap_if_both_may_matter(tmp_path, logs, messages, is_gap):
    runs = {"a": run_of("a"), "b": run_of("b"), "fork": run_of("a", 5, 8, logs, forked=True, heard_at=at(8))}
    database = database_of(tmp_path, HAND_OVER, messages, runs)
    assert causes(two_holders(database)) == [("overlap", "a")] * is_gap
    # Until the next write, a range opens with the verdict of the cut at 12 ms.
    assert causes(two_holders(database, tail=f'ON TIME "{iso(25)}"')) == [("overlap", "a")] * is_gap
    assert two_holders(database, tail=f'ON TIME "{iso(31)}"').complete


def test_a_file_that_is_imported_again_after_it_has_grown_is_no_second_process(tmp_path):
    path, store = tmp_path / "app.jsonl", tmp_path / "store"
    for count in (3, 4):
        rows = ({"time": iso(time), "node": node, "holds": holds} for time, node, _, holds in HAND_OVER[:count])
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        assert run("import", path, "--store", store).status == 0
    result = two_holders(retroscope.open(store))
    assert (in_ms(result.rows()), causes(result)) == ([12], [])


def parity_run(nodes, steps):
    """Every value is even, so no state has an odd sum, and no bound shows that."""
    return [(n, f"n{n % nodes}", "x", 2 * (n * n % 7)) for n in range(1, nodes * steps + 1)]


def test_a_cut_past_the_limit_on_work_is_undecided(tmp_path, loops, monkeypatch):
    monkeypatch.setattr(physical, "MOST_STEPS_IN_SEARCH", 2000)
    database, text = database_of(tmp_path, parity_run(4, 6)), "SELECT x FROM app WHEN POSSIBLY(SUM(x) % 2 = 1, {}) {}"
    one, several = (database.query(text.format("20ms", ""), workers) for workers in (1, 3))
    (gap,) = one.gaps
    assert (one.rows(), gap.cause, gap.end, several.gaps) == ([], "undecided", iso(24), [gap])
    assert gap.description.startswith(f"the cut at {gap.start} is undecided")
    assert gap.description.endswith("try a smaller skew")
    assert database.query(text.format("3ms", "")).complete
    assert database.query(
        text.format("20ms", f'ON TIME "{iso(0)}" TO "{iso(in_ms([{"time": gap.start}])[0] - 1)}"')
    ).complete


@pytest.mark.parametrize(
    ("condition", "method"),
    [
        ("FORALL v IN x : (v % 4 = 1)", "a conjunction of local conditions"),
        ('x["n1"] = 2 AND x["n2"] = 4 AND x["n3"] = 1', "a conjunction of local conditions"),
        ("EXISTS v IN x : (v = 1)", "a condition on one node"),
        ("EXISTS a, b IN x : (a * b = 7)", "a condition on pairs"),
        ("MAX(x) - MIN(x) > 12", "a condition on pairs"),
        ("COUNT(v FOR v IN x IF v = 2) > 29", "a bounded sum"),
        ("SUM(x) > 240", "a bounded sum"),
    ],
)
def test_the_polynomial_methods_decide_a_window_with_countless_states(tmp_path, condition, method):
    writes = parity_run(30, 8)
    messages = [(time, node, time + 1, writes[time][1]) for time, node, _, _ in writes[:-1:3]]
    database = database_of(tmp_path, [], runs={})
    database.store.block_rows = 1000
    commit_run(database.store, writes, messages, {node: run_of(node, 0, 300) for _, node, _, _ in writes})
    text = f'SELECT x FROM app WHEN POSSIBLY({condition}, 200ms) ON TIME "{iso(240)}"'
    result = database.query(text)
    assert (result.cuts_examined, result.complete) == (1, True)
    (line,) = (row["detail"] for row in database.query(f"EXPLAIN {text}") if row["detail"].startswith("method"))
    assert line.startswith(f"method: {method}")
    assert line.endswith("in polynomial time")


@pytest.mark.parametrize("seed", range(6))
def test_the_flow_finds_the_greatest_sum_that_the_search_does(tmp_path, seed):
    rng = np.random.default_rng(seed)
    writes = [(n, f"n{rng.integers(4)}", "x", int(rng.integers(-9, 10))) for n in range(1, 41)]
    pairs = ((writes[n], writes[n + rng.integers(1, 5)]) for n in rng.integers(0, 35, 25))
    database = database_of(tmp_path, writes, [(*sent[:2], *received[:2]) for sent, received in pairs])
    for least in (12, 18):
        texts = (f"SELECT x FROM app WHEN POSSIBLY({total} >= {least}, 14ms)" for total in ("SUM(x)", "FLOOR(SUM(x))"))
        flow, search = map(database.query, texts)
        assert (in_ms(flow), flow.complete) == (in_ms(search), search.complete)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT holds FROM app WHEN NOT POSSIBLY(TRUE)", "1:32 POSSIBLY must be the whole of WHEN"),
        ("SELECT holds FROM app WHEN POSSIBLY(TRUE) AND TRUE", "1:28 POSSIBLY must be the whole of WHEN"),
        ("SELECT holds FROM app WHEN POSSIBLY(POSSIBLY(TRUE))", "1:37 POSSIBLY must be the whole of WHEN"),
        ("SELECT holds, POSSIBLY(TRUE) FROM app", "1:15 POSSIBLY must be the whole of WHEN"),
        ("SELECT holds FROM app WHEN POSSIBLY(TRUE, 5)", "1:43 expected a duration"),
        ("SELECT holds FROM app WHEN POSSIBLY()", "the form is POSSIBLY(p) or POSSIBLY(p, skew)"),
        ("SELECT holds FROM app WHEN POSSIBLY(ONCE(TRUE))", "1:37 a query with POSSIBLY cannot use ONCE"),
        ('SELECT holds FROM app WHEN POSSIBLY(AGE(holds["a"]) > 1s)', "cannot use AGE"),
        ('SELECT holds FROM app WHEN POSSIBLY(ALIVE("a"))', "AT LIVE NODES leaves out"),
        ('SELECT holds, RUN("a") FROM app WHEN POSSIBLY(TRUE)', "1:15 a query with POSSIBLY cannot use RUN"),
        ("SELECT holds AS witness FROM app WHEN POSSIBLY(TRUE)", 'already have a column "witness"'),
    ],
)
def test_what_it_refuses(tmp_path, text, message):
    with pytest.raises(QueryError) as refusal:
        database_of(tmp_path, HAND_OVER).query(text)
    assert message in str(refusal.value)


def test_its_words_stay_good_names(tmp_path):
    database = database_of(tmp_path, [(1, "a", "possibly", 1), (1, "a", "witness", 2)])
    assert list(database.query("SELECT possibly, witness FROM app").rows()[0]) == ["time", "possibly", "witness"]
    (row,) = database.query("SELECT * FROM app WHEN (possibly(MAX(possibly) < MAX(witness)))")
    assert list(row) == ["time", "possibly", "app.witness", "witness"]


@pytest.mark.parametrize(("writes", "found"), [([], [("retention", None)]), ([(50, "b", "holds", False)], [])])
def test_a_range_that_opens_on_a_cut_that_retention_dropped_is_incomplete(tmp_path, writes, found):
    database = database_of(tmp_path, HAND_OVER[:3] + writes)
    compact(database.store, keep_from=at(40))
    assert causes(two_holders(database, tail=f'ON TIME "{iso(60)}" TO "{iso(90)}"')) == found
