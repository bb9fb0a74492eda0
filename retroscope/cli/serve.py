"""`retroscope serve`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from retroscope.cli.ingest import Partitions, log_to_stderr, make_ingest
from retroscope.cli.options import Host, Port, Retention, Scheduler, StoreUrl, TokenFile, listen, timeout_option
from retroscope.cli.status import Refused

PORT = 8470


def serve(
    store: StoreUrl,
    port: Port = PORT,
    host: Host = "127.0.0.1",
    token_file: TokenFile = None,
    monitors: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Standing queries to export, in TOML. May be repeated.")
    ] = None,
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

    It runs until SIGTERM or Ctrl-C.
    """
    from retroscope.monitors.definitions import load_monitors
    from retroscope.server import running
    from retroscope.server.service import Limits

    if retention is not None and source is None:
        raise Refused("--retention is applied by ingest, so it needs --from; for a folder, use retroscope compact")
    definitions = load_monitors(monitors or ())
    listener, opened = listen(host, port, token_file), running.open_store(store)
    log_to_stderr()
    ingest = None if source is None else make_ingest(source, store, partitions, retention)
    print(f"serving on {listener.url}", file=sys.stderr, flush=True)
    running.serve(opened, listener, definitions, limits=Limits(timeout, max_rows), ingest=ingest, scheduler=scheduler)
