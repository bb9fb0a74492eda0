"""Puts the rows of an import in an order that its edges allow, and adds the edges as writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore.ledger import Gap
from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.ingest.causality.edges import Edges, Where
from retroscope.ingest.causality.stamps import Marks, Messages, Steps, receipt_leads
from retroscope.ingest.formats.batch import CELL_BYTES, Batch, Indices, groups, numbers, without_spare_labels
from retroscope.ingest.formats.errors import BadInput, show
from retroscope.ingest.formats.scratch import Saved, Scratch
from retroscope.ingest.formats.sorting import Position, Stream

_SHOWN_RECEIPTS = 4


class CausalOrder:
    """Rows pass through `prepared` before they are first sorted, and through `stamped` once they are in steps.

    `nodes` has the node of each source, and `run_ids` the run of each node.
    """

    def __init__(self, edges: Edges, nodes: pa.DictionaryArray, run_ids: Sequence[str], where: Where) -> None:
        self._edges, self._where = edges, where
        self._names, self._node_of = nodes.dictionary, nodes.indices.to_numpy()
        self._run_ids = pa.array(run_ids, pa.string())
        # The rows that send or receive are the points. An edge's two ends are places among them.
        self._points, ends = np.unique(np.concatenate([edges.senders, edges.receivers]), return_inverse=True)
        self._from, self._to = np.split(ends.astype(np.int32), 2)
        self._orphans = np.unique(edges.orphans)
        # These are whole once `stamped` has ended.
        self.sent: dict[str, tuple[int, int]] = {}
        self.gaps: list[Gap] = []
        self.receipts = np.zeros(len(nodes), np.int64)  # by source
        self.remarks: list[tuple[int, str]] = []  # each with the row that it is about
        for row in edges.orphans[:1].tolist():
            remark = f"receipts have no send, so POSSIBLY is incomplete around them: {len(edges.orphans):,}"
            self.remarks.append((row, f"{remark}, the first at {where(row)}"))

    def prepared(self, batch: Batch, ids: Indices) -> Batch:
        """Add the row's `id`, the time that it was `given`, and the time as which it counts as `logged`."""
        columns = {"id": ids, "given": batch["time"], "time": batch["time"]}
        at, found = _among(self._edges.reordered, ids)
        for name, column in self._edges.columns.items():
            columns[name] = np.where(found, column[at], batch[name])
        return batch.with_columns(**columns, logged=columns["time"])

    def stamped(self, stream: Stream, scratch: Scratch, variable: int) -> Stream:
        """Take rows in order, and yield them with their last stamps. The edges become writes of `variable`."""
        points = {name: np.zeros(len(self._points), np.int64) for name in ("order", "step", "lead", "given", "source")}
        saved, rows = self._numbered(stream, scratch, points)
        places, leads, sent, senders = self._solved(points, rows)
        del points
        first, last = np.full(len(self._names), FOREVER), np.full(len(self._names), EARLIEST)
        for page, rest in saved:
            batch = scratch.load(page)
            nodes = self._node_of[batch["source"]].astype(np.int64)
            own = nodes * rows + batch["order"]
            starts, ends = np.searchsorted(places, own), np.searchsorted(places, own, "right")
            heard = np.where(places[ends - 1] // rows == nodes, leads[ends - 1], EARLIEST)
            stamps = batch["step"] + np.maximum(batch["lead"], heard)
            orphans = _among(self._orphans, batch["id"])[1]
            np.minimum.at(first, nodes[orphans], stamps[orphans])
            np.maximum.at(last, nodes[orphans], stamps[orphans])
            row = np.repeat(np.arange(len(batch), dtype=np.int32), counts := ends - starts)
            at = np.arange(len(row)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
            np.add.at(self.receipts, batch["source"], counts)
            cells = {"row": row, "variable": np.full(len(row), variable, np.int32), "int": sent[at]}
            receipts = without_spare_labels(
                pa.table(cells | {"text": pa.DictionaryArray.from_arrays(senders[at], self._run_ids)})
            )
            batch = Batch(batch.rows.drop_columns(["id", "logged", "step", "lead"]), [*batch.cells, receipts])
            yield batch.with_columns(time=stamps, size=batch["size"] + 2 * CELL_BYTES * counts), rest
        for node in np.flatnonzero(first <= last).tolist():
            self.gaps.append(Gap("edges", int(first[node]), int(last[node]), self._names[node].as_py()))

    def _numbered(
        self, stream: Stream, scratch: Scratch, points: Mapping[str, Indices]
    ) -> tuple[list[tuple[Saved, Position]], int]:
        """Save the rows with their step and lead, and fill in those of the points. Also return how many there are."""
        sends, receives = np.zeros((2, len(self._points) + 1), np.bool_)
        sends[self._from] = receives[self._to] = True
        steps, saved, rows = Steps(), [], 0
        for batch, rest in stream:
            at, found = _among(self._points, batch["id"])
            writes = np.zeros(len(batch), np.bool_)
            writes[batch.slots()[0]] = True
            receiving, sending, times, logged = found & receives[at], found & sends[at], batch["time"], batch["logged"]
            step, lead = np.empty((2, len(batch)), np.int64)
            for node, own in groups(pa.table({"row": np.arange(len(batch))}), self._node_of[batch["source"]]):
                row = numbers(own, "row")
                step[row], lead[row] = steps.number(
                    node, times[row], logged[row], receiving[row], writes[row], sending[row]
                )
            batch = batch.with_columns(step=step, lead=lead)
            for name, column in points.items():
                column[at[found]] = batch[name][found]
            saved.append((scratch.save(batch), Position(rest.time)))
            rows += len(batch)
        return saved, rows

    def _solved(self, points: Mapping[str, Indices], rows: int) -> tuple[Indices, Indices, Indices, Indices]:
        """Return each receipt's place, the lead after it, the send's stamp and the sender.

        A place is a node and a row's `order` in one number. They ascend, and end with one that is on no node.
        """
        nodes = self._node_of[points["source"]]
        places = nodes.astype(np.int64) * rows + points["order"]
        order = np.argsort(places[self._to], kind="stable")
        start, end = self._from[order], self._to[order]
        after = np.searchsorted(places[end], places[start], "right")
        sending = nodes[start], points["step"][start], points["lead"][start], after
        messages = Messages(nodes[end], points["step"][end], *sending, order >= len(order) - self._edges.presumed)
        leads, sent, stands = receipt_leads(messages, lambda loop: self._cycle(self._points[end[loop]]))
        if not stands.all():
            remark = "replies were left out, since the caller went on before the child span ended"
            self.remarks.append((int(self._points[end[np.argmin(stands)]]), f"{remark}: {(~stands).sum():,}"))
        start, end, sent = start[stands], end[stands], sent[stands]
        self._measure_skew(points["given"], nodes, start, end)
        first, last = np.full(len(self._names), FOREVER), np.full(len(self._names), EARLIEST)
        np.minimum.at(first, nodes[start], sent)
        np.maximum.at(last, nodes[start], sent)
        for node in np.flatnonzero(first <= last).tolist():
            self.sent[self._run_ids[node].as_py()] = int(first[node]), int(last[node])
        return np.r_[places[end], FOREVER], np.r_[leads[stands], EARLIEST], sent, nodes[start]

    def _measure_skew(self, times: Indices, nodes: Indices, start: Indices, end: Indices) -> None:
        early_ns = times[start] - times[end]
        if early_ns.max(initial=0) > 0:
            worst = np.argmax(early_ns)
            sender, receiver = (show(self._names[nodes[ends[worst]]].as_py()) for ends in (start, end))
            row = int(self._points[end[worst]])
            behind = f"the clock of {receiver} was at least {early_ns[worst]:,} ns behind that of {sender}"
            self.remarks.append((row, f"{behind}: the receipt at {self._where(row)} is that much before its send"))

    def _cycle(self, receivers: Indices) -> BadInput:
        first, *others = map(self._where, receivers[:_SHOWN_RECEIPTS].tolist())
        more = " and more" * (len(receivers) > _SHOWN_RECEIPTS)
        through = f", through the receipts at {'; '.join(others)}{more}" if others else ""
        problem = f"the row receives a message whose send comes after it, so the messages form a cycle{through}"
        return BadInput(f"{first}: {problem}. Check these rows, and that each node's times are in order")


def _among(ascending: Indices, wanted: Indices) -> tuple[Indices, Marks]:
    """Return where each wanted number is, and whether it is there at all."""
    if not len(ascending):
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.bool_)
    at = np.searchsorted(ascending, wanted).clip(max=len(ascending) - 1)
    return at, ascending[at] == wanted
