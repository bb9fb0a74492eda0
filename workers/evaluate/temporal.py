"""The code for the look-backs: PREV, LAST_WHEN, ONCE and SINCE.

A look-back has a cell of state for each choice of the nodes that it names. One that names a single node, and reads only
that node, is *local*. It is stepped only when that node has written, started or stopped, or when a timer of it rings,
so a cut costs the same however many nodes there are. Any other is stepped for every choice at every cut.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from retroscope.rql.physical import Kind, Step
from retroscope.rql.tree import TEMPORAL
from retroscope.workers.evaluate.accumulators import END
from retroscope.workers.evaluate.alarms import Alarms
from retroscope.workers.evaluate.expressions import Binding, Expressions
from retroscope.workers.evaluate.running import Running
from retroscope.workers.evaluate.source import Value
from retroscope.workers.evaluate.windows import ARMED, PAYLOAD
from retroscope.workers.scan.batch import MISSING


class Memory(NamedTuple):
    """The tables of one quantity that a look-back keeps. Those of a timed one are as `windows` describes."""

    held: str
    slots: int  # in a cell of `held`; the first is the value
    kind: Kind
    blank: Any
    line: str = ""
    owner: int = 0  # of its timers


class LookBack:
    """PREV and LAST_WHEN have one memory, in which a type error stands as an object.

    ONCE and SINCE have their truth. If an operand can be a type error, they also have the truth that they would have if
    each such error were true, and the latest error. Where the two truths differ, that error is the result.
    """

    def __init__(self, expressions: Expressions, step: Step, alarms: Alarms, mark: Callable[[str], None]) -> None:
        self._expressions, self._source, self._step = expressions, expressions.source, step
        self._domain, self._alarms, self._mark = expressions.domains[False], alarms, mark
        self._is_truth = step.op in ("once", "since")
        self.memories = [self._memory(step.kind, step.detail.is_timed)]
        if self._is_truth and step.fallible:
            self.memories += self._memory(step.kind, step.detail.is_timed), self._memory(Kind.OBJECT, False)

    def _memory(self, kind: Kind, is_timed: bool) -> Memory:
        def table(prefix: str, each: int, fill: Any) -> str:
            dtype = object if fill is None else np.int64
            return self._source.table(prefix, lambda width: each * width**nodes, fill=fill, dtype=dtype)

        nodes, slots = self._step.detail.nodes, 2 if is_timed or self._step.op == "prev" else 1
        blank = None if kind is Kind.OBJECT else 0 if self._is_truth and not is_timed else MISSING
        memory = Memory(table("past", slots, blank), slots, kind, blank)
        if is_timed:
            owner = self._alarms.register(lambda: self._answer(memory))
            memory = memory._replace(line=table("line", 3, MISSING), owner=owner)
        return memory

    def _choice(self, ranks: Sequence[str]) -> str:
        choice = ranks[0] if ranks else "0"
        for rank in ranks[1:]:
            choice = f"({choice} * {self._domain.width} + {rank})"
        return choice

    def _cell(self, choice: str) -> str:
        cells = " * ".join(["g", *[self._domain.width] * self._step.detail.nodes])
        return self._source.let(f"{cells} + {choice}" if self._domain.per_key else choice)

    def read(self, ranks: Sequence[str]) -> Value:
        source, cell = self._source, self._cell(self._choice(ranks))
        first, *others = (f"{memory.held}[{memory.slots} * {cell}]" for memory in self.memories)
        if self._is_truth:
            truth = source.let(f"{first} == 1")
            fault = source.let(f"{others[1]} if {others[0]} == 1 and not {truth} else None") if others else ""
            return source.spoiled(Value(truth), Kind.BOOL, fault)
        if self._step.kind is not Kind.OBJECT:
            return source.decoded(first, self._step.kind)
        v = source.let(first)
        fault = source.let(f"{v} if type({v}) is Fault else None") if self._step.fallible else ""
        return source.spoiled(Value(v, source.let(f"{v} is not None")), Kind.OBJECT, fault)

    def step(self, ranks: Sequence[str]) -> None:
        with contextlib.ExitStack() as stack:
            for depth, rank in enumerate(ranks):
                stack.enter_context(self._expressions.binding(depth, Binding(rank, self._domain)))
            args = list(map(self._expressions.value, self._step.args))
        choice = self._source.let(self._choice(ranks))
        cell = self._cell(choice)
        (self._step_truths if self._is_truth else self._step_value)(args, cell)
        for memory in self.memories:
            if memory.line:
                self._advance(memory, choice, cell)

    def _step_value(self, args: Sequence[Value], cell: str) -> None:
        source, (held, _, kind, _, line, _), is_object = self._source, self.memories[0], self._step.kind is Kind.OBJECT
        now = source.let(f"{args[0].fault or None} or {args[0]}") if is_object else source.encoded(args[0], kind)
        last = f"{held}[2 * {cell} + 1]"
        if self._step.op == "prev":
            source.line(f"{held}[2 * {cell}], {last} = {last}, {now}")
        elif self._step.op == "last_when":
            with source.block(f"if {args[1]}" + f" or {args[1].fault}" * bool(args[1].fault)):
                source.line(f"{held}[{cell}] = " + f"{args[1].fault} or " * bool(args[1].fault) + now)
        else:
            with source.block(f"if {now} != {last}" + f" or type({now}) is not type({last})" * is_object):
                entry = f"append({line}, {cell}, queue, later(t, {args[1]}), {0 if is_object else now})"
                source.line(f"delayed[{entry} + {PAYLOAD}] = {now}" if is_object else entry, f"{last} = {now}")

    def _step_truths(self, args: Sequence[Value], cell: str) -> None:
        source, operands = self._source, [Value("1")] * (self._step.op == "once") + list(args)
        for at, memory in enumerate(self.memories[:2]):
            p, q, *window = (f"({a} | ({a.fault} is not None))" if at and a.fault else a.v for a in operands)
            if memory.line:
                source.line(
                    f"step_window({memory.held}, {memory.line}, {cell}, queue, t, {p}, {q}, {', '.join(window)})"
                )
            else:
                source.line(f"{memory.held}[{cell}] = {q} | ({p} & {memory.held}[{cell}])")
        for faults in self.memories[2:]:
            latest = f"{faults.held}[{cell}]"
            source.line(f"{latest} = {source.first_fault(*(arg.fault for arg in args)) or None} or {latest}")

    def _advance(self, memory: Memory, choice: str, cell: str) -> None:
        state = f"{memory.held}, {memory.line}, {cell}, queue"
        payloads = "delayed" if memory.kind is Kind.OBJECT else "queue"
        due = f"advance_window({state}, t)" if self._is_truth else f"advance_delay({state}, {payloads}, t)"
        self._alarms.arm(memory.owner, choice, memory.line, f"3 * {cell} + {ARMED}", due)

    def _answer(self, memory: Memory) -> None:
        source, cell = self._source, self._cell("member")
        armed, value = f"{memory.line}[3 * {cell} + {ARMED}]", f"{memory.held}[2 * {cell}]"
        with source.block(f"if {armed} == t"):
            before = source.variable(value)
            source.line(f"{armed} = MISSING")
            self._advance(memory, "member", cell)
            source.line(f"{self._alarms.changed} |= {value} != {before}")
            if self._step.detail.is_local:
                self._mark("member")


class LookBacks:
    def __init__(self, expressions: Expressions, steps: Sequence[Step], alarms: Alarms, *, is_carried: bool) -> None:
        """`steps` has each one after its parts. Carried ones stand still until the time that they were carried to."""
        self._moves = "t > carried_until" if is_carried else "1"
        self._expressions, self._source = expressions, expressions.source
        self._domain = domain = expressions.domains[False]
        self.all = {step: LookBack(expressions, step, alarms, self.mark) for step in steps if step.op in TEMPORAL}
        self._local = [step for step in self.all if step.detail.is_local]
        expressions.readers["recall"] = self._recall
        if self._local:
            self._owed, self._following = domain.table("owed"), domain.table("following")
            self._pending, self._begun = self._source.table("pending", fill=END), self._source.table("begun")

    def __bool__(self) -> bool:
        return bool(self.all)

    def _recall(self, step: Step) -> Value:
        return self.all[step.args[0]].read([self._expressions.bound[arg.detail].name for arg in step.args[1:]])

    def mark(self, rank: str, steps: str = "") -> None:
        """Have a node's local look-backs stepped at the next cut, and at one more for each level of PREV."""
        if self._local:
            steps = steps or str(1 + max(map(_levels_of_prev, self._local)))
            tables = f"{self._owed}, {self._following}, {self._pending}"
            self._source.line(f"mark({tables}, g, {self._domain.cell(rank)}, {rank}, {steps})")

    def step(self, dependents: Sequence[Running]) -> None:
        """Step all at a cut. `dependents` are the aggregates of local look-backs."""
        source, domain = self._source, self._domain
        if self._local:
            self._step_local(dependents)
        for step, look_back in self.all.items():
            if not step.detail.is_local:
                ranks = [source.name("each") for _ in range(step.detail.nodes)]
                for arg in step.args:
                    self._expressions.hoist(arg, ())
                choice = source.name("each")
                with (
                    source.only_if(self._moves),
                    source.block(f"for {choice} in range({' * '.join([domain.width] * len(ranks))})")
                    if ranks
                    else source.section(),
                ):
                    for rank in ranks:
                        source.line(f"{rank} = {choice} % {domain.width}", f"{choice} //= {domain.width}")
                    source.line(*["pause()"] * (len(ranks) > 1))
                    look_back.step(ranks)

    def _step_local(self, dependents: Sequence[Running]) -> None:
        source, domain, pending = self._source, self._domain, f"{self._pending}[g]"
        if not domain.is_ranked:  # a node has a past from the first cut on, even before it writes
            with source.block(f"if not {self._begun}[g]"):
                source.line(f"{self._begun}[g] = 1")
                with source.block(f"for due in range({domain.width})"):
                    self.mark("due")
        source.line(f"due = {pending}", f"{pending} = END")
        with source.block("while due != END"):
            cell = domain.cell("due")
            source.line(
                f"after, still_owed = {self._following}[{cell}], {self._owed}[{cell}] - 1", f"{self._owed}[{cell}] = 0"
            )
            with source.only_if(self._moves):
                for step in self._local:
                    self.all[step].step(["due"])
            for aggregate in dependents:
                aggregate.refresh("due")
            with source.block("if still_owed"):
                self.mark("due", "still_owed")
            source.line("due = after")


def _levels_of_prev(step: Step) -> int:
    return (step.op == "prev") + max(map(_levels_of_prev, step.args), default=0)
