"""A run's outcomes, judged and summed up. `Report` is also the shape of report.json."""

from __future__ import annotations

import array
import datetime
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, get_args

import msgspec

from playback_bridge.model import Job, Outcome, PlaybackError, Status
from playback_bridge.replay.journal import RunHeader
from playback_bridge.report.fingerprints import stack_hash
from playback_bridge.report.validators import Validator, compiles


class Summary(msgspec.Struct):
    name: str
    version: str
    statuses: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(get_args(Status), 0))
    approximate_plans: int = 0
    partly_planned_jobs: int = 0
    compile_ms: dict[str, float] = {}
    warnings: dict[str, int] = {}


class Bucket(msgspec.Struct):
    """The jobs that fail in one way."""

    stack_hash: str
    status: str
    error: str
    stack: str
    example: Job
    candidates: list[str] = []
    regression: bool = False
    jobs: list[str] = []
    owners: dict[str, int] = {}


class Measures(msgspec.Struct, omit_defaults=True):
    """Of a job whose plan changed: the baseline's figure, and the candidate's."""

    cost: tuple[float, float] | None = None
    run_ms: tuple[float, float] | None = None


class Doubt(msgspec.Struct):
    """The jobs that could not be compared for one cause."""

    cause: str
    jobs: list[str] = []
    differences: dict[str, str] = {}  # by job, where rows differed


class Finding(msgspec.Struct):
    """The jobs of which a validator said the same."""

    validator: str
    candidate: str
    message: str
    approximate: bool
    priority: int
    jobs: list[str] = []
    owners: dict[str, int] = {}
    measures: dict[str, Measures] = {}


class Report(msgspec.Struct, kw_only=True):
    format: int = 1
    verdict: Literal["pass", "fail", "incomplete"] = "pass"
    first_date: datetime.date
    last_date: datetime.date
    snapshot: str | None
    jobs: int
    jobs_replayed: int = 0
    results_compared: int | None = None  # how many jobs, under --compare-results
    recordings_of_other_engines: int
    candidates: list[Summary]
    flagged: dict[str, int] = {}  # how many jobs, by validator
    disagreements: list[str] = []
    unchecked: list[str] = []
    doubts: list[Doubt] = []
    failures: list[Bucket] = []
    findings: list[Finding] = []


def build_report(
    header: RunHeader,
    results: Iterable[tuple[Job, list[Outcome]]],
    validators: Mapping[str, Validator],
    fail_on: Collection[str],
) -> Report:
    """The first candidate is the baseline. Alone, it is compared with itself."""
    if "results" in fail_on and not header.compares_results:
        raise PlaybackError("--fail-on results needs a run with --compare-results")
    summaries = [Summary(*candidate) for candidate in header.candidates.items()]
    report = Report(
        first_date=header.first,
        last_date=header.last,
        snapshot=header.snapshot,
        jobs=header.jobs,
        recordings_of_other_engines=header.of_other_engines,
        candidates=summaries,
        flagged=dict.fromkeys(validators, 0),
    )
    timings = [array.array("f") for _ in summaries]
    buckets: dict[str, Bucket] = {}
    doubts: dict[str, Doubt] = {}
    compared = 0
    findings: dict[tuple[str, str, str, bool], Finding] = {}
    for job, outcomes in results:
        report.jobs_replayed += 1
        statuses = {outcome.status for outcome in outcomes}
        if len(statuses) > 1:
            report.disagreements.append(job.id)
        if cause := _why_unchecked(outcomes):
            report.unchecked.append(job.id)
            doubt = doubts.setdefault(cause, Doubt(cause))
            doubt.jobs.append(job.id)
            if difference := next((one.difference for one in outcomes if one.doubt and one.difference), ""):
                doubt.differences[job.id] = difference
        compared += len(outcomes) > 1 and all(outcome.results_hash for outcome in outcomes)
        flagged = set()
        for at, (summary, outcome) in enumerate(zip(summaries, outcomes, strict=True)):
            _count(summary, timings[at], outcome)
            is_judged = at > 0 or len(outcomes) == 1
            if key := stack_hash(outcome):
                bucket = buckets.setdefault(key, Bucket(key, outcome.status, outcome.error, outcome.stack, job))
                _add_failure(
                    bucket, summary.name, job, outcome, is_judged and bool(compiles(job, outcomes[0], outcome))
                )
            for name, validator in validators.items() if is_judged else ():
                if message := _ask(name, validator, job, outcomes[0], outcome):
                    said = name, summary.name, message, outcome.approximate or outcomes[0].approximate
                    finding = findings.setdefault(said, Finding(*said, job.priority))
                    finding.priority = max(finding.priority, job.priority)
                    _add_job(finding, job)
                    if name == "plan":
                        finding.measures[job.id] = _measures(outcomes[0], outcome)
                    flagged.add(name)
        for name in flagged:
            report.flagged[name] += 1
    for summary, timing in zip(summaries, timings, strict=True):
        summary.compile_ms = _quantiles(sorted(timing))
    report.results_compared = compared if header.compares_results else None
    report.doubts = sorted(doubts.values(), key=lambda doubt: (not doubt.differences, -len(doubt.jobs)))
    report.failures = sorted(buckets.values(), key=lambda bucket: (not bucket.regression, -len(bucket.jobs)))
    report.findings = sorted(findings.values(), key=lambda one: (-one.priority, -len(one.jobs), len(one.message)))
    if any(report.flagged[name] for name in fail_on or validators):
        report.verdict = "fail"
    elif report.unchecked or report.jobs_replayed < report.jobs or report.results_compared == 0:
        report.verdict = "incomplete"
    return report


