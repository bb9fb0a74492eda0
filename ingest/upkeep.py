"""Compaction and retention for a store that is being written without pause."""

from __future__ import annotations

import contextlib
import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from retroscope.blockstore.compaction import compact, is_crowded
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.merging import Budget, tiered_merges
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store

_MAX_STEP_NS = 3600 * 10**9
_IN_A_TURN = Budget(blocks=4, parts=1 << 16)  # a few seconds' work, so that a stop need not wait long
_BLOCKS_IN_A_QUERY, _LEAST_PARTS_IN_A_QUERY = 1 / 8, 1 << 10

log = logging.getLogger(__name__)


def merge_crumbs(store: Store, snapshot: Snapshot) -> Snapshot:
    """Merge only what is so small that every query would otherwise spend more on opening it, once that has piled up."""
    variables = len(snapshot.histories)  # each commit may have a part for each
    parts = max(_LEAST_PARTS_IN_A_QUERY, 12 * variables)
    if is_crowded(snapshot) or 3 * variables * len(snapshot.manifests) > parts:  # the rest is for the larger tiers
        with contextlib.suppress(OSError):  # it only makes later queries quicker
            compact(store, budget=Budget(_BLOCKS_IN_A_QUERY, parts))
        return store.snapshot()
    return snapshot


class Upkeep:
    def __init__(self, store: Store, retention_ns: int | None = None) -> None:
        self._store, self._retention_ns = store, retention_ns
        self._kept_from: int | None = None
        self._is_behind = self._is_closed = False
        self._turn = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "upkeep")
        self._merging: Future[None] | None = None

    def run(self) -> None:
        """Compact if small commits have piled up, or history is due to go."""
        self._run(self._store, self._keep_from())

    def start_merging(self) -> None:
        """Compact on another thread, and drop no history."""
        if self._merging is None or self._merging.done():
            with contextlib.suppress(RuntimeError):  # it is closed, or Python is ending
                self._merging = self._thread.submit(self._merge)

    def close(self) -> None:
        """Wait for that thread."""
        self._is_closed = True
        self._thread.shutdown()

    def _merge(self) -> None:
        # With locks of its own, so that the child of a program that forks meanwhile can go on querying.
        store = Store(self._store.files, block_rows=self._store.block_rows, cache_bytes=0, clock=self._store.clock)
        try:
            self._run(store, None)
            while self._is_behind and not self._is_closed:
                self._run(store, None)
        except (OSError, StoreError) as error:
            log.info("cannot compact the store: %s", error)
        except Exception:
            log.exception("compaction failed")

    def _run(self, store: Store, keep_from: int | None) -> None:
        with self._turn:
            if keep_from not in (None, self._kept_from) or self._is_behind or is_crowded(store.snapshot()):
                done = compact(store, budget=_IN_A_TURN, keep_from=keep_from)
                more = tiered_merges(store.snapshot().blocks, store.block_rows, _IN_A_TURN)
                self._is_behind = done.blocks_after < done.blocks_before and any(more)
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
