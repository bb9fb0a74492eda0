"""The messages that cross a range of time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from retroscope.blockstore.snapshot import Located
from retroscope.blockstore.values import labels_of
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS, with_labels
from retroscope.rql.times import format_time
from retroscope.workers.timeline.view import View

MOST_MESSAGES = 300


def messages_across(view: View, nodes: Sequence[str], start: int, end: int) -> list[dict[str, Any]] | None:
    """Return those between these nodes that were under way in [start, end], or None if there are too many to draw."""
    drawn = set(nodes)
    senders = {run_id: run.node for run_id, run in view.snapshot.ledger.runs.items() if run.node in drawn}
    found: list[dict[str, Any]] = []
    for table in _receipts(view, start, end):
        # A receipt holds the sender's run as its text, and the time of the send as its integer.
        receipts = with_labels(
            with_labels(table.filter(table["int"].to_numpy() <= end), "node", nodes), "text", [*senders]
        )
        if len(found) + len(receipts) > MOST_MESSAGES:
            return None
        ends = (
            labels_of(receipts, "text"),
            receipts["int"].to_pylist(),
            labels_of(receipts, "node"),
            receipts["time"].to_pylist(),
        )
        found += [
            {"from": senders[run_id], "sent": format_time(sent), "to": receiver, "received": format_time(received)}
            for run_id, sent, receiver, received in zip(*ends, strict=True)
            if run_id in senders
        ]
    return found


def _receipts(view: View, start: int, end: int) -> Iterator[pa.Table]:
    """Yield the receipts from `start` on, as far as any may be of a message that was sent by `end`."""
    yield from _scan(view, start, end)
    history = view.snapshot.histories.get(RECEIPTS)
    later = history.between(end + 1, FOREVER) if history else []
    done = end
    for at in sorted(later, key=lambda at: at.chunk.first):
        if at.chunk.last > done and _first_send(view, at) <= end:
            yield from _scan(view, max(at.chunk.first, done + 1), at.chunk.last)
            done = at.chunk.last


def _first_send(view: View, at: Located) -> int:
    """A message may take any time, so each later chunk is read once. The store remembers what was found."""

    def find() -> int:
        sent = min(
            (int(each["int"].to_numpy().min()) for each in _scan(view, at.chunk.first, at.chunk.last)), default=FOREVER
        )
        return EARLIEST if at.block.path in view.reader.damage else sent

    return view.job.store.notes.get(("first send", at.block.name, at.chunk.row_group), find, lambda _: 200)


def _scan(view: View, start: int, end: int) -> Iterator[pa.Table]:
    for tables in view.reader.scan([RECEIPTS], start, end):
        view.control.pause()
        yield tables[RECEIPTS]
