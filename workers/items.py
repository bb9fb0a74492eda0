"""A query's condition and items at chosen cuts, from the kernels or from the general evaluator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retroscope.blockstore.values import TRUE
from retroscope.rql.catalog import Type
from retroscope.rql.kernels import first_obstacle
from retroscope.rql.plan import Plan
from retroscope.rql.rewrite import conjuncts
from retroscope.rql.times import format_time
from retroscope.rql.tree import Expr, Op, Var, walk
from retroscope.workers.batch import Array
from retroscope.workers.feeder import Feeder
from retroscope.workers.frame import Frame
from retroscope.workers.general.compiler import Compiler, Lives
from retroscope.workers.general.evaluator import Evaluator
from retroscope.workers.general.faults import Fault, attempt, attempt_truth
from retroscope.workers.general.scene import Closure
from retroscope.workers.general.witnesses import compile_why
from retroscope.workers.kernels.program import Program
from retroscope.workers.kernels.vectors import Vector, full
from retroscope.workers.pages import Failure, Shown
from retroscope.workers.values import shown

_NO_KEY = "(no key)"


@dataclass(frozen=True)
class Engine:
    """What the parts of one search share."""

    plan: Plan
    feeder: Feeder
    program: Program
    lives: Lives
    pause: Closure

    def compiler(self) -> Compiler:
        return Compiler(self.plan, self.program, self.lives, self.pause)

    def column(self, expr: Expr, types: Type) -> int | None:
        """Add an expression to the program, if it has one of these types and the kernels can do all of it."""
        typer = self.plan.typer
        fits = typer.facts(expr, {}).types in types and first_obstacle(expr, typer) is None
        return self.program.add(expr) if fits else None


def failure_of(fault: Fault, whole: Expr, time: int) -> Failure:
    names = sorted({part.name for part in walk(fault.expr) if isinstance(part, Var)})
    names = names or sorted({part.name for part in walk(whole) if isinstance(part, Var)})
    about = f", in the values of {', '.join(names)}" if names else ""
    span = next(
        (part.span for root in (fault.expr, whole) for part in walk(root) if isinstance(part, Op) and part.span), None
    )
    return Failure(f"{fault.problem}{about} at {format_time(time)}", span)


class Condition:
    def __init__(self, engine: Engine) -> None:
        self._when = engine.plan.when
        self._enough = engine.plan.query.limit if engine.plan.query.stops_at_limit else None
        self._column = engine.column(self._when, Type.BOOL)
        if self._column is None:
            guards = (engine.column(part, Type.BOOL) for part in conjuncts(self._when))
            self._guards = [guard for guard in guards if guard is not None]
            compiler = engine.compiler()
            self._closure = compiler.compile(self._when, {})
            self._evaluator = Evaluator(compiler, engine.feeder)

    def matches(self, frame: Frame, columns: Sequence[Vector], first: int) -> tuple[Array, Failure | None]:
        """Test the cuts from number `first`. The result stops short at a failure, or once LIMIT has enough."""
        cuts = len(frame.times)
        if self._column is not None:
            return full(columns[self._column].is_true(), cuts)[first:], None
        possible = np.arange(cuts) >= first
        for guard in self._guards:
            possible &= ~columns[guard].is_false()
        tried, closure, when = np.flatnonzero(possible), self._closure, self._when
        hits: list[int] = []
        end, failure = cuts, None
        outcomes = self._evaluator.run(frame, columns, tried, lambda: attempt_truth(closure, when))
        for outcome, cut in zip(outcomes, tried.tolist(), strict=True):
            if outcome is TRUE:
                hits.append(cut)
                if len(hits) == self._enough:
                    end = int(np.searchsorted(frame.times, frame.times[cut], "right"))
            elif type(outcome) is Fault and cut < end:
                end = int(np.searchsorted(frame.times, frame.times[cut]))
                failure = failure_of(outcome, when, int(frame.times[cut]))
            if cut + 1 >= end < cuts:
                break
        matched = np.zeros(cuts, np.bool_)
        matched[hits] = True
        return matched[first:end], failure


class Items:
    def __init__(self, engine: Engine, exprs: Sequence[Expr], *, explains: bool = False) -> None:
        compiler = engine.compiler()
        self._exprs = exprs
        self._scene = compiler.scene
        self._closures = [_state(compiler, e) if isinstance(e, Var) else compiler.compile(e, {}) for e in exprs]
        self._why = compile_why(compiler) if explains else None
        self._evaluator = Evaluator(compiler, engine.feeder, keeps_times=explains)

    def outcomes(self, frame: Frame, columns: Sequence[Vector], cuts: Array) -> Iterator[list[Any]]:
        """Yield values and faults. This or `show` must be run to its end for every frame."""
        return self._evaluator.run(frame, columns, cuts, lambda: list(map(attempt, self._closures)))

    def show(self, frame: Frame, columns: Sequence[Vector], cuts: Array) -> Iterator[Shown]:
        return self._evaluator.run(frame, columns, cuts, self._show)

    def _show(self) -> Shown:
        result = Shown([], why=self._why() if self._why else None)
        for place, (expr, closure) in enumerate(zip(self._exprs, self._closures, strict=True)):
            try:
                result.values.append(closure() if type(expr) is Var else shown(closure()))
            except Fault as fault:
                result.values.append(None)
                result.failures = {**(result.failures or {}), place: failure_of(fault, expr, self._scene.time)}
        return result


def _state(compiler: Compiler, variable: Var) -> Closure:
    values, number = compiler.scene.values, compiler.number(variable)
    if not compiler.plan.typer.by_pair(variable):
        return lambda: {node: shown(value) for node, value in sorted(values[number].items())}

    def by_node_and_key() -> dict[str, dict[str, Any]]:
        state: dict[str, dict[str, Any]] = {}
        for (node, key), value in sorted(values[number].items(), key=lambda entry: (entry[0][0], entry[0][1] or "")):  # type: ignore[str-unpack]
            state.setdefault(node, {})[_NO_KEY if key is None else key] = shown(value)
        return state

    return by_node_and_key
