"""Where a ledger does not vouch for the order of events, which matters to POSSIBLY alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from retroscope.blockstore.ledger import Gap, Ledger, Run
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.vouching import Doubt
from retroscope.blockstore.writes import EARLIEST, FOREVER, RECEIPTS
from retroscope.rql.tree import Query

_LOSE_RECEIPTS = ("edges", "frames", "silent", "pending", "unheard", "ahead")


class Order:
    """A node's receipts count if the query reads the node. Otherwise they count up to the last token that it sent."""

    def __init__(self, snapshot: Snapshot, query: Query, nodes: tuple[str, ...]) -> None:
        self._ledger, self._logs = snapshot.ledger, query.logs
        self._receivers = snapshot.histories[RECEIPTS].nodes if RECEIPTS in snapshot.histories else frozenset()
        self._last_sent = _last_sent(snapshot.ledger)
        self._counts_until = self._last_sent | dict.fromkeys(nodes, FOREVER)

    def lost_receipts(self, doubt: Doubt) -> Doubt | None:
        """Return the part of a doubt in which receipts that count may be missing. That does not linger."""
        gap = doubt.gap
        until = FOREVER if gap.node is None or gap.cause == "unheard" else self._counts_until.get(gap.node, EARLIEST)
        if gap.cause not in _LOSE_RECEIPTS or until < gap.start:
            return None
        end = min(gap.end, doubt.lost_until, until)
        return doubt._replace(gap=replace(gap, end=end, lingers=False), lost_until=end)

    def overlaps(self) -> Iterator[Gap]:
        """Yield where a node has two runs. Their events are stored as one sequence, which may not be their order."""
        by_node = defaultdict[str, list[Run]](list)
        for run in sorted(self._ledger.runs.values(), key=lambda run: run.started):
            talks = run.node in self._receivers or run.node in self._last_sent
            if run.node in self._counts_until and (talks or not run.logs.isdisjoint(self._logs)):
                by_node[run.node].append(run)
        for node, runs in by_node.items():
            reach_of_any = reach_of_clients = EARLIEST
            for run in runs:
                # Imported files are parts of one node's history, in the order of its own clock.
                reach = reach_of_any if run.heard_at else reach_of_clients
                if run.started <= (end := min(reach, run.last_seen, self._counts_until[node])):
                    yield Gap("overlap", run.started, end, node)
                reach_of_any = max(reach_of_any, run.last_seen)
                reach_of_clients = max(reach_of_clients, run.last_seen if run.heard_at else EARLIEST)


def _last_sent(ledger: Ledger) -> dict[str, int]:
    found: dict[str, int] = {}
    for run_id, (_, last) in ledger.sent.items():
        if run := ledger.runs.get(run_id):
            found[run.node] = max(last, found.get(run.node, EARLIEST))
    return found
