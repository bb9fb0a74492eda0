"""Whether two builds gave a query the same rows. No I/O."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from playback_bridge.drivers.engine import Column, Row
from playback_bridge.drivers.results import float_digits, rounded
from playback_bridge.drivers.statements import literal
from playback_bridge.model import digest
from playback_bridge.passwords import hide_in_cell

_SHOWN_CELLS = 8
_SHOWN_CHARACTERS = 60
_ROUNDING = "its rows differ, but only as the rounding of floats can make them"


class Result(msgspec.Struct):
    """A query's rows. Tied rows may come in any order, and a query without ORDER BY has nothing but ties."""

    columns: list[Column]
    rows: list[Row]
    ties_end: list[int] = []  # after how many rows each run of ties but the last ends
    may_vary: str = ""

    def __post_init__(self) -> None:
        floats = float_digits(self.columns)
        for row in self.rows:
            if len(row) != len(self.columns):
                raise ValueError("a row does not have one value for each column")
            rounded(row, floats)  # raises ValueError for what is no number


class Difference(NamedTuple):
    text: str
    doubt: str = ""  # why it need not be the build's doing


def fingerprint(results: Sequence[Result], *, is_summed: bool) -> str:
    parts = []
    for result in results:
        digits = float_digits(result.columns, is_summed=is_summed)
        parts.append([rounded(row, digits) for row in _in_order(result.rows, result.ties_end, digits)])
    return digest(msgspec.json.encode(parts).decode())


def first_difference(before: Sequence[Result], after: Sequence[Result], *, is_summed: bool) -> Difference | None:
    """A difference that is beyond doubt comes before any other. `is_summed` says that floats may come of sums."""
    if len(before) != len(after):
        return Difference(f"{len(before)} results became {len(after)}")
    found = [
        Difference(f"query {number}: " * (len(before) > 1) + difference.text, difference.doubt)
        for number, pair in enumerate(zip(before, after, strict=True), 1)
        if (difference := _compare(*pair, is_summed=is_summed))
    ]
    return min(found, key=lambda one: bool(one.doubt), default=None)


def _compare(old: Result, new: Result, *, is_summed: bool) -> Difference | None:
    """The new rows must be an answer that the old build could have given, so only the old ties count."""
    if len(old.columns) != len(new.columns):
        return Difference(f"{len(old.columns)} columns became {len(new.columns)}")
    ours, theirs = (float_digits(result.columns, is_summed=is_summed) for result in (old, new))
    digits = {at: min(own, theirs[at]) for at, own in ours.items() if at in theirs}
    ordered = [_in_order(result.rows, old.ties_end, digits) for result in (old, new)]
    if (at := _first_unequal(*ordered, digits=digits)) is None:
        return None
    unordered = [_in_order(result.rows, [], digits) for result in (old, new)]
    doubt = old.may_vary or new.may_vary
    shared_ends = sorted({*old.ties_end} & {*new.ties_end})
    loosely = (_in_order(result.rows, shared_ends, digits) for result in (old, new))
    if is_summed and _first_unequal(*loosely, digits=digits) is None:
        doubt = doubt or _ROUNDING  # two sums that it is ordered by may be tied on only one build
    if digits and _first_unequal(*unordered, digits=digits, slack=True) is None:
        # Floats that are nearly equal may also have changed places.
        floats = [[[cell if n in digits else None for n, cell in enumerate(row)] for row in rows] for rows in ordered]
        doubt = _ROUNDING if _first_unequal(*floats, digits=digits, slack=True) is None else doubt
    if _first_unequal(*unordered, digits=digits) is None:
        heading = f"the same rows come in another order, from row {at + 1:,}"
    elif len(old.rows) != len(new.rows):
        heading = (
            f"the number of rows, {len(old.rows):,}, became {len(new.rows):,}; the first to differ is row {at + 1:,}"
        )
    else:
        heading = f"the first to differ is row {at + 1:,} of {len(old.rows):,}"
    one, other = (rows[at] if at < len(rows) else None for rows in ordered)
    places = range(len(old.columns))
    shown = sorted(sorted(places, key=lambda n: bool(one and other and one[n] == other[n]))[:_SHOWN_CELLS])
    return Difference(f"{heading}\n- {_text(old.columns, one, shown)}\n+ {_text(new.columns, other, shown)}", doubt)


def _in_order(rows: list[Row], ends: list[int], digits: dict[int, int]) -> list[Row]:
    """Sort each run of ties. Floats count last, and coarsely at first, so that rounding seldom moves a row."""

    def key(row: Row) -> tuple[object, ...]:
        floats = [_number(row[at]) for at in digits]
        coarse = [(kind, float(f"{number:.3e}")) for kind, number in floats]
        return [(cell is None, cell) for at, cell in enumerate(row) if at not in digits], coarse, floats

    return [row for start, end in itertools.pairwise([0, *ends, len(rows)]) for row in sorted(rows[start:end], key=key)]


def _number(cell: str | None) -> tuple[int, float]:
    """NaN equals itself here, and NULL itself."""
    if cell is None:
        return 2, 0
    return (1, 0) if math.isnan(number := float(cell)) else (0, number)


def _first_unequal(old: list[Row], new: list[Row], *, digits: dict[int, int], slack: bool = False) -> int | None:
    """`slack` also allows for a sum whose terms cancel, which loses more digits."""

    def is_close(at: int, one: str | None, other: str | None) -> bool:
        (kind, number), (other_kind, other_number) = _number(one), _number(other)
        share = 10.0 ** -digits[at]
        tolerances = {"rel_tol": 100 * share, "abs_tol": share} if slack else {"rel_tol": share}
        return kind == other_kind and math.isclose(number, other_number, **tolerances)

    for number, (one, other) in enumerate(zip(old, new, strict=False)):
        cells = enumerate(zip(one, other, strict=True))
        if one != other and not all(a == b or (at in digits and is_close(at, a, b)) for at, (a, b) in cells):
            return number
    return None if len(old) == len(new) else min(len(old), len(new))


def _text(columns: list[Column], row: Row | None, shown: list[int]) -> str:
    if row is None:
        return "no such row"
    cells = []
    for at in shown:
        name, cell = columns[at][0], row[at]
        value = "NULL" if cell is None else literal(hide_in_cell(name, cell))
        cells.append(f"{_short(name)} = {_short(value)}")
    return ", ".join(cells + ["..."] * (len(shown) < len(row)))


def _short(text: str) -> str:
    text = text.replace("\n", "\\n")
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
