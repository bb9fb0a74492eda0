"""Stored values as immutable Python objects whose `==` and `hash` are the ones that queries need.

A set is a frozenset, a list a tuple, and a record a `Record`. A NaN is None.
"""

from __future__ import annotations

from typing import Any

import msgspec
import pyarrow as pa

from retrolog.values import SET_EXT, pack, pack_set
from retroscope.blockstore.writes import VALUE_COLUMNS, Change, column_of


class Bool:
    """Stands in for `bool`, which Python holds equal to 0 and 1, inside collections too."""

    __slots__ = ()


TRUE, FALSE = Bool(), Bool()


class Record(dict[str, Any]):
    __slots__ = ()

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def freeze(value: Any) -> Any:
    kind = type(value)
    if kind is bool:
        return TRUE if value else FALSE
    if kind is list:
        return tuple(map(freeze, value))
    if kind is dict:
        return Record(zip(value, map(freeze, value.values()), strict=True))
    return None if kind is float and value != value else value


def _decode_set(code: int, data: memoryview) -> frozenset[Any]:
    if code != SET_EXT:
        raise ValueError(f"a stored value has the unknown extension type {code}")
    return frozenset(map(freeze, _DECODER.decode(data))) - {None}


_DECODER = msgspec.msgpack.Decoder(ext_hook=_decode_set)


def storable(value: Any) -> Any:
    """Undo `freeze`, for `blockstore.writes.value_columns`."""
    kind = type(value)
    if kind is Bool:
        return value is TRUE
    if kind is tuple:
        return list(map(storable, value))
    if kind is Record:
        return dict(zip(value, map(storable, value.values()), strict=True))
    return pack_set([pack(storable(member)) for member in value]) if kind is frozenset else value


def values_of(writes: pa.Table) -> list[Any]:
    """Return each write's value, or for a change its member."""
    values: list[Any] | None = None
    for name in VALUE_COLUMNS:
        if name in writes.column_names:
            column = _frozen_column(name, column_of(writes, name))
            values = column if values is None else [a if b is None else b for a, b in zip(values, column, strict=True)]
    return [None] * len(writes) if values is None else values


def labels_of(writes: pa.Table, name: str) -> list[Any]:
    return _expand(column_of(writes, name)) if name in writes.column_names else [None] * len(writes)


def changes_of(writes: pa.Table) -> list[int | None]:
    changes: list[int | None] = (
        writes["change"].to_pylist() if "change" in writes.column_names else [None] * len(writes)
    )
    return changes


def as_set(value: Any) -> frozenset[Any]:
    """Return the set that a change applies to when a variable holds `value`."""
    if type(value) is tuple:
        return frozenset(value) - {None}
    return value if type(value) is frozenset else frozenset()


class Standing:
    """The value that stands in each of some slots, as writes that may add or remove a member are applied to them.

    A set that is being changed is kept mutable, so a change costs the same however large the set is.
    """

    def __init__(self) -> None:
        self.values: dict[Any, Any] = {}  # by slot

    def apply(self, slot: Any, change: int | None, value: Any) -> None:
        before = self.values.get(slot)
        if change is not None:
            members = before if type(before) is set else set(as_set(before))
            if value is not None:
                (members.add if change == Change.ADD else members.discard)(value)
            value = members
        self.values[slot] = value

    def __getitem__(self, slot: Any) -> Any:
        value = self.values[slot]
        return frozenset(value) if type(value) is set else value


def _frozen_column(name: str, column: pa.Array) -> list[Any]:
    if name == "text":
        return _expand(column)
    if name == "packed":
        distinct = column.dictionary_encode()
        return _expand(distinct, [freeze(_DECODER.decode(data)) for data in distinct.dictionary.to_pylist()])
    plain: list[Any] = column.to_pylist() if column.null_count else column.to_numpy(zero_copy_only=False).tolist()
    return plain if name == "int" else list(map(freeze, plain))


def _expand(column: pa.DictionaryArray, distinct: list[Any] | None = None) -> list[Any]:
    if distinct is None:
        if len(column) < len(column.dictionary):
            column = column.dictionary_decode().dictionary_encode()
        distinct = column.dictionary.to_pylist()
    return list(map([*distinct, None].__getitem__, column.indices.fill_null(-1).to_numpy().tolist()))
