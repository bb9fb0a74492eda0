"""Importing Parquet files: CPU time beside DuckDB's sort, and how time and memory grow."""

from __future__ import annotations

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.figures import Figure, apart
from retroscope.blockstore.store import Store
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files

_START_NS = 1_767_225_600 * 10**9
_ROWS, _GROUP_ROWS, _WIDE_ROWS = 4_000_000, 500_000, 100
_TURNS = 5
_STRIDE = 7_000_003  # a prime, so its multiples visit every row


def run() -> list[Figure]:
    figures = []
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "rows.parquet")
        for order, stride in ("In order", 1), ("Shuffled", _STRIDE):
            apart(_write, path, _ROWS, stride)
            seconds, peak_bytes = apart(_import, path, _ROWS, ImportOptions(variables={"x": "x"}))
            figures.append(Figure(order, _ROWS / seconds / 1e6, "M rows/s"))
            figures.append(Figure(f"{order}: time over DuckDB's sorted copy", seconds / apart(_duckdb, path), "x"))
        linked, _ = apart(_import, path, 2 * _ROWS - 1, ImportOptions(send="sent", receive="received"))
        figures.append(Figure("Shuffled, with a message in each row: time over that without", linked / seconds, "x"))

        apart(_write, path, 10 * _ROWS, _STRIDE)
        more_seconds, more_bytes = apart(_import, path, 10 * _ROWS, ImportOptions(variables={"x": "x"}))
        figures.append(Figure("Ten times the shuffled rows: time", more_seconds / seconds, "x", at_most=15))
        figures.append(Figure("Ten times the shuffled rows: peak memory", more_bytes / peak_bytes, "x", at_most=1.2))

        turns = [[apart(_import_wide, path, variables) for variables in (1_000, 10_000)] for _ in range(_TURNS)]
        few, many = np.median(turns, axis=0).tolist()
        figures.append(Figure("10,000 variables over 1,000: time", many / few, "x", at_most=12))
    return figures


def _write(path: Path, rows: int, stride: int) -> None:
    """Write rows of ten nodes whose clocks are up to 45 us apart. Each receives what the one before it sent."""
    schema = pa.schema(dict.fromkeys(("time", "node", "x", "sent", "received"), pa.int64()))
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, _GROUP_ROWS):
            at = np.arange(start, start + _GROUP_ROWS) * stride % rows
            times = _START_NS + at * 1000 + at % 10 * 5001
            writer.write_table(pa.table([times, at % 10, at % 1000, at, pa.array(at - 1, mask=at == 0)], schema=schema))


def _import(path: Path, events: int, options: ImportOptions) -> tuple[float, int]:
    """Return the CPU seconds and the process's peak memory."""
    pa.array([0])  # PyArrow imports pandas at its first array
    with tempfile.TemporaryDirectory() as folder:
        store, started = Store.open(folder, create=True), time.process_time()
        import_files(store, [path], options)
        seconds = time.process_time() - started
        if sum(block.rows for block in store.snapshot().blocks) != events:
            raise AssertionError("the store does not hold every event")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _import_wide(path: Path, variables: int) -> float:
    at = np.arange(_WIDE_ROWS)
    pq.write_table(pa.table({"time": _START_NS + at, "node": at % 10} | {f"x{n}": at for n in range(variables)}), path)
    return _import(path, variables * _WIDE_ROWS, ImportOptions())[0]


def _duckdb(path: Path) -> float:
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        started = time.process_time()
        rows = connection.read_parquet(str(path)).select("time", "node", "x").order("time")
        rows.write_parquet(str(path.with_name("sorted.parquet")), compression="zstd")
        return time.process_time() - started
