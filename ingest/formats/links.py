"""What the rows of one file say of their order: message ids, vector clocks, or the parents of spans.

Unlike the rows themselves, this is held in memory until all the files are read, so it has a limit.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from retroscope.blockstore.writes import LABEL
from retroscope.ingest.formats.batch import Indices, Times, lengths
from retroscope.ingest.formats.errors import BadCell, BadFile, located, show

MAX_LINKS = 10_000_000
_ID_BYTES = 64  # an id counts once more for each this many bytes
_EXACT_IN_FLOAT = 2**53

Kind = Literal["places", "send", "receive", "clocks", "entries", "spans"]
_SCHEMAS: dict[Kind, dict[str, pa.DataType]] = {
    "places": {"place": pa.int64()},
    "send": {"id": pa.string()},
    "receive": {"id": pa.string()},
    "clocks": {"source": pa.int32(), "time": pa.int64(), "count": pa.int64()},  # the count of the row's own node
    "entries": {"node": LABEL, "count": pa.int64()},  # those of the other nodes
    # The row is the span's start, and the next row is its end.
    "spans": {
        "source": pa.int32(),
        "id": pa.string(),
        "parent": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "kind": LABEL,
        "error": pa.bool_(),
    },
}


def schema_of(kind: Kind) -> pa.Schema:
    return pa.schema({"row": pa.int64()} | _SCHEMAS[kind])


class Links:
    """Tables by kind, in which `row` and `source` count within the file. `earlier` is the other files' `count`."""

    def __init__(self, earlier: int = 0) -> None:
        self.tables = defaultdict[Kind, list[pa.Table]](list)
        self.count = 0
        self._room = MAX_LINKS - earlier

    def add(
        self,
        start: int,
        places: Indices,
        rows: tuple[Times, Indices, pa.Array],
        cells: Mapping[str, Sequence[Any]],
        fields: Mapping[str, str],
    ) -> None:
        """Take a batch from row `start` on: its times, sources and nodes, and its cells by role. None is empty."""
        times, sources, nodes = rows
        costs = np.zeros(len(places), np.int64)
        kinds: tuple[Kind, ...] = "send", "receive"
        for kind in filter(cells.get, kinds):
            with located(places, fields[kind]):
                at, ids = _all_ids(cells[kind])
            np.add.at(costs, at, 1 + lengths(ids) // _ID_BYTES)
            self._keep(kind, start + at, id=ids)
        if "clock" in cells:
            with located(places, fields["clock"]):
                clocks = [
                    _clock(*each) for each in zip(cells["clock"], nodes.to_pylist(), range(len(places)), strict=True)
                ]
            numbers, sizes = start + np.arange(len(places)), np.array([len(others) for _, others in clocks])
            costs += 1 + sizes
            self._keep("clocks", numbers, source=sources, time=times, count=[own for own, _ in clocks])
            names = [name for _, others in clocks for name in others]
            counts = [count for _, others in clocks for count in others.values()]
            self._keep("entries", np.repeat(numbers, sizes), node=names, count=counts)
        if "span" in cells:
            at = np.arange(0, len(places), 2)
            spans = dict(zip(("id", "parent", "kind", "error"), zip(*cells["span"][::2], strict=True), strict=True))
            costs += 2
            self._keep("spans", start + at, source=sources[at], start=times[at], end=times[at + 1], **spans)
        linked = np.flatnonzero(costs)
        self._keep("places", start + linked, place=places[linked])
        totals = self.count + np.cumsum(costs)
        self.count = int(totals[-1])
        if self.count > self._room:
            raise BadFile(
                f"the import has more than {MAX_LINKS:,} sends, receipts and entries of clocks. "
                "Import a shorter period",
                int(places[np.argmax(totals > self._room)]),
            )

    def _keep(self, kind: Kind, rows: Indices, /, **columns: Any) -> None:
        if len(rows):
            self.tables[kind].append(pa.table({"row": rows} | columns, schema_of(kind)))


def _is_whole(number: Any) -> bool:
    # pandas makes floats of a column of integers that has gaps.
    return type(number) is int or (type(number) is float and number.is_integer() and abs(number) < _EXACT_IN_FLOAT)


def _all_ids(cells: Sequence[Any]) -> tuple[Indices, pa.Array]:
    """Return the ids in the cells, each with the index of its cell."""
    if set(map(type, cells)) <= {str, int, type(None)}:
        indices = [at for at, cell in enumerate(cells) if cell is not None and cell != ""]
        ids = [str(cells[at]) for at in indices]
    else:
        found = [(at, each) for at, cell in enumerate(cells) for each in _ids(cell, at)]
        indices, ids = [at for at, _ in found], [each for _, each in found]
    return np.array(indices, np.int64), pa.array(ids, pa.string())


def _ids(cell: Any, index: int) -> Iterator[str]:
    for item in cell if type(cell) is list else [cell]:
        kind = type(item)
        if kind is str:
            if item:
                yield item
        elif _is_whole(item):
            yield str(int(item))
        elif kind is bytes:
            yield item.hex()
        elif item is not None:
            raise BadCell(f"{show(item)} cannot be a message's id. Give text, a whole number, or a list of them", index)


def _clock(cell: Any, node: str, index: int) -> tuple[int, dict[str, int]]:
    """Return the node's own count, and the counts of the others that are not 0."""
    try:
        clock = msgspec.json.decode(cell) if type(cell) is str else cell
    except (msgspec.DecodeError, RecursionError):
        clock = None
    if type(clock) is not dict or not all(
        type(name) is str and (count is None or (_is_whole(count) and 0 <= count < 2**63))
        for name, count in clock.items()
    ):
        raise BadCell(f'{show(cell)} is not a vector clock. Write it like {{"n1": 3, "n2": 1}}', index)
    if (own := clock.get(node)) is None:
        advice = "Name the field that holds the clock's name for the node with --node"
        raise BadCell(f"{show(cell)} has no count for the row's own node, {show(node)}. {advice}", index)
    return int(own), {name: int(count) for name, count in clock.items() if count and name != node}
