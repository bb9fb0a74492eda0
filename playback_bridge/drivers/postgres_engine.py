"""Compiling with a PostgreSQL server, in a scratch database that is dropped afterwards."""

from __future__ import annotations

import contextlib
import re
import secrets
import signal
import time
from collections.abc import Iterator

import psycopg

from .engine import Column, Engine, Explained, Forbidden, Message, Rejected, Row
from .postgres_confinement import SCHEMA, Confinement, options_against_login_triggers, powerless_role
from .postgres_connection import identify, open_connection, rejecting, run
from .postgres_parameters import OF_TYPES, PARAMETER, Refusal, as_valid_syntax, with_types
from .results import MOST_CHARACTERS, MOST_ROWS, NotReadOnly, TooLarge
from .rows import make_rows, rows_to_make
from .statements import has_parameters, quoted

_PREFIX = "retroscope_playback_"
_HARMFUL_SETTING = re.compile(
    r"\b(?:ROLE|AUTHORIZATION|TRANSACTION|ALL|\w*_timeout|transaction_\w+|client_\w+)\b", re.I
)
_SAMPLED_ROWS_PER_TARGET = 300
_STAGED = f"{SCHEMA}.made_up"
_TYPES = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = %s::regclass"
_TYPE_NAMES = "SELECT format_type(kind, modifier) FROM unnest(%s::oid[], %s::int[]) AS t(kind, modifier)"
# Each row as the text of a record. A null stands for those past the limit, so that the server need not hold them.
_ROWS = f"""
SELECT json_agg(CASE WHEN so_far <= {MOST_CHARACTERS} THEN line END) FROM (
    SELECT line, sum(length(line)) OVER (ROWS UNBOUNDED PRECEDING) AS so_far
    FROM (SELECT ROW(result.*)::text AS line FROM ({{}}\n) result LIMIT {MOST_ROWS + 1}) lines
) counted
"""
_FIELD = re.compile(r"""[(,](?:"((?:[^"]|"")*)"|([^,)]+))?""")
_BOUND_SPILLS = "SELECT set_config('temp_file_limit', '8GB', false) WHERE current_setting('is_superuser')::bool"
_READ_ONLY = "25006"


def normalise(node: Message, depth: int = 0) -> Iterator[str]:
    """Keep the operators, their order, the tables, the indexes and the kinds of join."""
    words = [
        "Parallel" if node.get("Parallel Aware") else None,
        *map(node.get, ("Node Type", "Strategy", "Operation", "Join Type", "Relation Name")),
        f"using {node['Index Name']}" if "Index Name" in node else None,
    ]
    yield "  " * depth + " ".join(filter(None, words))
    for child in node.get("Plans", ()):
        yield from normalise(child, depth + 1)


def _cells(record: str) -> Row:
    """In the text of a record, quotes and backslashes are doubled, and NULL is nothing."""
    fields = (field.groups() for field in _FIELD.finditer(record))
    return [bare if inside is None else re.sub(r'(["\\])\1', r"\1", inside) for inside, bare in fields]


