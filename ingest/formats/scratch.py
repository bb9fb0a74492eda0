"""Where an import keeps what does not fit its memory: a temporary file with no name, so that a kill leaves nothing."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

import pyarrow as pa

from retroscope.ingest.formats.batch import Batch
from retroscope.ingest.formats.errors import BadInput

_IN_MEMORY_BYTES = 1 << 24
_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)


class Saved(NamedTuple):
    offset: int
    lengths: tuple[int, ...]


class Scratch:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def save(self, batch: Batch) -> Saved:
        return self.save_tables([batch.rows, *batch.cells])

    def load(self, saved: Saved) -> Batch:
        rows, *cells = self.load_tables(saved)
        return Batch(rows, cells)

    def save_tables(self, tables: Sequence[pa.Table]) -> Saved:
        with _explained():
            offset = self._file.seek(0, os.SEEK_END)
            return Saved(offset, tuple(self._file.write(_encoded(table)) for table in tables))

    def load_tables(self, saved: Saved) -> list[pa.Table]:
        with _explained():
            self._file.seek(saved.offset)
            return [pa.ipc.open_stream(self._file.read(size), options=_READING).read_all() for size in saved.lengths]


@contextmanager
def open_scratch() -> Iterator[Scratch]:
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    try:
        yield Scratch(file)
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()


def _encoded(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_WRITING) as writer:
        writer.write_table(table)
    return sink.getvalue()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"the import cannot use its temporary file: {error.strerror or error}"
        raise BadInput(f"{problem}. Set TMPDIR to a folder with room for the rows") from None
