import csv
from random import Random

import pyarrow as pa
import pytest

from retroscope.ingest.formats.column_types import shapes, type_column
from retroscope.ingest.formats.errors import BadCell
from tests.support.importing import T0, Importer

CLEAN = f"time,node,key,n,role\n{T0},007,01,1,leader\n{T0 + 1},n2,k,,follower\n"
WRITES = [(T0, "007", "n", "01", 1), (T0, "007", "role", "01", "leader"), (T0 + 1, "n2", "role", "k", "follower")]


@pytest.fixture(params=[1, 1 << 20], ids=["row by row", "one batch"])
def importer(tmp_path, monkeypatch, request):
    monkeypatch.setattr("retroscope.ingest.formats.from_csv.BATCH_CHARACTERS", request.param)
    return Importer(tmp_path)


@pytest.fixture
def default_csv_limit():
    """Python has one limit on a cell for the whole process, and the readers of playback and the learner raise it."""
    before = csv.field_size_limit(131_072)
    yield
    csv.field_size_limit(before)


def column(*cells, separator=","):
    rows = [("time", "node", "x"), *((str(T0 + at), "a", f'"{cell}"') for at, cell in enumerate(cells))]
    return "".join(separator.join(row) + "\n" for row in rows)


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("time,node,key", "TimeStamp,HOST,Key"),
    "title": 'Lag by "node, time and more,,,,,,\ntime,2026-01-01\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "one after the header": CLEAN.replace("\n", ",\n", 1),
    "index column": "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    "footer": CLEAN + "exported by a tool,,,,",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(importer, content):
    assert importer.writes("t.csv", content) == WRITES


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "−2", "+3", "9223372036854775807", "-9223372036854775808"], [1, -2, 3, 2**63 - 1, -(2**63)]),
        (["1", "0.5", "1e3", "-.5", "+2.", "-inf", "NaN"], [1.0, 0.5, 1000.0, -0.5, 2.0, -1e999, None]),
        (["true", "FALSE"], [True, False]),
        (["12", "007"], ["12", "007"]),
        (["12", "a1f"], ["12", "a1f"]),
        (["1", "true"], ["1", "true"]),
        (["none", "NaN", "a,b\nc", "10.0.0.1"], ["none", "NaN", "a,b\nc", "10.0.0.1"]),
        (["none", "-"], ["none", "-"]),
        (["1", "", "2"], [1, 2]),
        (["up\0\0", "\0"], ["up"]),
    ],
)
def test_a_column_has_one_type(importer, cells, values):
    assert importer.values("t.csv", column(*cells)) == list(map(repr, values))


def test_the_first_cell_of_each_shape_decides_as_the_whole_column_does():
    def outcome(cells, separator):
        try:
            kind, doubt = type_column(pa.array(cells), separator)
        except BadCell as fault:
            kind, doubt = "refused", fault
        return kind, doubt and (str(doubt), cells[doubt.index])

    cells = ["1", "−2", "+0", "007", "1.", ".5", "1.234", "-12.345", "1,234", "1,5", "1,5e999", "1e3", "1e999", "nan"]
    cells += ["-inf", "true", "FALSE", "1.234,5", "1 234", "(5)", "١٢", "N/A", "-", "up", "12 ms", "9" * 400 + ".0"]
    cells += [str(sign * number) for sign in (1, -1) for number in (2**53, 2**53 + 1, 2**63 - 1, 2**63, 10**400)]
    shape = dict(zip(cells, shapes(pa.array(cells)).tolist(), strict=True))
    random = Random(0)
    for _ in range(600):
        first = random.choice(cells)
        column = [first, random.choice([cell for cell in cells if shape[cell] == shape[first]])]
        for other in random.sample(cells, random.randrange(3)):
            column.insert(random.randrange(3), other)
        examples = [cell for at, cell in enumerate(column) if shape[cell] not in map(shape.get, column[:at])]
        separator = random.choice(",;")
        assert outcome(examples, separator) == outcome(column, separator)


