"""Keeping recorded SQL inside a scratch DuckDB.

DuckDB cannot be allowed to read files without being allowed to write them. Of the statements that playback runs, only
a setting or a table function can write, so each must be on a list of those that are known not to.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

from .engine import Forbidden, Rejected
from .statements import mask, quoted

_SETTINGS = re.compile(
    r"variable|schema|search_path|time|timezone|calendar|(?:worker_)?threads|memory_limit|max_memory"
    r"|disabled_optimizers|enable_optimizer|default_(?:collation|order|null_order)|null_order|integer_division"
    r"|(?!checkpoint|allocator|auto_)\w+_threshold|pivot_limit|prefer_range_joins|index_scan_\w+|preserve_\w+"
    r"|late_materialization_max_rows|max_expression_depth|ieee_floating_point_ops|old_implicit_casting|lambda_syntax"
    r"|order_by_non_integer_literal|scalar_subquery_error_on_multiple_rows|disable_timestamptz_casts|binary_as_string"
    r"|current_dialect|dialect_compatibility_mode|debug_(?:force_no_cross_product|asof_iejoin|window_mode)"
    r"|parquet_\w+|s3_\w+|azure_\w+|http_(?:timeout|retries|keep_alive|proxy\w*)"
)
_TABLE_FUNCTIONS = re.compile(
    r"(?:read|st_read|duckdb|pragma|parquet|sniff)_\w+|\w+_scan|range|generate_series|unnest|repeat|repeat_row|glob"
    r"|json_each|json_tree|query_table|summary|st_read|test_all_types|icu_calendar_names|pg_timezone_names"
    r"|iceberg_(?:metadata|snapshots)|tpc(?:h|ds)_(?:queries|answers)"
)
# These are loaded at the start if they are installed. One that loaded itself later would bring unlisted functions.
_EXTENSIONS = (
    *("avro", "aws", "azure", "delta", "encodings", "excel", "fts", "httpfs", "iceberg", "icu", "inet", "json"),
    *("parquet", "postgres_scanner", "spatial", "sqlite_scanner"),
)


def may_set(name: str) -> bool:
    return bool(_SETTINGS.fullmatch(name))


class Confinement:
    """Takes over a new scratch database, on which `run` runs a statement."""

    def __init__(self, run: Callable[[str], list[Any]]) -> None:
        run("SET autoload_known_extensions = false")
        for (name,) in run("SELECT extension_name FROM duckdb_extensions() WHERE installed AND NOT loaded"):
            if name in _EXTENSIONS:
                with contextlib.suppress(Rejected):  # only the jobs that need it should fail
                    run(f"LOAD {name}")
        functions = run(
            "SELECT DISTINCT function_name, function_type, schema_name, macro_definition FROM duckdb_functions() "
            "WHERE function_type = 'table' OR NOT internal"
        )
        unlisted = {name for name, kind, *_ in functions if kind == "table" and not _TABLE_FUNCTIONS.fullmatch(name)}
        self._name = re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(unlisted)))})\b", re.I)
        self._call = re.compile(rf"""({self._name.pattern})["']?\s*\(""", re.I)
        # A snapshot's macros and views would make the call for a job.
        for name, kind, schema, body in functions:
            if body and self._called(body):
                run(f"DROP MACRO {'TABLE ' * (kind == 'table_macro')}IF EXISTS {quoted(schema, name)}")
        for schema, name, sql in run("SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal"):
            if self._called(sql):
                run(f"DROP VIEW {quoted(schema, name)}")

    def check(self, sql: str) -> None:
        if name := self._called(sql):
            raise Forbidden(f"playback does not call {name}, which could write outside the scratch database")

    def _called(self, sql: str) -> str | None:
        if not self._name.search(sql):
            return None
        # DuckDB takes a few characters beyond ASCII for spaces.
        masked = mask(sql)
        bare = "".join(" " if masked[at] == " " or not own.isascii() else own for at, own in enumerate(sql))
        call = self._call.search(bare)
        return call[1] if call else None
