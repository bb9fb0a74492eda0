"""The nodes and values that made a monitor's episodes begin.

They are looked up when asked for. To carry them along would put a loop of Python objects into every monitor.
"""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import FOREVER
from retroscope.rql.errors import QueryError
from retroscope.workers.control import Control
from retroscope.workers.live.reported import Episode
from retroscope.workers.schedule.cursor import Cursor, answer_sink
from retroscope.workers.schedule.job import Job, Request

Causes = list[dict[str, Any]]


def causes_of(
    store: Store, snapshot: Snapshot, query: str, opening: int | None, episodes: list[Episode], control: Control
) -> list[Causes | None]:
    """Give what `--explain-match` does for each episode's first cut, or None if the store can no longer tell."""
    request = Request(query, store.clock(), FOREVER, explains=True, purpose="monitor")
    try:
        job = Job(store, snapshot, request)
    except QueryError:  # a name is gone, or explaining is more work than a cut may take
        return [None] * len(episodes)
    horizon, reach_ns = snapshot.ledger.horizon, job.plan.reach_ns

    def find(episode: Episode) -> Causes | None:
        if horizon is not None and (reach_ns is None or episode.start - reach_ns < horizon):
            return None
        # Where the monitor began, the state that stood there made a cut.
        one = job.opened_at(None if opening is None else min(opening, episode.start))
        one.request = replace(request, key=episode.key)
        cursor = Cursor(one, episode.start, control, [answer_sink(job.plan, control)])
        pages = list(cursor.pages(snapshot, episode.start))
        firsts = (piece.first for page in pages for piece in page.pieces if piece.key == episode.key)
        first = next(filter(None, firsts), None)
        return None if first is None or any(page.damage for page in pages) else next(iter(first.values.values()))

    return list(map(find, episodes))
