"""Finding a state in which one node, or two together, pass a test. All is in the subset that `workers.jit` compiles.

Each takes a closed box whose bounds are in `boxes.best`. If it returns 1, the near corner of the box above is one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from retroscope.workers.causal.boxes import (
    FEATURE,
    GOAL_WORDS,
    IS_EQUAL,
    LIMIT,
    MEMBERS,
    NONE,
    SPENT,
    Scored,
    close,
    copy,
    stamp_left_out,
    stamp_needed,
    two_best,
)
from retroscope.workers.causal.trail import FEATURES, Swap, move
from retroscope.workers.jit import Bundle
from retroscope.workers.scan.batch import MISSING

Tested = Callable[[int, int, int], Any]  # tells whether the members with two ranks pass the rest of a goal


def find_one(trail: Bundle, boxes: Bundle, goal: int, base: int, has_holes: int) -> int:
    count, column = boxes.tally[MEMBERS], FEATURES + boxes.goals[goal * GOAL_WORDS + FEATURE]
    for member in range(count):
        for place in range(boxes.stack[base + member], boxes.stack[base + count + member] + 1):
            passes = trail.entries[boxes.entries[place] + column] != MISSING
            if passes and _pin(trail, boxes, base, member, place, member, place, has_holes):
                return 1
    return 0


def find_pair(
    trail: Bundle, boxes: Bundle, goal: int, base: int, has_holes: int, scored: Scored, tested: Tested, swap: Swap
) -> int:
    """Try each two positions of which neither needs a write that the other leaves out, if the bounds let them pass."""
    count, feature = boxes.tally[MEMBERS], boxes.goals[goal * GOAL_WORDS + FEATURE]
    best_right, holder, next_right = two_best(boxes.best, feature + 1, count, trail.features)
    is_equal = boxes.goals[goal * GOAL_WORDS + IS_EQUAL]  # the second feature is then the first negated
    for a in range(count):
        rival = next_right if a == holder else best_right
        end = boxes.stack[base + count + a] + 1 if scored(goal, boxes.best[a * trail.features + feature], rival) else 0
        for p in range(boxes.stack[base + a], end):
            left = trail.entries[boxes.entries[p] + FEATURES + feature]
            if boxes.tally[SPENT] > boxes.tally[LIMIT]:
                return 0
            for b in range(count if scored(goal, left, rival) else 0):
                boxes.tally[SPENT] += 1
                if b != a and scored(goal, left, boxes.best[b * trail.features + feature + 1]):
                    q, refused, needed = boxes.stack[base + b], NONE, stamp_needed(trail, boxes, p, b)
                    while q <= boxes.stack[base + count + b] and stamp_left_out(trail, boxes, q) > needed:
                        boxes.tally[SPENT] += 1
                        right = trail.entries[boxes.entries[q] + FEATURES + feature + 1]
                        if (
                            (left + right == 0 if is_equal else scored(goal, left, right))
                            and boxes.versions[q] != refused
                            and stamp_needed(trail, boxes, q, a) < stamp_left_out(trail, boxes, p)
                        ):
                            move(trail, boxes.ranks[a], boxes.entries[p], swap)
                            move(trail, boxes.ranks[b], boxes.entries[q], swap)
                            if not tested(goal, boxes.ranks[a], boxes.ranks[b]):
                                refused = boxes.versions[q]
                            elif _pin(trail, boxes, base, a, p, b, q, has_holes):
                                return 1
                        q += 1
    return 0


def _pin(trail: Bundle, boxes: Bundle, base: int, a: int, p: int, b: int, q: int, has_holes: int) -> int:
    """Make the box above of the states that have two members at these places."""
    count, top = boxes.tally[MEMBERS], copy(boxes, base)
    boxes.moved[a], boxes.moved[b] = p != boxes.stack[top + a], q != boxes.stack[top + b]
    boxes.stack[top + a], boxes.stack[top + count + a], boxes.stack[top + b], boxes.stack[top + count + b] = p, p, q, q
    return close(trail, boxes, top, has_holes)
