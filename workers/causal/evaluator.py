"""Running the loops of a POSSIBLY query over batches: the trail, the room for the search, and what it finds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from retroscope.blockstore.writes import FOREVER
from retroscope.rql.physical import Kind
from retroscope.workers import jit
from retroscope.workers.causal import trail
from retroscope.workers.causal.boxes import LIMIT, NONE
from retroscope.workers.causal.clocks import Clocks
from retroscope.workers.causal.deciding import FAILED, NOTE_WORDS
from retroscope.workers.causal.generate import GOAL_KINDS, SearchProgram
from retroscope.workers.causal.scanning import StepScan
from retroscope.workers.causal.sums import ARC_WORDS, VERTEX_WORDS
from retroscope.workers.causal.window import edge_of
from retroscope.workers.evaluate.evaluator import Codes, Evaluator, Values, Verdicts
from retroscope.workers.evaluate.generate import MATCHED, Program
from retroscope.workers.evaluate.objects import Fault
from retroscope.workers.jit import Bundle
from retroscope.workers.scan.batch import MISSING, Array, Batch, grown
from retroscope.workers.scan.merging import Scan

_COMPILED_STEPS = 1 << 24  # to take before looking whether the search has been halted
_PERIODS_IN_WINDOW = 4


class TrailEvaluator(Evaluator):
    """`found` must be that of the batch before `at` is called."""

    def __init__(self, program: Program, scan: Scan, pause: Callable[[], None], features: int | None = None) -> None:
        super().__init__(program, scan, pause)
        self._skew_ns = program.plan.query.skew_ns or 0
        self.trail = self._given["trail"] = trail.new_trail(features or 0, has_clocks=features is not None)
        self.found = Bundle()
        self._is_object = np.array([*(each.kind is Kind.OBJECT for each in program.plan.inputs), False])
        self._objects = np.empty(0, object)

    def begin(self, batch: Batch) -> None:
        super().begin(self._with_kept_objects(batch) if self._is_object.any() else batch)
        self.trail.marks[trail.APPLIED] = 0

    def at(self, events: Array) -> list[Values]:
        values = super().at(events)
        self._call(0, 0)  # which restores the state
        return values

    def codes(self) -> list[Array]:
        return [*super().codes(), trail.entries_of(self.trail)[:, trail.CODE]]

    def forget(self, groups: Array) -> None:
        super().forget(groups)
        trail.forget(self.trail, groups)

    def _bind(self, events: int) -> None:
        self._fit_trail()
        self._given["found"] = self.found
        super()._bind(events)

    def _fit_trail(self) -> None:
        assert isinstance(self._scan, StepScan)
        trail.fit(self.trail, *self._shape[:2], self._skew_ns, self._scan.opening)

    def _with_kept_objects(self, batch: Batch) -> Batch:
        """An overwritten object may be needed again, so each code stays a place in a list of those in use."""
        places: list[tuple[Array, Any]] = [
            (self._given[domain.values], (slice(None), slice(domain.column_of[each.number], None, domain.stride)))
            for domain in self._program.domains
            for each in domain.inputs
            if each.kind is Kind.OBJECT
        ]
        if len(entries := trail.entries_of(self.trail)):
            places.append((entries, (self._is_object[entries[:, trail.VARIABLE]], trail.CODE)))
        used = np.unique(np.concatenate([[MISSING], *(table[cells].ravel() for table, cells in places)]))[1:]
        for table, cells in places:
            table[cells] = np.where(table[cells] == MISSING, MISSING, np.searchsorted(used, table[cells]))
        fresh = np.empty(0, object) if batch.objects is None else batch.objects
        self._objects = np.concatenate([self._objects[used], fresh])
        is_fresh = self._is_object[batch.variable] & (batch.code != MISSING)
        return replace(batch, code=batch.code + len(used) * is_fresh, objects=self._objects)

    def _keep_objects(self) -> None:
        pass


class SearchEvaluator(TrailEvaluator):
    def __init__(
        self, program: SearchProgram, scan: Scan, pause: Callable[[], None], clocks: Clocks, *, edge: int, start: int
    ) -> None:
        """No state leaves out a write up to `edge`. The cuts before `start` are not searched."""
        plan, method = program.plan, program.plan.method
        assert method
        super().__init__(program, scan, pause, len(method.features))
        self._clocks, self._has_sums = clocks, any(goal.kind == "sum" for goal in program.goals)
        ends = np.cumsum([len(case.goals) for case in method.cases]).tolist()
        cases = [
            (NONE if case.required is None else case.required, end - len(case.goals), end)
            for case, end in zip(method.cases, ends, strict=True)
        ]
        self._boxes = self._given["boxes"] = Bundle(
            cases=np.array(cases, np.int64),
            case_count=len(cases),
            goals=np.array(
                [(GOAL_KINDS[goal.kind], goal.feature, goal.least, goal.is_equal) for goal in program.goals], np.int64
            ),
            steps_per_state=method.steps_per_state,
            most_steps=method.most_steps,
            is_sparse=int(plan.is_sparse),
            skew_ns=self._skew_ns,
            edge=edge,
            start=start,
            tally=np.zeros(3, np.int64),
        )
        period_ns = FOREVER if self._skew_ns == FOREVER else self._skew_ns // _PERIODS_IN_WINDOW
        self._peaks = self._given["peaks"] = Bundle(period_ns=period_ns, values=np.zeros((0, 0), np.int64))
        self._peaks.since, self._peaks.counts = np.zeros((2, 0), np.int64)
        self._room = 0, 0
        self._is_matched = np.zeros(1, np.bool_)  # by group: its last cut matched, or was not searched

    @property
    def fault(self) -> Fault:
        """The type error of the cut whose verdict is FAILED."""
        fault: Fault = self._given["readings"][0]
        return fault

    def every_cut(self, batch: Batch, until: int) -> Verdicts:
        self.begin(batch)
        count, width, outputs = len(batch), self._shape[1], self._program.outputs.values()
        self._given |= {name: np.empty(count, np.int64) for name in outputs}
        self.found = Bundle(
            clocks=self._clocks.of(batch, self._scan.members.nodes, width),
            verdicts=np.zeros(count, np.int8),
            stamps=np.empty((count, width), np.int64),
            notes=np.empty((count, NOTE_WORDS), np.int64),
            spent=np.zeros(1, np.int64),
        )
        self._bind(count)
        while self._at < count:
            self._pause()
            start, goal = self._at, min(self._at + self._stride, count)
            self._at = self._call(start, goal)
            if self._plan.condition.step.fallible and (self.found.verdicts[start:goal] == FAILED).any():
                break
            self._bind(0)
        if self._plan.query.per_key:
            self._is_matched = grown(self._is_matched, self._shape[:1])
            self._is_matched[batch.key] = (self.found.verdicts == MATCHED) | (batch.time < self._boxes.start)
        values = [Codes(step.kind, self._given[name]) for step, name in zip(self._steps, outputs, strict=True)]
        return Verdicts(batch.time, self._scan.groups_of(batch), self.found.verdicts, values, None)

    def blank_among(self, groups: Array) -> Array:
        """Of some keys with no values, return those that have nothing left in the window and no open episode.

        A witness names a node whose last write is an unset, however old. Only a WATCH gives that up to save memory.
        """
        plan, last = self._plan, self.trail.last
        has_rows = plan.query.shape is None and plan.purpose in ("answer", "watch")
        if plan.why or (has_rows and plan.purpose == "answer") or not len(last):
            return groups[:0]
        groups = super().blank_among(groups[groups < len(last)])
        is_over = last[groups] <= edge_of(int(last.max()), self._skew_ns)
        return np.asarray(groups[is_over & (has_rows | ~self._is_matched[groups])])

    def forget(self, groups: Array) -> None:
        super().forget(groups)
        self._peaks.counts[groups] = NONE

    def _bind(self, events: int) -> None:
        (groups, width, _), boxes, peaks, sweep = self._shape, self._boxes, self._peaks, self._program.sweep
        self._fit_trail()
        peaks.values = grown(peaks.values, (groups, width * self.trail.features))
        peaks.since, peaks.counts = grown(peaks.since, (groups,)), grown(peaks.counts, (groups,), NONE)
        if self._room != (room := (len(self.trail.entries), width)):
            self._room = room
            self._make_scratch(*room)
        # A search that would take long in Python is broken off, and taken up again once the loop is compiled.
        sweep.count(events * self.steps_per_cut + int(self.found.spent[0]))
        self.found.spent[0], boxes.quota = 0, _COMPILED_STEPS if sweep.is_compiled else jit.INTERPRETED_STEPS // 4
        is_final = sweep.is_compiled or not self._program.is_native
        boxes.tally[LIMIT] = boxes.most_steps if is_final else min(boxes.most_steps, jit.INTERPRETED_STEPS)
        super()._bind(0)

    def _make_scratch(self, places: int, width: int) -> None:
        """Each word of the stack and each arc costs a step, so the limit on work bounds them. Few are ever touched."""
        levels = min(places, width * places.bit_length()) + 2
        sizes = dict.fromkeys(["entries", "versions"], places + 1) | dict.fromkeys(["ranks", "moved"], width)
        sizes |= {"best": width * self.trail.features, "halved": levels}
        sizes["stack"] = min(2 * width * levels, self._boxes.most_steps + 8 * width)
        sizes["vertices"] = VERTEX_WORDS * places * self._has_sums
        sizes["arcs"] = 2 * ARC_WORDS * min(places * width, self._boxes.most_steps) * self._has_sums
        vars(self._boxes).update({name: np.empty(size, np.int64) for name, size in sizes.items()})
