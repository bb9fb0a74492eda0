"""The bytes of a file, however they come: compressed, or through a pipe."""

from __future__ import annotations

import io
import lzma
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from retroscope.ingest.formats.errors import BadFile, cite

STDIN = Path("-")
_CODECS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),  # pzstd begins with a frame to skip
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),  # a block, or the end of an empty file
    "lz4": re.compile(rb"\x04\x22\x4d\x18"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
}


class Input(NamedTuple):
    """A file that can be read more than once."""

    open_stored: Callable[[], BinaryIO]
    size_bytes: int  # as it is stored

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Give the plain bytes. `tell` counts the stored ones, and only a file that is not compressed can seek."""
        with self.open_stored() as stored:
            stored.seek(0)
            start = stored.read(16)
            stored.seek(0)
            if (codec := codec_of(start)) is None:
                yield stored
            else:
                with io.BufferedReader(_Decompressed(stored, codec), 1 << 16) as plain:
                    yield plain


def codec_of(start: bytes) -> str | None:
    return next((codec for codec, magic in _CODECS.items() if magic.match(start)), None)


def find_input(path: Path, copies: ExitStack) -> Input:
    """A pipe is copied to a temporary file with no name, which lasts as long as `copies`."""
    if path == STDIN:
        if sys.stdin is None:
            raise BadFile("standard input is closed. Name a file")
        return _copied(sys.stdin.buffer, copies)
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise BadFile("this is a folder. Name the files in it")
    if stat.S_ISFIFO(status.st_mode):
        with path.open("rb") as pipe:
            return _copied(pipe, copies)
    if not stat.S_ISREG(status.st_mode):
        raise BadFile("this is not a regular file or a pipe. Save it to a file first")
    return Input(lambda: path.open("rb"), status.st_size)


def _copied(pipe: BinaryIO, copies: ExitStack) -> Input:
    try:
        copy = copies.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        with open(copy.fileno(), "wb", closefd=False) as buffered:
            shutil.copyfileobj(pipe, buffered)
    except OSError as error:
        problem = f"it cannot be copied to a temporary file: {error.strerror or error}"
        raise BadFile(f"{problem}. Set TMPDIR to a folder with room for it") from None
    return Input(lambda: open(copy.fileno(), "rb", closefd=False), copy.tell())


class _Decompressed(io.RawIOBase):
    def __init__(self, stored: BinaryIO, codec: str) -> None:
        self._stored, self._codec = stored, codec
        self._plain = lzma.LZMAFile(stored) if codec == "xz" else pa.CompressedInputStream(stored, codec)  # noqa: SIM115

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stored.tell()

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._plain.readinto(buffer)
        except (OSError, EOFError, lzma.LZMAError, pa.ArrowInvalid) as error:
            raise BadFile(f"the file is not whole {self._codec} ({cite(error)}). Copy it again") from None
        return count
