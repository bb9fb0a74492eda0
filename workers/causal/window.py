"""The window of a cut: the stamps within the skew before it. A possible state may leave out only the writes there."""

from __future__ import annotations

from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.errors import QueryError

MOST_WORDS = 1 << 27  # that one loop keeps of the window's writes, or of its receipts
LEAST_WORDS = 1 << 17

Times = tuple[int, int]  # a first and a last


def edge_of(time: int, skew_ns: int) -> int:
    """Return the latest stamp that is not in the window."""
    return time - skew_ns if skew_ns < FOREVER and time > EARLIEST + skew_ns else EARLIEST


def joined(one: Times | None, other: Times | None) -> Times | None:
    return (min(one[0], other[0]), max(one[1], other[1])) if one and other else one or other


def room_for(rows: int, size: int, what: str) -> int:
    """Return how many rows of so many words to make room for, when this many are in use."""
    if rows * size > MOST_WORDS // 2:
        raise QueryError(
            f"the {what} that POSSIBLY must keep in mind are past the limit of {MOST_WORDS * 8 // 2**20:,} MiB; "
            "give a smaller skew"
        )
    return max(2 * rows, LEAST_WORDS // size)
