"""What is kept of the history before a cut-off: the state at it, and the runs that still matter."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.lives import births_of, edges_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.states import Births, state_before
from retroscope.blockstore.values import labels_of, storable, values_of
from retroscope.blockstore.writes import (
    VALUE_COLUMNS,
    Change,
    Series,
    column_of,
    make_writes,
    merge_writes,
    times_of,
    value_columns,
)


def kept_state(reader: Reader, cutoff: int) -> dict[Series, pa.Table]:
    histories, ledger = reader.snapshot.histories, reader.snapshot.ledger
    births = births_of(edges_of(ledger, {run.node for run in ledger.runs.values()}, now=None))
    found = {series: state_before(reader, series, cutoff) for series in histories if series.log is not None}
    states = {series: state for series, state in found.items() if state is not None}
    in_use = _keys_in_use(list(states.values()))
    kept = {}
    for series, state in states.items():
        kept[series] = _without_finished_keys(state, in_use)
        if "change" in histories[series].columns:
            kept[series] = _parted_by_life(kept[series], state_before(reader, series, cutoff, births=births), births)
    return kept


def forgetting(ledger: Ledger, horizon: int) -> Ledger:
    # A restart ends the gap that an earlier run left, so a node with a flawed run keeps all its runs.
    flawed = {run.node for run in ledger.runs.values() if not run.closed or run.spans[-1].first}
    runs, forgotten, floors = {}, Counter(ledger.forgotten_runs), dict[str, int]()
    for name, run in sorted(ledger.runs.items(), key=lambda entry: entry[1].last_seen, reverse=True):
        floor = floors.get(run.node, horizon)
        # What a run wrote counts as alive for as long as a run that overlaps it is.
        if run.node in flawed or run.last_seen >= horizon or run.started < floor <= run.last_seen:
            runs[name], floors[run.node] = run, min(floor, run.started)
        elif not run.forked:
            forgotten[run.node] += 1
    gaps = tuple(gap for gap in ledger.gaps if gap.end >= horizon)
    return replace(ledger, runs=runs, gaps=gaps, horizon=horizon, forgotten_runs=dict(forgotten))


def _keys_in_use(states: list[pa.Table]) -> pa.Array:
    """Return those that have a value in any variable, or whose unset may hide a write without a key."""
    keys = [pa.array([], pa.string())]
    for state in (state for state in states if "key" in state.column_names):
        is_used = np.full(len(state), state["key"].null_count > 0)
        for name in set(VALUE_COLUMNS).intersection(state.column_names):
            is_used |= state[name].is_valid().to_numpy()
        keys.append(column_of(state, "key").filter(is_used).cast(pa.string()))
    return pc.unique(pa.concat_arrays(keys))


def _without_finished_keys(state: pa.Table, in_use: pa.Array) -> pa.Table:
    """Each node's last write stays, so that the variable and the node are still known."""
    if "key" not in state.column_names or state["key"].null_count:
        return state
    is_kept = pc.is_in(column_of(state, "key").cast(pa.string()), in_use).to_numpy(zero_copy_only=False).copy()
    _, from_end = np.unique(column_of(state, "node").indices.to_numpy()[::-1], return_index=True)
    is_kept[len(state) - 1 - from_end] = True
    return state.filter(is_kept)


def _parted_by_life(state: pa.Table, in_life: pa.Table, births: Births) -> pa.Table:
    """A set with members from a node's earlier lives is kept as those, and then an `add` of each of the others."""
    own = dict(zip(_slots(in_life), values_of(in_life), strict=True))
    rows: list[tuple[int, str, str | None, Change | None, Any]] = []
    for slot, time, value in zip(_slots(state), times_of(state).tolist(), values_of(state), strict=True):
        if value == own[slot]:
            rows.append((time, *slot, None, value))
        else:
            rows.append((min(time, births[slot[0]][0]) - 1, *slot, None, value - own[slot]))
            rows += ((time, *slot, Change.ADD, member) for member in own[slot] or [None])
    times, nodes, keys, changes, values = zip(*rows, strict=True)
    columns = value_columns(list(map(storable, values)))
    return merge_writes([make_writes(time=times, node=nodes, key=keys, change=changes, **columns)])


def _slots(state: pa.Table) -> list[tuple[str, str | None]]:
    return list(zip(labels_of(state, "node"), labels_of(state, "key"), strict=True))
