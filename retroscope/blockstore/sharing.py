"""Finding where two live runs of one node wrote one variable and key, so that the later write hides the earlier."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retroscope.blockstore.coverage import state_of
from retroscope.blockstore.ledger import Gap, Ledger, Run
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.states import last_of_each, state_before
from retroscope.blockstore.writes import (
    EARLIEST,
    FOREVER,
    LABEL,
    Series,
    column_of,
    concat_writes,
    slots_of,
    times_of,
    with_labels,
)


def shared_gaps(
    reader: Reader, series: Series, since: int, until: int, borders: Sequence[int], *, now: int
) -> Iterator[Gap]:
    """Yield a gap for each node with a live run whose value is hidden at some time from `since` to `until`.

    The reader must have the view "writers".
    """
    history, ledger = reader.snapshot.histories[series], reader.snapshot.ledger
    if "run" not in history.columns:
        return
    shared = reader.store.notes.get(
        ("shared", reader.snapshot.manifests),
        lambda: _overlapping(ledger),
        lambda found: 100 * (len(reader.snapshot.manifests) + sum(map(len, found.values()))),
    )
    nodes = {node: _Runs(ledger, runs, now) for node, runs in shared.items() if node in history.nodes}
    nodes = {node: runs for node, runs in nodes.items() if runs.first_overlap <= until and runs.last_end >= since}
    if not nodes:
        return
    begin = max(since, min(runs.first_overlap for runs in nodes.values()))
    end = min(until, max(runs.last_overlap for runs in nodes.values()))
    # A live query asks again every second.
    earlier = reader.store.tables.get(
        ("writers", series, begin, history.digest_before(begin)),
        lambda: state_before(reader, series, begin, borders),
        lambda state: 100 + (state.get_total_buffer_size() if state else 0),
    )
    later = (tables[series] for tables in reader.scan([series], begin, end)) if begin <= end else iter(())
    writes = next(later, None) if earlier is None else earlier
    while nodes and writes is not None:
        for node, runs in list(nodes.items()):
            if found := runs.first_hiding(with_labels(writes, "node", [node]), since):
                del nodes[node]
                yield Gap("shared", *found, node, frozenset([series.log or ""]), series.variable)
        more = next(later, None)
        writes = None if more is None else concat_writes([last_of_each(writes), more])


def _overlapping(ledger: Ledger) -> dict[str, dict[str, Run]]:
    """Return all the runs of each node that has had two at once."""
    by_node, reach, found = defaultdict[str, dict[str, Run]](dict), dict[str, int](), {}
    for run_id, run in sorted(ledger.runs.items(), key=lambda entry: entry[1].started):
        by_node[run.node][run_id] = run
        if run.started <= reach.get(run.node, EARLIEST):
            found[run.node] = by_node[run.node]
        reach[run.node] = max(reach.get(run.node, EARLIEST), run.last_seen)
    return found


class _Runs:
    """The runs of one node, in order of their starts."""

    def __init__(self, ledger: Ledger, runs: dict[str, Run], now: int) -> None:
        self._numbers = {run_id: number for number, run_id in enumerate(runs)}
        rows = [
            (run.started, FOREVER if state_of(ledger, run, now=now) == "live" else run.last_seen, run.forked)
            for run in runs.values()
        ]
        self._starts, self._ends, self._forked = np.array(rows, np.int64).T
        self._untagged = [
            (run.started, run.untagged_until, at)
            for at, run in enumerate(runs.values())
            if run.untagged_until >= run.started
        ]
        reach = np.maximum.accumulate(self._ends)[:-1]
        overlaps = self._starts[1:] <= reach
        self.first_overlap = int(self._starts[1:][overlaps].min(initial=FOREVER))
        self.last_overlap = int(np.minimum(self._ends[1:], reach)[overlaps].max(initial=0))
        self.last_end = int(np.maximum(self._ends[1:], reach)[overlaps].max(initial=0))

    def first_hiding(self, writes: pa.Table, since: int) -> tuple[int, int] | None:
        """Return when a run's value was first overwritten by another while it lived, and until when it lived."""
        slots = slots_of(writes)
        order = np.argsort(slots, kind="stable")
        slots, times, runs = slots[order], times_of(writes)[order], self._writers(writes)[order]
        old, new = runs[:-1], runs[1:]
        hides = (
            (slots[1:] == slots[:-1]) & (old != new) & (old >= 0) & (self._ends[old] >= np.maximum(times[1:], since))
        )
        # A child goes on from what its parent had written before.
        hides &= ~((new >= 0) & (self._forked[new] > self._forked[old]) & (times[:-1] < self._starts[new]))
        return (int(times[1:][hides].min()), int(self._ends[old[hides]].max())) if hides.any() else None

    def _writers(self, writes: pa.Table) -> NDArray[np.int64]:
        """Return the number of each write's run, or -1 for one that has been forgotten."""
        tags = column_of(writes, "run") if "run" in writes.column_names else pa.nulls(len(writes), LABEL)
        times = times_of(writes)
        numbers = np.array([*(self._numbers.get(run_id, -1) for run_id in tags.dictionary.to_pylist()), -1])
        found: NDArray[np.int64] = numbers[tags.indices.fill_null(-1).to_numpy()]
        if self._untagged:
            starts, untils, runs = np.array(self._untagged).T
            at = np.searchsorted(starts, times, "right") - 1
            is_its = ~tags.is_valid().to_numpy(zero_copy_only=False) & (at >= 0) & (times <= untils[at])
            found[is_its] = runs[at[is_its]]
        return found
