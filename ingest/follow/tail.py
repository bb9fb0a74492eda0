"""The new whole lines of a log file, through its rotations.

A file is known by its content, since an inode is used again and a copy has another. So the same search finds the rest
of a file that was renamed, of one that was copied and truncated, and of either after a restart.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from retroscope.ingest.follow.row_ends import RowsEnd
from retroscope.ingest.formats.errors import BadFile
from retroscope.ingest.formats.inputs import Input
from retroscope.ingest.formats.lines import MAX_LINE_CHARACTERS
from retroscope.ingest.formats.names import name_files

PIECE_BYTES = 1 << 22
_MAX_LINE_BYTES = 4 * MAX_LINE_CHARACTERS
_CHECKED_BYTES = 4096
_HEADER_BYTES = 1 << 20
_ROUNDING_NS = 10**9  # an archive may keep only the whole seconds of its file's time
_COMPRESSED = (".gz", ".zst", ".bz2", ".xz", ".lz4", ".zip")


class Place(Struct, frozen=True):
    """How far a file has been read."""

    offset: int = 0
    lines: int = 0
    head: int = 0  # the CRC-32 of its first bytes
    tail: int = 0  # and of those just before `offset`
    inode: int = 0  # 0 before the oldest rotation is opened
    modified: int = 0  # its time of change. A rotated file with a later one comes after it


class Piece(NamedTuple):
    data: bytes = b""  # whole lines
    lines_before: int = 0
    first_line: bytes = b""  # of their file, if that came before them
    is_all: bool = False  # nothing else had been written when the read began
    has_more: bool = False  # another read would get further at once
    is_after_loss: bool = False  # lines before these are gone unread
    copied_at: int | None = None  # the file was copied then, and truncated


def is_rotation(name: str, of: Path) -> bool:
    """Tell whether a name is like `a.log.1`, `a.log-20260131.gz`, `a.1.log` or `a-2026-01-31T15-04-05.000.log`."""
    whole, stem, suffix = map(re.escape, (of.name, of.stem, of.suffix))
    mark, date = r"\d[-\d_.:TZ]*", r"\d{4}-?\d\d-?\d\d[-\d_.:TZ]*"
    packed = "|".join(map(re.escape, _COMPRESSED))
    return bool(re.fullmatch(rf"({whole}[-._]({mark}|old)|{stem}(\.{mark}|[-_]{date}){suffix})({packed})?", name))


class _Found(NamedTuple):
    path: Path
    status: os.stat_result

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix in _COMPRESSED


class Tail:
    def __init__(self, path: Path, place: Place | None = None) -> None:
        self.path = path
        self._file: BinaryIO | None = None
        self._left: tuple[BinaryIO, int] | None = None  # the file before, and how much of it was read
        self._is_after_loss = False
        self._copied_at: int | None = None
        self.place = place or self._first_place()  # just after the last piece

    def close(self) -> None:
        for file in self._file, self._left and self._left[0]:
            if file:
                file.close()

    def read(self, rows_end: RowsEnd, *, is_last: bool = False) -> Piece:
        """Return the next whole rows. With `is_last`, the last one needs no end."""
        self._check_left()
        piece = self._read(self._file, rows_end, is_last) if self._find() and self._file else Piece()
        piece = piece._replace(is_after_loss=self._is_after_loss, copied_at=self._copied_at)
        self._is_after_loss, self._copied_at = False, None
        return piece

    def _first_place(self) -> Place:
        """Begin with the oldest rotation, since a value that was logged there may still stand."""
        current = self.path.stat()
        oldest = next((each for each in self._rotated() if self._has_own_lines(each)), None)
        return _start_of(current) if oldest is None else Place(modified=oldest.status.st_mtime_ns - 1)

    def _read(self, file: BinaryIO, rows_end: RowsEnd, is_last: bool) -> Piece:
        place, current = self.place, _status(self.path)
        # This is asked before the lines are read, since a writer is done with a file once it has written to the next.
        is_over = not _is_same(current, file) and any(each.status.st_size for each in self._later(file))
        data, rest = _whole_lines(file, place.offset, rows_end)
        if is_last and rest and not is_over:
            data, rest = data + rest, b""
        end, status = place.offset + len(data), os.fstat(file.fileno())
        after = Place(end, place.lines + data.count(b"\n"), *_checksums(file, end), status.st_ino, status.st_mtime_ns)
        first_line = b"".join(_bytes_at(file, 0, _HEADER_BYTES).partition(b"\n")[:2]) if place.lines and data else b""
        if not self._continues(file) or _bytes_at(file, place.offset, len(data)) != data:
            return Piece(has_more=True)  # it was truncated meanwhile
        if not status.st_size and status.st_mtime_ns != place.modified:  # it may have been written, and truncated
            self._is_after_loss |= not any(each.status.st_mtime_ns > place.modified for each in self._rotated())
        self.place = after
        if is_over and not data:
            self._leave(file, rest or b"")
        is_all = rest == b"" and current is not None and not is_over
        return Piece(data.lstrip(b"\0"), place.lines, first_line, is_all, has_more=is_over or rest is None)

    def _find(self) -> bool:
        """Have the file open that holds what was read. If none does, go on with the next that there is."""
        if self._file and self._continues(self._file):
            return True
        if self._file:
            self._file.close()
        self._file, place = None, self.place
        rotated = [each for each in self._rotated() if each.status.st_mtime_ns >= place.modified]
        rotated.sort(key=lambda each: each.status.st_ino != place.inode)
        for path in self.path, *(each.path for each in rotated):
            if file := _opened(path):
                status = os.fstat(file.fileno())
                is_copy = path != self.path and status.st_ino != place.inode
                is_it = (
                    place.offset or status.st_ino == place.inode or (is_copy and status.st_mtime_ns > place.modified)
                )
                if is_it and self._continues(file):
                    self._file, self._copied_at = file, status.st_mtime_ns if is_copy and place.inode else None
                    return True
                file.close()
        has_next = self._open_next(None)
        self._is_after_loss |= has_next
        return has_next

    def _continues(self, file: BinaryIO) -> bool:
        if not _holds(file, self.place):
            return False
        if self.place.offset >= _CHECKED_BYTES:
            return True
        modified = os.fstat(file.fileno()).st_mtime_ns
        if modified == self.place.modified + 1:  # it is as `_start_of` found it
            return True
        # So little was read, perhaps only a header, that the file may have been truncated and have begun alike.
        # A copy from before its last change then has other lines.
        for each in self._rotated():
            if self.place.modified < each.status.st_mtime_ns <= modified and not self._is_left(each):
                if (other := _opened(each.path)) is None:
                    return False
                with other:
                    if _holds(other, self.place) and not _begins_with(file, other):
                        return False
        return True

    def _leave(self, file: BinaryIO, torn: bytes) -> None:
        # Where it was deleted and not compressed, the file after it may have been deleted too.
        is_gone = not os.fstat(file.fileno()).st_nlink and not any(_is_archive(each, file) for each in self._rotated())
        read_bytes = self.place.offset + len(torn)
        if self._open_next(file):
            self._is_after_loss |= is_gone or bool(torn.strip())
            if self._left:
                self._left[0].close()
            self._left = file, read_bytes

    def _open_next(self, done: BinaryIO | None) -> bool:
        is_after_loss = False
        for each in self._later(done):
            file = _opened(each.path)
            if file and (each.is_compressed or _is_same(each.status, file)):
                self._file, self.place = file, _start_of(os.fstat(file.fileno()))
                self._is_after_loss |= is_after_loss
                return True
            if file:
                file.close()
            if not each.is_compressed:  # it was rotated just now
                break
            is_after_loss = True
        return False

    def _later(self, done: BinaryIO | None) -> Iterator[_Found]:
        """Yield the files that were written after the one being read, oldest first."""
        since = max(self.place.modified, os.fstat(done.fileno()).st_mtime_ns if done else 0)
        current = _status(self.path)
        is_past = False  # of several files with one time of change, only those past `done` are later
        for each in self._rotated():
            if (modified := each.status.st_mtime_ns) < since:
                continue
            if done and (_is_same(each.status, done) or _is_archive(each, done)):
                is_past = True
            elif (is_past or modified > since) and self._has_own_lines(each) and not self._is_left(each):
                yield each
        if current and not (done and _is_same(current, done)):
            yield _Found(self.path, current)

    def _rotated(self) -> list[_Found]:
        """Return them oldest first, without an archive that is still being made."""
        paths: set[Path] = set()
        with suppress(FileNotFoundError):
            paths = {path for path in self.path.parent.iterdir() if is_rotation(path.name, self.path)}
        found = [_Found(path, status) for path in paths if (status := _status(path))]
        found = [each for each in found if not (each.is_compressed and each.path.with_suffix("") in paths)]
        # The file system's clock ticks every few milliseconds at best, so the names must order the files of one tick.
        if len({each.status.st_mtime_ns for each in found}) < len(found):
            paths_in_turn = [self.path, *(each.path for each in found)]
            names = dict(zip(paths_in_turn, name_files(paths_in_turn), strict=True))
            found.sort(key=lambda each: (names[each.path].age, each.path))
        return sorted(found, key=lambda each: each.status.st_mtime_ns)

    def _has_own_lines(self, found: _Found) -> bool:
        """A copy has none until the file is truncated."""
        if found.is_compressed:
            return True
        with suppress(FileNotFoundError), found.path.open("rb") as copy, self.path.open("rb") as current:
            return not _begins_with(current, copy)
        return found.status.st_size > 0

    def _is_left(self, found: _Found) -> bool:
        return self._left is not None and _is_same(found.status, self._left[0])

    def _check_left(self) -> None:
        """A second writer may still have the old file open."""
        if self._left:
            file, read_bytes = self._left
            status = os.fstat(file.fileno())
            self._is_after_loss |= status.st_size > read_bytes
            self._left = file, max(status.st_size, read_bytes)
            if not status.st_nlink:  # an open file would keep its room on the disk
                file.close()
                self._left = None


def _whole_lines(file: BinaryIO, offset: int, rows_end: RowsEnd) -> tuple[bytes, bytes | None]:
    """Return some lines, and the rest of the file if that is less than a line."""
    for size in PIECE_BYTES, _MAX_LINE_BYTES:
        data = _bytes_at(file, offset, size)
        # A writer that keeps its offset leaves a truncated file with NULs at its start.
        end = rows_end(data) or len(data) - len(data.lstrip(b"\0"))
        if end or len(data) < size:
            return data[:end], data[end:] if len(data) < size else None
    raise BadFile(f"a row is longer than {_MAX_LINE_BYTES:,} bytes. Put each row on a line of its own")


def _start_of(status: os.stat_result) -> Place:
    """Date the place just before the file's unread lines, so that an archive of them counts as later."""
    return Place(inode=status.st_ino, modified=status.st_mtime_ns - bool(status.st_size))


