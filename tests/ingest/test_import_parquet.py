from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retroscope.ingest.formats.parquet_batches import BATCH_ROWS
from tests.support.importing import T0, Importer


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def table(x, **others):
    return pa.table({"time": np.arange(len(x)) + T0, "node": ["a"] * len(x), "x": x} | others)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (pa.array([1, None, -2], pa.int8()), [1, -2]),
        (pa.array([2**63 - 1], pa.uint64()), [2**63 - 1]),
        (pa.array([0.5, float("nan")], pa.float32()), [0.5, None]),
        (pa.array([True, False]), [True, False]),
        (pa.array(["a", ""], pa.large_string()), ["a", ""]),
        (pa.array(["a", None, "b"]).dictionary_encode(), ["a", "b"]),
        (pa.array([b"\xff"]), [b"\xff"]),
        (pa.array([Decimal("0.30")]), [0.3]),
        (pa.array([Decimal(2**62 + 1)]), [2**62 + 1]),
        (pa.array([3], pa.duration("ms")), [3_000_000]),
        (pa.array([date(2026, 1, 2)]), ["2026-01-02"]),
        (pa.array([date.min, date.max]), ["0001-01-01", "9999-12-31"]),
        (pa.array([datetime.max], pa.timestamp("us")), ["9999-12-31 23:59:59.999999"]),
        (pa.array([2**63 - 1], pa.timestamp("ns")), ["2262-04-11 23:47:16.854775807"]),
        (pa.array([[1, 2], None, []]), [[1, 2], []]),
        (pa.array([{"a": 1, "b": [0.5]}]), [{"a": 1, "b": [0.5]}]),
        (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), [{"k": 1}]),
    ],
)
def test_values_and_a_null_writes_nothing(importer, column, values):
    assert importer.values("t.parquet", table(column, nothing=pa.nulls(len(column)))) == list(map(repr, values))


