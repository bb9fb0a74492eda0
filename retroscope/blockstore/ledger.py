"""What a store knows beside its events: which frames it holds, how far each source was read, and what is missing.

Ledgers merge in any order and any number of times with the same result, so writers need no lock.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")

Cause = Literal["overflow", "value", "clock", "frames", "silent", "pending", "unread", "stopped", "expired", "poison"]


class Gap(Struct, frozen=True, omit_defaults=True):
    """An interval, both ends included, in which the stored events may not be the true ones. None means "any"."""

    cause: Cause
    start: int
    end: int
    node: str | None = None
    logs: frozenset[str] | None = None
    variable: str | None = None
    source: str | None = None  # the partition or spool file, where no node can be named


class Span(Struct, frozen=True, order=True, array_like=True):
    """Frames `first` to `last` of a run, all stored. They hold its events after `since`, up to `until`."""

    first: int
    last: int
    since: int
    until: int


class Run(Struct, frozen=True, omit_defaults=True):
    """One life of one node: a process from `connect` to `close`, or a node's rows in one import."""

    node: str
    started: int  # its first sign of life
    spans: tuple[Span, ...]
    logs: frozenset[str]
    heard_at: int = 0  # the ingesting machine's wall clock when it last stored a frame of the run
    closed: bool = False  # the goodbye frame is stored, and it ends the last span
    forked: bool = False  # it began as a fork of another run, so it is no restart of the node
    restated: int = 0  # when it last restated all its values
    late_events: int = 0
    feed: str | None = None  # the partition that carries it

    @property
    def last_seen(self) -> int:
        return self.spans[-1].until

    def holds(self, sequence: int) -> bool:
        return any(span.first <= sequence <= span.last for span in self.spans)

    def merge(self, other: Run) -> Run:
        spans: list[Span] = []
        for span in sorted(self.spans + other.spans):
            if not spans or span.first > spans[-1].last + 1:
                spans.append(span)
            elif span.last > spans[-1].last:
                spans[-1] = replace(spans[-1], last=span.last, until=span.until)
        return Run(
            self.node,
            min(self.started, other.started),
            tuple(spans),
            self.logs | other.logs,
            max(self.heard_at, other.heard_at),
            self.closed or other.closed,
            self.forked or other.forked,
            max(self.restated, other.restated),
            max(self.late_events, other.late_events),
            max(self.feed, other.feed, key=lambda feed: feed or ""),
        )


class Feed(Struct, frozen=True, order=True):
    """How far one Kafka partition was read. Of two reports, the later one stands."""

    reported_at: int  # the reader's wall clock, raised where needed to exceed the report before it
    next_offset: int
    drained_at: int  # every record that the partition had at this wall-clock time is stored
    stopped: bool = False  # its reader stopped cleanly, with nothing left to read
    set_aside: int = 0  # poison records so far
    sealed: bool = False  # it was read to its end, and nothing more will be logged to it


class Ledger(Struct, frozen=True, omit_defaults=True):
    runs: dict[str, Run] = {}  # by run id
    feeds: dict[str, Feed] = {}
    gaps: tuple[Gap, ...] = ()  # those that were declared; `blockstore.coverage` derives the rest
    imports: frozenset[str] = frozenset()  # digests of imported files, with the options that they were read by
    horizon: int | None = None  # retention has dropped the history before this time, and kept the state at it
    forgotten_runs: dict[str, int] = {}  # by node: how many of its runs, forks aside, retention has dropped


def merge_ledgers(ledgers: Iterable[Ledger]) -> Ledger:
    ledgers = list(ledgers)
    return Ledger(
        _merge_maps((ledger.runs for ledger in ledgers), Run.merge),
        _merge_maps((ledger.feeds for ledger in ledgers), max),
        coalesce(gap for ledger in ledgers for gap in ledger.gaps),
        frozenset().union(*(ledger.imports for ledger in ledgers)),
        max((ledger.horizon for ledger in ledgers if ledger.horizon is not None), default=None),
        _merge_maps((ledger.forgotten_runs for ledger in ledgers), max),
    )


def coalesce(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """Join the gaps that touch and differ only in their interval. The result is in order of start."""
    joined: list[Gap] = []
    latest: dict[Gap, int] = {}
    for gap in sorted(gaps, key=_place_in_order):
        scope = replace(gap, start=0, end=0)
        at = latest.get(scope)
        if at is not None and gap.start <= joined[at].end + 1:
            joined[at] = replace(joined[at], end=max(joined[at].end, gap.end))
        else:
            latest[scope] = len(joined)
            joined.append(gap)
    return tuple(joined)


def _place_in_order(gap: Gap) -> tuple[object, ...]:
    """Tell any two scopes apart, so that the order of gaps does not depend on the order in which they came."""
    logs = None if gap.logs is None else sorted(gap.logs)
    return gap.start, gap.node or "", gap.cause, repr((gap.node, logs, gap.variable, gap.source))


def _merge_maps(maps: Iterable[dict[str, T]], merge: Callable[[T, T], T]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for entries in maps:
        for name, entry in entries.items():
            merged[name] = merge(merged[name], entry) if name in merged else entry
    return merged
