"""Two real PostgreSQL majors as candidates."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.playback import DISAGREE, HANG_TIMEOUT, Bench
from tests.support.postgres import Postgres
from tests.support.servers import wait_for

SHOP = """
CREATE SCHEMA "a b";
CREATE TYPE mood AS ENUM ('sad', 'ok');
CREATE DOMAIN code AS varchar(3);
CREATE TABLE people (
    id serial PRIMARY KEY, mood mood, code code, born date, notes json NOT NULL, tags text[], token uuid UNIQUE,
    twice int GENERATED ALWAYS AS (id * 2) STORED
);
CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, person int REFERENCES people, total numeric(8, 2), state char(4)
);
CREATE INDEX by_state ON orders (state);
CREATE TABLE "a b".events (day date, n int, PRIMARY KEY (day, n)) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF "a b".events FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE late PARTITION OF "a b".events DEFAULT;
INSERT INTO people (mood, code, born, notes, tags, token)
SELECT 'ok', (i % 500)::text, date '1970-01-01' + i, '{}', ARRAY['a', i::text], md5(i::text)::uuid
FROM generate_series(1, 2000) i;
INSERT INTO orders (person, total, state)
SELECT i % 2000 + 1, i / 7.0, CASE WHEN i % 1000 = 0 THEN 'open' ELSE 'done' END FROM generate_series(1, 35000) i;
INSERT INTO "a b".events SELECT date '2020-01-01' + i % 700, i FROM generate_series(1, 2000) i;
CREATE FUNCTION net(numeric) RETURNS numeric LANGUAGE sql IMMUTABLE RETURN $1 * 0.8;
CREATE FUNCTION stall() RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN PERFORM pg_sleep(600); RETURN 1; END';
CREATE VIEW spending AS SELECT person, sum(net(total)) AS spent FROM orders GROUP BY person;
CREATE MATERIALIZED VIEW rich AS SELECT * FROM spending WHERE spent > 100;
CREATE VIEW vacuuming AS SELECT wal_write FROM pg_stat_wal;
ANALYZE;
CREATE TABLE unanalysed AS SELECT i, i::text AS t FROM generate_series(1, 500) i;
"""
STEADY = {
    "rare": "SELECT * FROM orders WHERE state = 'open'",
    "common": "SELECT * FROM orders WHERE state = 'done'",
    "join": "SELECT mood, spent FROM people JOIN spending ON person = id WHERE born < '1971-01-01'",
    "pruned": """SELECT * FROM "a b".events WHERE day < '2020-06-01'""",
    "parameter": "SELECT * FROM people WHERE id = $1",
    "others": "SELECT * FROM rich, unanalysed",
}


@pytest.fixture(scope="module")
def servers(servers_allowed):
    with Postgres(17) as old, Postgres(18) as new:
        yield old, new


@pytest.fixture(scope="module")
def production(servers):
    with psycopg.connect(url := servers[0].new_database()) as connection:
        connection.execute(SHOP.encode())
    return url


@pytest.fixture
def shop(tmp_path, production):
    return Bench(tmp_path, production)


def ask(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchall()


def scratch_databases(server):
    return ask(server.url(), "SELECT datname FROM pg_database WHERE datname LIKE 'retroscope%'")


def test_an_upgrade_from_17_to_18(shop, servers):
    self_join = "SELECT a.id FROM people a JOIN people b USING (id)"
    shop.record({**STEADY, "self join": self_join, "monitoring": "SELECT * FROM vacuuming"})
    assert shop.replay(*(f"pg{server.major}={server.url()}" for server in servers)).status == 1
    report = shop.report
    assert [candidate["warnings"] for candidate in report["candidates"]] == [{}, {}]
    (bucket,) = report["failures"]
    # The job misses its view, but is told what broke the view.
    assert (bucket["jobs"], bucket["candidates"]) == (["monitoring"], ["pg18"])
    assert '"wal_write" does not exist' in bucket["error"]
    assert shop.keys(DISAGREE) == report["disagreements"] == ["monitoring"]
    (diff,) = (finding["message"] for finding in report["findings"] if finding["jobs"] == ["self join"])
    assert diff.startswith("- Hash Join Inner")
    assert [scratch_databases(server) for server in servers] == [[], []]


def test_a_server_agrees_with_itself_and_statistics_give_the_true_plans(shop, servers):
    shop.record(STEADY)
    url = servers[0].url()
    assert shop.replay(url, url).status == 0, shop.report["findings"]
    made = {job: outcomes[0] for job, outcomes in shop.outcomes().items()}
    assert shop.replay(url, options=["--snapshot", shop.database.rpartition("/")[2]]).status == 0
    exact = {job: outcomes[0] for job, outcomes in shop.outcomes().items()}
    assert all(made[job].approximate and not exact[job].approximate for job in STEADY)
    assert (made["rare"].plan, made["common"].plan) == ("Index Scan orders using by_state", "Seq Scan orders")
    assert [job for job in STEADY if made[job].plan != exact[job].plan and job != "others"] == []


def test_writes_never_run_and_no_job_affects_the_next(shop, servers):
    written = servers[0].folder / "written"
    scripts = [
        STEADY["rare"],
        "DELETE FROM orders; EXPLAIN ANALYZE DELETE FROM orders; TRUNCATE orders; DO 'BEGIN DELETE FROM orders; END'",
        "BEGIN; DROP TABLE orders CASCADE; COMMIT; CREATE TABLE orders (b int); SELECT b FROM orders",
        "SELECT 1 / (id - id) AS x INTO TEMP u FROM orders; CREATE TABLE w AS TABLE u; SELECT x FROM w",
        f"COPY orders TO '{written}'; CREATE ROLE made; CREATE DATABASE made",
        f"SET enable_indexscan = off; {STEADY['rare']}",
        # With this setting the server ends the text elsewhere, and so sees a second statement.
        r"SET standard_conforming_strings = off; SELECT '\''; CREATE ROLE made; COMMIT; --'",
        STEADY["rare"],
    ]
    shop.record(dict(enumerate(scripts)))
    shop.replay(shop.database, options=["--snapshot", shop.database.rpartition("/")[2]])
    outcomes = [outcome for (outcome,) in shop.outcomes().values()]
    assert [outcome.status for outcome in outcomes] == ["ok"] * 6 + ["error", "ok"], outcomes
    assert outcomes[0].plan == outcomes[-1].plan != outcomes[5].plan
    assert ask(shop.database, "SELECT count(*), to_regrole('made') FROM orders") == [(35000, None)]
    assert not written.exists()


def test_a_hang_is_the_jobs_result(shop, servers):
    shop.record({"a": "SELECT stall()", "b": "SELECT 1"})
    assert shop.replay(servers[1].url(), options=HANG_TIMEOUT).status == 1
    assert [outcome.status for (outcome,) in shop.outcomes().values()] == ["timeout", "ok"]


def test_a_job_that_crashes_the_server_is_blamed_and_the_run_goes_on(shop, servers):
    server, crashed = servers[1], set()

    def crash_the_stalled():
        try:
            stalled = ask(server.url(), "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        except psycopg.OperationalError:  # it is recovering
            stalled = []
        for (pid,) in set(stalled) - crashed:
            crashed.add((pid,))
            os.kill(pid, signal.SIGKILL)  # a backend of the server that this module started
        return len(crashed) == 3

    shop.record({"a": "SELECT stall()", "b": "SELECT 1"})
    with ThreadPoolExecutor(1) as thread:
        crashing = thread.submit(wait_for, crash_the_stalled, "three tries")
        assert shop.replay(server.url()).status == 1
        crashing.result()
    assert [outcome.status for (outcome,) in shop.outcomes().values()] == ["crash", "ok"]
    assert scratch_databases(server) == []


def test_a_password_is_never_shown_or_stored(shop, servers):
    shop.record({"j": "SELECT 1"})
    url = servers[0].url().replace("tester", "tester:hunter2")
    runs = [shop.replay(candidate) for candidate in (url, f"{url}?nonsense=1", f"{url}_missing", f"x{url}")]
    assert [ran.status for ran in runs] == [0, 2, 2, 2]
    stored = b"".join(path.read_bytes() for path in shop.folder.rglob("*") if path.is_file())
    assert b"hunter2" not in stored + "".join(ran.out + ran.err for ran in runs).encode()
