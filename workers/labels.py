"""Numbering texts, such as keys, in the order in which they are first looked up."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.workers.batch import Array

_ARROW_GAIN = 4


class Labels:
    def __init__(self, first: Iterable[Any]) -> None:
        self.texts = list(first)
        self._numbers = dict(zip(self.texts, itertools.count()))
        self._array = pa.array([], pa.string())

    def __len__(self) -> int:
        return len(self.texts)

    def number(self, text: str) -> int:
        return int(self.numbers(pa.array([text], pa.string()))[0])

    def numbers(self, distinct: pa.Array) -> Array:
        # Arrow hashes the known texts anew at each call, but makes no Python object for those that it is given.
        if len(distinct) * _ARROW_GAIN > len(self.texts) > _ARROW_GAIN**3:
            self._array = pa.concat_arrays([self._array, pa.array(self.texts[len(self._array) :], pa.string())])
            found = pc.index_in(distinct, self._array).fill_null(-1).to_numpy().copy()
            found[found < 0] = self._looked_up(distinct.filter(found < 0))
            return np.asarray(found)
        return self._looked_up(distinct)

    def _looked_up(self, distinct: pa.Array) -> Array:
        texts, numbers = distinct.to_numpy(zero_copy_only=False).tolist(), self._numbers
        fresh = [text for text in dict.fromkeys(texts) if text not in numbers]
        numbers.update(zip(fresh, itertools.count(len(self.texts))))
        self.texts += fresh
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))
