"""Getting every row of one variable on 5 nodes out of the engine, on one core."""

from __future__ import annotations

import csv
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import retroscope
from benchmarks.figures import Figure
from benchmarks.workloads import in_turns, store_staleness
from retroscope.output.csv import csv_chunks
from retroscope.output.json import jsonl_chunks
from retroscope.workers.json import encode

_QUERY = "SELECT vr1 FROM setd"
_NODES = [f"n{number}" for number in range(5)]
_ROWS, _WRITTEN_ROWS = 2_000_000, 200_000


def run() -> list[Figure]:
    os.environ["POLARS_MAX_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name:
        large, small = Path(name, "large"), Path(name, "small")
        store_staleness(large, len(_NODES), _ROWS)
        store_staleness(small, len(_NODES), _WRITTEN_ROWS)
        if _table(large, "wide").drop("time").to_pydict() != _polars(large).drop("time").to_dict(as_series=False):
            raise AssertionError("Polars fills in other values")
        *ours, polars_seconds = in_turns(
            *(partial(_table, large, layout) for layout in ("nested", "wide")), partial(_polars, large)
        )
        figures = [Figure("Polars' forward fill", _ROWS / polars_seconds / 1e6, "M rows/s")]
        for layout, seconds in zip(("to_arrow()", 'to_arrow("wide")'), ours, strict=True):
            figures.append(Figure(layout, _ROWS / seconds / 1e6, "M rows/s"))
            figures.append(
                Figure(
                    f"{layout} over Polars",
                    polars_seconds / seconds,
                    "x",
                    at_least=0.2 if layout == "to_arrow()" else None,
                )
            )
        for form, chunks, peer in (("JSON Lines", jsonl_chunks, _json_by_row), ("CSV", csv_chunks, _csv_by_row)):
            if _written(small, chunks) != _written(small, peer):
                raise AssertionError(f"{form} differs when it is written a row at a time")
            seconds, peer_seconds = in_turns(partial(_written, small, chunks), partial(_written, small, peer))
            figures.append(Figure(form, _WRITTEN_ROWS / seconds / 1e6, "M rows/s"))
            figures.append(
                Figure(f"{form} over writing the rows one at a time", peer_seconds / seconds, "x", at_least=1)
            )
    return figures


def _table(folder: Path, layout: Any) -> Any:
    return retroscope.open(folder).query(_QUERY, workers=1).to_arrow(layout)


def _polars(folder: Path) -> Any:
    import polars as pl

    rows = pl.scan_parquet(folder / "blocks" / "*.parquet").select("time", pl.col("node").cast(pl.Enum(_NODES)), "int")
    filled = (pl.when(pl.col("node") == node).then("int").forward_fill().alias(f"vr1[{node}]") for node in _NODES)
    return rows.select("time", *filled).collect()


def _written(folder: Path, chunks: Callable[[Any], Iterator[bytes]]) -> bytes:
    with retroscope.open(folder).stream(_QUERY, workers=1) as stream:
        return b"".join(chunks(stream))


def _json_by_row(stream: Any) -> Iterator[bytes]:
    return (encode(row) + b"\n" for row in stream)


def _csv_by_row(stream: Any) -> Iterator[bytes]:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["time", *(f"vr1[{node}]" for node in _NODES)])
    writer.writerows([row["time"], *map(row["vr1"].get, _NODES)] for row in stream)
    yield text.getvalue().encode()
