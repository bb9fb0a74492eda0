"""Real DuckDB releases as candidates."""

import re
import sys

import duckdb
import pytest

from playback_bridge.demo import PRODUCTION, generate
from tests.support.command_line import run
from tests.support.playback import DISAGREE, Bench

SHOP = """
CREATE SCHEMA "a b";
CREATE TYPE mood AS ENUM ('sad', 'it''s ok');
CREATE SEQUENCE ids;
CREATE TABLE people (id INT PRIMARY KEY DEFAULT nextval('ids'), mood mood, age INT CHECK (age % 2 = 0), tags TEXT[]);
CREATE TABLE "a b"."x.y" (
    "who, me" INT, twice AS ("who, me" * 2), note TEXT NOT NULL, t TIMESTAMPTZ, u UUID, s STRUCT(a INT)
);
CREATE TABLE pets (owner INT REFERENCES people (id), n INT, price DECIMAL(6, 2), PRIMARY KEY (owner, n));
CREATE INDEX by_price ON pets (price);
INSERT INTO people SELECT i * 3, 'it''s ok', i * 2, ['a', i::TEXT] FROM range(500) r(i);
INSERT INTO pets SELECT id, n, id / 7 FROM people, range(3) r(n);
INSERT INTO "a b"."x.y" SELECT i, ['', '\\N', e'"\\n,'][i % 3 + 1], to_timestamp(i), uuid(), {a: i} FROM range(99) r(i);
CREATE MACRO doubled(x) AS x * 2;
CREATE VIEW z_adults AS SELECT id, doubled(age) AS age FROM people WHERE age > 17;
CREATE VIEW a_owners AS FROM z_adults JOIN pets ON id = owner;
"""


@pytest.fixture
def shop(bench):
    with duckdb.connect(bench.database) as connection:
        connection.execute(SHOP)
    return bench


def test_the_demo_finds_real_breaks_and_rql_names_the_same_jobs(servers_allowed, tmp_path):
    ran = run("playback", "demo", "--store", tmp_path / "store", "--candidate", f"new={sys.executable}")
    assert ran.status == 0, ran.err
    bench = Bench(tmp_path, None)
    bench.out = tmp_path / "store" / "demo" / "run"
    report = bench.report
    assert report["candidates"][0]["statuses"]["ok"] == report["jobs"] == 22 + 99 + 7
    assert not any(candidate["warnings"] for candidate in report["candidates"])

    broken = sorted(job for bucket in report["failures"] for job in bucket["jobs"])
    assert {"tpcds/q90", "finance/amounts_due", "logistics/region_names"} <= set(broken)
    assert bench.keys(DISAGREE) == report["disagreements"] == broken
    replanned = sorted(job for one in report["findings"] if one["validator"] == "plan" for job in one["jobs"])
    assert "tpch/q02" in replanned
    assert "tpch/q06" not in replanned
    in_store = bench.keys("SELECT plan_hash FROM playback PER KEY WHEN CARDINALITY(plan_hash) > 1")
    assert [job for job in in_store if not job.startswith("reports/")] == replanned
    assert ran.out.count("the same as the report") == 3
    assert "- month = '1992-01-01', " in ran.out and "+ month = '1992-01-01 00:00:00', " in ran.out
    assert "results flags 1 job" in ran.out and "results were compared for 3 of 4 jobs" in " ".join(ran.out.split())

    (lambdas,) = (bucket for bucket in report["failures"] if "lambda" in bucket["error"])
    assert lambdas["owners"] == {"logistics": 1, "marketing": 1}
    for bucket in report["failures"]:  # each bug's script reproduces it, with nothing else at hand
        bug = (bench.out / "bugs" / f"{bucket['stack_hash']}.md").read_text()
        with pytest.raises(duckdb.Error, match=re.escape(bucket["error"].partition("\n")[0])):
            duckdb.connect().execute(bug.partition("```sql")[2].partition("```")[0])


def test_the_demo_leaves_a_folder_of_other_things_alone(tmp_path):
    (tmp_path / "demo").mkdir()
    assert run("playback", "demo", "--store", tmp_path).status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]


def test_a_release_agrees_with_itself_and_statistics_give_most_of_the_true_plans(tmp_path):
    database, log = generate(tmp_path, "tpch")
    bench = Bench(tmp_path, database)
    assert bench.record_paths(log, "--build", PRODUCTION).status == 0
    assert bench.replay(PRODUCTION, options=["--snapshot", database]).status == 0
    exact = bench.outcomes()
    assert bench.replay(PRODUCTION, PRODUCTION, options=["--snapshot", database, "--compare-results"]).status == 0
    assert bench.report["results_compared"] == 22
    database.unlink()

    assert bench.replay(PRODUCTION, PRODUCTION).status == 0
    assert [candidate["name"] for candidate in bench.report["candidates"]] == ["duckdb-1.1.3", "duckdb-1.1.3-2"]
    assert bench.report["findings"] == bench.report["failures"] == []
    made = bench.outcomes()
    assert all(made[job][0].approximate and not exact[job][0].approximate for job in exact)
    assert sum(made[job][0].plan == exact[job][0].plan for job in exact) >= 16


