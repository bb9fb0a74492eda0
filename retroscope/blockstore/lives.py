"""When each node was alive. A *life* is a run, together with the node's other runs that overlap it."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from retroscope.blockstore.coverage import state_of
from retroscope.blockstore.ledger import Ledger, Run
from retroscope.blockstore.writes import EARLIEST, FOREVER

ALIVE, RETIRED, RUN = 1, 2, 4


class Edge(NamedTuple):
    time: int
    node: str
    state: int  # from then on: RUN for each run that it has begun, forks aside, plus ALIVE or RETIRED while it is so


def edges_of(ledger: Ledger, nodes: Container[str], *, now: int | None) -> list[Edge]:
    """Return them in order of time. A run that is still reporting at `now` has no end; with None, every run has one."""
    edges = [Edge(EARLIEST, node, RUN * count) for node, count in ledger.forgotten_runs.items() if node in nodes]
    begun = defaultdict(int, ledger.forgotten_runs)
    spans = (
        _Span(
            run.node,
            run.started,
            FOREVER if _goes_on(ledger, run, now) else _end_of(ledger, run),
            not (run.forked or name in ledger.counted),
        )
        for name, run in ledger.runs.items()
        if run.node in nodes
    )
    for life in _lives(spans):
        node, last = life[0].node, max(span.last for span in life)
        for span in life:
            begun[node] += span.counts
            if span is life[0] or span.counts:
                edges.append(Edge(span.first, node, RUN * begun[node] + ALIVE))
        if last < FOREVER:
            edges.append(Edge(last + 1, node, RUN * begun[node]))
    return sorted(edges)


def with_retirements(edges: list[Edge], ledger: Ledger, nodes: Container[str]) -> list[Edge]:
    """Add an edge wherever a node that was not alive was retired. Its next run brings it back."""
    by_node = defaultdict[str, list[Edge]](list)
    for edge in edges:
        by_node[edge.node].append(edge)
    for at, node in ((each.at, each.name) for each in ledger.retirements if each.name in nodes):
        own = by_node[node]
        count = bisect_right(own, at, key=lambda edge: edge.time)
        if not (state := own[count - 1].state if count else 0) & (ALIVE | RETIRED):
            own.insert(count, Edge(at, node, state | RETIRED))
    return sorted(edge for own in by_node.values() for edge in own)


def retired_nodes(ledger: Ledger, *, now: int) -> dict[str, int]:
    """Return since when each node has been retired, unless it has run since."""
    names = {each.name for each in ledger.retirements}
    latest = {edge.node: edge for edge in with_retirements(edges_of(ledger, names, now=now), ledger, names)}
    return {node: edge.time for node, edge in latest.items() if edge.state & RETIRED}


def only_retirements(edges: Iterable[Edge]) -> Iterator[Edge]:
    """Keep the edges at which a node leaves or comes back."""
    retired = defaultdict[str, int](int)
    for time, node, state in edges:
        if state & RETIRED != retired[node]:
            retired[node] = state & RETIRED
            yield Edge(time, node, state & RETIRED)


def births_of(edges: Iterable[Edge]) -> dict[str, list[int]]:
    """Return, for each node, when each of its lives began."""
    births, is_alive = defaultdict[str, list[int]](list), defaultdict[str, int](int)
    for time, node, state in edges:
        if state & ALIVE > is_alive[node]:
            births[node].append(time)
        is_alive[node] = state & ALIVE
    return dict(births)


class _Span(NamedTuple):
    node: str
    first: int
    last: int
    counts: bool  # for RUN


def _goes_on(ledger: Ledger, run: Run, now: int | None) -> bool:
    return now is not None and state_of(ledger, run, now=now) == "live"


def _end_of(ledger: Ledger, run: Run) -> int:
    if run.last_seen == run.spans[-1].until:
        return run.last_seen
    # Its clock was ahead, and the time at which its last frame was stored may be after the node's restart.
    starts = (other.started for other in ledger.runs.values() if other.node == run.node and not other.forked)
    return min([run.last_seen, *(started - 1 for started in starts if started > run.started)])


def _lives(spans: Iterable[_Span]) -> Iterator[list[_Span]]:
    life: list[_Span] = []
    last = EARLIEST
    for span in sorted(spans):
        if life and (span.node != life[0].node or span.first > last):
            yield life
            life, last = [], EARLIEST
        life.append(span)
        last = max(last, span.last)
    if life:
        yield life
