"""--compare-results on real engines: a changed answer is found, and nothing else passes for one."""

import re
import sys
from types import SimpleNamespace

import duckdb
import pytest

from playback_bridge.demo import PRODUCTION
from playback_bridge.model import Case, Job, Outcome
from playback_bridge.replay.comparison import Result, first_difference
from playback_bridge.replay.results import with_results
from playback_bridge.replay.session import Answer
from tests.support.pages import text_of
from tests.support.playback import HANG_TIMEOUT, Bench, execute

MONTHS = "SELECT date_trunc('month', d)::varchar AS month FROM t"
# Both servers hold the same rows of `t` in opposite orders, and other rows of `drift`.
SHOP = """
CREATE TABLE t AS SELECT i AS id, i % 3 AS kind, 1::float8 / i AS share, (1.0 / i)::real AS rough, '{{}}'::json AS notes
FROM generate_series(1, 300) i ORDER BY i {way};
CREATE TABLE drift (id int, rank int, said text, amount float8, password text);
INSERT INTO drift VALUES (1, {one}, 'same', 1, 'a'), (2, 1, {said}, 1 + {one} * 1e-7, 'hunter{one}');
CREATE VIEW recent AS SELECT id FROM t WHERE now() > '2000-01-01';
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t RETURNING 1';
CREATE FUNCTION coin() RETURNS float8 LANGUAGE plpgsql
    AS 'DECLARE r float8; BEGIN EXECUTE ''SELECT ran'' || ''dom()'' INTO r; RETURN r; END';
CREATE FUNCTION peek() RETURNS text LANGUAGE sql SECURITY DEFINER AS 'SELECT pg_read_file(''PG_VERSION'')';
CREATE AGGREGATE joined(text) (SFUNC = textcat, STYPE = text);
ANALYZE
"""
ON_POSTGRES = {
    "SELECT id FROM t": "same",
    "SELECT id, kind FROM t ORDER BY kind": "same",
    "(SELECT id FROM t ORDER BY kind DESC) -- by a column that is not shown": "same",
    "SELECT id FROM t ORDER BY kind LIMIT 100": "same",
    "SELECT id FROM t ORDER BY id DESC LIMIT 5 OFFSET 2": "same",
    "SELECT kind, sum(share), sum(rough), 'NaN'::float8, NULL::float8 FROM t GROUP BY kind": "same",
    "SELECT string_agg(id::text, ',' ORDER BY id) FROM t": "same",
    "SELECT id, notes FROM t ORDER BY id": "same",
    "COPY (SELECT id FROM t WHERE false) TO STDOUT": "same",
    "SELECT id FROM t ORDER BY kind LIMIT 5": "it is not deterministic: it keeps some",
    "SELECT v FROM (VALUES (2), (1), (3)) tied (v) LIMIT 1 OFFSET 1": "it is not deterministic: it keeps some",
    "SELECT joined(id::text) FROM t": "its rows differ, but ties in the order of its aggregate",
    "SELECT id FROM t LIMIT 5": "it is not deterministic: it keeps some",
    "SELECT DISTINCT ON (kind) id FROM t ORDER BY kind": "it is not deterministic: it keeps some",
    "SELECT sum(id) FROM (SELECT id FROM t LIMIT 5) few": "it is not deterministic: it uses limit without",
    "SELECT array_agg(id) FROM t": "it is not deterministic: it uses array_agg without",
    "SELECT count(*) FROM t WHERE random() < 2": "it is not deterministic: it uses random",
    "SELECT * FROM recent": "it is not deterministic: it uses now",
    "SELECT coin()": "it is not deterministic: one build gives other rows",
    "SELECT id, row_number() OVER (ORDER BY kind) FROM t": "its rows differ, but ties in the order of its row_number",
    "SELECT id, notes FROM t ORDER BY kind": "playback could not tell which of its rows are tied",
    "SELECT id FROM t WHERE id = $1": "it has parameters",
    "SELECT generate_series(1, 200001)": "its results are over the limit",
    "SELECT repeat('x', 100000) FROM t": "its results are over the limit",
    "SELECT 1 / (id - 1) FROM t": "on the baseline, running it ends in an error: 22012",
    "SELECT peek()": "it could reach outside",
    "SELECT wipe()": "not run",
    "WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone": "not run",
    "CREATE TABLE copied AS TABLE t": "not run",
    "SELECT 1; UPDATE t SET id = 0": "beside its query it has a statement that is not run: UPDATE",
    "DECLARE c CURSOR FOR TABLE t": "playback does not read the rows of DECLARE",
    "COPY t (id) TO STDOUT": "playback does not read the rows of COPY",
    "COPY t FROM STDIN": "not run",
    "SHOW work_mem; SELECT 1": "beside its query it has a statement that is not run: SHOW",
    "CREATE VIEW few AS SELECT id FROM t LIMIT 5; TABLE few": "it is not deterministic: it uses limit without",
    "SELECT EXISTS (SELECT FROM drift WHERE rank = 2 LIMIT 1)": "changed: ",
    "CREATE VIEW v AS SELECT rank FROM drift; TABLE v; DROP VIEW v": "changed: ",
    "DROP TABLE IF EXISTS m; CREATE TEMP TABLE m AS SELECT rank FROM drift; TABLE m": "changed: ",
    "SELECT (1700000000 + rank / 2)::float8 FROM drift WHERE id = 1": "changed: ",
    "SELECT t.id FROM t, drift d WHERE d.id = 1 ORDER BY t.id > 100 + 50 * rank": "changed: the same rows come",
    "SELECT id, said FROM drift": r"changed: .* row 2 of 2\n- id = '2', said = 'a \"b\", \\ \(\)'\n\+ .* said = NULL$",
    "SELECT id FROM drift ORDER BY rank": "changed: the same rows come in another order, from row 1",
    "SELECT amount FROM drift WHERE id = 2 UNION ALL SELECT rank FROM drift": "changed: ",
    "SELECT 1 FROM drift WHERE rank > 0": r"changed: the number of rows, 1, became 2; .*\n- no such row",
    "SELECT password FROM drift": r"changed: .*\n- password = '\*\*\*'\n\+ password = '\*\*\*'$",
    "SELECT 1 / (rank - 2), now() FROM drift": "changed: running it ends in an error: 22012",
    "CREATE TEMP TABLE m (r int); INSERT INTO m SELECT rank FROM drift; SELECT 1; TABLE m": "changed: query 2",
}


