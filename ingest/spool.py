"""The driver that needs no server: it ingests the frames that clients append to a store's `spool` folder."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from retrolog.frame import HEADER_BYTES, MAGIC, MAX_FRAME_BYTES, frame_size, frame_version
from retrolog.locks import has_died
from retrolog.spool import ABANDONED_AFTER_S, LOCK_NAME, SEGMENT_NAME, SPOOL
from retroscope.blockstore.coverage import watermark
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST
from retroscope.ingest.core import FrameError, Intake, NewerFrameError

_COMMIT_BYTES = 32 << 20
_WINDOW_BYTES = 8 << 20
_PAGE_BYTES = 4096  # a kill can cut a write short only between two pages


@dataclass(frozen=True)
class _Segment:
    name: str
    run_id: str
    size_bytes: int
    written_at: int
    left: bool  # its writer has gone on to a later segment, or is dead
    is_last_of_dead: bool  # its run was durable, and had died before the folder was listed


@dataclass
class _Progress:
    seen: tuple[int, int] | None = None  # its size, and when it was written
    sound_bytes: int = 0  # where its last good frame ends
    offset: int = 0  # all before it is stored or set aside
    finished: bool = False  # nothing more will come


class Spool:
    """Any number of threads and processes may drain one spool at once: at worst, a frame is stored twice."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._progress: dict[str, _Progress] = {}
        self._lock = threading.Lock()

    def drain(self) -> int:
        """Commit every whole frame that is new, delete the finished segments, and return how many frames there were.

        A segment that is of a later version or cannot be opened is kept. NewerFrameError or OSError is then raised,
        once the others are stored.
        """
        if self._store.folder is None:
            return 0
        folder = self._store.folder / SPOOL
        with self._lock:
            names = _names(folder)
            dead = {match[1] for name in names if (match := LOCK_NAME.fullmatch(name)) and has_died(folder / name)}
            segments = _segments(folder, _names(folder) if dead else names, dead, now=self._store.clock())
            self._progress = {each.name: self._progress.get(each.name, _Progress()) for each in segments}
            due = [segment for segment in segments if _is_due(segment, self._progress[segment.name])]
            return _Drain(self._store, folder, self._progress).run(due, dead) if due or dead else 0


def _is_due(segment: _Segment, progress: _Progress) -> bool:
    return not progress.finished and (segment.left or (segment.size_bytes, segment.written_at) != progress.seen)


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (polled often, and a Path for each name is slow)
    except FileNotFoundError:
        return []


def _segments(folder: Path, names: list[str], dead: set[str], *, now: int) -> list[_Segment]:
    runs = {name: match[1] for name in names if (match := SEGMENT_NAME.fullmatch(name))}
    latest = {run_id: name for name, run_id in runs.items()}
    segments = []
    for name, run_id in runs.items():
        with suppress(FileNotFoundError):
            status = os.stat(f"{folder}/{name}")  # noqa: PTH116
            is_last, is_dead = name == latest[run_id], run_id in dead
            left = is_dead or not is_last or now - status.st_mtime_ns > ABANDONED_AFTER_S * 10**9
            segments.append(_Segment(name, run_id, status.st_size, status.st_mtime_ns, left, is_last and is_dead))
    return segments


