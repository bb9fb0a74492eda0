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
_BYTES_BESIDES = 128  # of a text's characters


class Labels:
    def __init__(self, first: Iterable[Any]) -> None:
        self.texts = list(first)
        self.numbers_by_text = dict(zip(self.texts, itertools.count()))
        self._array = pa.array([], pa.string())
        self._order = self._ascending = np.empty(0, np.int64)
        self._is_in_order = False
        self._free: list[int] = []
        self.size_bytes = 0  # about, of those that came after the first

    def __len__(self) -> int:
        return len(self.texts)

    def number(self, text: str) -> int:
        return int(self._looked_up([text])[0])

    def other_than(self, arrays: Iterable[Array]) -> Array:
        """Return the numbers in use that are in none of these arrays, which may also hold any other integers."""
        is_other = np.ones(len(self.texts), np.bool_)
        is_other[self._free] = False
        for array in arrays:
            is_other[array[(array >= 0) & (array < len(is_other))]] = False
        return np.flatnonzero(is_other)

    def forget(self, numbers: Array) -> None:
        """Let other texts have these numbers."""
        listed = numbers.tolist()
        self.size_bytes -= _size_bytes([self.texts[number] for number in listed])
        for number in listed:
            del self.numbers_by_text[self.texts[number]]
            self.texts[number] = None
        self._free += listed
        self._array = pa.array([], pa.string())
        self._ascending, self._is_in_order = self._ascending[~np.isin(self._ascending, numbers)], False

    def in_order(self) -> tuple[Array, Array]:
        """Return each text's place in order of code point, and the texts' numbers in that order."""
        if not self._is_in_order:
            # Python's sort takes the texts that are in order already as one run.
            numbers = [*self._ascending.tolist(), *self.other_than([self._ascending]).tolist()]
            self._ascending = np.array(sorted(numbers, key=self.texts.__getitem__), np.int64)
            self._order, self._is_in_order = np.zeros(len(self.texts), np.int64), True
            self._order[self._ascending] = np.arange(len(numbers))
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
        self.size_bytes += _size_bytes(fresh)
        self._is_in_order &= not fresh
        if fresh and self._free:
            self._array = self._array[:0]
        while fresh and self._free:
            text, number = fresh.pop(), self._free.pop()
            numbers[text], self.texts[number] = number, text
        numbers.update(zip(fresh, itertools.count(len(self.texts))))
        self.texts += fresh
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))


def _size_bytes(texts: list[str]) -> int:
    return sum(map(len, texts)) + _BYTES_BESIDES * len(texts)
