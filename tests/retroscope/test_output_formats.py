"""JSON, CSV, Arrow and Parquet give back exactly what they were given, and a failed answer never looks whole."""

import csv
import io
import json
import math
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retroscope.api.database import Database
from retroscope.blockstore.store import Store
from retroscope.output.answer import batches
from retroscope.output.arrow import arrow_schema, to_batch
from retroscope.output.csv import csv_chunks
from retroscope.output.json import json_chunks, jsonl_chunks
from retroscope.output.parquet import parquet_chunks
from retroscope.rql.catalog import Type
from retroscope.rql.columns import Column
from retroscope.rql.errors import QueryError
from retroscope.rql.times import parse_time
from retroscope.workers.rows import Rows
from tests.support.stored import commit_writes
from tests.support.stores import write

T = "2026-01-01T00:00:00.000123007Z"
TIME = Column("time", "time")
VR1 = Column("vr1", "nodes", Type.INT, 2.0**63)


@dataclass
class Given:
    columns: list
    rows: list
    nodes: tuple = ("n1", "n2")
    cuts_examined: int = 80
    cuts_matched: int = 27
    complete: bool = True
    warnings: list = field(default_factory=list)
    stopped_early: bool = False

    def batches(self):
        rows = [row for row in self.rows if not isinstance(row, Exception)]
        for some in batches(rows, 1 + len(rows) // 4):
            yield Rows.of(some, (column.name for column in self.columns))
        if len(rows) < len(self.rows):
            raise self.rows[-1]


def written(chunks, answer):
    return b"".join(chunks(answer))


def until_failure(chunks, rows):
    data = b""
    with pytest.raises(QueryError):
        for chunk in chunks(Given([TIME, VR1], [*rows, QueryError("timed out")])):
            data += chunk
    return data


def strict_json(data):
    return json.loads(data, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def csv_rows(answer):
    return list(csv.reader(io.StringIO(written(csv_chunks, answer).decode(), newline="")))


@pytest.mark.parametrize("count", [0, 1, 3])
def test_json_is_the_rows_and_the_four_totals(count):
    rows = [{"time": T, "vr1": {"n1": 2**63 - 1 - at}} for at in range(count)]
    answer = Given([TIME, VR1], rows, complete=False, warnings=['n2 "went" silent'])
    assert strict_json(written(json_chunks, answer)) == {
        "rows": rows,
        "cuts_examined": 80,
        "cuts_matched": 27,
        "complete": False,
        "warnings": ['n2 "went" silent'],
    }
    assert [strict_json(line) for line in written(jsonl_chunks, answer).splitlines()] == rows


def test_an_open_episode_has_a_null_end_in_each_format(tmp_path):
    store = Store.open(tmp_path, create=True)
    commit_writes(store, [write(parse_time(T) - 2 + at, at) for at in (0, 1, 2, 3)])

    def answer():
        return Database(store).stream("SELECT 1 AS one FROM log WHEN MAX(x) IN {1, 3} EPISODES")

    assert [strict_json(line)["end"] for line in written(jsonl_chunks, answer()).splitlines()] == [T, None]
    assert [row[1] for row in csv_rows(answer())] == ["end", T, ""]
    table = pq.read_table(io.BytesIO(written(parquet_chunks, answer())))
    assert table["end"].cast(pa.int64()).to_pylist() == [parse_time(T), None]


def test_floats_that_json_lacks_are_spelled_and_not_null():
    row = {"x": [math.inf, -math.inf, math.nan, None, {"y": math.inf}, 0.1]}
    found = strict_json(written(jsonl_chunks, Given([Column(name, "value") for name in row], [row])))
    assert found == {"x": ["Infinity", "-Infinity", "NaN", None, {"y": "Infinity"}, 0.1]}


@pytest.mark.parametrize("rows", [[], [{"time": T, "vr1": {"n1": 1}}]])
def test_a_failed_answer_cannot_be_parsed_as_json_or_parquet(rows):
    with pytest.raises(json.JSONDecodeError):
        json.loads(until_failure(json_chunks, rows))
    with pytest.raises(pa.ArrowInvalid):
        pq.read_table(io.BytesIO(until_failure(parquet_chunks, rows * 70_000)))


def test_a_csv_header_alone_means_an_empty_answer():
    assert csv_rows(Given([TIME, VR1], [])) == [["time", "vr1[n1]", "vr1[n2]"]]
    assert until_failure(csv_chunks, []) == b""


def test_csv_has_a_column_a_node():
    columns = [TIME, VR1, Column("held", "keys"), Column("x", "value")]
    rows = [
        {"time": T, "vr1": {"n2": -5}, "held": {"n1": {"/a": 1}}, "x": True},
        {"time": T, "vr1": {}, "held": {}, "x": -0.5},
        {"time": T, "vr1": {}, "held": {}, "x": 'a,"b"\nc'},
    ]
    assert csv_rows(Given(columns, rows)) == [
        ["time", "vr1[n1]", "vr1[n2]", "held[n1]", "held[n2]", "x"],
        [T, "", "-5", '{"/a":1}', "", "true"],
        [T, "", "", "", "", "-0.5"],
        [T, "", "", "", "", 'a,"b"\nc'],
    ]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", " =1", "\t1", "\r1", "'quoted", "＝1"])
def test_text_stays_text_in_a_spreadsheet(text):
    assert csv_rows(Given([Column(text, "value")], [{text: text}])) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["a;=1+1", "a\t=1+1"])
def test_a_spreadsheets_other_separators_are_quoted(text):
    assert written(csv_chunks, Given([Column("x", "value")], [{"x": text}])).decode() == f'x\r\n"{text}"\r\n'


@pytest.mark.parametrize(
    ("types", "magnitude", "values", "arrow_type", "stored"),
    [
        (Type.BOOL, 0, [True, None], pa.bool_(), None),
        (Type.INT, 2.0**62, [2**62 - 1, None], pa.int64(), None),
        (Type.INT, 2.0**65, [2**64 + 1], pa.string(), ["18446744073709551617"]),
        (Type.FLOAT, 1e300, [math.inf, 0.1], pa.float64(), None),
        (Type.TEXT, 0, ["é", ""], pa.string(), None),
        (Type.INT | Type.FLOAT, 10, [1, 0.5], pa.float64(), None),
        (Type.INT | Type.FLOAT, 2.0**60, [2**53 + 1, 0.5], pa.string(), ["9007199254740993", "0.5"]),
        (Type.INT | Type.TEXT, 1, [1, "1", None], pa.string(), ["1", '"1"', None]),
        (Type.OTHER, 0, [[1, 2], {"a": None}], pa.string(), ["[1,2]", '{"a":null}']),
    ],
)
def test_arrow_holds_each_value_exactly(types, magnitude, values, arrow_type, stored):
    batch = to_batch([values], [Column("x", "value", types, magnitude)])
    assert batch.schema.field("x").type == arrow_type
    assert batch["x"].to_pylist() == (stored or values)
    assert batch.schema.field("x").metadata == ({b"encoding": b"json"} if stored else None)


def test_arrow_keeps_nanoseconds_and_nests_nodes_and_keys():
    columns = [Column("start", "time"), Column("end", "time"), VR1, Column("held", "keys", Type.OTHER)]
    batch = to_batch([[T], [None], [{"n1": 2**63 - 1}], [{"n2": {"/a": [1]}}]], columns)
    assert batch.schema == arrow_schema(columns) == to_batch([[]] * 4, columns).schema
    assert batch["start"].cast(pa.int64()).to_pylist() == [parse_time(T)]
    assert batch.select(["end", "vr1", "held"]).to_pylist() == [
        {"end": None, "vr1": [("n1", 2**63 - 1)], "held": [("n2", [("/a", "[1]")])]}
    ]


@pytest.mark.parametrize("count", [0, 70_000])
def test_parquet_opens_in_duckdb_and_carries_the_totals(tmp_path, count):
    rows = [{"time": T, "vr1": {"n1": at}} for at in range(count)]
    path = tmp_path / "rows.parquet"
    path.write_bytes(written(parquet_chunks, Given([TIME, VR1], rows, complete=False, warnings=["lost"])))
    found = duckdb.execute("SELECT count(*), coalesce(sum(vr1['n1']), 0) FROM read_parquet(?)", [str(path)]).fetchone()
    assert found == (count, sum(range(count)))
    totals = json.loads(pq.read_metadata(path).metadata[b"retroscope"])
    assert totals == {"cuts_examined": 80, "cuts_matched": 27, "complete": False, "warnings": ["lost"]}


def test_a_batch_of_heavy_rows_is_short():
    heavy = {"held": {"n1": dict.fromkeys(map(str, range(50_000)), 1)}}
    assert [len(batch) for batch in batches([heavy] * 7, 1000)] == [3, 3, 1]
    assert [len(batch) for batch in batches([{"x": 1}] * 5, 2)] == [2, 2, 1]
