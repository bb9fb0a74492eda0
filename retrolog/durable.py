"""A run that appends each step to the spool before its call returns, so that its death loses nothing.

Threads take turns under the framer's lock. A signal handler cannot wait for the call that it interrupted, so it does
that call's work as well as its own. The call then finds its frame made, and at worst appends it a second time.
"""

from __future__ import annotations

from retrolog.children import Children
from retrolog.locks import RunLock
from retrolog.pump import Pump


class DurablePump(Pump):
    """While the spool takes no frames, the run is *behind*: it has no lock file, and buffers as any other run does."""

    # A burst of steps saves its watermark once, this far ahead. A run that starts from that takes longer to start.
    _lease_ns = 100_000

    def _begin_run(self, node: str, after: int, *, forked: bool, recording: bool) -> None:
        super()._begin_run(node, after, forked=forked, recording=recording)
        self.recorder.backlog_limit_bytes = self._backlog_limit_bytes = -1  # so that every step is attended to
        self._behind = False
        self._run_lock: RunLock | None = None

    def send(self) -> str:
        return self._recorded_send() if self.recorder.recording else super().send()

    def _attend(self) -> None:
        if not self._behind:
            with self._framer_lock:
                self._write_through()
        if self._thread is None:
            with self._framer_lock:
                self._update_run_lock()
            self._start()
        if self._behind and self.recorder.backlog_bytes > self._wake_bytes:
            super()._attend()

    def _write_through(self) -> None:
        if self._behind:
            return
        self.recorder.backlog_bytes = 0
        try:
            self.framer.take_all(self.recorder.steps)
            # The first try fails if the segment has been deleted.
            if (self._deliver() or self._deliver()) and not self.framer.overflowing:
                return
        except (OSError, MemoryError, RecursionError) as error:
            self._report_or_raise(error)
        # In this order, since a call that finds the run behind returns at once.
        if self._run_lock:
            self._run_lock.remove()
        self._behind = True
        self._note_stuck()
        self._rouse()

    def _update_run_lock(self) -> None:
        assert self._destination and self._destination.spool
        if self._run_lock is None:
            fresh = RunLock(self._destination.spool / f"{self._run_id}.lock")
            self._run_lock = self._run_lock or fresh
        self._run_lock.keep_while(lambda: not (self._behind or self.framer.closed))

    def _get_on_record(self, ancestor: Children) -> bool:
        return not self._behind or super()._get_on_record(ancestor)

    def _stop_listening(self) -> None:
        super()._stop_listening()
        with self._framer_lock:
            self._hear_children()

    def _hasten(self) -> None:
        # The thread may be waiting for a lock that is held by the call that a signal handler has interrupted.
        if self._sent and not self._behind:
            with self._framer_lock:
                self._write_through()
                self._update_run_lock()
            self._confirm()
        self._rouse()

    def _move_frames(self) -> bool:
        busy = False
        with self._framer_lock, self._contained():
            if self._behind:
                busy = super()._move_frames()
                self._behind = bool(self.framer.outbox) or self.framer.overflowing
            self._hear_children()
            self._write_through()
            self._update_run_lock()
            if self._clock_file:
                self._clock_file.close()
        return busy
