"""Telling the writes that change a value from those that only repeat it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.blockstore.ledger import Run
from retroscope.blockstore.snapshot import History
from retroscope.blockstore.writes import LABEL, VALUE_COLUMNS, column_of, concat_writes, has_value, slots_of, times_of


def has_plain_writes(history: History) -> bool:
    """Tell whether a value of this variable stands until the next write to the same node and key, which replaces it."""
    return history.columns.isdisjoint({"ttl", "change"}) and (history.is_all_keyed or not history.keys)


def without_repeats(state: pa.Table | None, writes: pa.Table, runs: Iterable[Run]) -> pa.Table:
    """Leave out each write of the value that its run wrote last to that key, and each unset of a key with no value.

    `state` holds the writes that stood before these.
    """
    both = concat_writes([writes] if state is None else [state, writes])
    slots, is_set = slots_of(both), has_value(both)
    if "float" in both.column_names:  # a NaN is NULL
        is_set &= ~pc.is_nan(both["float"]).fill_null(False).to_numpy()
    order = np.argsort(slots, kind="stable")
    follows = slots[order[1:]] == slots[order[:-1]]
    later, earlier = order[1:][follows], order[:-1][follows]
    run = _run_numbers(both, runs)
    is_kept = is_set.copy()
    is_kept[later] = np.where(
        is_set[later], ~_are_equal(both, later, earlier) | (run[later] != run[earlier]), is_set[earlier]
    )
    return writes.filter(is_kept[len(both) - len(writes) :])


def _are_equal(writes: pa.Table, these: NDArray[np.int64], those: NDArray[np.int64]) -> NDArray[np.bool_]:
    found = np.zeros(len(these), np.bool_)
    for name in set(VALUE_COLUMNS).intersection(writes.column_names):
        column = column_of(writes, name)
        if column.type == LABEL:
            column = column.indices
        elif name == "float":  # by its bits, since -0.0 prints differently from 0.0
            column = column.view(pa.int64())
        found |= pc.equal(column.take(these), column.take(those)).fill_null(False).to_numpy(zero_copy_only=False)
    return found


def _run_numbers(writes: pa.Table, runs: Iterable[Run]) -> NDArray[np.int64]:
    """Return a number for each write. Two writes of a node have the same one unless a run began between them."""
    nodes, times = column_of(writes, "node"), times_of(writes)
    starts: dict[str, list[int]] = {}
    for run in runs:
        if times[0] < run.started <= times[-1]:
            starts.setdefault(run.node, []).append(run.started)
    numbers, indices = np.zeros(len(writes), np.int64), nodes.indices.to_numpy()
    for index, node in enumerate(nodes.dictionary.to_pylist()):
        if node in starts:
            own = indices == index
            numbers[own] = np.searchsorted(sorted(starts[node]), times[own], "right")
    return numbers
