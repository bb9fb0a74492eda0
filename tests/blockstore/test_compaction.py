"""Compaction changes no answer; retention keeps the state at its cut-off; sweeping spares what may be read."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from retroscope.blockstore.compaction import GRACE_NS, compact, is_crowded, sweep
from retroscope.blockstore.ledger import Gap, Ledger, Run, Span
from retroscope.blockstore.merging import Budget
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import make_writes
from tests.support.stored import commit_writes, stored_writes
from tests.support.stores import X, counting, files_of, reader_of, scanned, small_store, standing, write

DAY_NS = 86_400 * 10**9
PLENTY = Budget(blocks=100, parts=10_000)


@pytest.fixture
def store(tmp_path):
    """Six commits of one write each."""
    store = small_store(tmp_path, block_rows=100)
    for time in range(6):
        commit_writes(store, counting([time]), Ledger(imports=frozenset([str(time)])))
    return store


def just_before_publishing(monkeypatch, store, action):
    publish = store.publish
    monkeypatch.setattr(store, "publish", lambda *args: (action(), publish(*args)))


def test_small_blocks_and_their_ledgers_merge_and_then_stay(store):
    commit_writes(store, counting([2, 3]))
    done = compact(store, grace_ns=0)
    assert (done.blocks_before, done.blocks_after, done.files_deleted, done.files_waiting) == (7, 1, 7, 0)
    snapshot = Store.open(store.folder).snapshot()
    assert (snapshot.blocks[0].rows, snapshot.ledger.imports) == (6, set("012345"))
    assert stored_writes(store) == counting(range(6))
    compact(store, grace_ns=0)
    assert (files_of(store, "manifests"), files_of(store, "blocks")) == (
        [*snapshot.manifests],
        [snapshot.blocks[0].name],
    )


def test_only_a_thorough_compaction_rewrites_large_blocks_and_only_those_that_overlap(tmp_path):
    store = small_store(tmp_path)
    for times in (range(8), range(10, 26, 2), range(11, 27, 2)):
        commit_writes(store, counting(times))
    before = store.snapshot().blocks
    compact(store, budget=PLENTY)
    assert store.snapshot().blocks == before
    compact(store)
    after = store.snapshot().blocks
    assert set(before) & set(after) == {before[0]}
    assert all(one.last < other.first for one, other in itertools.pairwise(after))
    assert stored_writes(store) == counting([*range(8), *range(10, 26)])


def test_sparse_data_over_years_makes_few_files(tmp_path):
    store = small_store(tmp_path, block_rows=1 << 20)
    months = [month * 30 * DAY_NS for month in range(100)]
    for time in months:
        store.clock.now += 30 * DAY_NS
        commit_writes(store, counting([time]))
        if is_crowded(store.snapshot()):
            compact(store, budget=PLENTY)
        assert len(store.snapshot().blocks) <= 33
    compact(store, grace_ns=0)
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == 4
    assert stored_writes(store) == counting(months)


def test_a_reader_keeps_its_view_for_the_grace_period(store):
    view = store.snapshot()
    assert compact(store).files_waiting == 6
    store.clock.now += GRACE_NS - 10**9
    assert sweep(store, GRACE_NS) == (0, 6)
    other = Store.open(store.folder)
    assert len(scanned(Reader(other, other.snapshot(view.manifests)))) == 6
    store.clock.now += 10**9
    assert sweep(store, GRACE_NS) == (6, 0)
    late = Reader(store, view)
    assert (scanned(late), len(late.damage)) == ([], 6)


def test_each_compaction_has_its_own_grace_period(store):
    compact(store)
    commit_writes(store, counting([6]))
    reader = reader_of(store)
    store.clock.now += GRACE_NS
    done = compact(store)
    assert (done.files_deleted, done.files_waiting) == (6, 2)
    assert (len(scanned(reader)), reader.damage) == (7, {})


def test_an_unpublished_block_is_spared_for_a_day_and_a_strangers_file_for_ever(store):
    (orphan,) = store.write_blocks({X: make_writes(time=[9], node=["a"])})
    (store.folder / "blocks" / "notes.txt").touch()
    compact(store, grace_ns=0)
    assert orphan.name in files_of(store, "blocks")
    store.clock.now += DAY_NS
    commit_writes(store, counting([6]))
    compact(store, grace_ns=0)
    assert files_of(store, "blocks") == [store.snapshot().blocks[0].name, "notes.txt"]


def test_a_commit_during_a_compaction_survives(store, monkeypatch):
    writer = small_store(store.folder, clock=store.clock)
    just_before_publishing(monkeypatch, store, lambda: commit_writes(writer, counting([-1]), Ledger(horizon=-5)))
    compact(store, grace_ns=0)
    assert (stored_writes(store), store.snapshot().ledger.horizon) == (counting(range(-1, 6)), -5)


def test_two_compactions_that_both_publish_store_each_write_once(store, monkeypatch):
    rival = small_store(store.folder, clock=store.clock)
    just_before_publishing(monkeypatch, store, lambda: compact(rival))
    compact(store)
    assert len(store.snapshot().blocks) == 2
    assert stored_writes(store) == counting(range(6))
    compact(rival, grace_ns=0)
    assert [block.rows for block in store.snapshot().blocks] == [6]
    assert len(files_of(store, "blocks")) == 1


def test_a_compaction_that_lost_the_race_leaves_nothing(store, monkeypatch):
    rival = small_store(store.folder, clock=store.clock)
    write_blocks = store.write_blocks
    monkeypatch.setattr(
        store, "write_blocks", lambda tables: (tables and compact(rival, grace_ns=0), write_blocks(tables))[1]
    )
    compact(store)
    assert len(files_of(store, "blocks")) == 1
    assert stored_writes(store) == counting(range(6))


def test_a_writer_whose_clock_is_ahead_is_compacted_like_any_other(store):
    ahead = small_store(store.folder)
    ahead.clock.now += 9 * DAY_NS
    commit_writes(ahead, counting([6]))
    compact(store, grace_ns=0)
    assert (len(files_of(store, "manifests")), stored_writes(store)) == (1, counting(range(7)))


def test_writers_compactors_and_readers_at_once(tmp_path):
    def opened():
        return Store.open(tmp_path, create=True, block_rows=16)

    acknowledged = []

    def writer(times):
        store = opened()
        for time in times:
            commit_writes(store, counting([time]))
            acknowledged.append(time)

    def repeat(step):
        store = opened()
        while not all(each.done() for each in writers):
            step(store)

    def read(store):
        expected = set(acknowledged)
        times = [each[0] for each in stored_writes(store)]
        assert len(set(times)) == len(times)
        assert expected <= set(times)

    with ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(writer, range(start, 80, 2)) for start in (0, 1)]
        for job in [*writers, *(pool.submit(repeat, step) for step in (compact, compact, read))]:
            job.result()
    compact(opened(), grace_ns=0)
    assert stored_writes(opened()) == counting(range(80))


def test_retention_keeps_the_state_at_the_cut_off_and_all_that_follows(tmp_path):
    store = small_store(tmp_path, 4)
    old = [
        write(0, "old", "b"),
        write(1, "kept", "b"),
        write(2, 1, "c"),
        write(3, None, "c"),
        write(4, 4, variable="y"),
    ]
    changes = [(*write(time, time, key="k"), "add") for time in (5, 6)]
    commit_writes(store, [*old, *changes, *counting(range(7, 20))])
    before = standing(reader_of(store), 10, [10])
    compact(store, keep_from=10, grace_ns=0)
    kept = [old[1], *old[3:], write(6, 5, key="k"), write(6, 6, key="k"), *counting(range(9, 20))]
    assert (stored_writes(store), store.snapshot().ledger.horizon) == (kept, 10)
    assert standing(reader_of(store), 10, [10]) == before
    assert sum(block.rows for block in store.snapshot().blocks) == len(kept)

    compact(store, keep_from=8)
    assert (stored_writes(store), store.snapshot().ledger.horizon) == (kept, 10)
    compact(store, keep_from=100)
    assert stored_writes(store) == [*kept[:5], write(19, 19)]


def test_retention_that_drops_nothing_sets_no_horizon(store):
    compact(store, keep_from=0)
    assert (stored_writes(store), store.snapshot().ledger.horizon) == (counting(range(6)), None)


def test_retention_forgets_only_the_runs_and_gaps_that_no_longer_matter(store):
    def run(node, until, closed=True, started=0):
        return Run(node, started, (Span(0, 0, started, until),), frozenset(["log"]), closed=closed)

    runs = {"over": run("a", 2), "going": run("a", 3), "crashed": run("b", 1, closed=False)}
    runs["restart"] = run("b", 2, started=2)
    store.commit({}, Ledger(runs, gaps=(Gap("overflow", 0, 2), Gap("clock", 0, 3))))
    compact(store, keep_from=3)
    ledger = store.snapshot().ledger
    assert (set(ledger.runs), ledger.gaps) == ({"going", "crashed", "restart"}, (Gap("clock", 0, 3),))
