"""The transport that needs no server: frames appended to segment files in a store's `spool` folder."""

from __future__ import annotations

import errno
import io
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from retrolog.clockfile import clock_file_in
from retrolog.files import make_folder, sync_folder
from retrolog.transport import Destination

SPOOL = "spool"
SEGMENT_NAME = re.compile(r"([0-9a-f]{16})-([0-9]{10})\.frames")
LOCK_NAME = re.compile(r"([0-9a-f]{16})\.lock")
SEGMENT_BYTES = 4 << 20
# A writer leaves a segment long before a reader may take its writer for dead and delete it.
SEGMENT_LIFE_S = 600
ABANDONED_AFTER_S = 3600
_BURST_S = 0.001  # too short for a reader to find a segment abandoned, store it and delete it


def make_spool(store: Path) -> Path:
    """Return the spool's folder. Raises OSError if it cannot be made or written."""
    folder = store.absolute() / SPOOL
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    return folder


def spool_destination(folder: Path, node: str) -> Destination:
    return Destination(lambda run_id: SpoolWriter(folder, run_id), clock_file_in(folder, node), folder)


class SpoolWriter:
    """A signal handler may call `send` in the middle of a `send`, and `confirm` may run beside it on any thread."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder
        self._run_id = run_id
        self._segments = 0
        self._synced_segments = 0  # their names are durable, and the content of all but the last
        self._file: io.FileIO | None = None
        self._opened_at_s = self._linked_at_s = 0.0
        self._whole_bytes = 0
        self._rest = b""  # of a frame of which only a part fitted on the disk

    def send(self, frame: bytes) -> bool:
        file = self._file
        is_old = self._whole_bytes and abs(time.time() - self._opened_at_s) > SEGMENT_LIFE_S
        if file is None or ((is_old or self._whole_bytes >= SEGMENT_BYTES) and not self._rest):
            file = self._next_segment()
        try:
            rest = self._rest or frame
            while rest := rest[file.write(rest) :]:
                self._rest = rest
            self._rest = b""
            self._whole_bytes += len(frame)
            # A process that was suspended for long may have written to a segment that a reader has deleted.
            if 0 <= (now_s := time.time()) - self._linked_at_s < _BURST_S:
                return True
            if os.fstat(file.fileno()).st_nlink:
                self._linked_at_s = now_s
                return True
        except (ValueError, OSError):
            if not file.closed:  # else a signal handler has gone on to the next segment
                raise
        if file is self._file:
            self.close()
        return False

    def confirm(self, timeout_s: float) -> bool:
        segments, synced = self._segments, self._synced_segments
        for number in range(max(synced - 1, 0), segments):
            with suppress(FileNotFoundError), io.FileIO(self._path(number), "r+") as file:  # else it has been stored
                os.fsync(file.fileno())
        if segments > synced and os.name == "posix":
            sync_folder(self._folder)
        self._synced_segments = segments
        return True

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _next_segment(self) -> io.FileIO:
        number, now_s = self._segments, time.time()
        make_folder(self._folder)
        spare: io.FileIO | None
        file = spare = io.FileIO(self._path(number), "a")
        if self._segments == number:  # else a signal handler came first
            spare, self._file = self._file, file
            self._segments, self._opened_at_s, self._whole_bytes = number + 1, now_s, 0
        if spare:
            spare.close()
        return file

    def _path(self, number: int) -> Path:
        return self._folder / f"{self._run_id}-{number:010}.frames"
