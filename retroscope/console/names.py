"""The store's names for completion, kept fresh without ever making a key wait for the store or the server."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from retroscope.api.overview import Overview
from retroscope.blockstore.files import StoreError
from retroscope.rql.errors import QueryError

_FRESH_S = 2
_PATIENCE_AT_EXIT_S = 2


class RecentNames:
    def __init__(self, fetch: Callable[[], Overview]) -> None:
        """The first fetch is made here, and its failure is raised."""
        self._fetch = fetch
        self._overview = fetch()
        self._fetched_at_s = time.monotonic()
        self._fetching: threading.Thread | None = None

    def get(self) -> Overview:
        """Return the newest overview, and ask for another if it is stale."""
        if time.monotonic() - self._fetched_at_s > _FRESH_S and not (self._fetching and self._fetching.is_alive()):
            self._fetching = threading.Thread(target=self._refresh, name="retroscope-names", daemon=True)
            self._fetching.start()
        return self._overview

    def close(self) -> None:
        if self._fetching:
            self._fetching.join(_PATIENCE_AT_EXIT_S)

    def _refresh(self) -> None:
        with contextlib.suppress(StoreError, QueryError, OSError):  # the next query meets it too, and reports it
            self._overview = self._fetch()
        self._fetched_at_s = time.monotonic()
