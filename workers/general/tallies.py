"""Aggregates over values that come and go. `change` takes a value that is not NULL, and +1 or -1."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from sortedcontainers import SortedList

from retroscope.blockstore.values import FALSE, TRUE
from retroscope.rql.tree import Op
from retroscope.workers.general.faults import needs, unordered
from retroscope.workers.general.operators import whole_rank
from retroscope.workers.values import NUMBERS, SCALE_BITS, scaled, unscaled


class Tally:
    """COUNT, and the base of the others."""

    def __init__(self, expr: Op) -> None:
        self._expr = expr
        self._count = 0
        self._bag: Counter[Any] = Counter()

    def change(self, value: Any, by: int) -> None:
        self._count += by

    def result(self, k: Any = None) -> Any:
        return self._count

    def _keep(self, value: Any, by: int) -> None:
        if copies := self._bag.pop(value, 0) + by:
            self._bag[value] = copies


class _Cardinality(Tally):
    change = Tally._keep

    def result(self, k: Any = None) -> Any:
        return len(self._bag)


class _Exists(Tally):
    def change(self, value: Any, by: int) -> None:
        self._count += by * (value is TRUE)

    def result(self, k: Any = None) -> Any:
        return TRUE if self._count else FALSE


class _Sum(Tally):
    def __init__(self, expr: Op) -> None:
        super().__init__(expr)
        self._total = self._floats = 0

    def change(self, value: Any, by: int) -> None:
        self._floats += by * (type(value) is float)
        if type(value) in NUMBERS and abs(value) != math.inf:
            self._total += by * scaled(value)
        else:
            self._keep(value, by)

    def result(self, k: Any = None) -> Any:
        for value in self._bag:
            if type(value) is not float:
                raise needs(self._expr, "a number", value)
        if not self._floats:
            return self._total >> SCALE_BITS
        return unscaled(self._total, 1, has_infinity=math.inf in self._bag, has_minus_infinity=-math.inf in self._bag)


class _Ranking(Tally):
    def __init__(self, expr: Op) -> None:
        super().__init__(expr)
        self._sorted = SortedList()  # numbers, then texts

    def change(self, value: Any, by: int) -> None:
        if type(value) in NUMBERS or type(value) is str:
            # Equal numbers of two types are told apart, so that the one that leaves is the one that came.
            (self._sorted.add if by > 0 else self._sorted.remove)((type(value) is str, value, type(value) is float))
        else:
            self._keep(value, by)

    def result(self, k: Any = None) -> Any:
        entries, name = self._sorted, self._expr.name
        if name == "running kth" and k is None:
            return None
        if self._bag or (entries and entries[0][0] != entries[-1][0]):
            raise unordered(self._expr, *self._bag, *(entry[1] for entry in entries[:1] + entries[-1:]))
        k = whole_rank(self._expr, k) if name == "running kth" else 1 if name == "running max" else len(entries)
        return entries[-k][1] if 1 <= k <= len(entries) else None


TALLIES: dict[str, type[Tally]] = {
    "running count": Tally,
    "running cardinality": _Cardinality,
    "running exists": _Exists,
    "running sum": _Sum,
    "running min": _Ranking,
    "running max": _Ranking,
    "running kth": _Ranking,
}
