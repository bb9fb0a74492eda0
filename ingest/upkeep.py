"""Compaction and retention for a store that is being written without pause."""

from __future__ import annotations

import contextlib
import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from retroscope.blockstore.compaction import compact, is_crowded
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.merging import Budget
from retroscope.blockstore.store import Store

_MAX_STEP_NS = 3600 * 10**9
_IN_A_TURN = Budget(blocks=4, parts=1 << 16)  # a few seconds' work, so that a stop need not wait long
_IN_A_QUERY = Budget(blocks=1 / 8, parts=1 << 10)

log = logging.getLogger(__name__)


def merge_crumbs(store: Store) -> None:
    """Merge only what is so small that every query would otherwise spend more on opening it."""
    with contextlib.suppress(OSError):  # it only makes later queries quicker
        compact(store, budget=_IN_A_QUERY)


class Upkeep:
    def __init__(self, store: Store, retention_ns: int | None = None) -> None:
        self._store, self._retention_ns = store, retention_ns
        self._kept_from: int | None = None
        self._turn = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "upkeep")
        self._merging: Future[None] | None = None

    def run(self) -> None:
        """Compact if small commits have piled up, or history is due to go."""
        self._run(self._keep_from())

    def start_merging(self) -> None:
        """Compact on another thread, and drop no history."""
        if self._merging is None or self._merging.done():
            with contextlib.suppress(RuntimeError):  # it is closed, or Python is ending
                self._merging = self._thread.submit(self._merge)

    def close(self) -> None:
        """Wait for that thread."""
        self._thread.shutdown()

    def _merge(self) -> None:
        try:
            self._run(None)
        except (OSError, StoreError) as error:
            log.info("cannot compact the store: %s", error)
        except Exception:
            log.exception("compaction failed")

    def _run(self, keep_from: int | None) -> None:
        with self._turn:
            if keep_from not in (None, self._kept_from) or is_crowded(self._store.snapshot()):
                done = compact(self._store, budget=_IN_A_TURN, keep_from=keep_from)
                for damage in done.damage:
                    log.warning("compaction left %s as it is: %s", damage.path, damage.reason)
                if keep_from is not None and not done.gave_way:  # as it does to a reader's, which drops no history
                    self._kept_from = keep_from
                # Both allocators would keep the pages of their largest merge, and more as those fragment.
                pa.default_memory_pool().release_unused()
                pa.system_memory_pool().release_unused()

    def _keep_from(self) -> int | None:
        if self._retention_ns is None:
            return None
        # The cut-off moves in steps, since each move rewrites the block that it falls in.
        step_ns = min(self._retention_ns // 10 + 1, _MAX_STEP_NS)
        return (self._store.clock() - self._retention_ns) // step_ns * step_ns
