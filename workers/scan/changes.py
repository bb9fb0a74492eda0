"""Turning the writes that add or remove one member into whole sets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from retroscope.blockstore.values import Standing
from retroscope.workers.scan.batch import Batch

_MEMBERS_IN_BATCH = 1 << 20


class _Edit(NamedTuple):
    change: int
    member: Any


def mark_changes(table: pa.Table, values: list[Any]) -> list[Any]:
    if "change" not in table.column_names:
        return values
    changes = zip(table["change"].to_pylist(), values, strict=True)
    return [value if change is None else _Edit(change, value) for change, value in changes]


class Changes:
    def __init__(self) -> None:
        self._standing = Standing()

    def resolve(self, batch: Batch) -> Iterator[Batch]:
        """Replace the edits in place. Each makes a new set, so large sets come out in short batches."""
        objects, standing = batch.objects, self._standing
        if objects is None:
            yield batch
            return
        values = objects.tolist()
        slots = zip(batch.variable.tolist(), batch.node.tolist(), batch.key.tolist(), strict=True)
        if _Edit not in set(map(type, values)):
            for slot, value in dict(zip(slots, values, strict=True)).items():
                self._put(slot, value)
            yield batch
            return
        start = members = 0
        for at, (slot, value) in enumerate(zip(slots, values, strict=True)):
            if members > _MEMBERS_IN_BATCH and batch.time[at] != batch.time[at - 1]:
                yield batch[start:at]
                objects[start:at] = None
                start, members = at, 0
            if type(value) is _Edit:
                standing.apply(slot, *value)
                objects[at] = standing[slot]
                members += len(objects[at])
            else:
                self._put(slot, value)
        yield batch[start:]
        objects[start:] = None

    def _put(self, slot: tuple[int, int, int], value: Any) -> None:
        if value is None:
            self._standing.values.pop(slot, None)
        else:
            self._standing.values[slot] = value
