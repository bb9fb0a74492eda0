"""`retroscope playback demo`: record, replay, report, and ask the store the same."""

from __future__ import annotations

import contextlib
import json
import shlex
import shutil
from pathlib import Path

from msgspec.structs import replace
from rich.text import Text

import retroscope
from playback_bridge.cli.report import show_report
from playback_bridge.demo import PRODUCTION, SNAPSHOT, UPGRADE, record_demo, record_reports
from playback_bridge.jobs.repository import Repository
from playback_bridge.replay import runner
from playback_bridge.replay.candidates import parse_candidate
from playback_bridge.replay.journal import Journal
from playback_bridge.replay.session import ReplaySettings
from playback_bridge.report.summary import Report
from playback_bridge.report.validators import load_validators
from playback_bridge.report.writer import write_report
from retroscope.demo.folder import claim
from retroscope.output.progress import ProgressBar
from retroscope.output.table import Table
from retroscope.output.terminal import Screen
from retroscope.output.text import count, printable

_ROWS_SHOWN = 6
_DISAGREE = "SELECT status FROM playback PER KEY WHEN CARDINALITY(status) > 1"
_REPLANNED = "SELECT plan_hash FROM playback PER KEY WHEN CARDINALITY(plan_hash) > 1"
_CHANGED = "SELECT results_hash FROM playback PER KEY WHEN CARDINALITY(results_hash) > 1"
_FAILED = "SELECT owner, stack_hash FROM playback PER KEY WHEN COUNT(stack_hash) > 0"


def run_demo(store: str, upgrades: list[str]) -> None:
    setup = ReplaySettings(
        tuple(map(parse_candidate, [PRODUCTION, *(upgrades or [UPGRADE])])), None, runner.DEFAULT_TIMEOUT_S
    )
    screen, folder = Screen(), Path(store) / "demo"
    again = claim(store, "playback demo")
    if folder.exists():  # an earlier demo's jobs and report are replaced, and its store grows
        shutil.rmtree(folder)
    folder.mkdir()
    screen.print(Text("1. Recording what runs in production, on DuckDB 1.1.3", "bold"))
    screen.say(
        f"{count(record_demo(folder), 'job')}: TPC-H, TPC-DS and everyday scripts, each with its views and the schema "
        "and statistics of its tables."
    )
    screen.print(Text("\n2. Replaying them before an upgrade, without the data", "bold"))
    report = _replay(screen, folder / "jobs", folder / "run", setup, store)
    # An earlier demo may have left other builds in the store.
    nodes = f" AT NODES {', '.join(json.dumps(one.name) for one in report.candidates)}" if again else ""
    _ask(screen, store, "3. On which jobs do the builds disagree?", _DISAGREE + nodes, set(report.disagreements))
    _ask(screen, store, "4. Which plans changed?", _REPLANNED + nodes, _flagged(report, "plan"))
    screen.print(Text(f"\n5. Running {count(record_reports(folder), 'report')} on a snapshot of the data", "bold"))
    setup = replace(setup, snapshot=str(folder / SNAPSHOT), compare_results=True)
    report = _replay(screen, folder / "reports", folder / "reports-run", setup, store)
    _ask(screen, store, "6. Whose answers changed?", _CHANGED + nodes, _flagged(report, "results"))
    screen.print(Text("\nThe store and the jobs are yours to explore", "bold"))
    builds = "--candidate", "duckdb==1.5.5", "--candidate", UPGRADE
    replay = ["playback", "run", "--repository", str(folder / "jobs"), *builds]
    for command in ["query", "--store", store, _FAILED], replay:
        screen.print(Text(printable(shlex.join(["retroscope", *command])), "cyan"), soft_wrap=True)


def _replay(screen: Screen, repository: Path, out: Path, setup: ReplaySettings, store: str) -> Report:
    with contextlib.closing(Journal(out, create=True)) as journal:
        with ProgressBar(Screen(stderr=True), "Replaying") as bar:
            runner.run(journal, runner.Selection(Repository(repository)), setup, store, progress=bar.update)
        report = write_report(journal, load_validators([]), [])
    show_report(screen, report, out)
    return report


def _flagged(report: Report, validator: str) -> set[str]:
    return {job for finding in report.findings if finding.validator == validator for job in finding.jobs}


def _ask(screen: Screen, store: str, question: str, query: str, reported: set[str]) -> None:
    screen.print(Text(f"\n{question}", "bold"))
    screen.print(Text(f"{printable(query)}\n", "cyan"))
    with retroscope.open(store).stream(query) as stream:
        rows = {row["key"]: row for row in stream}
    for page in Table(stream.columns, stream.nodes, screen.room).pages(list(rows.values())[:_ROWS_SHOWN]):
        screen.show(page)
    if len(rows) > _ROWS_SHOWN:
        screen.print(Text(f"the first {_ROWS_SHOWN} jobs", "dim"))
    agreement = "the same as the report" if rows.keys() == reported else f"and the report {len(reported):,}"
    screen.say(f"RQL names {count(len(rows), 'job')}, {agreement}.")
