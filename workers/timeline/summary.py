"""All that the timeline shows of a range. Its size depends on the width of the screen, not on the number of cuts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.values import labels_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS
from retroscope.rql.physical import Kind
from retroscope.rql.times import format_time
from retroscope.rql.tree import Const, Episodes
from retroscope.workers import completeness
from retroscope.workers.evaluate.evaluator import Codes
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.gaps import describe, undecided_cuts
from retroscope.workers.schedule.feeding import Tables
from retroscope.workers.sinks.pages import Page
from retroscope.workers.sinks.statistics import vector_of
from retroscope.workers.timeline.buckets import Buckets
from retroscope.workers.timeline.marks import EpisodeMarks
from retroscope.workers.timeline.tracks import Track, VariableTrack, kind_of
from retroscope.workers.timeline.view import View

MOST_VARIABLES = 8
MOST_TRACKS = 128
MOST_MESSAGES = 300
_MOST_CELLS = 60_000
_DTYPES = {Kind.INT: np.int64, Kind.FLOAT: np.float64}


def summarise(view: View, start: int, end: int, width: int) -> dict[str, Any]:
    """Summarise [start, end] in about `width` buckets, whatever range the query itself names."""
    query, histories = view.plan.typed, view.snapshot.histories
    drawn = view.named[:MOST_VARIABLES]
    nodes = view.plan.nodes[: MOST_TRACKS // len(drawn)]
    buckets = Buckets(start, end, min(width, _MOST_CELLS // (len(nodes) * len(drawn))))
    edges = view.job.edges_in(view.snapshot) if query.live else None
    variables = {
        series: VariableTrack(
            buckets, nodes, histories[series], kind_of(histories[series], has_key=view.key is not None), edges
        )
        for series in drawn
    }

    def observe(tables: Tables) -> None:
        for series in variables.keys() & tables.keys():
            variables[series].add(view.of_key(tables[series]))

    # Whether an episode at the edge of the range begins there, and is long enough, is decided outside it.
    lasting_ns = query.shape.lasting_ns if isinstance(query.shape, Episodes) else 0
    horizon = view.searched_until if view.plan.is_timed else view.known_until
    since = max(min(buckets.start, horizon) - max(lasting_ns, 1), EARLIEST + 1)
    until = min(end + lasting_ns, FOREVER - 1)
    marks, items = EpisodeMarks(buckets, lasting_ns), _ItemTracks(view, buckets, start)
    view.search(since, until, [marks, items], observe)
    messages = _messages(view, nodes, start, end)
    return {
        "start": format_time(buckets.start),
        "end": format_time(end),
        "step_ns": buckets.step_ns,
        "known_until": format_time(view.known_until),
        "cuts": items.cuts,
        "nodes": nodes,
        "hidden_nodes": len(view.plan.nodes) - len(nodes),
        "hidden_variables": len(query.variables) - len(drawn),
        "variables": [{"name": series.variable, **track.finish()} for series, track in variables.items()],
        "items": [{"name": name, "kind": "numbers", "lanes": track.lanes()} for name, track in items.tracks.items()],
        "matches": None if query.when == Const(True) else marks.finish(min(horizon, until)),
        "messages": messages,
        "gaps": _gaps(view, buckets),
        "warnings": view.warnings(since if lasting_ns else start, until),
    }


class _ItemTracks:
    """The sink that counts the cuts in view, and draws the items that are single numbers."""

    def __init__(self, view: View, buckets: Buckets, start: int) -> None:
        self._start, self._end = start, buckets.end
        self.cuts = 0
        drawn = view.plan.numbers[:MOST_VARIABLES] if view.is_one_key else ()
        self.tracks = {each.name: Track(buckets, 1, _DTYPES[each.step.kind]) for each in drawn}

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        last = int(np.searchsorted(cuts.time, self._end, "right"))
        self.cuts += cuts.counts(int(np.searchsorted(cuts.time, self._start)), last)[0]
        if self.tracks:
            events = np.flatnonzero(cuts.verdicts[cuts.first : last]) + cuts.first
            for track, values in zip(self.tracks.values(), cuts.numbers(events), strict=False):
                assert isinstance(values, Codes)
                track.add(cuts.time[events], 0, vector_of(values))
        return ()


def _messages(view: View, nodes: tuple[str, ...], start: int, end: int) -> list[dict[str, Any]] | None:
    """Return the messages between these nodes that cross the range, or None if there are too many to draw."""
    runs = view.snapshot.ledger.runs
    found: list[dict[str, Any]] = []
    # One that leaves in the range may arrive after it.
    for tables in view.reader.scan([RECEIPTS], start, min(2 * end - start, FOREVER)):
        view.control.pause()
        receipts = view.seen(tables[RECEIPTS], by_key=False)
        receipts = receipts.filter(receipts["int"].to_numpy() <= end)
        if len(found) + len(receipts) > MOST_MESSAGES:
            return None
        senders = [runs[run].node if run in runs else None for run in labels_of(receipts, "text")]
        ends = senders, receipts["int"].to_pylist(), labels_of(receipts, "node"), receipts["time"].to_pylist()
        found += [
            {"from": sender, "sent": format_time(sent), "to": receiver, "received": format_time(received)}
            for sender, sent, receiver, received in zip(*ends, strict=True)
            if sender in nodes and receiver in nodes
        ]
    return found


def _gaps(view: View, buckets: Buckets) -> list[dict[str, Any]]:
    """Return the intervals to hatch. With no node, one covers every lane."""
    snapshot, writers = view.snapshot, Reader(view.job.store, view.snapshot, "writers")
    found = []
    for gap in completeness.unvouched(view.job, writers, buckets.start, buckets.end, view.now):
        node = None if gap.cause in completeness.OF_ANY_NODE else gap.node
        found.append((node, gap.start, gap.end, gap.cause == "pending", describe(gap)))
    for block in view.reader.damage.values():
        found.append((None, block.first, block.last, False, f"the block {block.path} could not be read"))
    if view.undecided:
        found.append((None, *view.undecided, False, undecided_cuts(*view.undecided, view.plan).description))
    if snapshot.damaged or snapshot.missing:
        found.append((None, EARLIEST, FOREVER, False, "a manifest is damaged or gone, so any event may be missing"))
    if snapshot.ledger.horizon is not None:
        found.append((None, EARLIEST, snapshot.ledger.horizon - 1, False, "retention has dropped this history"))
    by_pixels = {}
    for node, start, end, is_pending, description in found:
        start, end = max(start, buckets.start), min(end, buckets.end)
        if start <= end:
            by_pixels[node, start // buckets.step_ns, end // buckets.step_ns, is_pending] = {
                "node": node,
                "start": format_time(start),
                "end": format_time(end),
                "is_pending": is_pending,
                "description": description,
            }
    return list(by_pixels.values())
