"""A node's named set of variables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from retrolog.frame import MAX_NAME_BYTES, Change, Kind
from retrolog.pump import Pump
from retrolog.signals import is_from_handler
from retrolog.steps import (
    ATOMIC,
    BAD_KEY,
    MAX_STEP_BYTES,
    WRITE_BYTES,
    Op,
    Variable,
    Write,
    as_name,
    as_ttl_ns,
    kind_and_value,
    payload_bytes,
)
from retrolog.values import INT_MAX, INT_MIN, MAX_VALUE_BYTES

_MAX_CACHED_OPS = 10_000


class Log:
    """Comes from `Node.log`. No method raises: what cannot be logged is declared as a gap."""

    def __init__(self, pump: Pump, name: str | None) -> None:
        self._pump = pump
        self._name = name
        self._forget_ops()

    def set(self, name: str, value: Any, *, key: str | int | None = None, ttl_s: float | None = None) -> None:
        """Write a copy of the value to a variable, or to one of its keys. None unsets it.

        With `ttl_s`, it is unset that many seconds later, unless it has been written again by then.
        """
        # A scalar for a variable that has held its kind needs no copy, and calls to check it would double its cost.
        op, size_bytes, kind = None, WRITE_BYTES, type(value)
        if ttl_s is None and type(name) is str:
            if kind is int:
                op = self._ints.get(name) if INT_MIN <= value <= INT_MAX else None
            elif kind is float:
                op = self._floats.get(name)
            elif kind is bool:
                op = self._bools.get(name)
            elif kind is str and value.isascii() and (length := len(value)) <= MAX_VALUE_BYTES:
                op, size_bytes = self._texts.get(name), WRITE_BYTES + length
        if op is not None:
            if key is None:
                self._pump.recorder.record(op, None, value, size_bytes)
                return
            if type(key) is int and INT_MIN <= key <= INT_MAX:
                key = str(key)
            if type(key) is str and key.isascii() and (length := len(key)) <= MAX_NAME_BYTES:
                self._pump.recorder.record(op, key, value, size_bytes + length)
                return
        self._write(name, key, value, None, ttl_s)

    def unset(self, name: str, *, key: str | int | None = None) -> None:
        self._write(name, key, None, None)

    def add(self, name: str, member: Any, *, key: str | int | None = None) -> None:
        """Put a member into the set that a variable holds. A list counts as its set, any other value as empty."""
        self._write(name, key, member, "add")

    def remove(self, name: str, member: Any, *, key: str | int | None = None) -> None:
        """Take a member out of the set that a variable holds, if it is there."""
        self._write(name, key, member, "remove")

    def update(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        key: str | int | None = None,
        ttl_s: float | None = None,
        **more: Any,
    ) -> None:
        """Write several variables in one step: no cut holds some of them without the others."""
        if not self._pump.recorder.recording:
            return
        try:
            named = more if values is None else {**values, **more}
        except Exception as error:
            self._pump.recorder.record(*self._doubt(None, BAD_KEY, error), WRITE_BYTES)
            return
        prepared = (self._prepare(name, key, value, None, ttl_s) for name, value in named.items())
        writes = list({write[0].variable: write for write in prepared}.values())
        size_bytes = sum(op.column_bytes + payload_bytes(its_key, value) for op, its_key, value in writes)
        if size_bytes > MAX_STEP_BYTES:
            refusal = ValueError(f"an update may take at most {MAX_STEP_BYTES} bytes")
            writes = [self._doubt(op.variable and op.variable.name, its_key, refusal) for op, its_key, _ in writes]
        if writes:
            self._pump.recorder.record(ATOMIC, None, writes, size_bytes)

    def _write(self, name: Any, key: Any, value: Any, change: Change | None, ttl_s: Any = None) -> None:
        if self._pump.recorder.recording:
            op, key, value = self._prepare(name, key, value, change, ttl_s)
            self._pump.recorder.record(op, key, value, op.column_bytes + payload_bytes(key, value))

    def _prepare(self, name: Any, key: Any, value: Any, change: Change | None, ttl_s: Any) -> Write:
        good_name: str | None = None
        good_key: Any = BAD_KEY
        try:
            if self._name is None:
                raise ValueError("the log could not be opened")
            good_name = as_name(name)
            good_key = None if key is None else as_name(key)
            kind, value = kind_and_value(value, member=change is not None)
            ttl_ns = as_ttl_ns(ttl_s)
        except Exception as error:  # the host's own classes run here, and may raise anything
            return self._doubt(good_name, good_key, error)
        return self._op(good_name, kind, change, 0 if kind == "unset" else ttl_ns), good_key, value

    def _doubt(self, name: str | None, key: Any, error: Exception) -> Write:
        if is_from_handler(error):
            raise error
        stats = self._pump.stats
        stats.bad_values += 1
        reason = error.args[0] if type(error) is ValueError and error.args else None
        stats.last_error = f"cannot log {name!r}: {reason if type(reason) is str else type(error).__name__}"
        return self._op(name, None, None, 0), key, None

    def _op(self, name: str | None, kind: Kind | None, change: Change | None, ttl_ns: int) -> Op:
        op = self._ops.get((name, kind, change, ttl_ns))
        if op is None:
            if len(self._ops) >= _MAX_CACHED_OPS:
                self._forget_ops()
            op = self._ops[name, kind, change, ttl_ns] = Op(Variable(self._name, name), kind, change, ttl_ns)
            scalars = {"int": self._ints, "float": self._floats, "bool": self._bools, "text": self._texts}
            if name is not None and kind in scalars and change is None and not ttl_ns:
                scalars[kind][name] = op
        return op

    def _forget_ops(self) -> None:
        self._ops: dict[tuple[str | None, Kind | None, Change | None, int], Op] = {}
        self._ints: dict[str, Op] = {}
        self._floats: dict[str, Op] = {}
        self._bools: dict[str, Op] = {}
        self._texts: dict[str, Op] = {}
