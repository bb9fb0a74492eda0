"""A time block: one Parquet file in which each row group, or chunk, holds the writes of one variable in time order."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec import Struct

from retroscope.blockstore.files import Files
from retroscope.blockstore.writes import (
    FOREVER,
    LABEL,
    SCHEMA,
    Series,
    column_of,
    has_value,
    last_places,
    slots_of,
    times_of,
    without_unused_labels,
)

CHUNK_ROWS = 1 << 17
BLOCK_BYTES = 32 << 20  # of keys, texts and packed values, once they are decoded

# No time zone, because DuckDB cuts zoned timestamps to microseconds.
_TIME = pa.field("time", pa.timestamp("ns"), nullable=False)
_FILE_SCHEMA = pa.schema([("log", LABEL), ("variable", LABEL), *SCHEMA.set(0, _TIME)])
_LABELS = [field.name for field in _FILE_SCHEMA if field.type == LABEL]


class Extent(Struct, frozen=True, array_like=True):
    offset: int
    length: int
    crc32: int


class Chunk(Struct, frozen=True, array_like=True):
    row_group: int
    first: int
    last: int
    rows: int
    extent: Extent


class Part(Struct, frozen=True, omit_defaults=True):
    """What a block holds of one variable."""

    log: str | None
    variable: str
    columns: tuple[str, ...]  # those that are not all null
    nodes: tuple[str, ...]
    chunks: tuple[Chunk, ...]
    keys: int = 0
    magnitude_bits: int = 0  # no number in it is further from zero than 2 to this power
    all_keyed: bool = False  # it is known to have no write without a key
    longest_ttl_ns: int | None = None  # every value in it is known to expire within this long
    ended_keys: int = 0  # those whose last write is an unset, or has expired by the part's last time

    @property
    def series(self) -> Series:
        return Series(self.log, self.variable)


class Block(Struct, frozen=True):
    name: str
    first: int
    last: int
    rows: int
    footer: Extent
    parts: tuple[Part, ...]
    text_bytes: int = BLOCK_BYTES // 4  # where a manifest does not tell, too much for a query to risk rewriting

    @property
    def slab(self) -> str:
        """The same for the blocks that were written together, with other variables of one stretch of time."""
        return self.name.partition(".")[0]

    @property
    def path(self) -> str:
        return f"blocks/{self.name}"

    @property
    def size(self) -> int:
        return self.footer.offset + self.footer.length


def encode_block(name: str, writes: Mapping[Series, pa.Table]) -> tuple[Block, pa.Buffer]:
    """Lay out tables that are in time order and not empty."""
    tables = {series: trimmed(table) for series, table in writes.items()}
    pieces = {series: _chunked(table) for series, table in tables.items()}
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        _FILE_SCHEMA,
        # Packed differences of times are close to random, so zstd would save 5% and double the time to read them.
        compression={name: "lz4" if name == "time" else "zstd" for name in _FILE_SCHEMA.names},
        max_rows_per_page=CHUNK_ROWS,
        use_dictionary=_LABELS,
        column_encoding={"time": "DELTA_BINARY_PACKED", "int": "DELTA_BINARY_PACKED"},
        write_statistics=["log", "variable", "time"],
        dictionary_pagesize_limit=1 << 28,
        store_schema=False,
    ) as writer:
        for series, chunks in pieces.items():
            for chunk in chunks:
                writer.write_table(_file_rows(series, chunk), row_group_size=len(chunk))
    data = sink.getvalue()
    metadata = pq.read_metadata(pa.BufferReader(data))
    offsets = [metadata.row_group(group).column(0).dictionary_page_offset for group in range(metadata.num_row_groups)]
    offsets += [data.size - metadata.serialized_size - 8, data.size]
    extents = [Extent(start, end - start, zlib.crc32(data[start:end])) for start, end in itertools.pairwise(offsets)]
    groups = enumerate(extents)
    parts = tuple(
        _part(series, table, [_chunk(piece, *next(groups)) for piece in pieces[series]])
        for series, table in tables.items()
    )
    first, last = min(part.chunks[0].first for part in parts), max(part.chunks[-1].last for part in parts)
    text_bytes = sum(map(text_bytes_of, tables.values()))
    return Block(name, first, last, metadata.num_rows, extents[-1], parts, text_bytes), data


def text_bytes_of(writes: pa.Table) -> int:
    """Count the packed values, and once each the keys and texts, also those of a table that this is a slice of."""
    names = writes.column_names
    labels = (chunk.dictionary for name in ("key", "text") if name in names for chunk in writes[name].chunks)
    return int(sum(each.nbytes for each in labels) + (writes["packed"].nbytes if "packed" in names else 0))


def read_footer(files: Files, block: Block) -> pq.FileMetaData:
    data = memoryview(bytearray(block.footer.length))
    _read_checked(files, block, block.footer, data)
    return pq.read_metadata(pa.BufferReader(data))


def read_chunks(
    files: Files, block: Block, footer: pq.FileMetaData, chunks: Sequence[Chunk], columns: list[str]
) -> pa.Table:
    """Decode some chunks of a part from bytes that have passed their checksums. Raises OSError if they do not."""
    # Parquet addresses pages by their place in the file. The rest of this image is never touched, so it costs nothing.
    image = pa.allocate_buffer(block.size)
    for extent in (chunk.extent for chunk in chunks):
        _read_checked(files, block, extent, memoryview(image)[extent.offset : extent.offset + extent.length])
    labels = [name for name in columns if name in _LABELS]
    file = pq.ParquetFile(pa.BufferReader(image), metadata=footer, read_dictionary=labels, pre_buffer=False)
    groups = [chunk.row_group for chunk in chunks]
    table = file.read_row_groups(groups, columns, use_threads=False).combine_chunks()
    return table.set_column(0, SCHEMA.field("time"), table["time"].chunk(0).view(pa.int64()))


def _read_checked(files: Files, block: Block, extent: Extent, buffer: memoryview) -> None:
    files.read_into(block.path, extent.offset, buffer)
    if zlib.crc32(buffer) != extent.crc32:
        raise OSError("its checksum does not match")


def trimmed(table: pa.Table) -> pa.Table:
    """Drop the columns that are all null, and the labels that no row uses."""
    columns = {}
    for name in SCHEMA.names:
        if name in table.column_names and table[name].null_count < len(table):
            column = column_of(table, name)
            columns[name] = without_unused_labels(column) if column.type == LABEL else column
    return pa.table(columns)


def _chunked(table: pa.Table) -> list[pa.Table]:
    if len(table) <= CHUNK_ROWS:
        return [table]
    times = times_of(table)
    edges = np.unique(np.r_[np.searchsorted(times, times[::CHUNK_ROWS]), len(times)])
    chunks = [table[start:end] for start, end in itertools.pairwise(edges)]
    if {"key", "text"}.isdisjoint(table.column_names):
        return chunks
    chunks = list(map(trimmed, chunks))
    # Each chunk has its own dictionary of keys, which only a long chunk pays for if the same ones keep coming.
    return [table] if sum(map(_count_keys, chunks)) > 2 * _count_keys(table) else chunks


def _count_keys(table: pa.Table) -> int:
    return len(column_of(table, "key").dictionary) if "key" in table.column_names else 0


def _file_rows(series: Series, table: pa.Table) -> pa.Table:
    rows = len(table)
    zeros = pa.array(np.zeros(rows, np.int32))
    columns = {
        name: pa.DictionaryArray.from_arrays(zeros, pa.array([label]))
        for name, label in series._asdict().items()
        if label is not None
    }
    columns |= {name: table[name] for name in table.column_names}
    columns["time"] = columns["time"].cast(_TIME.type)
    arrays = [columns[field.name] if field.name in columns else pa.nulls(rows, field.type) for field in _FILE_SCHEMA]
    return pa.Table.from_arrays(arrays, schema=_FILE_SCHEMA)


def _chunk(table: pa.Table, row_group: int, extent: Extent) -> Chunk:
    times = times_of(table)
    return Chunk(row_group, int(times[0]), int(times[-1]), len(times), extent)


def _part(series: Series, table: pa.Table, chunks: list[Chunk]) -> Part:
    names = table.column_names
    extremes = [end.as_py() for name in ("int", "float") if name in names for end in pc.min_max(table[name]).values()]
    magnitude = max((abs(end) for end in extremes if end == end), default=0)
    return Part(
        series.log,
        series.variable,
        tuple(names),
        tuple(table["node"].chunk(0).dictionary.to_pylist()),
        tuple(chunks),
        _count_keys(table),
        int(min(magnitude, 2**1024)).bit_length(),
        "key" in names and not table["key"].null_count,
        _longest_ttl_ns(table),
        _count_ended_keys(table),
    )


def _count_ended_keys(table: pa.Table) -> int:
    if "key" not in table.column_names:
        return 0
    last = table.take(last_places(slots_of(table, ["key"])))
    is_ended = ~has_value(last)
    if "ttl" in last.column_names:
        is_ended |= times_of(last)[-1] - times_of(last) >= last["ttl"].fill_null(FOREVER).to_numpy()
    return int(np.count_nonzero(is_ended & last["key"].is_valid().to_numpy()))


def _longest_ttl_ns(table: pa.Table) -> int | None:
    if "ttl" not in table.column_names:
        return 0 if {"time", "node", "key", "run"}.issuperset(table.column_names) else None
    ttls = table["ttl"].filter(has_value(table))
    return None if ttls.null_count else pc.max(ttls).as_py() or 0
