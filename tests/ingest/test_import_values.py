"""The types of imported variables, and the fields that import guesses."""

import pyarrow as pa
import pytest

from retroscope.cli.app import main
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.importing import T0, Importer, jsonl
from tests.support.stored import stored_writes


@pytest.fixture(params=[1, 1 << 20], ids=["row by row", "one batch"])
def importer(tmp_path, monkeypatch, request):
    for module in "from_jsonl", "from_csv":
        monkeypatch.setattr(f"retroscope.ingest.formats.{module}.BATCH_CHARACTERS", request.param)
    return Importer(tmp_path)


def csv(*cells, start=0):
    return "time,node,x\n" + "".join(f'{T0 + at},a,"{cell}"\n' for at, cell in enumerate(cells, start))


def json(*values, start=0):
    """The values are JSON as written."""
    return "".join(f'{{"time": {T0 + at}, "node": "a", "x": {x}}}\n' for at, x in enumerate(values, start))


def parquet(*values):
    return pa.table({"time": [T0 + at for at in range(len(values))], "node": ["a"] * len(values), "x": values})


def together(importer, files, **options):
    paths = [importer.file(name, content) for name, content in files.items()]
    import_files(importer.store, paths, ImportOptions(**options))
    return [repr(write[-1]) for write in stored_writes(importer.store)]


@pytest.mark.parametrize(
    ("files", "values"),
    [
        ({"a.csv": csv(12), "b.csv": csv(12, "c0ffee", start=1)}, ["12", "12", "c0ffee"]),
        ({"a.csv": csv(1), "b.csv": csv(0.5, start=1)}, [1.0, 0.5]),
        ({"a.csv": csv(12), "b.jsonl": json('"12"', start=1)}, ["12", "12"]),
        ({"a.csv": csv(12), "b.jsonl": json(12, "null", start=1)}, [12, 12, None]),
    ],
)
def test_a_variable_has_one_type_in_all_files_of_its_log(importer, files, values):
    assert together(importer, files, log="one") == list(map(repr, values))


def test_another_log_has_other_variables(importer):
    assert together(importer, {"a.csv": csv(12), "b.csv": csv("up", start=1)}) == ["12", "'up'"]


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"a.jsonl": json(12), "b.jsonl": json('"12"', start=1)}, r"b.jsonl, line 1: 'x' is text .* --type x=TYPE"),
        ({"a.jsonl": json(12), "b.csv": csv(12, "up", start=1)}, "but a number at .*a.jsonl, line 1"),
        ({"a.csv": csv(12), "b.csv": csv("nil", start=1)}, "b.csv, line 2: .* stands among numbers"),
        ({"a.csv": csv("3.1"), "b.csv": csv("3.10", start=1)}, "b.csv, line 2: .* would be the same number"),
    ],
)
def test_files_that_disagree_are_refused(importer, files, problem):
    with pytest.raises(BadInput, match=problem):
        together(importer, files, log="one")


def test_hexadecimal_integers(importer):
    cells = "0xf0000002a", "0X1F", "0", "0x00000000000000000001", "0x7fffffffffffffff"
    assert importer.values("t.csv", csv(*cells)) == list(map(repr, [0xF0000002A, 31, 0, 1, 2**63 - 1]))


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (
            ["0x1", "0x8000000000000000"],
            "'0x8000000000000000' does not fit an integer, so the whole column was read as",
        ),
        (["0x1", "up"], "'up' is not a number"),
        (["10", "0xa"], "'0xa' and '10' were read as the same value; --type x=text keeps them apart"),
        (["1", "1.0"], "'1.0' and '1' were read as the same value"),
        (["3.9", "3.10"], "'3.10' was read as a float, like 3.10 as 3.1; --type x=text keeps such numbers apart"),
        (["true", "TRUE"], "'TRUE' and 'true' were read as the same value"),
    ],
)
def test_what_may_surprise_is_noted(importer, cells, note):
    (found,) = importer.run("t.csv", csv(*cells), time_unit="ns").notes
    assert found.startswith(f"line 3: field 'x': {note}")


