"""Parquet as a stream of bytes, a row group at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from retroscope.output.answer import Answer, bounded, totals
from retroscope.output.arrow import arrow_schema, to_batch
from retroscope.workers.json import encode

_BYTES_IN_GROUP = 4 << 20


def parquet_chunks(answer: Answer) -> Iterator[bytes]:
    """Yield one file, with the totals in its footer. If the query fails there is no footer, so no reader opens it."""
    sink = io.BytesIO()
    with pq.ParquetWriter(sink, arrow_schema(answer.columns), compression="zstd") as writer:
        for group in _groups(answer):
            writer.write_table(pa.Table.from_batches(group))
            yield sink.getvalue()
            sink.seek(0)  # Arrow counts the offsets itself
            sink.truncate()
        writer.add_key_value_metadata({"retroscope": encode(totals(answer))})
    yield sink.getvalue()


def _groups(answer: Answer) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    size_bytes = 0
    for rows in bounded(answer.batches()):
        group.append(to_batch([rows.cells[column.name] for column in answer.columns], answer.columns))
        if (size_bytes := size_bytes + group[-1].nbytes) >= _BYTES_IN_GROUP:
            yield group
            group, size_bytes = [], 0
    if group:
        yield group
