"""Rows as Arrow record batches, with a schema that is known before the first row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from retroscope.rql.catalog import Type
from retroscope.rql.columns import Column
from retroscope.workers.json import encode
from retroscope.workers.rows import ABSENT, Cells, Entries, values_in

_TIME = pa.timestamp("ns", "UTC")
_MAP_DEPTH = {"nodes": 1, "keys": 2, "witness": 2}
_NATIVE = {Type.BOOL: pa.bool_(), Type.INT: pa.int64(), Type.FLOAT: pa.float64(), Type.TEXT: pa.string()}


def arrow_schema(columns: Sequence[Column]) -> pa.Schema:
    """A variable is a map from node to value. Values that no one Arrow type holds exactly are JSON text."""
    return pa.schema(_field(column) for column in columns)


def to_batch(cells: Sequence[Cells], columns: Sequence[Column]) -> pa.RecordBatch:
    schema = arrow_schema(columns)
    return pa.record_batch(list(map(_array, cells, columns, schema.types)), schema=schema)


def _array(cells: Cells, column: Column, wanted: pa.DataType) -> pa.Array:
    is_exact = _exact_type(column) is not None
    if is_exact and not isinstance(cells, list):
        return _cast(cells, wanted)
    values = [None if value is ABSENT else value for value in values_in(cells)]
    if column.form == "time":
        return pa.array(values, pa.string()).cast(wanted)
    if column.form == "witness":
        return _cast(pa.array(values, pa.map_(pa.string(), pa.map_(pa.string(), pa.string()))), wanted)
    return pa.array(
        values if is_exact else [_as_json(value, _MAP_DEPTH.get(column.form, 0)) for value in values], wanted
    )


def _cast(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    if not isinstance(array, pa.MapArray):
        return array.cast(wanted)
    offsets, keys, items = Entries.of(array)
    return pa.MapArray.from_arrays(offsets, keys.cast(pa.string()), _cast(items, wanted.item_type))


def _field(column: Column) -> pa.Field:
    exact = _exact_type(column)
    arrow_type = pa.string() if exact is None else exact
    for _ in range(_MAP_DEPTH.get(column.form, 0)):
        arrow_type = pa.map_(pa.string(), arrow_type)
    return pa.field(column.name, arrow_type, metadata={"encoding": "json"} if exact is None else None)


def _exact_type(column: Column) -> pa.DataType | None:
    if column.form in ("time", "witness"):
        return _TIME
    if column.form == "duration":
        return pa.float64() if column.types == Type.FLOAT else pa.int64()
    if column.types == Type.INT | Type.FLOAT and column.magnitude <= 2**53:
        return pa.float64()
    if column.types == Type.INT and column.form == "value" and column.magnitude >= 2**63:
        return None  # stored integers fit in 64 bits, but a sum or a difference may not
    return _NATIVE.get(column.types)


def _as_json(value: Any, depth: int) -> Any:
    if value is None:
        return None
    return {name: _as_json(item, depth - 1) for name, item in value.items()} if depth else encode(value).decode()
