"""A type error, which spreads like a third kind of unknown and fails a query only if it decides the answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from retroscope.blockstore.values import FALSE, TRUE, Bool, Record
from retroscope.rql.tree import Expr

_NAMES: dict[type, str] = {Bool: "a boolean", int: "a number", float: "a number", str: "text", bytes: "bytes"}
_NAMES |= {tuple: "a list", frozenset: "a set", Record: "a record"}


class Fault(Exception):
    def __init__(self, problem: str, expr: Expr) -> None:
        self.problem = problem
        self.expr = expr

    def again(self) -> Fault:
        """Return a copy to raise, since an exception that is raised many times grows its traceback each time."""
        return Fault(self.problem, self.expr)


def kind_of(value: Any) -> str:
    return _NAMES[type(value)]


def needs(expr: Expr, wanted: str, value: Any) -> Fault:
    return Fault(f"found {kind_of(value)} where {wanted} is needed", expr)


def unordered(expr: Expr, *values: Any) -> Fault:
    return Fault(f"cannot put {' and '.join(sorted(set(map(kind_of, values))))} in order", expr)


def attempt(evaluate: Callable[[], Any]) -> Any:
    """Return a value, or the fault in its place."""
    try:
        return evaluate()
    except Fault as fault:
        return fault.with_traceback(None)


def settled(outcome: Any) -> Any:
    """Undo `attempt`."""
    if type(outcome) is Fault:
        raise outcome.again()
    return outcome


def attempt_truth(evaluate: Callable[[], Any], expr: Expr) -> Any:
    """Return TRUE, FALSE, None or a fault."""
    try:
        value = evaluate()
    except Fault as fault:
        return fault.with_traceback(None)
    return value if value is FALSE or value is TRUE or value is None else needs(expr, "a condition", value)
