"""Things made from a store's immutable files."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import TTLCache

T = TypeVar("T")

_UNUSED_S = 5  # a live query asks again every second


class Cache:
    """Keeps what was used lately, within a budget of bytes. Safe under threads."""

    def __init__(self, budget_bytes: int, timer: Callable[[], float] = time.monotonic) -> None:
        self.budget_bytes = budget_bytes
        self._entries = TTLCache[object, tuple[Any, int]](budget_bytes, _UNUSED_S, timer, lambda entry: entry[1])
        self._lock = threading.Lock()

    def get(self, key: object, make: Callable[[], T], size_bytes: Callable[[T], int]) -> T:
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            entry = (made := make(), size_bytes(made))
        if entry[1] <= self.budget_bytes:
            with self._lock:
                self._entries[key] = entry  # which also renews it, and drops those that have gone unused
        found: T = entry[0]
        return found
