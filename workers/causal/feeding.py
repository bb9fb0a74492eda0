"""Reading a store into the search of a POSSIBLY query: where to begin, and the receipts beside the writes."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from retroscope.blockstore.lives import ALIVE, Edge, births_of
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.states import state_before
from retroscope.blockstore.writes import EARLIEST, FOREVER, column_of, concat_writes, has_value, times_of, with_labels
from retroscope.workers.causal.clocks import Clocks
from retroscope.workers.causal.scanning import StepScan, has_life_events
from retroscope.workers.causal.search import PossibleSearch
from retroscope.workers.causal.window import edge_of
from retroscope.workers.control import Control
from retroscope.workers.evaluate.search import Cuts, Programs
from retroscope.workers.scan.batch import Array
from retroscope.workers.scan.labels import Labels
from retroscope.workers.schedule.feeding import Feeder, Tables
from retroscope.workers.schedule.job import Job


class PossibleFeeder(Feeder):
    def __init__(
        self, job: Job, programs: Programs, keys: Labels, control: Control, reader: Reader, start: int
    ) -> None:
        plan, skew_ns = programs.plan, programs.plan.query.skew_ns or 0
        is_opening = job.opening is not None and job.opening >= start and skew_ns > 0
        cuts = standing_cuts(job, reader, start, control.pause) if is_opening and skew_ns < FOREVER else []
        begin = edge_of(min([start, *cuts[:1]]), skew_ns)
        self._clocks = Clocks(plan, control.pause)
        # Of the time before its horizon, retention has left only the last state.
        self._edge = max(begin, reader.snapshot.ledger.horizon or EARLIEST) - 1
        super().__init__(job, programs, keys, control, begin=begin, start=start)
        self._is_lean &= not (is_opening and plan.query.per_key)  # the last cut of a finished key may have matched

    def _pipeline(self, programs: Programs, keys: Labels, begin: int, start: int) -> tuple[StepScan, PossibleSearch]:
        scan = StepScan(programs.plan, keys, self._job.opening, begin)
        return scan, PossibleSearch(programs, scan, self._control, start, self._clocks, self._edge)

    def cuts(self, reader: Reader, end: int, observe: Callable[[Tables], object] = bool) -> Iterator[Cuts]:
        self._clocks.read(reader, self._next, end)
        yield from super().cuts(reader, end, observe)
        self._clocks.finish()


def standing_cuts(job: Job, reader: Reader, start: int, pause: Callable[[], object] = bool) -> list[int]:
    """The cut that opens a range has the verdict of its group's last step. Return the times of those, in order.

    A key is passed over if its last window has the steps of one node alone, since it then has one possible state.
    """
    plan, edges = job.plan, job.edges_in(reader.snapshot)
    births = births_of(edges) if plan.query.live else {}
    found = (
        state_before(reader, series, start, job.borders, pause, births, is_lean=not plan.query.per_key)
        for series in job.series
    )
    states = [with_labels(state, "node", plan.nodes) for state in found if state is not None]
    if job.request.key is not None and plan.query.per_key:
        states = [with_labels(state, "key", [job.request.key]) for state in states]
    if not sum(map(len, states)):
        return []
    state = concat_writes(states)
    times, nodes = _step_times(state, edges, start) if plan.query.live else times_of(state), column_of(state, "node")
    if not plan.query.per_key or "key" not in state.column_names:
        return [int(times.max())]
    keys = column_of(state, "key").indices.fill_null(-1).to_numpy() + 1
    last = np.full(keys.max() + 1, EARLIEST)
    np.maximum.at(last, keys, times)
    is_needed = keys > 0
    if is_needed.all() and not has_life_events(plan):
        last_node, node = np.zeros(len(last), np.int64), nodes.indices.to_numpy()
        last_node[keys[times == last[keys]]] = node[times == last[keys]]
        is_near = (node != last_node[keys]) & (last[keys] - (plan.query.skew_ns or 0) < times)
        is_needed = is_near | (times == EARLIEST)
    cuts = last[keys[is_needed]]
    distinct: list[int] = np.unique(cuts if plan.finishing else np.maximum(cuts, last[0])).tolist()
    return distinct


def _step_times(state: pa.Table, edges: list[Edge], start: int) -> Array:
    """AT LIVE NODES, return when the last step is that each standing write leads to; EARLIEST if it is not known."""
    times, is_set, nodes = times_of(state).copy(), has_value(state), column_of(state, "node")
    ttls = state["ttl"].fill_null(0).to_numpy() * ~is_set if "ttl" in state.column_names else np.zeros_like(times)
    ends: dict[str, list[int]] = {}
    for edge in edges:
        if not edge.state & ALIVE:
            ends.setdefault(edge.node, []).append(edge.time)
    births = births_of(edges)
    for number, node in enumerate(nodes.dictionary.to_pylist()):
        own = np.flatnonzero(nodes.indices.to_numpy() == number)
        born, written = births.get(node, []), times[own] - ttls[own]
        ended = np.array([*ends.get(node, []), FOREVER])
        life_ends = ended[np.searchsorted(ended, [EARLIEST, *born], "right")][np.searchsorted(born, written, "right")]
        is_alive = (np.searchsorted(born, written, "right") > 0) & (written < life_ends)
        is_unset = np.where(is_set[own], life_ends < start, life_ends <= times[own])
        times[own] = np.where(is_alive, np.where(is_unset, life_ends, times[own]), EARLIEST)
    return times
