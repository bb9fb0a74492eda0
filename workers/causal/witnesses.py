"""The witnesses of some matching cuts, as the `witness` column and as the last reason of a `why`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from retroscope.blockstore.lives import ALIVE
from retroscope.blockstore.writes import FOREVER
from retroscope.rql.physical import Plan
from retroscope.rql.times import format_time
from retroscope.workers.causal.deciding import LAST_STEP, LEFT_OUT
from retroscope.workers.causal.scanning import StepScan
from retroscope.workers.causal.search import PossibleCuts
from retroscope.workers.causal.window import edge_of
from retroscope.workers.evaluate.generate import MATCHED
from retroscope.workers.rows import TIME, Cells, Entries, values_in
from retroscope.workers.scan.batch import MISSING, Array


def add_witnesses(cells: dict[str, Cells], plan: Plan, cuts: PossibleCuts, events: Array) -> None:
    """`cells` has the plan's `shown` and `why` at these cuts."""
    whys = cells.pop(plan.why.name) if plan.why else None
    is_matched = cuts.verdicts[events] == MATCHED
    witnesses = _witnesses(plan, cuts, events[is_matched])
    if plan.columns[-1].form == "witness" and plan.purpose != "moment":
        cells["witness"] = witnesses
    if plan.why and whys:
        notes = cuts.found.notes[events[is_matched]].tolist()
        for row, witness, note in zip(np.flatnonzero(is_matched).tolist(), values_in(witnesses), notes, strict=True):
            whys[row].append(_reason(witness, note[LAST_STEP], note[LEFT_OUT]))
    if plan.why:
        cells[plan.why.name] = whys


def _reason(witness: Any, last_step: int, left_out: int) -> dict[str, Any]:
    """`skew_ns` is the least skew under which the state is possible."""
    if left_out == FOREVER:
        return {"witness": witness, "left_out": None, "skew_ns": 0}
    return {"witness": witness, "left_out": format_time(left_out), "skew_ns": last_step - left_out + 1}


def _witnesses(plan: Plan, cuts: PossibleCuts, events: Array) -> pa.MapArray:
    stamps = cuts.found.stamps[events]
    nodes = np.broadcast_to(np.arange(stamps.shape[1], dtype=np.int32), stamps.shape)
    if cuts.scan.is_sparse:
        nodes = cuts.scan.members.nodes[cuts.group[events]]
        order = np.argsort(nodes, axis=1)
        nodes, stamps = np.take_along_axis(nodes, order, 1), np.take_along_axis(stamps, order, 1)
    is_listed = stamps != MISSING
    if plan.query.live:
        assert isinstance(cuts.scan, StepScan)
        edges = [edge_of(last, plan.query.skew_ns or 0) for last in cuts.found.notes[events, LAST_STEP].tolist()]
        is_listed &= _are_alive(cuts.scan, nodes, stamps, np.maximum(stamps, np.array(edges, np.int64)[:, None]))
    count, offsets = int(is_listed.sum()), np.r_[0, np.cumsum(np.count_nonzero(is_listed, axis=1))]
    label = pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), pa.array(["time"]))
    times = Entries(np.arange(count + 1), label, pa.array(stamps[is_listed]).view(TIME)).as_cells()
    return Entries(offsets, pa.DictionaryArray.from_arrays(nodes[is_listed], pa.array(plan.nodes)), times).as_cells()


def _are_alive(scan: StepScan, nodes: Array, since: Array, until: Array) -> Array:
    """Tell whether each node was alive all through some times."""
    found, edges = np.zeros(nodes.shape, np.bool_), scan.all_edges
    for node in np.unique(nodes).tolist():
        own, cells = edges.nodes == node, nodes == node
        is_alive = np.r_[0, edges.states[own] & ALIVE]
        first, last = (np.searchsorted(edges.times[own], times[cells], "right") for times in (since, until))
        ends = np.cumsum(1 - is_alive)
        found[cells] = (is_alive[first] == 1) & (ends[first] == ends[last])
    return found
