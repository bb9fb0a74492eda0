"""What a node does, in the form in which it waits for a frame.

A step is four items in a flat list: its stamp, its `Op`, a key and a value. That is the cheapest thing for the host's
thread to leave behind, and all sorting into columns comes later.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from retrolog.frame import MAX_NAME_BYTES, MAX_TTL_NS, Change, Column, Kind, Receipts
from retrolog.values import INT_MAX, INT_MIN, MAX_VALUE_BYTES, pack, pack_within_limits, plain

STEP_ITEMS = 4
WRITE_BYTES = 16  # a stamp and a number
MAX_STEP_BYTES = 512 * 1024
_COLUMN_BYTES = 100  # a column's field names and lengths
_CODES = {"bool": "?", "int": "q", "float": "d"}
_PACK_ONE = {kind: struct.Struct(f"<{code}").pack for kind, code in _CODES.items()}

Steps = list[Any]
Groups = dict["Op", list[Any]]  # for each op, three items a write: stamp, key, value


class Variable(NamedTuple):
    """None stands for a name that could not be logged, and so for any."""

    log: str | None
    name: str | None


class Op:
    """What a step does. Ops are compared by identity, which hashes several times faster than their fields would."""

    __slots__ = ("change", "column_bytes", "kind", "ttl_ns", "variable")

    def __init__(
        self, variable: Variable | None = None, kind: Kind | None = None, change: Change | None = None, ttl_ns: int = 0
    ) -> None:
        self.variable = variable
        self.kind = kind  # None with a variable: a write whose value could not be logged
        self.change = change
        self.ttl_ns = ttl_ns
        # No less than what a column of its own adds to a frame, beside its writes.
        self.column_bytes = _COLUMN_BYTES + sum(text_bytes(name or "") for name in variable or ())


Write = tuple[Op, Any, Any]  # with its key and its value

MARK = Op()  # moves the watermark; the value is None, or a ticket by which to wait for its frame
REWIND = Op()  # the last step before the clock is set back; the value is the wall clock's time
GOODBYE = Op()
ATOMIC = Op()  # the value is a list of writes
RECEIPT = Op()  # the key is the sender's run, the value the stamp of the send
REFUSAL = Op()  # the value is a peer's stamp that was not adopted

BAD_KEY = object()  # no later write has this key, so the doubt that it raises is never lifted


def kind_and_value(value: Any, *, member: bool = False) -> tuple[Kind, Any]:
    """Return a value's kind and an immutable copy of it, or raise ValueError."""
    value = plain(value)
    kind = type(value)
    if kind is int and INT_MIN <= value <= INT_MAX:
        return "int", value
    if kind is bool:
        return "bool", value
    if kind is float:
        return "float", value
    if kind is str and text_bytes(value) <= MAX_VALUE_BYTES:
        return "text", value
    if value is None and not member:
        return "unset", None
    # In a list, a member is held to the limits that it will meet inside its set.
    return "packed", pack([value])[1:] if member else pack_within_limits(value)


def as_name(name: Any) -> str:
    """Return the text that a node, log, variable or key is known by, or raise ValueError."""
    name = plain(name)
    if type(name) is int:
        name = str(name)
    if not isinstance(name, str):
        raise ValueError(f"a name or key must be text or an integer, not {type(name).__name__}")
    if text_bytes(name) > MAX_NAME_BYTES:
        raise ValueError(f"a name or key may take at most {MAX_NAME_BYTES} bytes")
    return name


def as_ttl_ns(ttl_s: Any) -> int:
    """Return 0 for None, which is never, or raise ValueError."""
    if ttl_s is None:
        return 0
    ttl_s = plain(ttl_s)
    if type(ttl_s) not in (int, float) or not 0 < ttl_s <= MAX_TTL_NS // 10**9:
        raise ValueError(f"ttl_s must be a number of seconds above 0 and at most {MAX_TTL_NS // 10**9}")
    return max(round(float(ttl_s) * 1e9), 1)


def text_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def payload_bytes(key: Any, value: Any) -> int:
    """Return no less than what a write adds to a column."""
    size = WRITE_BYTES + (text_bytes(key) + 3 if type(key) is str else 1)
    return size + (text_bytes(value) if type(value) is str else len(value) if type(value) is bytes else 0)


def writes_in_order(steps: Steps) -> Iterator[tuple[int, Op, Any, Any]]:
    items = iter(steps)
    for stamp, op, key, value in zip(items, items, items, items, strict=True):
        if op is ATOMIC:
            yield from ((stamp, *write) for write in value)
        else:
            yield stamp, op, key, value


def group_by_op(steps: Steps) -> Groups:
    groups: Groups = defaultdict(list)
    items = iter(steps)
    # Every event passes through this loop, so it does not pay for the generator above.
    for stamp, op, key, value in zip(items, items, items, items, strict=True):
        if op is ATOMIC:
            for its_op, its_key, its_value in value:
                groups[its_op] += stamp, its_key, its_value
        else:
            groups[op] += stamp, key, value
    return dict(groups)


def to_columns(groups: Groups) -> list[Column]:
    columns = []
    for op, items in groups.items():
        log, name = op.variable or (None, None)
        if op.kind is None or log is None or name is None:
            continue
        keys, values = items[1::3], items[2::3]
        column = Column(log, name, op.kind, _array("q", items[::3]), change=op.change, ttl_ns=op.ttl_ns)
        if keys[0] is not None or keys.count(None) < len(keys):  # counting is slow among texts
            column.keys = keys
        if op.kind == "text":
            column.texts = values
        elif op.kind == "packed":
            column.packed = values
        elif op.kind != "unset":
            column.numbers = _array(_CODES[op.kind], values)
        columns.append(column)
    return columns


def to_column(op: Op, stamp: int, key: str | None, value: Any) -> Column:
    """Return what `to_columns` makes of one good write."""
    log, name = op.variable or (None, None)
    kind = op.kind
    assert kind and log is not None and name is not None
    column = Column(log, name, kind, _PACK_ONE["int"](stamp), change=op.change, ttl_ns=op.ttl_ns)
    if key is not None:
        column.keys = [key]
    if kind in _PACK_ONE:
        column.numbers = _PACK_ONE[kind](value)
    elif kind == "text":
        column.texts = [value]
    elif kind == "packed":
        column.packed = [value]
    return column


def to_receipts(groups: Groups) -> Receipts | None:
    items = groups.get(RECEIPT)
    return Receipts(_array("q", items[::3]), _array("q", items[2::3]), items[1::3]) if items else None


def _array(code: str, numbers: list[Any]) -> bytes:
    return struct.Struct(f"<{len(numbers)}{code}").pack(*numbers)
