"""No password reaches a message, a repository, a journal, a report or the store."""

import shlex
import shutil
import sys

import duckdb
import pytest

from playback_bridge.jobs.repository import Repository
from playback_bridge.jobs.sources import read_jobs
from playback_bridge.model import Case, Job
from playback_bridge.replay.runner import today
from tests.support.playback import Bench, execute

DEFAULTS = {"owner": "ops", "environment": "production", "priority": 0, "time": "2026-01-01"}
STATEMENTS = {
    "ALTER ROLE app PASSWORD 'hunter2' VALID UNTIL 'infinity'": "ALTER ROLE app PASSWORD '***' VALID UNTIL 'infinity'",
    "create user a encrypted password /**/ E'it\\'s hunter2'": "create user a encrypted password /**/ E'***'",
    "ALTER ROLE app PASSWORD 'it''s'\n'hunter2'": "ALTER ROLE app PASSWORD '***'\n'***'",
    "ALTER ROLE app PASSWORD $x$hunter2$x$": "ALTER ROLE app PASSWORD $x$***$x$",
    "ALTER ROLE app PASSWORD 'hunter2": "ALTER ROLE app PASSWORD '***",
    'ALTER ROLE app PASSWORD "hunter2"': 'ALTER ROLE app PASSWORD "***"',
    "ALTER ROLE app PASSWORD hunter2": "ALTER ROLE app PASSWORD '***'",
    "CREATE USER app IDENTIFIED BY 'hunter2'": "CREATE USER app IDENTIFIED BY '***'",
    "CREATE USER MAPPING FOR a SERVER s OPTIONS (\"password\" 'hunter2', secret_key 'hunter2')": None,
    "CREATE SUBSCRIPTION s CONNECTION 'host=h password=''a hunter2''' PUBLICATION p": None,
    "SELECT dblink('host=h password=hunter2', 'SELECT 1')": "SELECT dblink('host=h password=***', 'SELECT 1')",
    "SELECT dblink_exec($$postgresql://app:a@hunter2@h/db$$, 'ALTER ROLE a PASSWORD ''hunter2''')": None,
    "SELECT dblink('host=h password=' || 'hunter2', 'SELECT 1')": None,
    "DO $$ BEGIN EXECUTE 'ALTER ROLE a PASSWORD ''hunter2'''; END $$": None,
    "DO $$ BEGIN EXECUTE format('ALTER ROLE %I PASSWORD %L', 'a', 'hunter2'); END $$": None,
    "SELECT 1 -- ALTER ROLE a PASSWORD 'hunter2'\n/* postgresql://a:hunter2@h */": None,
    "\\connect postgresql://a:hunter2@h/db": None,
    "CREATE PERSISTENT SECRET s (TYPE s3, KEY_ID 'k', SECRET 'hunter2', SESSION_TOKEN hunter2)": None,
    "CREATE SECRET (TYPE http, EXTRA_HTTP_HEADERS MAP {'Authorization': 'Bearer hunter2'})": None,
    "ATTACH 'dbname=d password=hunter2' AS p (TYPE postgres); ATTACH 'f.db' (ENCRYPTION_KEY 'hunter2')": None,
    "ATTACH 'host=h passwd=hunter2' AS m (TYPE mysql); ATTACH 'md:d?motherduck_token=hunter2'": None,
    "SET s3_secret_access_key = 'hunter2'; SET azure_storage_connection_string TO 'AccountKey=hunter2'": None,
    "FROM 's3://b/f.csv?s3_secret_access_key=hunter2'": None,
    "UPDATE users SET password = 'hunter2', hash = crypt('hunter2', salt) WHERE name = 'ann'": None,
    "INSERT INTO u (a, password, b) VALUES (f(1, 'x'), 'hunter2', 'y'), ('z', 'hunter2', '1')": (
        "INSERT INTO u (a, password, b) VALUES (f(1, 'x'), '***', 'y'), ('z', '***', '1')"
    ),
}
INNOCENT = [
    "SELECT password, 'a' FROM users WHERE a.password = b.password AND token = 'c0ffee' AND mail = 'ann@example.com'",
    "SELECT password \"Password\" FROM t WHERE password_changed > '2020-01-01' AND url = 'https://example.com:80/a'",
    "CREATE FUNCTION f(p text) RETURNS bigint AS $$ SELECT count(*) FROM u WHERE password = p $$ LANGUAGE sql",
    "CREATE TABLE u (password text DEFAULT '', key int); ALTER ROLE app PASSWORD NULL",
    "SET password_encryption = 'md5'; CREATE TABLE secret (a text DEFAULT 'x')",
]


def job_of(folder, script):
    (folder / "j.sql").write_text(script)
    (job,) = read_jobs([folder / "j.sql"], DEFAULTS)
    return job


def stored(bench, script="SELECT 1"):
    """Put a job in the repository as it is, which is quicker than recording it."""
    job = Job("j", str(today()), "ops", "production", 0, script)
    Repository(bench.repository, create=True).add([Case(job, "catalog", {})], {}, "duckdb")
    (bench.folder / "log.jsonl").write_text('{"query": "SELECT 1"}')


def everything(bench, *runs):
    """Return all that was printed or stored. Parquet is compressed, so it is read as Parquet."""
    texts = [ran.out + ran.err for ran in runs]
    for path in (path for folder in (bench.repository, bench.out, bench.store) for path in folder.rglob("*.*")):
        if path.suffix == ".parquet":
            texts.append(str(duckdb.read_parquet(str(path)).fetchall()))
        elif path.is_file():
            texts.append(path.read_bytes().decode(errors="replace"))
    return "\n".join(texts)


