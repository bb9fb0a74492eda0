"""Two workers hand a lock over by lease. Their clocks differ by more than their margin, so the leases overlap."""

from __future__ import annotations

import contextlib
import time
from typing import NamedTuple

from retroscope.demo import worker
from retroscope.demo.processes import DemoError, node_process

SKEW_MS = {"w1": -4, "w2": 4}  # the first hands the lock to the second
APART_MS = max(SKEW_MS.values()) - min(SKEW_MS.values())
BOUND_MS = 10  # the skew that the query allows for
TWO_HOLDERS = "COUNT(h FOR h IN holds IF h) > 1"
PLAIN = f"SELECT holds FROM {worker.LOG} WHEN {TWO_HOLDERS}"
POSSIBLY = f"SELECT holds FROM {worker.LOG} WHEN POSSIBLY({TWO_HOLDERS}, {BOUND_MS}ms)"

_MS = 1_000_000
_LEASE_MS = 25
_PAUSE_MS = 2 * BOUND_MS  # so that no two rounds can be taken for one
_BRIEF_OVERLAPS = 8
_MOST_ROUNDS = 200


class HandOver(NamedTuple):
    start: int  # of the first lease; the round's stamps lie from here to the next round's start
    overlap_ns: int  # for how long both truly held the lock; 0 if they did not


def run_race(url: str) -> list[HandOver]:
    """Grant leases until some hand-overs have overlapped by less than the clocks differ.

    On a busy machine a worker may wake late, and then there is no overlap, or one so long that any query sees it.
    """
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(node_process(worker, url, *each)) for each in SKEW_MS.items()]

        def hand_over() -> HandOver:
            start = time.time_ns() + _PAUSE_MS * _MS
            for turn, each in enumerate(workers):
                each.stdin.write(b"%d %d\n" % (start + turn * _LEASE_MS * _MS, start + (turn + 1) * _LEASE_MS * _MS))
            if not all(answers := [each.stdout.readline().split() for each in workers]):
                raise BrokenPipeError
            took, let_go = zip(*(map(int, answer) for answer in answers), strict=True)
            return HandOver(start, max(min(let_go) - max(took), 0))

        done: list[HandOver] = []
        try:
            while len(done) < _MOST_ROUNDS and sum(map(_is_brief, done)) < _BRIEF_OVERLAPS:
                done.append(hand_over())
        except BrokenPipeError:
            raise DemoError("the demo's workers stopped answering") from None
    return done


def _is_brief(hand_over: HandOver) -> bool:
    return 0 < hand_over.overlap_ns < APART_MS * _MS
