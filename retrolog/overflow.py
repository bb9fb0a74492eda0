"""What is kept of the steps that meet a full buffer: only the writes that make up the state at their end.

They keep their own stamps. A restatement at a later time would add cuts that never were, and could overwrite what a
forked child of the node has written since.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from retrolog.frame import FOREVER, Loss
from retrolog.steps import ATOMIC, RECEIPT, Op, Steps, Variable, group_by_op, payload_bytes, text_bytes
from retrolog.values import pack

_WRITE_BYTES = 600  # what Python spends on a kept write, beside its names and its value
_OP_BYTES = 200  # and on its op, which it shares with no other if each write has a ttl of its own
_FIRST_CHANGE = b""  # in place of a member. It is kept, as its time decides whether a time to live had run out
_MAX_FORGOTTEN = 50  # past this many variables, all are in doubt

_Kept = tuple[int, Op, Any, Any, int]  # stamp, op, key, value, size in bytes


class Overflow:
    def __init__(self, budget_bytes: int) -> None:
        self.events = 0
        self._first = self._last = 0  # the stamps of those events
        self._room_bytes = budget_bytes
        # For each variable's key: its last whole write under None, and the last change since to each member.
        self._kept: dict[tuple[Variable, Any], dict[bytes | None, _Kept]] = {}
        self._forgotten: set[Variable] = set()  # those with a write that found no room

    def take(self, steps: Steps) -> None:
        writes = []
        for op, items in group_by_op(steps).items():
            if op.kind or op is RECEIPT:
                self.events += len(items) // 3
                self._first, self._last = min(self._first or items[0], items[0]), max(self._last, items[-3])
            if op.kind and op.variable:
                # Only a key's last whole write can stand, and a dict finds those without a loop in Python.
                places = range(0, len(items), 3)
                wanted = places if op.change else dict(zip(items[1::3], places, strict=True)).values()
                writes += [(op.variable, items[at], op, items[at + 1], items[at + 2]) for at in wanted]
        for write in sorted(writes, key=itemgetter(1)):
            self._keep(*write)

    def losses(self) -> Iterator[Loss]:
        yield Loss("overflow", self._first, self._last)
        for variable in self._forgotten:
            yield Loss("overflow", self._first, FOREVER, *variable)

    def steps(self) -> Steps:
        """Return the kept writes in order of time."""
        kept = sorted((write for writes in self._kept.values() for write in writes.values()), key=itemgetter(0))
        steps: Steps = []
        for stamp, writes in groupby(kept, itemgetter(0)):
            steps += stamp, ATOMIC, None, [write[1:4] for write in writes]
        return steps

    def _keep(self, variable: Variable, stamp: int, op: Op, key: Any, value: Any) -> None:
        writes = self._kept.pop((variable, key), {})
        member = None
        if op.change and _FIRST_CHANGE not in writes:
            member = _FIRST_CHANGE
        elif op.change:
            member = value if op.kind == "packed" else pack(value)
            if member in writes:
                self._room_bytes += writes.pop(member)[4]
        else:
            self._room_bytes += sum(write[4] for write in writes.values())
            writes = {}
        size_bytes = _WRITE_BYTES + text_bytes(variable.name or "") + payload_bytes(key, value) + len(member or b"")
        size_bytes += _OP_BYTES if op.ttl_ns else 0
        if size_bytes <= self._room_bytes:
            self._room_bytes -= size_bytes
            writes[member] = stamp, op, key, value, size_bytes
        else:
            self._forgotten.add(variable if len(self._forgotten) < _MAX_FORGOTTEN else Variable(None, None))
        if writes:
            self._kept[variable, key] = writes
