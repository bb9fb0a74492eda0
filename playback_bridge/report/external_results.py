"""Results that another harness made, into the same log."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

import msgspec

from playback_bridge.jobs.records import convert, read_records
from playback_bridge.jobs.sources import Name
from playback_bridge.model import Outcome, PlaybackError, Status
from playback_bridge.report.fingerprints import plan_hash, stack_hash
from playback_bridge.report.publisher import MOST_CANDIDATES, Result, ResultPublisher, first_line


class _Row(msgspec.Struct):
    candidate: Name
    job: Name | int
    status: Status
    plan_hash: Name | int | None = None
    stack_hash: Name | int | None = None
    columns_hash: Name | int | None = None
    results_hash: Name | int | None = None
    approximate: bool | None = None
    compile_ms: float | None = None
    owner: Name | None = None
    plan: str = ""
    error: str = ""
    stack: str = ""


def stream_results(path: Path, url: str) -> int:
    """Return how many there were. A file is checked first, and a pipe is passed on row by row."""
    if is_file := path.is_file():
        for _ in _results(path):
            pass
    bridge, count = ResultPublisher(url), 0
    try:
        for result in _results(path):
            bridge.publish(result)
            count += 1
            if not is_file or not count % 1000:
                bridge.publish_totals()
    finally:
        delivered = bridge.close()
    if not delivered:
        raise PlaybackError("not all results reached the store")
    if not count:
        raise PlaybackError("the input holds no results")
    return count


def _results(path: Path) -> Iterator[Result]:
    candidates = set()
    for place, record in read_records(path, ["candidate"]):
        if isinstance(status := record.get("status"), str):
            record["status"] = status.lower()
        row = convert(place, record, _Row)
        candidates.add(row.candidate)
        if len(candidates) > MOST_CANDIDATES:
            raise PlaybackError(f"{place}: there are more candidates than the limit of {MOST_CANDIDATES}")
        if row.compile_ms is not None and not 0 <= row.compile_ms < math.inf:
            raise PlaybackError(f"{place}: compile_ms must be a finite number, and not negative")
        outcome = Outcome(row.status, row.plan, error=row.error, stack=row.stack)
        plan = str(row.plan_hash) if row.plan_hash is not None else plan_hash(outcome) if row.plan else None
        stack = str(row.stack_hash) if row.stack_hash is not None else stack_hash(outcome)
        columns, rows = (None if given is None else str(given) for given in (row.columns_hash, row.results_hash))
        more = first_line(row.error), row.approximate, columns, rows
        yield Result(row.candidate, str(row.job), row.status, plan, row.compile_ms, stack, row.owner, *more)
