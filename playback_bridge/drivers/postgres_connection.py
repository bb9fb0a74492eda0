"""A connection to PostgreSQL, on which each refusal becomes `Rejected`."""

from __future__ import annotations

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

import psycopg

from .engine import Forbidden, Rejected

Connection = psycopg.Connection[Any]

_LOST = 75  # the exit status that asks for another try: one backend's crash ends all the others too
_EXISTS = ("42P07", "42710", "42723", "42P16")
# These quote whole statements: the job's, or those of a snapshot's functions, which may hold passwords.
_QUOTATIONS = re.compile(r"\n(?:QUERY|CONTEXT):  ")


def open_connection(dsn: str, *, more_options: str = "", **settings: Any) -> Connection:
    try:
        if more_options:
            settings["options"] = f"{psycopg.conninfo.conninfo_to_dict(dsn).get('options', '')} {more_options}"
        return psycopg.connect(dsn, autocommit=True, prepare_threshold=None, client_encoding="UTF8", **settings)
    except psycopg.OperationalError as error:
        raise Rejected(str(error).strip()) from None
    except (psycopg.Error, UnicodeError):
        raise Rejected("the PostgreSQL URL is not valid") from None  # libpq's message would quote the password


@contextlib.contextmanager
def rejecting(connection: Connection) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if connection.broken:
            print(f"the connection to PostgreSQL was lost: {error}", file=sys.stderr)
            sys.exit(_LOST)
        where = error.diag
        stack = f"{where.source_function} in {where.source_file}" if where.source_function else ""
        status = "timeout" if isinstance(error, psycopg.errors.QueryCanceled) else "error"
        message = _QUOTATIONS.split(f"{error.sqlstate}: {error}" if error.sqlstate else str(error))[0]
        kind = Forbidden if isinstance(error, psycopg.errors.InsufficientPrivilege) else Rejected
        raise kind(message, stack, status, exists=error.sqlstate in _EXISTS) from None


def run(connection: Connection, sql: str, *parameters: object) -> list[Any]:
    with rejecting(connection):
        cursor = connection.execute(sql.encode(), parameters or None)
        return cursor.fetchall() if cursor.description else []


def identify(connection: Connection) -> tuple[str, str]:
    ((release, version),) = run(connection, "SELECT current_setting('server_version'), version()")
    return f"postgresql-{release.split()[0]}", version
