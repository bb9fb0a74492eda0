"""Scripts, logs and results as people save them give what clean ones give, or a message that names the cause."""

import json

import pytest

from playback_bridge.jobs.sources import read_jobs
from playback_bridge.model import Job, PlaybackError
from playback_bridge.report.validators import load_validators
from tests.support.command_line import run
from tests.support.playback import Bench

DEFAULTS = {"owner": "ops", "environment": "production", "priority": 0, "time": "2026-01-01"}
SCRIPT = "SELECT a, ';' FROM t "
JOBS = [
    Job("j", "2026-01-01", "Zoë", "production", 3, SCRIPT),
    Job("k", "2026-01-01", "ops", "production", 0, "FROM u"),
]
CSV = f'id,query,owner,priority\nj,"{SCRIPT}",Zoë,3\nk,FROM u,,\n'


def jobs_of(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_jobs([path], DEFAULTS))


def separated_by(separator):
    rows = ("id", "query", "owner", "priority"), ("j", f'"{SCRIPT}"', "Zoë", "3"), ("k", "FROM u", "", "")
    return "".join(separator.join(row) + "\n" for row in rows)


SAME = {
    "clean": CSV,
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "returns": CSV.replace("\n", "\r"),
    "semicolons": separated_by(";"),
    "tabs": separated_by("\t"),
    "spaces after commas": separated_by(", "),
    "blank rows": "\n" + CSV.replace("\n", "\n  \n,,,\n"),
    "a title": "Our queries, by owner\n\n" + separated_by(";"),
    "a title like a log's line": "NOTE:  our queries\n" + CSV,
    "a typed header": CSV.replace("id,query,owner,priority", " ID ,Query,OWNER ,Priority"),
    "padded names": CSV.replace("Zoë,3", " Zoë , 3 "),
    "separators at the ends of rows": CSV.replace("3\n", "3,,\n"),
    "json": json.dumps({"ID": "j", "Query": SCRIPT, "owner": "Zoë ", "priority": 3}) + '\r{"id":"k","query":"FROM u"}',
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_log_reads_the_same(tmp_path, content):
    assert jobs_of(tmp_path / "log", content) == JOBS


REFUSED = {
    "no header": ("\nOur queries\nj,FROM t\n", "log:2: .* a CSV header that has the column query, .* 'Our queries'"),
    "a header too far down": ("Our queries\n" * 50 + CSV, "log:1: .* a CSV header that has the column query"),
    "a short row under a title": ("Our queries\n" + CSV + "m,SELECT 1\n", "log:5: the header has 4 cells"),
    "an open quote": (CSV + 'm,"SELECT 1\n', "log:4: unexpected end of data"),
    "an array": ('[\n{"query": "FROM t"}\n]', r"log:1: the file must begin with a JSON object, one a line, .* '\['"),
    "a repeated column": ("query,owner,Owner\nFROM t,a,b", "log:1: the header has two columns named 'owner'"),
    "a short row": (CSV + "m,SELECT 1\n", "log:4: the header has 4 cells and the row 2"),
    "a bare comma": (CSV + "m,SELECT 1, 2,ann,3\n", "log:4: the header has 4 cells and the row 5"),
    "no number": (CSV.replace(",3", ",n/a"), "log:2: priority cannot be 'n/a'. Expected `int`"),
    "latin-1": (CSV.encode("latin-1"), "log:2: the text is not UTF-8"),
    "utf-16": (CSV.encode("utf-16"), "log:1: the text is not UTF-8"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_log_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(PlaybackError, match=message):
        jobs_of(tmp_path / "log", content)


def test_a_script_saved_on_windows(tmp_path):
    found = jobs_of(tmp_path / "a.SQL", "\ufeff-- ID: j\r\n-- Owner: Zoë \r\nFROM t\r\n")
    assert found == [Job("j", "2026-01-01", "Zoë", "production", 0, "-- ID: j\n-- Owner: Zoë \nFROM t\n")]


@pytest.mark.parametrize(("content", "message"), [("\n", "is empty"), ("FROM t".encode("utf-16"), "is not UTF-8")])
def test_a_script_that_was_not_saved_whole_or_as_utf_8(tmp_path, content, message):
    with pytest.raises(PlaybackError, match=f"a.sql {message}"):
        jobs_of(tmp_path / "a.sql", content)


def test_results_from_a_spreadsheet(tmp_path):
    bench, path = Bench(tmp_path, None), tmp_path / "results.csv"
    path.write_text("Candidate;Job;Status;Plan Hash;Compile Ms\r\nnew;j; OK ;007;1.5\r\n;;;;\r\n", encoding="utf-8-sig")
    assert run("playback", "stream", path, "--store", bench.store).out == "streamed 1 result\n"
    when = '"ok" IN status AND "007" IN plan_hash AND 1.5 IN compile_ms'
    assert bench.keys(f"SELECT status FROM playback PER KEY WHEN {when}") == ["j"]


def test_a_validator_that_its_file_lacks(tmp_path):
    (tmp_path / "rules.py").touch()
    with pytest.raises(PlaybackError, match=r"rules\.py has no function rule$"):
        load_validators([f"{tmp_path}/rules.py:rule"])
