"""What the order of a file's lines adds to its times."""

from random import Random

import pytest

from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.importing import T0, Importer, jsonl, use_small_batches
from tests.support.stored import stored_writes


@pytest.fixture(params=[1, 1 << 20], ids=["row by row", "one batch"])
def importer(tmp_path, monkeypatch, request):
    for module in "from_jsonl", "from_csv", "from_text":
        monkeypatch.setattr(f"retroscope.ingest.formats.{module}.BATCH_CHARACTERS", request.param)
    return Importer(tmp_path)


def table(*rows):
    return "time,node,x\n" + "".join(f"{T0 + time},{node},{x}\n" for time, node, x in rows)


def stamps(importer):
    return {write[-1]: write[0] - T0 for write in stored_writes(importer.store)}


def test_a_file_that_only_falls_is_read_from_the_bottom(importer):
    report = importer.run("t.csv", table((9, "a", 5), (4, "b", 4), (4, "a", 3), (4, "a", 2), (0, "a", 1)))
    assert stamps(importer) == {1: 0, 2: 4, 3: 5, 4: 5, 5: 9}
    assert "the times only fall, so the file was read from the bottom" in report.notes
    assert not any("steps back" in note for note in report.notes)


def test_the_rows_of_one_line_keep_their_order_when_it_is(importer):
    patterns = [r"^(?P<time>\d+) (?P<node>\w+) (?P<x>\d+)", r"^(?P<time>\d+) (?P<node>\w+) \d+ to (?P<x>\d+)"]
    importer.run("t.log", f"{T0 + 9} a 5\n{T0} a 3 to 4\n{T0} a 1 to 2\n", patterns=patterns)
    assert stamps(importer) == {1: 0, 2: 1, 3: 2, 4: 3, 5: 9}


def test_a_time_that_steps_back_is_reported(importer):
    rows = table((0, "a", 1), (50, "b", 2), (20, "a", 3), (60, "b", 4), (13, "a", 5), (55, "b", 6))
    (note,) = importer.run("t.csv", rows, time_unit="ns").notes
    assert note.endswith("set back: 2, the first at line 6, where 'a' goes back 7 ns")


def test_nodes_whose_own_times_rise_are_not_reported(importer):
    assert importer.run("t.csv", table((5, "a", 1), (9, "a", 2), (0, "b", 3), (7, "b", 4)), time_unit="ns").notes == ()


@pytest.mark.parametrize(
    "spelling", [f"{T0}.000000000{{}}", "1767225600.000000000{}", "2026-01-01T00:00:00.000000000{}Z"]
)
def test_digits_past_the_nanosecond_order_rows_of_all_files(importer, spelling):
    files = {"a": [(2, 3), (0, 1), (7, 5)], "b": [(1, 2), (2, 4)]}
    paths = [
        importer.file(f"{node}.jsonl", jsonl(*({"time": spelling.format(at), "node": node, "x": x} for at, x in rows)))
        for node, rows in files.items()
    ]
    import_files(importer.store, paths, ImportOptions(log="one"))
    assert stamps(importer) == {1: 0, 2: 1, 3: 2, 4: 2, 5: 3}


@pytest.mark.parametrize("seed", range(10))
def test_such_digits_order_rows_in_any_batches(tmp_path, monkeypatch, seed):
    random = Random(seed)
    use_small_batches(monkeypatch, random)
    times = random.sample([(wall, count) for wall in (0, 1000) for count in range(25)], 50)
    rows = (
        {"time": f"{T0 + wall}.{count:010}", "node": random.choice("abc"), "x": wall + count} for wall, count in times
    )
    importer = Importer(tmp_path)
    importer.run("t.jsonl", jsonl(*rows))
    assert stamps(importer) == {wall + count: wall + count for wall, count in times}


def test_more_digits_than_that_are_refused(importer):
    assert "10 digits past the nanosecond" in importer.refusal("t.csv", f"time,node,x\n{T0}.00000000001,a,1\n")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.log", "start\na 2\n\nb 1\n", {"patterns": [r"^(?P<node>\w) (?P<x>\d)"]}),
        ("t.csv", "node,x\na,2\n\nb,1\n", {}),
        ("t.jsonl", '\n{"node": "a", "x": 2}\n\n{"node": "b", "x": 1}\n', {}),
    ],
)
def test_the_line_can_be_the_time(importer, name, content, options):
    writes = importer.writes(name, content, time_from_line=True, **options)
    assert writes == [(2_000_000, "a", "x", None, 2), (4_000_000, "b", "x", None, 1)]


def test_lines_count_on_through_rotated_files_but_not_through_others(importer):
    paths = [importer.file(name, f"node,x\na,{x}\n") for x, name in enumerate(["t.log.1", "t.log", "u.log"])]
    with pytest.raises(ValueError, match="Join the files in their order"):
        import_files(importer.store, paths, ImportOptions(time_from_line=True))
    import_files(importer.store, paths[:2], ImportOptions(time_from_line=True))
    assert [(write[0], write[-1]) for write in stored_writes(importer.store)] == [(2_000_000, 0), (4_000_000, 1)]
