"""A shown value as JSON."""

from __future__ import annotations

import math
from typing import Any

import msgspec


def encode(value: Any) -> bytes:
    """Return strict JSON, in which an infinite float is the string "Infinity" or "-Infinity"."""
    data = msgspec.json.encode(value)
    # msgspec writes null for a float that JSON lacks, so only a text with a null needs the slow walk.
    return msgspec.json.encode(_spelled(msgspec.to_builtins(value))) if b"null" in data else data


def spell_float(number: float) -> str:
    return repr(number).replace("inf", "Infinity").replace("nan", "NaN")


def _spelled(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spelled(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled(item) for item in value]
    return spell_float(value) if isinstance(value, float) and not math.isfinite(value) else value
