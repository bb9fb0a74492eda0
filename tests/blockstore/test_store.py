"""What is committed is what is read, however it arrived and was cut."""

import itertools
import math
import random

import pytest

from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS, Series, make_writes, times_of
from tests.support.stored import commit_writes, stored_writes
from tests.support.stores import X, counting, files_of, reader_of, rows_of, scanned, small_store, write

VALUES = [True, False, 0, -(2**63), 2**63 - 1, 1.0, -0.0, math.inf, "", "é", b"\xff", [1, [True]], {"a": None}, None]


@pytest.mark.parametrize("block_rows", [1, 4, 1000])
def test_values_keep_their_types(tmp_path, block_rows):
    writes = [write(time, value) for time, value in enumerate([*VALUES, frozenset({"a"})])]
    commit_writes(small_store(tmp_path, block_rows), writes)
    assert repr(stored_writes(Store.open(tmp_path))) == repr(writes)


def test_the_earliest_and_latest_times(tmp_path):
    store = small_store(tmp_path)
    commit_writes(store, counting([FOREVER, 0, EARLIEST]))
    assert stored_writes(store) == counting([EARLIEST, 0, FOREVER])


def test_a_commit_is_cut_into_even_blocks_that_share_no_instant(tmp_path):
    store = small_store(tmp_path, block_rows=10)
    commit_writes(store, [write(time, 1, variable=name) for time in range(50) for name in "xy"])
    blocks = store.snapshot().blocks
    assert [block.rows for block in blocks] == [10] * 10
    assert all(one.last < other.first for one, other in itertools.pairwise(blocks))


@pytest.mark.parametrize("seed", range(10))
def test_late_events_replays_and_block_size_change_nothing(tmp_path, seed):
    rng = random.Random(seed)
    slots = itertools.product(range(20), "ab", [None, "k"], "xy")
    writes = [write(time, rng.choice(VALUES), *slot) for time, *slot in rng.sample(list(slots), 80)]
    orderly = small_store(tmp_path / "orderly", 1000)
    commit_writes(orderly, writes)
    store = small_store(tmp_path / "disorderly", rng.choice([2, 5, 20]))
    for batch in [*(writes[at::4] for at in range(4)), rng.choices(writes, k=30)]:
        commit_writes(store, batch)

    assert sorted(map(repr, stored_writes(store))) == sorted(map(repr, writes))
    start, end = sorted(rng.sample(range(20), 2))
    assert scanned(reader_of(store), start, end) == [r for r in scanned(reader_of(orderly)) if start <= r[0] <= end]
    stretches = [
        [time for table in tables.values() for time in times_of(table)]
        for tables in reader_of(store).scan([X, Series("log", "y")])
    ]
    assert len(stretches) > 1
    assert all(max(one) < min(other) for one, other in itertools.pairwise(stretches))


def test_writes_at_one_time_are_ordered_by_content_not_by_arrival(tmp_path):
    writes = [write(1, 9, key="k"), write(1, 2), write(1, "text"), write(1, None), write(1, 1, node="b")]
    for number, order in enumerate(itertools.islice(itertools.permutations(writes), 0, None, 13)):
        store = small_store(tmp_path / str(number))
        for each in order:
            commit_writes(store, [each])
        assert scanned(reader_of(store)) == [(1, node, key, value) for _, node, _, _, key, value in writes]


def test_a_replayed_nan_counts_once(tmp_path):
    store = small_store(tmp_path)
    for _ in range(2):
        commit_writes(store, [write(1, math.nan), write(1, math.nan)])
    assert stored_writes(store) == [write(1, None)]


def test_a_long_variable_is_cut_into_chunks_and_only_those_needed_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("retroscope.blockstore.block.CHUNK_ROWS", 10)
    store = small_store(tmp_path, 1000)
    commit_writes(store, [write(time, f"v{time}", variable=name) for time in range(50) for name in "xy"])
    (block,) = store.snapshot().blocks
    offsets = []
    read_into = store.files.read_into
    monkeypatch.setattr(store.files, "read_into", lambda *args: (offsets.append(args[1]), read_into(*args)))
    assert scanned(reader_of(store), 19, 20) == [(19, "a", None, "v19"), (20, "a", None, "v20")]
    assert offsets == [block.footer.offset, *(chunk.extent.offset for chunk in block.parts[0].chunks[1:3])]


def test_receipts_are_in_no_log(tmp_path):
    store = small_store(tmp_path)
    tables = {series: make_writes(time=[5], node=["a"], int=[at]) for at, series in enumerate([X, RECEIPTS])}
    store.commit(tables | {Series("", "receipts"): make_writes(time=[5], node=["a"])}, Ledger())
    assert [rows_of(tables[RECEIPTS]) for tables in reader_of(store).scan([RECEIPTS])] == [[(5, "a", None, 1)]]


def test_any_text_is_a_name(tmp_path):
    names = ["", " ", "../../up", "/", "a\x00b", "\n", '"', "A", "a", "é", "e\u0301", "🙂", "null", "n" * 10_000]
    store = small_store(tmp_path / "store")
    writes = [(time, name, name, name, name, name) for time, name in enumerate(names)]
    commit_writes(store, writes)
    assert stored_writes(Store.open(tmp_path / "store")) == writes
    assert {path.parent.name for path in tmp_path.rglob("*") if path.is_file()} == {"store", "blocks", "manifests"}


@pytest.mark.parametrize(
    ("values", "bits"), [([0, "a"], 0), ([3, -4], 3), ([-(2**63)], 64), ([1.5, math.nan], 1), ([-math.inf], 1025)]
)
def test_a_history_describes_its_writes_without_reading_them(tmp_path, values, bits):
    store = small_store(tmp_path, 1)
    commit_writes(store, [write(0, 0, "b", "k"), *(write(time, value) for time, value in enumerate(values, 1))])
    history = store.snapshot().histories[X]
    assert (history.first, history.last, history.rows) == (0, len(values), len(values) + 1)
    assert (history.nodes, history.keys, history.magnitude_bits) == ({"a", "b"}, 1, bits)


def test_a_snapshot_stays_the_same_and_another_process_can_rebuild_it(tmp_path):
    store = small_store(tmp_path)
    commit_writes(store, counting([1]), Ledger(imports=frozenset("p")))
    before = store.snapshot()
    commit_writes(store, counting([0]), Ledger(imports=frozenset("q")))
    assert scanned(Reader(store, before)) == [(1, "a", None, 1)]
    other = Store.open(tmp_path)
    assert other.snapshot().ledger.imports == {"p", "q"}
    assert other.snapshot(before.manifests) == before


def test_opening_makes_nothing_and_a_ledger_alone_makes_no_block(tmp_path):
    with pytest.raises(StoreError, match="there is no store at"):
        Store.open(tmp_path / "new")
    store = small_store(tmp_path / "new")
    assert stored_writes(store) == []
    assert not store.folder.exists()
    store.commit({X: make_writes(time=[], node=[])}, Ledger(horizon=1))
    assert files_of(store, "") == ["format.json", "latest", "manifests"]
    assert Store.open(tmp_path / "new").snapshot().ledger.horizon == 1


def test_a_file_is_not_a_store(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot open the store"):
        Store.open(tmp_path / "file", create=True)


def test_a_refused_address_is_quoted_without_its_keys():
    with pytest.raises(StoreError, match=r"nosuch://\*\*\*@bucket/store$"):
        Store.open("nosuch://key:hunter2@bucket/store")
