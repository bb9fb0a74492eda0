"""What a store knows beside its events: which frames it holds, how far each source was read, and what is missing.

Ledgers merge in any order and any number of times with the same result, so writers need no lock.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from retroscope.blockstore.writes import FOREVER

T = TypeVar("T")

Cause = Literal[
    "overflow", "value", "clock", "ahead", "misplaced", "late", "frames", "silent", "pending", "unheard", "retired",
    "skipped", "shared", "overlap", "edges", "unread", "stopped", "expired", "poison", "damage", "rotated",
]  # fmt: skip

MOST_AHEAD_NS = 60 * 10**9  # a stamp further ahead than this of the clock that judges it is not credible
FILE_FEED = "file:"  # begins the name of a followed file's feed, and of no Kafka topic


class Gap(Struct, frozen=True, omit_defaults=True):
    """An interval, both ends included, in which the stored events may not be the true ones. None means "any"."""

    cause: Cause
    start: int
    end: int
    node: str | None = None
    logs: frozenset[str] | None = None
    variable: str | None = None
    source: str | None = None  # the partition, file or run, where no node can be named
    lingers: bool = False  # a write of the interval may be missing from the values that stand after it
    is_retired: bool = False  # a retirement has ended it; readers work this out, and it is never stored


class Span(Struct, frozen=True, order=True, array_like=True):
    """Frames `first` to `last` of a run, all stored. They hold its events after `since`, up to `until`."""

    first: int
    last: int
    since: int
    until: int


class Lead(Struct, frozen=True, order=True, array_like=True):
    """The latest stretch of a run's frames whose stamps were not credible."""

    frames: int  # how many the run had sent by the end of the stretch
    until: int  # when the last was stored
    since: int  # about when the first was truly made
    first_stamp: int
    leapt_from: int  # if it began with a jump of the clock, which tells `since` exactly: the stamp before; else 0


class Run(Struct, frozen=True, omit_defaults=True):
    """One life of one node: a process from `connect` to `close`, or a node's rows in one import."""

    node: str
    started: int  # its first sign of life
    spans: tuple[Span, ...]
    logs: frozenset[str]
    heard_at: int = 0  # the ingesting machine's wall clock when it stored the run's latest frame
    closed: bool = False  # the goodbye frame is stored, and it ends the last span
    forked: bool = False  # it began as a fork of another run, so it is no restart of the node
    restated: int = 0  # when it last restated all its values
    late_events: int = 0
    feed: str | None = None  # the partition or followed file that carries it
    announces: bool = False  # it sends a frame before it writes to a new log
    rewinds: int = 0
    lead: Lead | None = None
    # Its writes up to this stamp are stored without its id, as it had its name to itself. 0 if none has an id.
    untagged_until: int = 0
    # These two are counts of frames, so that they lapse by themselves if another frame comes.
    died_after: int = 0  # it was durable, and is proven to have died with nothing more to send
    torn_after: int = 0  # a part of its next frame was in the spool

    @property
    def frames(self) -> int:
        return self.spans[-1].last + 1

    @property
    def has_ended(self) -> bool:
        """Whether it is known to have done nothing after its last stored frame."""
        return self.closed or self.died_after == self.frames

    @property
    def last_seen(self) -> int:
        """Its last sign of life. Where the stamp of that is not credible, the time at which it was stored."""
        if self.lead is None:
            return self.spans[-1].until
        return self.lead.until if self.lead.frames == self.frames else max(self.lead.until, self.spans[-1].until)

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
            max((self.frames, self.heard_at), (other.frames, other.heard_at))[1],
            self.closed or other.closed,
            self.forked or other.forked,
            max(self.restated, other.restated),
            max(self.late_events, other.late_events),
            max(self.feed, other.feed, key=lambda feed: feed or ""),
            self.announces or other.announces,
            max(self.rewinds, other.rewinds),
            max(self.lead, other.lead) if self.lead and other.lead else self.lead or other.lead,
            max(self.untagged_until, other.untagged_until),
            max(self.died_after, other.died_after),
            max(self.torn_after, other.torn_after),
        )


