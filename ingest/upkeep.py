"""Compaction and retention for a store that is being written without pause."""

from __future__ import annotations

import logging

from retroscope.blockstore.compaction import compact, is_crowded
from retroscope.blockstore.store import Store

_MAX_STEP_NS = 3600 * 10**9

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, store: Store, retention_ns: int | None) -> None:
        self._store, self._retention_ns = store, retention_ns
        self._kept_from: int | None = None

    def run(self) -> None:
        """Compact if small commits have piled up, or history is due to go."""
        keep_from = self._keep_from()
        if keep_from != self._kept_from or is_crowded(self._store.snapshot()):
            done = compact(self._store, thorough=False, keep_from=keep_from)
            for damage in done.damage:
                log.warning("compaction left %s as it is: %s", damage.path, damage.reason)
            if not done.gave_way:  # as it does to a reader's, which drops no history
                self._kept_from = keep_from

    def _keep_from(self) -> int | None:
        if self._retention_ns is None:
            return None
        # The cut-off moves in steps, since each move rewrites the block that it falls in.
        step_ns = min(self._retention_ns // 10 + 1, _MAX_STEP_NS)
        return (self._store.clock() - self._retention_ns) // step_ns * step_ns
