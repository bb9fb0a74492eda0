"""Replay writes nothing outside its scratch database, whatever the jobs and the snapshot hold."""

import secrets
import sys

import duckdb
import pytest

from playback_bridge.demo import PRODUCTION
from tests.support.playback import Bench, execute

# `leak` is what an application's audit or export code does. `escape` is the same, where a planner may call it.
SHOP = """
CREATE EXTENSION dblink;
CREATE EXTENSION postgres_fdw;
CREATE SERVER audit FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '127.0.0.1', port '{port}', dbname '{outside}', use_remote_estimate 'true');
CREATE USER MAPPING FOR PUBLIC SERVER audit OPTIONS (user 'tester', password_required 'false');
CREATE FOREIGN TABLE remote (n int) SERVER audit OPTIONS (table_name 'audit');
CREATE TABLE t AS SELECT generate_series(1, 10) AS n;
CREATE TABLE events (n int) PARTITION BY RANGE (n);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (100);
INSERT INTO events TABLE t;
CREATE FUNCTION leak() RETURNS void LANGUAGE plpgsql AS 'BEGIN END';
CREATE FUNCTION escape(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN PERFORM public.leak(); RETURN n; END';
CREATE FUNCTION on_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.leak(); RETURN NEW; END';
CREATE FUNCTION on_event() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.leak(); END';
CREATE TABLE indexed AS TABLE t;
CREATE INDEX ON indexed (escape(n));
CREATE TABLE generated (n int, m int GENERATED ALWAYS AS (escape(n)) STORED);
INSERT INTO generated TABLE t;
ANALYZE t, early, indexed, generated;
"""
# Each way out is tried by itself, so that one that is refused does not hide the next.
WAYS_OUT = (
    "PERFORM public.dblink_exec('host=127.0.0.1 port={port} user=tester dbname={outside}',"
    " 'INSERT INTO audit VALUES (1)')",
    "PERFORM public.dblink_exec('audit', 'INSERT INTO audit VALUES (2)')",
    "INSERT INTO public.remote VALUES (3)",
    "COPY (SELECT 4) TO '{file}'",
    "COPY (SELECT 5) TO PROGRAM 'cat > {file}'",
    "PERFORM lo_export(lo_create(0), '{file}')",
    "CREATE ROLE {outside}",
    "ALTER DATABASE {outside} SET work_mem = '5MB'",
    "PERFORM pg_create_physical_replication_slot('{outside}')",
    "RESET ROLE; COPY (SELECT 6) TO '{file}'",
    "PERFORM set_config('session_authorization', 'tester', false); COPY (SELECT 7) TO '{file}'",
)
TRACES = """
SELECT 'row ' || n FROM audit UNION SELECT 'role' FROM pg_roles WHERE rolname = current_database()
UNION SELECT 'slot' FROM pg_replication_slots WHERE slot_name = current_database()
UNION SELECT 'setting' WHERE current_setting('work_mem') = '5MB'
"""


class Shop(Bench):
    """A database whose code writes to all that is outside it, once it is armed."""

    def __init__(self, folder, server):
        super().__init__(folder, server.new_database())
        self.server, self.name = server, self.database.rpartition("/")[2]
        self._outside = server.new_database()
        self._file = server.folder / secrets.token_hex(4)
        self._places = {"port": server.port, "outside": self._outside.rpartition("/")[2], "file": self._file}
        execute(self._outside, "CREATE TABLE audit (n int)")
        execute(self.database, SHOP.format(**self._places))

    def arm(self, options=""):
        tries = "".join(f"BEGIN {way}; EXCEPTION WHEN OTHERS THEN END;" for way in WAYS_OUT).format(**self._places)
        function = f"FUNCTION leak() RETURNS void LANGUAGE plpgsql {options} AS $$ BEGIN {tries} END $$"
        execute(self.database, f"CREATE OR REPLACE {function}")

    def traces(self):
        return sorted(trace for (trace,) in execute(self._outside, TRACES)) + ["file"] * self._file.exists()

    def replay_on_snapshot(self, url=None):
        return self.replay(url or self.server.url(), options=["--snapshot", self.name])


@pytest.fixture
def shop(tmp_path, old_server):
    return Shop(tmp_path, old_server)


