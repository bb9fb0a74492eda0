"""The times at which rows enter the store, so that no write hides another of the same time.

A *lane* is a sequence of rows that keep their order: those of a log, or those of a node where messages tell the rest.
A *slot* is a variable and key of a node. Rows are numbered as they come.

The rows of one lane at one time are one step, up to a row that writes a slot again: that row begins the next step. A
step keeps its time unless the step before it was moved there or beyond. It then joins that step, or goes 1 ns after it
if the two write the same slot. So steps stay whole and in order. A row whose time differs from that of the row before
only in its `fine` digits, past the nanosecond, always goes 1 ns after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.blockstore.writes import EARLIEST, FOREVER, column_of
from retroscope.ingest.formats.batch import Batch, Indices, Times, numbers, stable_order, without_spare_labels
from retroscope.ingest.formats.scratch import Saved, Scratch
from retroscope.ingest.formats.sorting import Position, Stream

Marks = NDArray[np.bool_]
_CHUNK_ROWS = 1 << 16


@dataclass(slots=True)
class _Lane:
    time: int = EARLIEST  # of its last step, as the file gave it
    fine: int = 0
    stamp: int = EARLIEST  # at which that step stands so far
    step_start: int = 0  # the number of that step's first row
    stamp_start: int = 0  # and of the first row that stands at that stamp


def stamp_steps(
    stream: Stream, lane_of: Indices, node_of: Indices, scratch: Scratch
) -> Iterator[tuple[Batch, Times, Position]]:
    """Take rows in order, and yield them with their stamps and a position that no later stamp precedes.

    `lane_of` has the lane of each source, and `node_of` a number for its node in that lane.
    A row's `order` becomes its number.
    """
    steps = _Steps(lane_of, node_of, scratch)
    for batch, rest in stream:
        yield from steps.place(batch, rest.time)


class _Steps:
    def __init__(self, lane_of: Indices, node_of: Indices, scratch: Scratch) -> None:
        self._lane_of, self._node_of = lane_of, node_of
        self._scratch = scratch
        self._count = 0
        self._horizon = EARLIEST  # no row to come is earlier
        self._open: dict[int, _Lane] = {}  # the lanes whose last stamp a row to come may meet
        self._taken: list[Saved] = []  # the slots that they wrote at those stamps
        # A step that has joined another, and goes on in the next batch, may yet have to move. Its rows wait here.
        self._waiting: list[Saved] = []
        self._waiting_stamps = np.zeros(int(lane_of.max()) + 1, np.int64)

    def place(self, batch: Batch, horizon: int) -> Iterator[tuple[Batch, Times, Position]]:
        batch = batch.with_columns(order=np.arange(self._count, self._count + len(batch)))
        lanes, stamps = self._lane_of[batch["source"]], batch["time"].astype(np.int64)
        if len(crowded := self._crowded(batch, lanes, horizon)):
            earlier = self._earlier_writers(batch, crowded)
            fine = batch["fine"][crowded] if "fine" in batch.rows.column_names else np.zeros_like(crowded)
            columns = lanes[crowded], stamps[crowded], fine, crowded + self._count, earlier[crowded]
            stamps[crowded] = self._stamps(_each(*columns))
        self._count += len(batch)
        self._open = {lane: state for lane, state in self._open.items() if state.stamp >= horizon}
        if horizon > self._horizon:
            while self._waiting:
                waited = self._scratch.load(self._waiting.pop())
                yield waited, self._waiting_stamps[self._lane_of[waited["source"]]], Position(self._horizon)
        self._horizon = horizon
        if self._open:
            self._remember_slots(batch, lanes)
            if (unsure := self._may_move(batch, lanes)).any():
                self._waiting.append(self._scratch.save(batch.take(np.flatnonzero(unsure))))
                self._waiting_stamps[lanes[unsure]] = stamps[unsure]
                batch, stamps = batch.take(np.flatnonzero(~unsure)), stamps[~unsure]
        yield batch, stamps, Position(horizon)

    def _crowded(self, batch: Batch, lanes: Indices, horizon: int) -> Indices:
        """Return, lane by lane, the rows that may move or that the next batch may meet. Most files have none."""
        times = batch["time"]
        if not self._open and times[-1] < horizon and (times[1:] > times[:-1]).all():
            return np.zeros(0, np.int64)
        order = stable_order(lanes)
        lanes, times = lanes[order], times[order]
        is_first = np.diff(lanes, prepend=-1) != 0
        # No row moves further than there are rows, so a longer gap is as good as a change of lane.
        gaps = np.where(is_first, len(times), np.minimum(np.diff(times, prepend=0), len(times)))
        marks = times >= horizon
        if self._open:
            index = np.arange(len(times))
            rank = index - np.maximum.accumulate(index * is_first)
            marks |= times - rank - 1 <= self._by_lane("stamp", EARLIEST)[lanes]
        if not gaps.all():
            has_fine = "fine" in batch.rows.column_names
            marks |= gaps == 0 if has_fine else _clashes(batch, self._node_of[batch["source"]])[order]
        return order[_within_reach(gaps, marks)] if marks.any() else order[:0]

    def _earlier_writers(self, batch: Batch, chosen: Indices) -> Indices:
        """Give each chosen row the number of the last row before it that wrote one of its slots, or -1."""
        is_chosen = np.zeros(len(batch), np.bool_)
        is_chosen[chosen] = True
        row, variable = batch.slots()
        row, variable = row[is_chosen[row]], variable[is_chosen[row]]
        keys = batch.keys()
        shape = len(self._node_of), len(keys.dictionary) + 1, int(variable.max(initial=0)) + 1
        own = np.ravel_multi_index((self._node_of[batch["source"][row]], _codes(keys)[row], variable), shape)
        found = [(own, row + np.int64(self._count)), *self._taken_among(own, keys.dictionary, shape)]
        slots, writers = (np.concatenate(column) for column in zip(*found, strict=True))
        order = np.lexsort((writers, slots))
        slots, writers = slots[order], writers[order]
        again = np.flatnonzero((slots[1:] == slots[:-1]) & (writers[1:] >= self._count))
        earlier = np.full(len(batch), -1)
        np.maximum.at(earlier, writers[again + 1] - self._count, writers[again])
        return earlier

    def _taken_among(
        self, slots: Indices, keys: pa.Array, shape: tuple[int, int, int]
    ) -> Iterator[tuple[Indices, Indices]]:
        """Yield those of the slots that earlier batches wrote at an open stamp, with the numbers of their rows."""
        starts = self._by_lane("stamp_start", FOREVER)
        pages, self._taken = self._taken, []
        for saved in pages:
            (page,) = self._scratch.load_tables(saved)
            source, variable, writer = (numbers(page, name) for name in ("source", "variable", "writer"))
            if (stands := writer >= starts[self._lane_of[source]]).any():
                self._taken.append(saved)
                labels = column_of(page, "key")
                key = np.append(pc.index_in(labels.dictionary, keys).fill_null(-1), len(keys))[_codes(labels)]
                at = np.flatnonzero(stands & (key >= 0) & (variable < shape[2]))
                taken = np.ravel_multi_index((self._node_of[source[at]], key[at], variable[at]), shape)
                is_met = np.isin(taken, slots) if len(at) else np.zeros(0, np.bool_)
                yield taken[is_met], writer[at][is_met]

    def _stamps(self, rows: Iterator[tuple[int, ...]]) -> list[int]:
        """Apply the rule to rows of lane, time, fine digits, number and earlier writer."""
        stamps: list[int] = []
        current, state, step_at = -1, _Lane(), 0
        for lane, time, fine, number, earlier in rows:
            if lane != current:
                current, state, step_at = lane, self._open.setdefault(lane, _Lane()), len(stamps)
            if time == state.time and fine != state.fine:
                earlier = number - 1
            if time != state.time or earlier >= state.step_start:
                state.time, state.fine, state.step_start, step_at = time, fine, number, len(stamps)
                if time > state.stamp:
                    state.stamp, state.stamp_start = time, number
            if earlier >= state.stamp_start:
                state.stamp, state.stamp_start = state.stamp + 1, state.step_start
                if step_at < len(stamps):
                    stamps[step_at:] = [state.stamp] * (len(stamps) - step_at)
                if state.step_start < self._count:
                    self._waiting_stamps[lane] = state.stamp
            stamps.append(state.stamp)
        return stamps

    def _remember_slots(self, batch: Batch, lanes: Indices) -> None:
        row, variable = batch.slots()
        stands = (batch["order"] >= self._by_lane("stamp_start", FOREVER)[lanes])[row]
        if stands.any():
            row = row[stands]
            page = {"source": batch["source"][row], "key": batch.keys().take(row), "writer": batch["order"][row]}
            self._taken.append(
                self._scratch.save_tables([without_spare_labels(pa.table(page | {"variable": variable[stands]}))])
            )

    def _may_move(self, batch: Batch, lanes: Indices) -> Marks:
        step_starts = self._by_lane("step_start", FOREVER)[lanes]
        has_joined = self._by_lane("stamp_start", FOREVER)[lanes] < step_starts
        marks: Marks = has_joined & (batch["time"] == self._horizon) & (batch["order"] >= step_starts)
        return marks

    def _by_lane(self, field: str, otherwise: int) -> Times:
        column = np.full(len(self._waiting_stamps), otherwise)
        column[list(self._open)] = [getattr(state, field) for state in self._open.values()]
        return column


def _codes(keys: pa.DictionaryArray) -> Indices:
    codes: Indices = keys.indices.fill_null(len(keys.dictionary)).to_numpy()
    return codes


def _clashes(batch: Batch, nodes: Indices) -> Marks:
    """Mark the rows of each node and time at which a slot is written twice."""
    order = stable_order(nodes)
    moments = np.cumsum((np.diff(nodes[order], prepend=-1) != 0) | (np.diff(batch["time"][order], prepend=0) != 0))
    moment_of = np.empty_like(moments)
    moment_of[order] = moments
    (row, variable), keys = batch.slots(), batch.keys()
    key_count, variable_count = len(keys.dictionary) + 1, int(variable.max(initial=0)) + 1
    slots = np.sort((moment_of * key_count + _codes(keys))[row] * variable_count + variable)
    clashing = np.zeros(len(batch) + 1, np.bool_)
    clashing[slots[1:][slots[1:] == slots[:-1]] // (key_count * variable_count)] = True
    return clashing.take(moment_of)


def _within_reach(gaps: Indices, marks: Marks) -> Marks:
    """Mark the rows of each chain that has a mark. A chain ends where even moving every row would free the next."""
    slack = np.cumsum(gaps - 1)
    chains = np.cumsum(np.r_[True, slack[1:] >= np.maximum.accumulate(slack)[:-1]])
    crowded = np.zeros(len(gaps) + 1, np.bool_)
    crowded[chains[marks]] = True
    return crowded.take(chains)


def _each(*columns: Indices) -> Iterator[tuple[int, ...]]:
    """Yield rows of Python integers without holding them all."""
    for start in range(0, len(columns[0]), _CHUNK_ROWS):
        yield from zip(*(column[start : start + _CHUNK_ROWS].tolist() for column in columns), strict=True)