@pytest.mark.parametrize(
    ("values", "notes"),
    [
        (["3.1", "3.10"], ["'x' has numbers like 3.10, which equals 3.1; --type keeps them apart as text"]),
        (["3.0", "3.01"], []),
        (["1", '"n/a"'], ["line 2: 'x' has text among numbers; see --null and --type"]),
    ],
)
def test_what_may_surprise_in_json_is_noted(importer, values, notes):
    assert list(importer.run("t.jsonl", json(*values), time_unit="ns").notes) == notes


@pytest.mark.parametrize("cells", [["3.1", "3.10"], ["1e5", "10e4"], ["1767225600.1234567", "1767225600.12345671"]])
def test_floats_that_would_become_equal_are_refused(importer, cells):
    message = importer.refusal("t.csv", csv(cells[0], "0.5", cells[0], cells[1]))
    assert message.startswith(f"t.csv, line 5: field 'x': '{cells[1]}' and '{cells[0]}' would be the same number")


def test_floats_of_one_width_pass_and_those_of_mixed_widths_are_noted(tmp_path):
    importer = Importer(tmp_path)
    assert importer.run("a.csv", csv(*(f"{at / 100:.2f}" for at in range(1500))), time_unit="ns").notes == ()
    (note,) = importer.run("b.csv", csv("0.50", *(f"{at}.1" for at in range(1500)), "3.10"), time_unit="ns").notes
    assert "'0.50' was read as a float, like 3.10 as 3.1" in note


def test_other_widths_are_seen_however_many_spellings_come_first(tmp_path):
    importer, many = Importer(tmp_path), [f"3.{count}" for count in range(1000, 2200)]
    assert "'4.10' and '4.1' would be the same number" in importer.refusal("a.csv", csv(*many, "4.1", "4.10"))
    (note,) = importer.run("b.csv", csv(*many, "4.1", "5.20", "4.10"), time_unit="ns").notes
    assert "was read as a float, like 3.10 as 3.1" in note


@pytest.mark.parametrize(
    ("name", "content", "kind", "values"),
    [
        ("t.csv", csv("3.1", "3.10", "N/A"), "text", ["3.1", "3.10", "N/A"]),
        ("t.csv", csv("3.1", "3.10", "007", 2**53 + 1), "float", [3.1, 3.1, 7.0, 2.0**53]),
        ("t.csv", csv("1,5", "1,234").replace(",a,", ";a;").replace(",node,", ";node;"), "float", [1.5, 1.234]),
        ("t.csv", csv("007", "-0", "2.0", "0x10", "+4"), "int", [7, 0, 2, 16, 4]),
        ("t.csv", csv("t", "f", "1", "No"), "bool", [True, False, True, False]),
        ("t.jsonl", json('"9"', 10, "null", '"0x10"', "2.0"), "int", [9, 10, None, 16, 2]),
        ("t.jsonl", json("3.10", 2**64, "true", '"a"', "null"), "text", ["3.10", str(2**64), "true", "a", None]),
        ("t.jsonl", json(1, '"0.5"', 0.25, 2**64), "float", [1.0, 0.5, 0.25, 2.0**64]),
        ("t.parquet", parquet("9", "10"), "int", [9, 10]),
        ("t.parquet", parquet(1, 0), "bool", [True, False]),
        ("t.parquet", pa.table({"time": [T0], "node": ["a"], "x": pa.array([2**63], "uint64")}), "text", [str(2**63)]),
    ],
)
def test_a_given_type(importer, name, content, kind, values):
    assert importer.values(name, content, types={"x": kind}) == list(map(repr, values))


@pytest.mark.parametrize(
    ("name", "content", "kind", "problem"),
    [
        ("t.csv", csv(1, "1.5"), "int", "line 3: field 'x': '1.5' is not an integer"),
        ("t.csv", csv(1, 2**63), "int", "does not fit"),
        ("t.csv", csv(1, "0x8000000000000000"), "int", "does not fit"),
        ("t.csv", csv(1, "1,234"), "float", "'1,234' is not a number"),
        ("t.csv", csv(1, "1e999"), "float", "too large"),
        ("t.csv", csv(1, 2), "bool", "'2' is not a boolean"),
        ("t.jsonl", json(1, "[1]"), "text", "line 2: field 'x': a list, a record or bytes cannot be read as text"),
        ("t.csv", csv(1), "str", "'str' is not a type"),
    ],
)
def test_a_value_that_is_not_of_the_given_type(importer, name, content, kind, problem):
    assert problem in importer.refusal(name, content, types={"x": kind})


