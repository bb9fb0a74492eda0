"""`retroscope playback` and its subcommands."""

from __future__ import annotations

import contextlib
import datetime
import functools
import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from retroscope.cli.options import (
    ClientUrl,
    LogDatabase,
    LogLinePrefix,
    OptionalClientUrl,
    ReportAs,
    ReportFormat,
    Scheduler,
    date_option,
    store_option,
    timeout_option,
)
from retroscope.cli.status import Finished, Refused, Status
from retroscope.cli.stopping import signals_as_interrupts

if TYPE_CHECKING:
    from playback_bridge.replay.journal import Journal
    from playback_bridge.report.validators import Validator

app = typer.Typer(
    help="Replay recorded SQL jobs against optimizer builds.\n\nStart with: retroscope playback demo",
    no_args_is_help=True,
)

_STATUSES = {"pass": Status.OK, "fail": Status.MATCH, "incomplete": Status.INCOMPLETE}
_LONGEST_TIMEOUT_S = 86_400

RepositoryFolder = Annotated[Path, typer.Option("--repository", metavar="DIR", help="The job repository.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run's folder: its results, report.json and bugs/.")]
Validators = Annotated[
    list[str] | None,
    typer.Option("--validator", metavar="FILE.py:FUNCTION", help="Also ask this function. May be repeated."),
]
FailOn = Annotated[
    list[str] | None,
    typer.Option(metavar="VALIDATOR", help="Fail only for this validator, such as compiles or plan. May be repeated."),
]


@app.command()
@signals_as_interrupts()
def demo(
    store: Annotated[str, store_option("Where to leave the store, the jobs and the report.")] = "playback-demo",
    candidate: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]BUILD", help="Compare this build with 1.1.3, in place of 2.0.1. May be repeated."),
    ] = None,
) -> None:
    """Find what a DuckDB upgrade does to TPC-H, TPC-DS and more."""
    from playback_bridge.cli.demo import run_demo

    run_demo(store, candidate or [])


@app.command()
@signals_as_interrupts()
def record(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="SQL files, folders of them, or query logs.")],
    repository: RepositoryFolder,
    database: Annotated[
        str, typer.Option(metavar="FILE|URL", help="What the jobs run on: a DuckDB file or a postgresql:// URL.")
    ],
    build: Annotated[
        str | None, typer.Option(metavar="BUILD", help="The DuckDB that production uses, such as duckdb==1.1.3.")
    ] = None,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="For jobs that name none. By default, you.")] = None,
    environment: Annotated[str, typer.Option(metavar="NAME", help="For jobs that name none.")] = "production",
    priority: Annotated[int, typer.Option(metavar="N", help="For jobs that give none. Higher goes first.")] = 0,
    date: Annotated[datetime.date | None, date_option("For jobs without a time. By default, today.")] = None,
    log_database: LogDatabase = None,
    log_line_prefix: LogLinePrefix = None,
    keep_parameters: Annotated[
        bool, typer.Option("--keep-parameters", help="Store the values that a server's log gives for parameters.")
    ] = False,
) -> None:
    """Add jobs to a repository, with their schemas and statistics."""
    from playback_bridge.jobs import recorder
    from playback_bridge.jobs.sources import read_jobs
    from playback_bridge.replay.candidates import is_postgres, parse_candidate
    from playback_bridge.replay.runner import today
    from retroscope.ingest.formats.postgres_log import LogOptions
    from retroscope.output.text import count

    reader = parse_candidate(database if is_postgres(database) else build or sys.executable)
    if build and (is_postgres(database) or reader.engine != "duckdb"):
        raise Refused("--build names the DuckDB that reads a DuckDB file")
    if not is_postgres(database) and not Path(database).is_file():
        raise Refused("--database must be a DuckDB file, or a postgresql:// URL")
    defaults = {"owner": owner or getpass.getuser(), "environment": environment, "priority": priority}
    jobs = functools.partial(
        read_jobs, paths, {**defaults, "time": str(date or today())}, keep_parameters=keep_parameters
    )
    recorded = recorder.record(repository, jobs, reader, database, LogOptions(log_database, log_line_prefix))
    print(f"recorded {count(recorded, 'job')}")


