"""Finding the state of a box in which a feature has the greatest sum. All is in the subset that `workers.jit` compiles.

To undo a step gains or loses something, and means undoing the node's later steps and all that it happened before.
So this asks for the heaviest closed set of a graph, which a maximum flow from the gains to the losses gives. The gains
that cannot flow away, and all that they reach, are the steps to undo.
"""

from __future__ import annotations

from typing import Any

from retroscope.workers.causal.boxes import (
    FEATURE,
    GOAL_WORDS,
    LEAST,
    LIMIT,
    MEMBERS,
    NONE,
    SPENT,
    copy,
    stamp_left_out,
    stamp_needed,
)
from retroscope.workers.causal.trail import FEATURES
from retroscope.workers.jit import Bundle

# A vertex is a place of the box, and stands for going back at least that far. Each arc is followed by its reverse.
_EXCESS, _ARCS, _CAME_BY, _QUEUED, VERTEX_WORDS = range(5)
_TARGET, _FOLLOWING, _ROOM, ARC_WORDS = range(4)
_UNSEEN, _START, _UNDONE = -1, -2, -3  # in place of the arc that a search came by
_ENDLESS = 1 << 62


def find_heaviest(trail: Bundle, boxes: Bundle, goal: int, base: int) -> int:
    """Take a closed box. If this returns 1, the near corner of the box above is a state with a sum that is enough."""
    count, column = boxes.tally[MEMBERS], FEATURES + boxes.goals[goal * GOAL_WORDS + FEATURE]
    if not _connect(trail, boxes, base, column):
        return 0
    top, total = copy(boxes, base), 0
    for member in range(count):
        for place in range(boxes.stack[base + member] + 1, boxes.stack[base + count + member] + 1):
            vertex = place * VERTEX_WORDS
            while boxes.vertices[vertex + _EXCESS] > 0 and boxes.vertices[vertex + _CAME_BY] != _UNDONE:
                if boxes.tally[SPENT] > boxes.tally[LIMIT]:
                    return 0
                _drain(boxes, vertex)
    for member in range(count):
        for place in range(boxes.stack[base + member] + 1, boxes.stack[base + count + member] + 1):
            boxes.stack[top + member] += boxes.vertices[place * VERTEX_WORDS + _CAME_BY] == _UNDONE
        total += _weight(trail, boxes, boxes.stack[top + member], column)
    return int(total >= boxes.goals[goal * GOAL_WORDS + LEAST])


def _weight(trail: Bundle, boxes: Bundle, place: int, column: int) -> Any:
    return trail.entries[boxes.entries[place] + column]


def _connect(trail: Bundle, boxes: Bundle, base: int, column: int) -> int:
    """Build the graph, or return 0 if that is too much work."""
    count, arcs = boxes.tally[MEMBERS], 0
    for member in range(count):
        first, end = boxes.stack[base + member] + 1, boxes.stack[base + count + member] + 1
        boxes.tally[SPENT] += (end - first) * count
        for place in range(first, end):
            vertex, gain = place * VERTEX_WORDS, _weight(trail, boxes, place, column)
            boxes.vertices[vertex + _EXCESS] = gain - _weight(trail, boxes, place - 1, column)
            boxes.vertices[vertex + _ARCS], boxes.vertices[vertex + _CAME_BY] = NONE, _UNSEEN
    if boxes.tally[SPENT] > boxes.tally[LIMIT]:
        return 0
    for member in range(count):
        first, end = boxes.stack[base + member] + 1, boxes.stack[base + count + member] + 1
        for other in range(count if first < end else 0):
            reached = boxes.stack[base + other]
            for place in range(first, end):
                before = reached
                if other == member:
                    reached = place - 1
                else:
                    while stamp_needed(trail, boxes, reached, member) >= stamp_left_out(trail, boxes, place):
                        reached += 1
                if reached != before:  # otherwise the arc of a later step says as much
                    _add_arc(boxes, arcs, place * VERTEX_WORDS, reached * VERTEX_WORDS, _ENDLESS)
                    _add_arc(boxes, arcs + ARC_WORDS, reached * VERTEX_WORDS, place * VERTEX_WORDS, 0)
                    arcs += 2 * ARC_WORDS
    return 1


def _add_arc(boxes: Bundle, arc: int, source: int, target: int, room: int) -> None:
    boxes.arcs[arc + _TARGET], boxes.arcs[arc + _ROOM] = target, room
    boxes.arcs[arc + _FOLLOWING], boxes.vertices[source + _ARCS] = boxes.vertices[source + _ARCS], arc


def _reverse(arc: int) -> int:
    return arc + ARC_WORDS if arc % (2 * ARC_WORDS) == 0 else arc - ARC_WORDS


def _drain(boxes: Bundle, source: int) -> None:
    """Send a gain along a shortest path to a loss. If it reaches none, all that it does reach is to be undone."""
    boxes.vertices[_QUEUED], boxes.vertices[source + _CAME_BY] = source, _START
    taken, queued, sink = 0, 1, NONE
    while taken < queued and sink == NONE:
        arc = boxes.vertices[boxes.vertices[taken * VERTEX_WORDS + _QUEUED] + _ARCS]
        taken += 1
        while arc != NONE and sink == NONE:
            boxes.tally[SPENT] += 1
            target = boxes.arcs[arc + _TARGET]
            if boxes.arcs[arc + _ROOM] and boxes.vertices[target + _CAME_BY] == _UNSEEN:
                boxes.vertices[target + _CAME_BY], boxes.vertices[queued * VERTEX_WORDS + _QUEUED] = arc, target
                queued += 1
                sink = target if boxes.vertices[target + _EXCESS] < 0 else NONE
            arc = boxes.arcs[arc + _FOLLOWING]
    if sink != NONE:
        amount, vertex = min(boxes.vertices[source + _EXCESS], -boxes.vertices[sink + _EXCESS]), sink
        while vertex != source:
            arc = boxes.vertices[vertex + _CAME_BY]
            amount, vertex = min(amount, boxes.arcs[arc + _ROOM]), boxes.arcs[_reverse(arc) + _TARGET]
        boxes.vertices[source + _EXCESS] -= amount
        boxes.vertices[sink + _EXCESS] += amount
        vertex = sink
        while vertex != source:
            arc = boxes.vertices[vertex + _CAME_BY]
            boxes.arcs[arc + _ROOM] -= amount
            boxes.arcs[_reverse(arc) + _ROOM] += amount
            vertex = boxes.arcs[_reverse(arc) + _TARGET]
    for at in range(queued):
        boxes.vertices[boxes.vertices[at * VERTEX_WORDS + _QUEUED] + _CAME_BY] = _UNDONE if sink == NONE else _UNSEEN
