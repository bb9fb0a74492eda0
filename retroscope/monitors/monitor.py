"""One monitor: a watcher of episodes, and the totals that it keeps."""

from __future__ import annotations

from collections import deque
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST
from retroscope.monitors.definitions import Definition
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.control import Control
from retroscope.workers.live.position import Position
from retroscope.workers.live.reported import KEPT_ROWS, Episode
from retroscope.workers.live.updates import Revision, Update
from retroscope.workers.live.watcher import Watcher

PEAK_WINDOW_NS = 60 * 10**9


class Checkpoint(Struct, frozen=True):
    position: Position | None
    episodes: int
    closed_ns: int
    latest_start: int | None = None  # of the episode that was counted last
    earlier: tuple[Episode, ...] = ()  # the last that closed before a failure made it start anew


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
    latest_start: str | None = None
    values: dict[str, float] = {}
    peaks: dict[str, float] = {}


class Findings(Struct, frozen=True):
    status: Status
    episodes: list[Episode]  # the last to have closed, and then the last to have opened, each with the newest last
    opening: int | None


class Monitor:
    """One thread advances it. Any may read `findings`."""

    def __init__(self, definition: Definition, store: Store, control: Control, saved: Checkpoint | None) -> None:
        self.definition, self._store, self._control = definition, store, control
        saved = saved or Checkpoint(None, 0, 0)
        self._watcher = Watcher(
            store, definition.query, control, now=store.clock(), position=saved.position, monitors=True
        )
        self._episodes, self._closed_ns = saved.episodes, saved.closed_ns
        self._latest_start, self._earlier = saved.latest_start, saved.earlier
        self._recent: deque[tuple[int, dict[str, float]]] = deque()  # the peaks of each second
        self._violated_at = EARLIEST
        self._last: Update | None = None
        self._publish(
            Status(
                definition.name,
                definition.description,
                definition.query,
                episodes=self._episodes,
                violated_seconds=self._closed_ns / 1e9,
                warnings=["it has not yet started"],
            )
        )

    @property
    def status(self) -> Status:
        return self.findings.status

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._watcher.position, self._episodes, self._closed_ns, self._latest_start, self._earlier)

    @property
    def totals(self) -> Checkpoint:
        """A checkpoint from which it starts at the watermark, with all that it has counted."""
        closed_ns = max(self._closed_ns, round(self.status.violated_seconds * 1e9))
        closed = tuple(episode for episode in self._listed() if episode.end is not None)
        return Checkpoint(None, self._episodes, closed_ns, self._latest_start, closed)

    def describe(self, description: str) -> None:
        self.definition = replace(self.definition, description=description)
        self._publish(replace(self.status, description=description))

    def restarted(self, saved: Checkpoint | None, warning: str) -> Monitor:
        """Return one to take the place of this, which stopped in mid-step. The totals that it shows never go down."""
        fresh = Monitor(self.definition, self._store, self._control, saved)
        episodes = max(self.status.episodes, fresh.status.episodes)
        seconds = max(self.status.violated_seconds, fresh.status.violated_seconds)
        fresh._publish(
            replace(self.status, episodes=episodes, violated_seconds=seconds, complete=False, warnings=[warning])
        )
        return fresh

    def advance(self, snapshot: Snapshot, now: int) -> None:
        counted = self._episodes
        for update in self._watcher.advance(snapshot, now):
            self._last = update
            opened = [row for row in update.rows if row["end"] is None]
            self._episodes += len(opened)
            self._closed_ns += _closed_ns(update.rows)
            if revision := update.revision:
                # A counter cannot go down, so a retracted episode stays counted.
                revealed = _revealed(revision)
                count = max(revision.added_count - revision.retracted_count, len(revealed))
                opened += revealed or revision.added[:count]
                self._episodes += count
                self._closed_ns += _closed_ns(revision.added) - _closed_ns(revision.retracted)
            if opened:
                self._latest_start = parse_time(max(row["start"] for row in opened))
        keys, open_ns = self._watcher.open_episodes()
        if keys or self._episodes > counted:
            self._violated_at = now
        gauges = self._watcher.gauges
        values, peaks = (gauges.latest(), gauges.take_peaks()) if gauges else ({}, {})
        last, before = self._last, self.status
        self._publish(
            replace(
                before,
                violated=keys > 0,
                violated_keys=keys,
                violated_recently=now - self._violated_at <= PEAK_WINDOW_NS,
                episodes=max(before.episodes, self._episodes),
                violated_seconds=max(before.violated_seconds, (self._closed_ns + open_ns) / 1e9),
                complete=bool(last and last.complete),
                warnings=last.warnings if last else before.warnings,
                watermark=last.watermark if last else None,
                values=values,
                peaks=self._peaks(_greatest(values, peaks), now),
            )
        )

    def _publish(self, status: Status) -> None:
        start = None if self._latest_start is None else format_time(self._latest_start)
        self.findings = Findings(replace(status, latest_start=start), self._listed(), self._watcher.opening)

    def _listed(self) -> list[Episode]:
        reported = self._watcher.reported
        self._earlier = self._earlier[max(len(self._earlier) + len(reported.recent) - KEPT_ROWS, 0) :]
        return [*self._earlier, *reported.episodes()]

    def _peaks(self, fresh: dict[str, float], now: int) -> dict[str, float]:
        recent, second = self._recent, now - now % 10**9
        earlier = recent.pop()[1] if recent and recent[-1][0] == second else {}
        recent.append((second, _greatest(earlier, fresh)))
        while recent[0][0] < second - PEAK_WINDOW_NS:
            recent.popleft()
        return _greatest(*(peaks for _, peaks in recent))


def _revealed(revision: Revision) -> list[dict[str, Any]]:
    """Return the added episodes that are not a retracted one with other bounds."""

    def overlap(one: dict[str, Any], other: dict[str, Any]) -> bool:
        ends = [row["end"] for row in (one, other) if row["end"] is not None]
        return one.get("key") == other.get("key") and all(max(one["start"], other["start"]) <= end for end in ends)

    return [new for new in revision.added if not any(overlap(new, old) for old in revision.retracted)]


def _closed_ns(rows: list[dict[str, Any]]) -> int:
    return sum(row["duration_ns"] for row in rows if row["end"] is not None)


def _greatest(*readings: dict[str, float]) -> dict[str, float]:
    greatest: dict[str, float] = {}
    for reading in readings:
        for name, value in reading.items():
            greatest[name] = max(value, greatest.get(name, value))
    return greatest
