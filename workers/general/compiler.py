"""From expressions to closures. The parts that the kernels can do become inputs."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from retroscope.blockstore.values import FALSE, TRUE, freeze
from retroscope.rql.catalog import Type
from retroscope.rql.kernels import first_obstacle
from retroscope.rql.members import domain_variable, is_domain
from retroscope.rql.plan import Plan
from retroscope.rql.tree import (
    NODES,
    NULL,
    TEMPORAL,
    Bound,
    Const,
    Each,
    Expr,
    Op,
    Var,
    children,
    free_names,
    uses,
    walk,
)
from retroscope.workers.general import running
from retroscope.workers.general.faults import Fault, attempt_truth, settled
from retroscope.workers.general.operators import OPERATORS, members
from retroscope.workers.general.running import Range
from retroscope.workers.general.scene import Closure, Scene, Watch
from retroscope.workers.general.temporal import temporal
from retroscope.workers.kernels.program import Program

Names: TypeAlias = Mapping[str, int]
Lives: TypeAlias = Mapping[str, Sequence[int]]  # for each node, the times at which it came alive and ceased to be


class Compiler:
    def __init__(self, plan: Plan, program: Program, lives: Lives, pause: Closure) -> None:
        """Long loops call `pause`, which may raise to end them."""
        self.plan = plan
        self.scene = Scene(len(plan.query.variables))
        self.inputs: list[tuple[int, Type]] = []  # columns of the program
        self.steps: list[Closure] = []  # to call at every cut, in this order, before any other closure
        self.reads: set[int] = set()  # the variables whose writes the closures need
        self.pause = pause
        self._program = program
        self._lives = lives
        self._closed: dict[Expr, Closure] = {}

    def compile(self, expr: Expr, names: Names) -> Closure:
        if not isinstance(expr, Op) or free_names(expr):
            return self._open(expr, names)
        if expr not in self._closed:
            self._closed[expr] = self._close(expr)
        return self._closed[expr]

    def number(self, variable: Var) -> int:
        number = self.plan.query.variables.index(variable)
        self.reads.add(number)
        return number

    def range(self, each: Each, names: Names) -> tuple[Range, Names]:
        scene, values, source, name = self.scene, self.scene.values, each.source, self.scene.new_name()
        inner = {**names, each.name: name}
        if not is_domain(source):
            collection = self.compile(source, names)
            return Range(name, lambda: () if (found := collection()) is None else members(source, found)), inner
        if (variable := domain_variable(source)) is None:
            self.reads.update(range(len(values)))
            return Range(name, lambda: scene.world.nodes), inner
        number = self.number(variable)
        return Range(name, lambda: values[number]), inner

    def _close(self, expr: Op) -> Closure:
        scene = self.scene
        if first_obstacle(expr, self.plan.typer) is None:
            position = len(self.inputs)
            self.inputs.append((self._program.add(expr), self.plan.typer.facts(expr, {}).types))
            return lambda: scene.inputs[position]
        closure = self._open(expr, {})
        if expr.name in TEMPORAL:
            return closure
        watches = self._watches(expr, by_pair=False)
        return running.remembered(scene, closure, watches, depends_on_time=uses(expr, TEMPORAL | {"alive"}))

    def _watches(self, expr: Expr, *, by_pair: bool) -> set[Watch]:
        typer, read = self.plan.typer, {part for part in walk(expr) if isinstance(part, Var)}
        watches = {Watch(self.number(variable), by_pair and typer.by_pair(variable)) for variable in read}
        if uses(expr, {"nodes"}):
            watches.update(Watch(self.number(variable), False) for variable in self.plan.query.variables)
        return watches

    def _open(self, expr: Expr, names: Names) -> Closure:
        scene, values, bound = self.scene, self.scene.values, self.scene.bound
        match expr:
            case Const(value):
                constant = freeze(value)
                return lambda: constant
            case Bound(written):
                name = names[written]
                return lambda: bound[name]
            case Each():
                return self._generator(expr, names)
            case Op("at", (Var() as variable, Bound(written))):
                number, name = self.number(variable), names[written]
                return lambda: values[number].get(bound[name])
            case Op("at", (Var() as variable, node)):
                number, holder = self.number(variable), self.compile(node, names)
                return lambda: values[number].get(holder())
            case Op("node", (Bound(written),)):
                name = names[written]
                return lambda: bound[name][0]
            case Op("nodes"):
                nodes = self.range(Each("", NODES, NULL), names)[0].members
                return lambda: frozenset(nodes())
            case Op("exists", (Each() as each,)):
                return self._exists(expr, each, names)
            case Op(_, (Each() as each, *_)) if expr.name.startswith("running "):
                return self._running(expr, each, names)
        assert isinstance(expr, Op)
        args = [self.compile(arg, names) for arg in expr.args]
        if expr.name in TEMPORAL:
            step, read = temporal(scene, expr, args, [names[each] for each in free_names(expr)], self.plan.nodes)
            self.steps.append(step)
            return read
        if expr.name == "alive":
            return _strict(expr, self._is_alive, args)
        return _strict(expr, OPERATORS[expr.name], args) if expr.name in OPERATORS else _lenient(expr, args)

    def _is_alive(self, _: Expr, node: Any) -> Any:
        return TRUE if bisect_right(self._lives.get(node, ()), self.scene.time) % 2 else FALSE

    def _generator(self, each: Each, names: Names) -> Closure:
        (name, source), inner = self.range(each, names)
        element, bound = self._paused(each.element, inner), self.scene.bound

        def closure() -> tuple[Any, ...]:
            elements = []
            for bound[name] in source():
                elements.append(element())
            return tuple(elements)

        return closure

    def _exists(self, expr: Op, each: Each, names: Names) -> Closure:
        (name, source), inner = self.range(each, names)
        body, bound = self._paused(each.element, inner), self.scene.bound

        def closure() -> Any:
            outcome: Any = FALSE
            for bound[name] in source():
                truth = attempt_truth(body, expr)
                if truth is TRUE:
                    return TRUE
                if type(truth) is Fault:
                    outcome = truth
            return settled(outcome)

        return closure

    def _paused(self, element: Expr, names: Names) -> Closure:
        """Compile the body of a loop so that, if it has loops of its own, it can be stopped."""
        body, pause = self.compile(element, names), self.pause

        def closure() -> Any:
            pause()
            return body()

        return closure if any(isinstance(part, Each) and free_names(part) for part in walk(element)) else body

    def _running(self, expr: Op, each: Each, names: Names) -> Closure:
        over, inner = self.range(each, names)
        watches = self._watches(each, by_pair=True)
        if expr.name == "running pairs":
            (second,) = children(each.element)
            assert isinstance(second, Each)
            other, inner = self.range(second, inner)
            body = self.compile(second.element, inner)
            return running.pairs(self.scene, expr, (over, other), body, watches, self.pause)
        k = self.compile(expr.args[1] if len(expr.args) > 1 else NULL, names)
        return running.aggregate(self.scene, expr, over, self.compile(each.element, inner), k, watches)


def _strict(expr: Op, apply: Callable[..., Any], args: Sequence[Closure]) -> Closure:
    """NULL if any argument is, but only once all are known not to fault."""
    if len(args) == 1:
        (only,) = args
        return lambda: None if (value := only()) is None else apply(expr, value)
    if len(args) > 2:
        return lambda: None if None in (values := [arg() for arg in args]) else apply(expr, *values)
    left, right = args
    if isinstance(expr.args[1], Const) and (constant := right()) is not None:
        return lambda: None if (value := left()) is None else apply(expr, value, constant)

    def closure() -> Any:
        first, second = left(), right()
        return None if first is None or second is None else apply(expr, first, second)

    return closure


def _lenient(expr: Op, args: Sequence[Closure]) -> Closure:
    """The operators that can do without some argument's value."""
    match expr.name, args:
        case "isnull", [value]:
            return lambda: TRUE if value() is None else FALSE
        case "holds", [condition]:
            return lambda: settled(attempt_truth(condition, expr)) or FALSE
        case "if", [condition, then, otherwise]:
            return lambda: then() if settled(attempt_truth(condition, expr)) is TRUE else otherwise()
        case "set", _:
            return lambda: frozenset([member() for member in args]) - {None}
    left, right = args
    decisive = {"and": FALSE, "or": TRUE}[expr.name]

    def closure() -> Any:
        first = attempt_truth(left, expr)
        if first is decisive or (second := attempt_truth(right, expr)) is decisive:
            return decisive
        settled(first)
        return settled(second) and first and second

    return closure
