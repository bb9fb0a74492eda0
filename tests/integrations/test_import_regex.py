import pytest

from retroscope.ingest.formats import from_text
from tests.support.command_line import run
from tests.support.importing import T0, Importer

START = r"^(?P<time>\S+ \S+) \[(?P<node>\w+)\] "
ROLE = START + r"became (?P<role>\w+)(?: in term (?P<term>\d+))?$"
STORED = START + r"stored (?P<key>\S+) v(?P<version>\S+)"
TEXT = """2026-01-01 00:00:00,001 [n1] became leader in term 3\r
2026-01-01 00:00:00,002 [007] stored /a v1
Traceback (most recent call last):

2026-01-01 00:00:00,003 [n1] became follower
2026-01-01 00:00:00,003 [n1] became candidate
  at the end
"""
MS = 10**6


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


@pytest.mark.parametrize("batch_characters", [1, 100, 1 << 20])
def test_named_groups_are_fields(importer, monkeypatch, batch_characters):
    monkeypatch.setattr(from_text, "BATCH_CHARACTERS", batch_characters)
    report = importer.run("app.log", TEXT, patterns=[ROLE, STORED])
    assert "lines that match no pattern were skipped: 2, the first at line 3" in report.notes
    assert importer.writes("app.log", TEXT, patterns=[ROLE, STORED]) == [
        (T0 + MS, "n1", "role", None, "leader"),
        (T0 + MS, "n1", "term", None, 3),
        (T0 + 2 * MS, "007", "version", "/a", 1),
        (T0 + 3 * MS, "n1", "role", None, "follower"),
        (T0 + 3 * MS + 1, "n1", "role", None, "candidate"),
    ]


def test_lines_keep_their_order_whichever_pattern_they_match(importer):
    patterns = [rf"(?P<time>\d+) (?P<node>\w) {word} (?P<x>\d)" for word in ("up", "down")]
    text = "1767225600 a down 1\n1767225600 a up 2\n1767225600 a down 3\n"
    assert importer.values("app.json", text, patterns=patterns) == ["1", "2", "3"]


def test_a_line_gives_a_row_for_each_pattern_and_they_are_one_step(importer):
    patterns = [rf"^(?P<ts>\d+).* {name}=(?P<{name}>\S+)" for name in "xy"]
    assert importer.writes("app.log", "1767225600 y=true x=0.5\n", patterns=patterns, node_name="n1") == [
        (T0, "n1", "x", None, 0.5),
        (T0, "n1", "y", None, True),
    ]


def test_a_pattern_that_never_matches_is_named(importer):
    report = importer.run("app.log", TEXT, patterns=[ROLE, "(?P<time>@)(?P<node>@)(?P<x>@)"])
    assert "no line matches '(?P<time>@)(?P<node>@)(?P<x>@)'" in report.notes


def test_importing_again_changes_nothing_unless_the_reading_differs(importer):
    pattern = r"(?P<time>\d+) (?P<x>\d) (?P<y>\d)"
    readings = [(pattern, "a"), (pattern, "a"), (pattern, "b"), (pattern.replace("y", "z"), "b")]
    reports = [importer.run("app.log", "1767225600 1 2", patterns=[each], node_name=node) for each, node in readings]
    assert [report.already_there for report in reports] == [False, True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patterns": ["(?P<time>"]}, "missing )"),
        ({"patterns": [START + "(a|b)"]}, "(?:...) for any other group"),
        ({"patterns": ["\udcff"]}, "cannot be used"),
        ({"patterns": [START + "(?P<x>a)|(?P<x>b)"]}, "names two groups alike"),
        ({"patterns": ["became"]}, "found no field called time"),
        ({"patterns": [r"(?P<time>\S+) (?P<x>\w+)"]}, "give --node-name NAME"),
        ({"patterns": [ROLE, r"(?P<node>\S+) (?P<x>\w+)"]}, "found no field 'time'"),
        ({"patterns": [ROLE], "variables": {"r": "roll"}}, "Did you mean 'role'?"),
        ({"patterns": [ROLE], "node_name": "n1"}, "leave out --node-name"),
        ({"node_name": "n1", "node": "host"}, "only one of --node, --node-name"),
        ({"patterns": [START + "lost (?P<x>.)"]}, "app.log, line 1: no line matches --regex"),
        ({"patterns": [START]}, "no row writes a variable"),
        ({"patterns": [r"(?P<time>\w+) \((?P<node>\w+) (?P<x>\w+)"]}, "app.log, line 3: field 'time': 'Traceback'"),
        ({"patterns": [r"(?P<time>\d{10})?at (?P<node>\w+) (?P<x>\w+)"]}, "app.log, line 7: the row has no time"),
    ],
)
def test_a_refusal_says_what_to_mend_and_stores_nothing(importer, options, message):
    assert message in importer.refusal("app.log", TEXT, **options)


def test_an_empty_file_is_refused(importer):
    assert "has no rows" in importer.refusal("app.log", "", patterns=[ROLE])


def test_a_pattern_that_would_backtrack_for_ever_does_not(importer):
    text = f"1767225600 n1 {'a' * 100_000}!\n1767225601 n1 aaa\n"
    assert importer.values("app.log", text, patterns=[r"^(?P<time>\d+) (?P<node>\w+) (?P<x>(?:a+)+)$"]) == ["'aaa'"]


def test_the_command_takes_the_options_of_any_import(importer, tmp_path):
    file = importer.file("n1.log", "5 lag 7\n")
    options = "--time=at", "--time-unit=s", "--var=lag=n", "--log=app", "--node-name=web-1"
    ran = run("import", file, "--store", tmp_path / "S", r"--regex=(?P<at>\d+) (?P<word>\w+) (?P<n>\d+)", *options)
    assert (ran.status, ran.err) == (0, "")
    assert run("query", "--store", tmp_path / "S", "--format=csv", "SELECT * FROM app").out.split() == [
        "time,lag[web-1]",
        "1970-01-01T00:00:05.000000000Z,7",
    ]