def test_a_type_for_no_variable_is_noted(importer):
    report = importer.run("t.csv", csv(1), time_unit="ns", types={"y": "int"})
    assert report.notes == ("the file has no variable 'y' for --type",)


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv", csv("nil", 2, -1)), ("t.jsonl", json('"nil"', 2, -1)), ("t.parquet", parquet(-1, 2, -1))],
)
@pytest.mark.parametrize("types", [{}, {"x": "int"}])
def test_a_null_word_unsets(importer, name, content, types):
    assert importer.values(name, content, nulls=["nil", "-1"], types=types) == ["None", "2", "None"]


def red(text):
    return f"\x1b[1;31m{text}\x1b[0m"


COLOURED = {red("time"): red(T0), "node": red("a"), "key": red("k"), red("x"): red("ERROR")}
LINE = " ".join(COLOURED.values())


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.jsonl", jsonl(COLOURED), {}),
        ("t.csv", ",".join(COLOURED) + "\n" + ",".join(COLOURED.values()), {}),
        ("t.parquet", pa.Table.from_pylist([COLOURED]), {}),
        ("t.log", LINE, {"patterns": [r"^(?P<time>\d+) (?P<node>\w) (?P<key>\w) (?P<x>\w+)$"]}),
        ("t.log", LINE, {"patterns": [r"^\x1b\[1;31m(?P<time>\d+)\S* (?P<node>\S+) (?P<key>\S+) (?P<x>\S+)$"]}),
    ],
)
def test_colour_is_no_part_of_a_value_or_a_name(importer, name, content, options):
    assert importer.writes(name, content, **options) == [(T0, "a", "x", "k", "ERROR")]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ([{"host": "h"}, {"host": "h", "node": "a"}], "line 2: both 'host' and 'node' could be the node"),
        ([{"node": "a", "ts": T0}], "line 1: both 'time' and 'ts' could be the time"),
        ([{"node": "a"}, {"node": "a", "key": "/a"}], "line 2: the row writes 'x' and has a field 'key', but t.jsonl"),
    ],
)
def test_a_doubtful_guess_asks(importer, rows, problem):
    assert problem in importer.refusal("t.jsonl", jsonl(*({"time": T0, "x": 1} | row for row in rows)))


def test_a_key_in_only_one_file_asks_too(importer):
    files = {"a.csv": csv(1), "b.csv": f"time,node,key,x\n{T0},b,k,2\n"}
    with pytest.raises(BadInput, match="or else --no-key"):
        together(importer, files, log="one")
    assert together(importer, files, log="one", no_key=True) == ["1", "'k'", "2"]


def test_keyed_and_unkeyed_variables_may_share_a_file(importer):
    rows = jsonl({"time": T0, "node": "a", "x": 1}, {"time": T0, "node": "a", "key": "k", "y": 2})
    assert importer.run("t.jsonl", rows).roles == "time from 'time', node from 'node', key from 'key'"


def test_the_command_takes_the_options_and_says_which_fields_it_took(tmp_path, capsys):
    importer = Importer(tmp_path)
    path = importer.file("t.csv", "day,ts,Host,key,x\n01/01,01:00,a,k,01\n01/01,01:01,a,,nil\n")
    times = ["--date-field", "day", "--time-format", "%d/%m %H:%M", "--year", "2026", "--zone", "Europe/Berlin"]
    values = ["--no-key", "--type", "x=int", "--null", "nil"]
    assert main(["import", str(path), "--store", str(tmp_path / "store"), *times, *values]) == 0
    assert "  time from 'day' and 'ts', node from 'Host', no key field\n" in capsys.readouterr().out
    assert [(write[0] - T0, write[-1]) for write in stored_writes(importer.store)] == [(0, "k"), (0, 1), (6e10, None)]
