"""Files as they lie on a server: one for each node, rotated, compressed, or sent through a pipe."""

import bz2
import gzip
import io
import itertools
import lzma
import os
import threading
from pathlib import Path

import pyarrow as pa
import pytest

from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from retroscope.ingest.formats.names import name_files
from tests.support.importing import T0, Importer, jsonl
from tests.support.stored import stored_writes

SECOND = 10**9


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def terms(*seconds, **fields):
    return jsonl(*({"time": T0 + at * SECOND, "term": at} | fields for at in seconds))


def runs(store):
    found = store.snapshot().ledger.runs.values()
    return sorted((run.node, (run.started - T0) // SECOND, (run.last_seen - T0) // SECOND) for run in found)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("l.jsonl", jsonl({"ts": T0, "host": "h"}), {}),
        ("l.csv", f"a title\ntime,host\n{T0},h\n", {}),
        ("l.parquet", pa.table({"time": [T0], "host": ["h"]}), {}),
        ("l.log", f"{T0} h\n", {"patterns": [r"(?P<time>\d+) (?P<host>\w)"]}),
    ],
)
@pytest.mark.parametrize(("given", "node"), [({"node_name": "a"}, "a"), ({"node_from_file": True}, "l")])
def test_rows_without_a_node(importer, name, content, options, given, node):
    assert importer.writes(name, content, **options, **given) == [(T0, node, "host", None, "h")]


def test_a_file_without_a_node_is_told_the_options(importer):
    assert "--node-name NAME or --node-from-file" in importer.refusal("l.jsonl", terms(0))


def test_equal_files_of_two_nodes_both_count(importer):
    paths = [importer.file(name, terms(0)) for name in ("a.jsonl", "b.jsonl")]
    import_files(importer.store, paths, ImportOptions(log="l", node_from_file=True))
    assert runs(importer.store) == [("a", 0, 0), ("b", 0, 0)]


@pytest.mark.parametrize(
    "oldest_first",
    [
        "app.log.10.gz app.log.2.zst app.log.1 app.log",
        "app.log-20260313.gz app.log-20260314 app.log",
        "app.log.2026-03-14-09 app.log.2026-03-14-10",
        "app.log.20260314-093000.gz app.log",
        "app.log.2026-03-14T09-30-00 app.log",
        "app-2026-03-14T09-30-00.000.log.gz app.log",
        "app-2026-03-14_093000.log app-2026-03-15_000000.log",
        "app-2026-03-14-2.log.gz app-2026-03-14-10.log.gz",
        "app.2.jsonl app.1.jsonl",
        "app.2.gz app.1 app",
        "app-20260314 app",
        "app.log-1773480600 app.log",
    ],
)
def test_the_names_of_rotated_files(oldest_first):
    names = name_files([Path(name) for name in oldest_first.split()])
    assert {(name.log, name.node, name.family) for name in names} == {("app", "app", names[0].family)}
    assert all(older.age < newer.age for older, newer in itertools.pairwise(names))


@pytest.mark.parametrize(
    ("paths", "nodes"),
    [
        ("zk-1.log zk-2.log zk-2.log.1", "zk-1 zk-2 zk-2"),
        ("node.1.log node.2.log node.2.log.1.gz", "node.1 node.2 node.2"),
        ("node.1 node.2", "node.1 node.2"),
        ("10.0.0.1.log 10.0.0.2.log", "10.0.0.1 10.0.0.2"),
        ("t/n1/logs/etcd.log t/n2/logs/etcd.log t/n2/logs/etcd.log.1", "n1 n2 n2"),
        ("n1/a.log n1/b.log n2/a.log", "n1/a n1/b n2/a"),
        ("x/a.log y/b.log", "a b"),
        ("sales-2026-01-01.csv", "sales-2026-01-01"),
    ],
)
def test_the_nodes_of_files(paths, nodes):
    assert [name.node for name in name_files([Path(path) for path in paths.split()], by_node=True)] == nodes.split()


def test_rotated_files_are_one_log_and_one_run(importer):
    old = importer.file("l.log.2.gz", gzip.compress(terms(0, 1, node="a").encode()))
    paths = [importer.file("l.log", terms(8, 9, node="a")), old, importer.file("l.log.1", terms(4, node="a"))]
    assert {report.log for report in import_files(importer.store, paths)} == {"l"}
    assert runs(importer.store) == [("a", 0, 9)]
    assert all(report.already_there for report in import_files(importer.store, paths))


def test_files_of_other_names_are_other_runs(importer):
    paths = [importer.file("x.jsonl", terms(0, 1, node="a")), importer.file("y.jsonl", terms(8, node="a"))]
    import_files(importer.store, paths, ImportOptions(log="l"))
    assert runs(importer.store) == [("a", 0, 1), ("a", 8, 8)]


