"""The core of the engine: writes go in, in order of time, and evaluated cuts come out. It touches no file or clock."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from retroscope.blockstore.values import TRUE
from retroscope.blockstore.writes import Series
from retroscope.rql.physical import Kind, Output, Plan, Step, in_order
from retroscope.rql.times import format_time
from retroscope.rql.tree import TEMPORAL, Expr, Op, Var, walk
from retroscope.workers.control import Control
from retroscope.workers.evaluate.evaluator import Codes, Evaluator, Values, Verdicts
from retroscope.workers.evaluate.generate import MATCHED, NO_CUT, UNMATCHED, Program
from retroscope.workers.evaluate.objects import Fault
from retroscope.workers.evaluate.sieve import sieve_program
from retroscope.workers.scan.batch import Array, Batch, concat, ticks
from retroscope.workers.scan.broadcast import Sieve
from retroscope.workers.scan.merging import Scan
from retroscope.workers.sinks.pages import Failure

BATCH_ROWS = 1 << 19
_STEPS_IN_BATCH = 1 << 26  # so that a LIMIT, or the first row, need not wait long for a costly condition
_STEPS_OF_AN_OBJECT = 100
LEAST_KEYS_TO_FREE = 1 << 16
LEAST_TEXT_BYTES_TO_FREE = 1 << 24

# Freeing one large array teaches glibc to keep that much memory, not fetch fresh pages from Linux for every batch.
np.empty(30 << 20, np.uint8)


@dataclass
class Cuts:
    """A batch's cuts, for the sinks. A cut is known by its last event, and its values stand until its group's next."""

    scan: Scan
    time: Array  # of each event
    group: Array
    verdicts: Array  # NO_CUT, UNMATCHED or MATCHED
    first: int  # the events before this one only prepare the state
    failure: Failure | None  # of WHEN, at the cut after these
    until: int
    _native: dict[int, Codes]
    _measured: Evaluator | None
    _shown: Evaluator | None
    _: KW_ONLY
    undecided: tuple[int, int] | None = None  # the first and last cut that POSSIBLY gave up on; they count as unmatched

    def matching(self) -> Array:
        return np.flatnonzero(self.verdicts[self.first :] == MATCHED) + self.first

    def counts(self, start: int = 0, end: int | None = None) -> tuple[int, int]:
        """Return how many cuts these events end, with those spared at their times, and how many of them match."""
        verdicts, times = (each[max(start, self.first) : end] for each in (self.verdicts, self.time))
        spared = int(self.scan.spared.between(times[0], times[-1])) if len(times) else 0
        return int(np.count_nonzero(verdicts)) + spared, int(np.count_nonzero(verdicts == MATCHED))

    def numbers(self, events: Array) -> list[Values]:
        """Return the plan's `numbers` at some cuts. Each call, here and of `shown`, must be for later ones."""
        others = self._measured.at(events) if self._measured else []
        native = {at: Codes(kind, codes[events]) for at, (kind, codes, _) in self._native.items()}
        return [native[at] if at in native else others.pop(0) for at in range(len(native) + len(others))]

    def shown(self, events: Array) -> list[Values]:
        """Return the plan's `shown`, and then any `why`."""
        return self._shown.at(events) if self._shown else []


class Programs:
    """The loops of a plan, which all its searches share."""

    def __init__(self, plan: Plan) -> None:
        def at_chosen_cuts(outputs: Sequence[Output | None]) -> Program | None:
            steps = [output.step for output in outputs if output]
            return Program(plan, steps, every_cut=False) if steps else None

        self.plan = plan
        self.native = [at for at, number in enumerate(plan.numbers) if number.step.is_native]
        steps = [plan.condition.step, *(plan.numbers[at].step for at in self.native)]
        self.condition = Program(plan, steps, every_cut=True)
        self.residual = at_chosen_cuts([plan.residual])
        self.measured = at_chosen_cuts([number for number in plan.numbers if not number.step.is_native])
        self.shown = at_chosen_cuts([*plan.shown, plan.why])
        self.sieve = sieve_program(plan)

    @cached_property
    def carrier(self) -> Programs:
        """The same cuts, at which only the look-backs are worked out."""
        plan, carrier = self.plan, copy.copy(self)
        parts = in_order([*(output.step for output in plan.outputs), *plan.timed])
        never = Step("null", Kind.BOOL)
        carrier.condition = Program(plan, [never], every_cut=True, also=[p for p in parts if p.op in TEMPORAL])
        carrier.native, carrier.residual, carrier.measured, carrier.shown = [], None, None, None
        return carrier


