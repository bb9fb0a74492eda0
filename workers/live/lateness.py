"""Finding what a newer snapshot says differently about the past."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from retroscope.blockstore.block import Block
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, RECEIPTS, Series, times_of
from retroscope.workers.scan.batch import Array
from retroscope.workers.schedule.job import Job


def earliest_change(job: Job, old: Snapshot, new: Snapshot, until: int) -> int | None:
    """Return the first time, up to `until`, at which the snapshots differ in anything that the job's query reads."""
    known = {block.name for block in old.blocks}
    arrived = job.store.notes.get(
        (old.manifests, old.damaged, new.manifests, new.damaged),
        lambda: _committed_since(job.store, old, new),
        lambda blocks: 100 * (len(old.manifests) + len(new.manifests)) + 1000 * len(blocks),
    )
    fresh = [block for block in arrived if block.first <= until and block.name not in known]
    changes: list[int | None] = []
    for series in job.sources:
        firsts = [part.chunks[0].first for block in fresh for part in block.parts if part.series == series]
        if firsts and (start := max(min(firsts), new.ledger.horizon or EARLIEST)) <= until:
            # The writes may have been stored before, so only their content tells. Other watches ask the same.
            changes.append(
                job.store.notes.get(
                    (old.manifests, new.manifests, series, until),
                    lambda: _first_extra(job.store, old, new, series, start, until),  # noqa: B023
                    lambda _: 100 * (len(old.manifests) + len(new.manifests)),
                )
            )
    if not {*new.missing, *new.damaged} <= {*old.missing, *old.damaged}:  # the one way in which a store loses writes
        lost = known.difference(block.name for block in new.blocks)
        firsts = [max(block.first, new.ledger.horizon or EARLIEST) for block in old.blocks if block.name in lost]
        changes += [first for first in firsts if first <= until]
    if RECEIPTS in job.sources:  # a receipt orders nothing until it is known whose run sent the token
        sent = (new.ledger.sent.get(run) for run in new.ledger.runs.keys() - old.ledger.runs.keys())
        changes += [max(first, new.ledger.horizon or EARLIEST) for first, _ in filter(None, sent) if first <= until]
    edges = set(job.edges_in(old)).symmetric_difference(job.edges_in(new))
    changes += [edge.time for edge in edges if (new.ledger.horizon or EARLIEST) <= edge.time <= until]
    return min((time for time in changes if time is not None), default=None)


def hides_new_runs(job: Job, old: Snapshot, new: Snapshot) -> bool:
    """Tell whether retention has since dropped history of a run that the old snapshot did not have."""
    before, after, query = old.ledger, new.ledger, job.plan.query
    if after.horizon is None or after.horizon == before.horizon:
        return False
    fresh = (run for name, run in after.runs.items() if name not in before.runs and run.started < after.horizon)
    if any(run.node in query.nodes and not run.logs.isdisjoint(query.logs) for run in fresh):
        return True
    dropped = (before.runs[name] for name in before.runs.keys() - after.runs.keys() - before.counted)
    known = Counter(run.node for run in dropped if not run.forked)
    unknown = Counter(after.forgotten_runs) - Counter(before.forgotten_runs) - known
    nodes = job.plan.typer.catalog.nodes
    return any(node in query.nodes and node in nodes[log] for node in unknown for log in query.logs)


def _committed_since(store: Store, old: Snapshot, new: Snapshot) -> Sequence[Block]:
    """Return blocks that hold every write that the old snapshot lacks.

    A compaction brings no write of its own, so in place of its large blocks come those of the commits that it absorbed.
    """
    seen = {*old.manifests, *old.absorbed}.difference(old.damaged)
    unseen = set(new.manifests).difference(seen, new.damaged)
    blocks: list[Block] = []
    while unseen:
        seen.add(name := unseen.pop())
        try:
            manifest = store.manifest(name)
        except OSError:
            manifest = None
        if manifest is None:
            return new.blocks
        unseen.update(each for each in manifest.replaces if each not in seen)
        blocks += () if manifest.replaces else manifest.blocks
    return blocks


def _first_extra(store: Store, old: Snapshot, new: Snapshot, series: Series, start: int, until: int) -> int | None:
    """The store has only gained writes, so the first place where the times differ is a write that is new."""

    def times_in(snapshot: Snapshot) -> Iterator[Array]:
        return (times_of(tables[series]) for tables in Reader(store, snapshot).scan([series], start, until))

    older, spare = times_in(old), np.empty(0, np.int64)
    for times in times_in(new):
        while len(spare) < len(times) and (more := next(older, None)) is not None:
            spare = np.concatenate([spare, more])
        same = np.append(times[: len(spare)] == spare[: len(times)], False)
        if (differs := int(same.argmin())) < len(times):
            return int(times[differs])
        spare = spare[len(times) :]
    return None
