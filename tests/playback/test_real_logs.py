"""Jobs from what a real PostgreSQL logged, and the settings and aggregates that they need."""

import subprocess

import psycopg
import pytest

from playback_bridge.jobs.repository import Repository
from playback_bridge.jobs.server_logs import logged_statements
from playback_bridge.jobs.sessions import Sessions
from playback_bridge.jobs.templates import template
from retroscope.ingest.formats.postgres_log import LogOptions
from tests.support.playback import Bench, execute
from tests.support.postgres import LOGGING, Postgres

SESSION = [
    "CREATE TEMP TABLE picked AS\nSELECT aid FROM pgbench_accounts WHERE aid < 5",
    "INSERT INTO picked VALUES (7)",
    "INSERT INTO picked VALUES (8), (9)",
    'CREATE TEMP TABLE "Total" AS SELECT sum(aid) FROM picked',
    "DROP TABLE picked",
    'SELECT * FROM "Total"',
]


@pytest.fixture(scope="module")
def server(servers_allowed):
    with Postgres(17, LOGGING) as server:
        yield server


@pytest.fixture(scope="module")
def logged(server):
    url, other = server.new_database(), server.new_database()
    pgbench = [server.prefix / "bin" / "pgbench", url, "--no-vacuum"]
    subprocess.run([*pgbench, "--initialize", "--init-steps=dtp"], check=True, capture_output=True)
    execute(url, "INSERT INTO pgbench_branches VALUES (1, 0)")
    with server.logging(log_statement="all", log_line_prefix="%m [%p] %q%u@%d ") as logs:
        subprocess.run([*pgbench, "--transactions=40", "-f", script(server)], check=True)
        execute(other, "CREATE TABLE elsewhere (a int); SELECT a FROM elsewhere")
        with psycopg.connect(url, autocommit=True) as one, psycopg.connect(url, autocommit=True) as two:
            two.execute("CREATE TEMP TABLE picked (name text)")
            for sql in SESSION:
                one.execute(sql)
            two.execute("SELECT name FROM picked WHERE name = %s", ["it's private"])
    return url, logs


def script(server):
    (path := server.folder / "transfer.sql").write_text(
        "\\set aid random(1, 100000)\n\\set delta random(-5000, 5000)\nBEGIN;\n"
        "UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;\n"
        "INSERT INTO pgbench_history (aid, delta, mtime) VALUES (:aid, :delta, CURRENT_TIMESTAMP);\nEND;\n"
    )
    return path


def scripts(bench):
    return [content for _, content in Repository(bench.repository).contents()]


@pytest.mark.parametrize("suffix", [".log", ".csv", ".json"])
def test_a_log_gives_one_job_for_each_template_of_its_database_and_each_compiles(tmp_path, server, logged, suffix):
    bench = Bench(tmp_path, logged[0])
    (tmp_path / "log").write_bytes(logged[1][suffix])
    ran = bench.record_paths(tmp_path / "log")
    assert ran.out == "recorded 12 jobs\n", ran.err  # four of pgbench, and eight of the two sessions
    assert bench.replay(server.url()).status == 0, bench.report["failures"]
    assert ";\n".join([*SESSION[:2], SESSION[3], SESSION[5]]) in scripts(bench)
    assert not any("private" in script for script in scripts(bench))


def test_a_temporary_table_that_is_made_anew_forgets_the_old_one():
    sessions, create = Sessions(), "CREATE TEMP TABLE m (a int) ON COMMIT DROP"
    logged = [create, "INSERT INTO m VALUES (1)", f"{create}; TABLE m", "TABLE m", "DISCARD ALL", "TABLE m"]
    jobs = [sessions.standalone("log", "one", sql) for sql in logged]
    assert jobs[2:] == [logged[2], f"{create};\nTABLE m", *logged[4:]]


def test_a_prepared_statement_may_have_a_colon_in_its_name(tmp_path):
    (log := tmp_path / "log").write_text("2026-01-31 09:30:00 UTC [7] ann@shop LOG:  execute user:get: SELECT ': '\n")
    ((_, fields),) = logged_statements(log, LogOptions(), keep_parameters=False)
    assert fields["query"] == "SELECT ': '"


def test_parameters_are_stored_on_request(tmp_path, logged):
    bench = Bench(tmp_path, logged[0])
    (tmp_path / "log").write_bytes(logged[1][".log"])
    assert bench.record_paths(tmp_path / "log", "--keep-parameters").status == 0
    assert any(script.endswith("name = 'it''s private'") for script in scripts(bench))


