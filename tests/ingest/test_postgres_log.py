"""PostgreSQL's three log formats, as a real server writes them."""

from datetime import UTC, datetime

import psycopg
import pytest

from retroscope.ingest.formats.postgres_log import LogOptions, LogReader
from tests.support.postgres import LOGGING, Postgres

SCRIPT = "SELECT 'é \"x\", LOG:  y',\n\n\t2 -- two\n, '\n{\n}\n2026-01-01 00:00:00 UTC [1] LOG:  statement: no'"
MESSAGES = [f"statement: {SCRIPT}", "execute <unnamed>: SELECT $1::text"]


@pytest.fixture(scope="module")
def server(servers_allowed):
    with Postgres(17, LOGGING) as server:
        yield server


def work(server, **settings):
    """Work in two databases, and return the first one's name and the logs by suffix."""
    ours, other = server.new_database(), server.new_database()
    with server.logging(log_statement="all", **settings) as logs:
        for url in ours, other:
            with psycopg.connect(url, autocommit=True, application_name="app") as connection:
                connection.execute(SCRIPT)
                connection.execute("SELECT %s::text", ["it's\ntwo lines"])
    return ours.rpartition("/")[2], logs


def entries(data, *options, size=1 << 20):
    reader = LogReader(LogOptions(*options), 1 << 20)
    found = [entry for at in range(0, len(data), size) for entry in reader.feed(data[at : at + size])]
    return [entry for entry in [*found, *reader.finish()] if entry.message in MESSAGES or not entry.severity]


@pytest.fixture(scope="module")
def written(server):
    return work(server, log_line_prefix="%m [%p] %q%u@%d ")


@pytest.mark.parametrize("suffix", [".log", ".csv", ".json"])
def test_each_format_gives_the_same_however_it_arrives(written, suffix):
    database, logs = written
    first, second = found = entries(logs[suffix], database)
    assert [(one.message, one.user, one.database, one.problem) for one in found] == [
        (message, "tester", database, "") for message in MESSAGES
    ]
    assert second.detail == "Parameters: $1 = 'it''s\ntwo lines'"
    assert datetime(2020, 1, 1, tzinfo=UTC) < first.time <= datetime.now(UTC)
    assert first.session == second.session != entries(logs[suffix])[-1].session
    assert entries(logs[suffix], database, size=1) == found
    assert entries(b"\xef\xbb\xbf" + logs[suffix].replace(b"\n", b"\r\n").rstrip(), database) == found


@pytest.mark.parametrize(
    ("settings", "is_given"),
    [
        ({"log_line_prefix": "%t [%p-%l] %q%u@%d "}, False),
        ({"log_line_prefix": "%t:%r:%u@%d:[%p]:"}, False),
        ({"log_line_prefix": "%t [%p]: [%l-1] user=%u,db=%d,app=%a,client=%h "}, False),
        ({"log_line_prefix": "%m [%p]: [%l-1] db=%d,user=%u ", "log_error_verbosity": "verbose"}, False),
        ({"log_line_prefix": "%m [%p] %q[user=%u,db=%d,app=%a] "}, False),
        ({"log_line_prefix": "%m [%p] ", "log_connections": "on"}, False),
        ({"log_line_prefix": "%t-%c-", "log_connections": "on"}, False),
        ({"log_line_prefix": "%n: %-20d|%10u %% %x %c "}, True),
    ],
    ids=lambda value: value["log_line_prefix"] if isinstance(value, dict) else "",
)
def test_a_prefix_tells_the_database_and_the_session(server, settings, is_given):
    database, logs = work(server, **settings)
    found = entries(logs[".log"], database, settings["log_line_prefix"] if is_given else None)
    assert [(one.message, one.user, one.database, one.problem) for one in found] == [
        (message, "tester", database, "") for message in MESSAGES
    ]
    assert all(one.session and one.time for one in found)


@pytest.mark.parametrize("prefix", ["%m [%p] ", "", "%m [%p] %u@%d %a "])
def test_a_database_that_the_prefix_does_not_tell_is_not_guessed(server, prefix):
    database, logs = work(server, log_line_prefix=prefix)
    assert ["does not say which database" in one.problem for one in entries(logs[".log"], database)] == [True] * 4
    assert [one.problem for one in entries(logs[".log"], "*")] == [""] * 4


@pytest.mark.parametrize(("suffix", "old", "new"), [(".json", b'"LOG"', b"LOG"), (".csv", b'"statement', b"statement")])
def test_damage_is_not_passed_over(written, suffix, old, new):
    assert "is not" in entries(written[1][suffix].replace(old, new, 1))[0].problem


def test_a_log_that_was_saved_in_another_shape_is_not_misread(written):
    assert "is not csvlog" in entries(written[1][".csv"].replace(b",LOG,", b",,LOG,"))[0].problem
    reader = LogReader(LogOptions(), 1 << 20)
    (entry,) = [*reader.feed(written[1][".log"].replace(b"\n", b"\r")), *reader.finish()]
    assert "carriage return" in entry.problem


def test_text_in_another_encoding_is_marked():
    reader = LogReader(LogOptions(), 1 << 20)
    found = [*reader.feed("LOG:  é\n".encode("latin-1") + "LOG:  \ufffd\n".encode()), *reader.finish()]
    assert [entry.is_utf8 for entry in found] == [False, True]
