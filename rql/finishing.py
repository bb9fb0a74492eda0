"""Under PER KEY: proving that a key with no values cannot match until it is written again.

The proof works out what each expression may be on such a key, whatever the variables without keys hold. Where it
fails, keys are kept, which costs time and memory and changes no row.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from retroscope.rql.catalog import Catalog
from retroscope.rql.operators import OPERATORS
from retroscope.rql.rules.domains import domain_variable, is_domain
from retroscope.rql.tree import (
    INFINITE_NS,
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
    walk,
    window_of,
)

Outcomes = frozenset[Const] | None  # None where it may be anything

_TRUE, _FALSE = Const(True), Const(False)
_ONLY_NULL, _ONLY_TRUE, _ONLY_FALSE = frozenset({NULL}), frozenset({_TRUE}), frozenset({_FALSE})
_EITHER = _ONLY_TRUE | _ONLY_FALSE
_OF_NOTHING = {"count": Const(0), "cardinality": Const(0), "sum": Const(0), "exists": _FALSE}
_OF_NOTHING |= dict.fromkeys(["min", "max", "avg", "kth"], NULL)
_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {"=": operator.eq, "!=": operator.ne, "<": operator.lt}
_ON_NUMBERS |= {"<=": operator.le, ">": operator.gt, ">=": operator.ge, "+": operator.add, "-": operator.sub}
_LOGIC: dict[str, Callable[..., bool | None]] = {
    "not": lambda p: None if p is None else not p,
    "and": lambda p, q: False if False in (p, q) else p and q,
    "or": lambda p, q: True if p or q else None if None in (p, q) else False,
}


class Finishing(NamedTuple):
    rest_ns: int  # a key is finished once it has had no value, and no write, for longer than this
    forgets_nodes: bool  # it does not matter to any later cut which nodes had written the key


def finishing(when: Expr, items: list[Expr], catalog: Catalog, skew_ns: int | None) -> Finishing | None:
    """The expressions have their variables as generators. Under POSSIBLY a state may leave out a recent unset."""
    parts = [part for expr in (when, *items) for part in walk(expr)]
    keyed = {part for part in parts if isinstance(part, Var) and catalog.variables[part].keys}
    empty = _Assuming(lambda variable, _: variable in keyed, past_is_blank=False)
    look_backs = [part for part in parts if isinstance(part, Op) and part.name in TEMPORAL]
    aged = [part.args[0] for part in parts if isinstance(part, Op) and part.name == "aged"]
    if (
        not all(catalog.variables[variable].is_all_keyed for variable in keyed)
        or _may_be_true(empty.outcomes(when))
        or not all(map(empty.comes_to_rest, look_backs))
        or any(empty.outcomes(value) != _ONLY_NULL for value in aged)
    ):
        return None
    rest_ns = max(map(_rest_ns, (when, *items)))
    if skew_ns and any(isinstance(part, Var) and not catalog.variables[part].is_all_keyed for part in parts):
        if skew_ns == INFINITE_NS:
            return None
        rest_ns = skew_ns
    return Finishing(rest_ns, all(map(_ignores_idle_nodes, (when, *items))))


def _rest_ns(expr: Expr) -> int:
    window = window_of(expr) if isinstance(expr, Op) and expr.name in TEMPORAL else None
    own = 0 if window is None else window[window[1] != INFINITE_NS]
    return min(own + max(map(_rest_ns, children(expr)), default=0), INFINITE_NS)


def _ignores_idle_nodes(expr: Expr, is_quantified: bool = False) -> bool:
    """Tell whether it is all the same if a node that has no value and no past is in NODES or not."""
    if isinstance(expr, Each) and expr.source == NODES:
        idle = _Assuming(lambda _, holder: holder == Bound(expr.name), past_is_blank=True).outcomes(expr.element)
        return (not _may_be_true(idle) if is_quantified else idle == _ONLY_NULL) and _ignores_idle_nodes(expr.element)
    is_exists = isinstance(expr, Op) and expr.name == "exists"
    return expr != NODES and all(_ignores_idle_nodes(child, is_exists) for child in children(expr))


def _may_be_true(outcomes: Outcomes) -> bool:
    return outcomes is None or _TRUE in outcomes


def _is_settled(condition: Outcomes) -> bool:
    return condition == _ONLY_TRUE or not _may_be_true(condition)


class _Assuming:
    """What expressions may be while some values are unset, and have been for longer than any window."""

    def __init__(self, is_unset: Callable[[Var, Expr | None], bool], *, past_is_blank: bool) -> None:
        self._is_unset, self._past_is_blank = is_unset, past_is_blank
        self._known: dict[int, Outcomes] = {}

    def outcomes(self, expr: Expr) -> Outcomes:
        if id(expr) not in self._known:
            self._known[id(expr)] = self._outcomes(expr)
        return self._known[id(expr)]

    def comes_to_rest(self, look_back: Op) -> bool:
        """Tell whether its state stops changing, so that cuts which are left out would not have moved it."""
        first, second = self._operands(look_back)
        is_constant = first is not None and len(first) == 1
        if look_back.name in ("prev", "delay"):
            return is_constant
        if look_back.name == "last_when":
            return not _may_be_true(second) or (is_constant and second == _ONLY_TRUE)
        return self.outcomes(look_back) == _ONLY_FALSE or (_is_settled(first) and _is_settled(second))

    def _operands(self, look_back: Op) -> tuple[Outcomes, Outcomes]:
        """ONCE(q) is SINCE(TRUE, q)."""
        first, second, *_ = [*map(self.outcomes, look_back.args), None]
        return (_ONLY_TRUE, first) if look_back.name == "once" else (first, second)

    def _outcomes(self, expr: Expr) -> Outcomes:
        match expr:
            case Const():
                return frozenset({expr})
            case Op("at", (Var() as variable, holder)):
                return _ONLY_NULL if self._is_unset(variable, holder) else None
            case Op("exists", (Each(_, _, body),)) if not _may_be_true(self.outcomes(body)):
                return _ONLY_FALSE
            case Op(name, (collection, *_)) if name in _OF_NOTHING and self._is_empty(collection):
                return frozenset({_OF_NOTHING[name]})
            case Op("in", (_, collection)) if self._is_empty(collection):
                return _ONLY_FALSE | _ONLY_NULL
            case Op(name) if name in TEMPORAL:
                return self._looking_back(expr)
            case Op(name, args):
                return _applied(name, [self.outcomes(arg) for arg in args])
        return None

    def _looking_back(self, look_back: Op) -> Outcomes:
        (first, second), window = self._operands(look_back), window_of(look_back)
        if look_back.name == "delay":
            return first and first | _ONLY_NULL
        if look_back.name == "prev":
            return _ONLY_NULL if self._past_is_blank and first == _ONLY_NULL else None
        if look_back.name == "last_when":
            return _ONLY_NULL if self._past_is_blank and not _may_be_true(second) else None
        forgets = self._past_is_blank or (window is not None and window[1] != INFINITE_NS) or not _may_be_true(first)
        return _ONLY_FALSE if forgets and not _may_be_true(second) else _EITHER

    def _is_empty(self, collection: Expr) -> bool:
        match collection:
            case Each(_, source, element):
                return self._is_empty(source) or self.outcomes(element) == _ONLY_NULL
            case Op("collect" | "flatten", (inner,)):
                return self._is_empty(inner)
        variable = domain_variable(collection) if is_domain(collection) else None
        return variable is not None and self._is_unset(variable, None)


def _applied(name: str, args: list[Outcomes]) -> Outcomes:
    if name in _LOGIC:
        truths = [{each.value for each in arg} if arg else {True, False, None} for arg in args]
        return frozenset(Const(_LOGIC[name](*each)) for each in itertools.product(*truths))
    if name == "isnull":
        return args[0] and frozenset(Const(each == NULL) for each in args[0])
    if name == "if":
        taken = [args[1]] * _may_be_true(args[0]) + [args[2]] * (args[0] != _ONLY_TRUE)
        return None if None in taken else frozenset().union(*filter(None, taken))
    if _ONLY_NULL in args and (name in OPERATORS or name in ("age", "aged", "alive", "run")):
        return _ONLY_NULL
    numbers = [each.value for arg in args if arg and len(arg) == 1 for each in arg if each.value_type in (int, float)]
    if (
        name in _ON_NUMBERS
        and len(numbers) == 2
        and all(isinstance(n, int | float) and abs(n) < 2**53 for n in numbers)
    ):
        return frozenset({Const(_ON_NUMBERS[name](*numbers))})
    return None
