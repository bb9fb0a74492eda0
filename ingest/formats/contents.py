"""What a file was found to hold, once it is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retroscope.ingest.formats.batch import Batch, Indices
from retroscope.ingest.formats.cells import valid
from retroscope.ingest.formats.links import Links
from retroscope.ingest.formats.scratch import Saved
from retroscope.ingest.formats.skips import Skips
from retroscope.ingest.formats.timeline import Page, Timeline


@dataclass
class Use:
    """Where a file first writes a variable with a key, without one, and with each kind of value."""

    keyed: int | None = None
    unkeyed: int | None = None
    kinds: dict[str, int] = field(default_factory=dict)  # by value column

    def add(self, places: Indices, keyed: NDArray[np.bool_], values: Mapping[str, pa.Array]) -> None:
        if self.keyed is None and keyed.any():
            self.keyed = int(places[keyed.argmax()])
        if self.unkeyed is None and not keyed.all():
            self.unkeyed = int(places[keyed.argmin()])
        for kind, column in values.items():
            if kind not in self.kinds and column.null_count < len(column):
                self.kinds[kind] = int(places[valid(column).argmax()])


class Untyped(NamedTuple):
    """Those of a variable's cells on which its type depends, in a format that has only text."""

    field: str
    separator: str  # what stood between the cells, which tells the decimal mark
    first_line: int
    saved: Saved  # a table of `line` and `text`


@dataclass
class Contents:
    """What a file was found to hold."""

    pages: list[Page]
    rows: int
    events: int
    earliest: int
    latest: int
    nodes: list[str]  # by a row's `source`
    variables: list[str]  # by a cell's `variable`
    notes: list[str]
    skips: Skips
    node_name: str | None  # if an option gave all its rows one node
    links: Links
    absent: Mapping[str, str]  # as in `Fields`
    has_times: bool
    timeline: Timeline
    uses: list[Use]  # as `variables`
    roles: str  # which fields were the time, the node and the key
    guessed_key: str | None  # its field, if no option named it
    untyped: dict[int, Untyped] = field(default_factory=dict)  # by variable
    typed: Callable[[Batch], Batch] = lambda batch: batch  # gives cells the types that only all files tell


class ReadFile(NamedTuple):
    name: str  # for messages
    place_word: str  # "line" or "row"
    log: str
    digest: str
    contents: Contents
    family: str = ""  # the same for the rotated parts of one file

    def at(self, place: int) -> str:
        return f"{self.name}, {self.place_word} {place}"
