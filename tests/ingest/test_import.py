"""What an import does whatever the format: one commit, the ledger, the reports."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path
from random import Random

import pyarrow as pa
import pytest

from retroscope.blockstore.ledger import Run, Span
from retroscope.blockstore.store import Store
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.importer import Imported, import_files
from tests.support.importing import T0, Importer, jsonl
from tests.support.stored import stored_writes

ROWS = jsonl(
    {"time": T0 + 5, "node": "b", "x": 2, "y": "up"},
    {"time": T0, "node": "a", "x": 1},
    {"time": T0 + 9, "node": "a"},
)


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def test_a_file_becomes_a_log_of_its_name(importer):
    report = importer.run("shop.jsonl", ROWS, time_unit="ns")
    roles = "time from 'time', node from 'node', no key field"
    assert report == Imported(importer.folder / "shop.jsonl", "shop", 3, 3, ("a", "b"), ("x", "y"), roles=roles)
    assert stored_writes(importer.store) == [
        (T0, "a", "shop", "x", None, 1),
        (T0 + 5, "b", "shop", "x", None, 2),
        (T0 + 5, "b", "shop", "y", None, "up"),
    ]


def test_each_node_has_a_closed_run_from_its_first_row_to_its_last(importer):
    importer.run("shop.jsonl", ROWS)
    assert sorted(importer.store.snapshot().ledger.runs.values(), key=lambda run: run.node) == [
        Run("a", T0, (Span(0, 0, T0, T0 + 9),), frozenset({"shop"}), closed=True),
        Run("b", T0 + 5, (Span(0, 0, T0 + 5, T0 + 5),), frozenset({"shop"}), closed=True),
    ]


def test_importing_again_changes_nothing(importer):
    importer.run("shop.jsonl", ROWS)
    before = sorted(importer.folder.glob("store/**/*"))
    assert importer.run("shop.jsonl", ROWS).already_there
    assert importer.run("copy.jsonl", ROWS, log="shop").already_there
    assert sorted(importer.folder.glob("store/**/*")) == before


def test_a_file_given_twice_is_read_once(importer):
    path = importer.file("shop.jsonl", ROWS)
    assert [report.already_there for report in import_files(importer.store, [path, path])] == [False, True]
    assert len(stored_writes(importer.store)) == 3


@pytest.mark.parametrize("options", [{"log": "other"}, {"variables": {"z": "x"}}])
def test_other_options_make_another_import(importer, options):
    importer.run("shop.jsonl", ROWS)
    assert not importer.run("shop.jsonl", ROWS, **options).already_there
    assert len(stored_writes(importer.store)) > 3


def test_a_file_that_grew_adds_its_new_rows_and_notes_the_overlap(importer):
    importer.run("shop.jsonl", ROWS)
    report = importer.run("shop.jsonl", ROWS + jsonl({"time": T0 + 10, "node": "a", "x": 3}))
    assert [write[-1] for write in stored_writes(importer.store)] == [1, 2, "up", 3]
    assert "already has rows" in report.notes[-1]


def test_one_bad_file_stores_nothing_of_any(importer):
    paths = [importer.file("a.jsonl", ROWS), importer.file("b.jsonl", ROWS + "}")]
    with pytest.raises(BadInput, match=r"b\.jsonl, line 4"):
        import_files(importer.store, paths)
    assert not (importer.folder / "store").exists()


@pytest.fixture
def shuffled(importer, monkeypatch):
    """A file that is out of order, and takes several rounds of sorting and many blocks."""
    monkeypatch.setattr("retroscope.ingest.formats.from_jsonl.BATCH_CHARACTERS", 3000)
    monkeypatch.setattr("retroscope.ingest.formats.sorting.POOL_BYTES", 6000)
    monkeypatch.setattr("retroscope.ingest.formats.sorting._PAGES_IN_POOL", 6)
    importer.store.block_rows = 200
    times = Random(0).sample(range(3000), 3000)
    return importer.file("t.jsonl", jsonl(*({"time": T0 + at // 3, "node": at % 3, "x": at} for at in times)))


def test_rows_in_any_order_make_one_commit_of_blocks_that_do_not_overlap(importer, shuffled):
    import_files(importer.store, [shuffled])
    snapshot = importer.store.snapshot()
    assert [write[-1] for write in stored_writes(importer.store)] == list(range(3000))
    assert (len(snapshot.manifests), len(snapshot.blocks) > 8) == (1, True)
    assert all(one.last < other.first for one, other in itertools.pairwise(snapshot.blocks))


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, OSError])
@pytest.mark.parametrize(("folder", "count"), [("blocks", 5), ("manifests", 1)])
@pytest.mark.parametrize("is_written", [False, True])
def test_a_failure_leaves_all_or_no_block(importer, shuffled, monkeypatch, error, folder, count, is_written):
    publish, counter = importer.store.files.publish, itertools.count(1)

    def failing(name, data):
        fails = name.startswith(folder) and next(counter) == count
        if is_written or not fails:
            publish(name, data)
        if fails:
            raise error

    monkeypatch.setattr(importer.store.files, "publish", failing)
    with pytest.raises(error):
        import_files(importer.store, [shuffled])
    if folder == "manifests" and is_written:
        assert len(stored_writes(importer.store)) == 3000
    else:
        assert importer.store.files.names("blocks") == importer.store.files.names("manifests") == []


SIGNALLED = """
import os, sys
from retroscope.blockstore.store import Store
from retroscope.cli.app import main
Store.publish = lambda *_: os.kill(os.getpid(), int(sys.argv[1])) or input()
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize(("number", "blocks"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_a_signal_before_the_commit_leaves_nothing_to_read(importer, number, blocks):
    path, folder = importer.file("t.jsonl", ROWS), importer.folder / "store"
    command = [sys.executable, "-c", SIGNALLED, str(int(number)), "import", path, "--store", folder]
    assert subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode in (130, -signal.SIGKILL)
    assert (len(importer.store.files.names("blocks")), stored_writes(Store.open(folder))) == (blocks, [])
    assert importer.run("t.jsonl", ROWS).events == 3


def test_a_temporary_file_that_cannot_be_written_is_not_blamed_on_the_input(importer, monkeypatch):
    monkeypatch.setattr("retroscope.ingest.formats.scratch._IN_MEMORY_BYTES", 1)
    monkeypatch.setattr("tempfile.tempdir", str(importer.folder / "absent"))
    assert importer.refusal("t.jsonl", ROWS).startswith("the import cannot use its temporary file: No such file")


def test_progress_rises_to_the_size_of_the_files(importer):
    many = jsonl(*({"time": T0 + at, "node": "a", "x": at} for at in range(10_000)))
    calls = []
    paths = [importer.file("a.jsonl", many), importer.file("b.jsonl", ROWS)]
    import_files(importer.store, paths, progress=lambda *call: calls.append(call))
    total = len(many) + len(ROWS)
    assert calls == sorted(calls)
    assert 0 < calls[0][0] < len(many)
    assert calls[-1] == (total, total)


@pytest.mark.parametrize("content", [ROWS, "\ufeff" + ROWS, f"time,node,x,y\n{T0},a,1,\n{T0 + 5},b,2,up\n"])
def test_the_content_tells_the_format_where_the_name_does_not(importer, content):
    assert importer.values("trace.log", content) == ["1", "2", "'up'"]


def test_any_text_is_a_name(importer):
    odd = "../\x00 é\n\x1b"
    importer.run("t.jsonl", jsonl({"time": T0, "node": odd, "key": odd, odd: odd}), log=odd)
    assert stored_writes(importer.store) == [(T0, odd, odd, odd, odd, odd)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_unit": "min"}, "'min' is not a time unit"),
        ({"log": ""}, "'' cannot name a log"),
        ({"log": "\udcff"}, "cannot name a log"),
        ({"variables": {"": "x"}}, "'' cannot name a variable"),
    ],
)
def test_bad_options(importer, options, message):
    assert message in importer.refusal("t.jsonl", ROWS, **options)


def test_paths_that_are_not_files(importer):
    for name, message in [("absent", "absent: No such file"), (".", "a folder"), (os.devnull, "not a regular file")]:
        with pytest.raises(BadInput, match=message):
            import_files(importer.store, [importer.folder / name])


def test_the_manuals_example(importer):
    page = (Path(__file__).parents[2] / "docs" / "import.md").read_text(encoding="utf-8")
    content = page.partition("```json\n")[2].partition("```")[0]
    assert importer.writes("raft.jsonl", content) == [
        (T0, "n1", "role", None, "leader"),
        (T0, "n1", "term", None, 3),
        (T0 + 250_000_000, "n2", "peers", None, ["n1", "n3"]),
        (T0 + 10**9, "n1", "role", None, None),
    ]


@pytest.mark.parametrize("name", ["t.jsonl", "t.csv", "t.parquet"])
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, name):
    samples = {
        "t.jsonl": '{"ts": 1767225600.5, "host": 1, "key": "k", "x": [1, {"a": null}], "y": "b"}\n' * 2,
        "t.csv": 'time,node,key,x,y\n2026-01-01 00:00:00+01:00,a,k,-1.5e3,"b"\n1767225600.5,a,,12,true\n',
        "t.parquet": pa.table({"time": [T0, T0], "node": ["a", "a"], "x": [[1], None], "y": [{"z": "b"}] * 2}),
    }
    sound = Importer(tmp_path).file(name, samples[name]).read_bytes()
    random = Random(0)
    outcomes = set()
    for attempt in range(150):
        importer = Importer(tmp_path / str(attempt))
        importer.folder.mkdir()
        damaged = bytearray(sound)
        damaged[random.randrange(len(sound))] = random.choice(b'\0\1\n\r "-.,;:09eE[]{}\\\xff')
        try:
            outcomes.add(importer.run(name, bytes(damaged)).already_there)
        except BadInput:
            outcomes.add("refused")
    assert outcomes == {False, "refused"}
