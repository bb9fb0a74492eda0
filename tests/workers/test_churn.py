"""Keys and texts that come and go: answers stay exact, and a search's tables follow what is live."""

import gc
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes
from retroscope.rql import planner
from retroscope.rql.errors import QueryError
from retroscope.workers.control import Control
from retroscope.workers.evaluate import search
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.scan import budget, merging, pairs
from retroscope.workers.schedule import feeding
from retroscope.workers.sinks import rows
from tests.support.engine import assert_agrees, expected, store_trace
from tests.support.live import SECOND, Feed
from tests.support.naive import Write
from tests.support.random_queries import random_query
from tests.support.searches import scaled
from tests.support.stored import commit_writes
from tests.support.stores import small_store, write
from tests.support.strategies import BEGINNING, Trace

NODES = ["n1", "n2", "n3"]
# `x`, `role` and `peers` have keys, and `y` and `vote` have none.
FREED = [
    "SELECT x, COUNT(x) AS n, SUM(x) AS s, KTH(x, 2) AS k FROM a",
    "SELECT role, MIN(role) AS lo, MAX(role) AS hi FROM a WHEN CARDINALITY(role) > 1 AND MAX(role) > MIN(vote)",
    "SELECT {KEY(v) FOR v IN x} AS ids FROM a WHEN MAX(KEY(v) FOR v IN x) > 'k3' AT LIVE NODES",
    "SELECT peers FROM a WHEN EXISTS p, q IN x : (p > q + 1 AND NODE(p) = NODE(q))",
    "SELECT COUNT(x) AS n FROM a WHEN EXISTS v IN x : (AGE(v) > 4ns) EPISODES",
    "SELECT PREV(MAX(vote), 9ns) AS was, PREV(MIN(role)) AS last FROM a WHEN MAX(vote) != 't5'",
    "SELECT LAST_WHEN(MAX(role), COUNT(x) > 2) AS kept FROM a WHEN MIN(vote) NOT IN {'t1', 't2', 't3'}",
    "SELECT x, peers, {KEY(v) FOR v IN role} AS id FROM a PER KEY",
    "SELECT role FROM a PER KEY WHEN EXISTS v IN x : (AGE(v) > 6ns) EPISODES",
    "SELECT MAX(x) AS top FROM a PER KEY WHEN ONCE(MAX(role) > MAX(vote), 3ns) AND COUNT(x) > 0 SUMMARY EVERY 20ns",
]
SPARED = [
    "MAX(x) > MAX(y)",
    "MAX(y) - MIN(x) > 1 OR SUM(x) = 4",
    "MAX(x) > 2",
    "COUNT(y) < 2 AND COUNT(x) > 0",
    "COUNT(x) = 0 AND MAX(y) > 2",
    "MAX(role) = MAX(vote) OR x['n1'] = y['n2']",
    "MAX(role) > MAX(vote) AND MAX(x) > 1",
    "MIN(x) < MIN(y) AND EXISTS n IN NODES : (x[n] < y[n])",
    "MAX(x) / MAX(y) > 1 AND EXISTS p IN peers : ('n1' IN p)",
    "NOT (MAX(x) * 4611686018427387904 >= MAX(y) * 4611686018427387904)",
]
ITEMS = ["x, y", "y, vote, role", "SUM(x) + SUM(y) AS s", "x, y, COUNT(NODES) AS n", "x, MAX(AGE(v) FOR v IN y) AS age"]
ENDINGS = ["", "", "EPISODES", "SUMMARY EVERY 30ns", "LIMIT 7", "AT LIVE NODES", "AT NODES n1, n2 EPISODES"]


