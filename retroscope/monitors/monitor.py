"""One monitor: a watcher of episodes, and the totals that it keeps."""

from __future__ import annotations

from collections import deque
from typing import Any

from msgspec import Struct

from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST
from retroscope.monitors.definitions import Definition
from retroscope.workers.control import Control
from retroscope.workers.live.updates import Revision, Update
from retroscope.workers.live.watcher import Position, Watcher

PEAK_WINDOW_NS = 60 * 10**9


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


class Monitor:
    """One thread advances it. Any may read `status`."""

    def __init__(self, definition: Definition, store: Store, control: Control, saved: Checkpoint | None) -> None:
        self.definition = definition
        position = saved.position if saved else None
        self._watcher = Watcher(store, definition.query, control, now=store.clock(), position=position, monitors=True)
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
        gauges = self._watcher.gauges
        values, peaks = (gauges.latest(), gauges.take_peaks()) if gauges else ({}, {})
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
