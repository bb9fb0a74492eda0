"""Torn, padded and bad lines: what is read in spite of them, and the gap that they leave."""

import json

import pytest

from retroscope.blockstore.writes import EARLIEST
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.command_line import run
from tests.support.importing import T0, Importer, jsonl, stored_gaps

SECOND = 10**9
PATTERN = r"^(?P<time>\S+) (?P<node>\w) x=(?P<x>\S+) end"
FORMATS = {
    "l.jsonl": ("", '{{"time": "{}", "node": "{}", "x": {}}}\n', {}),
    "l.csv": ("time,node,x,note\n", '{},{},{},"é"\n', {"variables": {"x": "x"}}),
    "l.log": ("", "{} {} x={} end\n", {"patterns": [PATTERN]}),
}
each_format = pytest.mark.parametrize("name", FORMATS)


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def line(name, second, node="a", time=None):
    return FORMATS[name][1].format(time or T0 + second * SECOND, node, 10 + second).encode()


def values(importer, name, *parts, **options):
    header, _, usual = FORMATS[name]
    return list(map(int, importer.values(name, header.encode() + b"".join(parts), **usual, **options)))


def gaps(importer):
    return [(gap.start, gap.end, gap.node) for gap in stored_gaps(importer.store)]


def is_complete(importer, query):
    return json.loads(run("query", "--store", importer.folder / "store", "--format", "json", query).out)["complete"]


@each_format
def test_a_last_line_cut_anywhere_is_whole_or_a_gap(tmp_path, name):
    last = line(name, 2)
    for size in range(1, len(last)):
        (folder := tmp_path / str(size)).mkdir()
        found = values(importer := Importer(folder), name, line(name, 0), line(name, 1), last[:size])
        assert (found, gaps(importer)) in (([10, 11, 12], []), ([10, 11], [(T0 + SECOND, T0 + SECOND, None)])), size


def test_a_torn_line_spoils_only_answers_that_reach_it(importer):
    values(importer, "l.jsonl", line("l.jsonl", 0), line("l.jsonl", 5), b'{"time": 17')
    assert is_complete(importer, 'SELECT x FROM l ON TIME "2026-01-01T00:00:00Z" TO "2026-01-01T00:00:04Z"')
    checked = run("check", "--store", importer.folder / "store", "SELECT x FROM l WHEN MAX(x) > 99")
    assert checked.status == 3
    assert "import skipped lines of" in checked.out + checked.err


def test_a_file_that_is_one_torn_line_is_refused(importer):
    assert "l.jsonl, line 1" in importer.refusal("l.jsonl", '{"time": 17')


def test_a_last_value_that_may_be_cut_is_noted(importer):
    report = importer.run("l.csv", f"time,node,x\n{T0},a,1")
    assert any("line 2 has no line end" in note for note in report.notes)


@each_format
@pytest.mark.parametrize("size", [1, 5_000_000])
def test_nuls_at_the_start_hide_nothing(importer, name, size):
    header, _, options = FORMATS[name]
    assert importer.values(name + ".1", b"\0" * size + header.encode() + line(name, 0), **options) == ["10"]
    assert not gaps(importer)


@each_format
@pytest.mark.parametrize("kept", [0, 9])
def test_nuls_further_on_are_a_gap(importer, name, kept):
    assert values(importer, name, line(name, 0), line(name, 1)[:kept], b"\0" * 99, line(name, 2)) == [10, 12]
    assert gaps(importer) == [(T0, T0 + 2 * SECOND, None)]


def test_a_bad_byte_outside_the_groups_does_no_harm(importer):
    assert values(importer, "l.log", b"dump \xed\xff\n", line("l.log", 1).replace(b"end", b"end \xff")) == [11]
    assert not gaps(importer)


def bad_lines(name):
    good = line(name, 2, node="b")
    yield good.replace(b"12", b"1\xff")
    yield line(name, 2, node="b", time="noon")
    yield b"x" * 5_000_000 + b"\n"
    if name != "l.log":
        yield good[:9] + b"\n"
        yield good.replace(b"12", b'12,"x"y')


