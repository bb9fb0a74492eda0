"""From a rewritten expression to typed steps: machine words wherever they give the exact result, and objects elsewhere.

The store's catalog bounds every number. Where a bound does not prove that a machine word will do, a *hopeful* lowering
uses one all the same and marks the step `checked`. An exact lowering uses an object there.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from retroscope.rql.catalog import Type
from retroscope.rql.check.types import EXACT_IN_FLOAT, NUMBER, Facts, Scope, Typer, as_nodes
from retroscope.rql.operators import AGGREGATES, OPERATORS
from retroscope.rql.physical import Fold, Input, Kind, Past, Step
from retroscope.rql.rules.domains import MEMBER, domain_variable, is_domain, is_local
from retroscope.rql.rules.running import is_symmetric
from retroscope.rql.tree import NODES, TEMPORAL, Bound, Const, Each, Expr, Op, Var, free_names, op, uses, window_of

FITS_INT64 = 9e18  # leaves room for the rounding of the bounds themselves
SUMS_WITHOUT_OVERFLOW = 1e290
_MIXED_MAGNITUDE = 2.0**50  # an integer up to this can be told from a float in one word
_KINDS = {Type(0): Kind.NULL, Type.BOOL: Kind.BOOL, Type.INT: Kind.INT, Type.FLOAT: Kind.FLOAT, Type.TEXT: Kind.TEXT}
_KINDS |= {NUMBER: Kind.NUMBER}
_NUMERIC = frozenset({Kind.INT, Kind.FLOAT, Kind.NUMBER})
_FOLDS = AGGREGATES | {"pairs", "first cause", "every cause"}
_RESULTS = {"truth": Kind.BOOL, "count": Kind.INT}


def input_of(variable: Var, number: int, typer: Typer) -> Input:
    facts = typer.member(variable, {})
    kind = _KINDS.get(facts.types, Kind.OBJECT)
    # The least int64 stands for NULL, so no variable that may hold it can be a machine integer.
    fits = facts.magnitude <= {Kind.INT: 2.0**63, Kind.NUMBER: _MIXED_MAGNITUDE}.get(kind, math.inf)
    return Input(variable, number, kind if fits else Kind.OBJECT, typer.by_pair(variable))


class _Names(NamedTuple):
    steps: Mapping[str, Step]
    facts: Scope

    @property
    def depth(self) -> int:
        return max((step.detail + 1 for step in self.steps.values()), default=0)


class Lowering:
    def __init__(self, typer: Typer, inputs: tuple[Input, ...], *, hopeful: bool, least_running: int = 0) -> None:
        """An aggregate over fewer members than `least_running` is worked out anew whenever it is needed."""
        self._typer = typer
        self._inputs = {each.variable: each for each in inputs}
        self._hopeful = hopeful
        self._least_running = least_running
        self._made: dict[Step, Step] = {}

    def value(self, expr: Expr) -> Step:
        return self._lower(expr, _Names({}, {}))

    def condition(self, expr: Expr) -> Step:
        return self._truth(self.value(expr), expr)

    def within(self, expr: Expr, bound: Mapping[str, Step], facts: Scope) -> Step:
        """Lower an expression whose free names the caller binds."""
        return self._lower(expr, _Names(bound, facts))

    def look_back(self, expr: Op) -> Step:
        """Lower a look-back alone, whatever nodes around it bind its names."""
        return self._past(expr, as_nodes(free_names(expr)))

    def _lower(self, expr: Expr, names: _Names) -> Step:
        # Equal steps are made the same object, so that comparing them later is quick.
        step = self._step(expr, names if names.steps and free_names(expr) else _Names({}, {}))
        return self._made.setdefault(step, step)

    def _step(self, expr: Expr, names: _Names) -> Step:
        match expr:
            case Const(value):
                kind = Kind.OBJECT if value == -(2**63) else _KINDS[self._typer.facts(expr, {}).types]
                return Step("null", kind) if value is None else Step("const", kind, detail=expr)
            case Bound(name):
                return names.steps[name]
            case Var():
                return Step("state", self._inputs[expr].kind, detail=self._inputs[expr])
            case Op("nodes"):
                return self._lower(op("collect", Each(MEMBER, NODES, Bound(MEMBER))), names)
            case Op("at", (Var() as variable, holder)):
                source = self._inputs[variable]
                kind = Kind.OBJECT if source.kind is Kind.NUMBER and not self._hopeful else source.kind
                return Step("at", kind, (_as_node(self._lower(holder, names)),), source, expr=expr)
            case Op("age", value):
                return self._lower(op("-", op("now"), Op("written", value)), names)
            case Op("aged" | "written" as name, (Op("at", (Var() as variable, holder)), *_)):
                return Step(name, Kind.INT, (_as_node(self._lower(holder, names)),), self._inputs[variable])
            case Op("set", members) if all(isinstance(member, Const) for member in members):
                return Step("const", Kind.OBJECT, detail=members, expr=expr)
            case Op(name, (Each() | Op("set"), *_)) if name.removeprefix("running ") in _FOLDS:
                return self._aggregate(expr, names)
            case Op(name) if name in TEMPORAL:
                past = self._past(expr, names.facts)
                return Step("recall", past.kind, (past, *(names.steps[name] for name in sorted(free_names(expr)))))
        assert isinstance(expr, Op)
        args = [self._lower(arg, names) for arg in expr.args]
        match expr.name:
            case "node":
                return Step("node", Kind.TEXT, tuple(args))
            case "key":
                return Step("key", Kind.TEXT, () if self._typer.per_key else tuple(args))
            case "now":
                return Step("now", Kind.INT)
            case "alive" | "run":
                return Step(expr.name, Kind.BOOL if expr.name == "alive" else Kind.INT, (_as_node(args[0]),))
            case "if":
                return self._choice(expr, args, names)
            case "attempt":
                return Step("attempt", args[0].kind, tuple(args))
            case "cause":
                return Step("cause", Kind.OBJECT, (args[0],), expr.args[1])
            case "set" | "tuple" | "causes":
                return Step(expr.name, Kind.OBJECT, tuple(map(_boxed, args)), expr=expr)
        return self._operator(expr, args, names)

    def _operator(self, expr: Op, args: list[Step], names: _Names) -> Step:
        operator = OPERATORS[expr.name]
        if operator.known:
            operands = [self._truth(arg, expr) for arg in args] if operator.takes == "conditions" else args
            return Step(expr.name, Kind.BOOL, tuple(operands))
        if any(arg.kind is Kind.NULL for arg in args) and not any(arg.fallible for arg in args):
            return Step("null", Kind.NULL)
        native = None
        if operator.takes == "numbers":
            native = self._arithmetic(expr, args, names)
        elif expr.name == "in" and args[1].op == "const" and args[1].kind is Kind.OBJECT:
            is_listed = isinstance(args[1].detail, tuple) and args[0].kind is not Kind.OBJECT
            native = Step("among", Kind.BOOL, (args[0],), args[1].detail) if is_listed else None
        elif operator.gives == "truth" and operator.takes in ("anything", "ordered"):
            native = self._comparison(expr, args, names)
        return native or _on_objects(expr.name, args, expr)

    def _arithmetic(self, expr: Op, args: list[Step], names: _Names) -> Step | None:
        facts, kinds = self._typer.facts(expr, names.facts), {arg.kind for arg in args}
        if not kinds <= _NUMERIC or (fit := self._fit(facts)) is None:
            return None
        kind, checked = fit
        if OPERATORS[expr.name].gives == "whole" and Kind.INT not in kinds:
            rounded = Step(expr.name, Kind.FLOAT, tuple(args))
            return Step("int" if kind is Kind.INT else "float", kind, (rounded,), checked=checked)
        # Beside a float, an integer is rounded by definition. Anywhere else it must pass through a float unchanged.
        operands = args if kind is Kind.INT else self._floats(expr.args, args, names, exactly=Kind.FLOAT not in kinds)
        checked = checked and expr.name in ("+", "-", "*")
        return Step(expr.name, kind, tuple(operands), checked=checked) if operands else None

    def _comparison(self, expr: Op, args: list[Step], names: _Names) -> Step | None:
        kinds, is_ordering = {arg.kind for arg in args}, OPERATORS[expr.name].takes == "ordered"
        operands: list[Step] | None = None
        if kinds <= _NUMERIC:
            operands = args if kinds == {Kind.INT} else self._floats(expr.args, args, names, exactly=True)
        elif kinds == {Kind.TEXT}:
            operands = [Step("order", Kind.INT, (arg,)) for arg in args] if is_ordering else args
        elif not is_ordering and not kinds & {Kind.OBJECT, Kind.NULL}:
            # Values of unlike types are never equal, and neither are the numbers put in their place.
            unlike = [
                Step("if", Kind.INT, (_is_present(arg), _number(at), _null(Kind.INT))) for at, arg in enumerate(args)
            ]
            operands = args if len(kinds) == 1 else unlike
        return Step(expr.name, Kind.BOOL, tuple(operands)) if operands else None

    def _choice(self, expr: Op, args: list[Step], names: _Names) -> Step:
        kind, branches = self._alike(expr.args[1:], args[1:], names)
        return Step("if", kind, (self._truth(args[0], expr), *branches), expr=expr)

    def _alike(self, exprs: tuple[Expr, ...], args: list[Step], names: _Names) -> tuple[Kind, list[Step]]:
        """Bring values to one kind."""
        kinds = {arg.kind for arg in args if arg.op != "null"}
        if len(kinds) > 1 and kinds <= _NUMERIC and self._hopeful:
            kinds, args = {Kind.NUMBER}, self._floats(exprs, args, names, exactly=True) or args
        if len(kinds) > 1 or Kind.OBJECT in kinds:
            return Kind.OBJECT, list(map(_boxed, args))
        kind = kinds.pop() if kinds else Kind.NULL
        return kind, [_null(kind) if arg.op == "null" else arg for arg in args]

    def _floats(self, exprs: tuple[Expr, ...], args: list[Step], names: _Names, *, exactly: bool) -> list[Step] | None:
        converted = []
        for expr, arg in zip(exprs, args, strict=True):
            if arg.kind is Kind.INT:
                checked = exactly and self._typer.facts(expr, names.facts).magnitude >= EXACT_IN_FLOAT
                if checked and not self._hopeful:
                    return None
                arg = Step("float", Kind.NUMBER, (arg,), checked=checked)
            converted.append(arg)
        return converted

    def _fit(self, facts: Facts) -> tuple[Kind, bool] | None:
        """Return the machine kind for a number, and whether it must be checked; None if it has to be an object."""
        kind = _KINDS.get(facts.types, Kind.OBJECT)
        checked = facts.magnitude >= {Kind.INT: FITS_INT64, Kind.NUMBER: EXACT_IN_FLOAT}.get(kind, math.nan)
        return (kind, checked) if kind in _NUMERIC and (self._hopeful or not (checked or kind is Kind.NUMBER)) else None

    def _truth(self, step: Step, blamed: Expr) -> Step:
        if step.kind is Kind.BOOL:
            return step
        is_null = step.op == "null"
        return _null(Kind.BOOL) if is_null else Step("truth", Kind.BOOL, (_boxed(step),), rejects=True, expr=blamed)

    def _past(self, expr: Op, facts: Scope) -> Step:
        free = sorted(free_names(expr))
        own = _Names({name: Step("member", Kind.TEXT, detail=at) for at, name in enumerate(free)}, facts)
        args = [self._lower(arg, own) for arg in expr.args]
        for at in {"once": [0], "since": [0, 1], "last_when": [1]}.get(expr.name, []):
            args[at] = Step("holds", Kind.BOOL, (self._truth(args[at], expr),))
        if expr.name not in ("once", "since") and any(arg.fallible for arg in args):
            args[0] = _boxed(args[0])  # so that a type error can be kept in the value's place
        detail = Past(len(free), len(free) == 1 and is_local(expr, *free), window_of(expr) is not None)
        return Step(expr.name, args[0].kind, tuple(args), detail, expr=expr)

    def _aggregate(self, expr: Op, names: _Names) -> Step:
        name, (collection, *rest) = expr.name.removeprefix("running "), expr.args
        each = collection if isinstance(collection, Each) else Each(MEMBER, collection, Bound(MEMBER))
        fold = self._fold("exists" if name == "pairs" else name, each, expr, names, *rest)
        if name == expr.name:
            return fold
        if self._typer.members_of(domain_variable(each.source)) < self._least_running and not uses(expr, {"tuple"}):
            return fold
        if name == "pairs":
            return (
                Step("pairs", Kind.BOOL, (fold,), is_symmetric(each), expr=expr)
                if fold.args[1].op == "fold" and fold.args[1].free
                else fold
            )
        if fold.op == "unorder":
            return replace(fold, args=(Step("running", Kind.INT, fold.args, expr=expr),))
        can_run = fold.op == "fold" and all(rank.kind is Kind.INT for rank in fold.args[2:])
        return Step("running", fold.kind, (fold,), expr=expr) if can_run else fold

    def _fold(self, name: str, each: Each, expr: Expr, names: _Names, *rest: Expr) -> Step:
        ranks = [self._lower(arg, names) for arg in rest]
        source, inner = self._bind(each, names, repeats_matter=name not in ("exists", "min", "max", "cardinality"))
        fold, element = Fold(name, names.depth), self._lower(each.element, inner)
        if name == "exists":
            return Step("fold", Kind.BOOL, (source, self._truth(element, expr)), fold, expr=expr)
        if element.op == "tuple" and all(arg.op == "box" for arg in element.args) and is_domain(each.source):
            element = Step("tuple", Kind.INT, tuple(arg.args[0] for arg in element.args))
        if name == "count" or (name == "cardinality" and source.is_native and element.kind is not Kind.OBJECT):
            return Step("fold", Kind.INT, (source, element), fold, expr=expr)
        if name in ("min", "max", "kth") and source.is_native and all(rank.kind is Kind.INT for rank in ranks):
            if element.kind in _NUMERIC:
                return Step("fold", element.kind, (source, element, *ranks), fold, expr=expr)
            if element.kind is Kind.TEXT:
                places = Step("fold", Kind.INT, (source, Step("order", Kind.INT, (element,)), *ranks), fold, expr=expr)
                return Step("unorder", Kind.TEXT, (places,))
        if name == "sum" and element.kind in _NUMERIC:
            facts = self._typer.facts(op("sum", each), names.facts)
            is_vast = facts.magnitude >= SUMS_WITHOUT_OVERFLOW
            if (fit := self._fit(facts)) and fit[0] is element.kind and (self._hopeful or not is_vast):
                return Step("fold", element.kind, (source, element), fold, checked=fit[1] or is_vast, expr=expr)
        kind = _RESULTS.get(OPERATORS[name].gives, Kind.OBJECT) if name in OPERATORS else Kind.OBJECT
        rejects = name in OPERATORS and name not in ("collect", "cardinality")
        return Step("fold", kind, (source, _boxed(element), *ranks), fold, rejects=rejects, expr=expr)

    def _bind(self, each: Each, names: _Names, *, repeats_matter: bool) -> tuple[Step, _Names]:
        """Return a generator's source, and the names that its element sees."""
        source = self._source(each.source, names, repeats_matter)
        bound = Step("member" if source.op == "domain" else "bound", source.kind, detail=names.depth)
        return source, _Names({**names.steps, each.name: bound}, self._typer.inside(each, names.facts))

    def _source(self, source: Expr, names: _Names, repeats_matter: bool) -> Step:
        if is_domain(source):
            variable = domain_variable(source)
            return Step("domain", Kind.TEXT, detail=variable and self._inputs[variable])
        fold = Fold("collect" if repeats_matter and not isinstance(source, Each) else "list", names.depth)
        match source:
            case Op("set", members):
                kind, values = self._alike(members, [self._lower(member, names) for member in members], names)
                words = Step("listed", kind, tuple(values), fold)
                collection = Step("set", Kind.OBJECT, tuple(map(_boxed, values)))
            case Op("collect", (Each() as each,)) | (Each() as each):
                inner_source, inner = self._bind(each, names, repeats_matter=repeats_matter and source is each)
                element = self._lower(each.element, inner)
                words = Step("gathered", element.kind, (inner_source, element), fold)
                collection = Step("fold", Kind.OBJECT, (inner_source, _boxed(element)), fold, expr=source)
            case _:
                words = collection = _boxed(self._lower(source, names))
        return words if words.is_native else Step("members", Kind.OBJECT, (collection,), rejects=True, expr=source)


def _on_objects(name: str, args: list[Step], expr: Expr) -> Step:
    operator = OPERATORS[name]
    kind = _RESULTS.get(operator.gives, Kind.OBJECT)
    return Step(name, kind, tuple(map(_boxed, args)), rejects=operator.takes != "anything", expr=expr)


def _boxed(step: Step) -> Step:
    if step.kind is Kind.OBJECT:
        return step
    return _null(Kind.OBJECT) if step.op == "null" else Step("box", Kind.OBJECT, (step,))


def _as_node(step: Step) -> Step:
    return step if step.kind is Kind.TEXT else Step("name", Kind.TEXT, (_boxed(step),))


def _null(kind: Kind) -> Step:
    return Step("null", kind)


def _number(value: int) -> Step:
    return Step("const", Kind.INT, detail=Const(value))


def _is_present(step: Step) -> Step:
    return Step("not", Kind.BOOL, (Step("isnull", Kind.BOOL, (step,)),))
