"""What the client costs its host, and how fast the ingest core takes its frames. All in CPU time, of all threads."""

from __future__ import annotations

import itertools
import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import retrolog
from benchmarks.figures import Figure
from retrolog.framer import Framer
from retrolog.recorder import Recorder
from retrolog.steps import WRITE_BYTES, Op, Variable
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.ingest.core import Intake

_ROUNDS = 15
_CALLS = 200_000
_FRAME_EVENTS = 30_000
_FRAMES = 30


def _cpu_s(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _logging_s(folder: Path) -> float:
    """Return the cost of one line that says as much as a write does: a time, a log, a variable and a value."""
    calls = _CALLS // 5
    handler = logging.FileHandler(folder / "peer.log")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))
    logger = logging.Logger("setd", logging.INFO)
    logger.addHandler(handler)

    def work() -> None:
        for i in range(calls):
            logger.info("vr1=%d", i)
        handler.close()

    return _cpu_s(work) / calls


def _ints(log: retrolog.Log) -> None:
    for i in range(_CALLS):
        log.set("vr1", i)


def _floats(log: retrolog.Log) -> None:
    for i in range(_CALLS):
        log.set("load", i * 0.5)


def _texts(log: retrolog.Log) -> None:
    for role in itertools.islice(itertools.cycle(["leader", "follower", "candidate"]), _CALLS):
        log.set("role", role)


def _keyed_ints(log: retrolog.Log) -> None:
    for i, key in zip(range(_CALLS), itertools.cycle([f"/orders/{i}" for i in range(1000)])):
        log.set("version", i, key=key)


def _client_s(folder: Path, calls: Callable[[retrolog.Log], None]) -> float:
    """Return the cost of one call, from `connect` until `close` has made every frame durable."""

    def work() -> None:
        node = retrolog.connect(folder, "n1", durable=False)
        calls(node.log("setd"))
        if not node.close(60) or node.stats() != retrolog.Stats():
            raise RuntimeError(f"the client did not deliver everything: {node.stats()}")

    return _cpu_s(work) / _CALLS


def _durable_s(folder: Path) -> float:
    """Return the cost of one call that appends its own frame. Like `logging`, it leaves the rest to the page cache."""
    calls = _CALLS // 5
    with retrolog.connect(folder, "n1", durable=True) as node:
        log = node.log("setd")

        def work() -> None:
            for i in range(calls):
                log.set("vr1", i)

        cost_s = _cpu_s(work) / calls
    if node.stats() != retrolog.Stats():
        raise RuntimeError(f"the client did not deliver everything: {node.stats()}")
    return cost_s


def _large_frames() -> list[bytes]:
    recorder = Recorder(time.time_ns, max_skew_ns=0)
    framer = Framer("n1", "0" * 16, buffer_bytes=1 << 30)
    framer.logs = frozenset(["setd"])
    ops = [Op(Variable("setd", f"vr{i}"), "int") for i in range(4)]
    for _ in range(_FRAMES):
        for i in range(_FRAME_EVENTS):
            recorder.record(ops[i % 4], None, i, WRITE_BYTES)
        framer.take(recorder.take(_FRAME_EVENTS))
    return [frame.data for frame in framer.outbox]


def _ingest(frames: list[bytes], folder: Path) -> None:
    intake = Intake(Ledger())
    for frame in frames:
        intake.add(frame, 0)
    Store.open(folder, create=True).commit(*intake.seal())
    if intake.events != _FRAMES * _FRAME_EVENTS:
        raise RuntimeError(f"ingest took {intake.events} events")


def run() -> list[Figure]:
    cases = {"an int": _ints, "a float": _floats, "a text": _texts, "a keyed int": _keyed_ints}
    frames = _large_frames()
    rounds = []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            costs = [_client_s(folder / "client", calls) for calls in cases.values()]
            ingest_s = _cpu_s(partial(_ingest, frames, folder / "store"))
            rounds.append((_logging_s(folder), _durable_s(folder / "durable"), ingest_s, *costs))
    logging_s, durable_s, ingest_s, *costs = map(min, zip(*rounds, strict=True))
    return [
        *(
            Figure(f"log.set of {case}: cheaper than logging.info to a file by", logging_s / cost_s, "x", at_least=8)
            for case, cost_s in zip(cases, costs, strict=True)
        ),
        Figure(
            "durable log.set of an int: cheaper than logging.info to a file by", logging_s / durable_s, "x", at_least=1
        ),
        Figure("log.set of an int, background work included", costs[0] * 1e9, "ns of CPU"),
        Figure(
            "large frames into blocks", _FRAMES * _FRAME_EVENTS / ingest_s / 1e6, "M events a CPU-second", at_least=1
        ),
    ]
