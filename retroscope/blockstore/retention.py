"""What is kept of the history before a cut-off: the state at it, and the runs that still matter."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from retrolog.spool import ABANDONED_AFTER_S
from retroscope.blockstore.block import Block
from retroscope.blockstore.coverage import state_of
from retroscope.blockstore.expiry import Births
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.lives import births_of, edges_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import Slot, state_before, whole_writes
from retroscope.blockstore.values import labels_of, storable, values_of
from retroscope.blockstore.vouching import doubts
from retroscope.blockstore.writes import (
    EARLIEST,
    FOREVER,
    LABEL,
    SCHEMA,
    Change,
    Series,
    column_of,
    has_value,
    make_writes,
    merge_writes,
    slots_of,
    times_of,
    value_columns,
)


def kept_state(reader: Reader, cutoff: int) -> dict[Series, pa.Table]:
    """The reader must have the view "whole"."""
    histories, ledger = reader.snapshot.histories, reader.snapshot.ledger
    births = births_of(edges_of(ledger, {run.node for run in ledger.runs.values()}, now=None))
    values, writers = reader.viewing("values"), reader.viewing("writers")
    states = {}
    for series in (series for series in histories if series.log is not None):
        has_changes = "change" in histories[series].columns
        if (state := state_before(values if has_changes else reader, series, cutoff)) is not None:
            states[series] = _without_ended_runs(state, ledger, cutoff)
    in_use = _keys_in_use(list(states.values()))
    kept = {}
    for series, state in states.items():
        kept[series] = _without_finished_keys(state, in_use)
        if "change" in histories[series].columns:
            in_life = state_before(values, series, cutoff, births=births)
            kept[series] = _as_changes(kept[series], in_life, births, whole_writes(values, series, cutoff - 1))
            if "run" in histories[series].columns:
                last_writes = _without_ended_runs(state_before(writers, series, cutoff), ledger, cutoff)
                kept[series] = _with_writers(kept[series], last_writes)
    return kept


def with_promises_of(history: Snapshot, kept: Block) -> Block:
    """Doubt about keys ends only if all writes of a variable expire, so the dropped ones must go on counting."""
    parts = (replace(part, longest_ttl_ns=history.histories[part.series].longest_ttl_ns) for part in kept.parts)
    return replace(kept, parts=tuple(parts))


def writers_in(kept: Mapping[Series, pa.Table]) -> set[str]:
    """Return the runs that kept writes name."""
    return {run for table in kept.values() if "run" in table.column_names for run in labels_of(table, "run") if run}


def forgetting(ledger: Ledger, horizon: int, writers: Container[str], *, now: int) -> Ledger:
    """Drop what no longer bears on any time from the horizon on. Doubt that may still stand there is kept."""
    standing = [
        doubt.gap
        for doubt in doubts(ledger, now=now)
        if doubt.gap.cause != "edges" and (doubt.lingers_until if doubt.gap.lingers else doubt.gap.end) >= horizon
    ]
    # A restart ends the gap that an earlier run left, so a node in doubt keeps all its runs.
    flawed = {gap.node for gap in standing if gap.lingers}
    runs, forgotten, floors = {}, Counter(ledger.forgotten_runs), dict[str, int]()
    for name, run in sorted(ledger.runs.items(), key=lambda entry: entry[1].last_seen, reverse=True):
        floor, last_sign = floors.get(run.node, horizon), max(run.spans[-1].until, ledger.sent.get(name, (0, 0))[1])
        # What a run wrote counts as alive for as long as a run that overlaps it is.
        is_current = last_sign >= horizon or state_of(ledger, run, now=now) == "live"
        # The last segment of a silent run stays in the spool for a while, and would be stored again.
        is_current |= not (run.has_ended or run.feed) and now - run.heard_at <= 2 * ABANDONED_AFTER_S * 10**9
        if run.node in flawed or is_current or run.started < floor <= run.last_seen:
            runs[name], floors[run.node] = run, min(floor, run.started)
        elif name in writers and run.last_seen >= floor:  # it may have hidden a value of a run that is kept
            runs[name] = run
        elif not run.forked:
            forgotten[run.node] += 1
    scopes = {replace(gap, end=0, is_retired=False) for gap in standing}
    unheard = {gap.source for gap in standing if gap.cause == "unheard"}
    return replace(
        ledger,
        runs=runs,
        gaps=tuple(gap for gap in ledger.gaps if replace(gap, end=0) in scopes or horizon <= gap.end < FOREVER),
        horizon=horizon,
        forgotten_runs=dict(forgotten),
        sent={name: stamps for name, stamps in ledger.sent.items() if name in runs or stamps[1] >= horizon},
        expected={name: gap for name, gap in ledger.expected.items() if name in unheard},
    )


def _without_ended_runs(state: pa.Table, ledger: Ledger, cutoff: int) -> pa.Table:
    """A write that another run has overwritten is kept while its own run lives, to show that the two share a name."""
    if "run" not in state.column_names:
        return state
    alive = {None, *(name for name, run in ledger.runs.items() if run.last_seen >= cutoff or not run.has_ended)}
    is_kept = np.array([name in alive for name in labels_of(state, "run")])
    _, from_end = np.unique(slots_of(state)[::-1], return_index=True)
    is_kept[len(state) - 1 - from_end] = True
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
    _, from_end = np.unique(column_of(state, "node").indices.to_numpy()[::-1], return_index=True)
    is_kept[len(state) - 1 - from_end] = True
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