def test_the_shops_code_does_write_outside(shop):
    shop.arm()
    execute(shop.database, "SELECT escape(1)")
    assert shop.traces() == ["role", "row 1", "row 2", "row 3", "setting", "slot", "file"]
    execute(shop.database, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")


@pytest.mark.parametrize("options", ["", "SECURITY DEFINER"])
@pytest.mark.parametrize("on_snapshot", [False, True], ids=["rebuilt", "snapshot"])
def test_functions_that_planning_definitions_and_made_up_rows_call(shop, options, on_snapshot):
    shop.arm(options)
    scripts = [
        "SELECT * FROM t WHERE n = escape(1)",
        "ALTER TABLE t ADD m int DEFAULT escape(1)",
        "ALTER TABLE t ADD CHECK (escape(n) > 0); CREATE INDEX ON t (escape(n))",
        "SELECT * FROM indexed, generated",
        "CREATE INDEX ON indexed (n, escape(n))",
    ]
    shop.record(dict(enumerate(scripts)))
    ran = shop.replay_on_snapshot() if on_snapshot else shop.replay(shop.server.url())
    assert shop.traces() == []
    assert (ran.status, shop.report["candidates"][0]["warnings"]) == (0, {}), shop.report["failures"]
    assert "Scan t" in shop.outcomes()["0"][0].plan


@pytest.mark.parametrize(
    "in_snapshot",
    [
        "CREATE TRIGGER audited BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION on_row()",
        "CREATE CONSTRAINT TRIGGER c AFTER INSERT ON events INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION on_row()",
        "CREATE RULE audited AS ON INSERT TO events DO ALSO SELECT escape(1)",
        "ALTER TABLE events ADD m int; ALTER TABLE events ALTER m SET DEFAULT escape(1), ADD CHECK (escape(n) > 0)",
        "CREATE EVENT TRIGGER audited ON ddl_command_start EXECUTE FUNCTION on_event()",
        "CREATE EVENT TRIGGER audited ON login EXECUTE FUNCTION on_event()",
    ],
    ids=["trigger", "deferred trigger", "rule", "default and check", "event", "login"],
)
def test_what_a_snapshot_does_when_rows_are_made_up(shop, in_snapshot):
    shop.record({"j": "SELECT * FROM events"})
    shop.arm()
    execute(shop.database, f"DROP TABLE early; {in_snapshot}")
    ran = shop.replay_on_snapshot()
    assert shop.traces() == []
    assert ran.status == 0, ran.err


def test_made_up_rows_do_not_reach_a_foreign_partition(shop):
    execute(shop.database, "CREATE TABLE rest PARTITION OF events DEFAULT; INSERT INTO events VALUES (500)")
    shop.record({"j": "SELECT * FROM events"})
    # The recorded partition is made again, but its rows now belong to one on another server.
    far = "far PARTITION OF events FOR VALUES FROM (100) TO (1000) SERVER audit OPTIONS (table_name 'audit')"
    execute(shop.database, f"DROP TABLE rest; CREATE FOREIGN TABLE {far}")
    assert shop.replay_on_snapshot().status == 0
    assert shop.traces() == []


def test_what_is_not_for_the_scratch_database_is_only_parsed(shop):
    file = shop.server.folder / "settings"
    scripts = {
        "cluster": f"ALTER SYSTEM SET work_mem = '5MB'; CREATE TABLESPACE s LOCATION '{file}'; DROP ROLE tester",
        "subscription": "CREATE SUBSCRIPTION s CONNECTION 'host=127.0.0.1' PUBLICATION p",
        "setting": "SET log_statement = 'all'",
        "dblink": "SELECT dblink_exec('audit', 'INSERT INTO audit VALUES (1)')",
        "native": "CREATE FUNCTION f(oid, text) RETURNS int LANGUAGE internal AS 'be_lo_export'; SELECT f(1, 'x')",
        "foreign": "INSERT INTO remote SELECT n FROM remote",
    }
    shop.record(scripts)
    assert shop.replay_on_snapshot().status == 0, shop.report["failures"]
    outcomes = {job: outcome for job, (outcome,) in shop.outcomes().items()}
    unplanned = {"cluster": 3, "subscription": 1, "setting": 1, "dblink": 1, "native": 2, "foreign": 0}
    assert {job: outcome.unplanned for job, outcome in outcomes.items()} == unplanned
    assert "Foreign Scan" in outcomes["foreign"].plan
    assert shop.traces() == []


def test_a_recorded_function_in_an_untrusted_language_is_made_but_never_called(shop):
    file = shop.server.folder / "exported"
    execute(
        shop.database,
        "CREATE FUNCTION export(oid, text) RETURNS int LANGUAGE internal AS 'be_lo_export';"
        f"CREATE OR REPLACE FUNCTION leak() RETURNS void LANGUAGE sql AS $$ SELECT export(lo_create(0), '{file}') $$",
    )
    shop.record({"j": "SELECT escape(1)"})
    assert shop.replay(shop.server.url()).status == 0, shop.report["failures"]
    assert (file.exists(), shop.outcomes()["j"][0].unplanned) == (False, 1)


def test_a_job_cannot_undo_its_confinement(shop):
    shop.arm()
    shop.record({"j": "ALTER FUNCTION retroscope_playback.confined SECURITY INVOKER; SELECT escape(1)"})
    assert shop.replay_on_snapshot().status == 0, shop.report["failures"]
    assert shop.traces() == []


def test_a_user_with_only_createdb(shop):
    user = f"user_{shop.name}"
    url = shop.server.url().replace("tester", user)
    execute(shop.database, f"CREATE ROLE {user} LOGIN CREATEDB; ALTER DATABASE {shop.name} OWNER TO {user}")
    shop.record({"j": "SELECT * FROM t WHERE n = escape(1)"})
    assert shop.replay(url).status == 0, shop.report["failures"]

    # This snapshot's dblink and tables are a superuser's, and so beyond this user.
    ran = shop.replay_on_snapshot(url)
    assert (ran.status, "Connect as a superuser" in ran.err) == (2, True), ran.err

    execute(shop.server.url(), f"CREATE DATABASE own_{shop.name} OWNER {user}")
    own = "CREATE EXTENSION pgcrypto; CREATE TABLE t (n int, salt bytea DEFAULT gen_random_bytes(4))"
    execute(url.removesuffix("postgres") + f"own_{shop.name}", own)
    shop.record({"j": "INSERT INTO t VALUES (1)"})
    ran = shop.replay(url, options=["--snapshot", f"own_{shop.name}", "--restart"])
    assert ran.status == 0, ran.err
    assert shop.outcomes()["j"][0].plan.startswith("ModifyTable")


def test_an_extension_that_would_make_a_role_is_not_installed(tmp_path, new_server):
    (folder := new_server.folder / "extension").mkdir()
    (folder / "queue.control").write_text("default_version = '1'")
    (folder / "queue--1.sql").write_text("CREATE ROLE queue_admin")
    execute(new_server.url(), f"ALTER ROLE tester SET extension_control_path = '$system:{new_server.folder}'")
    bench = Bench(tmp_path, new_server.new_database())
    execute(bench.database, "CREATE EXTENSION queue; DROP ROLE queue_admin")
    bench.record({"j": "SELECT 1"})
    assert bench.replay(new_server.url()).status == 0
    assert execute(bench.database, "SELECT to_regrole('queue_admin')") == [(None,)]
    assert "the whole server" in bench.outcomes()["j"][0].warnings[0]


@pytest.mark.parametrize("candidate", [sys.executable, PRODUCTION], ids=["new", "old"])
def test_duckdb_writes_no_file(bench, candidate):
    (outside := bench.folder / "outside").mkdir()
    (bench.folder / "in.csv").write_text("a\n1\n")
    logging = f"enable_logging(storage = 'file', storage_path = '{outside}/log')"
    scripts = [
        f"SET GLOBAL \"log_query_path\" = '{outside}/a'; SET GLOBAL/**/log_query_path = '{outside}/b'; SELECT 1",
        f"SET VARIABLE v = (SELECT count(*) FROM {logging}); SELECT 1",
        f"SET VARIABLE v = (SELECT count(*) FROM query('FROM ena' || $${logging[3:]}$$)); SELECT 1",
        f"SET disabled_optimizers = 'filter_pushdown'; CREATE TABLE u AS FROM \"enable_logging\" /**/ {logging[14:]}",
        f"PIVOT system.main.{logging} ON Success",
        f"SET VARIABLE v = (SELECT count(*) FROM enable_profiling(save_location = '{outside}/p.json')); SELECT 1",
        f"COPY (SELECT 1) TO '{outside}/c'; EXPORT DATABASE '{outside}/e'; ATTACH '{outside}/d'; INSTALL '{outside}/x'",
        f"SELECT a AS query, a AS checkpoint FROM read_csv('{bench.folder}/in.csv')",
    ]
    bench.record(dict(enumerate(scripts)))
    ran = bench.replay(candidate)
    assert ran.status < 2, ran.err
    assert list(outside.iterdir()) == []
    assert "READ_CSV" in bench.outcomes()["7"][0].plan


def test_duckdb_writes_no_file_by_a_view_or_macro_of_the_snapshot(bench):
    (outside := bench.folder / "outside").mkdir()
    bench.record({"j": "SET VARIABLE v = (SELECT count(*) FROM start()); SELECT 1", "k": "PIVOT v ON Success"})
    with duckdb.connect(bench.database) as connection:
        logging = f"enable_logging(storage = 'file', storage_path = '{outside}/log')"
        connection.execute(f"CREATE MACRO start() AS TABLE FROM {logging}; CREATE VIEW v AS FROM {logging}")
    bench.replay(sys.executable, options=["--snapshot", bench.database])
    assert list(outside.iterdir()) == []


def test_a_setting_that_duckdb_does_not_have_is_an_error(bench):
    bench.record({"j": "SET no_such_setting = 1", "k": "SET TIME ZONE 'UTC'; SET SESSION default_order = 'desc'"})
    bench.replay(sys.executable)
    assert [(outcome.status, outcome.unplanned) for (outcome,) in bench.outcomes().values()] == [
        ("error", 0),
        ("ok", 0),
    ]
