"""The sink for the numbers that a monitor exports: its items' latest and greatest values, at every cut."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from retroscope.rql.physical import Plan
from retroscope.workers.evaluate.evaluator import Codes, Values
from retroscope.workers.evaluate.primitives import divide
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.scan.batch import Array, capacity, grown
from retroscope.workers.sinks.pages import Page
from retroscope.workers.sinks.statistics import vector_of
from retroscope.workers.values import NUMBERS


class Gauges:
    """An item that is NULL, or is not a number, has no reading."""

    def __init__(self, plan: Plan) -> None:
        self._names = [number.name for number in plan.numbers]
        self._latest = np.full((1, len(self._names)), math.nan)  # by group
        self._peaks = np.full(len(self._names), math.nan)
        self._groups = np.empty(0, np.int64)

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        """The cuts that only prepare the state set the latest values, and no peak."""
        self._latest = grown(self._latest, (capacity(cuts.scan.groups),), math.nan)
        events = np.flatnonzero(cuts.verdicts) if self._names else np.empty(0, np.int64)
        for at, values in enumerate(cuts.numbers(events)):
            floats = _floats(values)
            self._latest[cuts.group[events], at] = floats
            self._peaks[at] = np.fmax.reduce(floats[events >= cuts.first], initial=self._peaks[at])
        return ()

    def bring_up(self, groups: Array, aging: dict[int, Codes]) -> None:
        """Keep only the groups that have cuts, and give the items that grow with the time their present values."""
        self._latest = grown(self._latest, (capacity(int(groups.max(initial=0)) + 1),), math.nan)
        for at, values in aging.items():
            self._latest[groups, at] = _floats(values)[groups]
        self._groups = groups.copy()

    def latest(self) -> dict[str, float]:
        """Under PER KEY, the largest of the keys' values."""
        return self._named(np.fmax.reduce(self._latest[self._groups], initial=math.nan))

    def take_peaks(self) -> dict[str, float]:
        """Return the greatest values since the last call."""
        peaks, self._peaks = self._peaks, np.full(len(self._peaks), math.nan)
        return self._named(peaks)

    def _named(self, values: Array) -> dict[str, float]:
        return {name: value for name, value in zip(self._names, values.tolist(), strict=True) if not math.isnan(value)}


def _floats(values: Values) -> Array:
    if isinstance(values, Codes):
        data, valid = vector_of(values)
        return np.where(True if valid is None else valid, data, math.nan)
    return np.array([divide(value, 1) if type(value) in NUMBERS else math.nan for value in values])