def churning_trace(rng):
    """Most keys and texts are used for a short time, and a few come back."""
    writes, held, time = {}, [], BEGINNING
    for step in range(45):
        time += rng.choice([0, 1, 1, 2, 5])
        node, key = NODES[step % 3] if step < 3 else rng.choice(NODES), f"k{rng.randint(step // 3, step // 3 + 2) % 13}"
        text = f"t{rng.randrange(30)}"
        values = {
            "x": rng.randint(0, 4),
            "role": text,
            "peers": rng.choice(NODES),
            "y": rng.randint(0, 4),
            "vote": text,
        }
        for name in values if step < 3 else rng.sample(sorted(values), 2):
            slot = node, "a", name, None if name in ("y", "vote") else key
            value = None if slot[3] is None and step >= 3 and rng.random() < 0.15 else values[name]
            writes.setdefault((time, *slot), Write(time, *slot, value, "add" if name == "peers" else None))
            held += [slot] * (slot[3] is not None)
        while len(held) > rng.randint(2, 8):
            slot = held.pop(0)
            writes.setdefault((time, *slot), Write(time, *slot, None, None))
    restart = rng.randrange(BEGINNING + 20, time)
    runs = [("n1", BEGINNING, restart), ("n1", restart + 1, time), *((node, BEGINNING, time) for node in NODES[1:])]
    return Trace(list(writes.values()), runs, time + 10)


