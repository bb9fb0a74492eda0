"""The demo without an end: its cluster beside a server, with monitors."""

from __future__ import annotations

import itertools
import os
import shlex
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from rich.text import Text

from retroscope.demo import MONITORS
from retroscope.demo.cluster import CROWDS
from retroscope.demo.folder import prepare
from retroscope.demo.nodes import run_nodes
from retroscope.demo.race import POSSIBLY
from retroscope.demo.through_kafka import run_through_kafka
from retroscope.demo.tour import introduce
from retroscope.monitors.definitions import load_monitors
from retroscope.output.terminal import Screen
from retroscope.output.text import printable
from retroscope.server import running
from retroscope.server.guard import Listener

_STALE = "SELECT vr1 FROM setd WHEN MAX(vr1) - MIN(vr1) >= 2 AT LIVE NODES"
_EPISODES = "WATCH SELECT MAX(vr1) - MIN(vr1) AS lag FROM setd WHEN lag >= 2 AT LIVE NODES EPISODES"


def run_live(screen: Screen, store: str, listener: Listener, topic_url: str | None) -> None:
    """Run until SIGTERM or Ctrl-C, and leave the logs closed. If the cluster fails, stop the server and raise."""
    prepare(store)
    introduce(screen)
    stopping = threading.Event()
    crowds = itertools.takewhile(lambda _: not stopping.is_set(), itertools.cycle(CROWDS))

    def load() -> None:
        try:
            run_nodes(store, crowds) if topic_url is None else run_through_kafka(topic_url, store, crowds)
        finally:
            if not stopping.is_set():
                os.kill(os.getpid(), signal.SIGTERM)

    opened, monitors = running.open_store(store), load_monitors([MONITORS])
    with ThreadPoolExecutor(1) as thread:
        loading = thread.submit(load)
        try:
            _invite(screen, listener.url)
            running.serve(opened, listener, monitors)
        finally:
            stopping.set()
            loading.result()
    screen.print(f"\nStopped. The store stays: retroscope console --store {printable(shlex.quote(store))}")


def _invite(screen: Screen, url: str) -> None:
    for title, line in (
        ("The web console", f"{url}/?q={quote(_STALE, safe='')}"),
        (
            "A race for a lock at the start, which POSSIBLY finds: click a row to see its witness",
            f"{url}/?q={quote(POSSIBLY, safe='')}",
        ),
        ("The terminal console", f"retroscope console --server {url}"),
        ("Each episode of staleness, as it opens and closes", f"retroscope query --server {url} \\\n  '{_EPISODES}'"),
        ("The monitors, for Prometheus", f"{url}/metrics"),
    ):
        screen.print(Text(f"\n{title}", "bold"))
        screen.print(Text(line, "cyan"), soft_wrap=True)  # whole, so that it can be pasted
    screen.print(f"\nServing on {url} until Ctrl-C.")
