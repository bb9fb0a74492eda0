"""Writing off what a node's ended runs, or a source, held or lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from retroscope.blockstore.coverage import state_of
from retroscope.blockstore.expiry import Births
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import MOST_AHEAD_NS, Ledger, Retirement, merge_ledgers
from retroscope.blockstore.lives import births_of, edges_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import state_before
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of, storable, values_of
from retroscope.blockstore.vouching import doubts
from retroscope.blockstore.writes import FOREVER, Series, has_value, make_writes, times_of, value_columns, with_labels


def retirable(snapshot: Snapshot) -> set[str]:
    """Return the names of the nodes, and of the partitions, files and runs that a gap can name."""
    ledger = snapshot.ledger
    names = {run.node for run in ledger.runs.values()}.union(*(each.nodes for each in snapshot.histories.values()))
    names |= {gap.source for gap in ledger.gaps if gap.source} | (ledger.expected.keys() - ledger.runs.keys())
    return names | {*snapshot.damaged, *snapshot.missing}


def retire(store: Store, snapshot: Snapshot, names: Sequence[str], *, now: int) -> list[tuple[Retirement, int]]:
    """Commit the retirements with their unsets, and return each with how many values it took away.

    `now` must have been read before the snapshot was taken.
    """
    reader, ledger = Reader(store, snapshot), snapshot.ledger
    births = births_of(edges_of(ledger, set(names), now=now))
    retirements = [_retirement(snapshot, name, births, now) for name in names]
    writes, counts = defaultdict[Series, list[pa.Table]](list), dict.fromkeys(retirements, 0)
    left = list(doubts(merge_ledgers([ledger, Ledger(retirements=tuple(retirements))]), now=now))
    for retirement in retirements:
        # An unset must not pass for a rewrite of what a live run has lost.
        lost = (each.gap for each in left if each.gap.lingers and each.lingers_until == FOREVER)
        starts = (gap.start - 1 for gap in lost if retirement.live and gap.node == retirement.name)
        for series, table in _unsets(reader, retirement, min([retirement.at, *starts]), births):
            writes[series].append(table)
            counts[retirement] += len(table)
    for damage in reader.damage.values():
        raise StoreError(f"nothing was retired, since {damage.path} cannot be read: {damage.reason}")
    tables = {series: pa.concat_tables(parts, promote_options="default") for series, parts in writes.items()}
    store.commit(tables, Ledger(retirements=tuple(sorted(retirements))))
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


def _unsets(reader: Reader, retirement: Retirement, at: int, births: Births) -> Iterator[tuple[Series, pa.Table]]:
    node = retirement.name
    for series, history in reader.snapshot.histories.items():
        if series.log is None or node not in history.nodes or (state := state_before(reader, series, at + 1)) is None:
            continue
        state = with_labels(state, "node", [node])
        is_old = has_value(state) & (times_of(state) < retirement.before)
        values: dict[str | None, Any] = dict.fromkeys(labels_of(state.filter(is_old), "key"))
        if retirement.live and "change" in history.columns:  # a set loses the members that earlier lives added
            own = with_labels(state_before(reader, series, at + 1, births=births), "node", [node])
            in_life = dict(zip(labels_of(own, "key"), values_of(own), strict=True))
            for key, time, value in zip(labels_of(state, "key"), times_of(state), values_of(state), strict=True):
                if retirement.before <= time < at and value != in_life[key]:
                    values[key] = storable(in_life[key])
        if count := len(values):
            columns = value_columns(list(values.values()))
            yield series, make_writes(time=[at] * count, node=[node] * count, key=list(values), **columns)
