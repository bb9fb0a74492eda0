"""One reading of a store, shared by all the threads that wait for it to change."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from retroscope.blockstore.snapshot import Snapshot


class SharedPoll:
    """Leaves `interval_s` between the end of one reading and the start of the next, however many threads ask."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._lock = threading.Lock()
        self._began_s = self._ended_s = -math.inf
        self._outcome: Snapshot | Exception

    def next(self, read: Callable[[], Snapshot]) -> Snapshot:
        """Wait for a reading that begins after this call, and give its snapshot or raise its error."""
        asked_s = time.monotonic()
        while True:
            with self._lock:
                now_s = time.monotonic()
                due_s = self._ended_s + self._interval_s
                if self._began_s < asked_s and now_s >= due_s:
                    try:
                        self._outcome = read()
                    except Exception as error:
                        self._outcome = error
                    self._began_s, self._ended_s = now_s, time.monotonic()
                if self._began_s >= asked_s:
                    if isinstance(self._outcome, Exception):
                        raise self._outcome
                    return self._outcome
            time.sleep(due_s - now_s)
