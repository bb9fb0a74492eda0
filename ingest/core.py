"""Frames in, writes and a ledger out. The drivers do the reading and the committing; nothing here does I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from retrolog.frame import MARK_DIGITS, Column, Frame, FrameError, NewerFrameError, decode_frame, frame_version
from retroscope.blockstore.ledger import MOST_AHEAD_NS, Gap, Ledger, Run, Span, coalesce, hull
from retroscope.blockstore.writes import (
    EARLIEST,
    FOREVER,
    RECEIPTS,
    Series,
    column_of,
)
from retroscope.ingest.checks import check_content, check_place
from retroscope.ingest.credibility import gaps_of, gaps_of_rewind, lead_of
from retroscope.ingest.tables import receipts_table, writes_table

__all__ = ["FrameError", "Intake", "NewerFrameError"]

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
        self._stored = stored
        self._watermark = watermark
        self._latest = 0  # when the latest frame was stored
        self._runs: dict[str, Run] = {}
        self._gaps: list[Gap] = []
        self._expected: dict[str, Gap] = {}
        self._columns: defaultdict[Series, list[tuple[Frame, Column]]] = defaultdict(list)
        self._receipts: list[Frame] = []

    def __bool__(self) -> bool:
        """Tell whether there is anything to commit."""
        return bool(self._runs or self._gaps or self._expected)

    def run(self, run_id: str) -> Run | None:
        """Return what will be known of a run once this intake is committed."""
        return self._runs.get(run_id) or self._stored.runs.get(run_id)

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
        stored_at = stored_at or heard_at
        self._latest = max(self._latest, stored_at)
        lead = lead_of(frame, known.lead if known else None, stored_at)
        run = Run(
            frame.node,
            min(frame.started, frame.since + 1, lead.since if lead else FOREVER),
            (Span(frame.sequence, frame.sequence, frame.since, frame.watermark),),
            frozenset(frame.logs),
            heard_at=heard_at,
            closed=frame.goodbye,
            forked=frame.forked,
            restated=frame.watermark if frame.restated else 0,
            late_events=late + (known.late_events if known else 0),  # a running total, since ledgers merge it by max
            feed=feed,
            announces=frame_version(data) > 1,
            rewinds=frame.rewinds,
            lead=lead,
        )
        self._runs[frame.run] = known.merge(run) if known else run
        self._keep(frame)
        self._gaps += _losses(frame, stored_at, is_bounded=run.announces or frame.goodbye)
        if lead:
            self._gaps += gaps_of(frame, lead)
        if frame.rewinds:
            self._gaps += gaps_of_rewind(frame, known, stored_at)
        if self._stored.horizon is not None and frame.since < self._stored.horizon:
            self._gaps += _overtaken(frame, self._stored.horizon)
        self._expect_others(frame, run, stored_at)
        self.frames += 1
        self.events += len(times)
        self.late_events += late
        self.size_bytes += len(data)
        return True

    def declare(self, gap: Gap) -> None:
        """Record a loss that the driver saw."""
        self._gaps.append(gap)

    def expect(self, run_id: str, start: int, last_sign: int, teller: Run | None = None) -> None:
        """Record that a run exists. It is a gap for as long as none of its frames is stored."""
        if self.run(run_id) is None:
            node, logs = (teller.node, teller.logs if start > EARLIEST else None) if teller else (None, None)
            gap = Gap("unheard", start, last_sign, node, logs or None, source=run_id, lingers=True)
            earlier = self._expected.get(run_id) or self._stored.expected.get(run_id)
            if (gap := hull(earlier, gap) if earlier else gap) != earlier:
                self._expected[run_id] = gap

    def amend(self, run_id: str, *, died: bool = False, torn: bool = False) -> None:
        """Record what the driver saw after a run's last frame."""
        if run := self.run(run_id):
            amended = run.merge(replace(run, died_after=run.frames * died, torn_after=run.frames * torn))
            if amended != run:
                self._runs[run_id] = amended
            if died:  # a value that could not be logged is declared up to each frame, for as long as it stands
                scope = "value", run.node, run.spans[-1].until
                standing = [gap for gap in (*self._stored.gaps, *self._gaps) if (gap.cause, gap.node, gap.end) == scope]
                self._gaps += (replace(gap, lingers=True) for gap in standing)

    def seal(self) -> tuple[dict[Series, pa.Table], Ledger]:
        """Return the arguments of `Store.commit`. The ledger names only the runs that have changed."""
        tagged = self._tag_runs()
        writes = {series: writes_table(columns, tagged) for series, columns in self._columns.items()}
        sent = {}
        if self._receipts:
            writes[RECEIPTS] = receipts_table(self._receipts)
            sent = _sent(writes[RECEIPTS], self._stored.horizon or EARLIEST, self._latest)
        expected = {run_id: gap for run_id, gap in self._expected.items() if run_id not in self._runs}
        return writes, Ledger(runs=dict(self._runs), gaps=coalesce(self._gaps), sent=sent, expected=expected)

    def _tag_runs(self) -> set[str]:
        """Return the runs whose writes must carry their id, because another run of their node may be alive too."""
        nodes = {run.node for run in self._runs.values()}
        tagged = _overlapping({name: run for name, run in self._stored.runs.items() if run.node in nodes} | self._runs)
        for run_id, run in self._runs.items():
            if run_id in tagged and run_id in self._stored.runs and not run.untagged_until:
                continue  # it has writes from version 1, and only the 0 shows that they name no run
            until = run.started - 1 if run_id in tagged else run.spans[-1].until
            self._runs[run_id] = replace(run, untagged_until=max(run.untagged_until, until))
        return tagged

    def _keep(self, frame: Frame) -> None:
        for column in frame.columns:
            self._columns[Series(column.log, column.variable)].append((frame, column))
            self.size_bytes += _COLUMN_BYTES + _ITEM_BYTES * (len(column.keys) + len(column.texts) + len(column.packed))
        if frame.receipts:
            self._receipts.append(frame)
            self.size_bytes += _COLUMN_BYTES + _ITEM_BYTES * len(frame.receipts.senders)

    def _expect_others(self, frame: Frame, run: Run, stored_at: int) -> None:
        for child in frame.children:
            started = min(child.started, stored_at)
            if started >= (self._stored.horizon or EARLIEST):
                self.expect(child.run, started, started, run)
        if frame.receipts and run.announces:
            mark, senders = frame.run[:MARK_DIGITS], frame.receipts.senders
            if unknown := {each for each in set(senders) if each.startswith(mark) and self.run(each) is None}:
                stamps = np.frombuffer(frame.receipts.sent, "<i8").tolist()
                latest = dict(sorted(zip(senders, stamps, strict=True)))
                for sender in unknown:
                    # Retention may have forgotten the run that sent a token before its horizon.
                    if latest[sender] >= (self._stored.horizon or EARLIEST):
                        self.expect(sender, EARLIEST, min(latest[sender], stored_at), run)


