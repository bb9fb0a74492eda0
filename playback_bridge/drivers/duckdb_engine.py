"""Compiling with DuckDB."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import duckdb

from .duckdb_confinement import Confinement, may_set
from .engine import Column, Engine, Explained, Forbidden, Message, Rejected, Row
from .results import MOST_CHARACTERS, MOST_ROWS, TooLarge, length
from .rows import make_rows
from .statements import has_parameters, literal, only_reads, quoted

# One thread makes the statistics of loaded rows repeatable. Nothing is downloaded, and no Python variable is a table.
CONFIG = {"threads": "1", "autoinstall_known_extensions": "false", "python_enable_replacements": "false"}
_SETTING = re.compile(r"(?:RE)?SET\s+(?:(?:GLOBAL|SESSION|LOCAL)\s+)?(?!GLOBAL|SESSION|LOCAL)(\w+)", re.I)
_OF_CONNECTION = ("variable", "schema", "search_path")
# These are set before each statement that runs, whatever the job has set.
_BOUNDS = "SET threads = 1; SET memory_limit = '1GiB'; SET max_temp_directory_size = '8GiB'"
# Releases move these about freely, and they seldom decide how long a query takes.
_UNSHOWN = ("PROJECTION", "FILTER")
_RENAMED = {"TABLE_SCAN": "SEQ_SCAN"}


def rejection(error: Exception) -> Rejected:
    message, _, stack = str(error).partition("Stack Trace:")
    fatal = isinstance(error, (duckdb.FatalException, duckdb.InternalException))
    exists = isinstance(error, duckdb.CatalogException) and "already exists" in message
    return Rejected(message.strip(), stack.strip(), "crash" if fatal else "error", exists=exists)


def run(connection: duckdb.DuckDBPyConnection, sql: str) -> list[Any]:
    try:
        return connection.execute(sql).fetchall()
    except duckdb.Error as error:
        raise rejection(error) from None


def identify(connection: duckdb.DuckDBPyConnection) -> tuple[str, str]:
    ((release, commit),) = run(connection, "SELECT library_version, source_id FROM pragma_version()")
    return f"duckdb-{release.lstrip('v')}", f"DuckDB {release} {commit}"


def normalise(node: Message, depth: int = 0) -> Iterator[str]:
    """Keep the operators, their order, the tables and the kinds of join."""
    name, details = node["name"].strip(), node.get("extra_info") or {}
    if name not in _UNSHOWN:
        name = _RENAMED.get(name, name)
        table = (details.get("Table") or details.get("Text") or "") if name.endswith("_SCAN") else ""
        words = name, details.get("Join Type"), str(table).rpartition(".")[2].strip('"')
        yield "  " * depth + " ".join(filter(None, words))
        depth += 1
    for child in node["children"]:
        yield from normalise(child, depth)


def estimated_rows(node: Message) -> int:
    """DuckDB shows no cost. It orders joins by the sum of the rows that it expects, so that sum stands for one."""
    own = str((node.get("extra_info") or {}).get("Estimated Cardinality", "")).lstrip("~")
    is_counted = own.isdigit() and node["name"].strip() not in _UNSHOWN
    return (int(own) if is_counted else 0) + sum(map(estimated_rows, node["children"]))


def _as_cell(value: str | None) -> str:
    return "\\N" if value is None else '"' + value.replace('"', '""') + '"'


class DuckDB(Engine):
    parameter = re.compile(r"\?|(?<![\w$])\$\w")

    def __init__(self, hello: Message) -> None:
        self._scratch, self._snapshot = Path(hello["scratch"]), hello["snapshot"]
        if self._snapshot and not Path(self._snapshot).is_file():
            raise Rejected(f"the snapshot {self._snapshot} is not a file")
        self._connection = duckdb.connect(config={**CONFIG})
        self._changed: list[str] = []
        self.name, self.version = identify(self._connection)

    def reset(self, resources: dict[str, str]) -> None:
        self._connection.close()
        self._connection = duckdb.connect(config={**CONFIG, "temp_directory": str(self._scratch / "spill")})
        place = ":memory:"
        if self._snapshot:
            # DuckDB will not even explain a write to a database that is open for reading only.
            place = str(self._scratch / "snapshot.duckdb")
            Path(f"{place}.wal").unlink(missing_ok=True)
            for suffix in "", ".wal":
                if Path(self._snapshot + suffix).exists():
                    shutil.copyfile(self._snapshot + suffix, place + suffix)
        self._use = resources.get("setting/database", 'USE "recorded"')
        if self._use == 'USE "memory"':
            run(self._connection, "ATTACH ':memory:' AS spare; USE spare; DETACH memory")
        run(self._connection, f"ATTACH {literal(place)} AS {self._use.removeprefix('USE ')}; {self._use}")
        self._confinement = Confinement(functools.partial(run, self._connection))

    def define(self, sql: str) -> None:
        self._run_one(sql)

    def fill(self, statistics: Message) -> None:
        if not statistics["rows"]:
            return
        path = self._scratch / "rows.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(",".join(cast("tuple[str]", row)) + "\n" for row in make_rows(statistics, _as_cell))
        columns = ", ".join(quoted(column["name"]) for column in statistics["columns"])
        options = "AUTO_DETECT false, HEADER false, NULL '\\N', QUOTE '\"', ESCAPE '\"', ALLOW_QUOTED_NULLS false"
        run(self._connection, f"COPY {statistics['table']} ({columns}) FROM {literal(str(path))} ({options})")

    def explain(self, sql: str) -> Explained:
        # A statement with parameters can be bound, but has no plan until it has values.
        unbound = has_parameters(sql, self.parameter)
        started_ns = time.thread_time_ns()
        rows = self._run_one(("PREPARE playback AS\n" if unbound else "EXPLAIN (FORMAT JSON)\n") + sql)
        elapsed_ms = (time.thread_time_ns() - started_ns) / 1e6
        if unbound:
            return Explained(None, elapsed_ms)
        roots = json.loads(rows[-1][1])
        plan = [line for root in roots for line in normalise(root)]
        return Explained(
            plan, elapsed_ms, sum(map(estimated_rows, roots)), self._describe(sql) if only_reads(sql) else ()
        )

    def fetch(self, query: str, width: int) -> tuple[list[Row], float]:
        texts = ", ".join(f"#{number}::VARCHAR" for number in range(1, width + 1))
        sql = self._one(f"SELECT {texts} FROM ({query}\n)")
        run(self._connection, _BOUNDS)
        rows: list[Row] = []
        characters, started_ns = 0, time.thread_time_ns()
        try:
            self._connection.execute(sql)
            while row := self._connection.fetchone():
                rows.append(list(row))
                characters += length(rows[-1])
                if len(rows) > MOST_ROWS or characters > MOST_CHARACTERS:
                    raise TooLarge
        except duckdb.Error as error:
            raise rejection(error) from None
        return rows, (time.thread_time_ns() - started_ns) / 1e6

    def execute(self, sql: str) -> None:
        run(self._connection, _BOUNDS)
        self._run_one(sql)

    def parse(self, sql: str) -> None:
        # The parser carries out some pragmas, such as import_database, as it meets them.
        if not re.match(r"(?:PRAGMA|IMPORT)\b", sql, re.I):
            self._count(sql)

    def set(self, sql: str) -> None:
        if sql[:3].upper() != "USE":
            setting = _SETTING.match(sql)
            name = setting[1].lower() if setting else ""
            if not may_set(name):
                self.parse(sql)
                self._check_exists(name)
                raise Forbidden("the setting could reach outside the scratch database")
            if name not in _OF_CONNECTION:
                self._changed.append("TimeZone" if name == "time" else name)
        self._run_one(sql)

    def create_empty(self, head: str, query: str) -> None:
        self._run_one(f"{head} SELECT * FROM ({query}\n) LIMIT 0")

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        lasting, self._connection = self._connection, self._connection.cursor()
        try:
            run(self._connection, f"{self._use}; SET python_enable_replacements = false; BEGIN")
            yield
        finally:
            self._connection.close()  # which rolls back, and drops what is temporary
            self._connection = lasting
            while self._changed:
                name = self._changed.pop()
                with contextlib.suppress(Rejected):  # a setting that does not exist was not changed
                    run(lasting, "SET threads = 1" if name.endswith("threads") else f"RESET {name}")

    def close(self) -> None:
        self._connection.close()

    def _check_exists(self, setting: str) -> None:
        """A setting that a release has dropped breaks the job, whether or not playback would apply it."""
        with contextlib.closing(self._connection.cursor()) as aside:  # an error would abort the job's transaction
            try:
                run(aside, f"SELECT current_setting({literal(setting or 'threads')})")
            except Rejected as rejected:
                if "unrecognized configuration parameter" in rejected.answer["error"]:
                    raise

    def _run_one(self, sql: str) -> list[Any]:
        return run(self._connection, self._one(sql))

    def _describe(self, sql: str) -> list[Column]:
        return [(name, kind) for name, kind, *_ in self._run_one(f"DESCRIBE {sql}")]

    def _one(self, sql: str) -> str:
        self._confinement.check(sql)
        # Should DuckDB end a statement where we did not, it would run the rest.
        if ";" in sql and self._count(sql) != self._count(sql.replace(";", " ")):
            raise Rejected("the script cannot be split into statements safely")
        return sql

    def _count(self, sql: str) -> int:
        try:
            return len(self._connection.extract_statements(sql))
        except duckdb.Error as error:
            raise rejection(error) from None


connect = DuckDB
