"""Plans, logs and feedback files as people save them give what clean ones give, or a message that names the cause."""

import json
import textwrap
from pathlib import Path

import pytest

from learner_bridge import LearnerError
from learner_bridge.feedback import feedback_file
from learner_bridge.plans.sources import read_file
from tests.support.learner import constant, row_of, saved, scan

PROFILE = Path(__file__).with_name("duckdb-1.5.5.json").read_text(encoding="utf-8")
PLANS = [json.dumps(scan(rows)[0], indent=2) for rows in (5, 7)]
ANNOUNCED = "duration: 1.0 ms  plan:\n"
STDERR = "".join("LOG:  " + ANNOUNCED + textwrap.indent(plan, "\t") + "\n" for plan in PLANS)


def jsonlog(**options):
    records = ({"timestamp": "", "error_severity": "LOG", "message": ANNOUNCED + plan} for plan in PLANS)
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def counts(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [rows[0].actual_rows for rows in read_file(path, "17")]


@pytest.mark.parametrize(
    "save",
    [str, str.rstrip, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.replace("\n", "  \n")],
    ids=["clean", "no last line end", "windows", "trailing spaces"],
)
@pytest.mark.parametrize(
    ("text", "expected"),
    [(PLANS[0], [5]), (PROFILE, [10]), (STDERR, [5, 7]), (jsonlog(), [5, 7]), (jsonlog(sort_keys=True), [5, 7])],
    ids=["plan", "profile", "stderr", "jsonlog", "sorted jsonlog"],
)
def test_a_file_reads_the_same(tmp_path, text, expected, save):
    assert counts(tmp_path / "saved", save(text)) == expected


@pytest.mark.parametrize("text", [STDERR, jsonlog()], ids=["stderr", "jsonlog"])
def test_a_plan_that_is_still_being_logged_is_left_out(tmp_path, text):
    assert counts(tmp_path / "log", text[:-50]) == [5]


@pytest.mark.parametrize(
    "content",
    [
        " QUERY PLAN\n------\n [  +\n   {  +\n",
        "Seq Scan on t  (cost=0.00..5.00 rows=1 width=4)",
        PLANS[0].encode("utf-16"),
    ],
    ids=["psql's table", "text", "utf-16"],
)
def test_a_plan_in_another_form_is_refused_with_the_way_to_save_it(tmp_path, content):
    with pytest.raises(LearnerError, match=r"Save EXPLAIN \(ANALYZE, FORMAT JSON\) with psql -qAt, .* UTF-8"):
        counts(tmp_path / "plan", content)


def test_a_feedback_file_edited_on_windows(tmp_path):
    path = saved(tmp_path / "f.json", constant([(row_of(scan()), 100)]))
    path.write_text(json.dumps(json.loads(path.read_bytes()), indent=2), encoding="utf-8-sig", newline="\r\n")
    assert feedback_file.load(path).score(row_of(scan())).predicted == pytest.approx(100)
