"""Small functions on machine words, for the generated loops. All are in the subset that `workers.jit` compiles.

A value is stored as a *code*, one int64: an integer, 0 or 1, a float's bits, a text's number, or MISSING for NULL.
The compiler has its own `bits`, `real`, `floor`, `divide` and `prefetch`.
"""

from __future__ import annotations

import math
import struct
from typing import Any

from retroscope.workers.scan.batch import INFINITY_BITS, MISSING, WHOLE_ZERO, Array

_LARGEST = 2**63 - 1
_AS_FLOAT, _AS_INT = struct.Struct("d"), struct.Struct("q")


def bits(number: float) -> Any:
    return _AS_INT.unpack(_AS_FLOAT.pack(number))[0]


def real(code: int) -> Any:
    return _AS_FLOAT.unpack(_AS_INT.pack(code))[0]


def floor(number: float) -> float:
    return number if abs(number) == math.inf else math.floor(number)


def divide(numerator: float, denominator: float) -> float:
    """Round a ratio once, even of integers that no float can hold."""
    try:
        return numerator / denominator
    except OverflowError:
        return math.inf if (numerator > 0) == (denominator > 0) else -math.inf


def prefetch(table: Array, place: int) -> None:
    """Have the processor begin to fetch two cache lines that will soon be needed."""


def mixed_as_float(code: int) -> Any:
    return float(code - WHOLE_ZERO) if code > INFINITY_BITS else real(code)


def in_float_order(code: int) -> int:
    """Map the bits of floats to integers in the same order, or back."""
    return code ^ _LARGEST if code < 0 else code


def sort(codes: Array, count: int) -> None:
    """Shell's sort, which for a few nodes is an insertion sort."""
    gap = 1
    while gap < count // 3:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, count):
            code, place = codes[at], at
            while place >= gap and codes[place - gap] > code:
                codes[place] = codes[place - gap]
                place -= gap
            codes[place] = code
        gap //= 3


def keep_distinct(codes: Array, count: int) -> int:
    sort(codes, count)
    kept, before = 0, MISSING
    for at in range(count):
        code = codes[at]
        codes[kept] = code
        kept += code != before
        before = code
    return kept


def is_among(code: int, ascending: Array) -> Any:
    """`ascending` has the number of its codes, and then the codes, of which the first is MISSING."""
    low, count = 1, ascending[0]
    while count > 1:
        half = count >> 1
        low += half * (ascending[low + half] <= code)
        count -= half
    return ascending[low] == code


def mark(owed: Array, following: Array, pending: Array, group: int, cell: int, rank: int, steps: int) -> None:
    """Put a member on its group's list of those whose look-backs must be stepped at the next cuts."""
    if not owed[cell]:
        following[cell] = pending[group]
        pending[group] = rank
    owed[cell] = steps
