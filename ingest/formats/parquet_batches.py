"""A Parquet file in batches of bounded size, however far its pages expand.

Arrow reads a number of rows at a time, and the footer does not say how large they are: a dictionary stores a long text
once for any number of rows. So the columns are read in two sets.

- *Compact* columns have a known size for each row: numbers, and texts that stay in their dictionary.
- *Loose* columns are the rest. They are read so few rows at a time that the largest values allowed would fit.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from retrolog.values import MAX_VALUE_BYTES
from retroscope.ingest.formats.batch import Indices, borders_of, lengths
from retroscope.ingest.formats.errors import BadFile, show

BATCH_ROWS = 1 << 16
_BATCH_CELLS = 1 << 20
_BATCH_BYTES = 1 << 23
_READ_BYTES = 1 << 26  # of loose columns, if every value is as large as it may be
_FEWEST_ROWS = 16  # of loose columns. Fewer would save little beside the page that Arrow holds of each
_DICTIONARY_BYTES = 1 << 25  # of all the texts that stay in dictionaries, which grow until their row group ends
_ITEM_BYTES = 8  # an item of a list packs into one byte at least, and Arrow holds it in about this many


class ParquetBatches:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        whole = pq.ParquetFile(file)
        self.metadata: pq.FileMetaData = whole.metadata
        self.schema: pa.Schema = whole.schema_arrow
        self._field_of = [path[0] for path in whole.reader.column_paths]
        self._leaves = [whole.schema.column(at) for at in range(len(self._field_of))]

    def read(self, names: Collection[str]) -> Iterator[pa.RecordBatch]:
        """Yield these top-level fields. A batch is bounded in size even if its dictionaries are spelled out."""
        leaves = [at for at, name in enumerate(self._field_of) if name in names]
        rows = min(BATCH_ROWS, max(_BATCH_CELLS // len(leaves), 1))
        for groups in self._stretches():
            for batch in _side_by_side(self._readers(groups, leaves, rows), rows):
                batch.validate(full=True)
                borders = borders_of(_sizes(batch), _BATCH_BYTES)
                yield from (batch[start:end] for start, end in itertools.pairwise(borders))

    def _stretches(self) -> Iterator[list[int]]:
        """Yield the row groups, the small ones several at a time."""
        groups, rows = list[int](), 0
        for group in range(self.metadata.num_row_groups):
            groups.append(group)
            rows += self.metadata.row_group(group).num_rows
            if rows >= BATCH_ROWS or group == self.metadata.num_row_groups - 1:
                yield groups
                groups, rows = [], 0

    def _readers(self, groups: list[int], leaves: list[int], rows: int) -> list[Iterator[pa.RecordBatch]]:
        uneven = [leaf for leaf in leaves if self._largest_bytes(leaf)]
        for group in groups if uneven else ():
            # PyArrow aborts the process if it is asked about a damaged chunk. A read of no rows raises instead.
            next(self._reader([group], leaves, 0), None)
        chunks = {leaf: [self.metadata.row_group(group).column(leaf) for group in groups] for leaf in uneven}
        in_dictionary = self._kept_in_dictionaries(chunks)
        loose_fields = {self._field_of[leaf] for leaf in uneven if leaf not in in_dictionary}
        loose = [leaf for leaf in leaves if self._field_of[leaf] in loose_fields]
        compact = [leaf for leaf in leaves if self._field_of[leaf] not in loose_fields]
        readers = [self._reader(groups, compact, rows, in_dictionary)] if compact else []
        if loose:
            worst_bytes = sum(map(self._largest_bytes, loose))
            few = min(rows, max(_READ_BYTES // worst_bytes, _FEWEST_ROWS), self._rows_if_oversized(groups, loose))
            readers.append(self._reader(groups, loose, few))
        return readers

    def _largest_bytes(self, leaf: int) -> int:
        """Return the most that a row that is not refused takes of a column, or 0 if that is a number's size."""
        column = self._leaves[leaf]
        if column.max_repetition_level:
            return _ITEM_BYTES * MAX_VALUE_BYTES
        if column.physical_type == "BYTE_ARRAY":
            return MAX_VALUE_BYTES
        return int(column.length) if column.length > 32 else 0

    def _kept_in_dictionaries(self, chunks: dict[int, list[pq.ColumnChunkMetaData]]) -> set[int]:
        """Choose the columns that the file types as dictionaries, and the smallest of the other texts."""
        types = {field.name: field.type for field in self.schema}
        kept = {leaf for leaf in chunks if pa.types.is_dictionary(types[self._field_of[leaf]])}
        sizes = Counter[int]()
        for leaf, own in chunks.items():
            is_text = types[self._field_of[leaf]] in (pa.string(), pa.large_string(), pa.string_view())
            if is_text and all(map(_fits_dictionary, own)):
                sizes[leaf] = max(chunk.total_uncompressed_size for chunk in own)
        room_bytes = _DICTIONARY_BYTES
        for leaf, size_bytes in reversed(sizes.most_common()):
            if (room_bytes := room_bytes - size_bytes) >= 0:
                kept.add(leaf)
        return kept

    def _rows_if_oversized(self, groups: list[int], leaves: list[int]) -> int:
        """Return how many rows to read at a time, given that the file may repeat a value that is far too large."""
        largest_bytes = 1
        for group in groups:
            metadata = self.metadata.row_group(group)
            for leaf in leaves:
                chunk = metadata.column(leaf)
                if chunk.num_values > max(metadata.num_rows, 1) * MAX_VALUE_BYTES:
                    problem = f"has lists longer than {MAX_VALUE_BYTES:,} bytes"
                    raise BadFile(f"field {show(self._field_of[leaf])} {problem}. Choose other fields with --var")
                is_large = chunk.total_uncompressed_size > MAX_VALUE_BYTES
                if is_large and self._leaves[leaf].physical_type == "BYTE_ARRAY" and _fits_dictionary(chunk):
                    # The first row comes with the whole dictionary.
                    first = next(self._reader([group], [leaf], 1, [leaf]), None)
                    largest_bytes = max(largest_bytes, first.get_total_buffer_size() if first else 0)
        return max(_READ_BYTES // largest_bytes, 1)

    def _reader(
        self, groups: list[int], leaves: list[int], rows: int, in_dictionary: Collection[int] = ()
    ) -> Iterator[pa.RecordBatch]:
        reader = pq.ParquetReader()
        reader.open(
            self._file,
            metadata=self.metadata,
            read_dictionary=list(in_dictionary),
            buffer_size=1 << 14,
            pre_buffer=False,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        yield from reader.iter_batches(rows, groups, leaves, use_threads=False)


def _fits_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """Tell whether it has a dictionary, and Arrow can add the values of its other pages to that."""
    encodings = str(chunk.encodings)
    return "DICTIONARY" in encodings and "DELTA" not in encodings


def _sizes(batch: pa.RecordBatch) -> Indices:
    """Return about the bytes that each row's texts, lists and records take when they are spelled out."""
    sizes = np.zeros(len(batch), np.int64)
    for column in batch.columns:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            sizes += lengths(column)
        elif not pa.types.is_primitive(kind):
            sizes += column.nbytes // len(batch)
    return sizes


def _side_by_side(readers: Sequence[Iterator[pa.RecordBatch]], rows: int) -> Iterator[pa.RecordBatch]:
    """Join the columns of readers that give the same rows in batches of different lengths."""
    gathered = [_gathered(reader, rows) for reader in readers]
    heads = [next(each, None) for each in gathered]
    while any(heads):
        if len(batches := [head for head in heads if head]) < len(heads):
            raise pa.ArrowInvalid("its columns differ in length")
        count = min(map(len, batches))
        columns = [column for batch in batches for column in batch[:count].columns]
        yield pa.record_batch(columns, [name for batch in batches for name in batch.schema.names])
        heads = [batch[count:] or next(each, None) for batch, each in zip(batches, gathered, strict=True)]


def _gathered(reader: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Join small batches, up to about this many rows or `_BATCH_BYTES`."""
    held: list[pa.RecordBatch] = []
    count = size_bytes = 0
    for batch in reader:
        held.append(batch)
        count, size_bytes = count + len(batch), size_bytes + batch.get_total_buffer_size()
        if count >= rows or size_bytes >= _BATCH_BYTES:
            batch, held, count, size_bytes = _joined(held), [], 0, 0
            yield batch
    if count:
        yield _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    for batch in batches:
        batch.validate(full=True)  # joining follows the indices into dictionaries
    return pa.concat_batches(batches)
