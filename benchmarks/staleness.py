"""The staleness query from stored blocks, on one core, beside other ways to get the same count."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import retroscope
from benchmarks.figures import Figure
from benchmarks.workloads import STALENESS, best_of, in_turns, store_staleness
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series
from retroscope.rql.times import format_time

# Nodes, events, and how many times faster than Polars.
_SETTINGS = ((3, 24_000_000, 2), (10, 16_000_000, 6), (100, 8_000_000, 50))


def run() -> list[Figure]:
    os.environ["POLARS_MAX_THREADS"] = "1"
    return [figure for setting in _SETTINGS for figure in _compare(*setting)]


def _compare(nodes: int, events: int, target: float) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        store = store_staleness(Path(folder), nodes, events)
        blocks = store.snapshot().blocks
        files, events = [f"{folder}/{block.path}" for block in blocks], sum(block.rows for block in blocks)
        names = [f"n{number}" for number in range(nodes)]
        _require_same("Polars", _polars(files, names), _retroscope(folder, STALENESS))
        seconds, polars_seconds, limit_seconds = in_turns(
            lambda: _retroscope(folder, STALENESS), lambda: _polars(files, names), lambda: _decode(store)
        )
        figures = [
            Figure(f"{nodes} nodes: Retroscope", events / seconds / 1e6, "M cuts/s"),
            Figure(f"{nodes} nodes: Polars", events / polars_seconds / 1e6, "M cuts/s"),
            Figure(f"{nodes} nodes: Retroscope over Polars", polars_seconds / seconds, "x", at_least=target),
        ]
        # The slow peers get the first block alone.
        first = blocks[0]
        until = f' ON TIME 0 TO "{format_time(first.last)}"'
        expected = _retroscope(folder, STALENESS + until)
        for name, peer in (("DuckDB", _duckdb), ("a Python loop", _python)):
            peer_seconds, count = best_of(lambda: peer(files[0], names), runs=1)  # noqa: B023
            _require_same(name, count, expected)
            figures.append(Figure(f"{nodes} nodes: {name}", first.rows / peer_seconds / 1e6, "M cuts/s"))
        return [
            *figures,
            Figure(f"{nodes} nodes: decoding alone", events / limit_seconds / 1e6, "M events/s"),
            Figure(f"{nodes} nodes: at rest", sum(block.size for block in blocks) / events, "bytes/event", at_most=4),
        ]


def _require_same(peer: str, theirs: int, ours: int) -> None:
    if theirs != ours or not ours:
        raise AssertionError(f"{peer} counts {theirs} stale cuts, and Retroscope {ours}")


def _retroscope(folder: str, text: str) -> int:
    return retroscope.open(folder).query(text, workers=1).cuts_matched


def _polars(files: list[str], names: list[str]) -> int:
    import polars as pl

    rows = pl.scan_parquet(files).select(pl.col("node").cast(pl.Enum(names)), "int")
    latest = rows.select(pl.when(pl.col("node") == name).then("int").forward_fill().alias(name) for name in names)
    return int(latest.select((pl.max_horizontal(names) - pl.min_horizontal(names) >= 2).sum()).collect().item())


def _duckdb(file: str, names: list[str]) -> int:
    import duckdb

    latest = ", ".join(f"last_value(CASE WHEN node = '{name}' THEN int END IGNORE NULLS) OVER cuts" for name in names)
    lags = f"SELECT greatest({latest}) - least({latest}) AS lag FROM read_parquet(?) WINDOW cuts AS (ORDER BY time)"
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET enable_progress_bar = false")
        return int(connection.execute(f"SELECT count(*) FROM ({lags}) WHERE lag >= 2", [file]).fetchall()[0][0])


def _python(file: str, _: list[str]) -> int:
    table = pq.read_table(file, columns=["node", "int"], use_threads=False)
    latest, count = {}, 0
    for node, version in zip(table["node"].to_numpy().tolist(), table["int"].to_numpy().tolist(), strict=True):
        latest[node] = version
        count += max(latest.values()) - min(latest.values()) >= 2
    return count


def _decode(store: Store) -> int:
    series = Series("setd", "vr1")
    return sum(len(tables[series]) for tables in Reader(store, store.snapshot()).scan([series]))
