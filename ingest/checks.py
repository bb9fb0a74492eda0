"""What makes a decoded frame fit to store. Each check raises FrameError with the reason."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from retrolog.frame import MAX_NAME_BYTES, Column, Frame, FrameError
from retrolog.values import MAX_VALUE_BYTES, unpack_canonical
from retroscope.blockstore.ledger import Run

_NUMBER_BYTES = {"bool": 1, "int": 8, "float": 8}


def check_content(frame: Frame) -> NDArray[np.int64]:
    """Check that the frame agrees with itself, and return the times of all its events."""
    _require(frame.since < frame.watermark, "its watermark is not after `since`")
    if not frame.rewinds:
        _require(frame.started <= frame.watermark, "its watermark is before the run's start")
        _require(frame.since >= frame.started - 1, "`since` is before the run's start")
    _require(frame.sequence > 0 or frame.since <= frame.started, "it is the first, but begins after the run's start")
    for loss in frame.losses:
        _require(loss.start <= loss.end, "a loss ends before it starts")
    names = [frame.node, *frame.logs, *(column.variable for column in frame.columns)]
    names += [name or "" for loss in frame.losses for name in (loss.log, loss.variable)]
    _require(_fit(names, MAX_NAME_BYTES), "a name is too long")
    logs = set(frame.logs)
    for column in frame.columns:
        _require(column.log in logs, "a column's log is not among its logs")
        _check_column(column)
    chunks = [column.times for column in frame.columns]
    if receipts := frame.receipts:
        sizes = {len(receipts.times), len(receipts.sent), 8 * len(receipts.senders)}
        _require(len(sizes) == 1 and 0 not in sizes, "the arrays of its receipts are empty or differ in length")
        chunks.append(receipts.times)
    times = np.frombuffer(b"".join(chunks), "<i8")
    if len(times):
        _require(frame.since < times.min() and times.max() <= frame.watermark, "an event lies outside its interval")
    return times


def check_place(frame: Frame, run: Run) -> None:
    """Check that a frame that the run does not yet hold fits among those that it does."""
    has_same_start = frame.started == run.started or bool(run.lead or run.rewinds)  # or the ledger's is the true one
    _require(frame.node == run.node and has_same_start, "its run has another node or start")
    _require(not run.closed or frame.sequence < run.spans[-1].last, "it follows the run's goodbye")
    _require(not frame.goodbye or frame.sequence > run.spans[-1].last, "it says goodbye before the run's last frame")
    for span in () if frame.rewinds or run.rewinds else run.spans:
        if span.last < frame.sequence:
            frames_between, time_between = frame.sequence - span.last - 1, frame.since - span.until
        else:
            frames_between, time_between = span.first - frame.sequence - 1, span.since - frame.watermark
        # Time between neighbours would be a hole that no missing sequence number shows.
        fits = time_between > 0 if frames_between else time_between == 0
        _require(fits, "its interval does not fit those of the frames around it")


def _check_column(column: Column) -> None:
    kind = column.kind
    rows, spare = divmod(len(column.times), 8)
    found = (len(column.numbers), len(column.texts), len(column.packed))
    expected = (rows * _NUMBER_BYTES.get(kind, 0), rows * (kind == "text"), rows * (kind == "packed"))
    if not rows or spare or found != expected or len(column.keys) not in (0, rows):
        raise FrameError(f"the frame is invalid: the arrays of {column.variable!r} are empty or differ in length")
    _require(not column.keys or _fit(list(filter(None, column.keys)), MAX_NAME_BYTES), "a key is too long")
    _require(not column.ttl_ns or (kind != "unset" and not column.change), "an unset or a change has a `ttl_ns`")
    if kind == "unset":
        _require(column.change is None, "a change to a set has no member")
    elif kind == "bool":
        _require(not column.numbers.translate(None, b"\0\1"), "a bool is neither 0 nor 1")
    elif kind == "text":
        _require(_fit(column.texts, MAX_VALUE_BYTES), "a text is too long")
    for packed in set(column.packed):
        try:
            value = unpack_canonical(packed)
        except ValueError as error:
            raise FrameError(f"the frame is invalid: a value of {column.variable!r} is bad: {error}") from error
        has_own_kind = isinstance(value, int | float | str) or (value is None and column.change is None)
        _require(not has_own_kind, "a packed value belongs in a column of another kind")


def _fit(texts: Sequence[str], most_bytes: int) -> bool:
    # A character takes four bytes at most, so short texts need no encoding.
    return 4 * max(map(len, texts), default=0) <= most_bytes or max(map(len, map(str.encode, texts))) <= most_bytes


def _require(holds: bool | np.bool_, otherwise: str) -> None:
    if not holds:
        raise FrameError(f"the frame is invalid: {otherwise}")
