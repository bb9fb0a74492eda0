"""The difference between the rows that were reported and the right ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import msgspec

from retroscope.rql.times import format_time
from retroscope.workers.live.follower import Report
from retroscope.workers.live.updates import MOST_REVISED_ROWS, Revision

_MOST_DIFFERENCES = 100_000
_ENCODER = msgspec.json.Encoder(order="sorted")


def name_of(report: Report) -> bytes:
    """An episode that is still open has promised no more than its start."""
    row = report.row
    return _ENCODER.encode([row.time, row.key] if report.opens else row.cells)


def revision_of(reported: Iterable[Report], correct: Iterable[Report], start: int, end: int) -> Revision | None:
    differences: dict[bytes, tuple[int, dict[str, Any]]] = {}
    for pair in itertools.zip_longest(reported, correct):
        for sign, report in zip((-1, 1), pair, strict=True):
            if report is not None:
                name = name_of(report)
                if differences.pop(name, None) is None and len(differences) < _MOST_DIFFERENCES:
                    differences[name] = sign, report.row.cells
    if not differences:
        return None
    added, retracted = ([cells for sign, cells in differences.values() if sign == side] for side in (1, -1))
    some = slice(MOST_REVISED_ROWS)
    return Revision(format_time(start), format_time(end), added[some], retracted[some], len(added), len(retracted))
