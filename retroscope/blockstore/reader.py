"""Reading writes in order of time, whatever blocks they lie in."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from retroscope.blockstore.block import BLOCK_BYTES, CHUNK_ROWS, Block, read_chunks, read_footer, text_bytes_of
from retroscope.blockstore.cutting import VARIABLES_IN_BLOCK
from retroscope.blockstore.snapshot import Located, Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import EARLIEST, FOREVER, SCHEMA, Series, concat_writes, merge_writes, times_of

View = Literal["values", "writers", "whole"]

_CHUNKS_IN_READ = 4
_ENOUGH_BYTES = BLOCK_BYTES // 4
_COLUMNS = {
    "values": set(SCHEMA.names) - {"run"},
    "writers": {"time", "node", "key", "run"},
    "whole": set(SCHEMA.names),
}


class Damage(Struct, frozen=True, order=True):
    """A block that could not be read."""

    path: str
    first: int
    last: int
    reason: str


class Reader:
    """Reads one snapshot. It passes over what it cannot read, and notes that in `damage`.

    The view "values" leaves out which run made a write, and "writers" leaves out what was written.
    """

    def __init__(self, store: Store, snapshot: Snapshot, view: View = "values") -> None:
        self.view = view
        self.store = store
        self.snapshot = snapshot
        self.damage: dict[str, Damage] = {}
        self._wide_footers: dict[str, pq.FileMetaData] = {}  # the store's cache may have no room for even one

    def viewing(self, view: View) -> Reader:
        """Return a reader of other columns, whose damage is noted here."""
        other = Reader(self.store, self.snapshot, view)
        other.damage, other._wide_footers = self.damage, self._wide_footers
        return other

    def scan(
        self, wanted: Iterable[Series], start: int = EARLIEST, end: int = FOREVER
    ) -> Iterator[dict[Series, pa.Table]]:
        """Yield the writes in [start, end], a stretch of time after another. No instant is split, no table empty."""
        histories = self.snapshot.histories
        chunks = [at for series in wanted if series in histories for at in histories[series].between(start, end)]
        chunks.sort(key=lambda at: at.chunk.first)
        held: defaultdict[Series, list[pa.Table]] = defaultdict(list)
        fresh_rows = fresh_bytes = 0
        reads, enough_rows = self._reads(chunks), min(CHUNK_ROWS, self.store.block_rows) // 2
        for read, following in itertools.zip_longest(reads, (read[0] for read in reads[1:])):
            if (table := self._read(read)) is not None:
                times = times_of(table)
                table = table[np.searchsorted(times, start) : np.searchsorted(times, end, "right")]
                if len(table):
                    held[read[0].part.series].append(table)
                    fresh_rows, fresh_bytes = fresh_rows + len(table), fresh_bytes + text_bytes_of(table)
            if following is None or fresh_rows >= enough_rows or fresh_bytes >= _ENOUGH_BYTES:
                fresh_rows = fresh_bytes = 0
                if ready := _release(held, FOREVER if following is None else following.chunk.first - 1):
                    yield ready

    def scan_shared(self, wanted: Sequence[Series], start: int, end: int) -> Iterable[dict[Series, pa.Table]]:
        """As `scan`, but a short stretch is merged once for all the live queries that ask for it."""
        chunks = [at for series in wanted for at in self.snapshot.histories[series].between(start, end)]
        text_bytes = sum({at.block.name: at.block.text_bytes for at in chunks}.values())
        if sum(at.chunk.rows for at in chunks) > 4 * CHUNK_ROWS or text_bytes > BLOCK_BYTES:
            return self.scan(wanted, start, end)

        def read() -> tuple[list[dict[Series, pa.Table]], dict[str, Damage]]:
            reader = Reader(self.store, self.snapshot, self.view)
            return list(reader.scan(wanted, start, end)), reader.damage

        found, damage = self.store.tables.get(
            (self.snapshot.manifests, self.view, tuple(wanted), start, end),
            read,
            lambda both: 4096 + sum(table.get_total_buffer_size() for tables in both[0] for table in tables.values()),
        )
        self.damage |= damage
        return found

    def _reads(self, chunks: list[Located]) -> list[list[Located]]:
        """A long scan that keeps nothing takes a part's chunks a few at a time, which saves much of the overhead."""
        reads: list[list[Located]] = []
        for at in chunks:
            is_long = len(reads) > 1 and not self.store.tables.budget_bytes
            if is_long and at.part is reads[-1][0].part and len(reads[-1]) < _CHUNKS_IN_READ:
                reads[-1].append(at)
            else:
                reads.append([at])
        return reads

    def _read(self, chunks: list[Located]) -> pa.Table | None:
        store, block, at = self.store, chunks[0].block, chunks[0]
        columns = [name for name in at.part.columns if name in _COLUMNS[self.view]]

        def decode() -> pa.Table:
            return read_chunks(store.files, block, self._footer(block), [each.chunk for each in chunks], columns)

        try:
            return store.tables.get((block.name, at.chunk.row_group, *columns), decode, pa.Table.get_total_buffer_size)
        except (OSError, pa.ArrowInvalid) as error:
            reason = "the file is missing" if isinstance(error, FileNotFoundError) else str(error)
            self.damage.setdefault(block.path, Damage(block.path, block.first, block.last, reason))
            return None

    def _footer(self, block: Block) -> pq.FileMetaData:
        files = self.store.files
        if len(block.parts) <= VARIABLES_IN_BLOCK:
            return self.store.notes.get(
                block.name, lambda: read_footer(files, block), lambda _: 10 * block.footer.length
            )
        if block.name not in self._wide_footers:
            self._wide_footers[block.name] = read_footer(files, block)
        return self._wide_footers[block.name]


def _release(held: dict[Series, list[pa.Table]], until: int) -> dict[Series, pa.Table]:
    """Take out of `held` all that is no later than `until`."""
    ready = {}
    for series, tables in held.items():
        counts = [int(np.searchsorted(times_of(table), until, "right")) for table in tables]
        heads = [table[:count] for table, count in zip(tables, counts, strict=True) if count]
        held[series] = [table[count:] for table, count in zip(tables, counts, strict=True) if count < len(table)]
        if heads:
            apart = all(times_of(a)[-1] < times_of(b)[0] for a, b in itertools.pairwise(heads))
            ready[series] = concat_writes(heads) if apart else merge_writes(heads)
    return ready