@pytest.mark.parametrize(
    ("loops", "seed"), [*(("interpreted", seed) for seed in range(scaled(4))), ("compiled", -1)], indirect=["loops"]
)
def test_answers_are_the_naive_ones(loops, thrifty, seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    trace = churning_trace(rng)
    store = store_trace(tmp_path, trace, seed, block_rows=4)
    spared = [f"SELECT {rng.choice(ITEMS)} FROM a PER KEY WHEN {when} {rng.choice(ENDINGS)}" for when in SPARED]
    used, free_texts, placed = Counter(), search.Search._free_texts, merging.Scan._placed

    def counting_free(self):
        free_texts(self)
        used.update(texts=None in self._scan.texts.texts, keys=None in self._scan.keys.texts[1:])

    def counting_spared(self, batch):
        used.update(spared=self.spared.totals[-1], ranks=bool(self._pairs and len(self._pairs._free)))
        return placed(self, batch)

    monkeypatch.setattr(search.Search, "_free_texts", counting_free)
    monkeypatch.setattr(merging.Scan, "_placed", counting_spared)
    texts = [*FREED, *spared, *(random_query(trace, number) for number in range(4))]
    for text in texts if seed >= 0 else texts[1:20:3]:
        monkeypatch.setattr(search, "BATCH_ROWS", rng.choice([1000, 5, 1]))
        monkeypatch.setattr(rows, "VALUES_IN_FIRST_PAGE", rng.choice([1000, 1]))
        monkeypatch.setattr(planner, "FEW_NODES", rng.choice([16, 0]))
        monkeypatch.setattr(planner, "_LEAST_RUNNING_FOR_ROWS", rng.choice([65, 0]))
        settings = {"workers": rng.randint(1, 2), "explain_match": rng.random() < 0.25}
        assert_agrees(store, text, expected(trace, text), shard_rows=rng.choice([40, None]), **settings)
    assert set(+used) == {"texts", "keys", "ranks", "spared"}


@pytest.fixture
def searches(monkeypatch):
    """Every search that is begun. They free what has ended once there are a few dozen of a kind."""
    monkeypatch.setattr(search, "LEAST_KEYS_TO_FREE", 32)
    monkeypatch.setattr(search, "LEAST_TEXT_BYTES_TO_FREE", 4096)
    monkeypatch.setattr(pairs, "LEAST_RANKS", 32)
    monkeypatch.setattr(pairs, "LEAST_VISITED_RANKS", 32)
    begun = []
    monkeypatch.setattr(feeding, "Search", lambda *args: begun.append(search.Search(*args)) or begun[-1])
    return begun


def size_of(root):
    """Count the cells of every array and container that the engine's objects under `root` lead to."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        each = waiting.pop()
        if id(each) in seen or isinstance(each, search.Programs | search.Program | search.Plan | feeding.Job):
            continue
        seen.add(id(each))
        if isinstance(each, np.ndarray | pa.Array | pa.Table):
            total += each.nbytes // 8
        elif isinstance(each, list | dict | set | tuple) or type(each).__module__.startswith("retroscope."):
            waiting += (inner := gc.get_referents(each))
            total += len(inner)
    return total


def requests(live, second, ending):
    """Store a second's 20 requests, each with a new key and new texts. They end as `ending` says."""
    live.now, logs = second * SECOND, frozenset({"log"})
    times = range((second - 1) * SECOND + 100, live.now - 100, SECOND // 20)
    keys = [f"request-{time}" for time in times]
    values = {"open": [1] * 20, "user": [f"user of {key}" for key in keys], "tags": [{key} for key in keys]}
    writes = [write(time, f"at {time}", variable="status") for time in times]
    runs = {"a": Run("a", 0, (Span(0, second, -1, live.now),), logs, heard_at=live.now)}
    if ending == "ttl":
        table = make_writes(time=list(times), node=["a"] * 20, key=keys, int=[1] * 20, ttl=[10] * 20)
        live.store.commit({Series("log", "open"): table}, Ledger())
    else:
        for name, column in values.items():
            for time, key, value in zip(times, keys, column, strict=True):
                writes.append(write(time, value, "b", key, name))
                writes += [write(time + 10, None, "b", key, name)] * (ending == "unset")
        runs[f"b{second}"] = Run("b", times[0], (Span(0, 0, times[0] - 1, times[-1] + 20),), logs, closed=True)
    commit_writes(live.store, writes, Ledger(runs))


@pytest.mark.parametrize(
    ("ending", "monitors", "text"),
    [
        ("unset", True, "SELECT COUNT(open) AS n FROM log PER KEY WHEN n > 0"),
        ("unset", True, "SELECT COUNT(open) AS n FROM log WHEN n > 0"),
        ("unset", True, "SELECT open FROM log PER KEY WHEN EXISTS v IN open : (AGE(v) > 1h)"),
        ("unset", True, "SELECT open FROM log WHEN EXISTS v IN open : (AGE(v) > 1h)"),
        ("unset", False, "SELECT open, user, tags FROM log PER KEY"),
        ("unset", False, "SELECT open, user, tags FROM log"),
        ("unset", False, "SELECT {KEY(v) FOR v IN open} AS ids FROM log WHEN MAX(KEY(v) FOR v IN open) > 'a'"),
        ("unset", False, "SELECT user FROM log PER KEY WHEN MAX(user) = MAX(status)"),
        ("unset", False, "SELECT open FROM log PER KEY WHEN ONCE(COUNT(open) > 0, 1s) EPISODES"),
        ("unset", False, "SELECT CARDINALITY(user) AS n FROM log WHEN MAX(user) > MIN(status) SUMMARY EVERY 1s"),
        ("unset", False, "SELECT PREV(MAX(status), 1s) AS a, LAST_WHEN(MAX(user), COUNT(open) > 0) AS b FROM log"),
        ("unset", False, "SELECT open, status FROM log PER KEY WHEN COUNT(open) > 0 AT NODES a"),
        ("ttl", True, "SELECT COUNT(open) AS n FROM log PER KEY WHEN n > 0"),
        ("ttl", True, "SELECT COUNT(open) AS n FROM log WHEN n > 0"),
        ("death", True, "SELECT COUNT(tags) AS n FROM log PER KEY WHEN n > 0 AT LIVE NODES"),
        ("death", False, "SELECT user FROM log AT LIVE NODES"),
    ],
)
def test_a_standing_query_does_not_grow(searches, tmp_path, ending, monitors, text):
    live, sizes = Feed(tmp_path), []
    requests(live, 1, ending)
    watcher = Watcher(live.store, text, Control(), now=live.now, monitors=monitors)
    for second in range(2, 42):
        requests(live, second, ending)
        updates = list(watcher.advance(live.store.snapshot(), live.now))
        sizes.append(size_of(watcher._follower))
    assert updates[-1].cuts_examined >= 780 or "AT NODES a" in text
    assert len(searches) <= 2
    # 400 requests lie between the two, and the store's list of runs grows too.
    assert max(sizes[30:]) - max(sizes[10:20]) < 400


def test_a_stored_query_visits_few_pairs_that_have_ended(searches, tmp_path):
    store = Store.open(tmp_path, create=True)
    ended = [write(2 * at + step, value, key=f"r{at}") for at in range(1, 2000) for step, value in enumerate([1, None])]
    commit_writes(store, [write(0, 5, key="stuck"), *ended])
    result = Database(store).query("SELECT x FROM log WHEN EXISTS a, b IN x : (a * b = 5)")
    assert [len(row["x"]["a"]) for row in result.rows()] == [2] * 1999
    assert searches[-1]._scan.members.width <= 64


@pytest.mark.parametrize("when", ["MAX(y) - MAX(x) > 1990", "MAX(x) = 3 AND EXISTS n IN NODES : (y[n] - x[n] > 1990)"])
def test_keys_that_cannot_match_are_not_given_the_unkeyed_writes(tmp_path, monkeypatch, when):
    store, events, placed = Store.open(tmp_path, create=True), [], merging.Scan._placed
    keyed = [write(at, 100 if at else 3, key=f"k{at}") for at in range(2000)]
    commit_writes(store, [*keyed, *(write(2000 + at, at, variable="y") for at in range(2000))])
    monkeypatch.setattr(merging.Scan, "_placed", lambda self, batch: events.append(len(batch)) or placed(self, batch))
    result = Database(store).query(f"SELECT x, y FROM log PER KEY WHEN {when}")
    assert [(row["key"], row["y"]["a"]) for row in result.rows()] == [("k0", at) for at in range(1994, 2000)]
    assert (result.cuts_examined, sum(events)) == (2000 + 2000 * 2000, 4000)


def test_only_a_stored_query_is_refused_for_its_keys_times_its_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "MOST_STEPS", 10**6)
    live, text = Feed(tmp_path), "SELECT x FROM log PER KEY WHEN EXISTS n IN NODES : (x[n] < y[n]) ON TIME 0 TO 9000"
    unkeyed = [(2 + at / 1000, 0, "a", None, "y") for at in range(400)]
    live.move(10, *((1, 1, "a", f"k{at}") for at in range(400)), *unkeyed)
    database = Database(live.store, patience_s=0)
    with pytest.raises(QueryError, match="400 keys and 400 such writes of y"):
        database.query(text).rows()
    updates = list(Watcher(live.store, text, Control(), now=live.now).advance(live.store.snapshot(), live.now))
    assert updates[-1].cuts_examined == 400 + 400 * 400
    # Few keys make the work a small multiple of the writes, however many those are.
    live.move(11, *((1, 1, "a", f"k{at}", "few") for at in range(90)))
    assert database.query(text.replace("x", "few")).cuts_examined == 90 + 90 * 400


def test_a_costly_burst_is_not_taken_to_go_on_after_its_keys_are_unset(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "MOST_STEPS", 2 * 10**7)
    keys = [f"k{at}" for at in range(400)]
    writes = [(time, "a", "log", "x", key, value) for time, value in [(1, 1), (1000, None)] for key in keys]
    writes += [(time, "a", "log", "y", None, 0) for time in [*range(2, 402), *range(2000, 12_000)]]
    store = small_store(tmp_path, 1 << 20)
    commit_writes(store, writes)
    monkeypatch.setattr("retroscope.workers.evaluate.search.BATCH_ROWS", 10_000)
    result = Database(store).query("SELECT x FROM log PER KEY WHEN EXISTS n IN NODES : (x[n] < y[n])")
    assert result.cuts_examined == 400 * 402