class PostgreSQL(Engine):
    parameter = PARAMETER

    def __init__(self, hello: Message) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # psycopg then cancels, and `close` runs
        self._dsn, self._snapshot = hello["database"], hello["snapshot"]
        # A little short of our own deadline, so that the server stops working on a job that we give up.
        self._timeout_ms = max(round(hello["timeout_s"] * 900), 1)
        self._database = _PREFIX + secrets.token_hex(8)
        # This connection's name marks the scratch database as in use. PostgreSQL copies no database that has a visitor.
        elsewhere = {"dbname": "postgres"} if self._snapshot else {}
        self._owner = self._connection = open_connection(self._dsn, application_name=self._database, **elsewhere)
        self.name, self.version = identify(self._owner)
        if self._snapshot and not run(self._owner, "SELECT 1 FROM pg_database WHERE datname = %s", self._snapshot):
            raise Rejected(f"the server has no database {self._snapshot} to use as the snapshot")
        if not run(self._owner, "SELECT 1 FROM pg_roles WHERE rolname = current_user AND (rolcreatedb OR rolsuper)"):
            raise Rejected("the user needs the CREATEDB privilege, to make a scratch database")
        self._role = powerless_role(self._owner)
        if self._role != "pg_database_owner" and not run(
            self._owner, "SELECT 1 WHERE pg_has_role(%s, 'MEMBER')", self._role
        ):
            raise Rejected(f"on PostgreSQL 13 the user must be a member of {self._role}, as which jobs are replayed")
        self._drop_abandoned()

    def reset(self, resources: dict[str, str]) -> None:
        self._drop()
        run(self._owner, f"CREATE DATABASE {self._database} TEMPLATE {quoted(self._snapshot or 'template0')}")
        run(self._owner, f"GRANT ALL ON DATABASE {self._database} TO {self._role}")
        options = options_against_login_triggers(self._owner, self._snapshot)
        self._connection = open_connection(self._dsn, dbname=self._database, more_options=options)
        run(self._connection, "SET check_function_bodies = off; SET synchronous_commit = off")
        run(self._connection, _BOUND_SPILLS)
        self._confined = Confinement(self._connection)

    def load(self, request: Message) -> Message:
        run(self._connection, "SET statement_timeout = 0")
        answer = super().load(request)
        run(self._connection, f"SET statement_timeout = {self._timeout_ms}")
        return answer

    def define(self, sql: str) -> None:
        self._confined.run(self._one(sql))

    def rebuild(self, kind: str, sql: str) -> None:
        if kind == "extension":
            self._confined.install(self._one(sql))
            return
        try:
            self.define(sql)
        except Forbidden:
            if kind != "function":
                raise
            self._confined.install(sql)  # it is in an untrusted language, or sets what only a superuser may

    def fill(self, statistics: Message) -> None:
        table, columns = statistics["table"], [column["name"] for column in statistics["columns"]]
        if columns:
            self._insert(table, columns, statistics)
        # ANALYZE samples at random, which alone can flip a plan. A sample that holds every row is always the same.
        target = rows_to_make(statistics["rows"]) * statistics["parts"] // _SAMPLED_ROWS_PER_TARGET + 1
        run(self._connection, f"SET default_statistics_target = {min(max(target, 100), 10_000)}")
        run(self._connection, f"VACUUM (FREEZE, ANALYZE) {table}")

    def explain(self, sql: str) -> Explained:
        if not has_parameters(sql, PARAMETER):
            return self._explain(sql, "")
        sql = as_valid_syntax(sql)
        try:
            return self._explain_generic(sql)
        except Rejected as rejected:
            error = rejected.answer["error"]
            if not error.startswith(OF_TYPES) and 'syntax error at or near "$' not in error:
                raise
            if typed := with_types(sql, self._refusal):
                return self._explain_generic(typed)
            rejected.answer["doubt"] = "the types of its parameters were not recorded, and could not be inferred"
            raise

    def fetch(self, query: str, width: int) -> tuple[list[Row], float]:
        started_ns = time.perf_counter_ns()
        try:
            records = self._confined.read(self._one(_ROWS.format(query))) or []
        except Rejected as rejected:
            if rejected.answer["error"].startswith(_READ_ONLY):
                raise NotReadOnly from None
            raise
        elapsed_ms = (time.perf_counter_ns() - started_ns) / 1e6
        if len(records) > MOST_ROWS or None in records:
            raise TooLarge
        return [_cells(record)[:width] for record in records], elapsed_ms

    def execute(self, sql: str) -> None:
        self.define(sql)

    def parse(self, sql: str) -> None:
        with rejecting(self._connection):
            self._prepare(sql, [])

    def set(self, sql: str) -> None:
        if _HARMFUL_SETTING.search(sql):
            self.parse(sql)
            raise Forbidden("the setting would change the session that playback works in")
        self.define(sql)

    def create_empty(self, head: str, query: str) -> None:
        self.define(f"{head} {query}\nWITH NO DATA")

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        run(self._connection, "BEGIN")
        try:
            yield
        finally:
            run(self._connection, "ROLLBACK")

    def close(self) -> None:
        if not self._owner.broken:
            self._drop()
        self._owner.close()

    def _explain(self, sql: str, options: str) -> Explained:
        plans = self._confined.explain(self._one(f"EXPLAIN (FORMAT JSON, SUMMARY{options})\n{sql}"))
        plans = [plan for plan in plans if isinstance(plan, dict)]  # a rule can add statements, or take them away
        lines = [line for plan in plans for line in normalise(plan["Plan"])]
        elapsed_ms, cost = sum(p["Planning Time"] for p in plans), sum(p["Plan"]["Total Cost"] for p in plans)
        return Explained(lines, elapsed_ms, cost, self._describe(sql))

    def _explain_generic(self, sql: str) -> Explained:
        # A refusal must not abort the job's transaction, since other types may be tried.
        with rejecting(self._connection), self._connection.transaction():
            if self._connection.info.server_version < 160_000:
                return Explained(None, 0, columns=self._describe(sql))
            return self._explain(sql, ", GENERIC_PLAN")

    def _prepare(self, sql: str, types: list[int]) -> None:
        result = self._connection.pgconn.prepare(b"", sql.encode(), types)
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result)

    def _refusal(self, sql: str, types: list[int]) -> Refusal | None:
        with rejecting(self._connection):
            try:
                with self._connection.transaction():
                    self._prepare(sql, types)
            except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
                position = error.diag.statement_position
                return Refusal(error.diag.message_primary or "", int(position) - 1 if position else None)
        return None

    def _describe(self, sql: str) -> list[Column]:
        self.parse(sql)
        with rejecting(self._connection):
            result = self._connection.pgconn.describe_prepared(b"")
        places = range(result.nfields)
        kinds = run(self._connection, _TYPE_NAMES, [*map(result.ftype, places)], [*map(result.fmod, places)])
        return [((result.fname(at) or b"").decode(), kinds[at][0]) for at in places]

    def _one(self, sql: str) -> str:
        if ";" in sql:
            self.parse(sql)  # refuses several statements, should the server end one where we did not
        return sql

    def _insert(self, table: str, columns: list[str], statistics: Message) -> None:
        """COPY cannot be confined, so it fills a table of text, which has no code to run."""
        types = dict(run(self._connection, _TYPES, table))
        texts = ", ".join(f"{quoted(name)} text" for name in columns)
        run(self._connection, f"CREATE UNLOGGED TABLE {_STAGED} ({texts})")
        try:
            with rejecting(self._connection), self._connection.cursor().copy(f"COPY {_STAGED} FROM STDIN") as copy:
                for row in make_rows(statistics):
                    copy.write_row(row)
            values = ", ".join(f"{quoted(name)}::{types.get(name, 'text')}" for name in columns)
            target = f"{table} ({', '.join(map(quoted, columns))})"
            self.define(f"INSERT INTO {target} OVERRIDING SYSTEM VALUE SELECT {values} FROM {_STAGED}")
        finally:
            run(self._connection, f"DROP TABLE {_STAGED}")

    def _drop(self) -> None:
        if self._connection is not self._owner:
            self._connection.close()
        run(self._owner, f"DROP DATABASE IF EXISTS {self._database} WITH (FORCE)")

    def _drop_abandoned(self) -> None:
        # Databases are listed first: an owner connects before it creates, so a live one is in the later list.
        ours = "SELECT datname FROM pg_database WHERE datname ~ %s AND pg_get_userbyid(datdba) = current_user"
        for (name,) in run(self._owner, ours, f"^{_PREFIX}[0-9a-f]{{16}}$"):
            if not run(self._owner, "SELECT 1 FROM pg_stat_activity WHERE application_name = %s", name):
                with contextlib.suppress(Rejected):
                    run(self._owner, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


connect = PostgreSQL