def mismatches(bench, expected):
    said = bench.verdicts()
    return {sql: said[str(at)] for at, sql in enumerate(expected) if not re.match(expected[sql], said[str(at)])}


def test_postgres(tmp_path, old_server, new_server):
    url = old_server.new_database()
    name = url.rpartition("/")[2]
    execute(new_server.url(), f"CREATE DATABASE {name}")
    execute(url, SHOP.format(way="ASC", one=0, said="""'a "b", \\ ()'"""))
    execute(new_server.url(name), SHOP.format(way="DESC", one=2, said="NULL"))
    bench, options = Bench(tmp_path, url), ["--snapshot", name, "--compare-results"]
    bench.record(dict(enumerate(ON_POSTGRES)))
    ran = bench.replay(old_server.url(), new_server.url(), options=options)
    assert (ran.status, mismatches(bench, ON_POSTGRES)) == (1, {}), ran.err
    said = bench.verdicts()
    assert bench.report["results_compared"] == sum(it.startswith(("same", "changed")) for it in said.values()) - 1
    changed = sorted(job for job, it in said.items() if it.startswith("changed") and "running it" not in it)
    (query,) = re.findall(r"'(SELECT columns_hash.*?)'", text_of("docs/playback.md"), re.S)
    assert bench.keys(query) == changed
    kept = [path.read_bytes() for folder in (bench.out, bench.store) for path in folder.rglob("*") if path.is_file()]
    assert b"hunter2" not in b"".join(kept)


@pytest.fixture
def shop(bench):
    bench.database.unlink()
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{bench.database}' (STORAGE_VERSION 'v1.0.0')")
        connection.execute("CREATE TABLE shop.t AS SELECT id, DATE '2018-01-05' + id::INT AS d FROM range(50) r(id)")
    return bench


def test_a_pass_says_whether_results_were_compared(shop):
    shop.record({"months": MONTHS})
    options = ["--snapshot", shop.database, "--fail-on", "compiles", "--fail-on", "columns"]
    ran = shop.replay(PRODUCTION, sys.executable, options=options)
    assert (ran.status, "; results were not compared" in " ".join(ran.out.split())) == (0, True)
    ran = shop.replay(PRODUCTION, sys.executable, options=[*options, "--compare-results", "--fail-on", "results"])
    assert ran.status == 1
    assert "- month = '2018-01-01'\n  + month = '2018-01-01 00:00:00'" in ran.out


def test_a_changed_type_is_flagged_without_running_anything(shop):
    shop.record({"changed": "SELECT id, date_trunc('month', d) AS month FROM t", "same": "FROM t"})
    assert shop.replay(PRODUCTION, sys.executable, options=["--fail-on", "columns"]).status == 1
    found = [(one["jobs"], one["message"]) for one in shop.report["findings"] if one["validator"] == "columns"]
    assert found == [(["changed"], "  id BIGINT\n- month DATE\n+ month TIMESTAMP")]


