"""The columns and receipts of frames, as the store's tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retrolog.frame import Column, Frame
from retroscope.blockstore.writes import Change, concat_writes, make_writes

_CHANGES = {"add": Change.ADD, "remove": Change.REMOVE}
_NUMBERS = {"bool": "?", "int": "<i8", "float": "<f8"}


def writes_table(columns: Sequence[tuple[Frame, Column]], tagged: set[str]) -> pa.Table:
    alike: defaultdict[tuple[str, str | None], list[tuple[Frame, Column]]] = defaultdict(list)
    for frame, column in columns:
        alike[column.kind, column.change].append((frame, column))
    return concat_writes([_table_of_one_kind(group, tagged) for group in alike.values()])


def _table_of_one_kind(group: Sequence[tuple[Frame, Column]], tagged: set[str]) -> pa.Table:
    columns = [column for _, column in group]
    kind, change = columns[0].kind, columns[0].change
    counts = [len(column.times) // 8 for column in columns]
    arrays: dict[str, Any] = {
        "time": _numbers([column.times for column in columns], "<i8"),
        "node": _repeated([frame.node for frame, _ in group], counts),
    }
    if tagged and any(frame.run in tagged for frame, _ in group):
        runs = pa.array([frame.run if frame.run in tagged else None for frame, _ in group], pa.string())
        arrays["run"] = runs.dictionary_encode().take(np.repeat(np.arange(len(group)), counts))
    if any(column.ttl_ns for column in columns):
        ttls = np.repeat([column.ttl_ns for column in columns], counts)
        arrays["ttl"] = pa.array(ttls, mask=ttls == 0)
    if any(column.keys for column in columns):
        keys = (column.keys or repeat(None, count) for column, count in zip(columns, counts, strict=True))
        arrays["key"] = list(chain.from_iterable(keys))
    if change:
        arrays["change"] = np.full(sum(counts), _CHANGES[change], np.int8)
    if kind in _NUMBERS:
        arrays[kind] = _numbers([column.numbers for column in columns], _NUMBERS[kind])
    elif kind == "text":
        arrays[kind] = list(chain.from_iterable(column.texts for column in columns))
    elif kind == "packed":
        arrays[kind] = list(chain.from_iterable(column.packed for column in columns))
    return make_writes(**arrays)


def receipts_table(frames: Sequence[Frame]) -> pa.Table:
    group = [frame.receipts for frame in frames if frame.receipts]
    return make_writes(
        time=_numbers([receipts.times for receipts in group], "<i8"),
        node=_repeated([frame.node for frame in frames], [len(receipts.senders) for receipts in group]),
        int=_numbers([receipts.sent for receipts in group], "<i8"),
        text=list(chain.from_iterable(receipts.senders for receipts in group)),
    )


def _numbers(chunks: Sequence[bytes], dtype: str) -> NDArray[Any]:
    return np.frombuffer(b"".join(chunks), dtype)


def _repeated(labels: Sequence[str], counts: Sequence[int]) -> pa.DictionaryArray:
    once = pa.array(labels, pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(np.repeat(once.indices.to_numpy(), counts), once.dictionary)
