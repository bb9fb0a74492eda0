"""The hybrid logical clock, and the steps that it stamps. No thread, I/O or real clock is used here.

What is done under the lock holds no call and no loop, which are where CPython runs signal handlers and switches
threads. So a handler finds each change whole, and threads do not queue up behind a holder that was switched out.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from retrolog.steps import RECEIPT, REFUSAL, REWIND, STEP_ITEMS, WRITE_BYTES, Op, Steps
from retrolog.trail import is_stranded

_RECEIPT_BYTES = 33


class Recorder:
    def __init__(
        self,
        wall_ns: Callable[[], int],
        *,
        max_skew_ns: int,
        after: int = 0,
        on_backlog: Callable[[], None] = lambda: None,
    ) -> None:
        """Every stamp will be greater than `after`. A step that ends past `backlog_limit_bytes` calls `on_backlog`."""
        self.last = after
        self.recording = True  # once False, steps are ignored and the clock goes on
        self.backlog_bytes = 0  # about what the waiting steps will take in frames
        self.backlog_limit_bytes = 0
        self._on_backlog = on_backlog
        self.wall_ns = wall_ns
        self._max_skew_ns = max_skew_ns
        self.steps: Steps = []  # others may only read it, and delete from its front
        self._lock = threading.RLock()  # a debugger, or a build without the GIL, can still come between two lines

    def tick(self) -> int:
        wall = self.wall_ns()
        wall -= wall % 1000
        with self._lock:
            stamp = self.last = wall if wall > self.last else self.last + 1
        return stamp

    def record(self, op: Op, key: Any, value: Any, size_bytes: int) -> int:
        """Stamp a step and return the stamp, or 0 if it is ignored. Steps wait in the order of their stamps."""
        if not self.recording:
            return 0
        step = [0, op, key, value]  # made first, since making it may run finalizers that log
        wall = self.wall_ns()
        wall -= wall % 1000
        with self._lock:
            stamp = step[0] = self.last = wall if wall > self.last else self.last + 1
            self.steps += step
            self.backlog_bytes += size_bytes
        if self.backlog_bytes > self.backlog_limit_bytes:
            self._on_backlog()
        return stamp

    def rewind(self, system_ns: int = 0) -> bool:
        """Set the clock back to the wall clock if it is stranded ahead of that and of the system's, and tell if so."""
        wall = self.wall_ns()
        if not is_stranded(self.last, wall=wall, system=system_ns, max_skew_ns=self._max_skew_ns):
            return False
        wall -= wall % 1000
        step = [0, REWIND, None, wall]
        with self._lock:
            if self.last > wall + self._max_skew_ns:  # else another thread came first
                step[0], self.last = self.last + 1, wall
                if self.recording:
                    self.steps += step
        return True

    def _adopt(self, sent: int) -> bool:
        """Move the clock up to a peer's stamp, unless that would put it too far ahead of the wall clock."""
        if sent > self.wall_ns() + self._max_skew_ns and sent > self.last:
            return False
        with self._lock:
            self.last = sent if sent > self.last else self.last
        return True

    def receive(self, sent: int, sender: str) -> bool:
        """Record a receipt, and tell whether the sender's stamp was adopted."""
        adopted = self._adopt(sent)
        if not adopted:
            self.record(REFUSAL, None, sent, WRITE_BYTES)
        if 0 < self.record(RECEIPT, sender, sent, _RECEIPT_BYTES) <= sent and adopted:  # a rewind came in between
            adopted = False
            self.record(REFUSAL, None, sent, WRITE_BYTES)
        return adopted

    def take(self, count: int) -> Steps:
        """Hand over up to that many of the oldest steps. One reader at a time may do so, without the lock."""
        steps = self.steps[: count * STEP_ITEMS]
        del self.steps[: len(steps)]
        self.backlog_bytes = len(self.steps) // STEP_ITEMS * WRITE_BYTES
        return steps
