"""Values as rows show them, their order, and sums of them that lose nothing."""

from __future__ import annotations

import base64
import math
from typing import Any

from retroscope.blockstore.values import TRUE, Bool, Record
from retroscope.workers.evaluate.primitives import divide

NUMBERS = (int, float)
SCALE_BITS = 1130  # any float, and any 53-bit mantissa at a float's exponent, times 2 to this power is an integer

_PLAIN = frozenset({int, float, str, type(None)})
_RANKS: dict[type, int] = {type(None): 0, bool: 1, Bool: 1, int: 2, float: 2, str: 3, bytes: 4}
_RANKS |= {tuple: 5, list: 5, frozenset: 6, Record: 7, dict: 7}


def shown(value: Any) -> Any:
    """Return a value made only of what JSON has: a set as a sorted list, and bytes as base64."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is Bool:
        return value is TRUE
    if kind is Record:
        return {name: shown(field) for name, field in value.items()}
    if kind is bytes:
        return base64.b64encode(value).decode()
    return list(map(shown, sorted(value, key=rank) if kind is frozenset else value))


def rank(value: Any) -> tuple[int, Any]:
    """Return a key that puts any values in order, shown or not."""
    kind = type(value)
    if kind is Bool:
        value = value is TRUE
    elif kind is frozenset:
        value = sorted(map(rank, value))
    elif kind is tuple or kind is list:
        value = list(map(rank, value))
    elif kind is Record or kind is dict:
        value = sorted((name, rank(field)) for name, field in value.items())
    return _RANKS[kind], value


def scaled(number: float) -> int:
    numerator, denominator = number.as_integer_ratio()
    return numerator << (SCALE_BITS + 1 - denominator.bit_length())


def unscaled(total: int, count: int, *, has_infinity: bool, has_minus_infinity: bool) -> float | None:
    """Return `total`, the sum of some scaled finite numbers, divided by `count`."""
    if has_infinity or has_minus_infinity:
        return None if has_infinity and has_minus_infinity else math.inf if has_infinity else -math.inf
    return divide(total, count << SCALE_BITS)
