"""What a store holds and what it lacks, from its manifests alone. Times are ISO text, so this is ready for JSON."""

from __future__ import annotations

from collections import defaultdict

from msgspec import Struct

from retroscope.blockstore import coverage, vouching
from retroscope.blockstore.lives import retired_nodes
from retroscope.blockstore.snapshot import History, Snapshot
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS, VALUE_COLUMNS
from retroscope.rql.times import format_time
from retroscope.workers.gaps import Missing, described, lost_manifest


class VariableOverview(Struct, frozen=True):
    name: str
    types: list[str]
    keyed: bool
    nodes: int
    events: int


class LogOverview(Struct, frozen=True):
    name: str
    variables: list[VariableOverview]


class RunOverview(Struct, frozen=True):
    id: str
    state: coverage.State
    started: str
    last_seen: str
    late_events: int


class NodeOverview(Struct, frozen=True):
    name: str
    runs: list[RunOverview]  # oldest first; retention may have left none
    retired: str | None = None  # when it was, unless it has run since


class Overview(Struct, frozen=True):
    logs: list[LogOverview]
    nodes: list[NodeOverview]
    first: str | None
    last: str | None
    kept_from: str | None  # where retention cut the history
    watermark: str | None
    events: int  # writes and receipts
    receipts: int
    blocks: int
    bytes: int
    bytes_per_event: float | None
    late_events: int
    set_aside: int
    gaps: list[Missing]
    damaged_manifests: list[str]


def overview(snapshot: Snapshot, *, now: int) -> Overview:
    ledger, blocks = snapshot.ledger, snapshot.blocks
    events, size_bytes = sum(block.rows for block in blocks), sum(block.size for block in blocks)
    return Overview(
        logs=_logs(snapshot),
        nodes=_nodes(snapshot, now),
        first=_time(min((block.first for block in blocks), default=None)),
        last=_time(max((block.last for block in blocks), default=None)),
        kept_from=_time(ledger.horizon),
        watermark=_time(coverage.watermark(ledger, now=now)),
        events=events,
        receipts=snapshot.histories[RECEIPTS].rows if RECEIPTS in snapshot.histories else 0,
        blocks=len(blocks),
        bytes=size_bytes,
        bytes_per_event=round(size_bytes / events, 2) if events else None,
        late_events=sum(run.late_events for run in ledger.runs.values()),
        set_aside=sum(feed.set_aside for feed in ledger.feeds.values()),
        gaps=[
            *(lost_manifest(name, is_there=False) for name in snapshot.missing),
            *map(described, sorted(vouching.gaps(ledger, now=now), key=lambda gap: gap.start)),
        ],
        damaged_manifests=list(snapshot.damaged),
    )


def _logs(snapshot: Snapshot) -> list[LogOverview]:
    logs: dict[str, dict[str, History]] = {log: {} for run in snapshot.ledger.runs.values() for log in run.logs}
    for series, history in snapshot.histories.items():
        if series.log is not None:
            logs.setdefault(series.log, {})[series.variable] = history
    return [LogOverview(log, [_variable(name, logs[log][name]) for name in sorted(logs[log])]) for log in sorted(logs)]


def _variable(name: str, history: History) -> VariableOverview:
    # The members of a set that is stored as changes lie in the value columns too.
    columns = ["packed"] if "change" in history.columns else [each for each in VALUE_COLUMNS if each in history.columns]
    types = ["other" if column == "packed" else column for column in columns]
    return VariableOverview(name, types, history.keys > 0, len(history.nodes), history.rows)


def _nodes(snapshot: Snapshot, now: int) -> list[NodeOverview]:
    runs = defaultdict(list)
    for run_id, run in sorted(snapshot.ledger.runs.items(), key=lambda item: item[1].started):
        state = coverage.state_of(snapshot.ledger, run, now=now)
        runs[run.node].append(
            RunOverview(run_id, state, format_time(run.started), format_time(run.last_seen), run.late_events)
        )
    names = set(runs).union(*(history.nodes for history in snapshot.histories.values()))
    retired = retired_nodes(snapshot.ledger, now=now)
    return [NodeOverview(name, runs[name], _time(retired.get(name))) for name in sorted(names)]


def _time(ns: int | None) -> str | None:
    return format_time(ns) if ns is not None and EARLIEST < ns < FOREVER else None
