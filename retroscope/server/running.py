"""Starting and stopping a server together with its monitors and its ingest."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from retroscope.api.database import Database
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.store import Store
from retroscope.ingest.upkeep import Upkeep
from retroscope.monitors.definitions import Definition
from retroscope.monitors.runner import Runner, Sources
from retroscope.server.app import is_public, make_app, metrics_app
from retroscope.server.guard import Listener, Server
from retroscope.server.metrics import ingest_metrics, monitor_metrics, registry_of, reload_metrics, store_metrics
from retroscope.server.service import Limits, Service

if TYPE_CHECKING:
    from retroscope.ingest.kafka.agents import Ingest

CACHE_BYTES = 64 << 20  # monitors and watches read the same fresh blocks
_UPKEEP_S = 2

log = logging.getLogger(__name__)


def open_store(url: str) -> Store:
    """Clients may create the store after the server has started."""
    return Store.open(url, create=True, cache_bytes=CACHE_BYTES)


def is_absent(url: str) -> bool:
    try:
        Store.open(url)
    except StoreError:
        return True
    return False


def serve(
    store: Store,
    listener: Listener,
    definitions: Sequence[Definition] = (),
    *,
    sources: Sources | None = None,
    retention_ns: int | None = None,
    limits: Limits = Limits(),  # noqa: B008
    ingest: Ingest | None = None,
    scheduler: str | None = None,
) -> None:
    """Run on the main thread, until SIGTERM or Ctrl-C."""
    upkeep = Upkeep(store, retention_ns)
    database = Database(store, upkeep=upkeep)
    monitors = Runner(database, definitions, sources)
    registry = registry_of(
        lambda: monitor_metrics(monitors.has_run.is_set(), monitors.statuses()),
        lambda: reload_metrics(monitors.is_reload_refused),
        lambda: store_metrics(store),
        lambda: ingest_metrics(ingest.counters) if ingest else (),
    )
    service = Service(database, limits, registry, scheduler)
    server = listener.server(make_app(service, monitors, registry), is_public)
    service.is_stopping = lambda: server.should_exit
    server.stop_on_signals()
    with contextlib.ExitStack() as stack:
        stack.callback(upkeep.close)
        stack.enter_context(monitors)
        if retention_ns is not None:
            stopping = threading.Event()
            stack.enter_context(_beside(lambda: _retain(upkeep, monitors, stopping), stopping.set, on_end=server.stop))
        if ingest:
            stack.enter_context(_beside(lambda: asyncio.run(ingest.run()), ingest.stop, on_end=server.stop))
        server.run_until_stopped()


def ingest_metrics_server(ingest: Ingest, listener: Listener) -> contextlib.AbstractContextManager[None]:
    server: Server = listener.server(metrics_app(registry_of(lambda: ingest_metrics(ingest.counters))), is_public)
    return _beside(server.run_until_stopped, server.stop, on_end=ingest.stop)


def _retain(upkeep: Upkeep, monitors: Runner, stopping: threading.Event) -> None:
    """History stays until the monitors have caught up on it."""
    trouble = None
    while not stopping.wait(_UPKEEP_S):
        try:
            if monitors.has_run.is_set():
                upkeep.run()
            trouble = None
        except (OSError, StoreError) as error:
            if trouble is None:
                log.warning("cannot drop old history, and will keep trying: %s", trouble := error)


@contextlib.contextmanager
def _beside(run: Callable[[], None], stop: Callable[[], None], *, on_end: Callable[[], None]) -> Iterator[None]:
    """Run something on a thread for the length of a block. If it fails, it ends the block and its error is raised."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        running.add_done_callback(lambda _: on_end())
        try:
            yield
        finally:
            stop()
        running.result()
