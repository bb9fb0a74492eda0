"""Writing off what a node's ended runs, or a source, held or lost."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from retroscope.blockstore.coverage import state_of
from retroscope.blockstore.expiry import Births
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import MOST_AHEAD_NS, Gap, Ledger, Retirement
from retroscope.blockstore.lives import births_of, edges_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import last_of_each, state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of, storable, values_of
from retroscope.blockstore.writes import Series, has_value, make_writes, times_of, value_columns, with_labels


def retirable(store: Store, snapshot: Snapshot, names: Sequence[str]) -> set[str]:
    """Return the names of the nodes, and of the partitions, files and runs that a gap can name.

    Of the blocks, only those among `names` are tried, and those that can be read are left out.
    """
    ledger = snapshot.ledger
    found = {run.node for run in ledger.runs.values()}.union(*(each.nodes for each in snapshot.histories.values()))
    found |= {gap.source for gap in ledger.gaps if gap.source} | (ledger.expected.keys() - ledger.runs.keys())
    reader = Reader(store, replace(snapshot, blocks=tuple(block for block in snapshot.blocks if block.path in names)))
    deque(reader.scan(reader.snapshot.histories), 0)
    return found | {*snapshot.damaged, *snapshot.missing, *reader.damage}


def retire(store: Store, snapshot: Snapshot, names: Sequence[str], *, now: int) -> list[tuple[Retirement, int]]:
    """Commit the retirements with their unsets, and return each with how many values it took away.

    `now` must have been read before the snapshot was taken.
    """
    births = births_of(edges_of(snapshot.ledger, set(names), now=now))
    counts = {_retirement(snapshot, name, births, now): 0 for name in names}
    # Readers pass over a block that is retired, so a gap takes its place.
    lost = [block for block in snapshot.blocks if block.path in names]
    gaps = tuple(Gap("damage", min(block.first, now - 1), now - 1, source=block.path) for block in lost)
    reader = Reader(store, replace(snapshot, blocks=tuple(block for block in snapshot.blocks if block not in lost)))
    writes = defaultdict[Series, list[pa.Table]](list)
    state_at = functools.cache(lambda series, time: state_before(reader, series, time + 1, is_lean=True))
    for retirement in counts:
        for series, table in _unsets(reader, state_at, retirement, births):
            writes[series].append(table)
            counts[retirement] += len(table)
    for damage in reader.damage.values():
        raise StoreError(f"nothing was retired, since {damage.path} cannot be read: put it back, or retire it too")
    tables = {series: pa.concat_tables(parts, promote_options="default") for series, parts in writes.items()}
    store.commit(tables, Ledger(gaps=gaps, retirements=tuple(sorted(counts))))
    return list(counts.items())


def _retirement(snapshot: Snapshot, name: str, births: Births, now: int) -> Retirement:
    ledger = snapshot.ledger
    runs = {run_id: run for run_id, run in ledger.runs.items() if run.node == name}
    live = {run_id: run for run_id, run in runs.items() if state_of(ledger, run, now=now) == "live"}
    if live:  # only up to here is it known which values they have written anew
        at = min(run.last_seen for run in live.values())
    else:
        at = max([now, *(run.last_seen + 1 for run in runs.values() if run.last_seen <= now + MOST_AHEAD_NS)])
    ended = [(run_id, run.frames) for run_id, run in runs.items() if run_id not in live]
    unheard = (run_id for run_id, gap in ledger.expected.items() if name in (run_id, gap.node))
    ended += [(run_id, 0) for run_id in unheard if run_id not in ledger.runs]
    return Retirement(at, name, min(births[name][-1], at) if live else at, tuple(sorted(ended)), tuple(sorted(live)))


def _unsets(
    reader: Reader, state_at: Callable[[Series, int], pa.Table | None], retirement: Retirement, births: Births
) -> Iterator[tuple[Series, pa.Table]]:
    node, at = retirement.name, retirement.at
    for series, history in reader.snapshot.histories.items():
        if series.log is None or node not in history.nodes or (state := state_at(series, at)) is None:
            continue
        state = with_labels(state, "node", [node])
        ended = _ended_writers(reader, series, retirement) if retirement.live else {}
        keys, times = labels_of(state, "key"), times_of(state).tolist()
        rows = zip(keys, times, has_value(state), strict=True)
        values: dict[str | None, Any] = {
            key: None for key, time, is_set in rows if is_set and (time < retirement.before or key in ended)
        }
        if retirement.live and "change" in history.columns:  # a set loses the members that earlier lives added
            own = with_labels(state_before(reader, series, at + 1, births=births), "node", [node])
            in_life = dict(zip(labels_of(own, "key"), values_of(own), strict=True))
            for key, time, value in zip(keys, times, values_of(state), strict=True):
                if key not in values and retirement.before <= time < at and value != in_life[key]:
                    values[key] = storable(in_life[key])
        if count := len(values):
            columns = value_columns(list(values.values())) | {"run": list(map(ended.get, values))}
            yield series, make_writes(time=[at] * count, node=[node] * count, key=list(values), **columns)


def _ended_writers(reader: Reader, series: Series, retirement: Retirement) -> dict[str | None, str]:
    """Return, for each key that an ended run wrote last in the node's current life, that run."""
    runs, ended = reader.snapshot.ledger.runs, dict(retirement.ended)
    overlapping = {name: runs[name] for name in ended if name in runs and runs[name].last_seen >= retirement.before}
    if not overlapping or (state := state_before(reader.viewing("writers"), series, retirement.at + 1)) is None:
        return {}
    state, found = last_of_each(with_labels(state, "node", [retirement.name]), ("node", "key")), {}
    untagged = {name: run for name, run in overlapping.items() if run.untagged_until >= run.started}
    for key, time, tag in zip(labels_of(state, "key"), times_of(state).tolist(), labels_of(state, "run"), strict=True):
        writer = tag or next((name for name, run in untagged.items() if run.started <= time <= run.untagged_until), "")
        if writer in ended:
            found[key] = writer
    return found
