"""The least stamps that put each receipt after its send, and keep each node's steps apart and in order. No I/O.

Number a node's steps. A row's stamp is then its step's number plus a *lead*, which never falls along the node. The
rows' own times ask for one lead, and each receipt for another, and the greater stands. So only the rows that send or
receive have to be held: `Steps` finds the first lead as rows pass, and `receipt_leads` the second.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from retroscope.blockstore.writes import EARLIEST
from retroscope.ingest.formats.batch import Indices

Marks = NDArray[np.bool_]
_RECEIVES, _WRITES, _SENDS = range(3)


class _Last(NamedTuple):
    time: int = EARLIEST
    logged: int = EARLIEST
    phase: int = _RECEIVES  # the last thing done at that time
    step: int = 0
    lead: int = EARLIEST


class Steps:
    """Numbers the steps of each node's rows, which it is given in order.

    A step receives, then writes, then sends. So it ends where the time changes, and before a row that would go back.
    """

    def __init__(self) -> None:
        self._last: dict[int, _Last] = {}

    def number(
        self, node: int, times: Indices, logged: Indices, receives: Marks, writes: Marks, sends: Marks
    ) -> tuple[Indices, Indices]:
        """Return the step and lead of some rows. `logged` has their times from before any was moved to join another."""
        last = self._last.get(node, _Last())
        begins = (times != np.r_[last.time, times[:-1]]) | (logged != np.r_[last.logged, logged[:-1]])
        active = np.flatnonzero(receives | writes | sends)
        moments = np.cumsum(begins)
        moment = np.r_[0, moments[active]]
        first_phase = np.where(receives, _RECEIVES, np.where(writes, _WRITES, _SENDS))[active]
        last_phase = np.r_[last.phase, np.where(sends, _SENDS, np.where(writes, _WRITES, _RECEIVES))[active]]
        begins[active] |= (moment[1:] == moment[:-1]) & (first_phase < last_phase[:-1])
        steps = last.step + np.cumsum(begins)
        leads = np.maximum(np.maximum.accumulate(times - steps), last.lead)
        phase = last_phase[-1] if moment[-1] == moments[-1] else _RECEIVES
        self._last[node] = _Last(*map(int, (times[-1], logged[-1], phase, steps[-1], leads[-1])))
        return steps, leads


class Messages(NamedTuple):
    """A column for each fact, in the order of the receiving node and then of the receipts on it."""

    receiver: Indices  # the node
    received_step: Indices
    sender: Indices
    sent_step: Indices
    sent_lead: Indices  # as `Steps` gave it
    after: Indices  # the sender's receipts up to the send are among the messages before this index
    is_presumed: Marks


def receipt_leads(messages: Messages, cycle: Callable[[list[int]], Exception]) -> tuple[Indices, Indices, Marks]:
    """Return for each message the lead that its receiver has after it, its send's stamp, and whether it stands.

    A presumed message in a cycle does not stand. For any other cycle, raise what `cycle` makes of its messages.
    """
    count = len(messages.receiver)
    nodes = 1 + int(max(messages.receiver.max(initial=0), messages.sender.max(initial=0)))
    borders = np.searchsorted(messages.receiver, np.arange(nodes + 1)).tolist()
    results = np.full(count, EARLIEST), np.zeros(count, np.int64), np.ones(count, np.bool_)
    # Views give Python's integers as fast as lists do, without an object for each.
    _, received_step, sender, sent_step, sent_lead, after, is_presumed = (column.data for column in messages)
    leads, sent, stands = (column.data for column in results)
    pending = borders[:-1]  # by node: its first message that has no lead yet
    depth = [-1] * nodes  # by node: where it is in the stack
    for root in range(nodes):
        stack = [(root, borders[root + 1])]  # each node waits for the next one to get to some message
        while stack:
            node, goal = stack[-1]
            at, depth[node] = pending[node], len(stack) - 1
            lead = leads[at - 1] if at > borders[node] else EARLIEST
            while at < goal:
                if stands[at]:
                    other, needed = sender[at], after[at]
                    if needed > (at if other == node else pending[other]):
                        break
                    own, heard = sent_lead[at], leads[needed - 1] if needed > borders[other] else EARLIEST
                    sent[at] = stamp = sent_step[at] + (own if own > heard else heard)
                    if stamp + 1 - received_step[at] > lead:
                        lead = stamp + 1 - received_step[at]
                leads[at] = lead
                at += 1
            pending[node] = at
            if at >= goal:
                depth[stack.pop()[0]] = -1
            elif (start := depth[sender[at]]) < 0:
                stack.append((sender[at], after[at]))
            else:
                loop = [pending[each] for each, _ in stack[start:]]
                if not (disproved := [each for each in loop if is_presumed[each]]):
                    raise cycle(loop)
                for each in disproved:
                    stands[each] = False
                while len(stack) > start + 1:
                    depth[stack.pop()[0]] = -1
    return results
