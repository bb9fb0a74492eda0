"""The window of a cut: the stamps within the skew before it. A possible state may leave out only the writes there."""

from __future__ import annotations

from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.rql.errors import QueryError

MOST_WORDS = 1 << 25  # that one loop keeps of the windows' writes, or of their receipts
LEAST_WORDS = 1 << 17

Times = tuple[int, int]  # a first and a last


def edge_of(time: int, skew_ns: int) -> int:
    """Return the latest stamp that is not in the window."""
    return time - skew_ns if skew_ns < FOREVER and time > EARLIEST + skew_ns else EARLIEST


def joined(one: Times | None, other: Times | None) -> Times | None:
    return (min(one[0], other[0]), max(one[1], other[1])) if one and other else one or other


def check_size(words: int, what: str) -> None:
    if words > MOST_WORDS:
        limit = f"the limit of {MOST_WORDS * 8 >> 20} MiB"
        raise QueryError(f"the {what} in the window of POSSIBLY are past {limit}; give a smaller skew")


def room_for(rows: int, size: int) -> int:
    """Return how many rows of so many words to make room for, when this many are in use."""
    return max(2 * rows, LEAST_WORDS // size)
