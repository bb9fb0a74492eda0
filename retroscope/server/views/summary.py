"""All that the timeline shows of a range. Its size depends on the width of the screen, not on the number of cuts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from retroscope import completeness
from retroscope.blockstore.values import labels_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS, times_of
from retroscope.rql.catalog import Type
from retroscope.rql.times import format_time
from retroscope.rql.tree import Const, Episodes
from retroscope.rql.types import NUMBER
from retroscope.server.views.buckets import Buckets
from retroscope.server.views.episodes import EpisodeMarks
from retroscope.server.views.subject import Subject, Tables
from retroscope.server.views.sweep import Sweep
from retroscope.server.views.tracks import Track, VariableTrack, kind_of
from retroscope.workers.items import Engine

MOST_VARIABLES = 8
MOST_TRACKS = 128
MOST_MESSAGES = 300
_MOST_CELLS = 60_000
_DTYPES = {Type.INT: np.int64, Type.FLOAT: np.float64}


def summarise(subject: Subject, start: int, end: int, width: int) -> dict[str, Any]:
    """Summarise [start, end] in about `width` buckets, whatever range the query itself names."""
    query, histories = subject.as_typed, subject.snapshot.histories
    drawn = subject.named[:MOST_VARIABLES]
    nodes = subject.plan.nodes[: MOST_TRACKS // len(drawn)]
    buckets = Buckets(start, end, min(width, _MOST_CELLS // (len(nodes) * len(drawn))))
    variables = {
        series: VariableTrack(
            buckets, nodes, histories[series], kind_of(histories[series], has_key=subject.key is not None)
        )
        for series in drawn
    }

    def observe(tables: Tables) -> None:
        for series in variables.keys() & tables.keys():
            table = subject.of_key(tables[series])
            variables[series].add(table[: np.searchsorted(times_of(table), end, "right")] if len(table) else table)

    # Whether an episode at the edge of the range begins there, and is long enough, is decided outside it.
    lasting_ns = query.shape.lasting_ns if isinstance(query.shape, Episodes) else 0
    since = max(min(buckets.start, subject.known_until) - max(lasting_ns, 1), EARLIEST + 1)
    until = min(end + lasting_ns, FOREVER - 1)
    sweep, marks = Sweep(subject, since, until), EpisodeMarks(buckets, lasting_ns)
    items = list(_numeric_items(sweep.engine, buckets))[:MOST_VARIABLES] if subject.is_one_key else []
    cuts = 0
    for frame, columns, first, matched in sweep.steps(observe):
        marks.add(frame.times[first:], frame.groups[first:] if query.per_key else None, matched)
        last = int(np.searchsorted(frame.times, end, "right"))
        cuts += max(last - max(int(np.searchsorted(frame.times, start)), first), 0)
        for _, column, track in items:
            track.add(frame.times[first:last], 0, columns[column].take(np.arange(first, last)))
    messages = _messages(subject, nodes, start, end)
    return {
        "start": format_time(buckets.start),
        "end": format_time(end),
        "step_ns": buckets.step_ns,
        "known_until": format_time(subject.known_until),
        "cuts": cuts,
        "nodes": nodes,
        "hidden_nodes": len(subject.plan.nodes) - len(nodes),
        "hidden_variables": len(query.variables) - len(drawn),
        "variables": [{"name": series.variable, **track.described()} for series, track in variables.items()],
        "items": [{"name": name, "kind": "numbers", "lanes": track.lanes()} for name, _, track in items],
        "matches": None if query.when == Const(True) else marks.finish(min(subject.known_until, until)),
        "messages": messages,
        "gaps": _gaps(subject, buckets),
        "warnings": subject.warnings(since if lasting_ns else start, until),
    }


def _numeric_items(engine: Engine, buckets: Buckets) -> Iterator[tuple[str, int, Track]]:
    """Yield the items that are single numbers and that the kernels can work out, each with its column."""
    plan = engine.plan
    for item, expr, kind in zip(plan.query.items, plan.items, plan.kinds, strict=True):
        dtype = _DTYPES.get(plan.typer.facts(expr, {}).types) if kind == "always" else None
        if dtype and (column := engine.column(expr, NUMBER)) is not None:
            yield item.name, column, Track(buckets, 1, dtype)


def _messages(subject: Subject, nodes: tuple[str, ...], start: int, end: int) -> list[dict[str, Any]] | None:
    """Return the messages between these nodes that cross the range, or None if there are too many to draw."""
    runs = subject.snapshot.ledger.runs
    found: list[dict[str, Any]] = []
    # One that leaves in the range may arrive after it.
    for tables in subject.reader.scan([RECEIPTS], start, min(2 * end - start, FOREVER)):
        subject.control.pause()
        receipts = subject.seen(tables[RECEIPTS], by_key=False)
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


def _gaps(subject: Subject, buckets: Buckets) -> list[dict[str, Any]]:
    """Return the intervals to hatch. With no node, one covers every lane."""
    snapshot = subject.snapshot
    found = []
    for gap in completeness.relevant(subject.job, buckets.end, subject.now):
        node = None if gap.cause == "clock" else gap.node  # which puts the order between all nodes in doubt
        found.append((node, gap.start, gap.end, gap.cause == "pending", completeness.describe(gap)))
    for block in subject.reader.damage.values():
        found.append((None, block.first, block.last, False, f"the block {block.path} could not be read"))
    if snapshot.damaged:
        found.append((None, EARLIEST, FOREVER, False, "a manifest is damaged, so any event may be missing"))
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
