"""The edges of traces: from a span's start to the start of each child on another node, and back between their ends."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.ingest.causality.edges import Edges, Where, find_ids
from retroscope.ingest.formats.batch import Indices, numbers
from retroscope.ingest.formats.errors import BadInput, show


def span_edges(spans: pa.Table, nodes: pa.DictionaryArray, where: Where) -> Edges:
    """`nodes` has the node of each source."""
    rows, start, end, error = (numbers(spans, name) for name in ("row", "start", "end", "error"))
    node = nodes.indices.to_numpy()[numbers(spans, "source")]
    repeated = "the span {} is also at {}. Remove one of the two"
    parent_of = find_ids(spans, spans["parent"], where, repeated, in_one_line=False)
    lost = np.flatnonzero((parent_of < 0) & spans["parent"].is_valid().to_numpy())
    problem = f"the parent of the span {show(spans['id'][lost[0]].as_py())} is in no file" if len(lost) else ""

    tour = _tour(parent_of, np.lexsort((end, start)))
    for at in np.flatnonzero(tour[::2] < 0)[:1]:
        problem = f"the parents of the span {show(spans['id'][at].as_py())} form a cycle"
        raise BadInput(f"{where(rows[at])}: {problem}. Correct a parentSpanId")
    both_rows = np.stack([rows, rows + 1], axis=1).ravel()

    child = np.flatnonzero((parent_of >= 0) & (node != node[parent_of]))
    parent = parent_of[child]
    produces, consumes = (pc.equal(spans["kind"], kind).to_numpy() for kind in ("producer", "consumer"))
    # A caller has not waited if it left a message in a queue, ended sooner than its child could, or gave up on it.
    outlasts = end[child] - start[child] > end[parent] - start[parent]
    waited = ~(produces[parent] | consumes[child] | outlasts | (error[parent] & ~error[child]))
    senders = np.concatenate([rows[parent], rows[child[waited]] + 1])
    receivers = np.concatenate([rows[child], rows[parent[waited]] + 1])
    return Edges(senders, receivers, rows[lost], problem, int(waited.sum()), both_rows, {"order": both_rows[tour]})


def _tour(parent_of: Indices, by_start: Indices) -> Indices:
    """Rank each span's start and end, in turn, so that its children lie between. A span below a cycle gets -1.

    Exporters write spans as they end, so where a coarse clock gives rows one time, the file does not tell their order.
    """
    family = by_start[np.argsort(parent_of[by_start], kind="stable")]
    firsts = np.searchsorted(parent_of[family], np.arange(len(family) + 1)).data
    children, ranks = (2 * family).data, (tour := np.full(2 * len(family), -1)).data
    stack, rank = children[: firsts[0]].tolist()[::-1], 0
    while stack:
        point = stack.pop()
        ranks[point], rank = rank, rank + 1
        if not point % 2:
            stack.append(point + 1)
            stack += children[firsts[point // 2] : firsts[point // 2 + 1]].tolist()[::-1]
    return tour
