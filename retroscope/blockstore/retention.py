"""What is kept of the writes before a cut-off: the state at it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from retroscope.blockstore.block import Block
from retroscope.blockstore.expiry import Births
from retroscope.blockstore.forgetting import Forgetting
from retroscope.blockstore.lives import births_of, edges_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import Slot, state_before, whole_writes
from retroscope.blockstore.values import labels_of, storable, values_of
from retroscope.blockstore.writes import (
    EARLIEST,
    LABEL,
    SCHEMA,
    Change,
    Series,
    column_of,
    has_value,
    last_places,
    make_writes,
    merge_writes,
    slots_of,
    times_of,
    value_columns,
)


def kept_state(reader: Reader, forgetting: Forgetting) -> dict[Series, pa.Table]:
    """The reader must have the view "whole"."""
    histories, ledger = reader.snapshot.histories, reader.snapshot.ledger
    cutoff, alive = forgetting.horizon, forgetting.possibly_alive
    births = births_of(edges_of(ledger, {run.node for run in ledger.runs.values()}, now=None))
    values, writers = reader.viewing("values"), reader.viewing("writers")
    states = {}
    for series in (series for series in histories if series.log is not None):
        has_changes = "change" in histories[series].columns
        if (state := state_before(values if has_changes else reader, series, cutoff)) is not None:
            states[series] = _without_departed_nodes(_without_ended_runs(state, alive), forgetting.departed)
    in_use = _keys_in_use(list(states.values()))
    kept = {}
    for series, state in states.items():
        kept[series] = _without_finished_keys(state, in_use)
        if "change" in histories[series].columns:
            in_life = state_before(values, series, cutoff, births=births)
            kept[series] = _as_changes(kept[series], in_life, births, whole_writes(values, series, cutoff - 1))
            if "run" in histories[series].columns:
                last_writes = _without_ended_runs(state_before(writers, series, cutoff), alive)
                kept[series] = _with_writers(kept[series], last_writes)
    return kept


def with_promises_of(history: Snapshot, kept: Block) -> Block:
    """Doubt about keys ends only if all writes of a variable expire, so the dropped ones must go on counting."""
    parts = (replace(part, longest_ttl_ns=history.histories[part.series].longest_ttl_ns) for part in kept.parts)
    return replace(kept, parts=tuple(parts))


def writers_in(kept: Mapping[Series, pa.Table]) -> set[str]:
    """Return the runs that kept writes name."""
    return {run for table in kept.values() if "run" in table.column_names for run in labels_of(table, "run") if run}


def _without_ended_runs(state: pa.Table, alive: Container[str]) -> pa.Table:
    """A write that another run has overwritten is kept while its own run lives, to show that the two share a name."""
    if "run" not in state.column_names:
        return state
    is_kept = np.array([name is None or name in alive for name in labels_of(state, "run")])
    is_kept[last_places(slots_of(state))] = True
    return state.filter(is_kept)


def _without_departed_nodes(state: pa.Table, departed: set[str]) -> pa.Table:
    """The last write stays, and the last with a key, so that the variable is still known for what it is."""
    nodes = column_of(state, "node")
    is_departed = pc.is_in(nodes.dictionary, pa.array(departed, pa.string())).to_numpy(zero_copy_only=False).copy()
    is_departed[nodes.indices.to_numpy()[has_value(state)]] = False
    is_kept = ~is_departed[nodes.indices.to_numpy()]
    is_kept[last_places(slots_of(state, ["key"]) > 0)] = True
    return state.filter(is_kept)


def _keys_in_use(states: list[pa.Table]) -> pa.Array:
    """Return those that have a value in any variable, or whose unset may hide a write without a key."""
    keys = [pa.array([], pa.string())]
    for state in (state for state in states if "key" in state.column_names):
        is_used = has_value(state) | (state["key"].null_count > 0)
        keys.append(column_of(state, "key").filter(is_used).cast(pa.string()))
    return pc.unique(pa.concat_arrays(keys))


def _without_finished_keys(state: pa.Table, in_use: pa.Array) -> pa.Table:
    """Each node's last write stays, so that the variable and the node are still known."""
    if "key" not in state.column_names or state["key"].null_count:
        return state
    is_kept = pc.is_in(column_of(state, "key").cast(pa.string()), in_use).to_numpy(zero_copy_only=False).copy()
    is_kept[last_places(slots_of(state, ["node"]))] = True
    return state.filter(is_kept)


def _as_changes(state: pa.Table, in_life: pa.Table, births: Births, wholes: Mapping[Slot, int]) -> pa.Table:
    """Keep of a folded set which members are from the node's earlier lives, and when it was last written whole.

    Only a whole write mends a set that may have lost a change, so the fold must not look like a later one.
    """
    own = dict(zip(_slots(in_life), values_of(in_life), strict=True))
    ttls = state["ttl"].to_pylist() if "ttl" in state.column_names else [None] * len(state)
    rows: list[tuple[int, str, str | None, Change | None, Any, int | None]] = []
    for slot, time, value, ttl in zip(_slots(state), times_of(state).tolist(), values_of(state), ttls, strict=True):
        whole, members = wholes[slot], own[slot]
        if whole + (ttl or 0) * (value is None) == time:
            rows.append((time, *slot, None, value, ttl))
            continue
        born = births.get(slot[0], ())
        if value == members and whole > EARLIEST and bisect_right(born, whole) == bisect_right(born, time):
            rows.append((whole, *slot, None, value, None))
            members = frozenset()
        elif earlier := value - members:
            before = min(time, born[0]) - 1
            rows += ((before, *slot, Change.ADD, member, None) for member in earlier)
        rows += ((time, *slot, Change.ADD, member, None) for member in members or [None])
    times, nodes, keys, changes, values, lifetimes = zip(*rows, strict=True)
    columns = value_columns(list(map(storable, values)))
    return merge_writes([make_writes(time=times, node=nodes, key=keys, change=changes, ttl=lifetimes, **columns)])


def _with_writers(sets: pa.Table, last_writes: pa.Table) -> pa.Table:
    """Folding loses which runs wrote a set. Name the last again, and give each other one an empty `add`."""
    writes = list(zip(_slots(last_writes), times_of(last_writes).tolist(), labels_of(last_writes, "run"), strict=True))
    last, slots = {slot: (time, run) for slot, time, run in writes}, _slots(sets)
    runs = [last[slot][1] if time >= last[slot][0] else None for slot, time in zip(slots, times_of(sets), strict=True)]
    tables = [sets.append_column(SCHEMA.field("run"), pa.array(runs, LABEL))]
    kept = set(slots)
    if others := [(time, *slot, run) for slot, time, run in writes if slot in kept and time < last[slot][0]]:
        times, nodes, keys, tags = zip(*others, strict=True)
        tables.append(make_writes(time=times, node=nodes, key=keys, change=[Change.ADD] * len(others), run=tags))
    return merge_writes(tables)


def _slots(state: pa.Table) -> list[Slot]:
    return list(zip(labels_of(state, "node"), labels_of(state, "key"), strict=True))