def _overlapping(runs: dict[str, Run]) -> set[str]:
    """Return those that may live at the same time as another of their node. One that has not ended may go on."""
    found, longest = set[str](), dict[str, tuple[int, str]]()
    for run_id, run in sorted(runs.items(), key=lambda entry: entry[1].started):
        end, other = longest.get(run.node, (EARLIEST, run_id))
        if run.started <= end:
            found |= {run_id, other}
        longest[run.node] = max((end, other), (run.last_seen if run.has_ended else FOREVER, run_id))
    return found


def _losses(frame: Frame, stored_at: int, *, is_bounded: bool) -> Iterator[Gap]:
    """A client of version 1 declares an endless loss once, though later frames may still lack writes."""
    for loss in frame.losses:
        logs, end = None if loss.log is None else frozenset([loss.log]), loss.end
        if loss.cause == "clock":  # a stamp that is not credible is its sender's gap, and orders nothing
            end = max(min(end, stored_at + MOST_AHEAD_NS), loss.start)
        elif end == FOREVER and is_bounded:
            end = max(frame.watermark, loss.start)
        lingers = loss.cause == "misplaced" or (loss.end == FOREVER > end and loss.cause != "clock")
        yield Gap(loss.cause, loss.start, end, frame.node, logs, loss.variable, lingers=lingers)
        if loss.cause == "overflow" and loss.log is None:  # receipts are dropped with the writes, and not restated
            yield Gap("edges", loss.start, end, frame.node)


def _overtaken(frame: Frame, horizon: int) -> Iterator[Gap]:
    """Retention has dropped the unset keys and folded the sets, so such writes can no longer take their place."""
    for column in frame.columns:
        first = int(np.frombuffer(column.times, "<i8").min())
        if first < horizon and (column.keys or column.change or column.kind in ("packed", "unset")):
            yield Gap("late", first, horizon - 1, frame.node, frozenset([column.log]), column.variable, lingers=True)


def _sent(receipts: pa.Table, horizon: int, stored_at: int) -> dict[str, tuple[int, int]]:
    senders, stamps = column_of(receipts, "text"), receipts["int"].to_numpy()
    stamps = np.where(stamps > stored_at + MOST_AHEAD_NS, stored_at, stamps)
    firsts, lasts = np.full(len(senders.dictionary), FOREVER), np.full(len(senders.dictionary), EARLIEST)
    np.minimum.at(firsts, senders.indices.to_numpy(), stamps)
    np.maximum.at(lasts, senders.indices.to_numpy(), stamps)
    found = zip(senders.dictionary.to_pylist(), firsts.tolist(), lasts.tolist(), strict=True)
    return {sender: (first, last) for sender, first, last in found if last >= horizon}
