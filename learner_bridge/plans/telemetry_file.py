"""The telemetry table at rest: one Parquet file."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from learner_bridge.errors import LearnerError
from learner_bridge.plans.plan import typed
from learner_bridge.plans.telemetry import Row
from retrolog.files import replacing

_BATCH_ROWS = 1 << 14
_TIME = pa.timestamp("us", "UTC")
_SCHEMA = pa.schema(
    [
        ("time", _TIME),
        *((name, pa.string()) for name in ("engine", "engine_version", "account", "job", "query")),
        ("position", pa.int32()),
        *((name, pa.string()) for name in ("operator", "subplan")),
        *((name, pa.list_(pa.string())) for name in ("signatures", "join_aliases")),
        ("features", pa.map_(pa.string(), pa.float64())),
        *((name, pa.bool_()) for name in ("has_own_size", "steered")),
        *((name, pa.float64()) for name in ("estimated_rows", "estimated_cost", "actual_rows", "seconds")),
        ("cut_short", pa.string()),
    ]
)


def append(path: Path, queries: Iterable[list[Row]]) -> tuple[int, int]:
    """Add the queries that the table lacks, all or none. Return how many were new, and how many were not."""
    known: set[str] = set()
    added = repeated = 0

    def new_rows() -> Iterator[Row]:
        nonlocal added, repeated
        for rows in queries:
            if rows[0].query in known:
                repeated += 1
            else:
                added += 1
                known.add(rows[0].query)
                yield from rows

    with replacing(path) as draft, pq.ParquetWriter(draft, _SCHEMA, compression="zstd") as writer:
        for batch in _batches(path) if path.exists() else ():
            known.update(batch["query"].unique().to_pylist())
            writer.write_batch(batch)
        rows = new_rows()
        while part := list(itertools.islice(rows, _BATCH_ROWS)):
            writer.write_batch(pa.RecordBatch.from_pylist(list(map(msgspec.structs.asdict, part)), _SCHEMA))
    return added, repeated


def read(path: Path, start: datetime, end: datetime) -> list[Row]:
    """Return the rows from `start` up to, but not at, `end`."""
    within = (pc.field("time") >= pa.scalar(start, _TIME)) & (pc.field("time") < pa.scalar(end, _TIME))
    parts = (batch.filter(within).to_pylist(maps_as_pydicts="strict") for batch in _batches(path))
    return [row for part in parts for row in typed(part, list[Row], "a telemetry table")]


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file)
            if table.schema_arrow != _SCHEMA:
                raise LearnerError(f"{path} is not a telemetry table: it has other columns")
            yield from table.iter_batches(_BATCH_ROWS)
    except pa.ArrowException as error:
        raise LearnerError(f"{path} is not a telemetry table: {error}") from None
