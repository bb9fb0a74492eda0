"""The rows of all the files of an import into writes, in order of time, and what they tell of each node."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore.block import BLOCK_BYTES
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, concat_writes, make_writes
from retroscope.ingest.formats.batch import Batch, groups, join, numbers, trimmed, with_columns
from retroscope.ingest.formats.rows import Contents
from retroscope.ingest.formats.scratch import Scratch
from retroscope.ingest.formats.sorting import END, Position, Stream, in_order
from retroscope.ingest.formats.steps import stamp_steps


class Logs:
    """Takes each file's log and contents. Where rows tie, the earlier file's come first."""

    def __init__(self, files: Sequence[tuple[str, Contents]], scratch: Scratch) -> None:
        self._files = [contents for _, contents in files]
        self._scratch = scratch
        self._starts = [0, *itertools.accumulate(len(contents.nodes) for contents in self._files)]
        series: dict[Series, int] = {}
        self._series_of = [
            np.array([series.setdefault(Series(log, name), len(series)) for name in contents.variables], np.int32)
            for log, contents in files
        ]
        self._series = list(series)
        self._nodes = pa.array([node for contents in self._files for node in contents.nodes]).dictionary_encode()
        log_of = pa.array([log for log, _ in files]).dictionary_encode().indices.to_numpy().astype(np.int64)
        lanes = np.repeat(log_of, np.diff(self._starts)) * len(self._nodes) + self._nodes.indices.to_numpy()
        self._lane_of = np.unique(lanes, return_inverse=True)[1].astype(np.int32)
        # These are by source, and whole once `writes` has ended.
        self._first, self._last = np.full(len(lanes), FOREVER), np.full(len(lanes), EARLIEST)
        self._moved, self._furthest_ns = np.zeros(len(lanes), np.int64), np.zeros(len(lanes), np.int64)

    def writes(self, block_rows: int) -> Iterator[dict[Series, pa.Table]]:
        """Yield the writes of one stretch of time after another, each enough for a block."""
        held: list[Batch] = []
        count = size_bytes = 0
        for batch, rest in in_order(self._stepped(in_order(self._loaded(), self._scratch)), self._scratch):
            np.minimum.at(self._first, batch["source"], batch["time"])
            np.maximum.at(self._last, batch["source"], batch["time"])
            held.append(batch)
            count, size_bytes = count + sum(map(len, batch.cells)), size_bytes + batch.size_bytes
            if count >= block_rows or size_bytes >= BLOCK_BYTES or rest == END:
                batch, held, count, size_bytes = join(held), [], 0, 0
                yield self._tables(batch)

    def lifetimes(self, file: int) -> dict[str, tuple[int, int]]:
        """Give each node of a file the stamps of its first and last row."""
        sources = slice(*self._starts[file : file + 2])
        stamps = zip(self._first[sources].tolist(), self._last[sources].tolist(), strict=True)
        return dict(zip(self._files[file].nodes, stamps, strict=True))

    def notes(self, file: int) -> Iterator[str]:
        sources = slice(*self._starts[file : file + 2])
        if moved := self._moved[sources].sum():
            yield (
                "rows were moved later so that none overwrites a variable at the time it was written: "
                f"{moved:,}, by at most {self._furthest_ns[sources].max():,} ns"
            )

    def _loaded(self) -> Stream:
        """Yield the files' batches by their earliest time, with the numbers that they have in the whole import."""
        firsts = [0, *itertools.accumulate(contents.rows for contents in self._files)]
        pages = sorted(
            (Position(page.earliest, firsts[file] + page.start), file, page.saved)
            for file, contents in enumerate(self._files)
            for page in contents.pages
        )
        for (first, file, saved), rest in zip(pages, [*(page[0] for page in pages[1:]), END], strict=True):
            batch = self._files[file].typed(self._scratch.load(saved))
            cells = [
                with_columns(each, variable=self._series_of[file][numbers(each, "variable")]) for each in batch.cells
            ]
            order, source = np.arange(len(batch)) + first.order, batch["source"] + np.int32(self._starts[file])
            yield Batch(batch.rows, cells).with_columns(order=order, source=source), rest

    def _stepped(self, stream: Stream) -> Stream:
        for batch, stamps, rest in stamp_steps(stream, self._lane_of, self._scratch):
            moved = np.flatnonzero(stamps != batch["time"])
            np.add.at(self._moved, batch["source"][moved], 1)
            np.maximum.at(self._furthest_ns, batch["source"][moved], stamps[moved] - batch["time"][moved])
            yield batch.with_columns(time=stamps), rest

    def _tables(self, batch: Batch) -> dict[Series, pa.Table]:
        labels = pa.table({"time": batch["time"], "node": self._nodes.take(batch["source"]), "key": batch.keys()})
        tables = defaultdict[Series, list[pa.Table]](list)
        for cells in batch.cells:
            for variable, own in groups(cells, numbers(cells, "variable")):
                rows = labels.take(own["row"])
                columns = {name: rows[name] for name in rows.column_names if rows[name].null_count < len(rows)}
                columns |= {name: own[name] for name in own.column_names[2:]}
                tables[self._series[variable]].append(trimmed(make_writes(**columns)))
        return {series: concat_writes(parts) for series, parts in tables.items()}
