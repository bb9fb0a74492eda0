"""The state of running aggregates of objects. A tally with odd values has no result, and its members are visited."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from sortedcontainers import SortedList

from retroscope.workers.values import NUMBERS, SCALE_BITS, scaled, unscaled


class Tally:
    """CARDINALITY, and the base of the others."""

    def __init__(self) -> None:
        self._held: dict[int, Any] = {}
        self._copies: Counter[Any] = Counter()
        self._odd = 0

    def put(self, rank: int, value: Any) -> None:
        if (old := self._held.pop(rank, None)) is not None:
            self._change(old, -1)
        if value is not None:
            self._held[rank] = value
            self._change(value, 1)

    def is_odd(self) -> bool:
        return self._odd > 0

    def cardinality(self) -> int:
        return len(self._copies)

    def _change(self, value: Any, by: int) -> None:
        if copies := self._copies.pop(value, 0) + by:
            self._copies[value] = copies


class SumTally(Tally):
    _total = _floats = 0

    def sum(self) -> Any:
        if not self._floats:
            return self._total >> SCALE_BITS
        infinite = self._copies
        return unscaled(self._total, 1, has_infinity=math.inf in infinite, has_minus_infinity=-math.inf in infinite)

    def _change(self, value: Any, by: int) -> None:
        self._floats += by * (type(value) is float)
        if type(value) not in NUMBERS:
            self._odd += by
        elif abs(value) == math.inf:
            super()._change(value, by)
        else:
            self._total += by * scaled(value)


class RankTally(Tally):
    def __init__(self) -> None:
        super().__init__()
        self._sorted = SortedList()  # numbers, then texts

    def is_odd(self) -> bool:
        return self._odd > 0 or bool(self._sorted and self._sorted[0][0] != self._sorted[-1][0])

    def kth(self, k: int) -> Any:
        return self._sorted[-k][1] if 1 <= k <= len(self._sorted) else None

    def max(self) -> Any:
        return self.kth(1)

    def min(self) -> Any:
        return self.kth(len(self._sorted))

    def _change(self, value: Any, by: int) -> None:
        if type(value) in NUMBERS or type(value) is str:
            # Equal numbers of two types are told apart, so that the one that leaves is the one that came.
            (self._sorted.add if by > 0 else self._sorted.remove)((type(value) is str, value, type(value) is float))
        else:
            self._odd += by