@pytest.mark.parametrize(("name", "number"), [(name, at) for name in FORMATS for at, _ in enumerate(bad_lines(name))])
def test_a_bad_line_is_refused_or_else_a_gap(importer, name, number):
    header, _, options = FORMATS[name]
    parts = line(name, 0), line(name, 1), list(bad_lines(name))[number], line(name, 3), line(name, 4)
    assert f"line {3 + bool(header)}: " in importer.refusal(name, header.encode() + b"".join(parts), **options)
    assert values(importer, name, *parts, skip_bad_lines=True) == [10, 11, 13, 14]
    assert gaps(importer) == [(T0 + SECOND, T0 + 4 * SECOND, None)]
    assert [each.node for each in importer.store.snapshot().ledger.runs.values()] == ["a"]
    assert not is_complete(importer, 'SELECT x FROM l AT LIVE NODES ON TIME "2026-01-01T00:00:03.5Z" TO "2026-01-02"')


def test_a_stack_trace_among_json_is_no_gap(importer):
    parts = line("l.jsonl", 0), b"panic: oops\n\ngoroutine 7 [running]:\n", line("l.jsonl", 1)
    assert "--skip-bad-lines" in importer.refusal("l.jsonl", b"".join(parts))
    assert values(importer, "l.jsonl", *parts, skip_bad_lines=True) == [10, 11]
    assert not gaps(importer)


@pytest.mark.parametrize(
    ("seconds", "start", "end"),
    [
        ([1, 2, None, 3, None, 4, 5], 2, 4),
        ([None, 1, 2], None, 1),
        ([3, 5, 4, None, 6, 9], 3, 7),
        ([3, 2, None], None, 3),
    ],
)
def test_the_gap_of_a_named_node(importer, seconds, start, end):
    content = "".join("{]\n" if at is None else jsonl({"time": T0 + at * SECOND, "x": at}) for at in seconds)
    importer.run("l.jsonl", content, node_name="a", skip_bad_lines=True)
    assert gaps(importer) == [(EARLIEST if start is None else T0 + start * SECOND, T0 + end * SECOND, "a")]


def test_many_bad_rows_in_one_line_of_an_array(importer):
    rows = [{"time": T0 + at if at % 3 else "noon", "node": "a", "x": at} for at in range(30)]
    assert importer.values("l.json", json.dumps(rows), skip_bad_lines=True) == [str(at) for at in range(30) if at % 3]
    assert len(gaps(importer)) == 1


def test_a_wrong_option_is_not_skipped(importer, monkeypatch):
    monkeypatch.setattr("retroscope.ingest.formats.rows._MOST_BAD_ROWS", 3)
    content = line("l.jsonl", 0) + line("l.jsonl", 0, time="noon") * 9
    assert "Most rows so far are bad" in importer.refusal("l.jsonl", content, skip_bad_lines=True)


def test_a_skipped_row_leaves_the_autumn_hour_in_order(importer):
    text = "".join(f"2026-10-25 02:{minute}:00 a\n" for minute in ("40", "05", "99", "50"))
    options = {"patterns": [r"(?P<time>.{19}) (?P<x>a)"], "zone": "Europe/Berlin", "node_name": "n"}
    times = [write[0] for write in importer.writes("l.log", text, skip_bad_lines=True, **options)]
    assert [(time - times[0]) // (60 * SECOND) for time in times] == [0, 25, 70]


@pytest.mark.parametrize(("last", "is_gap"), [(f"{T0} x=2\n", True), ("goodbye\n", False)])
def test_a_file_that_ends_within_a_record_of_two_lines(importer, last, is_gap):
    assert importer.values("l.log", f"{T0} x=1\na\n{last}", patterns=[r"(?P<time>\d+) x=(?P<x>\d)\n(?P<node>\w)"]) == [
        "1"
    ]
    assert bool(gaps(importer)) == is_gap


@each_format
def test_a_newest_part_that_is_one_torn_line(importer, name):
    header, _, options = FORMATS[name]
    contents = {f"{name}.1": line(name, 0) + line(name, 1), name: line(name, 2)[:9]}
    paths = [importer.file(part, header.encode() + content) for part, content in contents.items()]
    assert [report.rows for report in import_files(importer.store, paths, ImportOptions(**options))] == [2, 0]
    assert gaps(importer) == [(T0 + SECOND, T0 + SECOND, None)]