@pytest.mark.parametrize(("script", "expected"), STATEMENTS.items(), ids=range(len(STATEMENTS)))
def test_a_logged_statement_loses_its_password(tmp_path, script, expected):
    kept = job_of(tmp_path, script).script
    assert "hunter2" not in kept
    assert expected in (None, kept)
    assert job_of(tmp_path, kept).script == kept


@pytest.mark.parametrize("script", INNOCENT, ids=range(len(INNOCENT)))
def test_other_statements_stay_as_they_are(tmp_path, script):
    assert job_of(tmp_path, script).script == script


def test_a_jobs_id_is_no_hash_of_its_password(tmp_path):
    (tmp_path / "log").write_text("query\nALTER ROLE a PASSWORD 'x'\nALTER ROLE a PASSWORD 'y'\n")
    assert len({job.id for job in read_jobs([tmp_path / "log"], DEFAULTS)}) == 1


def test_a_file_that_is_no_log_is_not_quoted_with_its_password(bench):
    (bench.folder / "log.txt").write_text("statement: ALTER ROLE app PASSWORD 'hunter2'\n")
    ran = bench.record_paths(bench.folder / "log.txt")
    assert (ran.status, "ALTER ROLE" in ran.err, "hunter2" in ran.err) == (2, True, False)


def test_definitions_and_statistics_lose_their_passwords_and_still_compile(tmp_path, old_server):
    bench = Bench(tmp_path, old_server.new_database())
    execute(
        bench.database,
        """CREATE EXTENSION dblink;
        CREATE VIEW far AS SELECT * FROM dblink('host=127.0.0.1 password=hunter2', 'SELECT 1') AS t (n int);
        CREATE FUNCTION rotate() RETURNS void LANGUAGE plpgsql AS $$ BEGIN ALTER ROLE a PASSWORD 'hunter2'; END $$;
        CREATE TABLE users AS SELECT 'hunter2' || i AS password, 'ftp://a:hunter2@h' AS url FROM generate_series(1, 9) i
        """,
    )
    bench.record({"a": "SELECT rotate() FROM users, far", "b": "ALTER ROLE tester PASSWORD 'hunter2'"})
    ran = bench.replay(old_server.url())
    assert "hunter2" not in everything(bench, ran)
    assert (ran.status, bench.report["candidates"][0]["warnings"]) == (0, {})


def test_a_repository_that_has_a_password_does_not_pass_it_on(bench):
    stored(bench, "ALTER ROLE app PASSWORD 'hunter2'")
    ran = bench.replay(sys.executable)
    shutil.rmtree(bench.repository)
    assert "ALTER ROLE app" in everything(bench, ran)
    assert "hunter2" not in everything(bench, ran)


@pytest.mark.parametrize("failure", ["print(json.dumps({'status': 'error', 'error': said}))", "sys.exit(said)"])
def test_what_a_candidate_says(bench, failure):
    program = f"""import json, sys
said = "cannot reach postgresql://app:hunter2@db for ALTER ROLE a PASSWORD 'hunter2'"
input(); print(json.dumps({{"protocol": 1, "version": said}}), flush=True)
input(); print(json.dumps({{"failed": {{"setting/database": said}}}}), flush=True)
input(); {failure}"""
    bench.record({"j": "SELECT 1"})
    ran = bench.replay("command:" + shlex.join([sys.executable, "-Sc", program]))
    assert (ran.status, "cannot reach" in everything(bench, ran)) == (1, True)
    assert "hunter2" not in everything(bench, ran)


# Were one of these tried, it would be on a socket in a folder that does not exist, or on loopback's closed port 1.
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:P@%2Fhunter2@127.0.0.1:1/db",
        "postgresql://app:P@%2Fx/hunter2@127.0.0.1:1/db",
        "postgresql://127.0.0.1:hunter2/x@127.0.0.1:1/db",
        "postgresql://127.0.0.1:hunter2/db",
        "postgresql://127.0.0.1:1?password=a@%2Fhunter2",
        "postgresql://app:a#b?hunter2@127.0.0.1:1/db",
        "postgresql://127.0.0.1:1/db?password=a&hunter2",
        "host=127.0.0.1 port=1 password=hunter2",
        "app:hunter2@127.0.0.1:1/db",
    ],
)
def test_a_malformed_url(bench, url):
    stored(bench)
    runs = bench.replay(url), bench.record_paths(bench.folder / "log.jsonl", "--database", url)
    assert [ran.status for ran in runs] == [2, 2]
    assert "hunter2" not in everything(bench, *runs)


@pytest.mark.parametrize("option", ["--snapshot", "--environment", "--validator", "--owner", "--build"])
def test_a_misplaced_url(bench, option, monkeypatch):
    monkeypatch.chdir(bench.folder)
    stored(bench)
    options = option, "postgresql://app:hunter2@127.0.0.1:1/db"
    program = """input(); print('{"protocol": 1}', flush=True)\nwhile input(): print('{"status": "ok"}', flush=True)"""
    if option in ("--owner", "--build"):
        ran = bench.record_paths(bench.folder / "log.jsonl", *options)
    else:
        ran = bench.replay("command:" + shlex.join([sys.executable, "-Sc", program]), options=options)
    assert "hunter2" not in everything(bench, ran) + str([*bench.folder.rglob("*")])
