"""The job repository, and what fills it."""

import datetime
import json
import sys

import duckdb
import pytest

from playback_bridge.replay.runner import today
from tests.support.playback import given, stand_in


def read(bench, select):
    """Read the repository as docs/playback.md says that anyone can."""
    tables = (f"'{bench.repository}/{table}/**/*.parquet' AS {table}" for table in ("resources", "contents"))
    submissions = f"'{bench.repository}/submissions/**/*.parquet' AS submissions"
    joined = " JOIN ".join(tables) + f" USING (digest) JOIN {submissions} USING (date, job_id)"
    return duckdb.sql(f"FROM {joined} SELECT {select} ORDER BY ALL").fetchall()


def test_a_job_has_its_inputs_as_they_were_and_equal_ones_are_stored_once(bench):
    with duckdb.connect(bench.database) as shop:
        shop.execute("CREATE TABLE t AS FROM range(5) r(a); CREATE TABLE other (a INT); CREATE VIEW v AS FROM t")
    bench.record({"j": "FROM v", "k": "FROM v"}, "--date", "2026-01-01")
    with duckdb.connect(bench.database) as shop:
        shop.execute("INSERT INTO t VALUES (9)")
    bench.record({"j": "FROM v"}, "--date", "2026-01-02")

    rows = read(bench, "date::text, job_id, resource, content")
    names = ["script", "setting/database", "statistics/main.t", "table/main.t", "view/main.v"]
    assert [resource for date, _, resource, _ in rows if date == "2026-01-02"] == names
    assert [json.loads(row[3])["rows"] for row in rows if row[1:3] == ("j", "statistics/main.t")] == [5, 6]
    assert duckdb.sql(f"SELECT count(*) FROM '{bench.repository}/contents/*.parquet'").fetchall() == [(len(names) + 1,)]


def test_files_name_their_owner(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    (bench.folder / "sql").mkdir()
    (bench.folder / "sql" / "a.sql").write_text(
        "\ufeff-- Daily.\n-- owner: Zoë\n-- priority: 3\nSELECT 1\n-- owner: no"
    )
    (bench.folder / "sql" / "b.sql").write_text("-- id: nightly\n-- environment: staging\nSELECT 2")
    assert bench.record_paths("sql", "--owner", "ops").out == "recorded 2 jobs\n"
    assert read(bench, "DISTINCT job_id, owner, environment, priority") == [
        ("nightly", "ops", "staging", 0),
        ("sql/a", "Zoë", "production", 3),
    ]


def test_query_logs(bench):
    postgres = {"timestamp": "2026-03-01 10:00:00.000 CET", "user": "ann", "error_severity": "LOG"}
    messages = "statement: SELECT 1", "checkpoint starting", "duration: 1.5 ms  execute <unnamed>: SELECT 2 AS b"
    lines = [json.dumps({**postgres, "message": message}) for message in (*messages, "statement: SELECT 5")]
    (bench.folder / "server.json").write_text("\n".join(lines))
    (bench.folder / "own.csv").write_text('query,owner,time\n"SELECT\n3",bob,2026-03-02T23:30:00-05:00\n')
    with duckdb.connect() as logged:
        logged.execute("CALL enable_logging('QueryLog')").execute("SELECT 4").fetchall()
        logged.execute(f"COPY (FROM duckdb_logs WHERE message = 'SELECT 4') TO '{bench.folder}/duck.csv'")
    logs = (bench.folder / name for name in ("server.json", "own.csv", "duck.csv"))
    assert bench.record_paths(*logs, "--owner", "ops").out == "recorded 4 jobs\n"
    assert [row[:3] for row in read(bench, "content, owner, date, resource") if row[3] == "script"][:3] == [
        ("SELECT\n3", "bob", datetime.date(2026, 3, 3)),
        ("SELECT 1", "ann", datetime.date(2026, 3, 1)),
        ("SELECT 2 AS b", "ann", datetime.date(2026, 3, 1)),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"query": ', "log.jsonl:2: "),
        (b'{"sql": "SELECT 1"}', "log.jsonl:2: Object missing required field `query`"),
        (b'{"query": "SELECT 1", "time": "noon"}', "log.jsonl:2: the time must be"),
        (b'{"query": "SELECT 1\\u0000"}', "NUL"),
    ],
    ids=["torn", "no query", "time", "nul"],
)
def test_a_bad_row_is_named_and_nothing_is_stored(bench, line, message):
    (bench.folder / "log.jsonl").write_bytes(b'{"query": "SELECT 1"}\n' + line)
    ran = bench.record_paths(bench.folder / "log.jsonl")
    assert (ran.status, message in ran.err, bench.repository.exists()) == (2, True, False), ran.err


def test_the_last_30_days_are_replayed_newest_recording_and_highest_priority_first(bench, notes):
    def job(days_ago, script="all:ok", **more):
        return {"query": script, "time": str(today() - datetime.timedelta(days_ago)), **more}

    bench.record({"old": job(31), "daily": job(1), "urgent": job(28, priority=1), "test": job(1, environment="test")})
    bench.record({"daily": job(2, "all:error superseded")})
    assert bench.replay(stand_in("a", notes), options=["--environment", "production"]).status == 0
    assert [name for _, name in given(notes)] == ["urgent", "daily"]
    assert bench.replay(stand_in("a", notes), options=["--last-date", today() - datetime.timedelta(2)]).status == 1
    assert sorted(bench.outcomes()) == ["daily", "old", "urgent"]
    ran = bench.replay(stand_in("a", notes), options=["--last-date", "2001-01-30"])
    assert (ran.status, ran.err) == (2, "error: no jobs were recorded from 2001-01-01 to 2001-01-30\n")


def test_a_damaged_or_newer_repository_is_refused(bench):
    bench.record({"j": "SELECT 1"})
    (contents,) = (bench.repository / "contents").iterdir()
    contents.write_bytes(contents.read_bytes()[:-20])
    assert f"{contents} cannot be read" in bench.replay(sys.executable).err
    contents.unlink()
    assert "resources are missing" in bench.replay(sys.executable).err
    (bench.repository / "playback.json").write_text('{"format": 2}')
    assert "reads only format 1" in bench.replay(sys.executable).err
