"""`retroscope ingest`."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from retroscope.cli.allocators import prefer_steady_memory
from retroscope.cli.options import Host, Retention, StoreUrl, TokenFile, listen, port_option
from retroscope.cli.status import Finished, Refused, Status

if TYPE_CHECKING:
    from retroscope.ingest.kafka.agents import Ingest


Partitions = Annotated[
    int, typer.Option(min=1, max=10_000, metavar="N", help="How many partitions a missing topic is created with.")
]


def ingest(
    source: Annotated[str, typer.Option("--from", metavar="URL", help="The topic: kafka://HOST:PORT/TOPIC.")],
    store: StoreUrl,
    partitions: Partitions = 8,
    retention: Retention = None,
    finish: Annotated[
        bool, typer.Option("--finish", help="Read the topic to its end, record that no more will come, and exit.")
    ] = False,
    metrics_port: Annotated[int | None, port_option("Serve /metrics and /healthz on this port.")] = None,
    host: Host = "127.0.0.1",
    token_file: TokenFile = None,
) -> None:
    """Store what clients log to a Kafka topic.

    Without --finish, it runs until SIGTERM or Ctrl-C. Start more copies to share the work. TLS and SASL settings come
    from RETROLOG_KAFKA_* variables.
    """
    prefer_steady_memory()

    import asyncio

    from retroscope.output.text import count

    running = make_ingest(source, store, partitions, retention, finish=finish)
    log_to_stderr()
    with contextlib.ExitStack() as stack:
        if metrics_port is not None:
            from retroscope.server.running import ingest_metrics_server

            stack.enter_context(ingest_metrics_server(running, listen(host, metrics_port, token_file)))
        asyncio.run(_until_signal(running))
    done = running.counters
    poison = f", and set aside {count(done.poison, 'record')}" if done.poison else ""
    print(f"stored {count(done.events, 'event')} from {count(done.frames, 'frame')}{poison}")
    if running.unfinished:
        print(f"the topic was not sealed, because {running.unfinished}", file=sys.stderr)
        raise Finished(Status.INCOMPLETE)


def make_ingest(source: str, store: str, partitions: int, retention_ns: int | None, *, finish: bool = False) -> Ingest:
    from retrolog.kafka_settings import parse_topic
    from retroscope.blockstore.store import Store
    from retroscope.ingest.kafka.agents import Ingest

    try:
        topic = parse_topic(source)
    except ValueError as error:
        raise Refused(str(error)) from error
    return Ingest(
        topic, Store.open(store, create=True), partitions=partitions, retention_ns=retention_ns, finish=finish
    )


async def _until_signal(running: Ingest) -> None:
    import asyncio
    import signal

    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, running.stop)
    await running.run()


def log_to_stderr() -> None:
    import logging

    from retrolog.redaction import redact

    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return redact(super().format(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Redacting("%(asctime)s %(message)s"))
    # In an outage aiokafka logs each of its many retries as an error. Only its account of a refused start is kept.
    handler.addFilter(lambda record: not record.name.startswith("aiokafka") or record.funcName == "bootstrap")
    # When a commit of offsets is given up, as for a deleted topic, aiokafka leaves a task whose error asyncio reports.
    handler.addFilter(lambda record: record.name != "asyncio" or "_do_commit_offsets" not in record.getMessage())
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    logging.getLogger("retroscope.ingest").setLevel(logging.INFO)
