"""A box: a range of positions for each node, and so a set of states. All is in the subset that `workers.jit` compiles.

The positions that a cut allows are laid out in `boxes.entries`, node after node, each node's from the latest back. A
box is a *near* and a *far* place in that array for each node, at some `base` in `boxes.stack`.

Of two consistent states, the later and the earlier position on each node also make consistent states. So a box that has
any has a latest and an earliest, and is *closed* when those are its near and its far corner.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from retroscope.workers.causal.trail import EARLIER, FEATURES, MATTERS, PREVIOUS, TIME, head_of
from retroscope.workers.jit import Bundle
from retroscope.workers.scan.batch import MISSING, Array

MEMBERS, SPENT, LIMIT = range(3)  # of `boxes.tally`: the nodes, the steps taken at this cut, and how many may be
REQUIRED, FIRST_GOAL, END_GOAL, CASE_WORDS = range(4)
KIND, FEATURE, LEAST, IS_EQUAL, GOAL_WORDS = range(5)
SOME, PAIR, SUM = range(3)
NONE = -1

Scored = Callable[[int, int, int], Any]  # tells whether a pair's two features pass a goal


def gather(trail: Bundle, boxes: Bundle, anchor: int, edge: int, required: int) -> int:
    """Make the first box: the states with all of the member `anchor`, and all up to `edge`. Return 0 if it is empty.

    A position is left out if it has the `required` feature below zero. `versions` counts the writes that matter.
    """
    count, place = boxes.tally[MEMBERS], 0
    clock = trail.entries[head_of(trail, boxes.ranks[anchor]) + PREVIOUS] + trail.clock
    for member in range(count):
        rank = boxes.ranks[member]
        entry, version, boxes.stack[member] = head_of(trail, rank), 0, place
        held = trail.entries[entry + EARLIER] if member == anchor else max(edge, trail.entries[clock + rank])
        while True:
            earlier = trail.entries[entry + EARLIER]
            boxes.entries[place], boxes.versions[place] = entry, version
            is_allowed = required == NONE or trail.entries[entry + FEATURES + required] >= 0
            place += is_allowed & (earlier != trail.entries[entry + TIME])
            if earlier <= held:
                break
            entry = trail.entries[entry + PREVIOUS]
            version += trail.entries[entry + MATTERS]
        boxes.stack[count + member], boxes.moved[member] = place - 1, (required != NONE) * 3
        if place == boxes.stack[member]:
            return 0
    boxes.tally[SPENT] += place
    return 1


def stamp_needed(trail: Bundle, boxes: Bundle, place: int, member: int) -> Any:
    """Return the stamp up to which a member's writes happened before those that this place holds."""
    return trail.entries[trail.entries[boxes.entries[place] + PREVIOUS] + trail.clock + boxes.ranks[member]]


def stamp_left_out(trail: Bundle, boxes: Bundle, place: int) -> Any:
    return trail.entries[boxes.entries[place] + TIME]


def close(trail: Bundle, boxes: Bundle, base: int, has_holes: int) -> int:
    """Close a box, or return 0 if it is empty. `moved` has 1 for a member whose near end has moved, and 2 for its far.

    Clocks are transitive, so one move causes no further ones, unless it has to pass over positions that are left out.
    """
    count, is_open = boxes.tally[MEMBERS], 1
    far = base + count
    while is_open:
        is_open = 0
        for member in range(count):
            moved, boxes.moved[member] = boxes.moved[member], 0
            boxes.tally[SPENT] += count if moved else 1
            for other in range(count if moved else 0):
                first, last = boxes.stack[base + other], boxes.stack[far + other]
                if moved & 1 and other != member:
                    left_out = stamp_left_out(trail, boxes, boxes.stack[base + member])
                    while first <= last and stamp_needed(trail, boxes, first, member) >= left_out:
                        first += 1
                if moved & 2 and other != member:
                    needed = stamp_needed(trail, boxes, boxes.stack[far + member], other)
                    while first <= last and stamp_left_out(trail, boxes, last) <= needed:
                        last -= 1
                if first > last:
                    return 0
                if has_holes:
                    boxes.moved[other] |= (first != boxes.stack[base + other]) + 2 * (last != boxes.stack[far + other])
                    is_open |= boxes.moved[other]
                boxes.stack[base + other], boxes.stack[far + other] = first, last
    return 1


def copy(boxes: Bundle, base: int) -> int:
    """Put a box on the stack again, and return the base of the copy."""
    count = boxes.tally[MEMBERS]
    for member in range(count):
        boxes.moved[member] = 0
    for word in range(base, base + 2 * count):
        boxes.stack[word + 2 * count] = boxes.stack[word]
    boxes.tally[SPENT] += 2 * count
    return int(base + 2 * count)


def split(boxes: Bundle, base: int) -> int:
    """Halve the range that has the most versions, and put the later half on top of the stack.

    Return its member, or NONE if the condition cannot tell any two states of the box apart.
    """
    count, widest, most = boxes.tally[MEMBERS], NONE, 0
    for member in range(count):
        versions = boxes.versions[boxes.stack[base + count + member]] - boxes.versions[boxes.stack[base + member]]
        if versions > most:
            widest, most = member, versions
    if widest != NONE:
        middle = boxes.stack[base + widest]
        version = boxes.versions[middle] + (most >> 1)
        while boxes.versions[middle + 1] <= version:
            middle += 1
        top = copy(boxes, base)
        boxes.stack[top + count + widest], boxes.stack[base + widest] = middle, middle + 1
    return widest


def bound(trail: Bundle, boxes: Bundle, base: int) -> None:
    """Put in `best` the greatest value that each feature has on each node of a box."""
    count = boxes.tally[MEMBERS]
    for member in range(count if trail.features else 0):
        first, end = boxes.stack[base + member], boxes.stack[base + count + member] + 1
        boxes.tally[SPENT] += end - first
        for feature in range(trail.features):
            best = MISSING
            for place in range(first, end):
                best = max(best, trail.entries[boxes.entries[place] + FEATURES + feature])
            boxes.best[member * trail.features + feature] = best


def may_meet(boxes: Bundle, case: int, best: Array, base: int, count: int, features: int, scored: Scored) -> int:
    """Tell whether a case could be met if each node were at its best for each feature."""
    required = boxes.cases[case * CASE_WORDS + REQUIRED]
    for member in range(0 if required == NONE else count):
        if best[base + member * features + required] < 0:
            return 0
    for goal in range(boxes.cases[case * CASE_WORDS + FIRST_GOAL], boxes.cases[case * CASE_WORDS + END_GOAL]):
        kind, column = boxes.goals[goal * GOAL_WORDS + KIND], base + boxes.goals[goal * GOAL_WORDS + FEATURE]
        if kind == SUM:
            total = 0
            for member in range(count):
                total += best[column + member * features]
            if total < boxes.goals[goal * GOAL_WORDS + LEAST]:
                return 0
        else:
            left, holder, next_left = two_best(best, column, count, features)
            if left == MISSING:
                return 0
            if kind == PAIR:
                right, other, next_right = two_best(best, column + 1, count, features)
                is_same = holder == other
                if not (
                    scored(goal, left, next_right if is_same else right) or (is_same and scored(goal, next_left, right))
                ):
                    return 0
    return 1


def two_best(best: Array, column: int, count: int, features: int) -> tuple[int, int, int]:
    """Return the greatest value of a feature, its member, and the greatest of the other members."""
    first, holder, second = MISSING, NONE, MISSING
    for member in range(count):
        value = best[column + member * features]
        holder = member if value > first else holder
        first, second = max(first, value), max(second, min(first, value))
    return first, holder, second
