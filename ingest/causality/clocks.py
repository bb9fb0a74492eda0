"""The edges that vector clocks imply.

A node's own count orders its rows. Where its count for another node rises, it has heard, directly or not, from the row
of that node which has that count.
"""

from __future__ import annotations

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.writes import column_of
from retroscope.ingest.causality.edges import Edges, Where
from retroscope.ingest.formats.batch import Indices, numbers
from retroscope.ingest.formats.errors import BadInput, show


def clock_edges(clocks: pa.Table, entries: pa.Table, nodes: pa.DictionaryArray, where: Where) -> Edges:
    """`nodes` has the node of each source. Below, a clock is known by its place in `clocks`."""
    rows, own = numbers(clocks, "row"), numbers(clocks, "count")
    node = nodes.indices.to_numpy()[numbers(clocks, "source")]
    order = np.lexsort((own, node))
    is_first = np.diff(node[order], prepend=-1) != 0
    is_new = is_first | (np.diff(own[order], prepend=-1) != 0)
    for at in np.flatnonzero(~is_new):
        # Several patterns may match one line.
        if (here := where(rows[order[at]])) != (there := where(rows[order[at - 1]])):
            same = f"the count {own[order[at]]} for {show(nodes.dictionary[node[order[at]]].as_py())}"
            raise BadInput(f"{here}: the clock has {same}, as has that at {there}. Import one execution at a time")
    previous, following = np.full(len(rows), -1, np.int32), np.full(len(rows), -1, np.int32)
    previous[order[1:]] = np.where(is_first[1:], -1, order[:-1])
    following[order[:-1]] = np.where(is_first[1:], -1, order[1:])

    heard = _Entries(entries, rows)
    later = following[heard.clock]
    for at in np.flatnonzero((later >= 0) & (heard.counts_in(later, heard.name) < heard.count))[:1]:
        problem = f"the clock's count for {show(heard.names[heard.name[at]].as_py())} is lower than that at"
        advice = "which comes before it on the same node. Import one execution at a time"
        raise BadInput(f"{where(rows[later[at]])}: {problem} {where(rows[heard.clock[at]])}, {advice}")
    risen = np.flatnonzero(heard.counts_in(previous[heard.clock], heard.name) < heard.count)
    receiver, name, count = heard.clock[risen], heard.name[risen], heard.count[risen]

    sender_node = pc.index_in(heard.names, nodes.dictionary).fill_null(-1).to_numpy()[name]
    sender = _find(node[order], own[order], sender_node, count)
    lost, found = np.flatnonzero(sender < 0), sender >= 0
    problem = ""
    if len(lost):
        problem = f"the clock has heard from {show(heard.names[name[lost[0]]].as_py())} at its count {count[lost[0]]}"
        problem += ", but no row of that node has that count"
    orphans = rows[receiver[lost]]
    sender, receiver, name, count = order[sender[found]], receiver[found], name[found], count[found]

    # The sender that knows most is the one that spoke. What it had heard reaches the receiver through it.
    knowledge = own + np.bincount(heard.clock, heard.count, len(rows))
    ranked = np.lexsort((knowledge[sender], receiver))
    speaker = np.full(len(rows), -1)
    is_last = np.diff(receiver[ranked], append=-1) != 0
    speaker[receiver[ranked][is_last]] = sender[ranked][is_last]
    direct = heard.counts_in(speaker[receiver], name) < count

    times = np.empty(len(rows), np.int64)
    times[order] = _rising(numbers(clocks, "time")[order], np.cumsum(is_new), np.flatnonzero(is_first))
    return Edges(
        rows[sender[direct]], rows[receiver[direct]], orphans, problem, reordered=rows, columns={"time": times}
    )


class _Entries:
    """The counts that the clocks have for other nodes than their own, by clock and then by name."""

    def __init__(self, entries: pa.Table, rows: Indices) -> None:
        names = column_of(entries, "node")
        self.names = names.dictionary
        places = np.searchsorted(rows, numbers(entries, "row")) * len(self.names) + names.indices.to_numpy()
        order = np.argsort(places, kind="stable")
        self._places, self.count = places[order], numbers(entries, "count")[order]
        self.clock, self.name = (each.astype(np.int32) for each in np.divmod(self._places, max(len(self.names), 1)))

    def counts_in(self, clocks: Indices, names: Indices) -> Indices:
        """Return what each clock has for each name: 0 if nothing, or if the clock is -1."""
        wanted = clocks.astype(np.int64) * len(self.names) + names
        at = np.searchsorted(self._places, wanted).clip(max=len(self._places) - 1)
        return np.where(self._places[at] == wanted, self.count[at], 0)


def _find(nodes: Indices, counts: Indices, wanted_nodes: Indices, wanted_counts: Indices) -> Indices:
    """Return the last place of each wanted pair among pairs that are in order, or -1."""
    distinct = np.unique(counts)
    pairs = nodes.astype(np.int64) * len(distinct) + np.searchsorted(distinct, counts)
    wanted = wanted_nodes.astype(np.int64) * len(distinct) + np.searchsorted(distinct, wanted_counts)
    at = np.searchsorted(pairs, wanted, "right") - 1
    return np.where((nodes[at] == wanted_nodes) & (counts[at] == wanted_counts), at, -1)


def _rising(times: Indices, ranks: Indices, starts: Indices) -> Indices:
    """Raise times as little as makes them rise with the ranks, from each start to the next."""
    slack = times - ranks
    for start, end in itertools.pairwise([*starts.tolist(), len(times)]):
        np.maximum.accumulate(slack[start:end], out=slack[start:end])
    return slack + ranks
