"""A short name for what a query reads up to a time. While the name stays the same, an answer is still up to date."""

from __future__ import annotations

import dataclasses
import hashlib

from retroscope.blockstore.lives import edges_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Located
from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.syntax.clauses import split
from retroscope.workers.completeness import AWAITED, relevant
from retroscope.workers.timeline.view import View


def edition_of(view: View, until: int | None) -> str:
    """With no `until`, it is that of the query's own range, which may grow with the store.

    A store only gains writes, so their number tells of a late one. Unlike the blocks' names, it outlasts a compaction.
    """
    snapshot, nodes = view.snapshot, view.plan.nodes
    fixed_end = None if split(view.text).range.upper().startswith("LAST") else view.plan.typed.end
    end = next(time for time in (until, fixed_end, FOREVER - 1) if time is not None)
    histories = [snapshot.histories[series] for series in view.job.sources if series in snapshot.histories]
    gaps = relevant(view.job, end, view.now)
    parts = (
        [sum(_rows_until(view, at, end) for at in history.between(EARLIEST, end)) for history in histories],
        nodes,
        [edge for edge in edges_of(snapshot.ledger, set(nodes), now=view.now) if edge.time <= end],
        [each for each in snapshot.ledger.retirements if each.at <= end],
        sorted((gap.cause, gap.node or "", gap.start, min(gap.end, end)) for gap in gaps if gap.cause not in AWAITED),
        any(gap.cause in AWAITED for gap in gaps),
        (snapshot.damaged, snapshot.missing),
        view.known_until if view.is_timed and end == FOREVER - 1 else None,  # an age grows with no write
    )
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def _rows_until(view: View, at: Located, end: int) -> int:
    if at.chunk.last <= end:
        return at.chunk.rows
    reader = Reader(view.job.store, dataclasses.replace(view.snapshot, blocks=(at.block,)))
    return sum(len(tables[at.part.series]) for tables in reader.scan([at.part.series], at.chunk.first, end))
