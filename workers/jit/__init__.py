"""Loops that NumPy cannot express: interpreted while there is little to do, and compiled after that.

A loop is a function `f(begin, end, *arguments)` in the small subset of Python that `jit.translate` describes. Both ways
of running it work on the same NumPy arrays, so a search can change from one to the other between two calls.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from retroscope.workers.jit.machine import Compiled

Call = Callable[[int, int], Any]

INTERPRETED_STEPS = 200_000  # for each loop in a process; about as slow as loading LLVM and compiling it
MOST_LINES = 8_000  # of assembly that is optimized, since the optimizer's time grows faster than the code
_STEPS_OF_A_SIMPLE_LOOP = 4
_COMPILING = threading.Lock()  # one for all loops, since `ast.parse` of Python 3.11 can fail under threads


class Overflow(Exception):
    """A number has outgrown its machine word. It is the one exception that a compiled loop can raise."""


class Bundle(SimpleNamespace):
    """Arrays and numbers that a loop takes as one argument, and reads by name."""


class Loop:
    def __init__(self, function: Callable[..., Any], *, is_native: bool = True, most_lines: int = MOST_LINES) -> None:
        """A loop that is not native uses Python's objects, and is always interpreted."""
        self._function = function
        self._is_native, self._most_lines = is_native, most_lines
        self._steps = 0.0
        self._compiled: dict[tuple[Any, ...], Compiled] = {}

    def __call__(self, begin: int, end: int, *arguments: Any) -> int:
        """Run the loop once, over arrays that have one dimension or are contiguous."""
        result: int = self.bind(arguments, (end - begin) * _STEPS_OF_A_SIMPLE_LOOP)(begin, end)
        return result

    @property
    def is_compiled(self) -> bool:
        return self._is_native and self._steps >= INTERPRETED_STEPS

    def count(self, steps: float) -> None:
        """Note some steps that were not foreseen."""
        self._steps += steps

    def bind(self, arguments: Sequence[Any], steps: float) -> Call:
        """Prepare for calls with these arguments, which will take about this many steps in all."""
        self._steps += steps
        if not self.is_compiled:
            function, plain = self._function, list(map(_plain, arguments))
            return lambda begin, end: function(begin, end, *plain)
        types = tuple([each.dtype.type if type(each) is np.ndarray else _type_of(each) for each in arguments])
        return (self._compiled.get(types) or self._compile(types)).bind(arguments)

    def _compile(self, types: tuple[Any, ...]) -> Compiled:
        with _COMPILING:
            from retroscope.workers.jit.machine import Compiled
            from retroscope.workers.jit.translate import translate

            if types not in self._compiled:
                self._compiled[types] = Compiled(translate(self._function, types), self._most_lines)
        return self._compiled[types]


def _type_of(argument: Any) -> Any:
    if type(argument) is Bundle:
        return tuple((name, _type_of(part)) for name, part in vars(argument).items())
    return argument.dtype.type if type(argument) is np.ndarray else type(argument)


def _plain(argument: Any) -> Any:
    """A memoryview gives Python's own numbers, which are exact, and quicker than NumPy's one at a time."""
    if type(argument) is Bundle:
        return Bundle(**{name: _plain(part) for name, part in vars(argument).items()})
    if type(argument) is not np.ndarray:
        return argument
    return argument.reshape(-1) if argument.dtype == object else argument.reshape(-1).data
