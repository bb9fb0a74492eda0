"""`retroscope learner`: the commands that make models and put them to use."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from learner_bridge.cli import manage
from learner_bridge.cli.manage import FeedbackPath
from retroscope.cli.options import (
    ClientUrl,
    Host,
    LogDatabase,
    LogLinePrefix,
    OptionalClientUrl,
    Port,
    Scheduler,
    TokenFile,
    listen,
    store_option,
    time_option,
)
from retroscope.cli.status import Refused
from retroscope.cli.stopping import signals_as_interrupts

if TYPE_CHECKING:
    from learner_bridge.feedback.instance import Instance

_POLL_S = 0.2
_NO_CPU_TIME = (
    "the backend's CPU time cannot be read, so jobs are judged by elapsed time and must gain more. "
    "That needs a server on Linux, and a role that may call pg_read_file on /proc"
)

app = typer.Typer(
    help="Learn an optimizer's row counts, and monitor the models.\n\nStart with: retroscope learner demo",
    no_args_is_help=True,
)


def _number_option(help: str) -> Any:
    return typer.Option(metavar="NUMBER", help=help)


TelemetryPath = Annotated[Path, typer.Option("--telemetry", metavar="FILE", help="The telemetry table, in Parquet.")]
NodeName = Annotated[
    str | None, typer.Option(metavar="NAME", help="The instance. By default, RETROLOG_NODE, or else the host's name.")
]


@app.command()
@signals_as_interrupts()
def demo(
    store: Annotated[str, store_option("Where to leave the store and the feedback file.")] = "learner-demo",
    postgres: Annotated[str | None, typer.Option(metavar="DSN", help="Also close the loop on this server.")] = None,
) -> None:
    """Learn a workload on DuckDB, and catch the models that drift."""
    from learner_bridge.cli.demo import run_demo

    run_demo(store, postgres)


@app.command()
def collect(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="PostgreSQL plans and auto_explain logs, and DuckDB profiles.")
    ],
    telemetry: TelemetryPath,
    engine_version: Annotated[str, typer.Option(metavar="VERSION", help="Of the engine that ran the queries.")],
    ran_at: Annotated[datetime | None, time_option("For plans without a time. By default, their file's.")] = None,
    log_database: LogDatabase = None,
    log_line_prefix: LogLinePrefix = None,
) -> None:
    """Add the plans of queries that have run to a telemetry table."""
    from learner_bridge.plans import sources, telemetry_file
    from retroscope.ingest.formats.postgres_log import LogOptions
    from retroscope.output.text import count

    options = LogOptions(log_database, log_line_prefix)
    queries = (rows for path in files for rows in sources.read_file(path, engine_version, ran_at, options))
    added, repeated = telemetry_file.append(telemetry, queries)
    print(f"added {count(added, 'plan')}" + (f"; the table already had {repeated:,}" if repeated else ""))


@app.command()
def train(
    telemetry: TelemetryPath,
    feedback: FeedbackPath,
    train_from: Annotated[datetime, time_option("The start of the training window, such as 2026-01-31T12:00Z.")],
    validate_from: Annotated[datetime, time_option("Its end, and the start of the validation window.")],
    until: Annotated[datetime, time_option("The end of the validation window.")],
    engine_version: Annotated[str | None, typer.Option(metavar="VERSION", help="Use only this version's rows.")] = None,
    penalty: Annotated[float, _number_option("The strength of the regularisation.")] = 0.1,
    min_samples: Annotated[int, typer.Option(metavar="N", help="How many rows a signature needs in each window.")] = 5,
    min_engine_error: Annotated[float, _number_option("The least mean error of the engine; 1 is 100%.")] = 1.0,
    max_worst_error: Annotated[float, _number_option("The most that a model's worst error may be.")] = 1.0,
    max_mean_error: Annotated[float, _number_option("The most that its mean error may be.")] = 0.1,
    max_error_growth: Annotated[float, _number_option("The most that its mean error may grow in the window.")] = 0.01,
    scheduler: Scheduler = None,
) -> None:
    """Fit models, and add those that pass to a feedback file."""
    from learner_bridge.feedback import feedback_file
    from learner_bridge.models import training
    from learner_bridge.models.validation import Filters
    from learner_bridge.plans import telemetry_file
    from retroscope.output.text import count

    filters = Filters(min_engine_error, max_worst_error, max_mean_error, max_error_growth)
    settings = training.Settings(train_from, validate_from, until, penalty, min_samples, filters)
    rows = telemetry_file.read(telemetry, train_from, until)
    trained = training.train((row for row in rows if engine_version in (None, row.engine_version)), settings, scheduler)
    before, after = feedback_file.update(feedback, trained.applied_to, create=True)
    for (target, verdict), signatures in sorted(trained.verdicts.items()):
        print(f"{target:<8} {signatures:>7,}  {verdict}")
    print(f"version {trained.version} has {count(len(trained.models), 'model')}")
    manage.report_change(before, after)


@app.command()
def trial(
    jobs: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE", help="A pipeline's query, as JOB.sql. Files of one name are samples of one job."
        ),
    ],
    feedback: FeedbackPath,
    postgres: Annotated[str, typer.Option(metavar="DSN", help="A pre-production server with pg_hint_plan.")],
    max_slowdown: Annotated[
        float | None, _number_option("Also accept a job that is this much slower; 0.15 is 15%. By default, only gains.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="How often, at most, a sample is timed.")] = 20,
) -> None:
    """Try other plans for each job, and accept those that gain."""
    from learner_bridge.feedback import feedback_file
    from learner_bridge.feedback.registry import Feedback
    from learner_bridge.models.trial import Rules, Trial, try_jobs
    from learner_bridge.models.trial_runs import Runner
    from learner_bridge.postgres import connected
    from retroscope.output.text import printable

    rules = Rules(max_slowdown, repeats)
    samples: dict[str, list[str]] = {}
    try:
        for path in jobs:
            samples.setdefault(path.stem, []).append(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise Refused(f"a job is not UTF-8 text: {error}") from None
    if not feedback.exists():
        print(printable(f"{feedback} is new, so there are no learned sizes to try"), file=sys.stderr)
    models = feedback_file.load(feedback) if feedback.exists() else Feedback()
    with connected(postgres) as connection:
        runner = Runner(connection)
        if not runner.stopwatch.is_cpu:
            print(f"warning: {_NO_CPU_TIME}", file=sys.stderr)
        # Each outcome is saved as it comes, so that a long trial that is stopped keeps what it found.
        for job, outcome in try_jobs(runner, models, samples, rules):
            _, after = feedback_file.update(feedback, Trial(models, {job: outcome}).applied_to, create=True)
            print(manage.trial_line(job, outcome), flush=True)
    manage.report_change(models, after)


@app.command()
def follow(
    log: Annotated[Path, typer.Argument(metavar="PATH", help="A server's auto_explain log, or its folder.")],
    feedback: FeedbackPath,
    store: ClientUrl,
    node_name: NodeName = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Also read what the log holds already.")] = False,
    log_database: LogDatabase = None,
    log_line_prefix: LogLinePrefix = None,
) -> None:
    """Log the models' health on each plan that a server logs.

    It runs until SIGTERM or Ctrl-C.
    """
    import signal
    import time

    from learner_bridge import LearnerError
    from learner_bridge.plans.auto_explain import plan_of
    from learner_bridge.plans.sources import LogTail
    from learner_bridge.plans.templates import is_explain
    from retroscope.ingest.formats.postgres_log import LogOptions
    from retroscope.output.text import count, printable

    stops: list[int] = []
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda number, _: stops.append(number))
    plans, options = 0, LogOptions(log_database, log_line_prefix)
    with (
        contextlib.closing(LogTail(log, from_start=from_start, options=options)) as tail,
        _instance(feedback, store, node_name) as instance,
    ):
        print(printable(f"following {log} as the node {instance.name}"), file=sys.stderr, flush=True)
        while not stops:
            instance.refresh()
            for entry in tail.poll():
                try:
                    if (plan := plan_of(entry)).root.actual_rows is not None:
                        instance.observed(plan, entry.application, entry.user)
                        plans += 1
                    elif not is_explain(plan.sql):  # or no model would ever seem to drift
                        raise LearnerError("it has no actual counts; set auto_explain.log_analyze = on")
                except LearnerError as error:
                    print(printable(f"warning: skipped a plan: {error}"), file=sys.stderr)
                if stops:
                    break
            time.sleep(_POLL_S)
    print(f"read {count(plans, 'plan')}")


@app.command()
def serve(
    feedback: FeedbackPath,
    port: Port = 8471,
    host: Host = "127.0.0.1",
    token_file: TokenFile = None,
    store: OptionalClientUrl = None,
    node_name: NodeName = None,
) -> None:
    """Serve POST /api/models, which gives a query's hints and models.

    It runs until SIGTERM or Ctrl-C.
    """
    import threading

    from learner_bridge.feedback.service import create_app

    stopped = threading.Event()

    def keep_current() -> None:  # or an idle server would seem to have missed a revision
        while not stopped.wait(_POLL_S):
            instance.refresh()

    listener = listen(host, port, token_file)
    with _instance(feedback, store or "", node_name) as instance:
        server, refresher = listener.server(create_app(instance)), threading.Thread(target=keep_current)
        server.stop_on_signals()
        refresher.start()
        try:
            print(f"serving on {listener.url}", file=sys.stderr, flush=True)
            server.run_until_stopped()
        finally:
            stopped.set()
            refresher.join()


@contextlib.contextmanager
def _instance(feedback: Path, store: str, node_name: str | None) -> Iterator[Instance]:
    import retrolog
    from learner_bridge.feedback import feedback_file
    from learner_bridge.feedback.instance import Instance

    feedback_file.load(feedback)  # so that a typo leaves no run in the store
    try:
        node = retrolog.connect(store, node_name)
    except ValueError as error:
        raise Refused(str(error)) from error
    with node, contextlib.closing(Instance(feedback, node)) as instance:
        yield instance


app.command("models")(manage.models)
app.command("disable")(manage.disable)
app.command("enable")(manage.enable)
app.command("purge")(manage.purge)
