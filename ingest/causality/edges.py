"""Edges between the rows of an import, and those that message ids give. Rows are numbered through all the files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.ingest.formats.batch import Indices, numbers
from retroscope.ingest.formats.errors import BadInput, show

Where = Callable[[int], str]  # names the file and line of a row


def _none() -> Indices:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Edges:
    senders: Indices
    receivers: Indices
    orphans: Indices  # the rows that receive what no row sends
    first_orphan: str  # and what is wrong with the first of them
    presumed: int = 0  # the last so many edges are likely but not certain, so a cycle disproves them
    # Where the rows do not take their place on their node by time and line: the rows, ascending, with new columns.
    reordered: Indices = field(default_factory=_none)
    columns: dict[str, Indices] = field(default_factory=dict)


def message_edges(sends: pa.Table, receipts: pa.Table, where: Where) -> Edges:
    senders, receivers = numbers(sends, "row"), numbers(receipts, "row")
    advice = "Give each message an id of its own"
    found = find_ids(sends, receipts["id"], where, "the message {} was already sent at {}. " + advice, in_one_line=True)
    lost = np.flatnonzero(found < 0)
    problem = f"no row sends the message {show(receipts['id'][lost[0]].as_py())}" if len(lost) else ""
    return Edges(senders[found[found >= 0]], receivers[found >= 0], receivers[lost], problem)


def find_ids(table: pa.Table, wanted: pa.ChunkedArray, where: Where, repeated: str, *, in_one_line: bool) -> Indices:
    """Return where each wanted id is in the table, or -1. An id that it has twice is refused, unless `in_one_line`."""
    ids, rows = table["id"], numbers(table, "row")
    found: Indices = (
        pc.index_in(pa.chunked_array(ids.chunks + wanted.chunks, pa.string()), ids).fill_null(-1).to_numpy()
    )
    for at in np.flatnonzero(found[: len(ids)] != np.arange(len(ids))):
        here, there = where(rows[at]), where(rows[found[at]])
        if here != there or not in_one_line:
            raise BadInput(f"{here}: {repeated.format(show(ids[at].as_py()), there)}")
    return found[len(ids) :]
