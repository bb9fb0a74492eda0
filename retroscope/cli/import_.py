"""`retroscope import`."""

from __future__ import annotations

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retroscope.cli.allocators import prefer_steady_memory
from retroscope.cli.options import OptionalStoreUrl
from retroscope.cli.status import Refused
from retroscope.cli.stopping import signals_as_interrupts

if TYPE_CHECKING:
    from retroscope.blockstore.store import Store
    from retroscope.ingest.formats.fields import ImportOptions
    from retroscope.ingest.formats.preview import Write


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="JSON, CSV, Parquet, OTLP or text; - for stdin.")],
    store: OptionalStoreUrl = None,
    log: Annotated[str | None, typer.Option(metavar="NAME", help="The log. By default, the file's name.")] = None,
    time: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The row's time. By default, time, timestamp or ts.")
    ] = None,
    time_unit: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="Of a numeric time: s, ms, us or ns. By default, judged from its size."),
    ] = None,
    node: Annotated[str | None, typer.Option(metavar="FIELD", help="The row's node. By default, node or host.")] = None,
    key: Annotated[str | None, typer.Option(metavar="FIELD", help="The row's key. By default, key, if any.")] = None,
    var: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FIELD", help="A variable to take. May be repeated. By default, every other field."),
    ] = None,
    regex: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Read plain text, with the named groups as fields. May be repeated."),
    ] = None,
    node_name: Annotated[str | None, typer.Option(metavar="NAME", help="The node of all rows.")] = None,
    node_from_file: Annotated[
        bool, typer.Option("--node-from-file", help="Take each file's name as the node of its rows.")
    ] = False,
    send: Annotated[str | None, typer.Option(metavar="FIELD", help="The id of the message that the row sends.")] = None,
    receive: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The id of the message that the row receives.")
    ] = None,
    clock: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The row's vector clock. Rows then need no time.")
    ] = None,
    allow_missing_sends: Annotated[
        bool, typer.Option("--allow-missing-sends", help="Store a gap for a receipt whose send is in no file.")
    ] = False,
    date: Annotated[
        str | None,
        typer.Option("--date-field", metavar="FIELD", help="The row's date, if its time has none. By default, date."),
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="The times' spelling, like '%y/%m/%d %H:%M:%S'.")
    ] = None,
    zone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of times that have none, like Europe/Berlin. By default, UTC.")
    ] = None,
    year: Annotated[int | None, typer.Option(metavar="N", help="Of each file's first row, if times have none.")] = None,
    time_from_line: Annotated[
        bool, typer.Option("--time-from-line", help="Take the line's number as the time, in milliseconds.")
    ] = False,
    no_key: Annotated[bool, typer.Option("--no-key", help="Take a field called key as a variable.")] = False,
    type_: Annotated[
        list[str] | None,
        typer.Option(
            "--type", metavar="NAME=TYPE", help="A variable's type: int, float, bool or text. May be repeated."
        ),
    ] = None,
    null: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="A value that unsets its variable. May be repeated.")
    ] = None,
    skip_bad_lines: Annotated[
        bool, typer.Option("--skip-bad-lines", help="Pass over lines that cannot be read, and store a gap for them.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the first writes as they would be stored, and store nothing.")
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on storing new lines, through rotations, until stopped.")
    ] = False,
    finish: Annotated[
        bool, typer.Option("--finish", help="With --follow, read to the end and record that no more will be logged.")
    ] = False,
) -> None:
    """Add files of rows to a store, all of them or none.

    Each row is one step of one node. FIELD may be a dotted path. Importing a file again changes nothing.
    """
    if follow:
        prefer_steady_memory()

    from retrolog.redaction import redact
    from retrolog.urls import has_login
    from retroscope.blockstore.store import Store
    from retroscope.ingest.formats.fields import ImportOptions
    from retroscope.ingest.formats.importer import import_files
    from retroscope.ingest.formats.preview import preview_files
    from retroscope.output.progress import ProgressBar
    from retroscope.output.terminal import Screen
    from retroscope.output.text import count, listed, printable

    variables = _pairs(var or [], "--var", "FIELD")
    if (log and redact(log) != log) or any(map(has_login, [node_name or "", *variables])):
        raise Refused("the names of logs, nodes and variables are stored, so none can be a URL with a login")
    options = ImportOptions(
        *(log, time, time_unit, node, key, variables, regex or [], node_name, send, receive, clock),
        allow_missing_sends=allow_missing_sends,
        node_from_file=node_from_file,
        skip_bad_lines=skip_bad_lines,
    )
    options = replace(options, date=date, time_format=time_format, zone=zone, year=year, time_from_line=time_from_line)
    options = replace(options, no_key=no_key, types=_pairs(type_ or [], "--type", "TYPE"), nulls=null or [])
    if follow or finish:
        if not follow or dry_run or store is None:
            raise Refused("--follow needs --store and takes no --dry-run, and --finish needs --follow")
        _follow(Store.open(store, create=True), files, options, finish=finish)
        return
    with signals_as_interrupts(), ProgressBar(Screen(stderr=True), "Importing") as bar:
        if dry_run:
            reports, writes = preview_files(files, options, bar.update)
        elif store is None:
            raise Refused("name the store with --store or RETROSCOPE_STORE, or give --dry-run")
        else:
            reports = import_files(Store.open(store, create=True), files, options, bar.update)
    for report in reports:
        if report.already_there:
            lines = [f"{report.path}: already in log {report.log}, so nothing changed"]
        else:
            events, rows = count(report.events, "event"), count(report.rows, "row")
            lines = [
                f"{report.path}: {events} from {rows} into log {report.log}",
                f"  {report.roles}",
                f"  {count(len(report.nodes), 'node')}: {listed(report.nodes)}",
                f"  {count(len(report.variables), 'variable')}: {listed(report.variables)}",
            ]
        for line in (*lines, *(f"  note: {note}" for note in report.notes)):
            print(printable(redact(line)))
    if dry_run:
        print("Nothing was stored. The first writes would be:")
        for write in writes:
            print(printable(redact(f"  {_spelled(write)}")))


def _follow(store: Store, files: list[Path], options: ImportOptions, *, finish: bool) -> None:
    from retrolog.redaction import redact
    from retroscope.ingest.follow.follower import Follower
    from retroscope.output.text import printable

    def tell(path: Path, note: str) -> None:
        print(printable(redact(f"{path}: {note}")), flush=True)

    with signals_as_interrupts(), closing(Follower(store, files, options, tell)) as follower:
        if finish:
            follower.finish()
        else:
            with suppress(KeyboardInterrupt):
                follower.run()


def _spelled(write: Write) -> str:
    """Give the value as JSON, which tells text from a number."""
    from retroscope.rql.times import format_time
    from retroscope.workers.json import encode
    from retroscope.workers.values import shown

    key = "" if write.key is None else f" (key {encode(write.key).decode()})"
    value = encode(shown(write.value)).decode()
    return f"{format_time(write.time)}  {write.log}.{write.variable}[{write.node}]{key} = {value}"


def _pairs(pairs: list[str], option: str, what: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for pair in pairs:
        name, _, field = pair.partition("=")
        if not (name and field):
            raise Refused(f'{option} takes NAME={what}, not "{pair}"')
        if variables.setdefault(name, field) != field:
            raise Refused(f'{option} gives "{name}" two {what.lower()}s')
    return variables
