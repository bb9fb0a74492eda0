"""`retroscope demo`."""

from __future__ import annotations

from typing import Annotated

import typer

from retroscope.cli.options import listen, port_option, store_option
from retroscope.cli.serve import PORT
from retroscope.cli.status import Refused
from retroscope.cli.stopping import signals_as_interrupts


@signals_as_interrupts()
def demo(
    store: Annotated[str, store_option("Where to leave the store. An earlier demo's is replaced.")] = "retroscope-demo",
    kafka: Annotated[
        str | None, typer.Option(metavar="URL", help="Log through this broker: kafka://HOST:PORT[/TOPIC].")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Keep it running, with a server and monitors, until SIGTERM or Ctrl-C.")
    ] = False,
    port: Annotated[int | None, port_option(f"The port of --live, by default {PORT}.")] = None,
) -> None:
    """Run a small replicated system, and find its straggler."""
    from retroscope.demo.folder import prepare
    from retroscope.demo.nodes import run_nodes
    from retroscope.demo.through_kafka import run_through_kafka, with_topic
    from retroscope.demo.tour import introduce, tour
    from retroscope.output.terminal import Screen

    if port is not None and not live:
        raise Refused("--port needs --live")
    screen = Screen()
    topic_url = None if kafka is None else with_topic(kafka)
    if live:
        from retroscope.demo.live import run_live

        run_live(screen, store, listen("127.0.0.1", PORT if port is None else port, None), topic_url)
        return
    prepare(store)
    introduce(screen)
    if topic_url is None:
        hand_overs = run_nodes(store)
    else:
        screen.say("The logs travel through Kafka, and `retroscope ingest` stores them.")
        hand_overs, other_runs = run_through_kafka(topic_url, store)
        if other_runs:
            screen.say("The topic held other logs, which the answers include. Leave it out of the URL for a new one.")
    tour(screen, store, hand_overs)
