"""`retroscope serve`."""

from __future__ import annotations

import logging
import queue
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from retroscope.cli.allocators import prefer_steady_memory
from retroscope.cli.ingest import Partitions, log_to_stderr, make_ingest
from retroscope.cli.options import Host, OptionalStoreUrl, Port, Retention, Scheduler, TokenFile, listen, timeout_option
from retroscope.cli.status import Refused

PORT = 8470


def serve(
    store: OptionalStoreUrl = None,
    port: Port = PORT,
    host: Host = "127.0.0.1",
    token_file: TokenFile = None,
    monitors: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Standing queries to export, in TOML. May be repeated.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only check the monitors files. It needs no store.")] = False,
    source: Annotated[
        str | None, typer.Option("--from", metavar="URL", help="Also ingest this topic: kafka://HOST:PORT/TOPIC.")
    ] = None,
    partitions: Partitions = 8,
    retention: Retention = None,
    scheduler: Scheduler = None,
    timeout: Annotated[float, timeout_option("How long a query may take.")] = "60s",  # type: ignore[assignment]
    max_rows: Annotated[int, typer.Option(min=1, metavar="N", help="How many rows an answer may have.")] = 100_000,
) -> None:
    """Serve the web console, the HTTP API and Prometheus metrics.

    It runs until SIGTERM or Ctrl-C. SIGHUP reloads the monitors files.
    """
    if check:
        _check(monitors or [])
        return
    if store is None:
        raise Refused("give --store, or set RETROSCOPE_STORE")
    # Set before the slow imports, since by default a SIGHUP ends the process.
    hangups: queue.SimpleQueue[int] = queue.SimpleQueue()
    signal.signal(signal.SIGHUP, lambda number, _: hangups.put(number))
    prefer_steady_memory()

    from retroscope.monitors.definitions import load_monitors
    from retroscope.monitors.runner import Sources
    from retroscope.server import running
    from retroscope.server.service import Limits

    definitions = load_monitors(monitors or ())
    listener, opened = listen(host, port, token_file), running.open_store(store)
    log_to_stderr()
    logging.getLogger("retroscope.monitors").setLevel(logging.INFO)
    logging.getLogger("retroscope.server").setLevel(logging.INFO)
    ingest = None if source is None else make_ingest(source, store, partitions, retention)
    if ingest is None and running.is_absent(store):
        advice = "check --store, or fill it with a client, `retroscope import` or `retroscope demo`"
        print(f"warning: there is no store there yet; {advice}", file=sys.stderr)
    print(f"serving on {listener.url}", file=sys.stderr, flush=True)
    running.serve(
        opened,
        listener,
        definitions,
        sources=Sources(monitors or (), hangups),
        retention_ns=None if ingest else retention,  # ingest applies its own
        limits=Limits(timeout, max_rows),
        ingest=ingest,
        scheduler=scheduler,
    )


def _check(files: list[Path]) -> None:
    from retroscope.monitors.definitions import load_monitors
    from retroscope.output.text import count

    if not files:
        raise Refused("--check needs the files to check: give --monitors FILE")
    print(f"{count(len(load_monitors(files)), 'monitor')} in {count(len(files), 'file')}, and no fault found")
