"""Joins the links of all the files of an import, and finds their edges."""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections.abc import Sequence
from typing import get_args

import numpy as np
import pyarrow as pa

from retroscope.ingest.causality.clocks import clock_edges
from retroscope.ingest.causality.edges import message_edges
from retroscope.ingest.causality.order import CausalOrder
from retroscope.ingest.causality.spans import span_edges
from retroscope.ingest.formats.batch import numbers, with_columns
from retroscope.ingest.formats.contents import ReadFile
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.links import Kind, schema_of


def link(
    files: Sequence[ReadFile], nodes: pa.DictionaryArray, run_ids: Sequence[str], *, allow_missing_sends: bool
) -> CausalOrder:
    """`nodes` has the node of each source, and `run_ids` the run of each node. The files' links are used up."""
    links = {kind: _joined(files, kind) for kind in get_args(Kind)}
    firsts = list(itertools.accumulate((file.contents.rows for file in files), initial=0))
    rows, places = numbers(links["places"], "row"), numbers(links.pop("places"), "place")

    def where(row: int) -> str:
        file = files[bisect_right(firsts, row) - 1]
        return f"{file.name}, {file.place_word} {places[np.searchsorted(rows, row)]}"

    # The options allow only one of the three in an import.
    if len(links["spans"]):
        edges = span_edges(links.pop("spans"), nodes, where)
    elif len(links["clocks"]):
        edges = clock_edges(links.pop("clocks"), links.pop("entries"), nodes, where)
    else:
        edges = message_edges(links.pop("send"), links.pop("receive"), where)
    if len(edges.orphans) and not allow_missing_sends:
        raise BadInput(
            f"{where(edges.orphans[0])}: {edges.first_orphan}. Give all the files in one import, in which none is "
            "skipped as already stored. If the send is lost, --allow-missing-sends stores a gap in its place"
        )
    return CausalOrder(edges, nodes, run_ids, where)


def _joined(files: Sequence[ReadFile], kind: Kind) -> pa.Table:
    """Take the files' tables of a kind, with the numbers that their rows and sources have in the whole import."""
    tables, starts = [schema_of(kind).empty_table()], {"row": 0, "source": 0}
    for file in files:
        for table in file.contents.links.tables.pop(kind, []):
            moved = {name: numbers(table, name) + start for name, start in starts.items() if name in table.column_names}
            tables.append(with_columns(table, **moved))
        starts = {"row": starts["row"] + file.contents.rows, "source": starts["source"] + len(file.contents.nodes)}
    return pa.concat_tables(tables)
