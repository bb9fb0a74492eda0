"""The rows of one file, whatever its format: a time, a node and a key each, and the cells written."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retrolog.values import MAX_VALUE_BYTES
from retroscope.blockstore.writes import EARLIEST, LABEL, SCHEMA, make_writes, value_columns, without_unused_labels
from retroscope.ingest.formats.batch import CELL_BYTES, ROW_BYTES, Batch, Indices, Times, lengths
from retroscope.ingest.formats.errors import BadCell, BadFile, located, refuse, show
from retroscope.ingest.formats.fields import Fields, ImportOptions
from retroscope.ingest.formats.links import Links
from retroscope.ingest.formats.scratch import Saved, Scratch
from retroscope.ingest.formats.times import TimeReader

MAX_RUNS = 500_000  # each is an entry in the ledger, which every reader of the store holds
TOO_BIG = "does not fit a 64-bit integer, and is never rounded. Store it as text, or choose other fields with --var"


class Cells(NamedTuple):
    """What one batch writes to one variable. `values` holds value columns of `blockstore.writes.SCHEMA`."""

    rows: Indices  # ascending
    values: Mapping[str, pa.Array]


class Page(NamedTuple):
    """A batch that was saved as it was read. It has no `order`, and its numbers count within the file."""

    earliest: int
    start: int  # how many rows of the file come before it
    saved: Saved


@dataclass
class Contents:
    """What a file was found to hold."""

    pages: list[Page]
    rows: int
    events: int
    earliest: int
    latest: int
    nodes: list[str]  # by a row's `source`
    variables: list[str]  # by a cell's `variable`
    notes: list[str]
    links: Links
    absent: Mapping[str, str]  # as in `Fields`
    has_times: bool
    typed: Callable[[Batch], Batch] = lambda batch: batch  # gives cells the types that only the whole file tells


class ReadFile(NamedTuple):
    name: str  # for messages
    place_word: str  # "line" or "row"
    log: str
    digest: str
    contents: Contents
    family: str = ""  # the same for the rotated parts of one file


class RowCollector:
    """Saves a file's batches, and refuses what no format allows. Earlier files' nodes and links count too."""

    def __init__(self, options: ImportOptions, scratch: Scratch, earlier_runs: int, earlier_links: int) -> None:
        self.options = options
        self.fields = Fields(options)
        self._scratch = scratch
        self._earlier_runs = earlier_runs
        self._links = Links(earlier_links)
        self._has_times = True
        self._time_reader = TimeReader(options.time_unit)
        self._pages: list[Page] = []
        self._nodes: dict[str, int] = {}
        self._variables: dict[str, int] = {}
        self._latest = EARLIEST
        self._count = self._events = self._skipped = self._first_skipped = 0

    def add(
        self,
        places: Indices,
        roles: Mapping[str, pa.Array],
        written: Mapping[str, Cells],
        links: Mapping[str, Sequence[Any]],
    ) -> tuple[Indices, Sequence[pa.Table]]:
        """Take rows, and return the places and `cells` of those kept.

        `roles` has their time, node and key, and `links` Python values for the fields that tell their order.
        """
        time, node, key = (roles.get(role, pa.nulls(len(places), pa.string())) for role in ("time", "node", "key"))
        if self.options.node_name is not None:
            node = pa.repeat(self.options.node_name, len(places))
        linked = {role: np.array([cell is not None for cell in cells], np.bool_) for role, cells in links.items()}
        given = {"time": valid(time), "node": valid(node)} | linked
        needed = {role: given[role] for role in self.fields.needed()}
        if not (kept := np.logical_and.reduce(list(needed.values()))).all():
            active = [*(cells.rows for cells in written.values()), *map(np.flatnonzero, linked.values())]
            self._skip(places, kept, needed, active)
            places, time, node, key = places[kept], time.filter(kept), node.filter(kept), key.filter(kept)
            renumbered = np.cumsum(kept, dtype=np.int32) - 1
            written = {name: cells._replace(rows=renumbered[cells.rows]) for name, cells in written.items()}
            links = {role: list(itertools.compress(cells, kept)) for role, cells in links.items()}
        if not len(places):
            return places, ()
        times = self._times(time, places)
        sizes = np.full(len(places), ROW_BYTES)
        rows = {"time": times, "source": self._sources(node.cast(LABEL), places)}
        if key.null_count < len(key):
            rows["key"] = key.cast(LABEL)
            sizes += lengths(key)
        cells = self._cells(written, places, sizes)
        if links:
            self._links.add(self._count, places, (times, rows["source"], node), links, self.fields.links)
        saved = self._scratch.save(Batch(pa.table(rows | {"size": sizes}), cells))
        self._pages.append(Page(int(times.min()), self._count, saved))
        self._latest = max(self._latest, int(times.max()))
        self._count += len(places)
        self._events += sum(map(len, cells))
        return places, cells

    def _times(self, cells: pa.Array, places: Indices) -> Times:
        if "time" not in self.fields.roles:
            self._has_times = False
            return np.ones(len(places), np.int64)
        field = self.fields.roles["time"]
        if not self._has_times:
            raise BadFile(
                f"the row has a time in {show(field)}, but earlier rows have none. Give all or none a time",
                int(places[0]),
            )
        with located(places, field):
            return self._time_reader.read(cells)

    def _sources(self, nodes: pa.DictionaryArray, places: Indices) -> Indices:
        nodes = without_unused_labels(nodes)
        known, room = self._nodes, MAX_RUNS - self._earlier_runs
        codes = np.array([known.setdefault(name, len(known)) for name in nodes.dictionary.to_pylist()], np.int32)
        sources: Indices = codes[nodes.indices.to_numpy()]
        if len(known) > room:
            raise BadFile(
                f"the import has more than {MAX_RUNS:,} nodes, counted once in each file. Import fewer files at a "
                "time, or make what varies a key with --key",
                int(places[np.argmax(sources >= room)]),
            )
        return sources

    def _cells(self, written: Mapping[str, Cells], places: Indices, sizes: Indices) -> list[pa.Table]:
        """Lay the writes out as in a `Batch`, and add their bytes to `sizes`."""
        alike = defaultdict[frozenset[str], dict[str, Cells]](dict)
        for name, cells in written.items():
            if len(cells.rows):
                self._variables.setdefault(name, len(self._variables))
                alike[frozenset(cells.values)][name] = cells
        tables = []
        for kinds, parts in alike.items():
            rows = np.concatenate([cells.rows for cells in parts.values()], dtype=np.int32)
            codes = np.array([self._variables[name] for name in parts], np.int32)
            values = {
                kind: _joined([cells.values[kind] for cells in parts.values()])
                for kind in SCHEMA.names
                if kind in kinds
            }
            cell_sizes = np.full(len(rows), CELL_BYTES)
            for kind in kinds & {"text", "packed"}:
                cell_sizes += (value_sizes := lengths(values[kind]))
                if kind == "text" and value_sizes.max() > MAX_VALUE_BYTES:
                    self._refuse_long(parts, places)
            np.add.at(sizes, rows, cell_sizes)
            variables = np.repeat(codes, [len(cells.rows) for cells in parts.values()])
            tables.append(pa.table({"row": rows, "variable": variables} | values))
        return tables

    def _refuse_long(self, written: Mapping[str, Cells], places: Indices) -> None:
        problem = f"is longer than {MAX_VALUE_BYTES:,} bytes. Shorten it, or choose other fields with --var"
        for name, (rows, values) in written.items():
            with located(places[rows], self.fields.chosen.get(name, name)):
                refuse(pa.array(lengths(values["text"]) > MAX_VALUE_BYTES), values["text"], problem)

    def _skip(
        self, places: Indices, kept: NDArray[np.bool_], needed: Mapping[str, NDArray[np.bool_]], active: list[Indices]
    ) -> None:
        """Count the rows that lack what all need. They may be left out only if none is `active`, as one that writes."""
        if lost := [int(at) for rows in active for at in rows[~kept[rows]][:1]]:
            row = min(lost)
            role = next(role for role, has in needed.items() if not has[row])
            field = f" in {show(self.fields.roles[role])}" if role in self.fields.roles else ""
            advice = f"Fill it in, remove the row, or name another field with --{role}"
            raise BadFile(f"the row has no {role}{field}. {advice}", int(places[row]))
        self._first_skipped = self._first_skipped or int(places[~kept][0])
        self._skipped += int((~kept).sum())

    def finish(self, place_word: str) -> Contents:
        if not self._count + self._skipped:
            raise BadFile("the file has no rows. Check that it was written in full")
        if not (self._variables or (self._count and self.fields.links)):
            raise BadFile("no row writes a variable. Each needs a value in a field beside its time, node and key")
        notes = self._time_reader.notes()
        if self._skipped:
            needed = " or a ".join(self.fields.needed())
            notes.append(
                f"rows that write nothing and lack a {needed} were skipped: {self._skipped:,}, "
                f"the first at {place_word} {self._first_skipped}"
            )
        if empty := [show(name) for name in self.fields.variables() if name not in self._variables]:
            notes.append(f"no row has a value for {', '.join(empty)}")
        notes += (f"the file has no field {show(self.fields.links[role])}" for role in self.fields.absent)
        if not self._has_times:
            notes.append("the rows have no time, so each is stamped with its Lamport time, in ns since 1970")
        links = self._links, self.fields.absent, self._has_times
        extent = self._count, self._events, min(page.earliest for page in self._pages), self._latest
        return Contents(self._pages, *extent, list(self._nodes), list(self._variables), notes, *links)


def _joined(values: Sequence[pa.Array]) -> pa.Array:
    joined = values[0] if len(values) == 1 else pa.chunked_array(values).unify_dictionaries().combine_chunks()
    return joined.cast(LABEL) if joined.type == pa.string() else joined


def valid(column: pa.Array) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = column.is_valid().to_numpy(zero_copy_only=False)
    return mask


def python_values(values: Sequence[Any]) -> dict[str, pa.Array]:
    """Turn Python values into value columns, or raise `BadCell` for the first that cannot be stored. None unsets."""
    try:
        columns = make_writes(**value_columns(values))
    except (ValueError, OverflowError) as error:
        if len(values) == 1:
            advice = f"cannot be stored: {error}. Change it, or choose other fields with --var"
            raise BadCell(f"{show(values[0])} {TOO_BIG if type(values[0]) is int else advice}", 0) from None
        for index, value in enumerate(values):
            try:
                python_values([value])
            except BadCell as fault:
                raise BadCell(str(fault), index) from None
        raise
    return {name: columns[name].combine_chunks() for name in columns.column_names}
