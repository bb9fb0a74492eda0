"""What the comparison with the naive evaluator does not see: plans, evidence, limits and errors."""

import random
import tracemalloc

import pyarrow as pa
import pytest

import retrolog
import retroscope
from retroscope.api.database import Database
from retroscope.workers.scan import changes
from retroscope.workers.scan.labels import Labels
from retroscope.workers.sinks import joining, ordering
from tests.support.cases import CASES, FOLDER, TRACES, writes_of
from tests.support.command_line import run
from tests.support.stored import commit_writes
from tests.support.stores import small_store, write


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    store = small_store(tmp_path_factory.mktemp("cases"), block_rows=32)
    commit_writes(store, [each for trace in TRACES for each in writes_of(trace)])
    return Database(store, shard_rows=10)


def database_of(folder, writes):
    store = small_store(folder, block_rows=1000)
    commit_writes(store, writes)
    return Database(store)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_cases(cases, case, workers):
    result = cases.query(case["query"], workers)
    assert result.rows() == case["rows"]
    assert (result.cuts_examined, result.cuts_matched) == (case["cuts_examined"], case["cuts_matched"])


@pytest.mark.parametrize("value", ["MAX(term)", "term['n1'] * 2", "MAX(term) / 2", "COUNT(term)", "role['n1']", "0"])
@pytest.mark.parametrize(
    "place",
    ["{}", "{} EPISODES", "{} SUMMARY", "NOT {}", "TRUE AND {}", "ONCE({})", "{} ? TRUE : FALSE", "TRUE ? {} : NULL"],
)
def test_only_a_boolean_is_a_condition(cases, place, value):
    with pytest.raises(retroscope.QueryError, match="where a condition is needed"):
        cases.query(f"SELECT term FROM raft WHEN {place.format(value)}")


def plan_of(database, text):
    return [(row["topic"], row["detail"]) for row in database.query(f"EXPLAIN {text}").rows()]


@pytest.mark.parametrize(
    "condition",
    [
        "EXISTS a, b IN term : (a - b >= 2)",
        "EXISTS a, b IN term : (ABS(a - b) > 1)",
        'EXISTS a, b IN NODES : (a != b AND role[a] = "leader" AND role[b] = "leader" AND term[a] = term[b])',
        "EXISTS n IN NODES : (term[n] < PREV(term[n]))",
        "FORALL n IN NODES : (term[n] >= PREV(term[n]))",
        "EXISTS t IN term : (t > KTH(term, FLOOR(COUNT(NODES) / 2) + 1))",
        "SUM(load) != 10",
        "EXISTS a, b IN role : (a != b)",
        "NOT FORALL a, b IN term : (a = b)",
        'NOT ONCE("leader" IN role, 2s)',
        'NOT EXISTS n IN NODES : (role[n] = "leader" AND ALIVE(n))',
        'EXISTS n IN NODES : (ONCE(role[n] = "leader", 1s) AND term[n] > load[n] + 3)',
        "EXISTS a, b IN NODES : (a != b AND ALIVE(a) AND ALIVE(b) AND term[a] = term[b])",
    ],
)
def test_the_common_questions_are_compiled_and_visit_no_member(cases, condition):
    details = [detail for topic, detail in plan_of(cases, f"SELECT role FROM raft WHEN {condition}") if topic == "WHEN"]
    assert details[-1] == "compiled, at every cut"
    assert not any(detail.startswith("visits") or "for each choice" in detail for detail in details)


@pytest.mark.parametrize(
    "condition",
    [
        "EXISTS a, b IN NODES : (term[a] = term[b] AND ABS(load[a] - load[b]) > 5)",
        "COUNT(n FOR n IN NODES IF term[n] = MAX(term)) < 2",
        "EXISTS n IN NODES : (term[role[n]] < term[n])",
        'MIN(role) < "f" OR KTH(role, 2) = "leader"',
        'role["n1"] IN ("leader", "candidate") AND term["n1"] IN {term["n2"], term["n3"]}',
        'SUM({term["n1"], 0.5}) > (term["n2"] > 1 ? 1 : 0.5)',
        "AVG(t FOR t IN term IF t < MAX(term)) > CARDINALITY({t + MIN(term) FOR t IN term})",
        "MAX(term) * 4000000000000000000 > 5",
        "EXISTS a, b IN NODES : (ONCE(term[a] > term[b], 1s) AND term[a] < term[b])",
    ],
)
def test_any_condition_over_numbers_booleans_and_texts_is_compiled(cases, condition):
    details = [detail for topic, detail in plan_of(cases, f"SELECT role FROM raft WHEN {condition}") if topic == "WHEN"]
    assert details[-1].startswith("compiled, at every cut")


