"""How a fault in a file is reported: where it is, what stands there, and what to do about it."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# Not every error of Arrow's, since a lack of memory is one too.
CANNOT_CAST = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)
TOO_BIG = "does not fit a 64-bit integer, and is never rounded. Store it as text with --type NAME=text"
_SHOWN_CHARACTERS = 60
_CITED_CHARACTERS = 160


class BadInput(ValueError):
    """A file or an option that cannot be imported. Nothing has been stored."""


class BadFile(Exception):
    """A fault in the file being read, at a line or row counted from 1 where one is to blame."""

    def __init__(self, problem: str, place: int | None = None) -> None:
        super().__init__(problem)
        self.place = place


class NoRows(BadFile):
    """A file with nothing to store, as a part of a rotated file may be."""


class BadCell(Exception):
    """A fault at an index of a column, raised by code that does not know which lines the column came from."""

    def __init__(self, problem: str, index: int) -> None:
        super().__init__(problem)
        self.index = index


@contextmanager
def located(places: NDArray[np.integer[Any]], field: str) -> Iterator[None]:
    """Turn a `BadCell` of a field into a `BadFile`. `places` holds the line or row of each cell."""
    try:
        yield
    except BadCell as fault:
        raise BadFile(f"field {show(field)}: {fault}", int(places[fault.index])) from None


def first_fault(faulty: Any, cells: Any, problem: str) -> BadCell | None:
    """Describe the first of the Arrow `cells` that is `faulty`. `problem` follows its value."""
    index = pc.index(faulty, True).as_py()
    return None if index < 0 else BadCell(f"{show(cells[index].as_py())} {problem}", index)


def refuse(faulty: Any, cells: Any, problem: str) -> None:
    if fault := first_fault(faulty, cells, problem):
        raise fault


def cite(thing: object) -> str:
    """Give a library's error or a column's type briefly, and escaped, since either may hold a file's bytes."""
    text = " ".join(str(thing).split())
    return repr(text[:_CITED_CHARACTERS])[1:-1] + "..." * (len(text) > _CITED_CHARACTERS)


def show(value: object) -> str:
    """Quote a value briefly, with its control characters escaped so that a terminal does not obey them."""
    text = repr(value[:_SHOWN_CHARACTERS]) if isinstance(value, str) else reprlib.repr(value)
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."
