"""An import takes bounded memory, however large its input is once decoded."""

import json
import resource
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retroscope.blockstore.store import Store
from retroscope.ingest.formats import logs, sorting
from tests.support.command_line import run
from tests.support.importing import T0

TEXT = "x" * 200_000


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def imports(events, *arguments, most_mb=400):
    before = peak_mb()
    ran = run("import", *arguments, "--store", "store")
    assert ran.status == 0, ran.err
    assert peak_mb() - before < most_mb
    assert sum(block.rows for block in Store.open("store").snapshot().blocks) == events


def use_smaller_batches():
    """Give a test of some seconds as many batches as a far larger import has. Each test has a process of its own."""
    sorting.POOL_BYTES, logs.BLOCK_BYTES = 1 << 22, 1 << 23


def repeated(value, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), pa.array([value]))


def write_parquet(column, times=None, **options):
    times = np.arange(len(column)) if times is None else times
    table = pa.table({"time": times + T0, "node": repeated("a", len(column)), "x": column})
    pq.write_table(table, "a.parquet", compression="zstd", **{"store_schema": False} | options)


@pytest.mark.parametrize("form", ["text", "category", "bytes", "record", "list", "prefixes", "after short ones"])
def test_a_long_value_that_parquet_stores_once(form):
    rows, options = 3000, {}
    column = repeated(TEXT.encode() if form == "bytes" else TEXT, rows)
    if form == "category":
        options = {"store_schema": True}
    elif form == "record":
        column = pa.StructArray.from_arrays([column], ["text"])
    elif form == "list":
        column = pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32), column)
    elif form == "prefixes":
        column = pa.chunked_array([pa.array([TEXT] * 50)] * (rows // 50))
        options = {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}}
    elif form == "after short ones":
        column = pa.chunked_array([pa.repeat("x", 100_000), *[pa.array([TEXT] * 50)] * (rows // 50)])
        options = {"use_dictionary": False}
    write_parquet(column, **options)
    assert Path("a.parquet").stat().st_size < 1 << 20
    imports(len(column), "a.parquet")


@pytest.mark.parametrize("form", ["text", "bytes", "list"])
def test_a_repeated_value_far_past_the_limit_is_refused_by_name(form):
    if form == "list":
        write_parquet(pa.ListArray.from_arrays([0, 10**7], pa.repeat(True, 10**7)))
    else:
        write_parquet(repeated(b"x" * 40_000_000 if form == "bytes" else "x" * 40_000_000, 1000))
    ran = run("import", "a.parquet", "--store", "store")
    assert (ran.status, "field 'x'" in ran.err, "144 bytes" in ran.err) == (2, True, True), ran.err


@pytest.mark.parametrize("order", ["shuffled", "one instant"])
def test_many_rows_with_a_key_each(order):
    use_smaller_batches()
    rows, step = 1_000_000, 100_000
    with pq.ParquetWriter("a.parquet", pa.schema({"time": "i8", "node": "i8", "key": "i8", "x": "i8"})) as writer:
        for start in range(0, rows, step):
            at = np.arange(start, start + step)
            times = at * 700_001 % rows * (order == "shuffled")
            writer.write_table(pa.table({"time": times + T0, "node": at % 3, "key": at, "x": at}))
    imports(rows, "a.parquet", most_mb=200)


def test_a_sort_of_many_rounds():
    use_smaller_batches()
    rows = 3_000_000
    with pq.ParquetWriter("a.parquet", pa.schema({"time": "i8", "node": "i8", "x": "i8"})) as writer:
        for at in (np.arange(start, start + 50_000) for start in range(0, rows, 50_000)):
            writer.write_table(pa.table({"time": at * 700_001 % rows + T0, "node": at % 3, "x": at}))
    imports(rows, "a.parquet", most_mb=200)
    assert pa.default_memory_pool().max_memory() < 64 << 20


def test_many_rows_between_few_messages():
    use_smaller_batches()
    at = np.arange(1_500_000)
    sent, received = (pa.array(at // 1000, mask=at % 1000 != place) for place in (0, 1))
    pq.write_table(
        pa.table({"time": T0 + at - at % 2 * 9, "node": at % 2, "x": at, "s": sent, "r": received}), "a.parquet"
    )
    imports(len(at) + 1500, "a.parquet", "--send", "s", "--receive", "r", most_mb=200)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.log"])
def test_many_long_texts_in_many_files_out_of_order(name):
    use_smaller_batches()
    line = json.dumps({"time": 0, "node": "a", "x": "%s"}).replace("0", "%d") if name == "a.jsonl" else "%d,a,%s"
    paths = [f"{file}{name}" for file in range(20)]
    for file, path in enumerate(paths):
        rows = (line % (T0 + at * 7 % 100, f"{file} {at} {TEXT[:100_000]}") + "\n" for at in range(100))
        Path(path).write_text("time,node,x\n" * (name == "a.csv") + "".join(rows))
    options = ["--regex", r"^(?P<time>\d+),(?P<node>a),(?P<x>.*)"] * (name == "a.log")
    imports(2000, *paths, "--log", "one", *options, most_mb=200)


def test_fields_that_are_not_read_are_not_remembered():
    with Path("a.jsonl").open("w") as file:
        for at in range(3000):
            file.write(
                json.dumps({"time": T0 + at, "node": "a", "x": 1} | {f"{at} {n:999}": 1 for n in range(50)}) + "\n"
            )
    imports(3000, "a.jsonl", "--var", "x=x", most_mb=100)
