"""What a result gives a program or a notebook, and that the column-wise writers say what its rows do."""

import math

import pyarrow as pa
import pytest

import retroscope
from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Gap, Ledger
from retroscope.output.arrow import to_batch
from retroscope.output.csv import csv_chunks
from retroscope.output.json import jsonl_chunks
from retroscope.output.wide import wide_cells, wide_columns
from retroscope.rql.times import format_time
from retroscope.workers.json import encode
from retroscope.workers.rows import Rows
from tests.support.serving import Serving
from tests.support.stored import commit_writes
from tests.support.stores import small_store, write

VALUES = {
    "integers": [1, -(2**62), None, 7],
    "floats": [0.1, 1e16, math.inf, 1e-7, None],
    "mixed": [1, 1.0, 0.5, None],
    "booleans": [True, None, False],
    "texts": ['say "hi", \\ é\n', "=SUM(A1)", "", None],
    "objects": [{1, 2}, {"a": [1]}, "x", None],
}


def database_of(folder, writes, ledger=None):
    store = small_store(folder, block_rows=1000)
    commit_writes(store, writes, ledger)
    return Database(store)


class Listed:
    """The same answer with every column a list, which the writers take a value at a time."""

    def __init__(self, stream):
        self.columns, self.nodes, self._stream = stream.columns, stream.nodes, stream

    def batches(self):
        return (Rows.of([row], row) for row in self._stream)


@pytest.mark.parametrize("text", ["SELECT x FROM log", "SELECT x, x['a'] AS own FROM log PER KEY"])
@pytest.mark.parametrize("kind", VALUES)
def test_every_format_of_arrow_columns_says_what_the_rows_do(tmp_path, kind, text):
    values = enumerate(VALUES[kind] * 3)
    database = database_of(tmp_path, [write(at * 10**17 - 10**18, v, "ab"[at % 2], f"k{at % 3}") for at, v in values])
    result = database.query(text)
    assert next(iter(result))["time"] == format_time(-(10**18))
    assert b"".join(jsonl_chunks(database.stream(text))) == b"".join(encode(row) + b"\n" for row in result)
    assert b"".join(csv_chunks(database.stream(text))) == b"".join(csv_chunks(Listed(database.stream(text))))
    stream = database.stream(text)
    columns, nodes, listed = stream.columns, stream.nodes, Rows.of(result.rows(), result.rows()[0])
    assert result.to_arrow() == pa.table(to_batch(list(listed.cells.values()), columns))
    wide = to_batch(wide_cells(listed, columns, nodes), wide_columns(columns, nodes))
    assert result.to_arrow(layout="wide") == pa.table(wide)


def test_a_summarys_durations_may_be_fractions_or_null_in_every_format(tmp_path):
    database = database_of(tmp_path, [write(time, value, "a") for time, value in [(1, 1), (2, 0), (5, 1), (7, 0)]])
    names = ["duration_ns_min", "duration_ns_max", "duration_ns_mean", "duration_ns_p50", "matched_ns"]
    for lasting, figures in (("1ns", [1, 2, 1.5, 1, 3]), ("1s", [None, None, None, None, 0])):
        text = f"SELECT x FROM log WHEN MAX(x) = 1 EPISODES LASTING {lasting} SUMMARY PERCENTILES 50"
        result, texts = database.query(text), ["" if figure is None else str(figure) for figure in figures]
        table = result.to_arrow().select(names)
        assert table.to_pylist() == [dict(zip(names, figures, strict=True))]
        assert table.schema.types == [pa.int64(), pa.int64(), pa.float64(), pa.int64(), pa.int64()]
        assert b"".join(csv_chunks(database.stream(text))).decode().endswith(",".join(texts) + "\r\n")
        assert "".join(f"<td>{each}</td>" for each in texts) in result._repr_html_()


def test_the_wide_layout_and_the_data_frames_have_a_column_a_node(tmp_path):
    large = 2**60 + 1
    result = database_of(tmp_path, [write(1, large, "a"), write(2, 5, "b")]).query("SELECT x, MIN(x) AS low FROM log")
    wanted = {"x[a]": [large, large], "x[b]": [None, 5], "low": [large, 5]}
    assert result.to_arrow(layout="wide").drop("time").to_pydict() == wanted
    assert result.to_polars().drop("time").to_dict(as_series=False) == wanted
    assert result.to_pandas().drop(columns="time").to_dict("list") == wanted
    assert result.to_pandas()["time"][1].value == 2
    assert result.to_polars("nested").columns == ["time", "x", "low"]
    with pytest.raises(ValueError, match='"nested" or "wide"'):
        result.to_arrow("long")


def test_a_result_with_no_rows_keeps_its_columns(tmp_path):
    result = database_of(tmp_path, [write(1, 1)]).query("SELECT x FROM log WHEN MAX(x) > 1")
    assert (list(result), list(result.to_pandas().columns)) == ([], ["time", "x[a]"])
    assert "0 of 1 cuts match" in result._repr_html_()


def test_a_notebook_gets_the_first_rows_as_text_and_any_warnings(tmp_path):
    writes = [write(time, "<script>", "<b>") for time in range(30)]
    page = (
        database_of(tmp_path, writes, Ledger(gaps=(Gap("overflow", 3, 4, "<b>"),)))
        .query("SELECT x FROM log")
        ._repr_html_()
    )
    assert page.count("<td>&lt;script&gt;</td>") == 20
    assert "<script>" not in page and "<b>" not in page
    assert "Incomplete" in page and "dropped events" in page and "first 20 rows" in page


def test_gaps_are_data_from_a_store_and_from_a_server(servers_allowed, tmp_path):
    database = database_of(
        tmp_path, [write(time, 1) for time in (1, 10, 30)], Ledger(gaps=(Gap("overflow", 20, 25, "a"),))
    )
    assert database.query("SELECT x FROM log AT NODES a ON TIME 5").gaps == []
    compact(database.store, keep_from=10)
    with Serving(tmp_path) as server:
        for result in (each.query("SELECT x FROM log") for each in (database, retroscope.open(server.url))):
            assert [(gap.node, gap.cause, gap.start, gap.end) for gap in result.gaps] == [
                (None, "retention", None, format_time(9)),
                ("a", "overflow", format_time(20), format_time(25)),
            ]
            assert [gap.description for gap in result.gaps] == result.warnings
            assert result.to_arrow(layout="wide")["x[a]"].to_pylist() == [1, 1]


def test_texts_with_unicode_line_ends_come_whole_from_a_server(servers_allowed, tmp_path):
    text = "one\u2028two\x85three\r"
    database_of(tmp_path, [write(1, text)])
    with Serving(tmp_path) as server, retroscope.open(server.url).watch("SELECT x FROM log ON TIME 0 TO 1") as watch:
        assert [row["x"] for update in watch for row in update.rows] == [{"a": text}]
        assert [row["x"] for row in retroscope.open(server.url).query("SELECT x FROM log")] == [{"a": text}]


@pytest.mark.parametrize("value", ["x" * 200_000, {"text": "x" * 200_000}], ids=["text", "record"])
@pytest.mark.parametrize("chunks", [jsonl_chunks, csv_chunks])
def test_a_long_value_that_stands_is_written_a_few_rows_at_a_time(tmp_path, chunks, value):
    database = database_of(tmp_path, [write(0, value, variable="y"), *(write(time, 1) for time in range(400))])
    sizes = list(map(len, chunks(database.stream("SELECT x, y FROM log"))))
    assert max(sizes) < sum(sizes) / 2
    assert sum(sizes) > 400 * 200_000