class Search:
    def __init__(self, programs: Programs, scan: Scan, control: Control, start: int) -> None:
        """Cuts before `start` only prepare the state."""
        self._plan, self._native = programs.plan, programs.native
        self._scan, self._control, self._start = scan, control, start
        self._has_timers = programs.condition.leads
        self._condition = self._evaluator_of(programs.condition)
        self._residual, self._measured, self._shown = (
            self._evaluator_of(each) if each else None
            for each in (programs.residual, programs.measured, programs.shown)
        )
        self._sieve = self._parts = None
        if sieve := programs.sieve:
            self._parts = Evaluator(sieve.program, scan, control.pause)
            self._sieve = Sieve(sieve.may_hold, sieve.own, sieve.shared, partial(_parts_at, self._parts, scan))
        self._carried_until: int | None = None
        self._keys_kept = self._bytes_kept = 0  # when keys, and texts, were last freed

    def _evaluator_of(self, program: Program) -> Evaluator:
        return Evaluator(program, self._scan, self._control.pause)

    @property
    def _followers(self) -> list[Evaluator]:
        return [each for each in (self._residual, self._measured, self._shown) if each]

    @property
    def _evaluators(self) -> list[Evaluator]:
        return [each for each in (self._condition, self._parts, *self._followers) if each]

    def remember(self, carried: pa.Table, until: int) -> None:
        """Start from what `memories` gave at this time. The first writes to be fed are the start state there."""
        self._carried_until = until
        for evaluator in (self._condition, *self._followers):
            evaluator.remember(carried, until)

    @property
    def is_undecided(self) -> bool:
        """Whether the last cut of any group was."""
        return False

    def memories(self) -> pa.Table:
        return self._condition.memories.export()

    def peek(self, time: int) -> tuple[Array, dict[int, Codes]]:
        """Return the groups that have cuts now, and by group the values of those `numbers` that grow with the time."""
        aging = self._condition.peek(time)
        return self._scan.groups_with_cuts(time), {self._native[at - 1]: aging[at] for at in aging if at}

    def feed(self, tables: Mapping[Series, pa.Table], until: int) -> Iterator[Cuts]:
        """Take the next writes, which are all that there are up to `until`. After a failure it can be fed no more.

        Raises `Overflow` if a checked step fails, before any cut of that batch is given.
        """
        for batch, end in self._batches(tables, until):
            if not (self._control.wants_rows or self._plan.query.shape):
                self._shown = None
            found = self._condition.every_cut(batch, end)
            if not len(found.time):
                continue
            if followers := self._followers:
                followed = self._with_timers(batch, found)
                for evaluator in followers:
                    evaluator.begin(followed)
            cuts = self._evaluated(found, end)
            yield cuts
            if cuts.failure:
                return
            for evaluator in followers:
                evaluator.finish()
        if until == self._carried_until:
            for evaluator in (self._condition, *self._followers):
                evaluator.wake()
        # Before the start, the sinks may know a key that is finished here by the number that it had in another search.
        if until >= self._start:
            self._free_keys(until)
        self._free_texts()

    def _batches(self, tables: Mapping[Series, pa.Table], until: int) -> Iterator[tuple[Batch, int]]:
        steps = self._condition.steps_per_cut + (
            _STEPS_OF_AN_OBJECT * self._residual.steps_per_cut if self._residual else 0
        )
        rows = min(BATCH_ROWS, int(_STEPS_IN_BATCH // (steps + 1)) + 1)
        for batch in self._scan.batches(tables, until, rows, self._sieve):
            yield batch, int(batch.time[-1])
        if self._has_timers:
            yield self._scan.no_writes(), until

    def _with_timers(self, batch: Batch, found: Verdicts) -> Batch:
        """Add an event for each cut that a timer made."""
        if found.origins is None:
            return batch
        taken = concat([batch, ticks(np.zeros(1, np.int64))])[found.origins]
        code = taken.code
        if taken.objects is not None:
            is_object = np.array([*(each.kind is Kind.OBJECT for each in self._plan.inputs), False])[taken.variable]
            code = np.where(is_object & (code >= 0), np.arange(len(code)), code)
        rank = None if batch.rank is None else np.append(batch.rank, np.int32(0))[found.origins]
        key = found.group if self._plan.query.per_key else taken.key
        return replace(taken, time=found.time, key=key, code=code, rank=rank)

    def _free_keys(self, until: int) -> None:
        """Do so each time that the keys have doubled, so that it costs little for each."""
        scan, count = self._scan, len(self._scan.keys.numbers_by_text)
        if count < max(2 * self._keys_kept, LEAST_KEYS_TO_FREE):
            return
        keys, with_groups = scan.ended_keys(until), self._evaluators if self._plan.query.per_key else []
        for evaluator in with_groups if len(keys) else ():
            keys = evaluator.blank_among(keys)
        if len(keys):
            scan.forget(keys)
            for evaluator in with_groups:
                evaluator.forget(keys)
        self._keys_kept = count - len(keys)

    def _free_texts(self) -> None:
        """Keep those whose number is in some table, even if it means something else there. The tables bound them."""
        texts = self._scan.texts
        if texts.size_bytes <= max(2 * self._bytes_kept, LEAST_TEXT_BYTES_TO_FREE):
            return
        arrays = [array for each in self._evaluators for array in each.codes()] + self._scan.codes()
        if len(unused := texts.other_than(arrays)):
            texts.forget(unused)
        self._bytes_kept = texts.size_bytes + sum(array.size for array in arrays)

    def _evaluated(self, found: Verdicts, until: int) -> Cuts:
        times, verdicts = found.time, found.verdicts
        first, failure = int(np.searchsorted(times, self._start)), None
        if self._residual and self._plan.residual:
            tried = np.flatnonzero(verdicts[first:] > UNMATCHED) + first
            (outcomes,) = self._residual.at(tried)
            is_true = (
                outcomes.codes == 1
                if isinstance(outcomes, Codes)
                else np.array([each is TRUE for each in outcomes], bool)
            )
            verdicts[tried] = np.where(is_true & (verdicts[tried] == MATCHED), MATCHED, UNMATCHED)
            for event, outcome in zip(tried.tolist(), outcomes, strict=False):
                if type(outcome) is Fault:
                    time = int(times[event])
                    failure, until = failure_of(outcome, self._plan.residual.expr, time), time - 1
                    verdicts[np.searchsorted(times, time) :] = NO_CUT
                    break
        native = dict(zip(self._native, found.values, strict=True))
        return Cuts(
            self._scan, times, found.group, verdicts, first, failure, until, native, self._measured, self._shown
        )


def _parts_at(parts: Evaluator, scan: Scan, batch: Batch) -> Array:
    found = parts.every_cut(scan.ranked(batch), int(batch.time[-1]))
    return np.column_stack([each.codes for each in found.values])


def failure_of(fault: Fault, whole: Expr, time: int) -> Failure:
    names = sorted({part.name for part in walk(fault.expr) if isinstance(part, Var)})
    names = names or sorted({part.name for part in walk(whole) if isinstance(part, Var)})
    about = f", in the values of {', '.join(names)}" if names else ""
    spans = (part.span for root in (fault.expr, whole) for part in walk(root) if isinstance(part, Op) and part.span)
    return Failure(f"{fault}{about} at {format_time(time)}", next(spans, None), time)
