"""auto_explain's logs, as a real server writes them."""

import os
import subprocess
from datetime import UTC, datetime

import pytest

import retroscope
from learner_bridge.plans.auto_explain import log_reader, with_plans
from learner_bridge.plans.sources import LogTail, read_file, rows_of
from learner_bridge.postgres import explain, fetch
from retroscope.ingest.formats.postgres_log import LogOptions
from tests.support.command_line import COMMAND, run
from tests.support.learner import analyzed, constant, saved
from tests.support.servers import wait_for

SQL = "SELECT count(*) FROM tags WHERE tag = 1 AND '}' <> 'é'"


@pytest.fixture
def logged(hinting_server, connection):
    """Run queries under auto_explain. Return what they added to the log with a suffix."""
    logs = {path.suffix: path for path in sorted((hinting_server.folder / "data/log").iterdir())}
    for setting in "log_min_duration = 0", "log_analyze = on", "log_format = json":
        connection.execute(f"SET auto_explain.{setting}")

    def run(suffix, *queries):
        start, mark = logs[suffix].stat().st_size, os.urandom(8).hex()
        for sql in queries:
            connection.execute(sql)
        connection.execute(f"DO $$ BEGIN RAISE LOG '{mark}'; END $$")
        wait_for(lambda: all(mark.encode() in log.read_bytes() for log in logs.values()), "the log")
        return logs[suffix].read_bytes()[start:].rpartition(b"\n")[0] + b"\n"

    return run


@pytest.mark.parametrize("suffix", [".log", ".csv", ".json"])
def test_a_log_gives_the_same_rows_as_explain(connection, logged, tmp_path, suffix):
    expected = analyzed(connection, SQL)
    before = datetime.now(UTC).replace(microsecond=0)
    lookalike = "DO $$ BEGIN RAISE LOG 'x:  duration: 1 ms  plan:%', E'\\n{\\n}'; END $$"
    data = logged(suffix, "SET application_name = 'app'", lookalike, f"/* account='sales' */ {SQL}")
    (tmp_path / "log").write_bytes(data)
    rows = list(read_file(tmp_path / "log", "17", datetime(2000, 1, 1, tzinfo=UTC)))[-1]
    assert [(row.signatures, row.actual_rows) for row in rows] == [(it.signatures, it.actual_rows) for it in expected]
    assert (rows[0].account, rows[0].job) == ("sales", "" if suffix == ".log" else "app")
    assert before <= rows[0].time <= datetime.now(UTC)
    reader = log_reader(LogOptions())
    bytewise = [entry for at in range(len(data)) for entry in with_plans(reader.feed(data[at : at + 1]))]
    assert rows_of(bytewise[-1], "17") == rows


@pytest.mark.parametrize(
    ("suffix", "database", "said"),
    [
        (".csv", "postgres", "added 1 plan"),
        (".json", "shop", "holds no plan of the database shop"),
        (".log", "postgres", "does not say which database"),
    ],
)
def test_only_the_plans_of_the_given_database_are_collected(logged, tmp_path, suffix, database, said):
    (tmp_path / "log").write_bytes(logged(suffix, SQL))
    options = "--telemetry", tmp_path / "t.parquet", "--engine-version", "17", "--log-database", database
    ran = run("learner", "collect", tmp_path / "log", *options)
    assert said in ran.out + ran.err


@pytest.mark.parametrize("suffix", [".log", ".csv", ".json"])
def test_a_tail_survives_torn_writes_rotation_and_truncation(logged, tmp_path, suffix):
    data, log = logged(suffix, SQL), tmp_path / "server.log"
    log.write_bytes(data + data[:200])
    tail = LogTail(log, from_start=False)

    def add(part, path=log):
        with path.open("ab") as file:
            file.write(part)

    def counts():
        return [rows_of(entry)[-1].actual_rows for entry in tail.poll()]

    add(data[200:] + data[:300])
    assert counts() == []  # neither what was there, nor the rest of a plan that began before
    add(data[300:] + data)
    log.rename(tmp_path / "old")
    assert counts() == [6667] * 2
    add(data, tmp_path / "old")
    add(data * 2)
    assert counts() == [6667] * 3
    log.write_bytes(data)
    assert counts() == [6667]
    tail.close()


def test_a_tail_reads_a_file_that_came_and_went_between_two_looks(logged, tmp_path):
    def add(name, seconds, *queries):
        (tmp_path / name).write_bytes(logged(".log", *queries))
        os.utime(tmp_path / name, (seconds, seconds))

    add("thu.log", 1, SQL)
    add("fri.log", 2, SQL)
    tail = LogTail(tmp_path, from_start=False)
    add("sat.log", 3, "SELECT 1")
    add("mon.log", 4, SQL, SQL)
    assert [rows_of(entry)[-1].actual_rows for _ in range(4) for entry in tail.poll()] == [1, 6667, 6667]
    tail.close()


def test_follow_reports_a_live_server_through_a_rotation(hinting_server, connection, logged, tmp_path):
    path = saved(tmp_path / "feedback.json", constant([(analyzed(connection, SQL)[-1], 6667)]))
    logged(".log")
    folder, store = hinting_server.folder / "data/log", tmp_path / "store"
    command = [*COMMAND, "learner", "follow", folder, "--feedback", path, "--store", store, "--node-name", "pg1"]

    def errors():
        try:
            rows = retroscope.open(store).query("SELECT q_error FROM learner PER KEY").rows()
        except retroscope.QueryError:  # nothing is logged yet
            return []
        return [round(row["q_error"]["pg1"]) for row in rows]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "following" in process.stderr.readline()
            logged(".log", "SET auto_explain.log_format = text", "SELECT 1", "SET auto_explain.log_format = json")
            logged(".log", "SET auto_explain.log_analyze = off", "SELECT 1", "SET auto_explain.log_analyze = on")
            explain(connection, SQL)  # as `steer` may, which is no cause for a warning
            logged(".log", "SET auto_explain.log_timing = off", f"/* job='nightly' */ {SQL}")
            wait_for(errors, "the first plan")
            names = set(folder.iterdir())
            wait_for(lambda: fetch(connection, "SELECT pg_rotate_logfile()") and set(folder.iterdir()) - names, "it")
            connection.execute(SQL.replace("tag = 1", "tag = 9"))
            wait_for(lambda: len(errors()) == 2, "the second plan")
        finally:
            process.terminate()
        _, warnings = process.communicate()
    assert (process.returncode, errors()) == (0, [1, 6667])
    timed = retroscope.open(store).query("SELECT plain_seconds FROM learner_jobs PER KEY").rows()
    assert timed[0]["key"] == "nightly" and timed[0]["plain_seconds"]["pg1"] > 0
    assert warnings.splitlines() == [
        "warning: skipped a plan: the plan is not JSON; set auto_explain.log_format = json",
        "warning: skipped a plan: it has no actual counts; set auto_explain.log_analyze = on",
    ]
