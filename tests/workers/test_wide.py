"""The engine against the naive evaluator where the random traces do not reach: many members, and extreme numbers."""

import math
import random

import pytest

from retroscope.api.database import Database
from retroscope.workers.evaluate import accumulators, generate, search
from tests.support.engine import assert_agrees, expected, store_trace
from tests.support.naive import Write
from tests.support.strategies import BEGINNING, MS, Trace

ITEMS = "MAX(x), MIN(x), SUM(x), CARDINALITY(x), KTH(x, COUNT(NODES) % 30), MIN(role), KTH(role, 3)"
CONDITIONS = [
    "EXISTS a, b IN NODES : (a != b AND x[a] % 2 = x[b] % 2 AND ALIVE(a) AND ALIVE(b))",
    "EXISTS a, b IN NODES : (ALIVE(a) AND role[a] != role[b] AND x[a] - x[b] = 7)",
    'COUNT(n FOR n IN NODES IF ONCE(role[n] < "r2", 9ms) AND ALIVE(n)) % 2 = 0',
    "COUNT(n FOR n IN NODES IF x[n] < PREV(x[n])) > 0",
    "COUNT(n FOR n IN NODES IF PREV(PREV(x[n])) IS NULL) % 2 = 0",
    'COUNT(n FOR n IN NODES IF SINCE(x[n] > 2, role[n] > "r5")) % 2 = 0',
]


def wide_trace(nodes, keys, draw, writes=130):
    """Nodes, keys and texts keep appearing, so that the tables grow while they hold state."""
    rng, found = random.Random(nodes), []
    for step in range(writes):
        node, key = f"n{rng.randrange(1 + nodes * step // writes)}", rng.choice(keys[: 1 + step // 2])
        for name, value in (("x", draw(rng)), ("role", f"r{rng.randrange(1 + step // 3)}")):
            if rng.random() < 0.8:
                found.append(Write(BEGINNING + step * MS, node, "a", name, key, value if rng.random() < 0.9 else None))
    times = {node: [w.time for w in found if w.node == node] for node in {w.node for w in found}}
    return Trace(found, [(node, own[0], own[-1]) for node, own in times.items()], found[-1].time)


@pytest.fixture
def agrees(tmp_path, monkeypatch, loops):
    monkeypatch.setattr(search, "BATCH_ROWS", 16)
    # So that trees have several levels. A loop that was compiled with this must not serve another test.
    monkeypatch.setattr(accumulators, "_CHILDREN", 4)
    generate._loaded.cache_clear()

    def agrees(trace, *texts):
        store = store_trace(tmp_path, trace, 0)
        for text in texts:
            answer = expected(trace, text)
            assert answer["cuts_matched"], text
            assert_agrees(store, text, answer, workers=1)
        return store

    yield agrees
    generate._loaded.cache_clear()


@pytest.mark.parametrize(
    ("nodes", "keys", "clause"),
    [(60, [None], ""), (60, ["k1", "k2"], "PER KEY"), (8, [f"k{at}" for at in range(60)], "")],
    ids=["nodes", "sparse keys", "pairs"],
)
def test_running_aggregates_of_many_members(agrees, nodes, keys, clause):
    trace = wide_trace(nodes, keys, lambda rng: rng.randint(-9, 9))
    agrees(trace, f"SELECT {ITEMS} FROM a {clause} SUMMARY EVERY 1ms", f"SELECT x, {ITEMS} FROM a {clause}")


@pytest.mark.parametrize(("keys", "clause"), [([None], ""), (["k1", "k2"], "PER KEY")], ids=["nodes", "keys"])
def test_lives_and_look_backs_of_many_nodes(agrees, keys, clause):
    trace = wide_trace(30, keys, lambda rng: rng.randint(0, 9), writes=70)
    agrees(trace, *(f"SELECT COUNT(x) FROM a {clause} WHEN {condition} EPISODES" for condition in CONDITIONS))


@pytest.mark.parametrize("exponents", [(0, 1), (-60, 60), (-1074, 900)])
def test_a_float_sum_is_always_the_rounded_exact_sum(agrees, exponents):
    def draw(rng):
        return math.ldexp(rng.choice([1.0, -1.0, 0.1, rng.uniform(-1, 1)]), rng.randint(*exponents))

    items = "SUM(x), SUM(v FOR v IN x IF v < MAX(x)) AS rest, MIN(x), KTH(x, 2)"
    agrees(wide_trace(30, [None], draw, writes=60), f"SELECT {items} FROM a SUMMARY EVERY 1ms")


@pytest.mark.parametrize(
    "number",
    [
        "MAX(x) * MIN(x)",
        "MAX(x) + MAX(x)",
        "SUM(x)",
        "MAX(x) / 3",
        "FLOOR(MAX(x) * 4.0)",
        "MAX({MAX(x), 0.5}) - MAX(x)",
    ],
)
def test_a_search_goes_on_exactly_from_where_a_number_outgrows_its_word(agrees, number):
    values = [*range(1, 41), *(2**63 - at for at in range(1, 21))]
    writes = [Write(BEGINNING + at * MS, f"n{at % 3}", "a", "x", None, value) for at, value in enumerate(values)]
    runs = [(f"n{node}", BEGINNING, writes[-1].time) for node in range(3)]
    text = f"SELECT {number} AS c FROM a WHEN c % 2 = 0 OR c > 5 OR ONCE(MAX(x) = 39, 5ms)"
    store = agrees(Trace(writes, runs, writes[-1].time), text, f"{text} EPISODES", f"{text} SUMMARY EVERY 7ms")
    assert any("outgrows" in row["detail"] for row in Database(store).query(f"EXPLAIN {text}"))


@pytest.mark.parametrize("ending", ["(PREV(x[n] * x[n]) > 100)", "(ONCE(x[n] * x[n] > 100, 2ms)) EPISODES"])
def test_the_exact_plan_may_lay_out_its_keys_in_another_way(agrees, ending):
    values = [*[20] * 30, 2**40, 1, 20]
    writes = [Write(BEGINNING + at * MS, f"n{at % 20}", "a", "x", f"k{at % 2}", x) for at, x in enumerate(values)]
    runs = [(f"n{node}", BEGINNING, writes[-1].time) for node in range(20)]
    agrees(Trace(writes, runs, writes[-1].time), f"SELECT x FROM a PER KEY WHEN EXISTS n IN NODES : {ending}")