def _why_unchecked(outcomes: list[Outcome]) -> str:
    baseline = outcomes[0]
    if baseline.status != "ok" and any(outcome.status != "ok" for outcome in outcomes[1:] or outcomes):
        return baseline.doubt or "the baseline fails too"
    return next((outcome.doubt for outcome in outcomes if outcome.status == "ok" and outcome.doubt), "")


def _measures(baseline: Outcome, candidate: Outcome) -> Measures:
    def pair(before: float | None, after: float | None) -> tuple[float, float] | None:
        return None if before is None or after is None else (round(before, 3), round(after, 3))

    return Measures(pair(baseline.cost, candidate.cost), pair(baseline.run_ms, candidate.run_ms))


def _ask(name: str, validator: Validator, job: Job, baseline: Outcome, candidate: Outcome) -> str | None:
    try:
        message = validator(job, baseline, candidate)
    except Exception as error:
        raise PlaybackError(f"the validator {name} failed on the job {job.id}: {error!r}") from error
    if message is not None and not isinstance(message, str):
        raise PlaybackError(f"the validator {name} must return text or None, not {type(message).__name__}")
    return message


def _count(summary: Summary, timings: array.array[float], outcome: Outcome) -> None:
    summary.statuses[outcome.status] += 1
    summary.approximate_plans += outcome.approximate
    summary.partly_planned_jobs += outcome.unplanned > 0
    for warning in outcome.warnings:
        summary.warnings[warning] = summary.warnings.get(warning, 0) + 1
    if outcome.status == "ok" and outcome.compile_ms is not None:
        timings.append(outcome.compile_ms)


def _add_failure(bucket: Bucket, candidate: str, job: Job, outcome: Outcome, is_regression: bool) -> None:
    # The best example is a regression, and then the shortest.
    if (is_regression, -len(job.script)) > (bucket.regression, -len(bucket.example.script)):
        bucket.example, bucket.error, bucket.stack = job, outcome.error, outcome.stack
    bucket.regression |= is_regression
    if candidate not in bucket.candidates:
        bucket.candidates.append(candidate)
    _add_job(bucket, job)


def _add_job(group: Bucket | Finding, job: Job) -> None:
    if group.jobs[-1:] != [job.id]:
        group.jobs.append(job.id)
        group.owners[job.owner] = group.owners.get(job.owner, 0) + 1


def _quantiles(ordered: list[float]) -> dict[str, float]:
    shares = {"median": 0.5, "p95": 0.95, "max": 1} if ordered else {}
    found = {name: ordered[round(share * (len(ordered) - 1))] for name, share in shares.items()}
    return {name: round(value, 3) for name, value in {**found, "total": sum(ordered)}.items()}
