"""`Database.retire`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from msgspec import Struct

from retroscope.blockstore import coverage, retirement
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.rql.errors import QueryError, unknown
from retroscope.rql.times import format_time

_POLL_S = 0.1


class Retired(Struct, frozen=True):
    name: str
    time: str  # from when on
    runs: int  # the ended ones, which were written off
    values: int  # how many were unset
    is_running: bool  # the node has a live run, which keeps its values and its place in NODES


def retire(
    store: Store, take_snapshot: Callable[[], Snapshot], names: Sequence[str], patience_s: float
) -> list[Retired]:
    """A run that was killed a moment ago looks live, so this waits until each is heard again or goes silent."""
    if not (names := list(dict.fromkeys(names))):
        raise QueryError("name a node to retire")
    now, snapshot = store.clock(), take_snapshot()
    known = retirement.retirable(store, snapshot, names)
    for name in names:
        if name not in known:
            raise QueryError(unknown("node", name, known))
    frames = {run_id: run.frames for run_id, run in snapshot.ledger.runs.items() if run.node in names}
    give_up_s = time.monotonic() + patience_s
    while _is_undecided(snapshot, frames, now) and time.monotonic() < give_up_s:
        time.sleep(_POLL_S)
        now, snapshot = store.clock(), store.poll(take_snapshot)
    return [
        Retired(each.name, format_time(each.at), len(each.ended), values, bool(each.live))
        for each, values in retirement.retire(store, snapshot, names, now=now)
    ]


def _is_undecided(snapshot: Snapshot, frames: dict[str, int], now: int) -> bool:
    ledger = snapshot.ledger
    unheard = (run for run_id, count in frames.items() if (run := ledger.runs.get(run_id)) and run.frames == count)
    return any(coverage.state_of(ledger, run, now=now) == "live" for run in unheard)
