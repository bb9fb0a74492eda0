"""Whether an answer can be trusted: which of a store's gaps touch a query."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from retroscope.blockstore import coverage
from retroscope.blockstore.ledger import Gap
from retroscope.blockstore.reader import Damage, Reader
from retroscope.blockstore.states import state_before
from retroscope.blockstore.values import changes_of, labels_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, times_of
from retroscope.rql.errors import quote
from retroscope.rql.times import format_time
from retroscope.workers.gaps import Missing, described, missing
from retroscope.workers.schedule.job import Job

PATIENCE_NS = 3 * 10**9  # how far behind the present running nodes and partitions may be, before that is a gap
SILENCE_IN_DOUBT_NS = 5 * 60 * 10**9  # AT LIVE NODES


def awaited(job: Job, *, now: int) -> list[Gap]:
    """Return the gaps in a job's range that should close by themselves within moments."""
    return [gap for gap in relevant(job, job.whole.end, now) if gap.cause in ("pending", "unread")]


def gaps(job: Job, damage: Iterable[Damage], *, now: int, start: int | None, until: int) -> list[Missing]:
    """Return all the reasons why a job's answer for these times may be wrong. With none, it is complete."""
    horizon, reach = job.snapshot.ledger.horizon, job.plan.reach_ns
    since = EARLIEST if start is None or reach is None else max(start - reach, EARLIEST)
    found = [
        missing(
            "damage", None, EARLIEST, FOREVER, f"the manifest {quote(name)} is damaged, so any event may be missing"
        )
        for name in job.snapshot.damaged
    ]
    if horizon is not None and since < horizon:
        words = f"retention has dropped the history before {format_time(horizon)}; start the range after that"
        found.append(missing("retention", None, EARLIEST, horizon - 1, words))
    for block in sorted(block for block in damage if block.first <= until):
        interval = f"from {format_time(block.first)} to {format_time(block.last)}"
        words = f"the block {block.path} could not be read ({block.reason}), so events {interval} are missing"
        found.append(missing("damage", None, block.first, block.last, words))
    declared = sorted(relevant(job, until, now), key=lambda gap: gap.start)
    found += [described(gap) for gap in declared if gap.end >= since]
    found += [described(replace(gap, end=until)) for gap in _lingering(job, declared, since)]
    return list(dict.fromkeys(found))


def relevant(job: Job, until: int, now: int) -> list[Gap]:
    """Return the gaps that begin by `until` in what the job's query reads."""
    query = job.plan.query
    names = {variable.name for variable in query.variables}
    found = coverage.gaps(job.snapshot.ledger, now=now)
    return [
        gap
        for gap in (_while_alive(found, job) if query.live else found)
        if gap.start <= until
        # A node that refuses a clock also breaks the order between the others whose messages it passes on.
        and (gap.cause == "clock" or gap.node is None or gap.node in query.nodes)
        and (gap.cause == "clock" or gap.logs is None or not gap.logs.isdisjoint(query.logs))
        and (gap.variable is None or query.selects_all or gap.variable in names)
        # With no end of its own, a query ends where a store that is no longer fed does.
        and (gap.cause != "stopped" or query.end is not None or job.plan.purpose != "answer")
    ]


def _while_alive(gaps: Iterable[Gap], job: Job) -> Iterator[Gap]:
    """What a run lost does not outlast it. One that went silent may have lived on, which is ruled out after a while."""
    ends = defaultdict[str | None, list[int]](list)
    for time, node, state in job.edges_in(job.snapshot):
        ends[node] += [time] * (state & 1 == 0)
    for gap in gaps:
        if gap.cause == "silent":
            yield replace(gap, end=min(gap.end, gap.start + SILENCE_IN_DOUBT_NS - 1))
        elif gap.cause in ("frames", "overflow", "value"):
            yield replace(gap, end=min([gap.end, *(end - 1 for end in ends[gap.node] if end > gap.start)]))
        else:
            yield gap


def _lingering(job: Job, gaps: list[Gap], since: int) -> list[Gap]:
    """Return the losses from before the range that may have overwritten a value which still stands in it."""
    earlier = [gap for gap in gaps if gap.end < since and gap.cause in ("silent", "frames")]
    if job.plan.query.live:  # only a value from before the loss, in a life that goes on, can still stand
        edges = [edge for edge in job.edges_in(job.snapshot) if edge.time <= since and edge.state & 1 == 0]
        earlier = [gap for gap in earlier if not any(e.node == gap.node and e.time >= gap.start for e in edges)]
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
