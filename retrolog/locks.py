"""File locks that end with their process: they hold a node's name, and prove the death of a durable run.

They belong to the open file, not to the process. So they conflict with another language's POSIX locks, and a reader
in the holder's own process sees them.
"""

from __future__ import annotations

import errno
import functools
import os
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_HAS_OFD_LOCKS = sys.platform != "win32" and hasattr(fcntl, "F_OFD_SETLK")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

_held: dict[FileLock, int] = {}  # with their descriptors


class FileLock:
    def __init__(self, path: Path) -> None:
        """Make the file if need be. Raises BlockingIOError if another holds it, and OSError if no lock can be had."""
        if sys.platform == "win32":
            raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))
        descriptor = _held[self] = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            if _HAS_OFD_LOCKS:
                fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _whole_file())
            else:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BaseException:
            self.release()
            raise

    def write(self, data: bytes) -> None:
        """Replace the file's content, unless the lock has been released."""
        with suppress(KeyError):  # looked up for each call, since a signal handler may release it in between
            os.ftruncate(_held[self], 0)
            if os.pwrite(_held[self], data, 0) < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def release(self) -> None:
        if (descriptor := _held.pop(self, None)) is not None:
            with suppress(OSError):
                os.close(descriptor)


class RunLock:
    """The file `RUN.lock`. While it exists, it promises that all that the run has done is in the spool."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock: FileLock | None = None

    def keep_while(self, holds: Callable[[], bool]) -> None:
        """Make the file, where that can be done, if the promise holds. If it does not, remove it."""
        if not holds():
            self.remove()
        elif self._lock is None and _HAS_OFD_LOCKS and _boot_id():
            try:
                self._lock = lock = FileLock(self._path)
                if holds():
                    lock.write(_boot_id())
                else:  # a signal handler broke the promise just now, and found no file to remove
                    self.remove()
            except BlockingIOError:
                pass  # a signal handler has interrupted this method, or the other way round
            except OSError:
                self.remove()

    def remove(self) -> None:
        if lock := self._lock:
            try:
                self._path.unlink(missing_ok=True)
            except OSError:
                with suppress(OSError):
                    lock.write(b"")  # without the id, the file proves nothing
            self._lock = None
            lock.release()


def has_died(path: Path) -> bool:
    """Tell whether a run's lock file proves that the run has ended, and that all it did is in the spool."""
    if not (_HAS_OFD_LOCKS and (boot_id := _boot_id().strip())):
        return False
    try:
        with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:

            def holds_id() -> bool:
                return os.pread(file.fileno(), 2 * len(boot_id), 0).strip() == boot_id

            # The id is written after the lock is taken, and the file is deleted or emptied before it is released.
            return (
                holds_id()
                and struct.unpack_from("h", fcntl.fcntl(file, fcntl.F_OFD_GETLK, _whole_file()))[0] == fcntl.F_UNLCK
                and holds_id()
                and os.path.samestat(os.fstat(file.fileno()), path.stat())
            )
    except OSError:
        return False


def _whole_file() -> bytes:
    """Return a `struct flock` for writing. On Linux its type comes first, and all else is 0."""
    return struct.pack("h", fcntl.F_WRLCK) + bytes(62)


@functools.cache
def _boot_id() -> bytes:
    with suppress(OSError):
        return _BOOT_ID.read_bytes()
    return b""


def _close_inherited() -> None:
    """A child's copy of a descriptor would keep the lock after its parent's death."""
    for lock in list(_held):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
