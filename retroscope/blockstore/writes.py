"""The writes of one variable as an Arrow table: the form in which they enter and leave the store.

A table has `time` and `node`, and those other columns of `SCHEMA` that it needs. A write holds its value in the one
value column that suits it, and an unset in none.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retrolog.values import pack

EARLIEST = -(2**63) + 1
FOREVER = 2**63 - 1

LABEL = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [
        pa.field("time", pa.int64(), nullable=False),
        pa.field("node", LABEL, nullable=False),
        ("key", LABEL),
        ("change", pa.int8()),
        ("bool", pa.bool_()),
        ("int", pa.int64()),
        ("float", pa.float64()),
        ("text", LABEL),
        ("packed", pa.binary()),
        ("ttl", pa.int64()),  # in nanoseconds; an unset has one only if it is the expiry of a write that had
        ("run", LABEL),  # only where the node may have had another run at the time
    ]
)
VALUE_COLUMNS = ("bool", "int", "float", "text", "packed")
_COLUMN_OF_TYPE: dict[type, str] = {bool: "bool", int: "int", float: "float", str: "text"}


class Change(enum.IntEnum):
    """A write that changes a set by the one member in its value column. Other writes have a null `change`."""

    ADD = 1
    REMOVE = 2


class Series(NamedTuple):
    log: str | None
    variable: str


# Message edges, in no log: `time` and `node` are the receipt's, `int` is the send's stamp, `text` the sender's run id.
RECEIPTS = Series(None, "receipts")


def make_writes(**columns: Any) -> pa.Table:
    """Build a table from columns named as in `SCHEMA`: Arrow arrays, NumPy arrays or lists."""
    fields = [field for field in SCHEMA if field.name in columns]
    arrays = [_as_type(columns[field.name], field.type) for field in fields]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _as_type(column: Any, wanted: pa.DataType) -> Any:
    return column.cast(wanted) if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column, wanted)


def value_columns(values: Sequence[Any]) -> dict[str, Sequence[Any]]:
    """Sort values into the columns that `make_writes` takes. None unsets."""
    names = {kind: _COLUMN_OF_TYPE.get(kind, "packed") for kind in set(map(type, values)) - {type(None)}}
    columns: dict[str, Sequence[Any]] = {
        name: [value if names.get(type(value)) == name else None for value in values] for name in set(names.values())
    }
    if "packed" in columns:
        columns["packed"] = [None if value is None else pack(value) for value in columns["packed"]]
    return columns


def column_of(writes: pa.Table, name: str) -> pa.Array:
    column = writes[name]
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which would copy even one


def without_unused_labels(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Unlike decoding and encoding it again, this copies no text for each row."""
    used = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))


def with_labels(writes: pa.Table, name: str, labels: Sequence[str]) -> pa.Table:
    """Keep the writes that have one of these nodes or keys, or have none."""
    if name not in writes.column_names:
        return writes
    column = column_of(writes, name)
    wanted = pc.is_in(column.dictionary, pa.array(labels, pa.string())).to_numpy(zero_copy_only=False)
    return writes.filter(np.append(wanted, True)[column.indices.fill_null(-1).to_numpy()])


def slots_of(writes: pa.Table, names: Sequence[str] = ("node", "key")) -> NDArray[np.int64]:
    """Return a number for each write, which is the same for those that agree in these columns."""
    slots = np.zeros(len(writes), np.int64)
    for name in (name for name in names if name in writes.column_names):
        column = column_of(writes, name)
        slots = slots * (len(column.dictionary) + 1) + column.indices.fill_null(-1).to_numpy() + 1
    return slots


def last_places(slots: NDArray[Any]) -> NDArray[np.int64]:
    """Return, in ascending order, where each distinct number stands last."""
    slots = slots.astype(np.int64, copy=False)
    count = int(slots.max(initial=0)) + 1
    if count > 4 * len(slots):
        distinct, slots = np.unique(slots, return_inverse=True)
        count = len(distinct)
    last = np.full(count, -1)
    np.maximum.at(last, slots, np.arange(len(slots)))
    return np.sort(last[last >= 0])


def has_value(writes: pa.Table) -> NDArray[np.bool_]:
    """Tell which writes are not unsets."""
    found = np.zeros(len(writes), np.bool_)
    for name in {"change", *VALUE_COLUMNS}.intersection(writes.column_names):
        found |= writes[name].is_valid().to_numpy()
    return found


def times_of(writes: pa.Table) -> NDArray[np.int64]:
    times: NDArray[np.int64] = writes["time"].to_numpy()
    return times


def concat_writes(tables: Sequence[pa.Table]) -> pa.Table:
    """Join tables end to end into one whose columns are single arrays."""
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables, promote_options="default").combine_chunks()


def merge_writes(tables: Sequence[pa.Table]) -> pa.Table:
    """Join tables in order of time, with each distinct write once.

    Writes at one time are ordered by their content, so that neither arrival order nor a replay changes the result.
    """
    writes = concat_writes(tables).combine_chunks()
    times = times_of(writes)
    if (times[1:] > times[:-1]).all():
        return writes
    order = np.argsort(times, kind="stable")
    same = np.diff(times[order]) == 0
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    if len(tied):
        content = pa.table({name: _comparable(writes[name].take(order[tied])) for name in _in_schema_order(writes)})
        ranks = pc.sort_indices(content, [(name, "ascending") for name in content.column_names])
        order[tied] = order[tied][ranks.to_numpy()]
        order = np.delete(order, tied[1:][_repeats(content.take(ranks))])
    return writes.take(order)


def _in_schema_order(writes: pa.Table) -> list[str]:
    return [name for name in SCHEMA.names if name in writes.column_names]


def _comparable(column: pa.ChunkedArray) -> pa.Array:
    array = column.combine_chunks()
    if array.type == LABEL:  # as ranks, since one long text may be that of many rows
        array = without_unused_labels(array)
        return pc.rank(array.dictionary, tiebreaker="dense").take(array.indices)
    # As bits, a NaN equals its own copy.
    return array.view(pa.int64()) if array.type == pa.float64() else array


def _repeats(rows: pa.Table) -> NDArray[np.bool_]:
    """Tell, for each row but the first, whether it equals the row before it."""
    repeats = np.ones(len(rows) - 1, np.bool_)
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        this, before = column[1:], column[:-1]
        # Of two ingests that store a write, one may know that it needs its run's id and the other not.
        are_null = this.is_null() if name == "run" else pc.and_(this.is_null(), before.is_null())
        repeats &= pc.coalesce(pc.equal(this, before), are_null).to_numpy()
    return repeats