@pytest.mark.parametrize("baseline", [sys.executable, PRODUCTION], ids=["itself", "old"])
def test_duckdb(shop, baseline):
    written = shop.folder / "written"
    expected = {
        "SELECT id, id, 'nan'::DOUBLE, [id], {a: d} FROM t ORDER BY id % 2": "same",
        "TABLE t; VALUES (1); (FROM t) UNION (FROM t); UNPIVOT (SELECT id FROM t) ON id; FROM (DESCRIBE t)": "same",
        "FROM t ORDER BY ALL DESC LIMIT 3": "same",
        "PIVOT (SELECT id % 2 AS odd, id FROM t) ON odd USING sum(id)": "same",
        f"COPY (FROM t) TO '{written}'": "same",
        "CREATE TEMP TABLE m AS FROM t; DELETE FROM m WHERE id > 3; SELECT count(*) FROM m": "same",
        "SET default_order = 'DESC'; SELECT id FROM t ORDER BY id LIMIT 1": "same",
        "FROM t ORDER BY id % 2 LIMIT 3": "it is not deterministic",
        "SELECT uuid()": "it is not deterministic",
        "CREATE TEMP MACRO twice(a) AS 2 * a; SELECT twice(id) FROM t": "same",
        "DELETE /* all */ FROM t": "not run",
        "DELETE FROM t; FROM t": "beside its query",
    }
    shop.record(dict(enumerate(expected)))
    options = ["--snapshot", shop.database, "--compare-results", "--fail-on", "results"]
    ran = shop.replay(baseline, sys.executable, options=options)
    assert (ran.status, mismatches(shop, expected), written.exists()) == (3, {}, False), ran.err


def test_another_place_for_nulls_is_a_change_although_rows_are_tied():
    first = Result([("a", "INTEGER")], [[None], ["1"], ["1"]], ties_end=[1])
    last = Result([("a", "INTEGER")], [["1"], ["1"], [None]], ties_end=[2])
    text, doubt = first_difference([first], [last], is_summed=False)
    assert (text.startswith("the same rows come in another order"), doubt) == (True, "")
    assert "rounding" in first_difference([first], [last], is_summed=True).doubt


def test_a_run_that_compares_no_results_does_not_pass(shop):
    shop.record({"writes": "DELETE FROM t"})
    options = ["--snapshot", shop.database, "--compare-results", "--fail-on", "results"]
    assert shop.replay(sys.executable, sys.executable, options=options).status == 3


def test_rows_that_were_made_up_or_that_the_baseline_cannot_give_are_not_compared(shop):
    shop.record({"lacking": "FROM t", "new": "SELECT a: 1", "same": "SELECT 1"})
    with duckdb.connect(shop.database) as connection:
        connection.execute("DROP TABLE t")
    options = ["--snapshot", shop.database, "--compare-results", "--fail-on", "results"]
    assert shop.replay(PRODUCTION, sys.executable, options=options).status == 3
    assert shop.verdicts() == {
        "lacking": "the snapshot lacks the table main.t",
        "new": "only the baseline fails it",
        "same": "same",
    }


@pytest.mark.parametrize(("waited_s", "doubt"), [(1, ""), (55, "it runs too near to the timeout")])
def test_a_timeout_is_judged_by_all_the_time_that_the_baseline_took(waited_s, doubt):
    """A query with LIMIT may take a millisecond, and the runs that find its ties nearly a minute."""
    answers = Answer(results=[Result([], [])], run_ms=1, waited_s=waited_s), Answer("timeout")
    crew = [SimpleNamespace(run=lambda *_, answer=answer: answer) for answer in answers]
    case = Case(Job("a", "2026-01-31", "ann", "production", 0, "FROM t LIMIT 1"), "", {})
    _, outcome = with_results(crew, case, {}, [Outcome("ok")] * 2, timeout_s=60)
    assert (outcome.difference.startswith("running it ends in a timeout"), outcome.doubt) == (True, doubt)


def test_a_job_that_runs_for_ever_is_not_compared_and_the_run_goes_on(shop):
    shop.record({"a": "SELECT sum(hash(i)) FROM range(1000000000000) r(i)"})
    options = ["--snapshot", shop.database, "--compare-results", *HANG_TIMEOUT, "--fail-on", "results"]
    assert shop.replay(sys.executable, sys.executable, options=options).status == 3
    assert "running it ends in a timeout" in shop.verdicts()["a"]
