"""Talking to a PostgreSQL server."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import psycopg
from psycopg.pq import PipelineStatus, TransactionStatus
from psycopg.rows import tuple_row

from learner_bridge.errors import LearnerError
from learner_bridge.plans.telemetry import Row, flatten, read_plan
from retrolog.redaction import redact
from retrolog.urls import check_postgres_url

Connection = psycopg.Connection[Any]
Parameters = Sequence[Any] | Mapping[str, Any] | None

_CONNECT_S = 10
_PLANNABLE = re.compile(
    r"(?:\s|--[^\n]*+|/\*.*?\*/)*+(?!(?:ALTER|DO|SET|COPY|CREATE\s+(?:ROLE|USER|GROUP|SERVER|SUBSCRIPTION))\b)",
    re.I | re.S,
)
_LITERAL = re.compile(r"""(at or near ")(?:\w?&?'|\$).*""", re.S)


@contextlib.contextmanager
def connected(dsn: str) -> Iterator[Connection]:
    """Open a session that obeys hints. Whatever the server refuses meanwhile becomes a `LearnerError`."""
    if not dsn.strip():  # an unset shell variable, which would otherwise mean the default server
        raise LearnerError("the DSN is empty")
    if dsn.startswith(("postgresql://", "postgres://")):
        check_postgres_url(dsn, LearnerError)
    try:
        psycopg.conninfo.conninfo_to_dict(dsn)
    except (psycopg.Error, UnicodeError):  # its message would quote the password
        raise LearnerError("the DSN is neither a postgresql:// URL nor a list of NAME=VALUE") from None
    try:
        with psycopg.connect(dsn, autocommit=True, connect_timeout=_CONNECT_S) as connection:
            _load_hints(connection)
            yield connection
    except psycopg.Error as error:
        raise LearnerError(f"PostgreSQL: {reason(error)}") from None


@contextlib.contextmanager
def aside(connection: Connection) -> Iterator[None]:
    """Borrow another's connection, so that a statement that fails aborts nothing of theirs."""
    # In a pipeline, the errors of their earlier statements would come to us, and they would never see them.
    if connection.info.pipeline_status != PipelineStatus.OFF:
        raise LearnerError("the connection is in pipeline mode")
    if connection.info.transaction_status not in (TransactionStatus.IDLE, TransactionStatus.INTRANS):
        raise LearnerError("the connection is busy, closed or in a failed transaction")
    with connection.transaction():
        yield


def reason(error: Exception) -> str:
    """Return an error's message, without the text of the statement, which may hold a password."""
    primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    return redact(_LITERAL.sub(r'\1***"', primary or str(error)))


def fetch(connection: Connection, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
    """Run one statement, planned afresh."""
    kind = psycopg.RawCursor if issubclass(connection.cursor_factory, psycopg.RawCursor) else psycopg.Cursor
    # Binary results need the extended protocol, in which the server refuses a second statement after a semicolon.
    with kind(connection, row_factory=tuple_row) as cursor:
        return cursor.execute(sql.encode(connection.info.encoding), parameters, prepare=False, binary=True).fetchall()


def explain(connection: Connection, sql: str, parameters: Parameters = None, *, analyze: bool = False) -> Any:
    if not _PLANNABLE.match(sql):  # the server would log the failure, with any password that the statement sets
        raise LearnerError("the statement has no plan")
    return fetch(connection, f"EXPLAIN (ANALYZE {analyze}, FORMAT JSON) {sql}", parameters)[0][0]


def planned(connection: Connection, sql: str, parameters: Parameters = None) -> list[Row]:
    return flatten(read_plan(explain(connection, sql, parameters), sql))


def _load_hints(connection: Connection) -> None:
    if not fetch(connection, "SELECT FROM pg_settings WHERE name = 'pg_hint_plan.enable_hint'"):
        try:
            connection.execute("LOAD 'pg_hint_plan'")
        except psycopg.Error as error:
            raise LearnerError(
                f"the server needs pg_hint_plan, in session_preload_libraries: {reason(error)}"
            ) from None
    connection.execute("SET pg_hint_plan.enable_hint = on")
