"""Numbering texts, such as keys, in the order in which they are first looked up."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.workers.scan.batch import Array

_ARROW_GAIN = 4


class Labels:
    def __init__(self, first: Iterable[Any]) -> None:
        self.texts = list(first)
        self.numbers_by_text = dict(zip(self.texts, itertools.count()))
        self._array = pa.array([], pa.string())
        self._order = self._ascending = np.empty(0, np.int64)
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self.texts)

    def number(self, text: str) -> int:
        return int(self._looked_up([text])[0])

    def forget(self, numbers: list[int]) -> None:
        """Let other texts have these numbers. This is not for labels that are put in order."""
        for number in numbers:
            del self.numbers_by_text[self.texts[number]]
            self.texts[number] = None
        self._free += numbers
        self._array = self._array[:0]

    def in_order(self) -> tuple[Array, Array]:
        """Return each text's place in order of code point, and the texts' numbers in that order."""
        if len(self._order) < len(self.texts):
            # Python's sort takes the texts that are in order already as one run.
            numbers = [*self._ascending.tolist(), *range(len(self._order), len(self.texts))]
            self._ascending = np.array(sorted(numbers, key=self.texts.__getitem__))
            self._order = np.argsort(self._ascending)
        return self._order, self._ascending

    def numbers(self, distinct: pa.Array) -> Array:
        # Arrow hashes the known texts anew at each call, but makes no Python object for those that it is given.
        if len(distinct) * _ARROW_GAIN > len(self.texts) > _ARROW_GAIN**3:
            self._array = pa.concat_arrays([self._array, pa.array(self.texts[len(self._array) :], pa.string())])
            found = pc.index_in(distinct, self._array).fill_null(-1).to_numpy().copy()
            found[found < 0] = self._looked_up(distinct.filter(found < 0).to_numpy(zero_copy_only=False).tolist())
            return np.asarray(found)
        return self._looked_up(distinct.to_numpy(zero_copy_only=False).tolist())

    def _looked_up(self, texts: list[str]) -> Array:
        numbers = self.numbers_by_text
        fresh = [text for text in dict.fromkeys(texts) if text not in numbers]
        if fresh and self._free:
            self._array = self._array[:0]
        while fresh and self._free:
            text, number = fresh.pop(), self._free.pop()
            numbers[text], self.texts[number] = number, text
        numbers.update(zip(fresh, itertools.count(len(self.texts))))
        self.texts += fresh
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))
