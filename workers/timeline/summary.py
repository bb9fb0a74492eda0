"""All that the timeline shows of a range. Its size depends on the width of the screen, not on the number of cuts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.writes import EARLIEST, FOREVER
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
from retroscope.workers.timeline.heat_map import heat_map
from retroscope.workers.timeline.lanes import MOST_UNSORTED_NODES, LaneChoice, choose_lanes, natural
from retroscope.workers.timeline.marks import EpisodeMarks
from retroscope.workers.timeline.messages import messages_across
from retroscope.workers.timeline.skips import Skip, search_past_errors
from retroscope.workers.timeline.tracks import Track, VariableTrack, kind_of
from retroscope.workers.timeline.verdict import causing_nodes
from retroscope.workers.timeline.view import View

MOST_VARIABLES = 8
MOST_TRACKS = 128
_MOST_CELLS = 60_000  # that are sent
_MOST_HELD_CELLS = 4_000_000
_DTYPES = {Kind.INT: np.int64, Kind.FLOAT: np.float64}


def summarise(view: View, start: int, end: int, width: int, choice: LaneChoice = LaneChoice()) -> dict[str, Any]:  # noqa: B008
    """Summarise [start, end] in about `width` buckets, whatever range the query itself names."""
    query, histories = view.plan.typed, view.snapshot.histories
    drawn, nodes = view.named[:MOST_VARIABLES], sorted(view.plan.nodes, key=natural)
    room = MOST_TRACKS // len(drawn)
    most_buckets = min(_MOST_CELLS // min(len(nodes), room), _MOST_HELD_CELLS // len(nodes)) // len(drawn)
    buckets = Buckets(start, end, min(width, max(most_buckets, 1)))
    edges = view.job.edges_in(view.snapshot) if query.live else None
    variables = {
        series: VariableTrack(
            buckets, nodes, histories[series], kind_of(histories[series], has_key=view.key is not None), edges
        )
        for series in drawn
    }

    def observe(tables: Tables) -> None:
        for series in variables.keys() & tables.keys():
            variables[series].add(view.of_key(series, tables[series]))

    # Whether an episode at the edge of the range begins there, and is long enough, is decided outside it.
    lasting_ns = query.shape.lasting_ns if isinstance(query.shape, Episodes) else 0
    horizon = view.searched_until if view.plan.is_timed else view.known_until
    since = max(min(buckets.start, horizon) - max(lasting_ns, 1), EARLIEST + 1)
    # What running nodes have yet to report is not missing: an episode is only not long enough yet.
    until = min(end + lasting_ns, FOREVER - 1 if view.watermark is None else max(view.watermark, end))
    marks, items = EpisodeMarks(buckets, lasting_ns), _ItemTracks(view, buckets, start)
    skips = search_past_errors(view, since, until, marks, [items], observe, least_ns=buckets.step_ns)
    matches = None if query.when == Const(True) else marks.finish(min(horizon, until))
    for track in variables.values():
        track.finish()

    heat_maps = {series: heat_map(track, nodes) for series, track in variables.items()}
    outliers = [each.outlier for each in heat_maps.values() if each and each.outlier]
    instants = np.unique(np.maximum(marks.latest_starts, start))[::-1].tolist()
    causes = causing_nodes(view, instants) if matches and len(nodes) > MOST_UNSORTED_NODES else []
    lanes = choose_lanes(nodes, choice, causes, outliers, room)
    messages = messages_across(view, lanes.nodes, start, end)
    warnings = view.warnings(since if lasting_ns else start, until)
    return {
        "start": format_time(buckets.start),
        "end": format_time(end),
        "step_ns": buckets.step_ns,
        "known_until": format_time(view.known_until),
        "cuts": items.cuts,
        **lanes._asdict(),
        "causes": causes,
        "hidden_variables": len(query.variables) - len(drawn),
        "variables": [
            {"name": view.name_of(series), **track.drawn(lanes.nodes), "heat_map": heat_maps[series]}
            for series, track in variables.items()
        ],
        "items": [{"name": name, "kind": "numbers", "lanes": track.lanes([0])} for name, track in items.tracks.items()],
        "matches": matches,
        "messages": messages,
        "gaps": _gaps(view, buckets, skips),
        "warnings": [*warnings, *(skip.description for skip in skips)],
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


def _gaps(view: View, buckets: Buckets, skips: list[Skip]) -> list[dict[str, Any]]:
    """Return the intervals to hatch. With no node, one covers every lane."""
    snapshot, writers = view.snapshot, Reader(view.job.store, view.snapshot, "writers")
    found: list[tuple[str | None, int, int, bool, str]]
    found = [(None, skip.start, skip.end, False, skip.description) for skip in skips]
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
