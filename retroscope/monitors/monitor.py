"""One monitor: a watcher of episodes, and the totals that it keeps."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import Any

from msgspec import Struct

from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST
from retroscope.live.follower import Follower
from retroscope.live.updates import Revision, Update
from retroscope.live.watcher import Position, Watcher
from retroscope.monitors.definitions import Definition
from retroscope.rql.tree import Episodes, Expr
from retroscope.workers.job import Job
from retroscope.workers.search import Control

PEAK_WINDOW_NS = 60 * 10**9
GAP_WINDOW_NS = 15 * 10**9  # a gap counts for once to twice this long after it ends, so that a scrape sees it


class Checkpoint(Struct, frozen=True):
    position: Position | None
    episodes: int
    closed_ns: int


class Status(Struct, frozen=True):
    name: str
    description: str
    query: str
    violated: bool = False
    violated_keys: int = 0
    violated_recently: bool = False
    episodes: int = 0
    violated_seconds: float = 0
    complete: bool = False
    warnings: list[str] = []
    watermark: str | None = None
    values: dict[str, float] = {}
    peaks: dict[str, float] = {}


class _EpisodeWatcher(Watcher):
    """Reports bare episodes, and gauges the items that may be numbers."""

    gauged: dict[str, Expr]
    _leapt_from = _leapt_at = EARLIEST  # where it was, and when, as it last had to catch up

    def _plan(self, snapshot: Snapshot) -> Job:
        job = super()._plan(snapshot)
        plan, query = job.plan, job.plan.query
        items = zip(query.items, plan.items, plan.kinds, strict=True)
        self.gauged = {item.name: expr for item, expr, kind in items if kind != "never"}
        job.plan = replace(plan, query=replace(query, items=(), shape=query.shape or Episodes()), items=())
        return job

    def _new_follower(self, job: Job, start: int) -> Follower:
        return Follower(job, start, self._control, list(self.gauged.values()))

    def _judged_from(self, job: Job, snapshot: Snapshot, target: int) -> int:
        since = max((target // GAP_WINDOW_NS - 1) * GAP_WINDOW_NS, EARLIEST)
        # After a stop or a stall, no scrape has yet seen the gaps in what it catches up on.
        if EARLIEST <= self._until < since:
            self._leapt_from, self._leapt_at = self._until, self._looked_at
        return min(since, self._leapt_from) if self._looked_at - self._leapt_at < 2 * GAP_WINDOW_NS else since

    def open_episodes(self) -> tuple[int, int]:
        """Return how many there are, and how long they have lasted in all."""
        if not (self._follower and self._job and self._snapshot):
            return 0, 0
        pieces, horizon = self._follower.announced.values(), min(self._until, self._job.horizon_in(self._snapshot))
        return len(pieces), sum(max(horizon - piece.start, 0) for piece in pieces)

    def readings(self) -> tuple[dict[str, float], dict[str, float]]:
        """Return the latest values, and the peaks since the last call."""
        gauges = self._follower.gauges if self._follower else None
        if gauges is None:
            return {}, {}
        return _present(self.gauged, gauges.latest()), _present(self.gauged, gauges.take_peaks())


def _present(names: dict[str, Expr], values: list[float]) -> dict[str, float]:
    return {name: value for name, value in zip(names, values, strict=True) if not math.isnan(value)}


class Monitor:
    """One thread advances it. Any may read `status`."""

    def __init__(self, definition: Definition, store: Store, control: Control, saved: Checkpoint | None) -> None:
        self.definition = definition
        position = saved.position if saved else None
        self._watcher = _EpisodeWatcher(store, definition.query, control, now=store.clock(), position=position)
        self._episodes, self._closed_ns = (saved.episodes, saved.closed_ns) if saved else (0, 0)
        self._recent: deque[tuple[int, dict[str, float]]] = deque()  # the peaks of each second
        self._violated_at = EARLIEST
        self._last: Update | None = None
        self.status = Status(
            definition.name,
            definition.description,
            definition.query,
            episodes=self._episodes,
            violated_seconds=self._closed_ns / 1e9,
            warnings=["it has not yet started"],
        )

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._watcher.position, self._episodes, self._closed_ns)

    @property
    def totals(self) -> Checkpoint:
        """A checkpoint from which it starts at the watermark, with all that it has counted."""
        return Checkpoint(None, self._episodes, max(self._closed_ns, round(self.status.violated_seconds * 1e9)))

    def advance(self, snapshot: Snapshot, now: int) -> None:
        counted = self._episodes
        for update in self._watcher.advance(snapshot, now):
            self._last = update
            self._episodes += sum(row["end"] is None for row in update.rows)
            self._closed_ns += _closed_ns(update.rows)
            if revision := update.revision:
                # A counter cannot go down, so a retracted episode stays counted.
                self._episodes += max(revision.added_count - revision.retracted_count, _revealed(revision))
                self._closed_ns += _closed_ns(revision.added) - _closed_ns(revision.retracted)
        keys, open_ns = self._watcher.open_episodes()
        if keys or self._episodes > counted:
            self._violated_at = now
        values, peaks = self._watcher.readings()
        last, definition = self._last, self.definition
        self.status = Status(
            definition.name,
            definition.description,
            definition.query,
            violated=keys > 0,
            violated_keys=keys,
            violated_recently=now - self._violated_at <= PEAK_WINDOW_NS,
            episodes=self._episodes,
            violated_seconds=max(self.status.violated_seconds, (self._closed_ns + open_ns) / 1e9),
            complete=bool(last and last.complete),
            warnings=last.warnings if last else self.status.warnings,
            watermark=last.watermark if last else None,
            values=values,
            peaks=self._peaks(_greatest(values, peaks), now),
        )

    def _peaks(self, fresh: dict[str, float], now: int) -> dict[str, float]:
        recent, second = self._recent, now - now % 10**9
        earlier = recent.pop()[1] if recent and recent[-1][0] == second else {}
        recent.append((second, _greatest(earlier, fresh)))
        while recent[0][0] < second - PEAK_WINDOW_NS:
            recent.popleft()
        return _greatest(*(peaks for _, peaks in recent))


def _revealed(revision: Revision) -> int:
    """Count the added episodes that are not a retracted one with other bounds."""

    def overlap(one: dict[str, Any], other: dict[str, Any]) -> bool:
        ends = [row["end"] for row in (one, other) if row["end"] is not None]
        return one.get("key") == other.get("key") and all(max(one["start"], other["start"]) <= end for end in ends)

    return sum(not any(overlap(new, old) for old in revision.retracted) for new in revision.added)


def _closed_ns(rows: list[dict[str, Any]]) -> int:
    return sum(row["duration_ns"] for row in rows if row["end"] is not None)


def _greatest(*readings: dict[str, float]) -> dict[str, float]:
    greatest: dict[str, float] = {}
    for reading in readings:
        for name, value in reading.items():
            greatest[name] = max(value, greatest.get(name, value))
    return greatest
