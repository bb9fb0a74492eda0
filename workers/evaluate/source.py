"""The text of a generated function as it is written, with the tables and constants that it will be given.

Only fixed templates and numbered names go into the text. Whatever comes from a query or a store is an argument.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from retroscope.rql.physical import Kind

PARAMETERS = "<parameters>"  # stands for all the arguments, which are known only at the end
FLOATS = (Kind.FLOAT, Kind.NUMBER)


@dataclass(frozen=True, slots=True)
class Value:
    """The Python expressions that give a step's result.

    Where `ok` is 0, it is NULL or a type error, and then a condition is 0, an object None, and a number anything.
    """

    v: str
    ok: str = "1"
    fault: str = ""  # None or a `Fault`, for a step that can be one

    def __format__(self, _: str) -> str:
        return self.v


class Table(NamedTuple):
    """State: a row for each group, which is a key under PER KEY. Without it there is the one group 0."""

    name: str
    cells: Callable[[int], int]  # in a row, given how many members its domain has room for
    by_pair: bool
    fill: Any
    dtype: Any
    is_scratch: bool  # it has one row whatever the groups, and keeps nothing from cut to cut
    is_derived: bool  # it is emptied and filled again when the members outgrow it, or texts change their order


class Source:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.functions: list[str] = []
        self.tables: list[Table] = []
        self.constants: dict[str, tuple[Kind, Any]] = {}
        self.depth = 0
        self.known: ChainMap[Any, Value] = ChainMap()  # what has been worked out on the way to this line
        self._numbers = itertools.count()

    def name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def line(self, *lines: str) -> None:
        self.lines += ("    " * self.depth + line for line in lines)

    def variable(self, initial: str) -> str:
        self.line(f"{(name := self.name())} = {initial}")
        return name

    def let(self, expression: str) -> str:
        return expression if expression.isalnum() else self.variable(expression)

    @contextlib.contextmanager
    def section(self) -> Iterator[None]:
        """What is worked out inside is forgotten at the end."""
        self.known = self.known.new_child()
        yield
        self.known = self.known.parents

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self.depth, count = self.depth + 1, len(self.lines)
        with self.section():
            yield
        self.line(*["pass"] * (len(self.lines) == count))
        self.depth -= 1

    def only_if(self, condition: str) -> contextlib.AbstractContextManager[None]:
        return self.section() if condition == "1" else self.block(f"if {condition}")

    @contextlib.contextmanager
    def function(self, signature: str) -> Iterator[None]:
        outer = self.lines, self.depth, self.known
        self.lines, self.depth, self.known = [], 0, ChainMap()
        with self.block(f"def {signature}"):
            yield
        self.functions.append("\n".join(self.lines))
        self.lines, self.depth, self.known = outer

    def constant(self, value: Any, kind: Kind = Kind.OBJECT) -> str:
        self.constants[name := self.name("constant")] = kind, value
        return name

    def table(
        self,
        prefix: str,
        cells: Callable[[int], int] = lambda _: 1,
        *,
        by_pair: bool = False,
        fill: Any = 0,
        dtype: Any = np.int64,
        is_scratch: bool = False,
        is_derived: bool = False,
    ) -> str:
        self.tables.append(Table(name := self.name(prefix), cells, by_pair, fill, dtype, is_scratch, is_derived))
        return name

    def all_of(self, *flags: str) -> str:
        return self.let(" & ".join(flag for flag in dict.fromkeys(flags) if flag != "1") or "1")

    def first_fault(self, *faults: str) -> str:
        return self.let(" or ".join(filter(None, faults))) if any(faults) else ""

    def either(
        self, condition: str, then: Callable[[], Value], otherwise: Callable[[], Value], fallible: bool
    ) -> Value:
        """Work out only one of two values."""
        result = Value(self.name(), self.name(), self.name() if fallible else "")
        for header, make in ((f"if {condition}", then), ("else", otherwise)):
            with self.block(header):
                value = make()
                self.line(f"{result.v}, {result.ok} = {value.v}, {value.ok}")
                self.line(*[f"{result.fault} = {value.fault or None}"] * fallible)
        return result

    def spoiled(self, value: Value, kind: Kind, fault: str) -> Value:
        """Return the value, or if `fault` is set, that in its place."""
        if not fault:
            return value
        return self.either(fault, lambda: Value(zero(kind), "0", fault), lambda: value, True)

    def decoded(self, code: str, kind: Kind) -> Value:
        code = self.let(code)
        v = self.let(f"real({code})" if kind in FLOATS else f"{code} == 1" if kind is Kind.BOOL else code)
        return Value(v, self.let(f"{code} != MISSING"))

    def encoded(self, value: Value, kind: Kind, form: str = "{}") -> str:
        """Return a code. Adding 0.0 turns -0.0, whose bits are those of MISSING, into 0.0."""
        code = form.format(f"bits({value} + 0.0)" if kind in FLOATS else value.v)
        return self.let(code if value.ok == "1" else f"{code} if {value.ok} else MISSING")

    def ranked(self, value: Value, kind: Kind, sign: str) -> str:
        """Return a code that is in the order of the numbers, or with the sign "-" in the reverse order."""
        return self.encoded(value, kind, sign + ("in_float_order({})" if kind in FLOATS else "{}"))

    def unranked(self, code: str, kind: Kind, sign: str) -> Value:
        code = self.let(code)
        ok = self.let(f"{code} != MISSING")
        return Value(
            self.let(f"real(in_float_order({sign}{code})) if {ok} else 0.0" if kind in FLOATS else sign + code), ok
        )

    def check(self, ok: str, estimate: str, limit: float) -> None:
        with self.block(f"if {ok} and not abs({estimate}) < {limit!r}"):
            self.line("raise Overflow")


def zero(kind: Kind) -> str:
    return "None" if kind is Kind.OBJECT else "0.0" if kind in FLOATS else "0"
