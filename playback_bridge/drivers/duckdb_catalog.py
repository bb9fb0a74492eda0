"""Reading the definitions and statistics of a DuckDB file, which is open, for reading only, during each request."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any

import duckdb

from .duckdb_engine import CONFIG, identify, rejection, run
from .engine import LOCK_TIMEOUT_S, Message, Rejected
from .statements import literal, mask, outermost, quoted

_FEW_VALUES = 32
_LONGEST_TEXT = 200
_KINDS = {
    "integer": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER",
    "number": r"DECIMAL\(.*\)|DOUBLE|FLOAT",
    "date": "DATE",
    "timestamp": r"TIMESTAMP[\w ]*",
    "text": "VARCHAR",
    "uuid": "UUID",
}
_HERE = "database_name = current_database()"


class Catalog:
    def __init__(self, hello: Message) -> None:
        self._path = hello["database"]
        with self._opened():
            self.name, self.version = identify(self._connection)
        self._tables: dict[str, tuple[str, str]] = {}

    def definitions(self, _: Message) -> Message:
        with self._opened():
            return {"definitions": list(self._definitions())}

    def statistics(self, request: Message) -> Message:
        with self._opened():
            return {"statistics": self._statistics(*self._tables[request["resource"]])}

    def close(self) -> None:
        """The file is not open between requests."""

    @contextlib.contextmanager
    def _opened(self) -> Iterator[None]:
        """While a reader has the file open, nobody can open it for writing."""
        give_up = time.monotonic() + LOCK_TIMEOUT_S
        while True:
            try:
                self._connection = duckdb.connect(self._path, read_only=True, config={**CONFIG})
                break
            except duckdb.Error as error:
                if "Could not set lock" not in str(error):
                    raise rejection(error) from None
            if time.monotonic() > give_up:
                raise Rejected(
                    f"another process has had the file open for writing for over {LOCK_TIMEOUT_S} s; "
                    "record again when it has finished, or record from a copy"
                )
            time.sleep(0.05)
        with contextlib.closing(self._connection):
            self._run("RESET threads")
            yield

    def _statistics(self, schema: str, name: str) -> Message:
        table, named = quoted(schema, name), f"schema_name = {literal(schema)} AND table_name = {literal(name)}"
        if not (found := self._run(f"SELECT table_oid, sql FROM duckdb_tables() WHERE {_HERE} AND {named}")):
            raise Rejected("it was dropped")
        ((oid, sql),) = found
        items = _items(sql)[1]
        listed = f"SELECT column_name, data_type FROM duckdb_columns() WHERE {_HERE} AND table_oid = {oid}"
        columns = [
            self._column(table, name, type_name)
            for at, (name, type_name) in enumerate(self._run(f"{listed} ORDER BY column_index"))
            if "GENERATED ALWAYS" not in mask(items[at])
        ]
        keys = self._run(
            f"SELECT constraint_column_names FROM duckdb_constraints() WHERE {_HERE} AND table_oid = {oid} "
            "AND constraint_type IN ('PRIMARY KEY', 'UNIQUE') ORDER BY ALL"
        )
        ((rows,),) = self._run(f"SELECT count(*) FROM {table}")
        return {"table": table, "rows": rows, "keys": [key for (key,) in keys], "columns": columns}

    def _run(self, sql: str) -> list[Any]:
        return run(self._connection, sql)

    def _definitions(self) -> Iterator[Message]:
        def definition(kind: str, schema: str, name: str, sql: str, **more: object) -> Message:
            return {"resource": _resource(kind, schema, name), "word": name, "sql": sql.rstrip("; \n"), **more}

        def listed(columns: str, kind: str, condition: str = "NOT internal") -> list[Any]:
            return self._run(f"SELECT schema_name, {columns} FROM duckdb_{kind}() WHERE {_HERE} AND {condition}")

        ((database,),) = self._run("SELECT current_database()")
        yield {"resource": "setting/database", "sql": f"USE {quoted(database)}"}
        for schema, _ in listed("oid", "schemas"):
            yield {"resource": f"schema/{schema}", "sql": f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}"}
        for schema, name in listed("type_name", "types"):
            ((meaning,),) = self._run(f"SELECT typeof(NULL::{quoted(schema, name)})")
            yield definition("type", schema, name, f"CREATE TYPE {quoted(schema, name)} AS {meaning}")
        for schema, name in listed("sequence_name", "sequences", "true"):
            yield definition("sequence", schema, name, f"CREATE SEQUENCE {quoted(schema, name)}")
        macros: dict[tuple[str, str], list[str]] = {}
        for schema, name, kind, parameters, body in listed(
            "function_name, function_type, parameters, macro_definition", "functions"
        ):
            form = f"({', '.join(map(quoted, parameters))}) AS {'TABLE ' * (kind == 'table_macro')}{body}"
            macros.setdefault((schema, name), []).append(form)
        for (schema, name), forms in macros.items():
            sql = f"CREATE OR REPLACE MACRO {quoted(schema, name)}{', '.join(forms)}"
            yield definition("function", schema, name, sql)
        for schema, name, sql in listed("table_name, sql", "tables"):
            self._tables[_resource("table", schema, name)] = schema, name
            # Made-up rows would break these, and the optimizer makes no use of them.
            head, items = _items(sql)
            kept = [item for item in items if not re.match(r"(CONSTRAINT \S+ )?(CHECK ?\(|FOREIGN KEY)", mask(item))]
            yield definition("table", schema, name, f"{head}({', '.join(kept)})", measured=True)
        for schema, name, table, sql in listed("index_name, table_name, sql", "indexes", "sql IS NOT NULL"):
            yield definition("index", schema, name, sql, part_of=_resource("table", schema, table))
        for schema, name, sql in listed("view_name, sql", "views"):
            yield definition("view", schema, name, sql.replace("CREATE VIEW", "CREATE OR REPLACE VIEW", 1))

    def _column(self, table: str, name: str, type_name: str) -> Message:
        kind = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, type_name)), "other")
        column = quoted(name)
        ((rows, filled, distinct, *bounds),) = self._run(
            f"SELECT count(*), count({column}), approx_count_distinct({column}), "
            f"min({column})::VARCHAR, max({column})::VARCHAR FROM {table}"
        )
        if distinct <= _FEW_VALUES:
            found = self._run(f"SELECT v::VARCHAR FROM (SELECT DISTINCT {column} AS v FROM {table}) ORDER BY v")
            bounds = [value for (value,) in found if value is not None]
            distinct = len(bounds)
        return {
            "name": name,
            "kind": kind,
            "length": None,
            "nulls": 1 - filled / rows if rows else 0,
            "distinct": min(distinct, filled),
            "common": [],
            "bounds": [bound[:_LONGEST_TEXT] if kind == "text" else bound for bound in bounds],
            "sorted": False,
        }


def _resource(kind: str, schema: str, name: str) -> str:
    return f"{kind}/" + ".".join(part if part.isidentifier() else quoted(part) for part in (schema, name))


def _items(sql: str) -> tuple[str, list[str]]:
    """Split CREATE TABLE into what precedes its parentheses, and its columns and constraints."""
    masked = mask(sql)
    start, end = masked.index("(") + 1, outermost(masked).index(")")
    items = [sql[start:end][slice(*item.span())].strip() for item in re.finditer("[^,]+", outermost(masked[start:end]))]
    return sql[: start - 1], items


connect = Catalog
