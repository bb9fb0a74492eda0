"""Blocks, and the work of compacting them, are bounded in bytes and variables as well as in rows."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest

from retroscope.blockstore import reader as reading
from retroscope.blockstore.block import BLOCK_BYTES
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.cutting import VARIABLES_IN_BLOCK
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.merging import Budget
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.writes import Series, make_writes, merge_writes
from tests.support.stored import commit_writes, stored_writes
from tests.support.stores import X, counting, files_of, reader_of, small_store, write

PLENTY = Budget(blocks=100, parts=10_000)


def long_texts(times, size=1 << 18, column="text"):
    values = [f"{time:09}".ljust(size) for time in times]
    if column == "packed":
        values = [value.encode() for value in values]
    return make_writes(time=times, node=["a"] * len(times), **{column: values})


def written_blocks(monkeypatch, store):
    written, write_blocks = [], store.write_blocks

    def noted(writes):
        blocks = write_blocks(writes)
        written.extend(blocks)
        return blocks

    monkeypatch.setattr(store, "write_blocks", noted)
    return written


@pytest.mark.parametrize("column", ["text", "key", "packed"])
def test_long_values_are_cut_by_their_bytes_wherever_they_lie_among_short_ones(tmp_path, column):
    store = small_store(tmp_path, 1 << 20)
    short = make_writes(time=range(1000, 100_000), node=["a"] * 99_000, int=range(99_000))
    store.commit({X: long_texts(range(384), column=column), Series("log", "y"): short}, Ledger())
    assert [0.9 < block.text_bytes / BLOCK_BYTES < 1.1 for block in store.snapshot().blocks] == [True] * 3


def test_a_long_text_that_repeats_counts_once_also_among_equal_times(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 200_000])  # 10 GB, written out
    table = make_writes(time=[1] * 50_000, node=["a"] * 50_000, text=text, key=list(map(str, range(50_000))))
    assert len(merge_writes([table, table])) == 50_000
    store = small_store(tmp_path, 1 << 20)
    store.commit({X: table}, Ledger())
    assert [block.text_bytes < 10**6 for block in store.snapshot().blocks] == [True]


def test_a_scan_and_a_compaction_hold_about_a_block_of_long_texts(tmp_path, monkeypatch):
    store = small_store(tmp_path, 1 << 20)
    for start in range(0, 400, 16):
        store.commit({X: long_texts(range(start, start + 16))}, Ledger())
    assert max(tables[X].nbytes for tables in reader_of(store).scan([X])) < BLOCK_BYTES / 2
    held, write_blocks = [], store.write_blocks
    monkeypatch.setattr(
        store,
        "write_blocks",
        lambda writes: (held.extend(each.nbytes for each in writes.values()), write_blocks(writes))[1],
    )
    assert compact(store).blocks_after == 4
    assert max(held) < 1.5 * BLOCK_BYTES


@pytest.mark.parametrize("seed", range(3))
def test_a_write_is_rewritten_a_logarithmic_number_of_times_and_few_blocks_remain(tmp_path, monkeypatch, seed):
    rng, store, time = random.Random(seed), small_store(tmp_path, 1 << 20), 0
    written = written_blocks(monkeypatch, store)
    for commit in range(256):
        count = rng.choice([1, 2, 3, 20][: seed + 2])
        commit_writes(store, counting(range(time, time := time + count)))
        if commit % 2:
            compact(store, budget=PLENTY, grace_ns=0)
            assert len(store.snapshot().blocks) <= 24
    assert sum(block.rows for block in written) <= time * (1 + math.log(time, 4))
    assert stored_writes(store) == counting(range(time))


@pytest.mark.parametrize("budget", [Budget(0.125, 1000), Budget(2, 1000), Budget(2, 7)])
def test_a_compaction_keeps_to_its_budget_and_the_next_goes_on(tmp_path, monkeypatch, budget):
    store = small_store(tmp_path, 100)
    for start in range(0, 400, 5):
        commit_writes(store, counting(range(start, start + 5)))
    written, counts = written_blocks(monkeypatch, store), [80]
    for _ in range(2):
        counts.append(compact(store, budget=budget).blocks_after)
        assert 0 < sum(block.rows for block in written) <= 100 * budget.blocks
        assert 0 < counts[-2] - counts[-1] < budget.parts
        written.clear()
    assert stored_writes(store) == counting(range(400))


def test_many_variables_lie_in_several_blocks_that_merge_once(tmp_path, monkeypatch):
    store = small_store(tmp_path, 1000)
    writes = [write(time, time, variable=f"v{number:03}") for time in range(4) for number in range(300)]
    for start in range(0, 1200, 300):
        commit_writes(store, writes[start : start + 300])
    compact(store, grace_ns=0)
    blocks = store.snapshot().blocks
    assert sorted(len(block.parts) for block in blocks) == [44, VARIABLES_IN_BLOCK, VARIABLES_IN_BLOCK]
    compact(store, grace_ns=0)
    assert store.snapshot().blocks == blocks
    assert sorted(stored_writes(store)) == writes


def test_the_footer_of_a_wide_block_from_another_writer_is_read_once(tmp_path, monkeypatch):
    store, reads, read_footer = small_store(tmp_path, 1000), [], reading.read_footer
    monkeypatch.setattr("retroscope.blockstore.cutting.VARIABLES_IN_BLOCK", 10_000)
    commit_writes(store, [write(1, 1, variable=f"v{number}") for number in range(1600)])
    monkeypatch.setattr(reading, "read_footer", lambda *args: (reads.append(args), read_footer(*args))[1])
    reader = Reader(store, store.snapshot())
    assert sum(len(list(reader.scan([series]))) for series in reader.snapshot.histories) == 1600
    assert len(reads) == 1


def test_a_compaction_that_fails_leaves_no_blocks(tmp_path, monkeypatch):
    store = small_store(tmp_path, 4)
    for time in range(12):
        commit_writes(store, counting([time]))
    before, publish = files_of(store, "blocks"), store.files.publish

    def until_full(name, data):
        if len(files_of(store, "blocks")) == 14:
            raise OSError("no space left")
        publish(name, data)

    monkeypatch.setattr(store.files, "publish", until_full)
    with pytest.raises(OSError, match="no space"):
        compact(store)
    assert files_of(store, "blocks") == before


@pytest.mark.parametrize(("keys", "chunks"), [(400_000, 4), (1000, 1)])
def test_keys_that_do_not_recur_are_read_a_chunk_at_a_time(tmp_path, keys, chunks):
    store, times = small_store(tmp_path, 1 << 20), np.arange(400_000)
    key = pa.array(times % keys).cast(pa.string())
    writes = make_writes(time=times, node=["a"] * len(times), key=key, int=times, ttl=np.full(len(times), 100))
    store.commit({X: writes}, Ledger())
    (part,) = store.snapshot().blocks[0].parts
    assert (len(part.chunks), part.keys, part.ended_keys) == (chunks, keys, keys - 100)
