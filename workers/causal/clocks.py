"""Happened-before, rebuilt from the stored receipts as vector clocks.

A node's *clock* has, for each node of the query, the latest stamp of that node which happened before. A receipt raises
it to the sender's clock as of the send. Any node passes clocks on, but only the query's nodes have a place in one.

Stamps grow along every chain of messages, so a chain between two writes of the window lies wholly in the window. Older
receipts can be dropped, and a shard need not read them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS, column_of, times_of
from retroscope.rql.physical import Plan
from retroscope.workers.causal.window import check_size, edge_of, room_for
from retroscope.workers.jit import Bundle, Loop
from retroscope.workers.scan.batch import Array, Batch

# Each receipt has a row: its time, two of the receiver's earlier rows, its number among those, and the clock after it.
# A row is known by its offset, counting the rows that have been dropped. Those all read as the blank row at offset 0.
_TIME, _PREVIOUS, _FAR, _ORDINAL, _CLOCK = range(5)
_USED, _TAKEN = range(2)  # of the rows' words, and of the receipts in hand
_NOBODY = -1


class Clocks:
    def __init__(self, plan: Plan, pause: Callable[[], None]) -> None:
        assert plan.query.skew_ns is not None
        self._nodes, self._skew_ns, self._pause = plan.nodes, plan.query.skew_ns, pause
        self._is_sparse = plan.is_sparse
        size = _CLOCK + len(plan.nodes)
        blank = np.array([[EARLIEST, 0, 0, 0, *[EARLIEST] * len(plan.nodes)]])
        self._rows = Bundle(words=blank, size=size, room=size, dropped=0, marks=np.array([size, 0]))
        self._names, self._latest = list(plan.nodes), np.zeros(len(plan.nodes), np.int64)  # each node's latest row
        self._tables: Iterator[pa.Table] = iter(())
        self._node_of: Callable[[str], str | None] = str
        self._hold(None)

    def read(self, reader: Reader, start: int, end: int) -> None:
        """Take the receipts of these times as the writes need them. `finish` must follow."""
        runs, is_needed = reader.snapshot.ledger.runs, self._skew_ns and RECEIPTS in reader.snapshot.histories
        self._node_of = lambda run: runs[run].node if run in runs else None
        self._tables = (tables[RECEIPTS] for tables in (reader.scan([RECEIPTS], start, end) if is_needed else ()))
        self._hold(next(self._tables, None))

    def finish(self) -> None:
        self._advance(Bundle(times=np.empty(0, np.int64)), 0, FOREVER)

    def of(self, batch: Batch, member_nodes: Array, width: int) -> Array:
        """Return the clock of each event's node at its stamp, with a column for each rank of the event's group."""
        found = np.empty((len(batch), width), np.int64)
        columns = {"stamps": batch.made_at, "nodes": batch.node, "keys": batch.key, "member_nodes": member_nodes}
        events = Bundle(times=batch.time, **columns, is_sparse=int(self._is_sparse), width=width, clocks=found)
        self._advance(events, len(batch), int(batch.time[-1]) if len(batch) else EARLIEST)
        return found

    def _advance(self, events: Bundle, count: int, until: int) -> None:
        at, marks = 0, self._rows.marks
        while True:
            self._pause()
            receipts, times = self._receipts, self._receipts.times
            reach = min(until, int(times[-1]) if len(times) else FOREVER)
            end, last = (int(np.searchsorted(each, reach, "right")) for each in (events.times[:count], times))
            steps = (end - at + last - int(marks[_TAKEN])) * self._rows.size
            if count:
                at = _stamp.bind([events, receipts, self._rows, self._latest, self._skew_ns], steps)(at, end)
            if at == end:
                _receive_all.bind([receipts, self._rows, self._latest, self._skew_ns], steps * (not count))(0, last)
            if marks[_TAKEN] < last:
                self._make_room(int(times[marks[_TAKEN]]))
            elif reach == until:
                return
            else:
                self._hold(next(self._tables, None))

    def _hold(self, table: pa.Table | None) -> None:
        """Take the next receipts in hand. The nodes that the query does not read are numbered anew for them."""
        count, dropped = len(self._nodes), self._rows.dropped
        latest = dict(zip(self._names, self._latest.tolist(), strict=True))
        kept = (name for name in self._names[count:] if latest[name] > dropped)
        numbers = {name: number for number, name in enumerate([*self._nodes, *kept])}

        def numbered(column: str, node_of: Callable[[str], str | None]) -> Array:
            if table is None:
                return np.empty(0, np.int32)
            labels = column_of(table, column)
            nodes = map(node_of, labels.dictionary.to_pylist())
            known = [_NOBODY if node is None else numbers.setdefault(node, len(numbers)) for node in nodes]
            return np.asarray(np.array(known, np.int32).take(labels.indices.to_numpy()))

        none = np.empty(0, np.int64)
        times, sent = (none, none) if table is None else (times_of(table), table["int"].to_numpy())
        ends = {"receivers": numbered("node", str), "senders": numbered("text", self._node_of)}
        self._receipts = Bundle(times=times, sent=sent, count=len(times), **ends)
        self._names, self._latest = list(numbers), np.array([latest.get(name, 0) for name in numbers], np.int64)
        self._rows.marks[_TAKEN] = 0

    def _make_room(self, now: int) -> None:
        rows = self._rows
        old = int(np.searchsorted(rows.words[1:, _TIME], edge_of(now, self._skew_ns), "right"))
        kept = rows.words[1 + old :]
        check_size(kept.size, "receipts")
        words = np.empty((room_for(1 + len(kept), rows.size), rows.size), np.int64)
        words[0], words[1 : 1 + len(kept)] = rows.words[0], kept
        rows.words, rows.room, rows.dropped = words, words.size, rows.dropped + old * rows.size
        rows.marks[_USED] = (1 + len(kept)) * rows.size


@Loop
def _stamp(begin: int, end: int, events: Bundle, receipts: Bundle, rows: Bundle, latest: Array, skew_ns: int) -> int:
    """Give each event its clock. Return how far it got before the rows were full."""
    for at in range(begin, end):
        while rows.marks[_TAKEN] < receipts.count and receipts.times[rows.marks[_TAKEN]] <= events.times[at]:
            if rows.marks[_USED] == rows.room:
                return at
            _receive(receipts, rows, latest, skew_ns)
        clock, out = _row_as_of(rows, latest[events.nodes[at]], events.stamps[at]) + _CLOCK, at * events.width
        for rank in range(events.width):
            node = events.member_nodes[events.keys[at] * events.width + rank] if events.is_sparse else rank
            events.clocks[out + rank] = rows.words[clock + node]
    return end


@Loop
def _receive_all(_: int, end: int, receipts: Bundle, rows: Bundle, latest: Array, skew_ns: int) -> None:
    while rows.marks[_TAKEN] < end and rows.marks[_USED] < rows.room:
        _receive(receipts, rows, latest, skew_ns)


def _receive(receipts: Bundle, rows: Bundle, latest: Array, skew_ns: int) -> None:
    at = rows.marks[_TAKEN]
    rows.marks[_TAKEN] += 1
    time, sent, receiver, sender = receipts.times[at], receipts.sent[at], receipts.receivers[at], receipts.senders[at]
    # A token that is not older than its receipt had its stamp refused, which is a gap of its own.
    if sender == _NOBODY or sent >= time or sent <= edge_of(time, skew_ns):
        return
    row, own, heard = rows.marks[_USED], _place(rows, latest[receiver]), _row_as_of(rows, latest[sender], sent)
    for column in range(_CLOCK, rows.size):
        rows.words[row + column] = max(rows.words[own + column], rows.words[heard + column])
    if _CLOCK + sender < rows.size:
        rows.words[row + _CLOCK + sender] = max(rows.words[row + _CLOCK + sender], sent)
    # As in a Fenwick tree, the row with the ordinal n points back by the lowest bit of n.
    ordinal, far, bit = rows.words[own + _ORDINAL] + 1, latest[receiver], 1
    while not ordinal & bit:
        far, bit = rows.words[_place(rows, far) + _FAR], bit << 1
    rows.words[row + _TIME], rows.words[row + _PREVIOUS] = time, latest[receiver]
    rows.words[row + _FAR], rows.words[row + _ORDINAL] = far, ordinal
    latest[receiver], rows.marks[_USED] = row + rows.dropped, row + rows.size


def _row_as_of(rows: Bundle, latest: int, time: int) -> int:
    row = _place(rows, latest)
    while rows.words[row + _TIME] > time:
        far = _place(rows, rows.words[row + _FAR])
        row = far if rows.words[far + _TIME] > time else _place(rows, rows.words[row + _PREVIOUS])
    return row


def _place(rows: Bundle, row: int) -> int:
    return max(row - int(rows.dropped), 0)
