"""The episode detector: the stretches of a batch's cuts over which a group's condition holds.

A *piece* is the part of an episode that lies in one batch. `sinks.joining` puts pieces together.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from retroscope.workers.evaluate.generate import MATCHED, NO_CUT, UNMATCHED
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import Array, capacity, grown

OPEN = -1
_FIRST, _CLOSING, _CUTS, _BEFORE, _START, _COLUMNS = range(6)


class Pieces(NamedTuple):
    """In order of their first event. One with no cuts ends an episode that may have begun before the search did."""

    first: Array  # an event
    closing: Array  # the event of the first cut that no longer matches, or OPEN
    cuts: Array
    continues: Array  # its episode began in an earlier batch
    start: Array  # the time of the first cut of its episode that this search has seen
    events: Array  # the matching cuts, and the piece that each is in
    piece_of: Array


def lasts(start: Any, end: Any, lasting_ns: int) -> Any:
    """Tell whether LASTING keeps an episode, or each of an array of them."""
    return (end - start >= lasting_ns) | (lasting_ns == 0)


class EpisodeDetector:
    def __init__(self, lasting_ns: int) -> None:
        self._lasting_ns = lasting_ns
        # By group: the verdict at its latest cut, when that stretch began, and its piece in this batch.
        self._latest, self._since, self._current = np.full(1, NO_CUT, np.int8), np.zeros(1, np.int64), np.full(1, OPEN)

    def open_since(self) -> Array:
        """Return the starts of the episodes that have not ended."""
        starts: Array = self._since[self._latest == MATCHED]
        return starts

    def pieces(self, cuts: Cuts) -> Pieces:
        """An episode that lies wholly in the batch is left out if it is too short."""
        room, (_, matched) = (capacity(cuts.scan.groups),), cuts.counts()
        self._latest, self._since = grown(self._latest, room, NO_CUT), grown(self._since, room)
        self._current = grown(self._current, room, OPEN)
        table, (events, piece_of) = np.empty((len(cuts.time), _COLUMNS), np.int64), np.empty((2, matched), np.int64)
        state = self._latest, self._since, self._current
        table = table[
            : _follow(cuts.first, len(cuts.time), cuts.verdicts, cuts.group, cuts.time, *state, table, events, piece_of)
        ]
        self._current[cuts.group[table[:, _FIRST]]] = OPEN
        is_whole = (table[:, _BEFORE] == UNMATCHED) & (table[:, _CLOSING] != OPEN)
        kept = ~is_whole | lasts(table[:, _START], cuts.time[table[:, _CLOSING]], self._lasting_ns)
        if not kept.all():
            table, events, piece_of = (
                table[kept],
                events[kept[piece_of]],
                (np.cumsum(kept) - 1)[piece_of[kept[piece_of]]],
            )
        first, closing, counts, before, start = table.T
        return Pieces(first, closing, counts, before == MATCHED, start, events, piece_of)


@Loop
def _follow(
    begin: int,
    end: int,
    verdicts: Array,
    groups: Array,
    times: Array,
    latest: Array,
    since: Array,
    current: Array,
    table: Array,
    events: Array,
    piece_of: Array,
) -> int:
    count, matched = 0, 0
    for at in range(begin, end):
        g, verdict = groups[at], verdicts[at]
        if verdict == MATCHED or (latest[g] != UNMATCHED and verdict != NO_CUT):
            if current[g] == OPEN:
                current[g], row = count, count * _COLUMNS
                since[g] = since[g] if latest[g] == MATCHED else times[at]
                table[row + _FIRST], table[row + _CLOSING], table[row + _CUTS] = at, OPEN, 0
                table[row + _BEFORE], table[row + _START] = latest[g], since[g]
                count += 1
            if verdict == MATCHED:
                table[current[g] * _COLUMNS + _CUTS] += 1
                events[matched], piece_of[matched] = at, current[g]
                matched += 1
            else:
                table[current[g] * _COLUMNS + _CLOSING] = at
                current[g] = OPEN
            latest[g] = verdict
    return count