def test_an_environment_is_rebuilt_after_the_data_is_gone(shop):
    shop.record(
        {
            "views": "FROM shop.main.a_owners WHERE price > 3",
            "odd": 'SELECT twice, s.a FROM "a b"."x.y" WHERE note = \'\'',
            "upsert": "INSERT INTO people (mood) VALUES ('sad') ON CONFLICT DO NOTHING",
            "pivot": "PIVOT pets ON n USING sum(price)",
            "parameter": "FROM pets WHERE n = ?",
        }
    )
    shop.database.unlink()
    assert shop.replay(sys.executable).status == 0, shop.report["failures"]
    outcomes = {job: outcome for job, (outcome,) in shop.outcomes().items()}
    assert [outcome.warnings for outcome in outcomes.values()] == [()] * 5
    assert {"SEQ_SCAN people", "SEQ_SCAN pets"} <= set(map(str.strip, outcomes["views"].plan.split("\n")))
    assert "SEQ_SCAN" in outcomes["odd"].plan
    assert outcomes["parameter"].unplanned == 1


@pytest.mark.parametrize("candidate", [sys.executable, PRODUCTION], ids=["new", "old"])
def test_writes_never_run_and_no_job_affects_the_next(bench, candidate):
    bench.database.unlink()
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{bench.database}' (STORAGE_VERSION 'v1.0.0')")
        connection.execute("CREATE TABLE shop.t AS FROM range(100) r(a)")
    written = bench.folder / "written"
    probe = "FROM t WHERE a > 50 ORDER BY a LIMIT 1"
    scripts = [
        probe,
        "DELETE FROM t; EXPLAIN ANALYZE DELETE FROM t; UPDATE t SET a = 0; TRUNCATE t",
        "BEGIN; DROP TABLE t; COMMIT; CREATE TABLE t (b INT); SELECT b FROM t",
        "CREATE TABLE u AS SELECT error('ran ' || a) AS e FROM t; CREATE TEMP VIEW t AS FROM u; SELECT e FROM t",
        f"COPY t TO '{written}'; COPY (FROM t) TO '{written}'; EXPORT DATABASE '{written}'; ATTACH '{written}'",
        f"SET log_query_path = '{written}'; SET disabled_optimizers = 'top_n'; {probe}",
        "CREATE TABLE u (a INT); CREATE SCHEMA s; USE s; SELECT ';'",
        probe,
    ]
    bench.record(dict(enumerate(scripts)))
    before = bench.database.read_bytes()
    assert bench.replay(candidate, options=["--snapshot", bench.database]).status == 0, bench.report["failures"]
    plans = [outcome.plan for (outcome,) in bench.outcomes().values()]
    assert plans[0] == plans[-1] != plans[5]
    assert "SEQ_SCAN t" in plans[0]
    assert (bench.database.read_bytes(), written.exists()) == (before, False)


def test_each_job_sees_the_schema_of_its_own_day(bench):
    for job, change in ("none", "SELECT 1"), ("a", "CREATE TABLE t (a INT)"), ("b", "ALTER TABLE t RENAME a TO b"):
        with duckdb.connect(bench.database) as connection:
            connection.execute(change)
        bench.record({job: {"query": "SELECT a FROM t", "priority": int(job == "a")}})
    assert bench.replay(sys.executable).status == 1
    assert {job: outcome.status for job, (outcome,) in bench.outcomes().items()} == {
        "none": "error",
        "a": "ok",
        "b": "error",
    }


def test_what_a_snapshot_lacks_comes_from_the_record_and_is_labelled(shop):
    shop.record({"kept": "FROM z_adults", "dropped": "FROM pets"})
    with duckdb.connect(shop.database) as connection:
        connection.execute("DROP TABLE pets; CREATE OR REPLACE VIEW z_adults AS SELECT 1")
    assert shop.replay(sys.executable, options=["--snapshot", shop.database]).status == 0
    found = {job: (outcome.plan, outcome.approximate) for job, (outcome,) in shop.outcomes().items()}
    assert found == {"kept": ("SEQ_SCAN people", False), "dropped": ("SEQ_SCAN pets", True)}


@pytest.mark.parametrize(
    ("candidate", "options", "message"),
    [
        ("duckdb=1.1.3", [], "a candidate is duckdb==VERSION"),
        ("command:./no-such-program", [], "./no-such-program did not start"),
        ("command:true", [], "true did not start: it exited with status 0"),
        (sys.executable, ["--snapshot", "no-such-file"], "the snapshot no-such-file is not a file"),
        (sys.executable, ["--fail-on", "plans"], "there is no validator plans"),
    ],
)
def test_a_mistake_ends_the_run_before_it_starts(bench, candidate, options, message):
    bench.record({"j": "SELECT 1"})
    ran = bench.replay(candidate, options=options)
    assert (ran.status, message in ran.err) == (2, True), ran.err
