"""The transport that needs no server: frames appended to segment files in a store's `spool` folder."""

from __future__ import annotations

import errno
import io
import os
import re
import time
from pathlib import Path

from retrolog.clockfile import clock_file_in
from retrolog.files import sync_folder
from retrolog.transport import Destination

SPOOL = "spool"
SEGMENT_NAME = re.compile(r"([0-9a-f]{16})-([0-9]{10})\.frames")
LOCK_NAME = re.compile(r"([0-9a-f]{16})\.lock")
SEGMENT_BYTES = 4 << 20
# A writer leaves a segment long before a reader may take its writer for dead and delete it.
SEGMENT_LIFE_S = 600
ABANDONED_AFTER_S = 3600


def spool_destination(store: Path, node: str) -> Destination:
    """Raises OSError if the folder cannot be made or written."""
    folder = store.absolute() / SPOOL
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    return Destination(lambda run_id: SpoolWriter(folder, run_id), clock_file_in(folder, node))


class SpoolWriter:
    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder
        self._run_id = run_id
        self._segments = 0
        self._file: io.FileIO | None = None
        self._opened_at_s = 0.0
        self._whole_bytes = 0  # where the last whole frame ends
        self._torn = False  # a write failed after that point
        self._entry_synced = False

    def send(self, frame: bytes) -> bool:
        file = self._segment()
        # After a full disk, the same frame is written again over the part of it that fitted.
        self._torn = True
        file.seek(self._whole_bytes)
        rest = memoryview(frame)
        while rest:
            rest = rest[file.write(rest) :]
        self._torn = False
        self._whole_bytes += len(frame)
        # A process that was suspended for long may have written to a segment that a reader has deleted.
        if os.fstat(file.fileno()).st_nlink == 0:
            self.close()
            return False
        return True

    def confirm(self, timeout_s: float) -> bool:
        if self._file:
            os.fsync(self._file.fileno())
            if not self._entry_synced and os.name == "posix":
                sync_folder(self._folder)
            self._entry_synced = True
        return True

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _segment(self) -> io.FileIO:
        spent = self._whole_bytes >= SEGMENT_BYTES or abs(time.time() - self._opened_at_s) > SEGMENT_LIFE_S
        if spent and not self._torn:
            self.confirm(0)
            self.close()
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = io.FileIO(self._folder / f"{self._run_id}-{self._segments:010}.frames", "x")
            self._segments += 1
            self._opened_at_s, self._whole_bytes, self._entry_synced = time.time(), 0, False
        return self._file