class _Drain:
    """One pass over the segments. Progress counts only once it is committed, so a pass that fails can be repeated."""

    def __init__(self, store: Store, folder: Path, progress: dict[str, _Progress]) -> None:
        self._store, self._folder, self._committed = store, folder, progress
        self._uncommitted: dict[str, _Progress] = {}
        self._frames = 0
        ledger = store.snapshot().ledger
        # Fixed for the pass: an event is not late merely because its segment was read second.
        self._watermark = watermark(ledger, now=store.clock())
        self._intake = Intake(ledger, self._watermark)

    def run(self, segments: list[_Segment], dead: set[str]) -> int:
        refusals = self._read_all(segments)
        # What was read may be newer than the listing, and must not pass for the state without a run begun since.
        listed = {name.partition("-")[0] for name in self._committed}
        begun = [name for name in _names(self._folder) if name.partition("-")[0] not in listed]
        segments = _segments(self._folder, begun, set(), now=self._store.clock())
        self._committed.update((segment.name, _Progress()) for segment in segments)
        refusals |= self._read_all(segments)
        for run_id in dead - refusals.keys():
            self._intake.expect(run_id, EARLIEST, self._store.clock())  # in case its segments have been deleted
        self._commit()
        for run_id in dead - refusals.keys():
            with suppress(OSError):
                (self._folder / f"{run_id}.lock").unlink()
        for refusal in refusals.values():
            raise refusal
        return self._frames

    def _read_all(self, segments: list[_Segment]) -> dict[str, Exception]:
        """Return, by run, why a segment could not be read."""
        refusals: dict[str, Exception] = {}
        for segment in segments:
            path = self._folder / segment.name
            try:
                file = path.open("rb")
            except FileNotFoundError:
                continue  # another process has stored and deleted it
            except OSError as error:
                refusals[segment.run_id] = error
                continue
            try:
                with file:
                    self._uncommitted[segment.name] = self._read(segment, file)
            except NewerFrameError as error:
                refusals[segment.run_id] = NewerFrameError(f"{path}: {error}")
        return refusals

    def _read(self, segment: _Segment, file: BinaryIO) -> _Progress:
        start, sound_bytes = self._committed[segment.name].offset, self._committed[segment.name].sound_bytes
        end = start  # of the last good frame
        # It may have grown since it was listed. What is read is what it held at the time taken as heard.
        status = os.fstat(file.fileno())
        segment = replace(segment, size_bytes=status.st_size, written_at=status.st_mtime_ns)
        heard_at = min(segment.written_at, self._store.clock())
        scan = _Scan(file, start, segment.size_bytes)
        for offset, data in scan:
            try:
                self._intake.add(data, heard_at, run_id=segment.run_id)
            except FrameError:
                continue
            scan.accept()
            self._set_aside(segment, file, end, offset)
            end = sound_bytes = offset + len(data)
            if self._intake.size_bytes >= _COMMIT_BYTES:
                self._commit()
        is_whole = sound_bytes == segment.size_bytes
        # A frame that the kill cut short is of a call that never returned.
        is_cut_by_kill = scan.unfinished_at == sound_bytes and segment.size_bytes % _PAGE_BYTES == 0
        died = segment.is_last_of_dead and (is_whole or is_cut_by_kill)
        self._intake.amend(segment.run_id, died=died, torn=not (is_whole or died))
        self._intake.expect(segment.run_id, EARLIEST, heard_at)
        run = self._intake.run(segment.run_id)
        # Another process may have stored the goodbye from beyond what was read here. Then all before it is stored too.
        finished = segment.left or bool(run and run.closed)
        resume = segment.size_bytes if finished else max(scan.unfinished_at, end)
        if not (run and run.has_ended and scan.unfinished_at == end):
            self._set_aside(segment, file, end, resume)
        return _Progress((segment.size_bytes, segment.written_at), sound_bytes, resume, finished)

    def _set_aside(self, segment: _Segment, file: BinaryIO, start: int, end: int) -> None:
        for offset in range(start, end, _WINDOW_BYTES):
            file.seek(offset)
            self._store.set_aside(f"{segment.name}-at-{offset}", file.read(min(end - offset, _WINDOW_BYTES)))

    def _commit(self) -> None:
        if self._intake:
            self._store.commit(*self._intake.seal())
            self._frames += self._intake.frames
            self._intake = Intake(self._store.snapshot().ledger, self._watermark)
        self._committed.update(self._uncommitted)
        for name, progress in self._uncommitted.items():
            if progress.finished:
                # A segment that stays does no harm, and its frames are skipped.
                with suppress(OSError):
                    (self._folder / name).unlink()
        self._uncommitted = {}


class _Scan:
    """Yields each stretch of a file that a sound header calls a frame, with its offset.

    Unless the stretch is accepted, the search goes on inside it: a torn frame's header claims bytes of the next.
    """

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self.unfinished_at = end  # where a frame that may still be arriving starts
        self._file, self._next, self._end = file, start, end
        self._stretch_end = start
        self._claimed_end = start  # up to here, what looks like a header may be a value inside a frame

    def accept(self) -> None:
        self._next = self._claimed_end = self._stretch_end
        self.unfinished_at = self._end

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        window, base = b"", self._next
        while self._next < self._end:
            if base + len(window) < min(self._next + MAX_FRAME_BYTES, self._end):
                base = self._file.seek(self._next)
                window = self._file.read(min(self._end - base, _WINDOW_BYTES))
            offset, at = self._next, self._next - base
            size_bytes = frame_size(window, at)
            found = window.find(MAGIC[:1], at + 1)
            self._next = base + (found if found >= 0 else max(len(window), at + 1))
            if size_bytes is None:
                if self._end - offset < HEADER_BYTES and MAGIC.startswith(window[at : at + len(MAGIC)]):
                    self.unfinished_at = min(self.unfinished_at, offset)
                continue
            is_inside = offset < self._claimed_end
            try:
                frame_version(window, at)
            except NewerFrameError:
                if is_inside:
                    continue
                raise
            if size_bytes > MAX_FRAME_BYTES:
                continue
            self._claimed_end = max(self._claimed_end, offset + size_bytes)
            if offset + size_bytes > self._end:
                self.unfinished_at = min(self.unfinished_at, offset)
            else:
                self._stretch_end = offset + size_bytes
                yield offset, window[at : at + size_bytes]
