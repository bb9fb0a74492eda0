"""When each node was alive. A *life* is a run, together with the node's other runs that overlap it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from retroscope.blockstore.coverage import state_of
from retroscope.blockstore.ledger import Ledger, Run
from retroscope.blockstore.writes import EARLIEST, FOREVER


class Edge(NamedTuple):
    time: int
    node: str
    state: int  # from then on: twice the runs that it has begun, forks aside, and one more while it is alive


def edges_of(ledger: Ledger, nodes: Container[str], *, now: int | None) -> list[Edge]:
    """Return them in order of time. A run that is still reporting at `now` has no end; with None, every run has one."""
    edges = [Edge(EARLIEST, node, 2 * count) for node, count in ledger.forgotten_runs.items() if node in nodes]
    begun = defaultdict(int, ledger.forgotten_runs)
    spans = (
        _Span(run.node, run.started, FOREVER if _goes_on(ledger, run, now) else run.last_seen, run.forked)
        for run in ledger.runs.values()
        if run.node in nodes
    )
    for life in _lives(spans):
        node, last = life[0].node, max(span.last for span in life)
        for span in life:
            begun[node] += not span.forked
            if span is life[0] or not span.forked:
                edges.append(Edge(span.first, node, 2 * begun[node] + 1))
        if last < FOREVER:
            edges.append(Edge(last + 1, node, 2 * begun[node]))
    return sorted(edges)


def births_of(edges: Iterable[Edge]) -> dict[str, list[int]]:
    """Return, for each node, when each of its lives began."""
    births, is_alive = defaultdict[str, list[int]](list), defaultdict[str, int](int)
    for time, node, state in edges:
        if state & 1 > is_alive[node]:
            births[node].append(time)
        is_alive[node] = state & 1
    return dict(births)


class _Span(NamedTuple):
    node: str
    first: int
    last: int
    forked: bool


def _goes_on(ledger: Ledger, run: Run, now: int | None) -> bool:
    return now is not None and state_of(ledger, run, now=now) == "live"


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
