"""The numbers that a monitor exports: some expressions' latest and greatest values, at every cut."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from retroscope.rql.tree import Expr
from retroscope.rql.types import NUMBER
from retroscope.workers.batch import Array, grown
from retroscope.workers.frame import Frame
from retroscope.workers.items import Engine, Items
from retroscope.workers.kernels.vectors import Vector, full
from retroscope.workers.values import NUMBERS, divide


class Gauges:
    """NaN stands for NULL, and for anything else that is not a number."""

    def __init__(self, engine: Engine, exprs: Sequence[Expr]) -> None:
        self._columns = [engine.column(expr, NUMBER) for expr in exprs]
        general = [expr for expr, column in zip(exprs, self._columns, strict=True) if column is None]
        self._items = Items(engine, general) if general else None
        self._latest = np.full((1, len(exprs)), math.nan)  # by group
        self._peaks = np.full(len(exprs), math.nan)

    def observe(self, frame: Frame, columns: Sequence[Vector], first: int) -> None:
        """Cuts before number `first` only set the latest values."""
        self._latest = grown(self._latest, frame.by_node.shape[:1], math.nan)
        cuts = len(frame.times)
        outcomes = self._items.outcomes(frame, columns, np.arange(cuts)) if self._items else ()
        general = iter(np.array([list(map(_as_float, values)) for values in outcomes]).T)
        for at, column in enumerate(self._columns):
            values = next(general) if column is None else _floats(columns[column], cuts)
            self._latest[frame.groups, at] = values
            self._peaks[at] = np.fmax.reduce(values[first:], initial=self._peaks[at])

    def latest(self) -> list[float]:
        """Under PER KEY, the largest of the keys' values."""
        return list(map(float, np.fmax.reduce(self._latest)))

    def take_peaks(self) -> list[float]:
        """Return the greatest values since the last call."""
        peaks, self._peaks = self._peaks, np.full(len(self._peaks), math.nan)
        return list(map(float, peaks))


def _floats(vector: Vector, rows: int) -> Array:
    return full(np.where(vector.is_valid(), vector.data, math.nan), rows)


def _as_float(value: Any) -> float:
    return divide(value, 1) if type(value) in NUMBERS else math.nan