def test_explain_shows_the_scan_the_rules_the_steps_the_sink_and_the_shards(cases):
    text = 'SELECT term FROM raft WHEN EXISTS a, b IN term : (a - b >= 2) AND "n1" IN peers["n2"] LIMIT 3'
    plan = plan_of(cases, text)
    assert [line for line in plan if line[0] != "shards"] == [
        ("cuts", "at each write of raft.peers, raft.term"),
        ("scan", "raft.peers: object, for each node"),
        ("scan", "raft.term: integer, for each node"),
        ("WHEN", "(MAX(term) - MIN(term)) >= 2"),
        ("WHEN", "rules: variables as generators, quantifiers as aggregates, running aggregates"),
        ("WHEN", "kept running: MAX(term)"),
        ("WHEN", "kept running: MIN(term)"),
        ("WHEN", "compiled, at every cut"),
        ("WHEN", '"n1" IN peers["n2"]'),
        ("WHEN", 'in Python, at each cut that may match, since peers["n2"] needs objects or may be a type error'),
        ("item term", "term"),
        ("item term", "compiled, for each row"),
        ("sink", "rows, stopping after 3"),
    ]
    assert len([detail for topic, detail in plan if topic == "shards"]) > 3


@pytest.mark.parametrize("condition", ["PREV(MAX(vr1)) > 3", "ONCE(MAX(vr1) > 3, 5ms)", "ONCE(MAX(vr1) > 3)"])
def test_every_look_back_is_searched_in_shards(cases, condition):
    assert ("shards", "1 in all") not in plan_of(cases, f"SELECT vr1 FROM setd WHEN {condition}")


def test_why_names_the_witnesses_and_their_ages(tmp_path):
    database = database_of(tmp_path, [write(10, 1, "a"), write(20, 2, "b"), write(35, 3, "c")])
    (row,) = database.query("SELECT x FROM log WHEN EXISTS u, v IN x : (u - v >= 2)", explain_match=True).rows()
    assert row["why"] == [
        {"name": "u", "variable": "x", "node": "c", "key": None, "value": 3, "age_ns": 0},
        {"name": "v", "variable": "x", "node": "a", "key": None, "value": 1, "age_ns": 25},
    ]


def test_why_names_the_counterexample_of_forall_and_only_the_true_side_of_or(tmp_path):
    database = database_of(tmp_path, [write(10, 1, "a", "k"), write(20, 7, "b", "k")])
    text = 'SELECT x FROM log PER KEY WHEN NOT FORALL v IN x : (v < 5) OR x["a"] = 99 EPISODES'
    (row,) = database.query(text, explain_match=True).rows()
    assert row["why"] == [{"name": "v", "variable": "x", "node": "b", "key": "k", "value": 7, "age_ns": 0}]


def test_context_shows_the_writes_and_receipts_that_led_up_to_a_match(tmp_path):
    with retrolog.connect(tmp_path, node="a") as a, retrolog.connect(tmp_path, node="b") as b:
        for value in range(5):
            a.log("log").set("x", value)
        b.receive(a.send())
        b.log("log").set("x", 9)
        b.log("log").set("x", 0)
    (row,) = retroscope.open(tmp_path).query("SELECT x FROM log WHEN MAX(x) = 9", context=3).rows()
    assert [(event["node"], event.get("value"), event.get("from")) for event in row["context"]] == [
        ("a", 4, None),
        ("b", None, "a"),
        ("b", 9, None),
    ]


def test_context_reaches_across_blocks_and_keeps_to_the_rows_key(tmp_path):
    store = small_store(tmp_path)
    commit_writes(store, [write(time, time, key="rare" if time % 20 == 0 else "common") for time in range(1, 101)])
    result = Database(store).query("SELECT x FROM log PER KEY WHEN MAX(x) = 80", context=9)
    assert [event["value"] for event in result.rows()[0]["context"]] == [20, 40, 60, 80]
    assert "context" in result.to_arrow().column_names


@pytest.mark.parametrize("key", [None, "k"])
def test_context_passes_over_blocks_of_repeats(tmp_path, key):
    store = small_store(tmp_path)
    commit_writes(store, [write(time, "old" if time < 10 else "new", key=key) for time in range(1, 101)])
    (row,) = Database(store).query("SELECT x FROM log ORDER BY time DESC LIMIT 1", context=3).rows()
    assert [(event["time"][-4:], event["value"]) for event in row["context"]] == [("001Z", "old"), ("010Z", "new")]


def test_context_shows_the_renewals_of_a_lease(tmp_path):
    with retrolog.connect(tmp_path, node="a") as node:
        for _ in range(3):
            node.log("log").set("x", 1, ttl_s=3600)
    rows = retroscope.open(tmp_path).query("SELECT x FROM log", context=5).rows()
    assert [len(row["context"]) for row in rows] == [1, 2, 3]


def test_a_type_error_names_the_variable_and_the_place(tmp_path):
    database = database_of(tmp_path, [write(1, 1), write(2, "two")])
    with pytest.raises(retroscope.QueryError, match=r"1:24 cannot put a number and text in order, in the values of x"):
        database.query('SELECT x FROM log WHEN x["a"] > 1')


def test_a_timeout_stops_a_query_within_one_cut(tmp_path):
    database = database_of(tmp_path, [write(1, number, f"n{number}") for number in range(20)])
    with pytest.raises(retroscope.QueryError, match=r"timeout of 0\.1 s"):
        database.query("SELECT x FROM log WHEN EXISTS a, b, c, d, e IN x : ({a * b * c * d} = {e + 0.5})", timeout=0.1)


