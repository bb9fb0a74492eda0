"""The rows of all the files of an import into writes, in order of time, and what they tell of each node."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore.block import BLOCK_BYTES
from retroscope.blockstore.ledger import Gap, Ledger, Run, Span
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS, Series, concat_writes, make_writes
from retroscope.ingest.causality.linking import link
from retroscope.ingest.formats.agreement import check_agreement
from retroscope.ingest.formats.batch import Batch, Indices, groups, join, numbers, with_columns, without_spare_labels
from retroscope.ingest.formats.contents import Contents, ReadFile
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.scratch import Scratch
from retroscope.ingest.formats.sorting import END, Position, Stream, in_order
from retroscope.ingest.formats.steps import stamp_steps
from retroscope.ingest.formats.timeline import Page
from retroscope.ingest.formats.times import FINE_DIGITS
from retroscope.ingest.formats.variable_types import settle_types

_MOST_FINE_ROWS = FOREVER // 10**FINE_DIGITS


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Logs:
    """Where rows tie, the earlier file's come first.

    If the rows tell their order by messages, a node has one sequence of steps and one run, through all files and logs.
    """

    def __init__(self, files: Sequence[ReadFile], scratch: Scratch, *, allow_missing_sends: bool = False) -> None:
        check_agreement(files)
        settle_types(files, scratch)
        self._read = files
        self._files = [file.contents for file in files]
        self._scratch = scratch
        self._starts = [0, *itertools.accumulate(len(contents.nodes) for contents in self._files)]
        self._firsts = [0, *itertools.accumulate(contents.rows for contents in self._files)]
        self._has_fine = any(each.timeline.has_fine for each in self._files)
        if self._has_fine and self._firsts[-1] > _MOST_FINE_ROWS:
            problem = f"an import whose times have digits past the nanosecond holds at most {_MOST_FINE_ROWS:,} rows"
            raise BadInput(f"{problem}. Import a shorter period")
        series: dict[Series, int] = {}
        self._series_of = [
            np.array(
                [series.setdefault(Series(file.log, name), len(series)) for name in file.contents.variables], np.int32
            )
            for file in files
        ]
        self._series = [*series, RECEIPTS]
        self._nodes = pa.array([node for contents in self._files for node in contents.nodes]).dictionary_encode()
        self._file_of = np.repeat(np.arange(len(files)), np.diff(self._starts))
        lanes = self._nodes.indices.to_numpy()
        is_linked = any(contents.links.count for contents in self._files)
        family_of = np.unique([file.family for file in files], return_inverse=True)[1]
        runs = lanes if is_linked else family_of[self._file_of] * len(lanes) + lanes
        self._run_of: Indices = np.unique(runs, return_inverse=True)[1]
        self._run_ids = self._name_runs()
        self._order = None
        if is_linked:
            nodes = lanes
            self._order = link(files, self._nodes, self._run_ids, allow_missing_sends=allow_missing_sends)
        else:
            log_of = pa.array([file.log for file in files]).dictionary_encode().indices.to_numpy().astype(np.int64)
            lanes, nodes = log_of[self._file_of], log_of[self._file_of] * len(lanes) + lanes
        self._lane_of, self._node_of = (np.unique(each, return_inverse=True)[1] for each in (lanes, nodes))
        # These are by source, and whole once `writes` has ended.
        self._first, self._last = np.full(len(lanes), FOREVER), np.full(len(lanes), EARLIEST)
        self._moved, self._furthest_ns = np.zeros(len(lanes), np.int64), np.zeros(len(lanes), np.int64)

    def writes(self, block_rows: int) -> Iterator[dict[Series, pa.Table]]:
        """Yield the writes of one stretch of time after another, each enough for a block."""
        held: list[Batch] = []
        count = size_bytes = 0
        stream: Stream = in_order(self._stepped(in_order(self._loaded(), self._scratch)), self._scratch)
        if self._order:
            stream = in_order(self._order.stamped(stream, self._scratch, len(self._series) - 1), self._scratch)
        for batch, rest in stream:
            if self._order:
                self._count_moves(batch, batch["given"], batch["time"])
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
        if self._order:
            yield f"receipts of messages were stored: {self._order.receipts[sources].sum():,}"
        if (moved := self._moved[sources].sum()) and self._files[file].has_times:
            reason = "they keep their order and none hides another"
            reason = "each receipt follows its send, and each node keeps its order" if self._order else reason
            furthest_ns = self._furthest_ns[sources].max()
            yield f"rows were moved later so that {reason}: {moved:,}, by at most {furthest_ns:,} ns"
        for row, remark in self._order.remarks if self._order else ():
            if self._firsts[file] <= row < self._firsts[file + 1]:
                yield remark

    def ledger(self) -> Ledger:
        runs: dict[str, Run] = {}
        for number, file in enumerate(self._read):
            logs = frozenset([file.log])
            for source, (node, (first, last)) in enumerate(self.lifetimes(number).items(), self._starts[number]):
                if other := runs.get(run_id := self._run_ids[self._run_of[source]]):
                    first, last = min(first, other.started), max(last, other.last_seen)
                all_logs = logs | other.logs if other else logs
                runs[run_id] = Run(node, first, (Span(0, 0, first, last),), all_logs, closed=True)
        imports = frozenset(file.digest for file in self._read)
        if not self._order:
            return Ledger(runs=runs, imports=imports, gaps=tuple(self._skipped()))
        return Ledger(runs=runs, imports=imports, sent=self._order.sent, gaps=(*self._order.gaps, *self._skipped()))

    def _skipped(self) -> Iterator[Gap]:
        """Give each file that lost lines one gap, from the first of them to the last."""
        for file in self._read:
            contents, latest = file.contents, int(self._last.max())
            if contents.skips.lost:
                times = (self._scratch.load(page.saved)["time"] for page in contents.pages)
                start, end = contents.skips.interval(times, contents.rows)
                if self._order or contents.timeline.is_newest_first:
                    start, end = EARLIEST, latest
                # The line may be of any node, and so of one whose run goes on to the end.
                end = latest if contents.node_name is None else min(end + int(self._furthest_ns.max()), latest)
                yield Gap("skipped", start, end, contents.node_name, frozenset([file.log]), None, file.name, True)

    def _name_runs(self) -> list[str]:
        """Name each run after its files and its node, so that importing the same again gives the same run."""
        files: list[list[str]] = [[] for _ in range(int(self._run_of.max()) + 1)]
        nodes = [""] * len(files)
        for run, file, node in zip(self._run_of.tolist(), self._file_of.tolist(), self._nodes.to_pylist(), strict=True):
            files[run].append(self._read[file].digest)
            nodes[run] = node
        return [digest_of(*digests, node)[:16] for digests, node in zip(files, nodes, strict=True)]

    def _loaded(self) -> Stream:
        """Yield the files' batches by their earliest time, with the numbers that they have in the whole import."""
        pages = sorted(
            (Position(page.earliest, self._firsts[file] + self._lowest_rank(contents, page)), file, page)
            for file, contents in enumerate(self._files)
            for page in contents.pages
        )
        for (_, file, page), rest in zip(pages, [*(page[0] for page in pages[1:]), END], strict=True):
            batch = self._files[file].typed(self._scratch.load(page.saved))
            cells = [
                with_columns(each, variable=self._series_of[file][numbers(each, "variable")]) for each in batch.cells
            ]
            ids = np.arange(len(batch)) + self._firsts[file] + page.start
            batch = self._ranked(Batch(batch.rows, cells), file, page)
            batch = batch.with_columns(source=batch["source"] + np.int32(self._starts[file]))
            yield (self._order.prepared(batch, ids), Position(rest.time)) if self._order else (batch, rest)

    @staticmethod
    def _lowest_rank(contents: Contents, page: Page) -> int:
        return contents.rows - page.start - page.rows if contents.timeline.is_newest_first else page.start

    def _ranked(self, batch: Batch, file: int, page: Page) -> Batch:
        """Add the `order` of the rows of one time: by their fine digits, then by file, then by line."""
        contents, names = self._files[file], batch.rows.column_names
        ranks: Indices = np.arange(len(batch))
        if contents.timeline.is_newest_first:
            ranks = batch["from_bottom"] if "from_bottom" in names else ranks[::-1]
        columns: dict[str, Indices] = {"order": ranks + self._firsts[file] + self._lowest_rank(contents, page)}
        if self._has_fine:
            columns["fine"] = batch["fine"] if "fine" in names else np.zeros(len(batch), np.int64)
            columns["order"] += columns["fine"] * self._firsts[-1]
        rows = batch.rows.select([name for name in names if name != "from_bottom"])
        return Batch(rows, batch.cells).with_columns(**columns)

    def _stepped(self, stream: Stream) -> Stream:
        for batch, stamps, rest in stamp_steps(stream, self._lane_of, self._node_of, self._scratch):
            if not self._order:
                self._count_moves(batch, batch["time"], stamps)
            yield batch.with_columns(time=stamps), rest

    def _count_moves(self, batch: Batch, times: Indices, stamps: Indices) -> None:
        moved = np.flatnonzero(stamps != times)
        np.add.at(self._moved, batch["source"][moved], 1)
        np.maximum.at(self._furthest_ns, batch["source"][moved], stamps[moved] - times[moved])

    def _tables(self, batch: Batch) -> dict[Series, pa.Table]:
        labels = pa.table({"time": batch["time"], "node": self._nodes.take(batch["source"]), "key": batch.keys()})
        tables = defaultdict[Series, list[pa.Table]](list)
        for cells in batch.cells:
            for variable, own in groups(cells, numbers(cells, "variable")):
                rows = (labels.drop_columns("key") if self._series[variable] == RECEIPTS else labels).take(own["row"])
                columns = {name: rows[name] for name in rows.column_names if rows[name].null_count < len(rows)}
                columns |= {name: own[name] for name in own.column_names[2:]}
                tables[self._series[variable]].append(without_spare_labels(make_writes(**columns)))
        return {series: concat_writes(parts) for series, parts in tables.items()}
