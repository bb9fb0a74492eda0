"""A write with a time to live gives the same answers as that write and a later unset."""

import random

import pyarrow as pa
import pytest

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.writes import Change, Series, make_writes, value_columns
from retroscope.rql.times import format_time
from retroscope.workers.control import Control
from retroscope.workers.live.watcher import Watcher
from tests.support.live import believed, name_of
from tests.support.searches import scaled
from tests.support.stores import small_store

MS = 10**6
QUERIES = [
    "SELECT x FROM app",
    "SELECT s FROM app",
    "SELECT x, s FROM app AT LIVE NODES",
    "SELECT v, x FROM app PER KEY WHEN COUNT(v) > 0",
    "SELECT COUNT(x) AS held FROM app WHEN ONCE(held = 0, 4ms)",
]
LIVES = [(1, 30), (33, 99)]


def random_writes(rng):
    """Each is (time, node, variable, key, value, change, ttl). The first of each variable make its types known."""
    writes = [
        (MS, "a", "x", None, 0, None, None),
        (MS, "a", "s", None, {0}, None, None),
        (MS, "a", "v", "k", 0, None, 1),
    ]
    for ms in rng.sample([*range(2, 31), *range(33, 60)], 40):
        name, change = rng.choice("xvs"), None
        value = rng.choice([None, 1, 2, 3])
        if name == "s" and value:
            value, change = rng.choice([({value}, None), (value, Change.ADD), (value, Change.REMOVE)])
        ttl = rng.choice([None, MS, 3 * MS, 12 * MS]) if value and not change else None
        writes.append((ms * MS, rng.choice("ab"), name, rng.choice("kl") if name == "v" else None, value, change, ttl))
    return sorted(writes, key=lambda write: write[0])


def with_unsets(writes, *, is_live):
    for at, (time, *slot, value, change, ttl) in enumerate(writes):
        yield time, *slot, value, change, None
        following = next((later for later in writes[at + 1 :] if list(later[1:4]) == slot), None)
        if not ttl or (is_live and time <= 30 * MS < time + ttl):
            continue
        if following is None or time + ttl < following[0]:
            yield time + ttl, *slot, None, None, None
        elif time + ttl == following[0] and following[5]:  # the change begins from nothing
            writes[at + 1 + writes[at + 1 :].index(following)] = (
                *following[:4],
                {following[4]} if following[5] == Change.ADD else set(),
                None,
                None,
            )


def store_of(folder, writes):
    store, tables = small_store(folder), {}
    for name in "xvs":
        time, node, _, key, values, change, ttl = zip(*(write for write in writes if write[2] == name), strict=True)
        columns = {"time": time, "node": node, "key": key, "change": change, "ttl": pa.array(ttl, pa.int64())}
        tables[Series("app", name)] = make_writes(**columns, **value_columns(values))
    spans = ((node, first * MS, last * MS) for node in "ab" for first, last in LIVES)
    runs = {f"{n}{a}": Run(n, a, (Span(0, 0, a - 1, b),), frozenset(["app"]), closed=True) for n, a, b in spans}
    store.commit(tables, Ledger(runs))
    return store


@pytest.mark.parametrize("seed", range(scaled(40)))
def test_an_expiry_is_an_unset(tmp_path, seed):
    rng = random.Random(seed)
    writes, text, start = random_writes(rng), QUERIES[seed % len(QUERIES)], rng.choice([1, rng.randrange(10, 70)])
    mortal = store_of(tmp_path / "mortal", writes)
    plain = store_of(tmp_path / "plain", list(with_unsets(writes, is_live="LIVE" in text)))
    text += f' ON TIME "{format_time(start * MS)}" TO "{format_time(90 * MS)}"'
    expected = Database(plain).query(text).rows()
    if start > 9 and rng.random() < 0.5:
        compact(mortal, keep_from=(start - 5) * MS)
    assert Database(mortal, shard_rows=8).query(text, 2).rows() == expected
    watcher = Watcher(mortal, text, Control(), now=mortal.clock())
    assert sorted(believed(watcher.advance(mortal.snapshot(), mortal.clock())).elements()) == sorted(
        map(name_of, expected)
    )


@pytest.mark.parametrize("per", ["", "PER KEY"])
@pytest.mark.parametrize("ttl_ms", [11, 14])
def test_a_node_whose_write_expired_after_its_run_is_in_nodes_wherever_the_range_begins(tmp_path, per, ttl_ms):
    others = [(MS, "b", name, key, 0, None, None) for name, key in (("x", None), ("s", None), ("v", "k"))]
    store = store_of(tmp_path, [*others, (21 * MS, "a", "v", "k", 1, None, ttl_ms * MS)])
    text = f'SELECT v, COUNT(NODES) AS n FROM app {per} AT LIVE NODES ON TIME "{format_time(40 * MS)}"'
    assert [row["n"] for row in Database(store).query(text)] == [2]