def test_what_a_prefix_does_not_tell_is_not_guessed(tmp_path, server, logged):
    with server.logging(log_statement="all", log_line_prefix="%m ") as logs:
        execute(logged[0], SESSION[0])
    bench = Bench(tmp_path, logged[0])
    (tmp_path / "log").write_bytes(logs[".log"])
    assert "does not say which database" in bench.record_paths(tmp_path / "log").err
    assert "does not say which session" in bench.record_paths(tmp_path / "log", "--log-database", "*").err
    assert not bench.repository.exists()


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("SELECT a + -5, 'x' FROM t WHERE b IN (1, 2) /* id=1 */", "SELECT a + 7.5,  'y' FROM t WHERE b IN (3);", True),
        ("INSERT INTO t VALUES (1, 'a'), (2, 'b')", "INSERT INTO t VALUES (-1e5, $$c$$)", True),
        ("SELECT a FROM t ORDER BY a LIMIT 1", "SELECT a FROM t ORDER BY a LIMIT 2", True),
        ("SELECT a, b FROM t ORDER BY b DESC, 1", "SELECT a, b FROM t ORDER BY b DESC, 2", False),
        ("SELECT a::numeric(9, 2) FROM t", "SELECT a::numeric(9, 3) FROM t", False),
        ('SELECT "1" FROM t1', 'SELECT "2" FROM t1', False),
        ("SELECT a FROM t1", "SELECT a FROM t2", False),
        ("SELECT date_trunc('hour', d) FROM t", "SELECT date_trunc('month', d) FROM t", False),
        ("SELECT date_trunc('day', '2020-01-01'::date)", "SELECT date_trunc('day', '2021-01-01'::date)", True),
        ("SELECT to_char(max(d), 'YYYY') FROM t", "SELECT to_char(max(d), 'IW') FROM t", False),
        ("SELECT to_date('1999', 'YYYY'), 'a'", "SELECT to_date('2000', 'YYYY'), 'b'", True),
        ("FROM 'a.csv'", "FROM 'b.parquet'", False),
        ("FROM read_csv( 'a.csv')", "FROM read_csv( 'b.csv')", False),
        ("SELECT 'a'::regclass", "SELECT 'b'::regclass", False),
        ("SELECT a IS DISTINCT FROM 'x' FROM t", "SELECT a IS DISTINCT FROM 'y' FROM t", True),
        ("SET work_mem = '1MB'", "SET work_mem = '2MB'", False),
        ("DO 'BEGIN a; END'", "DO 'BEGIN b; END'", False),
    ],
)
def test_only_literals_are_folded(one, other, is_same):
    assert (template(one) == template(other)) == is_same


@pytest.fixture
def shop(tmp_path, server):
    url = server.new_database()
    execute(
        url, "CREATE TABLE t AS SELECT i AS id, 'n' || i AS name, current_date + i AS d FROM generate_series(1, 999) i"
    )
    execute(url, "CREATE INDEX by_id ON t (id); ANALYZE t")
    return Bench(tmp_path, url)


def test_jobs_are_planned_under_the_settings_of_their_database_and_role(shop, server):
    name, query = shop.database.rpartition("/")[2], "SELECT * FROM t WHERE id = 5"
    execute(
        shop.database,
        f"ALTER DATABASE {name} SET enable_indexscan = off; ALTER DATABASE {name} SET app.key = 'hunter2';"
        "CREATE ROLE ann LOGIN; ALTER ROLE ann SET enable_bitmapscan = off; CREATE ROLE bob LOGIN;"
        f"ALTER ROLE bob SET enable_indexscan = off; ALTER ROLE bob IN DATABASE {name} SET enable_indexscan = on",
    )
    shop.record({owner: {"query": query, "owner": owner} for owner in ("ann", "bob", "finance")})
    assert shop.replay(server.url(), options=["--snapshot", name]).status == 0
    plans = {job: outcome.plan.split()[0] for job, (outcome,) in shop.outcomes().items()}
    assert plans == {"ann": "Seq", "bob": "Index", "finance": "Bitmap"}
    assert not any("hunter2" in script for script in scripts(shop))


def test_a_changed_plan_has_its_cost_and_its_time(shop, server):
    shop.record({"j": "SELECT * FROM t WHERE id = 5"})
    options = ["--snapshot", shop.database.rpartition("/")[2], "--compare-results"]
    ran = shop.replay(server.url(), f"{server.url()}?options=-cenable_indexscan%3Doff", options=options)
    (measures,) = (one["measures"]["j"] for one in shop.report["findings"] if one["validator"] == "plan")
    before, after = measures["cost"]
    assert 0 < before <= after and len(measures["run_ms"]) == 2
    assert f"estimated cost {before:.0f} became {after:.0f}; " in ran.out


def test_aggregates_are_recorded(shop, server):
    execute(
        shop.database,
        "CREATE FUNCTION step(text, text) RETURNS text LANGUAGE sql RETURN $1 || $2;"
        "CREATE AGGREGATE joined(text) (SFUNC = step, STYPE = text, INITCOND = 'it''s', PARALLEL = SAFE);"
        "CREATE AGGREGATE tally(*) (SFUNC = int8inc, STYPE = int8, INITCOND = 0, COMBINEFUNC = int8pl);"
        "CREATE AGGREGATE gather(anycompatible) (SFUNC = array_append, STYPE = anycompatiblearray);"
        "CREATE VIEW names AS SELECT joined(name), tally(*), gather(id) FROM t",
    )
    shop.record({"j": "SELECT * FROM names"})
    for options in [], ["--snapshot", shop.database.rpartition("/")[2]]:
        ran = shop.replay(server.url(), options=options)
        assert ran.status == 0, ran.out + ran.err
        ((outcome,),) = shop.outcomes().values()
        assert (outcome.columns, outcome.warnings) == (("joined text", "tally bigint", "gather integer[]"), ())


def test_the_types_of_parameters_are_inferred_or_else_named_as_the_cause(shop, server):
    inferred = [
        "SELECT id FROM t WHERE id BETWEEN $1 AND $2 + $3",
        "SELECT id FROM t WHERE name = $1 AND d BETWEEN $2 AND $3 + $4 AND id < $5 * $6",
        "SELECT extract($1 FROM d) FROM t WHERE d < date $2 + interval $3 day",
        "SELECT sum(CASE WHEN name = $1 OR name LIKE $2 THEN $3 ELSE $4 END) FROM t",
        "SET work_mem = '8MB'; SELECT concat(name, $2), -$4 FROM t",
    ]
    shop.record({**dict(enumerate(inferred)), "hopeless": "SELECT id % $1 FROM t GROUP BY id % $2", "gone": "TABLE u"})
    assert shop.replay(server.url(), server.url(), options=["--fail-on", "compiles"]).status == 3
    assert {doubt["cause"]: doubt["jobs"] for doubt in shop.report["doubts"]} == {
        "the baseline fails too": ["gone"],
        "the types of its parameters were not recorded, and could not be inferred": ["hopeless"],
    }
