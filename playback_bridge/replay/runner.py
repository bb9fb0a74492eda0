"""A run from start to end: probe the candidates, pick the jobs or resume, replay, and publish."""

from __future__ import annotations

import contextlib
import datetime
import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from playback_bridge.jobs.repository import Repository
from playback_bridge.model import Job, Outcome, PlaybackError, digest
from playback_bridge.replay.channel import Channel
from playback_bridge.replay.dispatch import dispatch, on_dask, on_threads
from playback_bridge.replay.journal import Journal, RunHeader
from playback_bridge.replay.session import ReplaySettings
from playback_bridge.replay.task import Task
from playback_bridge.report.publisher import MOST_CANDIDATES, ResultPublisher, as_result
from playback_bridge.report.writer import discard_report
from retrolog.redaction import redact

DEFAULT_DAYS = 30
DEFAULT_TIMEOUT_S = 60.0
_TASK_JOBS = 64


@dataclass(frozen=True)
class Selection:
    repository: Repository
    first: datetime.date | None = None
    last: datetime.date | None = None
    environment: str | None = None


@dataclass(frozen=True)
class RunResult:
    resumed_jobs: int
    delivered: bool


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def run(
    journal: Journal,
    selection: Selection,
    setup: ReplaySettings,
    store: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    restart: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> RunResult:
    token = secrets.token_hex(8)
    if len(setup.candidates) > MOST_CANDIDATES:
        raise PlaybackError(f"there are more candidates than the limit of {MOST_CANDIDATES}")
    with on_dask(token, workers, scheduler) if scheduler else on_threads(token, workers) as (executor, slots):
        versions = executor.submit(probe_candidates, setup).result()
        header = _begin_or_resume(journal, selection, setup, versions, restart)
        named = (replace(candidate, name=name) for candidate, name in zip(setup.candidates, versions, strict=True))
        setup = replace(setup, candidates=tuple(named))
        bridge, done = ResultPublisher(store), 0

        def publish(results: Iterable[tuple[Job, list[Outcome]]]) -> None:
            nonlocal done
            for job, outcomes in results:
                for name, outcome in zip(versions, outcomes, strict=True):
                    bridge.publish(as_result(name, job, outcome))
                done += 1
            bridge.publish_totals()
            progress(done, header.jobs)

        try:
            for name in versions:
                bridge.join(name, header.jobs)
            publish(journal.results())  # again, since a run that was killed may not have delivered its last ones
            resumed_jobs = done
            size = min(max((header.jobs - done) // (4 * slots), 1), _TASK_JOBS)
            for results in dispatch(executor, slots, _tasks(journal, token, setup, size)):
                journal.add(results)
                publish(results)
        finally:
            delivered = bridge.close()
    journal.finish()
    return RunResult(resumed_jobs, delivered)


def probe_candidates(setup: ReplaySettings) -> dict[str, str]:
    """Start each candidate once, so that a mistake is an error now and not a failure of every job."""
    versions: dict[str, str] = {}
    given = [candidate.name for candidate in setup.candidates if candidate.name]
    if len(set(given)) < len(given):
        raise PlaybackError("two candidates have the same name")
    for candidate in setup.candidates:
        with contextlib.closing(Channel(candidate)) as channel:
            greeting = channel.greet(snapshot=setup.snapshot, timeout_s=setup.timeout_s)
        if setup.compare_results and not greeting.runs:
            raise PlaybackError(f"{candidate.label} cannot run jobs, which --compare-results needs")
        own = greeting.name[:100] or "candidate"
        names = itertools.chain([own], (f"{own}-{number}" for number in itertools.count(2)))
        versions[candidate.name or next(name for name in names if name not in (*versions, *given))] = greeting.version
    return versions


def _begin_or_resume(
    journal: Journal, selection: Selection, setup: ReplaySettings, versions: dict[str, str], restart: bool
) -> RunHeader:
    chosen = selection.repository.folder.resolve(), selection.first, selection.last, selection.environment
    # A URL is left out, since it may hold a password. The server's version stands for it.
    targets = [redact(candidate.target) for candidate in setup.candidates if candidate.kind != "postgres"]
    identity = digest(repr((chosen, versions, targets, setup.snapshot, setup.timeout_s, setup.compare_results)))
    if journal.header and not journal.header.finished and not restart:
        if journal.header.identity != identity:
            raise PlaybackError(
                f"{journal.folder} holds an unfinished run of other jobs, candidates or settings; "
                "give another --out, or --restart to discard it"
            )
        return journal.header
    last = selection.last or today()
    first = selection.first or datetime.date.fromordinal(max(last.toordinal() - DEFAULT_DAYS + 1, 1))
    header = RunHeader(identity, versions, first, last, setup.snapshot, setup.compare_results)
    engines = {candidate.engine for candidate in setup.candidates if candidate.engine}
    journal.begin(header, selection.repository, engines, selection.environment)
    discard_report(journal.folder)  # so that an earlier run's report cannot pass for this one's
    return header


def _tasks(journal: Journal, token: str, setup: ReplaySettings, size: int) -> Iterator[Task]:
    pending = journal.pending()
    while cases := list(itertools.islice(pending, size)):
        digests = {key for case in cases for key in case.resources.values()}
        yield Task(token, setup, cases, {key: journal.content(key) for key in digests})
