"""Stores the lines of files as they are written.

A file is a *feed* in the ledger, as a Kafka partition is. Each commit holds some lines' writes, the place after those
lines, and the time up to which the file has been read. So a restart goes on exactly where the last commit ended, and
all later time is in doubt while no follower runs.
"""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from retroscope.blockstore.ledger import FILE_FEED, MOST_AHEAD_NS, Cause, Feed, Gap, Ledger, Run, Span, merge_ledgers
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, Series, times_of
from retroscope.ingest.follow.pieces import Context, PieceReader, Rows, check_followable
from retroscope.ingest.follow.tail import Piece, Place, Tail, is_rotation
from retroscope.ingest.follow.ties import after_stored
from retroscope.ingest.formats.errors import BadFile, BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import blaming
from retroscope.ingest.formats.names import name_files
from retroscope.ingest.upkeep import Upkeep

POLL_S = 0.5
LAG_NS = 500_000_000  # how long after its time a line is expected in its file. A later one revises the answer
_TRUNCATION_NS = 10**9  # how long after it is copied a file is taken to be truncated
_MOST_NOTES = 100

Tell = Callable[[Path, str], None]  # takes a note on a file


class _Bookmark(Struct, frozen=True):
    place: Place
    reading: str  # a digest of the options
    context: Context


class Follower:
    """Raises `BadInput` for a bad file, option or line. What was committed before it stays."""

    def __init__(
        self,
        store: Store,
        paths: Iterable[str | os.PathLike[str]],
        options: ImportOptions,
        tell: Tell,
    ) -> None:
        self._store = store
        check_followable(options)
        given = {path.parent.resolve() / path.name: path for path in map(Path, paths)}
        for (place, path), (other_place, other) in itertools.permutations(given.items(), 2):
            if place.parent == other_place.parent and is_rotation(path.name, other):
                raise BadInput(f"{path} is a rotation of {other}. Name only {other}, and both are read")
        feeds, by_node = store.snapshot().ledger.feeds, options.node_from_file
        with ExitStack() as stack:
            self._upkeep = stack.enter_context(closing(Upkeep(store)))
            self._files: list[_File] = []
            for path, name in zip(given.values(), name_files([*given.values()], by_node=by_node), strict=True):
                with blaming(path):
                    file = _File(path, PieceReader(path, name, options), feeds, tell)
                self._files.append(stack.enter_context(closing(file)))
            # No file's rows may move the watermark past those of a file that the store has not yet heard of.
            store.commit({}, merge_ledgers(file.announce(store.clock()) for file in self._files))
            self.close = stack.pop_all().close

    def turn(self, *, is_last: bool = False) -> bool:
        """Store a piece of each file, and tell whether there is more to read at once."""
        has_more, quiet, snapshot = False, [], self._store.snapshot()
        for file in self._files:
            with blaming(file.path):
                writes, ledger, is_behind = file.read(self._store, snapshot, is_last=is_last)
            has_more |= is_behind
            if writes:
                self._store.commit(writes, ledger)
                snapshot = self._store.snapshot()
            else:
                quiet.append(ledger)
        if quiet:
            self._store.commit({}, merge_ledgers(quiet))
        self._upkeep.start_merging()
        return has_more

    def run(self) -> None:
        """Go on until interrupted. A stop needs no commit of its own."""
        while True:
            if not self.turn():
                time.sleep(POLL_S)

    def finish(self) -> None:
        """Read the files to their ends, and record that nothing more will be logged to them."""
        while self.turn(is_last=True):
            pass
        ledger, now = self._store.snapshot().ledger, self._store.clock()
        self._store.commit({}, merge_ledgers(file.seal(ledger, now) for file in self._files))


