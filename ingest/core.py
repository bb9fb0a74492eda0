"""Frames in, writes and a ledger out. The drivers do the reading and the committing; nothing here does I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retrolog.frame import Column, Frame, FrameError, NewerFrameError, Receipts, decode_frame
from retroscope.blockstore.ledger import Gap, Ledger, Run, Span, coalesce
from retroscope.blockstore.writes import RECEIPTS, Change, Series, concat_writes, make_writes
from retroscope.ingest.checks import check_content, check_place

__all__ = ["FrameError", "Intake", "NewerFrameError"]

_CHANGES = {"add": Change.ADD, "remove": Change.REMOVE}
_NUMBERS = {"bool": "?", "int": "<i8", "float": "<f8"}
# What Python spends on each object that a decoded frame keeps, beside its bytes.
_COLUMN_BYTES = 400
_ITEM_BYTES = 60


class Intake:
    """The frames of one commit. Add frames, seal, commit, and then start another from the store's new ledger.

    Dropping an intake forgets its frames, so they are taken again when they are replayed.
    """

    def __init__(self, stored: Ledger, watermark: int | None = None) -> None:
        """Frames that `stored` holds will be skipped, and events at or before `watermark` counted as late."""
        self.frames = 0
        self.events = 0
        self.late_events = 0
        self.size_bytes = 0  # about how much memory the frames take
        self._stored = stored.runs
        self._watermark = watermark
        self._runs: dict[str, Run] = {}
        self._gaps: list[Gap] = []
        self._columns: defaultdict[Series, list[tuple[str, Column]]] = defaultdict(list)
        self._receipts: list[tuple[str, Receipts]] = []

    def __bool__(self) -> bool:
        """Tell whether there is anything to commit."""
        return bool(self._runs or self._gaps)

    def run(self, run_id: str) -> Run | None:
        """Return what will be known of a run once this intake is committed."""
        return self._runs.get(run_id) or self._stored.get(run_id)

    def add(
        self, data: bytes, heard_at: int, feed: str | None = None, *, run_id: str | None = None, stored_at: int = 0
    ) -> bool:
        """Take a frame, and tell whether it was new. `heard_at` is a wall-clock time in epoch nanoseconds.

        Its stamps are judged by that time or, if it is given, by `stored_at`: when a broker first stored the frame.

        Raises FrameError for a bad frame, or one that is not of `run_id` where that is given, and NewerFrameError
        for one of a later version. Either leaves the intake as it was.
        """
        frame = decode_frame(data)
        if run_id not in (None, frame.run):
            raise FrameError(f"the frame is of run {frame.run}, not of {run_id}")
        known = self.run(frame.run)
        if known and known.holds(frame.sequence):
            return False
        times = check_content(frame)
        if known:
            check_place(frame, known)

        late = 0 if self._watermark is None else int(np.count_nonzero(times <= self._watermark))
        run = Run(
            frame.node,
            frame.started,
            (Span(frame.sequence, frame.sequence, frame.since, frame.watermark),),
            frozenset(frame.logs),
            heard_at=heard_at,
            closed=frame.goodbye,
            forked=frame.forked,
            restated=frame.watermark if frame.restated else 0,
            late_events=late + (known.late_events if known else 0),  # a running total, since ledgers merge it by max
            feed=feed,
        )
        self._runs[frame.run] = known.merge(run) if known else run
        self._keep(frame)
        self.frames += 1
        self.events += len(times)
        self.late_events += late
        self.size_bytes += len(data)
        return True

    def declare(self, gap: Gap) -> None:
        """Record a loss that the driver saw."""
        self._gaps.append(gap)

    def seal(self) -> tuple[dict[Series, pa.Table], Ledger]:
        """Return the arguments of `Store.commit`. The ledger names only the runs that have new frames."""
        writes = {series: _writes_table(columns) for series, columns in self._columns.items()}
        if self._receipts:
            writes[RECEIPTS] = _receipts_table(self._receipts)
        return writes, Ledger(runs=dict(self._runs), gaps=coalesce(self._gaps))

    def _keep(self, frame: Frame) -> None:
        for column in frame.columns:
            self._columns[Series(column.log, column.variable)].append((frame.node, column))
            self.size_bytes += _COLUMN_BYTES + _ITEM_BYTES * (len(column.keys) + len(column.texts) + len(column.packed))
        if frame.receipts:
            self._receipts.append((frame.node, frame.receipts))
            self.size_bytes += _COLUMN_BYTES + _ITEM_BYTES * len(frame.receipts.senders)
        for loss in frame.losses:
            logs = None if loss.log is None else frozenset([loss.log])
            self.declare(Gap(loss.cause, loss.start, loss.end, frame.node, logs, loss.variable))


def _writes_table(columns: Sequence[tuple[str, Column]]) -> pa.Table:
    alike: defaultdict[tuple[str, str | None], list[tuple[str, Column]]] = defaultdict(list)
    for node, column in columns:
        alike[column.kind, column.change].append((node, column))
    return concat_writes([_table_of_one_kind(group) for group in alike.values()])


def _table_of_one_kind(group: Sequence[tuple[str, Column]]) -> pa.Table:
    columns = [column for _, column in group]
    kind, change = columns[0].kind, columns[0].change
    counts = [len(column.times) // 8 for column in columns]
    arrays: dict[str, Any] = {
        "time": _numbers([column.times for column in columns], "<i8"),
        "node": _repeated([node for node, _ in group], counts),
    }
    if any(column.keys for column in columns):
        keys = (column.keys or repeat(None, count) for column, count in zip(columns, counts, strict=True))
        arrays["key"] = list(chain.from_iterable(keys))
    if change:
        arrays["change"] = np.full(sum(counts), _CHANGES[change], np.int8)
    if kind in _NUMBERS:
        arrays[kind] = _numbers([column.numbers for column in columns], _NUMBERS[kind])
    elif kind == "text":
        arrays[kind] = list(chain.from_iterable(column.texts for column in columns))
    elif kind == "packed":
        arrays[kind] = list(chain.from_iterable(column.packed for column in columns))
    return make_writes(**arrays)


def _receipts_table(group: Sequence[tuple[str, Receipts]]) -> pa.Table:
    return make_writes(
        time=_numbers([receipts.times for _, receipts in group], "<i8"),
        node=_repeated([node for node, _ in group], [len(receipts.senders) for _, receipts in group]),
        int=_numbers([receipts.sent for _, receipts in group], "<i8"),
        text=list(chain.from_iterable(receipts.senders for _, receipts in group)),
    )


def _numbers(chunks: Sequence[bytes], dtype: str) -> NDArray[Any]:
    return np.frombuffer(b"".join(chunks), dtype)


def _repeated(labels: Sequence[str], counts: Sequence[int]) -> pa.DictionaryArray:
    once = pa.array(labels, pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(np.repeat(once.indices.to_numpy(), counts), once.dictionary)
