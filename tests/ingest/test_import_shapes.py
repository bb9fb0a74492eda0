"""JSON in other shapes than one object a line, our own output, and what a dry run shows."""

import json

import pytest

from retroscope.ingest.formats.importer import import_files
from tests.support.command_line import run
from tests.support.importing import T0, Importer, jsonl, stored_gaps
from tests.support.stored import commit_writes, stored_writes

NOON = "2026-01-01T12:00:00.000000001Z"
NOON_NS = T0 + 12 * 3600 * 10**9 + 1
ROWS = [{"time": T0 + at, "node": "a", "x": value} for at, value in enumerate([1, '],{"\n', [{"y": 2.5}]])]


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


@pytest.mark.parametrize("chunk", [1, 7, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [json.dumps(ROWS), json.dumps(ROWS, indent=2), "\n".join(json.dumps(row, indent=1) for row in ROWS)],
    ids=["array", "indented array", "indented objects"],
)
def test_json_that_spans_lines(importer, monkeypatch, content, chunk):
    monkeypatch.setattr("retroscope.ingest.formats.json_objects.BATCH_CHARACTERS", chunk)
    assert importer.values("l.txt", content) == [repr(row["x"]) for row in ROWS]
    assert not stored_gaps(importer.store)


@pytest.mark.parametrize(("cut", "rows"), [(1, 3), (5, 2)])
def test_an_array_that_is_cut_short_leaves_a_gap(importer, cut, rows):
    assert importer.run("l.json", json.dumps(ROWS)[:-cut]).rows == rows
    assert [gap.cause for gap in stored_gaps(importer.store)] == ["skipped"]


def test_a_bad_item_is_named_by_its_line(importer):
    assert "l.json, line 7: " in importer.refusal("l.json", json.dumps(ROWS, indent=1).replace(f"{T0 + 1}", "oops"))


def docker(printed, stream="stdout", *, is_whole=True):
    return jsonl({"log": printed + "\n" * is_whole, "stream": stream, "time": NOON})


def cri(printed, stream="stdout", *, is_whole=True):
    return f"{NOON} {stream} {'F' if is_whole else 'P'} {printed}\n"


@pytest.mark.parametrize("runtime", [docker, cri])
class TestContainers:
    @pytest.mark.parametrize("options", [{}, {"node": "log.node", "variables": {"x": "log.x"}}])
    def test_parts_are_joined_by_stream(self, importer, runtime, options):
        content = runtime('{"node": "a", ', is_whole=False) + runtime('{"node": "b", "x": 2}', "stderr")
        writes = importer.writes("0.log", content + runtime('"x": 1}'), **options)
        assert writes == [(NOON_NS, "a", "x", None, 1), (NOON_NS, "b", "x", None, 2)]

    def test_a_time_that_was_printed_comes_first(self, importer, runtime):
        writes = importer.writes("0.log", runtime('{"ts": 1767225600.000000007, "x": 1}'), node_name="a")
        assert writes == [(T0 + 7, "a", "x", None, 1)]

    @pytest.mark.parametrize("options", [{}, {"node": "log.node", "variables": {"x": "log.x"}}])
    def test_a_banner_is_no_gap_but_a_last_part_is(self, importer, runtime, options):
        content = runtime("starting") + runtime('{"node": "a", "x": 1}')
        assert importer.values("0.log", content, skip_bad_lines=True, **options) == ["1"]
        assert not stored_gaps(importer.store)
        importer.run("0.log", content + runtime('{"node": "a", "x"', is_whole=False), skip_bad_lines=True, **options)
        assert [gap.cause for gap in stored_gaps(importer.store)] == ["skipped"]


def otlp_logs(resource, *records):
    def pairs(values):
        return [{"key": key, "value": value} for key, value in values.items()]

    records = [record | {"attributes": pairs(record["attributes"])} for record in records]
    attributes = pairs({key: {"stringValue": value} for key, value in resource.items()})
    return jsonl({"resourceLogs": [{"resource": {"attributes": attributes}, "scopeLogs": [{"logRecords": records}]}]})


@pytest.mark.parametrize(
    ("resource", "options", "node"),
    [
        ({"service.name": "db", "host.name": "h"}, {}, "db/h"),
        ({"host.name": "h"}, {}, "h"),
        ({"service.name": "db", "zone": "z"}, {"node": "zone"}, "z"),
        ({}, {"node_name": "n"}, "n"),
    ],
)
def test_otlp_logs(importer, resource, options, node):
    first = {"timeUnixNano": str(T0), "severityText": "INFO", "attributes": {"term": {"intValue": "2"}}}
    second = {"observedTimeUnixNano": T0 + 1, "body": {"stringValue": "up"}, "attributes": {"ok": {"boolValue": False}}}
    content = otlp_logs(resource, first, second)
    assert importer.writes("l.json", content + content[:50], **options) == [
        (T0, node, "severity", None, "INFO"),
        (T0, node, "term", None, 2),
        (T0 + 1, node, "body", None, "up"),
        (T0 + 1, node, "ok", None, False),
    ]
    assert [gap.cause for gap in stored_gaps(importer.store)] == ["skipped"]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
class TestOurOwnOutput:
    def printed(self, folder, form, writes, query):
        (folder := folder / "source").mkdir()
        commit_writes(Importer(folder).store, writes)
        return run("query", "--store", folder / "store", "--format", form, query).data

    def test_the_writes_come_back(self, importer, form):
        values = [1, "=SUM(1)", None, "3.10", 2.5, True, 'a,"b"\n', [1, 2], "007", 1]
        writes = [(T0 + at, "n[1]" if at % 3 else "b", "l", "x", None, value) for at, value in enumerate(values)]
        writes.insert(0, (T0, "b", "l", "node", None, "both at once"))
        content = self.printed(importer.folder, form, writes, "SELECT x, node, COUNT(x) AS n FROM l")
        assert "columns that belong to no node were skipped: 'n'" in importer.run(f"l.{form}", content).notes
        assert repr(stored_writes(importer.store)) == repr(writes)

    @pytest.mark.parametrize(("clause", "options"), [("PER KEY", {}), ("", {"key": "key"})])
    def test_keys_come_back(self, importer, form, clause, options):
        steps = [("a", "k1", 1), ("b", "k1", 2), ("a", "k2", 3), ("a", "k1", None)]
        writes = [(T0 + at, node, "l", "x", key, value) for at, (node, key, value) in enumerate(steps)]
        content = self.printed(importer.folder, form, writes, f"SELECT x FROM l {clause}")
        if options:
            assert "Give --key key if they are keys, or --no-key" in importer.refusal(f"l.{form}", content)
        importer.run(f"l.{form}", content, **options)
        again = run("query", "--store", importer.folder / "store", "--format", form, f"SELECT x FROM l {clause}")
        assert again.data == content


def test_a_log_with_an_object_is_not_our_output(importer):
    content = json.dumps({"time": NOON, "msg": "up", "source": {"line": 7}}, separators=(",", ":"))
    assert "found no field called node" in importer.refusal("l.jsonl", content)


@pytest.mark.parametrize("line", ["2026-01-01 00:00:00 a up", "2026-01-01 00:00:00,120 | a", "[INFO] up", "{main} up"])
def test_a_text_log_is_told_of_regex(importer, line):
    assert "--regex" in importer.refusal("l.log", f"{line}\n{line}\n")


def test_an_empty_part_of_a_rotated_file(importer):
    paths = [importer.file("l.log", ""), importer.file("l.log.1", jsonl(*ROWS))]
    assert [report.rows for report in import_files(importer.store, paths)] == [0, 3]
    assert all(report.already_there for report in import_files(importer.store, paths))


@pytest.mark.parametrize("names_store", [True, False])
def test_a_dry_run_shows_the_first_writes_and_stores_nothing(importer, names_store):
    rows = "".join(f"{T0 + at},a,k,{at},007,{at % 2 == 0}\n" for at in range(50))
    path, store = importer.file("l.csv", f"time,node,key,n,id,ok\n{rows}"), importer.folder / "store"
    ran = run("import", path, "--dry-run", *["--store", store] * names_store)
    shown = ran.out.partition("The first writes would be:\n")[2].splitlines()
    assert shown[:3] == [
        f'  2026-01-01T00:00:00.000000000Z  l.{name}[a] (key "k") = {value}'
        for name, value in [("id", '"007"'), ("n", "0"), ("ok", "true")]
    ]
    assert (ran.status, len(shown), store.exists()) == (0, 20, False)
