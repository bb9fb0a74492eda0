"""The rows of one file in columns, whatever its format was: a time, a node and a key each, and the cells written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retrolog.values import MAX_VALUE_BYTES
from retroscope.blockstore.writes import LABEL, make_writes, value_columns
from retroscope.ingest.formats.errors import BadCell, BadFile, located, refuse, show
from retroscope.ingest.formats.fields import Fields, ImportOptions
from retroscope.ingest.formats.times import TimeReader

Indices = NDArray[np.integer[Any]]
TOO_BIG = "does not fit a 64-bit integer, and is never rounded. Store it as text, or choose other fields with --var"


class Cells(NamedTuple):
    """What one batch writes to one variable. `values` holds value columns of `blockstore.writes.SCHEMA`."""

    rows: Indices  # ascending, counted from `start`
    values: Mapping[str, pa.Array]
    start: int = 0


@dataclass
class Rows:
    times: NDArray[np.int64]
    nodes: pa.DictionaryArray
    keys: pa.DictionaryArray | None  # null for a row without a key
    variables: dict[str, list[Cells]]
    notes: list[str]


class RowCollector:
    """Gathers a file's batches into `Rows`, and refuses what no format allows."""

    def __init__(self, options: ImportOptions) -> None:
        self.fields = Fields(options)
        self._time_reader = TimeReader(options.time_unit)
        self._times: list[NDArray[np.int64]] = []
        self._nodes: list[pa.Array] = []
        self._keys: list[pa.Array] = []
        self._variables: dict[str, list[Cells]] = {}
        self._count = 0
        self._skipped = 0
        self._first_skipped = 0

    def add(self, places: Indices, roles: Mapping[str, pa.Array], written: Mapping[str, Cells]) -> Indices:
        """Take a batch, and return the places of the rows that were kept. `roles` has its time, node and key."""
        time, node, key = (roles.get(role, pa.nulls(len(places), pa.string())) for role in ("time", "node", "key"))
        if time.null_count or node.null_count:
            kept = self._placed_rows(places, time, node, written)
            places, time, node, key = places[kept], time.filter(kept), node.filter(kept), key.filter(kept)
            renumbered = np.cumsum(kept, dtype=np.int32) - 1
            written = {name: cells._replace(rows=renumbered[cells.rows]) for name, cells in written.items()}
        if len(places):
            with located(places, self.fields.roles["time"]):
                self._times.append(self._time_reader.read(time))
            self._nodes.append(node.cast(LABEL))
            self._keys.append(key.cast(LABEL))
            for name, cells in written.items():
                if "text" in cells.values:
                    with located(places[cells.rows], self.fields.chosen.get(name, name)):
                        _refuse_long(cells.values["text"])
                if len(cells.rows):
                    self._variables.setdefault(name, []).append(cells._replace(start=self._count))
            self._count += len(places)
        return places

    def _placed_rows(
        self, places: Indices, time: pa.Array, node: pa.Array, written: Mapping[str, Cells]
    ) -> NDArray[np.bool_]:
        """Mark the rows that have a time and a node. The others may be left out only if they write nothing."""
        placed: NDArray[np.bool_] = valid(time) & valid(node)
        lost = [int(at) for cells in written.values() for at in cells.rows[~placed[cells.rows]][:1]]
        if lost:
            row = min(lost)
            role = "node" if time[row].is_valid else "time"
            field = f" in {show(self.fields.roles[role])}" if role in self.fields.roles else ""
            advice = f"Fill it in, remove the row, or name another field with --{role}"
            raise BadFile(f"the row has no {role}{field}. {advice}", int(places[row]))
        self._first_skipped = self._first_skipped or int(places[~placed][0])
        self._skipped += int((~placed).sum())
        return placed

    def finish(self, place_word: str) -> Rows:
        if not self._count + self._skipped:
            raise BadFile("the file has no rows. Check that it was written in full")
        if not self._variables:
            raise BadFile("no row writes a variable. Each needs a value in a field beside its time, node and key")
        notes = self._time_reader.notes()
        if self._skipped:
            notes.append(
                f"rows that write nothing and lack a time or a node were skipped: {self._skipped:,}, "
                f"the first at {place_word} {self._first_skipped}"
            )
        if empty := [show(name) for name in self.fields.variables() if name not in self._variables]:
            notes.append(f"no row has a value for {', '.join(empty)}")
        keyed = any(keys.null_count < len(keys) for keys in self._keys)
        keys = join_labels(self._keys) if keyed else None
        return Rows(np.concatenate(self._times), join_labels(self._nodes), keys, self._variables, notes)


def _refuse_long(texts: pa.Array) -> None:
    if texts.nbytes > MAX_VALUE_BYTES:
        problem = f"is longer than {MAX_VALUE_BYTES:,} bytes. Shorten it, or choose other fields with --var"
        is_label = texts.type == LABEL
        lengths = pc.binary_length(texts.dictionary).take(texts.indices) if is_label else pc.binary_length(texts)
        refuse(pc.greater(lengths, MAX_VALUE_BYTES), texts, problem)


def valid(column: pa.Array) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = column.is_valid().to_numpy(zero_copy_only=False)
    return mask


def join_labels(parts: Sequence[pa.Array]) -> pa.DictionaryArray:
    """Join dictionary arrays into one, in which equal names have equal codes."""
    return parts[0] if len(parts) == 1 else pa.concat_arrays(pa.chunked_array(parts).unify_dictionaries().chunks)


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
