"""The console's live query: a watcher that goes on only while it is polled, and past cuts that cannot be evaluated."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from retroscope.blockstore import coverage
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.control import Control
from retroscope.workers.live.position import Position
from retroscope.workers.live.updates import Revision, Update
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.sinks.ordering import CutError
from retroscope.workers.timeline.skips import Skip, add_skip

MOST_ROWS = 500
_POLL_NS = 10**9  # about how long a poll works, so that a long catching up is not taken for a server that hangs
_LEAST_SKIP_NS = 10**7
_MOST_SKIPS = 20

Row = dict[str, Any]


class Tail:
    def __init__(self, store: Store, text: str, since: int | None) -> None:
        """It begins at `since`, or else where a WATCH would."""
        self._store, self._text, self._since = store, text, since
        self._halt = halt = [Control()]  # that of the poll in progress
        self._control = Control(lambda: halt[0].halted)
        self._skips: list[Skip] = []
        self._last: Update | None = None
        self._open: list[Row] = []
        self._row_count = 0
        self._earlier_counts = self._counts = 0, 0  # of cuts examined and matched, before and in this watcher
        self._begin(since)

    def _begin(self, start: int | None) -> None:
        position = None if start is None else Position(start, start, start - 1)
        self._watcher = Watcher(self._store, self._text, self._control, now=self._store.clock(), position=position)
        self._updates: Iterator[Update] | None = None
        self._until = None if start is None else start - 1  # all up to here has been told, or skipped

    def poll(self, snapshot: Snapshot, judged_ns: int, halt: Control) -> dict[str, Any]:
        """Tell what has changed since the last poll. Only what is missing in the last `judged_ns` is warned of."""
        self._halt[0], now = halt, self._store.clock()
        settled = coverage.settled(snapshot.ledger, (block.last for block in snapshot.blocks), now=now) or now
        changes, is_current, earlier = _Changes(), False, self._updates  # which reads an older snapshot
        while not is_current and self._store.clock() - now < _POLL_NS:
            self._watcher.judged_ns = judged_ns
            self._updates = self._updates or self._watcher.advance(snapshot, now)
            try:
                if update := next(self._updates, None):
                    self._take(update, changes)
                else:
                    self._open = self._watcher.open_rows(MOST_ROWS)
                    is_current, self._updates = self._updates is not earlier, None
            except CutError as error:
                changes.rows += self._open  # nothing more will be known of them
                is_current = self._skip(error, settled) > settled
        self._note_opening()
        last, until = self._last, self._until
        recent = [skip for skip in self._skips if until is None or skip.end >= until - judged_ns]
        return {
            "changes": changes.listed(),
            "open": self._open,
            "row_count": self._row_count,
            "columns": last.columns if last else (),
            "nodes": last.nodes if last else (),
            "cuts_examined": self._earlier_counts[0] + self._counts[0],
            "cuts_matched": self._earlier_counts[1] + self._counts[1],
            "warnings": [*(last.warnings if last else ()), *(skip.description for skip in recent)],
            "skips": [
                {"start": format_time(skip.start), "end": format_time(skip.end), "description": skip.description}
                for skip in self._skips
            ],
            "since": None if self._since is None else format_time(self._since),
            "watermark": None if until is None else format_time(until),
            "is_current": is_current,
            "is_idle": coverage.watermark(snapshot.ledger, now=now) is None,
            "finished": self._watcher.finished,
        }

    def _note_opening(self) -> None:
        """Retention may have made it later than was asked for."""
        if not self._skips and self._watcher.opening is not None:
            self._since = self._watcher.opening

    def _take(self, update: Update, changes: _Changes) -> None:
        self._last, self._counts = update, (update.cuts_examined, update.cuts_matched)
        self._until = self._until if update.watermark is None else parse_time(update.watermark)
        if revision := update.revision:
            changes.revise(revision)
            self._row_count += revision.added_count - revision.retracted_count
        is_episodes = any((column.name, column.form) == ("end", "time") for column in update.columns)
        whole = [row for row in update.rows if not is_episodes or row["end"] is not None]
        self._row_count += len(update.rows) - len(whole) if is_episodes else len(whole)  # each episode opens once
        changes.rows += whole

    def _skip(self, error: CutError, settled: int) -> int:
        """Begin again after an error, and return where."""
        self._note_opening()
        untold = self._watcher.opening if self._until is None else self._until + 1
        start = add_skip(
            self._skips, min(untold or error.time, error.time), error, least_ns=_LEAST_SKIP_NS, until=settled
        )
        del self._skips[:-_MOST_SKIPS]
        self._earlier_counts = self._earlier_counts[0] + self._counts[0], self._earlier_counts[1] + self._counts[1]
        self._open, self._counts = [], (0, 0)
        self._begin(start)
        return start


class _Changes:
    """Whole rows and revisions, in order. Between two revisions only the latest rows are kept."""

    def __init__(self) -> None:
        self.rows: deque[Row] = deque(maxlen=MOST_ROWS)
        self._earlier: list[dict[str, Any]] = []

    def revise(self, revision: Revision) -> None:
        self._earlier.append({"rows": list(self.rows), "revision": revision})
        self.rows.clear()

    def listed(self) -> list[dict[str, Any]]:
        return [*self._earlier, {"rows": list(self.rows), "revision": None}]
