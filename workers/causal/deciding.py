"""Deciding one cut, by branch and bound. All is in the subset that `workers.jit` compiles.

1. `may_match` rules the cut out from the *peaks*: the greatest value of each feature on each node, over the window.
2. The generated loop tests the state in the order of the stamps, which is the witness if it matches.
3. `search` takes a box of the other states. It drops the box if its bounds rule it out, or if some goal has no state
   in it. Otherwise it tests the condition on the state that each goal found, and failing that halves the box.

Where a case has one goal that asks all that the condition does, the first box settles it, in polynomial time. Nothing
here depends on earlier cuts, so each shard finds the same witness.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from retroscope.blockstore.writes import FOREVER
from retroscope.workers.causal.boxes import (
    CASE_WORDS,
    END_GOAL,
    FIRST_GOAL,
    LIMIT,
    MEMBERS,
    NONE,
    REQUIRED,
    SPENT,
    Scored,
    bound,
    close,
    copy,
    gather,
    may_meet,
    split,
)
from retroscope.workers.causal.trail import EARLIER, FEATURES, PREVIOUS, TIME, Swap, head_of, link_head, move
from retroscope.workers.causal.window import edge_of
from retroscope.workers.evaluate.generate import MATCHED, UNKNOWN, UNMATCHED
from retroscope.workers.jit import Bundle
from retroscope.workers.scan.batch import MISSING

UNDECIDED, FAILED = UNKNOWN, UNKNOWN + 1  # verdicts: past the limit on work, and a type error
LAST_STEP, LEFT_OUT, NOTE_WORDS = range(3)

Measure = Callable[[int, int], object]  # puts in an entry the features that the member with some rank has now
Propose = Callable[[int, int, int], Any]  # as `pairs.find_one`, given a goal, a base, and whether there are holes


def raise_peaks(trail: Bundle, peaks: Bundle, group: int, rank: int, entry: int) -> None:
    base = (group * trail.width + rank) * trail.features
    for feature in range(trail.features):
        peaks.values[base + feature] = max(peaks.values[base + feature], trail.entries[entry + FEATURES + feature])


def may_match(
    trail: Bundle, boxes: Bundle, peaks: Bundle, group: int, count: int, measure: Measure, scored: Scored
) -> int:
    """A write only raises the peaks. They are worked out anew whenever the window has moved by a part of itself."""
    last, base = trail.last[group], group * trail.width * trail.features
    if trail.features and (edge_of(last, peaks.period_ns) >= peaks.since[group] or peaks.counts[group] != count):
        peaks.since[group], peaks.counts[group], edge = last, count, max(edge_of(last, boxes.skew_ns), boxes.edge)
        for word in range(base, base + count * trail.features):
            peaks.values[word] = MISSING
        for rank in range(count):
            entry = link_head(trail, group, rank)
            measure(rank, entry)
            raise_peaks(trail, peaks, group, rank, entry)
            while trail.entries[entry + EARLIER] > edge:
                entry = trail.entries[entry + PREVIOUS]
                raise_peaks(trail, peaks, group, rank, entry)
    for case in range(boxes.case_count):
        if may_meet(boxes, case, peaks.values, base, count, trail.features, scored):
            return 1
    return 0


def enlist(
    trail: Bundle, boxes: Bundle, group: int, count: int, node_of: Callable[[int], int], measure: Measure
) -> None:
    """List a group's members in order of node. The ranks of a sparse key depend on where the shard began."""
    members = 0
    for rank in range(count):
        measure(rank, link_head(trail, group, rank))
        if not boxes.is_sparse or trail.latest[group * trail.width + rank] != MISSING:
            place = members
            while place and node_of(boxes.ranks[place - 1]) > node_of(rank):
                boxes.ranks[place] = boxes.ranks[place - 1]
                place -= 1
            boxes.ranks[place], members = rank, members + 1
    boxes.tally[MEMBERS] = members


def search(
    trail: Bundle, boxes: Bundle, group: int, holds: Callable[[], Any], scored: Scored, propose: Propose, swap: Swap
) -> int:
    """Return the verdict on the states that hold a step with the group's last stamp. A match is left in the tables."""
    count, last = boxes.tally[MEMBERS], trail.last[group]
    edge = max(edge_of(last, boxes.skew_ns), boxes.edge)
    for anchor in range(count if last > edge else 0):
        for case in range(boxes.case_count if trail.latest[group * trail.width + boxes.ranks[anchor]] == last else 0):
            required = boxes.cases[case * CASE_WORDS + REQUIRED]
            first, end = boxes.cases[case * CASE_WORDS + FIRST_GOAL], boxes.cases[case * CASE_WORDS + END_GOAL]
            level = gather(trail, boxes, anchor, edge, required) - 1
            while level >= 0:
                base = level * 2 * count
                is_open = close(trail, boxes, base, required != NONE)
                if is_open:
                    bound(trail, boxes, base)
                    is_open = may_meet(boxes, case, boxes.best, 0, count, trail.features, scored)
                for goal in range(first, max(end, first + 1)):
                    if is_open:
                        is_open = propose(goal, base, required != NONE) if goal < end else copy(boxes, base)
                    if is_open and _is_witness(trail, boxes, base + 2 * count, holds, swap):
                        return MATCHED
                if boxes.tally[SPENT] > boxes.tally[LIMIT]:
                    return UNDECIDED
                boxes.halved[level] = split(boxes, base) if is_open else NONE
                if boxes.halved[level] != NONE:
                    boxes.moved[boxes.halved[level]] = 2
                    level += 1
                else:
                    level -= 1
                    for member in range(count if level >= 0 else 0):
                        boxes.moved[member] = member == boxes.halved[level]
    return UNMATCHED


def _is_witness(trail: Bundle, boxes: Bundle, base: int, holds: Callable[[], Any], swap: Swap) -> Any:
    for member in range(boxes.tally[MEMBERS]):
        move(trail, boxes.ranks[member], boxes.entries[boxes.stack[base + member]], swap)
    boxes.tally[SPENT] += boxes.steps_per_state
    return holds() == MATCHED


def note_witness(trail: Bundle, found: Bundle, group: int, event: int) -> None:
    """Record the stamp of each member's last write in the present state, and the first write that it leaves out."""
    left_out = FOREVER
    for rank in range(trail.width):
        position, stamp = trail.positions[rank], trail.latest[group * trail.width + rank]
        if position != head_of(trail, rank):
            stamp = trail.entries[position + EARLIER]
            left_out = min(left_out, trail.entries[position + TIME])
        found.stamps[event * trail.width + rank] = stamp
    notes = event * NOTE_WORDS
    found.notes[notes + LAST_STEP], found.notes[notes + LEFT_OUT] = trail.last[group], left_out
