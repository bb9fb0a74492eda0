"""The code for PREV, ONCE and SINCE.

A look-back has a state for each choice of the nodes that it names. One that names a single node, and reads only that
node, is *local*. It is stepped only when that node has written, started or stopped, or when a window of it runs out, so
a cut costs the same however many nodes there are. Any other is stepped for every choice at every cut.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from retroscope.blockstore.writes import FOREVER
from retroscope.rql.physical import Kind, Step
from retroscope.rql.tree import TEMPORAL
from retroscope.workers.evaluate.accumulators import END
from retroscope.workers.evaluate.expressions import Binding, Expressions
from retroscope.workers.evaluate.running import Running, Tree
from retroscope.workers.evaluate.source import Value
from retroscope.workers.scan.batch import MISSING


class LookBack:
    def __init__(self, expressions: Expressions, step: Step) -> None:
        self._expressions, self._source, self._step = expressions, expressions.source, step
        self._domain = expressions.domains[False]
        self._has_window = step.op == "once" and len(step.args) > 1
        # PREV has its result and the value to give next. The others have their truth, and if an operand can be a type
        # error, the truth that they would have if each such error were true. Where the two differ, it is the result.
        count = 2 if step.op == "prev" or step.fallible else 1
        self._tables = [self._table(step.kind is Kind.OBJECT) for _ in range(count)]
        self._faults = [self._table(True) for _ in range(count * step.fallible)]
        self.timers = [
            Tree(self._source, self._domain) for _ in range(count * (self._has_window and step.detail.is_local))
        ]

    def _table(self, of_objects: bool) -> str:
        nodes = self._step.detail.nodes
        fill, dtype = (None, object) if of_objects else (MISSING, "int64")
        return self._source.table("past", lambda width: width**nodes, fill=fill, dtype=dtype)

    def _cell(self, ranks: Sequence[str]) -> str:
        cell = "g"
        for rank in ranks:
            cell = f"({cell} * {self._domain.width} + {rank})"
        return self._source.let(cell)

    def read(self, ranks: Sequence[str]) -> Value:
        source, cell = self._source, self._cell(ranks)
        held = [f"{table}[{cell}]" for table in self._tables]
        fault = source.let(f"{self._faults[0]}[{cell}]") if self._faults else ""
        if self._step.kind is Kind.OBJECT:
            return Value(v := source.let(held[0]), source.let(f"{v} is not None"), fault)
        if self._step.op == "prev":
            value = source.decoded(held[0], self._step.kind)
            return Value(value.v, value.ok, fault)
        truths = [source.let(f"{each} > t" if self._has_window else f"{each} == 1") for each in held]
        return source.spoiled(
            Value(truths[0]), Kind.BOOL, fault and source.let(f"{fault} if {truths[1]} > {truths[0]} else None")
        )

    def step(self, ranks: Sequence[str]) -> None:
        source, step = self._source, self._step
        with contextlib.ExitStack() as stack:
            for depth, rank in enumerate(ranks):
                stack.enter_context(self._expressions.binding(depth, Binding(rank, self._domain)))
            args = list(map(self._expressions.value, step.args))
        cell = self._cell(ranks)
        if step.op == "prev":
            now = args[0].v if step.kind is Kind.OBJECT else source.encoded(args[0], step.kind)
            for tables, value in ((self._tables, now), (self._faults, args[0].fault or "None")):
                if tables:
                    source.line(f"{tables[0]}[{cell}] = {tables[1]}[{cell}]", f"{tables[1]}[{cell}] = {value}")
            return
        if self._faults:
            latest = f"{self._faults[0]}[{cell}]"
            source.line(f"{latest} = {source.first_fault(*(arg.fault for arg in args)) or None} or {latest}")
        for at, table in enumerate(self._tables):
            p, *q = (f"({arg} | ({arg.fault} is not None))" if at and arg.fault else arg.v for arg in args)
            held = f"{table}[{cell}]"
            if not self._has_window:
                source.line(f"{held} = {q[0]} | ({p} & ({held} == 1))" if q else f"{held} = {p} | ({held} == 1)")
                continue
            # It holds before this time: for ever while p is true, and then for one more window.
            ends = f"min(t, {FOREVER - 1} - {q[0]}) + {q[0]}"
            source.line(f"{held} = {FOREVER} if {p} else {ends} if {held} == {FOREVER} else {held}")
            if self.timers:
                source.line(
                    self.timers[at].put(ranks[0], f"-{held} if ({held} > t) & ({held} < {FOREVER}) else MISSING")
                )


class LookBacks:
    def __init__(self, expressions: Expressions, steps: Sequence[Step]) -> None:
        """`steps` has each one after its parts."""
        self._expressions, self._source = expressions, expressions.source
        self._domain = domain = expressions.domains[False]
        self._all = {step: LookBack(expressions, step) for step in steps if step.op in TEMPORAL}
        self._local = [step for step in self._all if step.detail.is_local]
        expressions.readers["recall"] = self._recall
        if self._local:
            self._owed, self._following = domain.table("owed"), domain.table("following")
            self._pending, self._begun = self._source.table("pending", fill=END), self._source.table("begun")

    def __bool__(self) -> bool:
        return bool(self._all)

    def _recall(self, step: Step) -> Value:
        return self._all[step.args[0]].read([self._expressions.bound[arg.detail].name for arg in step.args[1:]])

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
        for step, look_back in self._all.items():
            if not step.detail.is_local:
                ranks = [source.name("each") for _ in range(step.detail.nodes)]
                for arg in step.args:
                    self._expressions.hoist(arg, ())
                choice = source.name("each")
                with (
                    source.block(f"for {choice} in range({' * '.join([domain.width] * len(ranks))})")
                    if ranks
                    else source.section()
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
        for timer in (timer for step in self._local for timer in self._all[step].timers):
            with source.block(f"while {timer.best} >= -t"):
                source.line(f"due = take_best({timer.table}, {timer.place})")
                self.mark("due")
        source.line(f"due = {pending}", f"{pending} = END")
        with source.block("while due != END"):
            cell = domain.cell("due")
            source.line(
                f"after, still_owed = {self._following}[{cell}], {self._owed}[{cell}] - 1", f"{self._owed}[{cell}] = 0"
            )
            for step in self._local:
                self._all[step].step(["due"])
            for aggregate in dependents:
                aggregate.refresh("due")
            with source.block("if still_owed"):
                self.mark("due", "still_owed")
            source.line("due = after")


def _levels_of_prev(step: Step) -> int:
    return (step.op == "prev") + max(map(_levels_of_prev, step.args), default=0)
