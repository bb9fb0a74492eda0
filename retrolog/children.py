"""Memory that a run shares with its forks, in which each leaves a note as it begins a run of its own.

A child may end before its first frame has left. Its note takes no I/O, and goes out in the owner's next frame. Unlike
a pipe, the memory survives a child that closes every descriptor.
"""

from __future__ import annotations

import mmap
import os
import struct
import threading
import time
import zlib

from retrolog.frame import Child

SLOTS = 512
_PROMISE_NS = 10**9  # several heartbeats

# The memory holds a byte for each slot, which is 1 while it is taken; the time until which the owner listens; and the
# slots. A slot holds the id of the last run that tried for it, a note, and the note's CRC-32.
_UNTIL = struct.Struct("q")
_NOTE = struct.Struct("8sq")
_ID_BYTES = 8
_SLOT_BYTES = _ID_BYTES + _NOTE.size + 8
_FIRST_SLOT = SLOTS + _UNTIL.size


class Children:
    def __init__(self) -> None:
        """Made by the owner, which alone calls `collect` and `stop`."""
        self.stopped = False
        self.forks = 0  # how many lie between the owner and this process
        self._owner = os.getpid()
        self._memory = mmap.mmap(-1, _FIRST_SLOT + SLOTS * _SLOT_BYTES)
        self._promise()

    def collect(self) -> tuple[Child, ...]:
        """Take the notes, and promise to come back for more."""
        self._promise()
        memory, children, slot = self._memory, [], -1
        while (slot := memory.find(b"\1", slot + 1, SLOTS)) >= 0:
            start = _FIRST_SLOT + slot * _SLOT_BYTES + _ID_BYTES
            end = start + _SLOT_BYTES - _ID_BYTES
            found = memory[start:end]
            if found == _sealed(found[: _NOTE.size]):  # else it is still being written
                run, started = _NOTE.unpack_from(found)
                children.append(Child(run.hex(), started))
                memory[start:end] = bytes(end - start)
                _fence()
                memory[slot] = 0
        return tuple(children)

    def stop(self) -> None:
        """Promise nothing more. One more `collect` finds every note on which a child relies."""
        self.stopped = True
        self._promise()

    def leave(self, child: Child) -> bool:
        """Leave a note, unless the owner has stopped, and tell whether the owner can be relied on to find it."""
        memory, run, slot = self._memory, bytes.fromhex(child.run), -1
        while self._promised_until() and (slot := memory.find(b"\0", slot + 1, SLOTS)) >= 0:
            # Python has no compare-and-swap, so this is the fast path of Lamport's mutex: of the children that try
            # for one slot at once, at most one finds it free and then still finds its own id there.
            start = _FIRST_SLOT + slot * _SLOT_BYTES
            middle = start + _ID_BYTES
            memory[start:middle] = run
            _fence()
            if memory[slot]:
                continue
            memory[slot] = 1
            _fence()
            if memory[start:middle] == run:
                memory[middle : start + _SLOT_BYTES] = _sealed(_NOTE.pack(run, child.started))
                _fence()
                return self._is_heard()
        return False

    def _promise(self) -> None:
        until = time.monotonic_ns() + _PROMISE_NS
        self._memory[SLOTS:_FIRST_SLOT] = _UNTIL.pack(0 if self.stopped else until)
        if self.stopped:  # perhaps only just, by another thread
            self._memory[SLOTS:_FIRST_SLOT] = _UNTIL.pack(0)
        _fence()

    def _promised_until(self) -> int:
        return int(_UNTIL.unpack_from(self._memory, SLOTS)[0])

    def _is_heard(self) -> bool:
        if time.monotonic_ns() >= self._promised_until():
            return False
        if self.forks == 1:
            return os.getppid() == self._owner
        try:
            os.kill(self._owner, 0)  # an owner that is dead but not yet reaped passes this, until its promise runs out
        except OSError as error:
            return isinstance(error, PermissionError)
        return True


def _sealed(note: bytes) -> bytes:
    return note + zlib.crc32(note).to_bytes(8, "little")


def _fence() -> None:
    """Keep this processor from reordering the reads and writes on either side, as taking a lock does."""
    for _ in range(2):  # a release and then an acquisition order both ways
        with threading.Lock():
            pass
