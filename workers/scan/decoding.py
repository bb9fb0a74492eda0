"""One variable's table of writes to a batch of codes."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from retroscope.blockstore.values import values_of
from retroscope.blockstore.writes import column_of, times_of
from retroscope.rql.physical import Input, Kind
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import MISSING, NO_KEY, WHOLE_ZERO, Array, Batch, constant
from retroscope.workers.scan.changes import mark_changes
from retroscope.workers.scan.labels import Labels

_COLUMNS = {Kind.BOOL: "bool", Kind.INT: "int", Kind.FLOAT: "float", Kind.TEXT: "text"}


def decode(table: pa.Table, read: Input, node_numbers: dict[str, int], texts: Labels, keys: Labels) -> Batch:
    """The writes of nodes that have no number are left out."""
    nodes = column_of(table, "node")
    numbers = np.array([node_numbers.get(name, -1) for name in nodes.dictionary.to_pylist()], np.int32)
    node = _renumbered(nodes.indices.to_numpy(), numbers)
    if numbers.min() < 0:
        table, node = table.filter(node >= 0), node[node >= 0]
    key = (
        _numbered(table, "key", keys, np.int32(NO_KEY)) if "key" in table.column_names else constant(NO_KEY, len(table))
    )
    objects = None
    if read.kind is Kind.OBJECT:
        objects = np.fromiter(mark_changes(table, values_of(table)), object, len(table))
        code = np.where(np.equal(objects, np.array(None)), MISSING, 0)
    elif read.kind is Kind.NUMBER:
        whole = _codes(table, "int", texts)
        code = np.where(whole == MISSING, _codes(table, "float", texts), whole + WHOLE_ZERO)
    else:
        code = _codes(table, _COLUMNS.get(read.kind, ""), texts)
    return Batch(times_of(table), node, key, constant(read.number, len(table)), code, objects)


def _codes(table: pa.Table, name: str, texts: Labels) -> Array:
    if name not in table.column_names:
        return np.full(len(table), MISSING)
    if name == "text":
        return _numbered(table, name, texts, np.int64(MISSING))
    column = column_of(table, name)
    if name == "float":
        floats = column.to_numpy(zero_copy_only=False) + 0.0  # the bits of -0.0 are those of MISSING
        return np.where(np.isnan(floats), MISSING, floats.view(np.int64))
    integers = column.cast(pa.int64()) if name == "bool" else column
    codes: Array = (integers.fill_null(MISSING) if column.null_count else integers).to_numpy()
    return codes


def _numbered(table: pa.Table, name: str, labels: Labels, null: np.integer) -> Array:
    column = column_of(table, name)
    if len(column) < len(column.dictionary):
        column = column.dictionary_decode().dictionary_encode()
    indices = column.indices.fill_null(len(column.dictionary)) if column.null_count else column.indices
    return _renumbered(indices.to_numpy(), np.append(labels.numbers(column.dictionary), null))


def _renumbered(indices: Array, numbers: Array) -> Array:
    out = np.empty(len(indices), numbers.dtype)
    _look_up(0, len(indices), indices, numbers, out)  # NumPy would first copy the indices to 64 bits
    return out


@Loop
def _look_up(begin: int, end: int, indices: Array, numbers: Array, out: Array) -> None:
    for at in range(begin, end):
        out[at] = numbers[indices[at]]