class _File:
    def __init__(self, path: Path, reader: PieceReader, feeds: dict[str, Feed], tell: Tell) -> None:
        self.path, self._reader, self._tell = path, reader, tell
        self._logs = frozenset([reader.log])
        # A link that is moved to each new file must stay the same source, so only the folder is resolved.
        place = os.fsencode(path.parent.resolve() / path.name).decode(errors="backslashreplace")
        self.name = f"{FILE_FEED}{place}#{reader.log}"
        self._feed = feeds.get(self.name, Feed(0, 0, 0))
        saved = msgspec.json.decode(self._feed.bookmark, type=_Bookmark) if self._feed.bookmark else None
        if saved and saved.reading != reader.reading:
            if saved.context.has_rows:
                raise BadFile("its earlier lines were followed with other options. Give the same, or a new --log")
            saved, self._feed = None, replace(self._feed, drained_at=0)
        reader.context = saved.context if saved else Context()
        self._tail = Tail(path, saved.place if saved else None)
        self._is_all_read = False
        self._told: set[str] = set()
        self.close = self._tail.close

    def announce(self, now: int) -> Ledger:
        return Ledger(feeds=self._report(now, self._feed.drained_at))

    def read(self, store: Store, snapshot: Snapshot, *, is_last: bool) -> tuple[dict[Series, pa.Table], Ledger, bool]:
        """Return the arguments of `Store.commit`, and whether there is more to read at once."""
        if snapshot.ledger.feeds.get(self.name) != self._feed:
            raise BadFile("another follower is storing it in this log. Run only one")
        before, began_at = self._feed.drained_at, store.clock()
        piece = self._tail.read(self._reader.rows_end, is_last=is_last)
        rows, runs, now = self._reader.read(piece, snapshot), self._open_runs(snapshot.ledger), store.clock()
        self._check_times(rows, now)
        self._tell_once(rows.notes)
        # A write ends a lingering gap, so the gap must reach past the rows before it, even if their clock is ahead.
        lost_until = max([now, *(run.last_seen for _, run in runs.values())])
        for node, started in rows.starts.items():
            run_id, run = runs.get(node) or (os.urandom(8).hex(), self._new_run(node, started))
            runs[node] = run_id, replace(run, started=min(run.started, started))
        writes = rows.writes and after_stored(rows.writes, Reader(store, snapshot), self._reader.log, list(runs))
        # While there is more to read, the file vouches only for the time before its last row.
        drained_at = max(before, min(began_at - LAG_NS, began_at if piece.is_all else rows.latest - 1))
        self._is_all_read = piece.is_all
        gaps = tuple(self._losses(piece, rows, runs, lost_until, _moved_ns(rows.writes, writes)))
        # No write may lie past its run's last sign of life. The feed holds the watermark back.
        until = max([drained_at, *(int(times_of(table).max()) for table in writes.values())])
        heard = {run_id: _heard(run, until, now) for run_id, run in runs.values()}
        return writes, Ledger(runs=heard, feeds=self._report(now, drained_at), gaps=gaps), piece.has_more

    def seal(self, ledger: Ledger, now: int) -> Ledger:
        runs = self._open_runs(ledger)
        gaps = () if self._is_all_read else tuple(self._lost("rotated", runs, now))
        closed = {name: replace(_heard(run, now, now), closed=True) for name, run in runs.values()}
        return Ledger(runs=closed, feeds=self._report(now, now, sealed=True), gaps=gaps)

    def _open_runs(self, ledger: Ledger) -> dict[str, tuple[str, Run]]:
        return {run.node: (name, run) for name, run in ledger.runs.items() if run.feed == self.name and not run.closed}

    def _new_run(self, node: str, started: int) -> Run:
        return Run(node, started, (Span(0, 0, started, started),), self._logs, feed=self.name, announces=True)

    def _report(self, now: int, drained_at: int, *, sealed: bool = False) -> dict[str, Feed]:
        place = self._tail.place
        bookmark = msgspec.json.encode(_Bookmark(place, self._reader.reading, self._reader.context)).decode()
        reported_at = max(now, self._feed.reported_at + 1)
        self._feed = Feed(reported_at, place.offset, drained_at, stopped=sealed, sealed=sealed, bookmark=bookmark)
        return {self.name: self._feed}

    def _losses(self, piece: Piece, rows: Rows, nodes: Iterable[str], until: int, moved_ns: int) -> Iterator[Gap]:
        if piece.copied_at is not None:  # a line written between the copy and the truncation is in neither file
            start, end = piece.copied_at - LAG_NS, piece.copied_at + _TRUNCATION_NS
            yield from self._lost("rotated", nodes, end, start)
        if piece.is_after_loss:
            self._tell(self.path, "it was truncated or rotated, and lines may be gone unread; that is stored as a gap")
            yield from self._lost("rotated", nodes, until)
        if rows.skipped:
            start, end = rows.skipped
            yield from self._lost("skipped", nodes, end + moved_ns if rows.writes else until, start)

    def _lost(self, cause: Cause, nodes: Iterable[str], end: int, start: int = EARLIEST) -> Iterator[Gap]:
        start = min(self._feed.drained_at + 1 if start == EARLIEST else start, end)
        # Where the lines name their nodes, those that are lost may have named a new one.
        for node in [self._reader.node] if self._reader.node else [*nodes, None]:
            yield Gap(cause, start, end, node, self._logs, source=self.name, lingers=True)

    def _check_times(self, rows: Rows, now: int) -> None:
        if rows.latest > now + MOST_AHEAD_NS:
            ahead = f"{(rows.latest - now) // 10**9:,} s ahead of this machine's clock"
            raise BadFile(f"a row's time is {ahead}. If it is a local time, give --zone")
        if self._is_all_read and rows.writes and rows.latest < self._feed.drained_at - MOST_AHEAD_NS:
            self._tell_once(["new lines are over a minute old, and only revise the past. For local times give --zone"])

    def _tell_once(self, notes: Iterable[str]) -> None:
        for note in notes:
            # Notes of one kind differ in their counts and line numbers, and would come again with each piece.
            kind = "".join(filter(str.isalpha, note))[:60]
            if kind not in self._told and len(self._told) < _MOST_NOTES:
                self._told.add(kind)
                self._tell(self.path, note)


def _moved_ns(before: Mapping[Series, pa.Table], after: Mapping[Series, pa.Table]) -> int:
    return max((int((times_of(after[series]) - times_of(before[series])).max()) for series in before), default=0)


def _heard(run: Run, until: int, now: int) -> Run:
    """Each report counts as a frame of the run."""
    span = replace(run.spans[0], last=run.frames, until=max(run.last_seen, until))
    return replace(run, spans=(span,), heard_at=now, untagged_until=span.until)
