"""Expressions as a list of steps, each of which makes one column from a frame and earlier columns.

A column has a row for each cut, except inside a running aggregate, where it has one for each event: the value for the
member that the event wrote.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from retroscope.rql.catalog import Type
from retroscope.rql.members import MEMBER, domain_variable, without_prev
from retroscope.rql.plan import Plan
from retroscope.rql.tree import Bound, Const, Each, Expr, Op, Var, op
from retroscope.rql.types import NUMBER, Scope
from retroscope.workers.batch import MISSING, TICK, Array
from retroscope.workers.frame import Frame, Places
from retroscope.workers.kernels.distinct import Distinct
from retroscope.workers.kernels.latest import Earlier, Latest
from retroscope.workers.kernels.ranking import Extremes, Kth, in_float_order
from retroscope.workers.kernels.sums import FloatSum, IntegerSum, Pulse
from retroscope.workers.kernels.temporal import Previous, Since, Within
from retroscope.workers.kernels.vectors import NULL, OPERATORS, UNLIKE, Vector, decode, encode, full
from retroscope.workers.labels import Labels

Step: TypeAlias = Callable[..., Vector]


class _Inside(NamedTuple):
    """Within a running aggregate."""

    by_pair: bool
    scope: Scope

    def places(self, frame: Frame) -> Places:
        return frame.by_pair if self.by_pair else frame.by_node


class Program:
    def __init__(self, plan: Plan, texts: Labels, *, has_ticks: bool) -> None:
        self._plan = plan
        self._typer = plan.typer
        self._texts = texts
        self._every_event_writes = not has_ticks
        self._steps: list[tuple[Step, tuple[int, ...]]] = []
        self._extremes: dict[Each, int] = {}
        self._numbers: dict[tuple[Expr, bool | None], int] = {}

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, expr: Expr, inside: _Inside | None = None) -> int:
        """Return the number of the column that `run` gives for an expression."""
        name = expr, inside.by_pair if inside else None
        if name not in self._numbers:
            self._numbers[name] = self._compile(expr, inside)
        return self._numbers[name]

    def run(self, frame: Frame) -> list[Vector]:
        """Every frame must pass through here, in order."""
        columns: list[Vector] = []
        with np.errstate(all="ignore"):
            for step, args in self._steps:
                columns.append(step(frame, *(columns[arg] for arg in args)))
        return columns

    def _step(self, step: Step, *args: int) -> int:
        self._steps.append((step, args))
        return len(self._steps) - 1

    def _type(self, expr: Expr, inside: _Inside | None) -> Type:
        return self._typer.facts(expr, inside.scope if inside else {}).types

    def _compile(self, expr: Expr, inside: _Inside | None) -> int:
        kind = self._type(expr, inside)
        match expr:
            case _ if not kind:
                return self._step(lambda _: NULL)
            case Const(value):
                constant = Vector(np.array(self._texts.number(value) if isinstance(value, str) else value))
                return self._step(lambda _: constant)
            case Bound() | Op("node"):
                return self._step(lambda frame: Vector(frame.batch.node.astype(np.int64)))
            case Op("at", (Var() as variable, Const(node))):
                return self._on_node(variable, node, kind)
            case Op("at", (Var() as variable, _)) if inside:
                return self._of_member(variable, kind, inside)
            case Op(name, (Each() as each, *rest)):
                return self._aggregate(name.removeprefix("running "), each, rest, kind)
            case Op("prev" | "once" | "since"):
                return self._temporal(expr, kind, inside)
        assert isinstance(expr, Op)
        args = [self.add(arg, inside) for arg in expr.args]
        if expr.name == "tuple":
            return self._step(lambda frame, *values: _tuples(values, len(frame.batch)), *args)
        operator = OPERATORS[expr.name]
        if expr.name in UNLIKE:
            left, right = (self._type(arg, inside) for arg in expr.args)
            operator = operator if left == right or left | right == NUMBER else UNLIKE[expr.name]
        return self._step(lambda _, *values: operator(*values), *args)

    def _of_member(self, variable: Var, kind: Type, inside: _Inside) -> int:
        variables = self._plan.query.variables
        if self._every_event_writes and len(variables) == 1:
            return self._step(lambda frame: decode(frame.batch.code, kind))
        number, latest = variables.index(variable), Latest()
        return self._step(
            lambda frame: decode(latest(inside.places(frame), frame.batch.code, frame.batch.variable == number), kind)
        )

    def _on_node(self, variable: Var, node: object, kind: Type) -> int:
        number, latest = self._plan.query.variables.index(variable), Latest()
        place = self._plan.nodes.index(node) if node in self._plan.nodes else -1

        def step(frame: Frame) -> Vector:
            batch, places = frame.batch, frame.by_node
            one_member = Places(places.group, np.zeros_like(places.rank), (places.shape[0], 1))
            writes = (batch.variable == number) & (batch.node == place)
            return decode(frame.at_cuts(latest(one_member, batch.code, writes)), kind)

        return self._step(step)

    def _element(self, domain: Expr, element: Expr, inside: _Inside) -> int:
        """Add an element that is NULL for the members outside its domain."""
        variable, value = domain_variable(domain), self.add(element, inside)
        if variable is not None:
            own = self.add(op("at", variable, Bound(MEMBER)), inside)
            return value if value == own else self._step(lambda _, value, own: value.where(own.valid), value, own)
        if self._every_event_writes:
            return value
        latest = Latest()

        def step(frame: Frame, value: Vector) -> Vector:
            seen = latest(frame.by_node, np.zeros_like(frame.batch.code), frame.batch.variable != TICK)
            return value.where(decode(seen, Type.INT).valid)

        return self._step(step, value)

    def _aggregate(self, name: str, each: Each, rest: list[Expr], kind: Type) -> int:
        variable = domain_variable(each.source)
        inside = _Inside(variable is not None and self._typer.by_pair(variable), self._typer.inside(each, {}))
        element = self._element(each.source, each.element, inside)
        if name == "changes":
            steady = self._element(each.source, without_prev(each.element), inside)
            return self._step(_changes(inside), element, steady)
        if name == "cardinality":
            columns = len(each.element.args) if isinstance(each.element, Op) and each.element.name == "tuple" else 1
            return self._step(_cardinality(columns, inside), element)
        if name in ("min", "max"):
            if each not in self._extremes:
                self._extremes[each] = self._step(_extremes(kind, inside), element)
            side = ("max", "min").index(name)
            return self._step(
                lambda frame, both, element: _ranked(frame, both.data[side], kind, has_nulls=element.valid is not None),
                self._extremes[each],
                element,
            )
        if name == "kth":
            return self._step(_kth(kind, inside), element, *map(self.add, rest))
        return self._step(_sum(name, kind, inside), element)

    def _temporal(self, expr: Op, kind: Type, inside: _Inside | None) -> int:
        def truths(frame: Frame, condition: Vector) -> Array:
            return full(condition.is_true(), len(frame.times))

        match expr:
            case Op("prev", (value,)) if inside:
                earlier, places = Earlier(), inside.places
                return self._step(
                    lambda frame, now: decode(
                        earlier(places(frame), encode(now, len(frame.batch)), frame.batch.time), kind
                    ),
                    self.add(value, inside),
                )
            case Op("prev", (value,)):
                previous = Previous()
                return self._step(
                    lambda frame, now: decode(previous(frame, encode(now, len(frame.times))), kind), self.add(value)
                )
            case Op("once", (condition, Const(int() as window_ns))):
                within = Within(window_ns)
                return self._step(lambda frame, now: Vector(within(frame, truths(frame, now))), self.add(condition))
        since = Since()
        conditions = expr.args if expr.name == "since" else (Const(True), *expr.args)
        return self._step(
            lambda frame, keeps, starts: Vector(since(frame, truths(frame, keeps), truths(frame, starts))),
            *map(self.add, conditions),
        )


def _tuples(values: tuple[Vector, ...], rows: int) -> Vector:
    valid = np.logical_and.reduce([full(value.is_valid(), rows) for value in values])
    return Vector(np.stack([encode(Vector(value.data), rows) for value in values], axis=1), valid)


def _sum(name: str, kind: Type, inside: _Inside) -> Step:
    kernel = FloatSum() if kind == Type.FLOAT else IntegerSum()

    def step(frame: Frame, element: Vector) -> Vector:
        if name == "sum":
            values = element.data if element.valid is None else np.where(element.valid, element.data, 0)
        else:
            values = element.is_valid() if name == "count" else element.is_true()
        totals = frame.at_cuts(kernel(inside.places(frame), full(values, len(frame.batch))))
        return Vector(totals > 0 if name == "exists" else totals)

    return step


def _changes(inside: _Inside) -> Step:
    """Count each member as if the cut had not written it, and correct that for those that it has."""
    total, pulse = IntegerSum(), Pulse()

    def step(frame: Frame, actual: Vector, steady: Vector) -> Vector:
        places, counted = inside.places(frame), full(steady.is_valid(), len(frame.batch))
        corrections = pulse(places, np.subtract(actual.is_valid(), counted, dtype=np.int64), frame.batch.time)
        return Vector(frame.at_cuts(total(places, counted) + corrections))

    return step


def _cardinality(columns: int, inside: _Inside) -> Step:
    distinct = Distinct(columns)

    def step(frame: Frame, element: Vector) -> Vector:
        if columns == 1 or element is NULL:
            codes = np.repeat(encode(element, len(frame.batch))[:, None], columns, axis=1)
        else:
            codes = element.data.copy()
            codes[:, 0] = np.where(element.is_valid(), codes[:, 0], MISSING)
        # A step that writes several variables of a member need not be followed through the tuples on the way.
        places = inside.places(frame)
        settles = np.append(places.rank[1:] != places.rank[:-1], True)
        settles[slice(None) if frame.ends is None else frame.ends] = True
        return Vector(frame.at_cuts(distinct(places, codes, settles)))

    return step


def _in_order(codes: Array, kind: Type) -> Array:
    return in_float_order(codes) if kind == Type.FLOAT else codes


def _extremes(kind: Type, inside: _Inside) -> Step:
    extremes = Extremes()
    return lambda frame, element: Vector(
        extremes(inside.places(frame), _in_order(encode(element, len(frame.batch)), kind))
    )


def _kth(kind: Type, inside: _Inside) -> Step:
    kth = Kth()

    def step(frame: Frame, element: Vector, k: Vector) -> Vector:
        codes, ks = _in_order(encode(element, len(frame.batch)), kind), frame.at_events(encode(k, len(frame.times)))
        return _ranked(frame, kth(inside.places(frame), codes, ks), kind, has_nulls=True)

    return step


def _ranked(frame: Frame, codes: Array, kind: Type, *, has_nulls: bool) -> Vector:
    return decode(_in_order(frame.at_cuts(codes), kind), kind, has_nulls=has_nulls)
