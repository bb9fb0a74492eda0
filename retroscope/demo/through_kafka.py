"""The demo's way through a broker: the nodes log to a topic, and a real `retroscope ingest` stores it."""

from __future__ import annotations

import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable

from retrolog.kafka_settings import parse_topic
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.demo.cluster import CROWDS
from retroscope.demo.nodes import SKEW_MS, run_nodes
from retroscope.demo.processes import DemoError
from retroscope.demo.race import HandOver

_PATIENCE_S = 45
_STOP_S = 15


def with_topic(url: str) -> str:
    """Name a new topic if the URL has none, so that the demo does not read what an earlier one logged."""
    if not url.startswith("kafka://"):
        raise DemoError("--kafka takes kafka://HOST:PORT or kafka://HOST:PORT/TOPIC")
    if "/" not in url.removeprefix("kafka://").rstrip("/"):
        url = f"{url.rstrip('/')}/retroscope-demo-{secrets.token_hex(4)}"
    try:
        parse_topic(url)  # or a login in it would be on the command lines of the demo's processes
    except ValueError as error:
        raise DemoError(f"--kafka takes kafka://HOST:PORT or kafka://HOST:PORT/TOPIC: {error}") from None
    return url


def run_through_kafka(url: str, folder: str, crowds: Iterable[int] = CROWDS) -> tuple[list[HandOver], int]:
    """Run the nodes, store all that they log, and seal the topic. Also return how many other runs the topic held."""
    store = Store.open(folder, create=True)
    command = [sys.executable, "-P", "-m", "retroscope", "ingest", f"--from={url}", f"--store={folder}"]
    with tempfile.TemporaryFile() as output:
        # In a session of its own it misses Ctrl-C, and so stores what the replicas log as they stop.
        ingest = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )

        def await_ledger(holds: Callable[[Ledger], object], what: str) -> None:
            deadline_s = time.monotonic() + _PATIENCE_S
            while not holds(store.snapshot().ledger):
                if ingest.poll() is not None or time.monotonic() > deadline_s:
                    output.seek(0)
                    raise _failure(what, output.read())
                time.sleep(0.1)

        try:
            await_ledger(lambda ledger: ledger.feeds, "start reading the topic")
            began = time.time_ns() + min(SKEW_MS.values()) * 1_000_000
            hand_overs = run_nodes(url, crowds)
            await_ledger(lambda ledger: _closed_since(ledger, began) >= SKEW_MS.keys(), "store the nodes' logs")
        finally:
            ingest.terminate()
            try:
                ingest.wait(_STOP_S)
            except subprocess.TimeoutExpired:
                ingest.kill()
                ingest.wait()
    finish = subprocess.run([*command, "--finish"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if finish.returncode:
        raise _failure("seal the topic", finish.stderr)
    return hand_overs, len(store.snapshot().ledger.runs) - len(SKEW_MS)


def _failure(what: str, output: bytes) -> DemoError:
    said = output.decode(errors="replace").splitlines()[-10:]
    return DemoError("\n  ".join([f"retroscope ingest did not {what}", *said]))


def _closed_since(ledger: Ledger, began: int) -> set[str]:
    return {run.node for run in ledger.runs.values() if run.closed and run.started >= began}