def _holds(file: BinaryIO, place: Place) -> bool:
    return _checksums(file, place.offset) == (place.head, place.tail)


def _checksums(file: BinaryIO, offset: int) -> tuple[int, int]:
    size = min(offset, _CHECKED_BYTES)
    return zlib.crc32(_bytes_at(file, 0, size)), zlib.crc32(_bytes_at(file, offset - size, size))


def _bytes_at(file: BinaryIO, offset: int, size: int) -> bytes:
    return os.pread(file.fileno(), size, offset)


def _is_same(status: os.stat_result | None, file: BinaryIO) -> bool:
    return status is not None and os.path.samestat(status, os.fstat(file.fileno()))


def _status(path: Path) -> os.stat_result | None:
    with suppress(FileNotFoundError):
        return path.stat()
    return None


def _opened(path: Path) -> BinaryIO | None:
    """Return None if the file is gone, or is an archive that cannot be read."""
    with suppress(FileNotFoundError, BadFile):
        return _unpacked(path) if path.suffix in _COMPRESSED else path.open("rb", buffering=0)
    return None


def _unpacked(path: Path) -> BinaryIO | None:
    """Return an archive's content in a temporary file with no name, and with the archive's time of change."""
    status = path.stat()
    with ExitStack() as on_failure, Input(lambda: path.open("rb"), status.st_size).open() as plain:
        if plain.seekable():  # it is in no format that import knows
            return None
        file = on_failure.enter_context(tempfile.TemporaryFile())
        shutil.copyfileobj(plain, file)
        file.flush()
        os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
        on_failure.pop_all()
        return file


def _is_archive(found: _Found, of: BinaryIO) -> bool:
    is_recent = found.is_compressed and found.status.st_mtime_ns + _ROUNDING_NS >= os.fstat(of.fileno()).st_mtime_ns
    if not is_recent or (other := _opened(found.path)) is None:
        return False
    with other:
        return _begins_with(other, of) and _begins_with(of, other)


def _begins_with(file: BinaryIO, other: BinaryIO) -> bool:
    size = os.fstat(other.fileno()).st_size
    return _checksums(file, size) == _checksums(other, size)