def test_quantifiers_that_would_take_too_long_are_refused(tmp_path):
    database = database_of(tmp_path, [write(1, number, f"n{number}") for number in range(200)])
    with pytest.raises(retroscope.QueryError, match="steps at every cut, and the limit is 1e"):
        database.query("SELECT x FROM log WHEN EXISTS a, b, c, d, e IN x : (a * b * c * d = e + 0.5)")


def test_deeply_nested_quantifiers_are_planned(tmp_path):
    names = [f"v{number}" for number in range(20)]
    text = f"SELECT x FROM log WHEN EXISTS {', '.join(names)} IN x : ({' * '.join(names)} = 1)"
    assert database_of(tmp_path, [write(1, 1), write(2, 2)]).query(text).cuts_matched == 1


def test_a_product_has_a_limit(tmp_path):
    squares = ", ".join(f"a{number} * a{number} AS a{number + 1}" for number in range(9))
    with pytest.raises(retroscope.QueryError, match="limit of 4,096 bits"):
        database_of(tmp_path, [write(1, 2**62)]).query(f"SELECT MAX(x) AS a0, {squares} FROM log")


@pytest.mark.parametrize("clause", ["", "PER KEY"])
def test_state_does_not_grow_with_nodes_times_keys(tmp_path, clause, loops):
    database = database_of(tmp_path, [write(number, 1, f"n{number}", f"k{number}") for number in range(2500)])
    database.query(text := f"SELECT SUM(x) AS total FROM log {clause} WHEN total = 0", 1)
    tracemalloc.start()
    assert database.query(text, 1).cuts_examined == 2500
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 2500 * 2500 * 2


def test_too_many_rows_to_hold_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "MOST_HELD_ROWS", 5)
    monkeypatch.setattr(joining, "MOST_HELD_ROWS", 5)
    database = database_of(tmp_path, [write(0, 1, key="open"), *(write(t, t % 2, key="flaps") for t in range(1, 30))])
    with pytest.raises(retroscope.QueryError, match="ORDER BY has more than the limit of 5 rows"):
        database.query("SELECT x FROM log ORDER BY time DESC")
    episodes = "SELECT x FROM log PER KEY WHEN MAX(x) = 1 EPISODES"
    with pytest.raises(retroscope.QueryError, match="limit of 5 episodes"):
        database.query(episodes)
    assert [row["key"] for row in database.query(f"{episodes} LIMIT 2").rows()] == ["open", "flaps"]


def test_limit_0_still_searches(tmp_path):
    assert run("import", FOLDER / "setd.jsonl", "--store", tmp_path).status == 0
    for shape in ("", "EPISODES"):
        assert run("check", "--store", tmp_path, f"SELECT vr1 FROM setd WHEN MAX(vr1) > 3 {shape} LIMIT 0").status == 1


def test_a_long_result_is_counted_at_once_and_its_rows_built_from_the_same_snapshot(tmp_path):
    database = database_of(tmp_path, [write(time, time) for time in range(12_000)])
    result = database.query("SELECT x FROM log")
    commit_writes(database.store, [write(5, 5, "late")])
    assert result.cuts_matched == 12_000
    assert [row["x"] for row in result.rows()] == [{"a": time} for time in range(12_000)]


def test_large_sets_are_rebuilt_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_MEMBERS_IN_BATCH", 10)
    database = database_of(tmp_path, [(*write(time, time), "add") for time in range(50)])
    found = database.query('SELECT COUNT(x["a"]) AS size FROM log').rows()
    assert [row["size"] for row in found] == list(range(1, 51))


def test_a_float_sum_does_not_drift(tmp_path, loops):
    database = database_of(tmp_path, [write(1, 0.1, "a"), write(2, 1e17, "b"), write(3, 0.2, "b")])
    assert database.query("SELECT SUM(x) AS total FROM log").rows()[-1]["total"] == 0.1 + 0.2


def test_labels_keep_their_numbers_among_few_texts_or_many():
    rng, labels, numbered = random.Random(0), Labels([None]), {}
    for count in (3, 200, 200, 5, 500):
        texts = [f"key {number}" for number in rng.sample(range(600), count)]
        for text, number in zip(texts, labels.numbers(pa.array(texts)).tolist(), strict=True):
            assert numbered.setdefault(text, number) == number
            assert labels.texts[number] == text
    assert len(labels) == len(numbered) + 1


def test_nested_averages_do_not_double_the_plan_at_each_level(tmp_path):
    nest = "AVG({" * 25 + 'x["a"]' + ", 2})" * 25
    assert database_of(tmp_path, [write(1, 2 + 2**25)]).query(f"SELECT {nest} AS v FROM log").rows()[0]["v"] == 3


def test_why_shows_no_name_that_the_query_did_not_give(tmp_path):
    (row,) = database_of(tmp_path, [write(1, 7)]).query("SELECT x FROM log WHEN 7 IN x", explain_match=True).rows()
    assert [cause["name"] for cause in row["why"]] == [None]
