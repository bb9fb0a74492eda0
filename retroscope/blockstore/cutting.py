"""Cutting writes into blocks that are bounded in rows, in bytes and in variables."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.blockstore.block import BLOCK_BYTES, text_bytes_of
from retroscope.blockstore.writes import Series, column_of, times_of

Tables = dict[Series, pa.Table]

# To read any variable of a block, a reader parses a footer that describes them all.
VARIABLES_IN_BLOCK = 128
_SAMPLES_IN_BLOCK = 256


def fullness(rows: int, text_bytes: int, block_rows: int) -> float:
    """Return how many blocks these would fill."""
    return rows / block_rows + text_bytes / BLOCK_BYTES


def by_time(tables: Mapping[Series, pa.Table], block_rows: int) -> Iterator[Tables]:
    """Cut tables in time order into pieces that each fill about one block, and share no instant."""
    rows = sum(map(len, tables.values()))
    if round(fullness(rows, sum(map(text_bytes_of, tables.values())), block_rows)) <= 1:
        yield from [dict(tables)] if rows else []
        return
    samples = [_sample(table, block_rows) for table in tables.values()]
    times, weights = (np.concatenate(column) for column in zip(*samples, strict=True))
    order = np.argsort(times)
    filled = np.cumsum(weights[order])
    count = max(round(filled[-1]), 1)
    shares = np.arange(1, count) * filled[-1] / count
    borders = times[order][np.searchsorted(filled - weights[order] / 2, shares).clip(max=len(order) - 1)]
    edges = {series: np.r_[0, np.searchsorted(times_of(each), borders), len(each)] for series, each in tables.items()}
    for spans in zip(*(itertools.pairwise(edge) for edge in edges.values()), strict=True):
        if piece := {series: tables[series][a:b] for series, (a, b) in zip(edges, spans, strict=True) if a < b}:
            yield piece


def by_variable(tables: Mapping[Series, pa.Table]) -> Iterator[Tables]:
    in_order = sorted(tables, key=lambda series: (series.log or "", series.variable))
    for start in range(0, len(in_order), VARIABLES_IN_BLOCK):
        yield {series: tables[series] for series in in_order[start : start + VARIABLES_IN_BLOCK]}


def _sample(table: pa.Table, block_rows: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the times of some rows, each with how much of a block the rows from there to the next fill."""
    weights = np.full(len(table), 1 / block_rows)
    for name in {"key", "text"}.intersection(table.column_names):
        column = column_of(table, name)
        labels = column.indices.fill_null(len(column.dictionary)).to_numpy()
        lengths = np.append(pc.binary_length(column.dictionary).to_numpy(), 0)
        weights += (lengths / np.bincount(labels, minlength=len(lengths)).clip(1))[labels] / BLOCK_BYTES
    if "packed" in table.column_names:
        weights += pc.binary_length(table["packed"]).fill_null(0).to_numpy() / BLOCK_BYTES
    starts = np.flatnonzero(np.diff(np.floor(np.cumsum(weights) * _SAMPLES_IN_BLOCK), prepend=-1))
    return times_of(table)[starts], np.add.reduceat(weights, starts)
