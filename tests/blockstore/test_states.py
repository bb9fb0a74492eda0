"""Start states: right, shared, and never stale."""

import random

import pytest

from retroscope.blockstore.compaction import sweep
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import TRUE
from retroscope.blockstore.writes import make_writes
from tests.support.stored import commit_writes
from tests.support.stores import X, counting, files_of, flip_byte, reader_of, rows_of, small_store, standing, write

A = ("a", None)


@pytest.fixture
def store(tmp_path):
    store = small_store(tmp_path, block_rows=10)
    commit_writes(store, [write(0, "early", "b"), *counting(range(1, 40))])
    return store


def test_a_state_holds_the_last_write_strictly_before_a_time_and_unsets(tmp_path):
    store = small_store(tmp_path, 2)
    commit_writes(store, [write(1, 1), write(2, 2, key=""), write(3, 3, "b"), write(4, None, "b"), write(5, 5)])
    assert standing(reader_of(store), 1) == {}
    assert standing(reader_of(store), 5) == {A: 1, ("a", ""): 2, ("b", None): None}
    assert standing(reader_of(store), 6)[A] == 5


def test_a_saved_state_spares_another_process_the_blocks_before_it(store):
    assert standing(reader_of(store), 25, [10, 20, 30]) == {A: 24, ("b", None): "early"}
    assert len(files_of(store, "states")) == 2
    for block in store.snapshot().blocks[:2]:
        store.files.delete(block.path)
    reader = reader_of(Store.open(store.folder))
    assert standing(reader, 35, [10, 20, 30]) == {A: 34, ("b", None): "early"}
    assert not reader.damage


def test_a_late_event_invalidates_just_the_states_after_it(store):
    standing(reader_of(store), 30, [10, 20, 30])
    saved = files_of(store, "states")
    commit_writes(store, [write(19, "late", "b"), write(5, 0, variable="other")])
    assert standing(reader_of(store), 30, [10, 20, 30]) == {A: 29, ("b", None): "late"}
    sweep(store, 0)
    assert len(files_of(store, "states")) == 3
    assert set(saved) & set(files_of(store, "states")) == {saved[0]}


def test_an_older_snapshot_does_not_see_a_newer_ones_state(store):
    older = reader_of(store)
    commit_writes(store, [write(5, "late", "b")])
    assert standing(reader_of(store), 20, [20])["b", None] == "late"
    assert standing(older, 20, [20])["b", None] == "early"


@pytest.mark.parametrize("spoil", [lambda path: flip_byte(path, -20), lambda path: path.write_bytes(bytes(4))])
def test_a_damaged_state_is_computed_again(store, spoil):
    expected = standing(reader_of(store), 20, [20])
    (path,) = (store.folder / "states").iterdir()
    sound = path.read_bytes()
    spoil(path)
    assert standing(reader_of(store), 20, [20]) == expected
    assert path.read_bytes() == sound


def test_a_state_that_lacks_a_damaged_block_is_not_saved(store):
    store.files.delete(store.snapshot().blocks[0].path)
    for _ in range(2):
        reader = reader_of(store)
        assert standing(reader, 20, [20]) == {A: 19}
        assert reader.damage


def test_blocks_whose_every_write_is_overwritten_are_not_read(tmp_path):
    store = small_store(tmp_path, block_rows=10)
    commit_writes(store, [write(time, time, "ab"[time % 2]) for time in range(60)])
    for block in store.snapshot().blocks[:3]:
        store.files.delete(block.path)
    reader = reader_of(store)
    assert standing(reader, 55) == {A: 54, ("b", None): 53}
    assert not reader.damage


def test_a_store_that_cannot_take_states_still_answers(store):
    (store.folder / "states").touch()
    assert standing(reader_of(store), 20, [20])[A] == 19


@pytest.mark.parametrize(
    ("steps", "members"),
    [
        ([(1, "add"), (2, "add"), (1, "remove"), (3, "remove")], {2}),
        ([(1, "remove")], set()),
        ([({1, 2}, None), (3, "add")], {1, 2, 3}),
        ([([1, 1, None], None), (2, "add")], {1, 2}),
        ([(1, "add"), (None, None), (2, "add")], {2}),
        ([("no set", None), (2, "add")], {2}),
        ([(1, "add"), (True, "add"), (1.0, "remove"), ([1], "add")], {TRUE, (1,)}),
    ],
)
def test_set_changes_fold_across_blocks_and_saved_states(tmp_path, steps, members):
    store = small_store(tmp_path, 1)
    commit_writes(store, [(*write(time, value), change) for time, (value, change) in enumerate(steps)])
    for borders in ([], [1, 2, 3], [1, 2, 3]):
        assert standing(reader_of(store), 9, borders) == {A: members}


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_states_equal_a_replay_as_late_events_arrive(tmp_path, seed, is_plain):
    rng = random.Random(seed)
    store = small_store(tmp_path, rng.choice([2, 7]))
    times, writes = rng.sample(range(60), 60), []
    for _ in range(4):
        batch = []
        for _ in range(15):
            adds = [] if is_plain else [(rng.randrange(3), "add")] * 2
            value, change = rng.choice([(None, None), ("t", None), (rng.randrange(99), None), *adds])
            key = None if is_plain else rng.choice([None, "k", "l"])
            batch.append((*write(times.pop(), value, rng.choice("aaabbbc"), key), change))
        commit_writes(store, batch)
        writes += batch
        before, expected = rng.randrange(20, 61), {}
        for _, node, _, _, key, value, change in sorted(each for each in writes if each[0] < before):
            held = expected.get((node, key))
            expected[node, key] = {value, *(held if isinstance(held, set) else ())} if change else value
        assert standing(reader_of(store), before, range(0, 60, 10)) == expected


def test_a_lean_state_has_the_values_that_stand_and_each_nodes_last_write(tmp_path):
    store = small_store(tmp_path)
    times = range(100)
    keys, nodes = [f"k{time // 2}" for time in times], ["a" if time < 50 else "b" for time in times]
    # Each key is set. Then an even one is unset, and an odd one is set to expire.
    values, ttls = [None if time % 4 == 1 else time for time in times], [7 if time % 4 == 3 else None for time in times]
    store.commit({X: make_writes(time=times, node=nodes, key=keys, int=values, ttl=ttls)}, Ledger())
    for _ in ("made", "loaded"):
        lean = state_before(reader_of(store), X, 100, [30, 60, 100], is_lean=True)
        assert rows_of(lean) == [(54, "a", "k23", None), (95, "b", "k47", 95), (99, "b", "k49", 99)]
        assert len(lean["key"].chunk(0).dictionary) == 3
    assert len(state_before(reader_of(store), X, 100, [30, 60, 100])) == 50


def test_states_that_keep_growing_are_saved_ever_more_seldom(tmp_path, monkeypatch):
    monkeypatch.setattr("retroscope.blockstore.states._SMALL_STATE_ROWS", 0)
    store = small_store(tmp_path)
    commit_writes(store, [write(time, time, key=str(time)) for time in range(512)])
    assert len(standing(reader_of(store), 512, range(8, 512, 8))) == 512
    assert len(files_of(store, "states")) <= 7
