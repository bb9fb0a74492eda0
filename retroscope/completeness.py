"""Whether an answer can be trusted: which of a store's gaps touch a query, and how to say so."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from retroscope.blockstore import coverage
from retroscope.blockstore.ledger import Gap
from retroscope.blockstore.reader import Damage, Reader
from retroscope.blockstore.states import state_before
from retroscope.blockstore.values import changes_of, labels_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, times_of
from retroscope.rql.errors import quote
from retroscope.rql.times import format_time
from retroscope.rql.tree import TEMPORAL, uses
from retroscope.workers.job import Job

MOST_WARNINGS = 50
PATIENCE_NS = 3 * 10**9  # how far behind the present running nodes and partitions may be, before that is a gap

_WORDING = {
    "overflow": "{node} dropped events {interval}, because its buffer was full",
    "value": "{node} could not log a value{variable}, so its state is unknown {interval}",
    "clock": "{node} refused a peer's clock that was too far ahead, so cuts may be inconsistent {interval}",
    "frames": "frames of {node} never arrived, so its state is unknown {interval}",
    "silent": "{node} went silent without closing, so its state is unknown {interval}",
    "pending": "{node} has not closed, and has not yet reported its state {interval}",
    "unread": "{source} has not been read {interval}; ingest is behind or not running",
    "stopped": "{source} has not been read {interval}; ingest was stopped",
    "expired": "Kafka expired records of {source} before they were read, so events may be missing {interval}",
    "poison": "a record in {source} could not be decoded and was set aside, so events may be missing {interval}",
}


def describe(gap: Gap) -> str:
    start = "the beginning" if gap.start <= EARLIEST else format_time(gap.start)
    return _WORDING[gap.cause].format(
        node="a node" if gap.node is None else f"node {quote(gap.node)}",
        variable="" if gap.variable is None else f" of {quote(gap.variable)}",
        source="a source" if gap.source is None else quote(gap.source),
        interval=f"from {start} on" if gap.end == FOREVER else f"from {start} to {format_time(gap.end)}",
    )


def awaited(job: Job, *, now: int) -> list[Gap]:
    """Return the gaps in a job's range that should close by themselves within moments."""
    return [gap for gap in relevant(job, job.whole.end, now) if gap.cause in ("pending", "unread")]


def warnings(job: Job, damage: Iterable[Damage], *, now: int, start: int | None, until: int) -> list[str]:
    """Return all the reasons why a job's answer for these times may be wrong. With none, it is complete."""
    horizon, reach = job.snapshot.ledger.horizon, reach_ns(job)
    since = EARLIEST if start is None or reach is None else max(start - reach, EARLIEST)
    found = [f"the manifest {quote(name)} is damaged, so any event may be missing" for name in job.snapshot.damaged]
    if horizon is not None and since < horizon:
        found.append(f"retention has dropped the history before {format_time(horizon)}; start the range after that")
    found += [
        f"the block {block.path} could not be read ({block.reason}), so events "
        f"from {format_time(block.first)} to {format_time(block.last)} are missing"
        for block in sorted(damage)
        if block.first <= until
    ]
    gaps = sorted(relevant(job, until, now), key=lambda gap: gap.start)
    found += [describe(gap) for gap in gaps if gap.end >= since]
    found += [describe(replace(gap, end=until)) for gap in _lingering(job, gaps, since)]
    found = list(dict.fromkeys(found))
    if len(found) > MOST_WARNINGS:
        found[MOST_WARNINGS:] = [f"and {len(found) - MOST_WARNINGS:,} more; retroscope info lists the gaps"]
    return found


def reach_ns(job: Job) -> int | None:
    """Return how long before a cut the state can matter to it; None for all of history."""
    plan = job.plan
    looks_back = any(uses(expr, TEMPORAL) for expr in (plan.when, *plan.items))
    return None if plan.lookback_ns is None else plan.lookback_ns + looks_back


def relevant(job: Job, until: int, now: int) -> list[Gap]:
    """Return the gaps that begin by `until` in what the job's query reads."""
    query = job.plan.query
    names = {variable.name for variable in query.variables}
    return [
        gap
        for gap in coverage.gaps(job.snapshot.ledger, now=now)
        if gap.start <= until
        # A node that refuses a clock also breaks the order between the others whose messages it passes on.
        and (gap.cause == "clock" or gap.node is None or query.nodes is None or gap.node in query.nodes)
        and (gap.cause == "clock" or gap.logs is None or not gap.logs.isdisjoint(query.logs))
        and (gap.variable is None or query.selects_all or gap.variable in names)
        # With no end of its own, a query ends where a store that is no longer fed does.
        and (gap.cause != "stopped" or query.end is not None or job.request.watches)
    ]


def _lingering(job: Job, gaps: list[Gap], since: int) -> list[Gap]:
    """Return the losses from before the range that may have overwritten a value which still stands in it."""
    earlier = [gap for gap in gaps if gap.end < since and gap.cause in ("silent", "frames")]
    if not earlier:
        return []
    oldest = [_oldest_standing(job, series, since) for series in job.series]
    return [gap for gap in earlier if any(times.get(gap.node, FOREVER) < gap.start for times in oldest)]


def _oldest_standing(job: Job, series: Series, time: int) -> dict[str | None, int]:
    """Return, for each node, the time of its oldest write that stands at this time."""
    history, reader = job.snapshot.histories[series], Reader(job.store, job.snapshot)

    def find() -> dict[str | None, int]:
        # A set rests on its last whole write, which a start state does not tell from the changes since.
        if "change" in history.columns:
            tables = (found[series] for found in reader.scan([series], EARLIEST, time))
        else:
            tables = (each for each in [state_before(reader, series, time + 1, job.borders)] if each is not None)
        rests_on: dict[tuple[str, str | None], int] = {}
        for table in tables:
            slots = zip(labels_of(table, "node"), labels_of(table, "key"), strict=True)
            for slot, written, change in zip(slots, times_of(table).tolist(), changes_of(table), strict=True):
                rests_on[slot] = written if change is None else rests_on.get(slot, EARLIEST)
        return {node: written for (node, _), written in sorted(rests_on.items(), key=lambda item: -item[1])}

    # A live query asks again every second.
    return job.store.notes.get(
        (series, time, history.digest_before(time + 1)), find, lambda found: 100 * (len(found) + 1)
    )
