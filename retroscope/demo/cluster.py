"""Three replicas, each a process with a wall clock of its own, under load."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable

from retroscope.demo import clients, replica
from retroscope.demo.processes import DemoError, node_process

SKEW_MS = {"n1": 40, "n2": -120, "n3": -300}  # the first leads, and the last gets the crowds
CROWDS = (30, 70, 90)


def run_cluster(url: str, crowds: Iterable[int] = CROWDS) -> None:
    """Run the replicas, logging to a store's folder or a Kafka topic, until the crowds end: never, if they are endless.

    However this ends, the replicas close their logs and exit.
    """
    with contextlib.ExitStack() as stack:
        ports: list[int] = []
        for name, skew_ms in SKEW_MS.items():
            options = [f"--leader-port={ports[0]}"] if ports else []
            ports.append(int(stack.enter_context(node_process(replica, url, name, skew_ms, *options)).greeting))
        try:
            asyncio.run(clients.load(ports, crowds))
        except OSError as error:
            raise DemoError(f"the demo's replicas stopped answering: {str(error) or 'timed out'}") from None