class Feed(Struct, frozen=True, order=True, omit_defaults=True):
    """How far one Kafka partition, or one followed file, was read. Of two reports, the later one stands."""

    reported_at: int  # the reader's wall clock, raised where needed to exceed the report before it
    next_offset: int
    drained_at: int  # every record that the partition had at this wall-clock time is stored
    stopped: bool = False  # its reader stopped cleanly, with nothing left to read
    set_aside: int = 0  # poison records so far
    sealed: bool = False  # it was read to its end, and nothing more will be logged to it
    topic_id: str = ""  # Kafka's id of the topic that `next_offset` counts in, where that is known
    gone: bool = False  # it is sealed because the topic was made anew without this partition
    bookmark: str = ""  # where the follower of a file goes on


class Retirement(Struct, frozen=True, order=True, omit_defaults=True):
    """Someone has written off what a node's ended runs, or a source, held or lost before a time."""

    at: int
    name: str
    before: int  # the start of the life that the node was then in, or else `at`
    ended: tuple[tuple[str, int], ...] = ()  # the runs, each with how many of its frames were stored
    live: tuple[str, ...] = ()  # the node's other runs


class Ledger(Struct, frozen=True, omit_defaults=True):
    runs: dict[str, Run] = {}  # by run id
    feeds: dict[str, Feed] = {}
    gaps: tuple[Gap, ...] = ()  # those that were declared; `blockstore.coverage` derives the rest
    imports: frozenset[str] = frozenset()  # digests of imported files, with the options that they were read by
    horizon: int | None = None  # retention has dropped the history before this time, and kept the state at it
    forgotten_runs: dict[str, int] = {}  # by node: how many of its runs, forks aside, retention has dropped
    sent: dict[str, tuple[int, int]] = {}  # by run id: the first and last stamp of its tokens that were received
    expected: dict[str, Gap] = {}  # by run id: the gap that the run is for as long as none of its frames is stored
    retirements: tuple[Retirement, ...] = ()  # in order of time
    # The runs that retention dropped last. A compaction beside it may bring them back, and they must count once.
    counted: frozenset[str] = frozenset()


def merge_ledgers(ledgers: Iterable[Ledger]) -> Ledger:
    ledgers = list(ledgers)
    return Ledger(
        _merge_maps((ledger.runs for ledger in ledgers), Run.merge),
        _merge_maps((ledger.feeds for ledger in ledgers), max),
        coalesce(gap for ledger in ledgers for gap in ledger.gaps),
        frozenset().union(*(ledger.imports for ledger in ledgers)),
        max((ledger.horizon for ledger in ledgers if ledger.horizon is not None), default=None),
        _merge_maps((ledger.forgotten_runs for ledger in ledgers), max),
        _merge_maps((ledger.sent for ledger in ledgers), lambda one, other: (min(*one, *other), max(*one, *other))),
        _merge_maps((ledger.expected for ledger in ledgers), hull),
        tuple(sorted({retirement for ledger in ledgers for retirement in ledger.retirements})),
        frozenset().union(*(ledger.counted for ledger in ledgers)),
    )


def hull(one: Gap, other: Gap) -> Gap:
    """Join two reports of one run. The one that knows its start, or else a node, tells the most about it."""
    best = max(one, other, key=lambda gap: (gap.start, gap.node is not None, _place_in_order(gap)))
    return replace(best, end=max(one.end, other.end))


def coalesce(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """Join the gaps that touch and differ only in their interval. The result is in order of start."""
    joined: list[Gap] = []
    latest: dict[Gap, int] = {}
    for gap in sorted(gaps, key=_place_in_order):
        # An endless gap stays apart, since a retirement may end it and leave those that came after.
        scope = gap if gap.end == FOREVER else replace(gap, start=0, end=0)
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
    scope = repr((gap.node, logs, gap.variable, gap.source, gap.lingers))
    return gap.start, gap.node or "", gap.cause, scope, gap.end


def _merge_maps(maps: Iterable[dict[str, T]], merge: Callable[[T, T], T]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for entries in maps:
        for name, entry in entries.items():
            merged[name] = merge(merged[name], entry) if name in merged else entry
    return merged
