"""WATCH for a program: a watcher, and the loop that polls the store for it."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator

from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.workers.control import Control, Halted
from retroscope.workers.live.updates import Update
from retroscope.workers.live.watcher import Watcher

POLL_S = 0.05


class Watch:
    """Iterate for updates, of which there is at least one a second. It begins at the watermark as it is when made."""

    def __init__(
        self,
        store: Store,
        snapshot: Callable[[], Snapshot],
        text: str,
        halt: Control | None = None,
        on_end: Callable[[], object] = bool,
    ) -> None:
        self._control, self._on_end = Control.under(halt), on_end
        watcher = Watcher(store, text, self._control, now=store.clock())
        self._updates = self._poll(watcher, store, snapshot)
        self._first = next(self._updates, None)

    def __iter__(self) -> Iterator[Update]:
        return self

    def __next__(self) -> Update:
        first, self._first = self._first, None
        return first or next(self._updates)

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self._updates.close()

    def cancel(self) -> None:
        """From any thread, end the iteration."""
        self._control.halted = True

    def _poll(self, watcher: Watcher, store: Store, snapshot: Callable[[], Snapshot]) -> Generator[Update]:
        try:
            while True:
                self._control.pause()
                now = store.clock()
                yield from watcher.advance(store.poll(snapshot), now)
                if watcher.finished:
                    return
                time.sleep(POLL_S)
        except Halted:
            return
        finally:
            self._on_end()
