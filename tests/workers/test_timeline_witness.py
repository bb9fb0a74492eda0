"""The State panel's witness has the times and the values that the query's row has."""

import pytest

from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes
from retroscope.rql.errors import QueryError
from retroscope.rql.syntax.clauses import split
from retroscope.rql.times import parse_time
from retroscope.workers.control import Control
from retroscope.workers.timeline.moment import moment
from retroscope.workers.timeline.view import View
from tests.support.races import HAND_OVER, MS, TWO_HOLDERS, at, commit_run, iso, run_of
from tests.support.random_possibly import random_possibly, random_receipts, store_run
from tests.support.searches import scaled
from tests.support.strategies import random_trace

RACE = f"SELECT holds FROM app WHEN POSSIBLY({TWO_HOLDERS}, 5ms)"


def state_at(store, text, time, key=None):
    return moment(View(store, store.snapshot, text, key, Control(), "moment"), time, "stay")


def values_of(variable):
    values = (each for each in variable["values"] if each["value"] is not None)
    return {(each["node"], "(no key)" if each["key"] is None else each["key"]): each["value"] for each in values}


def test_random_witnesses(tmp_path):
    reordered = 0
    for seed in range(scaled(6)):
        trace = random_trace(seed, 20)
        store = store_run(tmp_path / str(seed), trace, random_receipts(trace, seed), seed)
        for number in range(5):
            text = split(random_possibly(trace, number)).head
            try:
                with Database(store).stream(text) as result:
                    rows = list(result)
                shown = [state_at(store, text, parse_time(row["time"]), row.get("key")) for row in rows[-4:]]
            except QueryError:  # a type error
                continue
            column = next(each for each in result.columns if each.form in ("nodes", "keys"))
            for row, state in zip(rows[-4:], shown, strict=True):
                witness = state["witness"]
                assert {each["node"]: {"time": each["time"]} for each in witness["nodes"]} == row["witness"], text
                variable = next(each for each in witness["variables"] if each["name"] == column.name)
                if column.form == "keys":
                    found, stored = values_of(variable), row[column.name].items()
                    assert found == {(node, key): value for node, keys in stored for key, value in keys.items()}, text
                else:  # of a node's writes with and without the key, the page shows the last
                    last = {each["node"]: each["value"] for each in variable["values"]}
                    assert {node: value for node, value in last.items() if value is not None} == row[column.name], text
                reordered += witness["left_out"] is not None
    assert reordered


@pytest.mark.parametrize("order", [1, -1])
def test_at_one_time_the_write_with_the_key_stands(tmp_path, order):
    store = Store.open(tmp_path, create=True)
    commit_run(store, [(1, "a", "x", 1, "k"), (1, "a", "x", 2)][::order])
    state = state_at(store, "SELECT x FROM app PER KEY WHEN POSSIBLY(MAX(x) = 1, 5ms)", at(1), "k")
    for (variable,) in (state["variables"], state["witness"]["variables"]):
        assert [each["value"] for each in variable["values"]] == [1]


@pytest.mark.parametrize("ending", ["write", "expiry", "stop"])
def test_a_witness_keeps_a_value_whose_end_it_leaves_out(tmp_path, ending):
    store = Store.open(tmp_path, create=True)
    writes = {"write": HAND_OVER, "expiry": HAND_OVER[2:], "stop": [HAND_OVER[0], *HAND_OVER[2:]]}[ending]
    commit_run(store, writes, runs={"a": run_of("a", last=10 if ending == "stop" else 100), "b": run_of("b")})
    if ending == "expiry":
        lease = make_writes(time=[at(1)], node=["a"], bool=[True], ttl=[9 * MS])
        store.commit({Series("app", "holds"): lease}, Ledger())
    state = state_at(store, f"{RACE} AT LIVE NODES", at(13))
    assert values_of(state["witness"]["variables"][0]) == {("a", "(no key)"): True, ("b", "(no key)"): True}
    assert not values_of(state["variables"][0]).get(("a", "(no key)"))
    assert state["witness"]["nodes"] == [{"node": "a", "time": iso(1)}, {"node": "b", "time": iso(12)}]
    assert state_at(store, RACE, at(5))["witness"] is None
