"""Recording keeps out of the way of the database that it reads."""

import json
import sys

import duckdb
import psycopg
import pytest

from playback_bridge.jobs.recorder import record
from playback_bridge.jobs.repository import Repository
from playback_bridge.model import Job, PlaybackError
from playback_bridge.replay.candidates import parse_candidate
from tests.support.playback import Bench, execute
from tests.support.servers import wait_for

SCHEMA = "CREATE TABLE t AS SELECT 1 AS a; CREATE VIEW v AS SELECT * FROM t"


def record_while(folder, database, meanwhile):
    """Record one job, and return what is stored. `meanwhile` is called each time that the log is being read."""

    def jobs(_):
        meanwhile()
        yield Job("j", "2026-01-01", "ops", "production", 0, "SELECT * FROM v")

    reader = parse_candidate(database if "://" in database else sys.executable)
    record(folder / "jobs", jobs, reader, database)
    return [content for _, content in Repository(folder / "jobs").contents()]


def statistics_in(contents):
    (statistics,) = (json.loads(content) for content in contents if content.startswith("{"))
    return statistics


@pytest.fixture
def live(old_server):
    execute(url := old_server.new_database(), SCHEMA)
    return url


def test_postgresql_is_not_locked_while_the_log_is_read(tmp_path, live):
    def look():
        execute(live, "BEGIN; LOCK t, v NOWAIT; COMMIT")
        open_transactions = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND state ~ 'in tr'"
        assert execute(live, open_transactions) == []

    assert statistics_in(record_while(tmp_path, live, look))["rows"] == 1


def test_a_lock_that_another_session_holds_ends_the_recording(tmp_path, live):
    bench = Bench(tmp_path, live)
    (tmp_path / "j.sql").write_text("SELECT * FROM v")
    with psycopg.connect(live, options="-c idle_in_transaction_session_timeout=20s") as migration:
        migration.execute("LOCK t")
        ran = bench.record_paths(tmp_path / "j.sql")
        assert (ran.status, "another session has held a lock for over 2 s" in ran.err) == (2, True), ran.err
    assert not bench.repository.exists()


def test_a_large_table_without_statistics_is_not_scanned(tmp_path, live):
    execute(live, "ALTER TABLE t SET (fillfactor = 10); INSERT INTO t SELECT generate_series(2, 100000)")
    rows = statistics_in(record_while(tmp_path, live, lambda: None))["rows"]
    assert rows == pytest.approx(100_000, rel=0.1)
    counted = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE seq_tup_read > 0"
    assert wait_for(lambda: execute(live, counted), "the reader's counts")[0][0] < 50_000


def test_a_table_that_changes_between_two_reads_is_read_again(tmp_path, live):
    migration = ["SET lock_timeout = '1s'; DROP TABLE t CASCADE; " + SCHEMA.replace("AS a", "AS b")]
    contents = record_while(tmp_path, live, lambda: migration and execute(live, migration.pop()))
    assert "CREATE TABLE public.t (b integer)" in contents
    assert [column["name"] for column in statistics_in(contents)["columns"]] == ["b"]


def test_a_duckdb_file_is_free_while_the_log_is_read(bench):
    def write(sql):
        with duckdb.connect(bench.database) as connection:
            connection.execute(sql)

    write(SCHEMA)
    migration = "CREATE TABLE IF NOT EXISTS other (x INT); ALTER TABLE t ADD COLUMN IF NOT EXISTS b INT"
    contents = record_while(bench.folder, str(bench.database), lambda: write(migration))
    assert "CREATE TABLE t(a INTEGER, b INTEGER)" in contents
    assert [column["name"] for column in statistics_in(contents)["columns"]] == ["a", "b"]


def test_a_duckdb_file_that_is_open_for_writing_ends_the_recording(bench):
    with duckdb.connect(bench.database), pytest.raises(PlaybackError, match="another process has had the file open"):
        record_while(bench.folder, str(bench.database), lambda: None)


def test_a_schema_that_never_stands_still_ends_the_recording(tmp_path, live):
    names = iter("bcdefgh")
    with pytest.raises(PlaybackError, match="kept changing"):
        record_while(
            tmp_path, live, lambda: execute(live, f"SET lock_timeout = '1s'; ALTER TABLE t ADD {next(names)} int")
        )
    assert not (tmp_path / "jobs").exists()