def test_a_new_part_joins_one_that_is_stored(importer):
    importer.run("l.log", terms(0, 1, node="a"))
    paths = [importer.file("l.log.1", terms(0, 1, node="a")), importer.file("l.log", terms(8, node="a"))]
    import_files(importer.store, paths)
    assert ("a", 0, 8) in runs(importer.store)


def test_the_higher_number_is_older_where_times_tie(importer):
    names = {"l.log": 3, "l.log.10": 1, "l.log.2": 2}
    import_files(importer.store, [importer.file(name, terms(0, node="a", term=term)) for name, term in names.items()])
    assert [write[-1] for write in stored_writes(importer.store)] == [1, 2, 3]


@pytest.mark.parametrize("codec", ["gzip", "zstd", "bz2", "lz4"])
def test_compressed_files(importer, codec):
    parts = [f"time,node,term\n{T0},a,1\n", "".join(f"{T0 + at},a,2\n" for at in range(1, 5000))]
    compress = bz2.compress if codec == "bz2" else pa.Codec(codec).compress
    content = b"".join(compress(part.encode()) for part in parts)
    assert f"is not whole {codec}" in importer.refusal("cut.csv", content[:-9])
    assert importer.values("l.csv.zst", content) == ["1"] + ["2"] * 4999
    assert importer.run("l.csv", "".join(parts)).already_there


def test_standard_input(importer, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(terms(0, 1, node="a").encode()))))
    (report,) = import_files(importer.store, ["-"])
    assert (report.log, report.rows) == ("stdin", 2)
    with pytest.raises(BadInput, match="a pipe has no name"):
        import_files(importer.store, ["-"], ImportOptions(node_from_file=True))


def test_a_named_pipe(importer):
    os.mkfifo(pipe := importer.folder / "l.jsonl")
    writer = threading.Thread(target=pipe.write_text, args=[terms(0, 1, node="a")], daemon=True)
    writer.start()
    (report,) = import_files(importer.store, [pipe])
    assert (report.log, report.rows) == ("l", 2)


def test_a_field_need_be_in_only_one_part(importer):
    paths = [importer.file("l.log.1", terms(0, node="a")), importer.file("l.log", terms(1, node="a", role="x"))]
    with pytest.raises(BadInput, match="found no field 'rule' for --var"):
        import_files(importer.store, paths, ImportOptions(variables={"role": "role", "rule": "rule"}))
    assert [
        report.events for report in import_files(importer.store, paths, ImportOptions(variables={"r": "role"}))
    ] == [0, 1]


def test_joined_csv_files(importer):
    assert importer.values("l.csv", f"time,node,x\n{T0},a,1\ntime,node,x\n{T0},a,2\n") == ["1", "2"]


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
@pytest.mark.parametrize("suffix", ["", ".gz", ".xz"])
def test_an_archive_is_known_by_its_bytes_and_may_be_empty(tmp_path, compress, suffix):
    importer = Importer(tmp_path)
    files = {"a.log": f"{T0 + 1} x=2\n", f"a.log.1{suffix}": compress(b"%d x=1\n" % T0), "a.log.2": compress(b"")}
    options = ImportOptions(patterns=[r"^(?P<time>\d+) x=(?P<x>\d+)"], node_name="n1")
    import_files(importer.store, [importer.file(*file) for file in files.items()], options)
    assert [(write[2], write[-1]) for write in stored_writes(importer.store)] == [("a", 1), ("a", 2)]


def test_an_xz_file_that_is_cut_short_is_refused(tmp_path):
    packed = lzma.compress(b"time,node,x\n%d,a,1\n" % T0)
    assert "the file is not whole xz" in Importer(tmp_path).refusal("a.csv.xz", packed[:-10])


@pytest.mark.parametrize(
    ("name", "part", "options"),
    [
        ("a.csv", "time,x\n{},{}\n", {}),
        ("a.jsonl", '{{"time": {}, "x": {}}}\n', {}),
        ("a.log", "{} x={}\n", {"patterns": [r"^(?P<time>\d+) x=(?P<x>\d+)"]}),
    ],
)
def test_joined_files_have_a_byte_order_mark_each(tmp_path, name, part, options):
    joined = "".join("\ufeff" + part.format(T0 + x, x) for x in (1, 2)) + "\ufeff"
    importer = Importer(tmp_path)
    assert importer.values(name, joined, node_name="a", **options) == ["1", "2"]
    assert importer.store.snapshot().ledger.gaps == ()


@pytest.mark.parametrize("header", ["time,y,x", "time,x,z"])
def test_a_second_header_with_other_columns_is_not_skipped(tmp_path, header):
    joined = f"time,x,y\n{T0},1,2\n{header}\n{T0 + 1},2,1\n"
    message = Importer(tmp_path).refusal("a.csv", joined, node_name="a", skip_bad_lines=True)
    assert message.startswith("a.csv, line 3: a header with other columns")
