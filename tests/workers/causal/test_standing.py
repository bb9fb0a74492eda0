"""POSSIBLY in a WATCH, a monitor and the web console."""

import itertools
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Gap, Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes
from retroscope.monitors.causes import causes_of
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Monitor
from retroscope.rql import physical
from retroscope.rql.errors import QueryError
from retroscope.rql.syntax.clauses import split
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.causal import window
from retroscope.workers.control import Control
from retroscope.workers.evaluate import search
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.scan import pairs
from retroscope.workers.timeline.moment import moment
from retroscope.workers.timeline.summary import summarise
from retroscope.workers.timeline.view import View
from tests.support.live import believed, name_of
from tests.support.races import HAND_OVER, MS, TWO_HOLDERS, at, commit_run, database_of, iso, run_of
from tests.support.random_possibly import random_possibly, random_receipts, relay_runs, store_run
from tests.support.receipts import commit_receipts
from tests.support.searches import scaled
from tests.support.stored import commit_writes
from tests.support.strategies import random_trace
from tests.workers.causal.test_meaning import parity_run
from tests.workers.live.test_same_as_stored import ledger_at, watchable

RACE = f"SELECT holds FROM app WHEN POSSIBLY({TWO_HOLDERS}, 5ms)"


@pytest.mark.parametrize("seed", range(scaled(15)))
def test_watch_gives_the_stored_rows_however_late_the_receipts(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(window, "LEAST_WORDS", 0)
    rng, trace = random.Random(seed), random_trace(seed, 20)
    times, receipts = sorted({write.time for write in trace.writes}), random_receipts(trace, seed)
    steps = [*sorted(rng.sample(times, min(len(times), 4))), trace.now + 50_000 * MS]
    store = Store.open(tmp_path, create=True, block_rows=8, clock=itertools.count(trace.now).__next__)
    commit_writes(store, trace.writes, Ledger(relay_runs(trace)))
    texts = [watchable(random_possibly(trace, number) + rng.choice(["", " EPISODES"]), trace) for number in range(4)]
    followed = {text: (Watcher(store, text, Control(), now=trace.now), []) for text in texts}
    for step in steps:
        ended_early = {text for text, (watcher, _) in followed.items() if watcher.finished}
        store.commit({}, ledger_at(trace, step, closed=step == steps[-1]))
        known = {run.node for run in store.snapshot().ledger.runs.values()}
        due = [each for each in receipts if each.sender in known and (step == steps[-1] or rng.random() < 0.6)]
        commit_receipts(store, due)
        if rng.random() < 0.3:
            compact(store)
        for text, (watcher, updates) in list(followed.items()):
            try:
                updates += [] if watcher.finished else watcher.advance(store.snapshot(), trace.now)
            except QueryError:
                del followed[text]
    for text in followed.keys() - ended_early:
        stored = Database(store, patience_s=0).query(text)
        assert believed(followed[text][1]) == Counter(map(name_of, stored.rows())), text


class Live:
    """Two running nodes, under a clock that the test moves."""

    def __init__(self, folder):
        self.now, readings = at(0), itertools.count()
        self.store = Store.open(folder, create=True, clock=lambda: self.now + next(readings))

    def move(self, ms, writes=(), messages=(), nodes="ab"):
        self.now = at(ms)
        runs = {node: run_of(node, 0, ms, ["app"] * (node in "ab"), closed=False, heard_at=self.now) for node in nodes}
        runs = {name: replace(run, spans=(replace(run.spans[0], last=ms),)) for name, run in runs.items()}
        commit_run(self.store, writes, messages, runs)
        return self.store.snapshot(), self.now


@pytest.mark.parametrize("late", ["receipt", "sender"])
def test_a_late_message_retracts_a_row(tmp_path, late):
    live, chain = Live(tmp_path), [(10, "a", 10.5, "r"), (11, "r", 12, "b")]
    watcher = Watcher(live.store, f'{RACE} ON TIME "{iso(0)}" TO "{iso(9000)}"', Control(), now=live.now)
    first = live.move(40, HAND_OVER, chain[: 1 + (late == "sender")])
    (row,) = (row for update in watcher.advance(*first) for row in update.rows)
    updates = list(watcher.advance(*live.move(2000, messages=chain, nodes="abr")))
    assert [(each.revision.retracted, each.revision.added) for each in updates if each.revision] == [([row], [])]
    assert updates[-1].complete


@pytest.mark.parametrize("restarts", [False, True])
def test_a_monitor_counts_a_race_and_takes_it_back(tmp_path, restarts):
    live = Live(tmp_path)
    monitor = Monitor(Definition("race", RACE), live.store, Control(), None)
    monitor.advance(*live.move(2, HAND_OVER[:1]))
    monitor.advance(*live.move(40, HAND_OVER[1:]))
    (episode,) = monitor._watcher.reported.episodes()
    (causes,) = causes_of(live.store, live.store.snapshot(), RACE, at(2), [episode], Control())
    assert (monitor.status.episodes, causes[-1]["skew_ns"]) == (1, 2 * MS + 1)
    if restarts:
        monitor = Monitor(Definition("race", RACE), live.store, Control(), monitor.checkpoint)
    monitor.advance(*live.move(2000, messages=[(10, "a", 11, "b")]))
    assert monitor._watcher.reported.episodes() == []


def test_an_undecided_cut_makes_a_watch_incomplete_and_hatches_the_timeline(tmp_path, monkeypatch):
    monkeypatch.setattr(physical, "MOST_STEPS_IN_SEARCH", 2000)
    store = database_of(tmp_path, parity_run(4, 6)).store
    text = "SELECT x FROM app WHEN POSSIBLY(SUM(x) % 2 = 1, 20ms)"
    watcher = Watcher(store, f'{text} ON TIME "{iso(0)}" TO "{iso(50)}"', Control(), now=store.clock())
    *_, last = watcher.advance(store.snapshot(), store.clock())
    assert (last.finished, last.complete, "is undecided" in last.warnings[0]) == (True, False, True)
    drawn = summarise(View(store, store.snapshot, text, None, Control()), at(0), at(50), 100)
    assert [gap["description"] for gap in drawn["gaps"]] == drawn["warnings"] == last.warnings
    state = moment(View(store, store.snapshot, text, None, Control(), "moment"), at(40), "stay")
    assert (state["matched"], "is undecided" in state["warnings"][0]) == (None, True)


def test_a_monitor_is_incomplete_for_as_long_as_an_undecided_verdict_stands(tmp_path, monkeypatch):
    monkeypatch.setattr(physical, "MOST_STEPS_IN_SEARCH", 200)
    live, text = Live(tmp_path), "SELECT x FROM app WHEN POSSIBLY(SUM(x) % 2 = 1, 200ms)"
    monitor = Monitor(Definition("odd", text), live.store, Control(), None)
    monitor.advance(*live.move(2, [(1, "a", "x", 0)]))
    monitor.advance(*live.move(300, [(n, "ab"[n % 2], "x", 2 * (n * n % 7)) for n in range(3, 90)]))
    for time in (100_000, 400_000, 900_000):
        monitor.advance(*live.move(time))
    assert ["is undecided" in warning for warning in monitor.status.warnings] == [True]
    monitor.advance(*live.move(901_000, [(900_500, "a", "x", 0)]))
    for time in (910_000, 920_000, 930_000, 940_000, 950_000):
        monitor.advance(*live.move(time))
    assert monitor.status.warnings == []


@pytest.mark.parametrize("seed", range(scaled(10)))
def test_any_instant_matches_just_when_it_is_in_an_episode(tmp_path, seed):
    rng, trace = random.Random(seed), random_trace(seed, 20)
    store = store_run(tmp_path, trace, random_receipts(trace, seed), seed)
    for number in range(4):
        head = split(random_possibly(trace, number)).head
        try:
            rows = Database(store).query(f"{head} EPISODES").rows()
            Database(store).query(head).rows()
        except QueryError:
            continue
        spans = [(parse_time(row["start"]), parse_time(row["end"] or "2100-01-01"), row.get("key")) for row in rows]
        first, last = trace.writes[0].time, min(trace.now, max(w.time for w in trace.writes if w.log == "a"))
        for time in (min(rng.choice(trace.writes).time + rng.choice([-1, 0, 1]), last) for _ in range(3)):
            keys = {key for start, end, key in spans if start <= time < end}
            found = Database(store).query(f'{head} ON TIME "{format_time(time)}"')
            assert {row.get("key") for row in found} == keys, (head, time)
            state = moment(View(store, store.snapshot, head, None, Control(), "moment"), time, "stay")
            assert (bool(state["matched"]), set(state["keys"])) == (bool(keys), keys - {None}), (head, time)
        drawn = summarise(View(store, store.snapshot, head, None, Control()), first, last, 50)
        assert drawn["matches"]["count"] == sum(start <= last for start, _, _ in spans), head


def test_the_state_panel_has_the_items_of_the_witness(tmp_path):
    store = database_of(tmp_path, HAND_OVER).store
    text = RACE.replace("SELECT holds", "SELECT COUNT(h FOR h IN holds IF h) AS holders")
    during, after = (
        moment(View(store, store.snapshot, text, None, Control(), "moment"), at(ms), "stay") for ms in (25, 35)
    )
    assert (during["matched"], during["items"][0]["value"], after["matched"], after["items"][0]["value"]) == (
        True,
        2,
        False,
        0,
    )
    assert during["witness"]["nodes"] == [{"node": "a", "time": iso(1)}, {"node": "b", "time": iso(12)}]


@pytest.mark.parametrize(("per", "shape"), [("PER KEY", ""), ("PER KEY", "EPISODES"), ("", "")])
def test_a_standing_query_with_a_skew_keeps_only_its_window(tmp_path, monkeypatch, per, shape):
    for module, name in ((window, "LEAST_WORDS"), (search, "LEAST_KEYS_TO_FREE"), (search, "LEAST_TEXT_BYTES_TO_FREE")):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(pairs, "LEAST_VISITED_RANKS", 1)
    live, sizes = Live(tmp_path), []
    when = "POSSIBLY(COUNT(owner) > 1 AND MAX(owner) != MIN(owner), 5ms)"
    text = f'SELECT owner FROM app {per} WHEN {when} ON TIME 0 TO "{iso(10**9)}" {shape}'
    watcher = Watcher(live.store, text, Control(), now=live.now)
    for step in range(30):
        writes, messages = [], []
        for time in range(200 * step, 200 * step + 200, 20):
            key, relay = f"request-{time}", f"relay-{step}"
            writes += [(time + 1, "a", "owner", f"a{time}", key), (time + 2, "a", "owner", None, key)]
            writes += [(time + 4, "b", "owner", f"b{time}", key), (time + 11, "b", "owner", None, key)]
            messages += [(time + 2, "a", time + 2.5, relay), (time + 3, relay, time + 4, "b")] * (time % 40 == 0)
        list(watcher.advance(*live.move(200 * step + 200, writes, messages, ["a", "b", relay])))
        live.store.commit({}, Ledger({relay: replace(live.store.snapshot().ledger.runs[relay], closed=True)}))
        feeder = watcher._follower._cursor._feeder
        scan, clocks, trails = feeder._scan, feeder._clocks, [each.trail for each in feeder.search._evaluators]
        held = [
            scan.keys.texts,
            scan.texts.texts,
            clocks._names,
            clocks._rows.words,
            *(each.entries for each in trails),
        ]
        sizes.append(list(map(len, held)))
    assert watcher._matched == 150
    assert all(late <= 2 * early for early, late in zip(sizes[7], sizes[-1], strict=True)), sizes


@pytest.mark.parametrize("seed", range(scaled(8)))
def test_with_expiries_a_range_has_the_rows_that_all_of_history_does(tmp_path, seed):
    rng, writes = random.Random(seed), []
    runs = {
        f"{node}{life}": run_of(node, 30 * life, 30 * life + rng.randint(10, 28)) for node in "abc" for life in range(3)
    }
    for run in runs.values():
        times = rng.sample(range(run.started, run.last_seen, MS), 4)
        writes += (
            (time, run.node, rng.choice("pq"), rng.randint(0, 3), rng.choice([2, 5, 12, 40]) * MS) for time in times
        )
    database = database_of(tmp_path, [], [(sent, "a0", sent + 1, "b") for sent in rng.sample(range(10), 3)], runs)
    columns = dict(zip(("time", "node", "key", "int", "ttl"), zip(*sorted(writes), strict=True), strict=True))
    database.store.commit({Series("app", "x"): make_writes(**columns)}, Ledger())
    for per, live, condition in itertools.product(
        ["", "PER KEY"], ["", "AT LIVE NODES"], ["COUNT(x) > 1", "SUM(x) < COUNT(NODES)"]
    ):
        head = f"SELECT x FROM app {per} WHEN POSSIBLY({condition}, 6ms) {live} ON TIME"
        rows, episodes = (database.query(f'{head} 0 TO "{iso(99)}" {shape}', 1).rows() for shape in ("", "EPISODES"))
        start = iso(rng.randint(1, 90) + 0.5)
        later = database.query(f'{head} "{start}" TO "{iso(99)}"', 2).rows()
        standing = {row.get("key"): row | {"time": start} for row in rows if row["time"] < start}
        keys = sorted(row.get("key") for row in episodes if row["start"] < start < (row["end"] or "9"))
        assert later == [*map(standing.get, keys), *(row for row in rows if row["time"] > start)], (head, start)


def store_with_a_doubtful_hand_over(live, doubt):
    live.move(40, HAND_OVER[:3])
    if doubt == "retention":
        compact(live.store, keep_from=at(35))
    else:
        live.store.commit({}, Ledger(gaps=(Gap("edges", at(11), at(11.5), "b"),)))
    live.move(61_000)
    return Database(live.store, patience_s=0).query(f'{RACE} ON TIME "{iso(60_000)}"').warnings


@pytest.mark.parametrize("doubt", ["retention", "edges"])
def test_every_view_that_opens_on_a_doubtful_cut_warns_as_a_stored_query_does(tmp_path, doubt):
    live = Live(tmp_path)
    (warning,) = store_with_a_doubtful_hand_over(live, doubt)
    watcher = Watcher(live.store, f'{RACE} ON TIME "{iso(60_000)}" TO "{iso(10**6)}"', Control(), now=live.now)
    monitor = Monitor(Definition("race", RACE), live.store, Control(), None)

    def warnings(ms, writes=()):
        moved = live.move(ms, writes)
        monitor.advance(*moved)
        return list(watcher.advance(*moved))[-1].warnings, monitor.status.warnings

    def shown(ms):
        drawn = summarise(View(live.store, live.store.snapshot, RACE, None, Control()), at(ms), at(ms + 10), 10)
        state = moment(View(live.store, live.store.snapshot, RACE, None, Control(), "moment"), at(ms), "stay")
        return drawn["warnings"], state["warnings"]

    assert shown(60_000) == warnings(62_000) == ([warning], [warning])
    warnings(64_000, [(63_000, "b", "holds", False)])
    assert shown(63_500) == ([], [])
    assert [warnings(ms) for ms in range(70_000, 110_000, 10_000)][-1] == ([warning], [])


def test_a_watch_stays_complete_when_retention_drops_an_opening_cut_that_it_has_read(tmp_path):
    live = Live(tmp_path)
    watcher = Watcher(live.store, f'{RACE} ON TIME "{iso(60)}" TO "{iso(9000)}"', Control(), now=live.now)
    (row,) = (row for update in watcher.advance(*live.move(100, HAND_OVER[:3])) for row in update.rows)
    compact(live.store, keep_from=at(35))
    *_, last = watcher.advance(*live.move(2000))
    assert (row["time"], last.revision, last.warnings) == (iso(60), None, [])