@pytest.mark.parametrize(
    "time",
    [
        pa.array([T0 + 250_000_000]),
        pa.array([T0 + 250_000_000], pa.uint64()),
        pa.array([T0 // 10**6 + 250], pa.timestamp("ms")),
        pa.array([T0 + 250_000_000], pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([1767225600.25]),
        pa.array([Decimal("1767225600.250000000")]),
        pa.array(["2026-01-01T00:00:00.25Z"]).dictionary_encode(),
    ],
    ids=lambda time: str(time.type),
)
def test_times(importer, time):
    assert importer.writes("t.parquet", table([1], time=time))[0][0] == T0 + 250_000_000


def test_dotted_paths_reach_into_structs(importer):
    events = [{"id": 7, "state": {"commit": 1}}, {"id": 8, "state": None}]
    content = pa.table({"ts": [T0, T0], "KEY": [1, None], "event": events})
    assert "Did you mean 'event.id'?" in importer.refusal("t.parquet", content, node="event.nid")
    writes = importer.writes("t.parquet", content, node="event.id", variables={"c": "event.state.commit"})
    assert writes == [(T0, "7", "c", "1", 1)]


def test_unused_categories_and_a_pandas_index_are_not_imported(importer):
    node = pa.DictionaryArray.from_arrays([1], ["unused", "a"])
    report = importer.run("trace", table([1], node=node, __index_level_0__=[5]))
    assert (report.nodes, report.variables) == (("a",), ("x",))


def test_rows_beyond_one_batch(importer):
    at = np.arange(BATCH_ROWS + 10)
    content = table(pa.array(at, mask=at % 1000 != 537), node=at // 40_000, y=pa.array(at, mask=at < BATCH_ROWS))
    expected = [(row, "x") for row in range(537, len(at), 1000)] + [(row, "y") for row in range(BATCH_ROWS, len(at))]
    assert importer.writes("t.parquet", content) == [
        (T0 + row, str(row // 40_000), name, None, row) for row, name in sorted(expected)
    ]


BAD = {
    "too big": (table(pa.array([None, 1, 2**63], pa.uint64())), 3, "9223372036854775808' does not fit"),
    "no node": (table([1, 2], node=["a", None]), 2, "the row has no node"),
    "late row": (table(np.arange(BATCH_ROWS + 1), time=[T0] * BATCH_ROWS + [5]), BATCH_ROWS + 1, "--time-unit"),
    "nan time": (table([1, 2], time=[1767225600.0, float("nan")]), 2, "'nan' is not a time"),
    "far time": (table([1], time=pa.array([2**62], pa.timestamp("ms"))), 1, "lies outside"),
    "list time": (table([1], time=[[1]]), 1, "is not a time"),
    "list node": (table([1], node=[[1]]), 1, "cannot be a node"),
    "far date": (table(pa.array([0, None, 2_932_897], pa.date32())), 3, "2932897 is too far from 1970"),
    "endless stamp": (table(pa.array([2**63 - 1], pa.timestamp("us", "UTC"))), 1, "too far from 1970"),
    "far with its zone": (table(pa.array([2**63 - 1], pa.timestamp("ns", "+05:00"))), 1, "too far from 1970"),
    "far key": (table([1], key=pa.array([-(2**62)], pa.timestamp("ms"))), 1, "too far from 1970"),
    "long category": (table(pa.array(["a", None, "b" * 262_145]).dictionary_encode()), 3, "is longer than"),
    "control characters": (table([1], node=[{"\x1b": 1}]), 1, "its type, struct<\\x1b: int64>, cannot be a node"),
    "nested date": (table([[], [date(2026, 1, 1)]]), 2, "cannot be stored"),
}


@pytest.mark.parametrize(("content", "row", "problem"), BAD.values(), ids=BAD)
def test_a_bad_row_is_named(importer, content, row, problem):
    message = importer.refusal("t.parquet", content)
    assert message.startswith(f"t.parquet, row {row}: ")
    assert problem in message


@pytest.mark.parametrize("column", [pa.array([2**62], pa.duration("s")), pa.array([1], pa.timestamp("s", "No/Where"))])
def test_a_sound_file_is_not_blamed_for_a_column_that_cannot_be_converted(importer, column):
    assert importer.refusal("t.parquet", table(column)).startswith("t.parquet: field 'x' cannot be stored: ")


@pytest.mark.parametrize("stated", [0, 36, 38])
def test_a_file_that_miscounts_its_rows_is_damaged(importer, stated):
    whole = importer.file("whole.parquet", table([1] * 37)).read_bytes()
    # In the footer's Thrift, the count of 37 is doubled, and the list of one row group follows it.
    damaged = whole.replace(b"\x16\x4a\x19\x1c", bytes([0x16, 2 * stated, 0x19, 0x1C]))
    assert f"it says that it has {stated} rows, but has 37" in importer.refusal("t.parquet", damaged)


def test_a_page_that_fails_its_checksum_is_refused(importer):
    path = importer.folder / "whole.parquet"
    pq.write_table(table(["leader"]), path, compression="none", write_page_checksum=True)
    assert "checksum" in importer.refusal("t.parquet", path.read_bytes().replace(b"leader", b"loader"))


def test_columns_that_are_read_in_batches_of_different_lengths_stay_in_line(importer, monkeypatch):
    monkeypatch.setattr("retroscope.ingest.formats.parquet_batches._BATCH_BYTES", 1000)
    at = range(700)
    content = table([f"x{n % 7}" for n in at], y=[[n] for n in at], z=[{"a": str(n)} for n in at], w=list(map(str, at)))
    pq.write_table(content, importer.folder / "whole.parquet", row_group_size=130, use_dictionary=["x", "z.a"])
    values = importer.values("t.parquet", (importer.folder / "whole.parquet").read_bytes())
    assert values == [repr(value) for n in at for value in (str(n), f"x{n % 7}", [n], {"a": str(n)})]


@pytest.mark.parametrize(
    "error",
    [
        pa.ArrowMemoryError("realloc of size 1073741824 failed"),
        OSError("Couldn't deserialize thrift: std::bad_alloc"),
        OSError("ZSTD decompression failed: Allocation error : not enough memory"),
    ],
)
@pytest.mark.parametrize("step", ["parquet_batches._gathered", "from_parquet._texts"])
def test_a_lack_of_memory_is_not_blamed_on_the_file(importer, monkeypatch, step, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(f"retroscope.ingest.formats.{step}", fail)
    assert importer.refusal("t.parquet", table([1])).startswith("t.parquet: out of memory")


def test_files_that_hold_nothing_readable(importer):
    whole = importer.file("whole.parquet", table([1, 2])).read_bytes()
    for damaged in (b"", whole[:-5], whole[:4] + b"\xff" * 20 + whole[24:]):
        assert "cannot be read as Parquet" in importer.refusal("t.parquet", damaged)
    assert "no rows" in importer.refusal("t.parquet", table([1])[:0])
