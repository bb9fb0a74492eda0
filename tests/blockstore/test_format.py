"""Other programs can read and write a store by docs/store-format.md."""

import json
import re
import zlib
from pathlib import Path

import duckdb
import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retroscope.blockstore.block import Block, Part
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Feed, Gap, Ledger, Retirement, Run
from retroscope.blockstore.manifest import Manifest
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes
from tests.support.stored import commit_writes, stored_writes
from tests.support.stores import small_store, write

PAGE = (Path(__file__).parents[2] / "docs" / "store-format.md").read_text(encoding="utf-8")
COLUMNS = ["log", "variable", "time", "node", "key", "change", "bool", "int", "float", "text", "packed", "ttl", "run"]
T = 1_767_225_600_000_123_007


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection


def test_the_duckdb_example_sees_each_committed_write_once(tmp_path, monkeypatch, duck):
    def vr1(*times):
        return [(T + time, "n1", "setd", "vr1", None, time) for time in times]

    monkeypatch.chdir(tmp_path)
    store = small_store("S")
    commit_writes(store, [*vr1(0, 1, 2), (T, "n1", "setd", "other", None, 9)])
    compact(store, keep_from=T + 2)
    commit_writes(store, vr1(2, 3))
    store.write_blocks({Series("setd", "vr1"): make_writes(time=[T + 4], node=["n1"], int=[4])})
    rows = pa.table(duck.sql(example("sql")))
    assert rows["time"].cast(pa.int64()).to_pylist() == [T + 1, T + 2, T + 3]
    assert rows.drop_columns("time").to_pydict() == {"node": ["n1"] * 3, "vr1": [1, 2, 3]}


@pytest.mark.parametrize("program", ["duckdb", "polars"])
def test_other_programs_read_every_column_exactly(tmp_path, duck, program):
    store = small_store(tmp_path, 100)
    values = [True, -(2**63), 2**63 - 1, 0.5, "é", {"b": {2, 1}, "a": b"\xff"}, None]
    writes = [write(T + at, value) for at, value in enumerate(values)]
    commit_writes(store, [*writes, (*write(T + 7, 1, key="k", variable="y"), "remove")])
    path = str(tmp_path / store.snapshot().blocks[0].path)
    table = pa.table(duck.read_parquet(path)) if program == "duckdb" else pl.read_parquet(path).to_arrow()
    assert table.column_names == COLUMNS
    assert table["time"].cast(pa.int64()).to_pylist() == list(range(T, T + 8))
    rows = table.drop_columns("time").to_pylist()
    x = {"log": "log", "variable": "x", "node": "a"}
    assert [{name: cell for name, cell in row.items() if cell is not None} for row in rows] == [
        x | {"bool": True},
        x | {"int": -(2**63)},
        x | {"int": 2**63 - 1},
        x | {"float": 0.5},
        x | {"text": "é"},
        x | {"packed": b"\x82\xa1a\xc4\x01\xff\xa1b\xc7\x03\x01\x92\x01\x02"},
        x,
        x | {"variable": "y", "key": "k", "change": 2, "int": 1},
    ]


def test_a_store_written_by_duckdb_is_read_and_compacted(tmp_path, duck):
    manifest = json.loads(example("json"))
    (block,) = manifest["blocks"]
    first, last = block["first"], block["last"]
    for folder in ("blocks", "manifests"):
        (tmp_path / folder).mkdir()
    (tmp_path / "format.json").write_text('{"format": 1}')
    path = tmp_path / "blocks" / block["name"]
    duck.sql(f"""
        SELECT 'setd' AS log, 'vr1' AS variable, make_timestamp_ns(ns) AS time, 'n1' AS node, NULL::TEXT AS key,
            NULL::TINYINT AS change, NULL::BOOL AS bool, n::BIGINT AS int, NULL::DOUBLE AS float, NULL::TEXT AS text,
            NULL::BLOB AS packed
        FROM (VALUES ({first}, 1), ({first + 1}, 2), ({last}, 3)) AS given(ns, n)
    """).write_parquet(str(path))
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    block["footer"] = [footer, len(data) - footer, zlib.crc32(data[footer:])]
    block["parts"][0]["chunks"][0][-1] = [4, footer - 4, zlib.crc32(data[4:footer])]
    text = json.dumps(manifest).encode()
    (tmp_path / "manifests" / f"{first:019d}-0123456789ab-{zlib.crc32(text):08x}.json").write_bytes(text)

    store = Store.open(tmp_path)
    writes = [(time, "n1", "setd", "vr1", None, n) for n, time in enumerate([first, first + 1, last], 1)]
    assert stored_writes(store) == writes
    commit_writes(store, writes[1:])
    assert (compact(store).blocks_after, stored_writes(store)) == (1, writes)


def test_a_manifest_is_written_as_the_page_shows(tmp_path):
    shown = json.loads(example("json"))
    first, last = shown["blocks"][0]["first"], shown["blocks"][0]["last"]
    store = small_store(tmp_path)
    commit_writes(store, [(time, "n1", "setd", "vr1", None, n) for n, time in enumerate([first, first + 1, last], 1)])
    (path,) = (tmp_path / "manifests").iterdir()
    assert re.fullmatch(rf"\d{{19}}-[0-9a-f]{{12}}-{zlib.crc32(path.read_bytes()):08x}\.json", path.name)
    (block_path,) = (tmp_path / "blocks").iterdir()
    data = block_path.read_bytes()
    footer = len(data) - 8 - pq.read_metadata(block_path).serialized_size
    shown["blocks"][0] |= {"name": block_path.name, "footer": [footer, len(data) - footer, zlib.crc32(data[footer:])]}
    shown["blocks"][0]["parts"][0]["chunks"][0][-1] = [4, footer - 4, zlib.crc32(data[4:footer])]
    assert json.loads(path.read_bytes()) == shown


@pytest.mark.parametrize("struct", [Manifest, Block, Part, Ledger, Run, Feed, Gap, Retirement])
def test_every_stored_field_is_on_the_page(struct):
    assert [
        field.name for field in msgspec.structs.fields(struct) if not re.search(f'[`"]{field.name}[`"]', PAGE)
    ] == []
