"""`retroscope query` and `retroscope check`, which differ only in how they end."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from retroscope.cli.allocators import prefer_steady_memory
from retroscope.cli.options import OptionalStoreUrl, Scheduler, ServerUrl, open_database, timeout_option
from retroscope.cli.status import Finished, Refused

_LONGEST_QUERY_BYTES = 1 << 20


class Format(enum.StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"


def _command(description: str, *, judges: bool) -> Callable[..., None]:
    def command(
        text: Annotated[str, typer.Argument(metavar="RQL", help="The query, or - to read it from standard input.")],
        store: OptionalStoreUrl = None,
        server: ServerUrl = None,
        format_: Annotated[
            Format, typer.Option("--format", metavar="FORMAT", help="table, json, jsonl, csv or parquet.")
        ] = Format.TABLE,
        workers: Annotated[
            int | None, typer.Option(min=1, metavar="N", help="Shards to search at once. By default, one a core.")
        ] = None,
        scheduler: Scheduler = None,
        timeout: Annotated[float | None, timeout_option("Fail after this long, such as 30s or 5m.")] = None,
        explain_match: Annotated[
            bool, typer.Option("--explain-match", help="Name the values that made each row match, and their ages.")
        ] = False,
        context: Annotated[
            int, typer.Option(min=0, metavar="N", help="Show the N changes and receipts that led up to each row.")
        ] = 0,
    ) -> None:
        if format_ is Format.PARQUET and sys.stdout.isatty():
            raise Refused("Parquet is not for a terminal; add > rows.parquet")
        if (explain_match or context) and format_ in (Format.CSV, Format.PARQUET):
            raise Refused(f"{format_} has no place for --explain-match or --context; use table, json or jsonl")
        text = _read_query() if text == "-" else text

        from retroscope.rql.syntax.parser import is_watch, parse

        if watches := is_watch(text):
            prefer_steady_memory()

        from retroscope.cli.reporting import Report

        database = open_database(store, server)
        if watches:
            from retroscope.cli.watching import WatchReport

            if workers or scheduler or timeout or explain_match or context:
                raise Refused("WATCH takes none of --workers, --scheduler, --timeout, --explain-match and --context")
            if judges and (limit := parse(text).parts[-1]) and not limit.parts[0].text.strip("0_"):
                raise Refused("check ends a WATCH at its first row, which LIMIT 0 would hide")
            watching = WatchReport(format_)
            with database.watch(text) as updates:
                if judges:
                    raise Finished(watching.judge(updates))
                watching.follow(updates)
            return
        with (
            Report(format_) as report,
            database.stream(
                text,
                workers,
                scheduler=scheduler,
                timeout=timeout,
                explain_match=explain_match,
                context=context,
                progress=report.progress,
            ) as stream,
        ):
            if judges:
                raise Finished(report.judge(stream))
            report.answer(stream)

    command.__doc__ = description
    return command


def _read_query() -> str:
    data = sys.stdin.buffer.read(_LONGEST_QUERY_BYTES + 1)
    if len(data) > _LONGEST_QUERY_BYTES:
        raise Refused(f"the query is longer than the limit of {_LONGEST_QUERY_BYTES:,} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refused(f"the query is not UTF-8: {error}") from None


query = _command(
    """Show the cuts that match a query.

    \b
    retroscope query --store DIR 'SELECT vr1 FROM setd WHEN MAX(vr1) >= 100'
    """,
    judges=False,
)
check = _command(
    """Run a query for a violation, and exit with the verdict.

    \b
    0  no cut matches
    1  a cut matches
    2  the query could not be answered
    3  no cut matches, but data is missing
    """,
    judges=True,
)
