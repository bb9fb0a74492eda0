"""A node's trail on disk, so that its next run starts above its watermark even if the wall clock was set back.

The file holds the watermark, its CRC-32, the rest of the trail, and the CRC-32 of all that.
"""

from __future__ import annotations

import hashlib
import io
import os
import struct
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from retrolog.files import make_folder
from retrolog.trail import MAX_LEAPS, Trail

_WATERMARK = struct.Struct("<qI")
_STAMP = struct.Struct("<q")
_TRAIL = struct.Struct(f"<qIqq{MAX_LEAPS}q")
_FILE_BYTES = _TRAIL.size + 4
_NO_LEAPS = (0,) * MAX_LEAPS


def clock_file_in(folder: Path, node: str) -> Path:
    return folder / "clocks" / hashlib.sha256(node.encode()).hexdigest()[:32]


def user_clock_file(url: str, node: str) -> Path:
    """Return the place for a transport that has no folder of its own."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111 (never raises)
    return clock_file_in(Path(state).absolute() / "retrolog", f"{url!r} {node}")


class ClockFile:
    def __init__(self, path: Path, is_stranded: Callable[[int], bool]) -> None:
        self._path = path
        self._is_stranded = is_stranded
        self._file: io.FileIO | None = None
        self._written: bytes | None = None
        self._leased = Trail()
        self._others_write = 0  # the last write of the other runs that share the file

    def read(self) -> Trail:
        """Return an empty trail if there is none that can be trusted."""
        with suppress(OSError), self._path.open("rb") as file:
            return _decode(file.read(_FILE_BYTES))
        return Trail()

    def save(self, trail: Trail, lease_ns: int = 0) -> None:
        """Lowers another run's watermark only if it is stranded, since forked children share their parent's file.

        With a lease, stamps that much later are saved, and nothing is written again until the trail has passed them.
        """
        leased = self._leased
        if 0 <= leased.last - trail.last < lease_ns and trail.last_write <= leased.last_write:
            return
        last_write = trail.last_write and trail.last_write + lease_ns
        trail = Trail(trail.last + lease_ns, last_write, trail.first, trail.leaps)
        # Written in place: a full disk still has room for that.
        descriptor = (self._file or self._open()).fileno()
        if (found := _read_start(descriptor)) != self._written:
            saved = _decode(found)
            if saved.last <= trail.last:
                self._others_write = saved.last_write
            elif self._is_stranded(trail.last) or not self._is_stranded(saved.last):
                if saved.last_write < last_write:  # the other run's watermark stays, but this write must be known
                    _write_start(descriptor, _encode(saved, last_write))
                return
        self._written = _encode(
            trail, self._others_write if last_write < self._others_write <= trail.last else last_write
        )
        _write_start(descriptor, self._written)
        self._leased = trail

    def close(self) -> None:
        """The next `save` opens the file again."""
        file, self._file = self._file, None
        if file:
            file.close()

    def _open(self) -> io.FileIO:
        make_folder(self._path.parent)
        file = io.FileIO(self._path, "r+", opener=lambda path, flags: os.open(path, flags | os.O_CREAT, 0o666))
        if self._file:  # a signal handler came first
            file.close()
        self._file = self._file or file
        return self._file


def _read_start(descriptor: int) -> bytes:
    if sys.platform == "win32":
        os.lseek(descriptor, 0, os.SEEK_SET)
        return os.read(descriptor, _FILE_BYTES)
    return os.pread(descriptor, _FILE_BYTES, 0)


def _write_start(descriptor: int, data: bytes) -> None:
    if sys.platform == "win32":
        os.lseek(descriptor, 0, os.SEEK_SET)
        os.write(descriptor, data)
    else:
        os.pwrite(descriptor, data, 0)


def _encode(trail: Trail, last_write: int) -> bytes:
    leaps = (trail.leaps + _NO_LEAPS)[:MAX_LEAPS]
    data = _TRAIL.pack(trail.last, zlib.crc32(_STAMP.pack(trail.last)), last_write, trail.first, *leaps)
    return data + zlib.crc32(data).to_bytes(4, "little")


def _decode(data: bytes) -> Trail:
    if len(data) < _WATERMARK.size:
        return Trail()
    last, checksum = _WATERMARK.unpack_from(data)
    if checksum != zlib.crc32(data[: _STAMP.size]):
        return Trail()
    if data[_TRAIL.size :] != zlib.crc32(data[: _TRAIL.size]).to_bytes(4, "little"):
        return Trail(last, last_write=last, first=last)  # a watermark alone, so any stamp may have been a write
    _, _, last_write, first, *leaps = _TRAIL.unpack_from(data)
    return Trail(last, last_write, first, tuple(filter(None, leaps)))
