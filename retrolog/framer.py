"""Steps into frames, and the bounded buffer in which frames wait. No thread, I/O or clock is used here."""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

from msgspec import Struct

from retrolog.frame import FOREVER, MAX_FRAME_BYTES, Child, Frame, Loss, encode_frame
from retrolog.losses import Losses
from retrolog.overflow import Overflow
from retrolog.steps import (
    ATOMIC,
    GOODBYE,
    MARK,
    RECEIPT,
    REWIND,
    STEP_ITEMS,
    Groups,
    Op,
    Steps,
    group_by_op,
    to_column,
    to_columns,
    to_receipts,
)
from retrolog.trail import Trail

_SLOT_BYTES = 150  # what Python spends on a waiting frame, beside its bytes
_MIN_OVERFLOW_BYTES = 1 << 20
_DRAFT_ITEMS = 32_768 * STEP_ITEMS


class Outgoing(Struct, frozen=True, gc=False):
    ticket: int  # the highest of the marks so far, or FOREVER with the goodbye
    data: bytes


class Framer:
    """Makes the frames of one run.

    While the buffer is full, steps make no frames, and only the last write to each key is kept. Once there is room
    again, `restate` declares the lost interval and sends those writes, so that the state at its end is right.
    """

    def __init__(
        self, node: str, run_id: str, *, buffer_bytes: int, max_skew_ns: int = 60 * 10**9, forked: bool = False
    ) -> None:
        self.node = node
        self.outbox: deque[Outgoing] = deque()
        self.closed = False  # the goodbye has been taken
        self.dropped_events = 0
        self.logs: frozenset[str] = frozenset()  # a log must be here before a step writes to it
        self.children: tuple[Child, ...] = ()  # for the next frame to tell of
        self.trail = Trail()
        self.losses = Losses()
        self.rewinds = 0
        self._run_id, self._forked = run_id, forked
        self._buffer_bytes, self._max_skew_ns = buffer_bytes, max_skew_ns
        self._queued_bytes = self._sent_bytes = 0  # two totals, so that framing and sending need not share a lock
        self._sequence = 0
        self.started = 0
        self._framed = 0  # the last frame's watermark
        self._ticket = 0
        self._takes = 0
        self._overflow: Overflow | None = None

    @property
    def overflowing(self) -> bool:
        return self._overflow is not None

    def take(self, steps: Steps) -> None:
        """Frame the next steps. The stamp of the last one is the watermark."""
        while steps and not self.closed:  # a thread that raced with `close` may have left steps behind the goodbye
            groups, rest = group_by_op(steps), []
            if GOODBYE in groups or REWIND in groups:
                ops = steps[1::STEP_ITEMS]
                end = (min(ops.index(op) for op in (GOODBYE, REWIND) if op in groups) + 1) * STEP_ITEMS
                steps, rest = steps[:end], steps[end:]
                groups = group_by_op(steps)
            self._take(steps, groups)
            steps = rest

    def take_all(self, waiting: Steps) -> None:
        """Frame a list's steps and delete them from it, unless there is an overflow. A signal handler may reenter.

        Frames are made on the side, and then put in place without a call or a loop, where no handler can come between.
        If one has framed the same steps meanwhile, they are thrown away.
        """
        while waiting and self._overflow is None:
            takes, steps = self._takes, waiting[:_DRAFT_ITEMS]
            taken = slice(len(steps))
            if len(steps) == STEP_ITEMS and (alone := self._frame_alone(*steps)):
                frame, trail = alone
                frames, size_bytes = iter((frame,)), len(frame.data) + _SLOT_BYTES
                if self._takes == takes:
                    self._takes, self._sequence, self._framed = takes + 1, self._sequence + 1, trail.last
                    self.trail, self._ticket = trail, frame.ticket
                    self._queued_bytes += size_bytes
                    self.outbox += frames
                    del waiting[taken]
                continue
            draft = copy.copy(self)
            draft.outbox, draft.losses, draft._overflow, draft._takes = deque(), self.losses.copy(), None, takes + 1
            draft.take(steps)
            frames, state, changed = iter(draft.outbox), vars(self), vars(draft)
            del changed["outbox"], changed["logs"], changed["_sent_bytes"]  # others may have changed these meanwhile
            if self._takes == takes:
                state |= changed
                self.outbox += frames
                del waiting[taken]

    def _frame_alone(self, stamp: int, op: Op, key: Any, value: Any) -> tuple[Outgoing, Trail] | None:
        """Return what `take` would make of one step, several times faster, or None unless all is ordinary."""
        trail, ticket = self.trail, self._ticket
        if self.losses or self.children or self.closed or not trail.first or stamp - trail.last > self._max_skew_ns:
            return None
        last_write, columns, receipts = trail.last_write, [], None
        if op.kind:
            last_write, columns = stamp, [to_column(op, stamp, key, value)]
        elif op is ATOMIC and all(write[0].kind for write in value):
            last_write, columns = stamp, [to_column(its_op, stamp, *rest) for its_op, *rest in value]
        elif op is RECEIPT:
            receipts = to_receipts({op: [stamp, key, value]})
        elif op is MARK:
            ticket = value if value and value > ticket else ticket
        else:
            return None
        frame = Frame(
            self.node,
            self._run_id,
            self._sequence,
            self.started,
            self._framed,
            stamp,
            sorted(self.logs),
            columns,
            receipts,
            forked=self._forked,
            rewinds=self.rewinds,
        )
        return Outgoing(ticket, encode_frame(frame)), Trail(stamp, last_write, trail.first, trail.leaps)

    def give_up(self) -> None:
        """Declare a loss without end, after `take` or `restate` was broken off at some unknown point."""
        self.losses.add([Loss("overflow", self._framed + 1, FOREVER)])
        self._overflow = None

    def restate(self) -> None:
        """End an overflow, if there is one and the buffer is half empty."""
        if self._waiting_bytes <= self._buffer_bytes // 2:
            self._end_overflow()

    def sent(self, frame: Outgoing | None = None) -> None:
        """Let go of the outbox's first frame, if it is still that one. This may run beside the other methods."""
        frame = frame or self.outbox[0]
        size_bytes = len(frame.data) + _SLOT_BYTES
        if self.outbox and self.outbox[0] is frame:
            del self.outbox[0]
            self._sent_bytes += size_bytes

    @property
    def _waiting_bytes(self) -> int:
        return self._queued_bytes - self._sent_bytes

    def _take(self, steps: Steps, groups: Groups) -> None:
        self._takes += 1
        if not self.trail.first:  # the run begins, or has set its clock back
            self.started, self._framed = self.started or steps[0], steps[0] - 1
        self.losses.follow(steps, groups)
        self.trail = self.trail.after(steps, groups, self._max_skew_ns)
        self.closed = GOODBYE in groups
        tickets = filter(None, groups.get(MARK, [])[2::3])
        self._ticket = FOREVER if self.closed else max([self._ticket, *tickets])
        must_end = self.closed or REWIND in groups
        if self.overflowing or (self._waiting_bytes >= self._buffer_bytes and not must_end):
            self._drop(steps)
            self._end_overflow() if must_end else self.restate()
        else:
            self._frame(steps, groups)
        if REWIND in groups:
            now = steps[-1]
            self.losses.rewind(now)
            self.losses.add(self.trail.misplaced(now))
            self.trail, self.rewinds = Trail(last=now), self.rewinds + 1

    def _end_overflow(self) -> None:
        if self._overflow is None:
            return
        self.losses.add(self._overflow.losses())
        steps = self._overflow.steps()
        if not steps or steps[-STEP_ITEMS] < self.trail.last:
            steps += self.trail.last, MARK, None, None
        self._frame(steps, group_by_op(steps))
        self._overflow = None

    def _drop(self, steps: Steps) -> None:
        overflow = self._overflow or Overflow(max(self._buffer_bytes // 2, _MIN_OVERFLOW_BYTES))
        before = overflow.events
        overflow.take(steps)
        self.dropped_events += overflow.events - before
        self._overflow = overflow if overflow.events else None

    def _frame(self, steps: Steps, groups: Groups) -> None:
        losses = self.losses.declare(FOREVER if self.closed else self.trail.last)
        self._queue(steps, groups, losses, is_last=True)

    def _queue(self, steps: Steps, groups: Groups, losses: list[Loss], *, is_last: bool) -> None:
        watermark = steps[-STEP_ITEMS]
        frame = Frame(
            self.node,
            self._run_id,
            self._sequence,
            self.started,
            self._framed,
            watermark,
            sorted(self.logs),
            to_columns(groups),
            to_receipts(groups),
            losses,
            self.closed and is_last,
            self._forked,
            rewinds=self.rewinds,
            children=list(self.children),
        )
        data = encode_frame(frame)
        if len(data) > MAX_FRAME_BYTES and len(steps) > STEP_ITEMS:
            # Both halves declare the losses, which may reach into either.
            middle = len(steps) // STEP_ITEMS // 2 * STEP_ITEMS
            for half, ends in (steps[:middle], False), (steps[middle:], is_last):
                self._queue(half, group_by_op(half), losses, is_last=ends)
            return
        # In this order, an interruption leaves a hole that shows, and never two frames with one number.
        self._sequence, self._framed, self.children = self._sequence + 1, watermark, ()
        self.outbox.append(Outgoing(self._ticket if is_last else 0, data))
        self._queued_bytes += len(data) + _SLOT_BYTES