def test_decimal_commas_beside_semicolons(importer):
    assert importer.values("t.csv", column("1,5", "2", "1,234", separator=";")) == ["1.5", "2.0", "1.234"]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (column("1", "", "12 ms"), "line 4: field 'x': '12 ms' is not a number, so the whole column was read as text"),
        (column("1", "1.234", separator=";"), "line 3: field 'x': '1.234' was read with a decimal point"),
        (column("1", "1,5", separator=";"), "line 3: field 'x': '1,5' was read with a decimal comma"),
        (SAVED["title"], "the header is line 4; what stands above it was skipped"),
        (SAVED["index column"], "column 1 has no name and was skipped"),
        (f"time,node,x,y\n{T0},a,1,\n", "no row has a value for 'y'"),
    ],
)
def test_what_may_surprise_is_noted(importer, content, note):
    assert importer.run("t.csv", content, time_unit="ns").notes == (note,)


BAD = {
    "marker": (column("1", "N/A"), 3, "'N/A' stands among numbers. If it means no value, give it to --null"),
    "error cell": (column("true", "#DIV/0!"), 3, "'#DIV/0!' stands among booleans"),
    "thousands": (column("1", "1,234"), 3, "'1,234' is not a plain number"),
    "comma or thousands": (column("1", "1,234", separator=";"), 3, "not a plain number"),
    "brackets": (column("1", "(5)"), 3, "not a plain number"),
    "fullwidth digits": (column("1", "０．２５"), 3, "not a plain number"),
    "arabic digits": (column("١٢"), 2, "not a plain number"),
    "too big": (column("1", str(2**63)), 3, "'9223372036854775808' does not fit a 64-bit integer"),
    "too small": (column(str(-(2**63)), str(-(2**63) - 1)), 3, "does not fit"),
    "rounded": (column("0.5", str(2**53), str(2**53 + 1)), 4, "would be rounded"),
    "overflow": (column("0.5", "1e999"), 3, "too large for a float"),
    "after a cell of two lines": (column("a\nb") + "soon,a,c\n", 4, "'soon' is not a time"),
    "after a skipped row": (column("1") + "end,,\n" + f"{T0},b,null\n", 4, "'null' stands among numbers"),
    "short": (CLEAN + f"{T0},a\n", 4, ",a' has 2."),
    "long": (CLEAN + f"{T0},a,k,1,5,x\n", 4, "the header has 5 cells, but"),
    "open quote": (CLEAN + f'{T0},a,k,1,"x\n\n', 4, "Close each quoted cell"),
    "long cell": (column("a" * 131_073), 2, "131072"),
    "no node": (CLEAN + f"{T0},,k,1,x\n", 4, "the row has no node"),
    "repeated column": ("time,node,x,x\n", 1, "2 columns are called 'x'"),
    "no node column": ("title\ntime,nodes,x\n1,2,3\n", 2, "--node-from-file. Did you mean 'nodes'?"),
    "no header": ("1,2,3\n", 1, "found no field called time or timestamp or ts"),
    "spaces as separator": ("time node x\n1 2 3\n", 1, "separated by commas, semicolons, tabs or bars"),
}


@pytest.mark.parametrize(("content", "line", "problem"), BAD.values(), ids=BAD)
def test_a_bad_row_is_named(importer, default_csv_limit, content, line, problem):
    message = importer.refusal("t.csv", content)
    assert message.startswith(f"t.csv, line {line}: ")
    assert problem in message


@pytest.mark.parametrize("content", ["", "time,node,x\n"])
def test_a_file_without_rows(importer, content):
    assert "no rows" in importer.refusal("t.csv", content)


def test_options_name_the_columns(importer):
    content = f"title\nwhen,who,a.b,junk\n{T0},n1,1,1e999\n"
    options = {"time": "when", "node": "who"}
    assert "Did you mean 'a.b'?" in importer.refusal("t.csv", content, **options, variables={"x": "A.B"})
    assert importer.writes("t.csv", content, **options, variables={"x": "a.b"}) == [(T0, "n1", "x", None, 1)]


def test_columns_without_names_cost_a_row_only_the_cells_that_it_has(importer):
    content = f"time,node,x{',' * 500_000}\n{T0},a,1,, b\n" + f"{T0 + 1},a,2\n" * 500
    report = importer.run("t.csv", content, time_unit="ns")
    assert (report.events, report.notes[0]) == (501, "column 5 has no name and was skipped")