@app.command()
@signals_as_interrupts()
def run(
    repository: RepositoryFolder,
    candidate: Annotated[
        list[str],
        typer.Option(
            metavar="[NAME=]BUILD", help="A build to compile with. The first is the baseline. May be repeated."
        ),
    ],
    out: Out = Path("playback-run"),
    store: OptionalClientUrl = None,
    first_date: Annotated[
        datetime.date | None, date_option("The first day to replay. By default, 30 are taken.")
    ] = None,
    last_date: Annotated[datetime.date | None, date_option("The last day to replay. By default, today.")] = None,
    environment: Annotated[str | None, typer.Option(metavar="NAME", help="Only the jobs of this environment.")] = None,
    snapshot: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="Plan on a copy of this DuckDB file or PostgreSQL database.")
    ] = None,
    compare_results: Annotated[
        bool, typer.Option("--compare-results", help="Run the read-only jobs on the snapshot, and compare their rows.")
    ] = False,
    timeout: Annotated[float | None, timeout_option("For one job on one candidate. By default, 60s.")] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=4096, metavar="N", help="Jobs to compile at once. By default, one a core.")
    ] = None,
    scheduler: Scheduler = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard an unfinished run in --out.")] = False,
    validator: Validators = None,
    fail_on: FailOn = None,
    format_: ReportAs = ReportFormat.TABLE,
) -> None:
    """Compile recorded jobs with each candidate, and report.

    The same command resumes an interrupted run.

    \b
    A BUILD is duckdb==VERSION, the path of a Python that has DuckDB,
    a postgresql:// URL, or 'command:PROGRAM ARGUMENTS'.

    \b
    0  no regression
    1  a regression
    2  the run failed
    3  no regression, but some jobs could not be compared, or results were not delivered
    """
    from playback_bridge.jobs.repository import Repository
    from playback_bridge.replay import runner
    from playback_bridge.replay.candidates import parse_candidate
    from playback_bridge.replay.journal import Journal
    from playback_bridge.replay.session import ReplaySettings
    from retrolog.urls import is_misplaced_url
    from retroscope.output.progress import ProgressBar
    from retroscope.output.terminal import Screen
    from retroscope.output.text import count

    if timeout and timeout > _LONGEST_TIMEOUT_S:
        raise Refused("--timeout may be at most a day")
    if snapshot and is_misplaced_url(snapshot):
        raise Refused("--snapshot takes a DuckDB file, or the name of a database on the candidate's server, not a URL")
    if compare_results and not snapshot:
        raise Refused("--compare-results needs --snapshot, the data to run the jobs on")
    if "results" in (fail_on or []) and not compare_results:
        raise Refused("--fail-on results needs --compare-results")
    validators = _validators(validator, fail_on)
    candidates = tuple(map(parse_candidate, candidate))
    setup = ReplaySettings(candidates, snapshot, timeout or runner.DEFAULT_TIMEOUT_S, compare_results)
    selection = runner.Selection(Repository(repository), first_date, last_date, environment)
    with contextlib.closing(Journal(out, create=True)) as journal:
        with ProgressBar(Screen(stderr=True), "Replaying") as bar:
            ran = runner.run(journal, selection, setup, store, workers, scheduler, restart, bar.update)
        if ran.resumed_jobs:
            print(f"resumed after {count(ran.resumed_jobs, 'job')}", file=sys.stderr)
        status = _report(journal, validators, fail_on, format_)
    if not ran.delivered:
        print("warning: not all results reached the store", file=sys.stderr)
    raise Finished(status if status or ran.delivered else Status.INCOMPLETE)


@app.command()
@signals_as_interrupts()
def report(
    out: Out = Path("playback-run"),
    validator: Validators = None,
    fail_on: FailOn = None,
    format_: ReportAs = ReportFormat.TABLE,
) -> None:
    """Judge a run's results again, without compiling. It exits as `run` does."""
    from playback_bridge.replay.journal import Journal

    with contextlib.closing(Journal(out)) as journal:
        raise Finished(_report(journal, _validators(validator, fail_on), fail_on, format_))


@app.command()
@signals_as_interrupts()
def stream(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines or CSV, or - for standard input.")],
    store: ClientUrl,
) -> None:
    """Log results that another harness made. A row has a candidate, a job and a status."""
    from playback_bridge.report.external_results import stream_results
    from retroscope.output.text import count

    print(f"streamed {count(stream_results(path, store), 'result')}")


def _validators(references: list[str] | None, fail_on: list[str] | None) -> dict[str, Validator]:
    from playback_bridge.report.validators import load_validators

    validators = load_validators(references or [])
    for name in fail_on or []:
        if name not in validators:
            raise Refused(f"there is no validator {name}; --fail-on takes {', '.join(validators)}")
    return validators


def _report(
    journal: Journal, validators: dict[str, Validator], fail_on: list[str] | None, format_: ReportFormat
) -> Status:
    from playback_bridge.cli.report import show_report
    from playback_bridge.report.writer import json_chunks, write_report
    from retroscope.output.terminal import Screen, write_chunks

    judged = write_report(journal, validators, fail_on or [])
    if format_ is ReportFormat.JSON:
        write_chunks(json_chunks(judged), sys.stdout.buffer)
    else:
        show_report(Screen(), judged, journal.folder)
    return _STATUSES[judged.verdict]
