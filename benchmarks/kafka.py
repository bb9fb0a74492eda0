"""Against a real broker: ingest of a backlog beside a bare consumer, a fleet of 200 nodes, and a host in an outage."""

from __future__ import annotations

import asyncio
import itertools
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from aiokafka import AIOKafkaProducer

from benchmarks.figures import Figure
from retrolog.frame import Column, Frame, encode_frame
from retrolog.kafka_settings import parse_topic
from retroscope.blockstore.coverage import watermark
from retroscope.blockstore.store import Store
from tests.support.cluster import IngestProcess, wait_until_drained
from tests.support.kafka import Broker, topic_of
from tests.support.servers import free_ports

PARTITIONS = 8
FRAMES_A_SECOND = 4  # a node sends a frame at every heartbeat
# Backlogs: nodes, events in a frame, and seconds.
LARGE_FRAMES = 24, 2500, 125  # 30 million events
SMALL_FRAMES = 200, 2, 40
HOST_WRITES = 8_000_000  # four times what the default buffer holds
FLEET_NODES, FLEET_FRAME_EVENTS, FLEET_S = 200, 250, 15
VARIABLES = ("applied", "connections")

BARE_CONSUMER = """
import asyncio, sys
from aiokafka import AIOKafkaConsumer

async def read(server, topic, left):
    async with AIOKafkaConsumer(topic, bootstrap_servers=server, auto_offset_reset="earliest") as consumer:
        while left:
            left -= sum(map(len, (await consumer.getmany(timeout_ms=1000)).values()))

asyncio.run(read(sys.argv[1], sys.argv[2], int(sys.argv[3])))
"""

HOST = """
import sys, time, psutil, retrolog

node = retrolog.connect(sys.argv[1], "host")
log = node.log("bench")
before_s, before_bytes = time.process_time(), psutil.Process().memory_info().rss
for number in range(int(sys.argv[2])):
    log.set("applied", number)
print(time.process_time() - before_s, psutil.Process().memory_info().rss - before_bytes)
node.close(0)
"""


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name, Broker(folder := Path(name)) as broker:
        return [*_backlogs(broker, folder), *_fleet(broker, folder / "fleet"), *_outage(broker, folder)]


def _backlogs(broker: Broker, folder: Path) -> list[Figure]:
    frames, bare_s, ingest_s, peak_mb = _backlog(broker, folder / "large", *LARGE_FRAMES)
    millions = frames * LARGE_FRAMES[1] / 1e6
    small_frames, _, small_s, _ = _backlog(broker, folder / "small", *SMALL_FRAMES)
    return [
        Figure("ingest from a Kafka backlog, start-up included", millions / ingest_s, "M events/CPU-s", at_least=1),
        Figure("a bare consumer of the same topic", millions / bare_s, "M events/CPU-s"),
        Figure("ingest's CPU against the bare consumer's", ingest_s / bare_s, "x"),
        Figure("ingest's peak memory on the backlog", peak_mb, "MB", at_most=500),
        Figure("ingest from a backlog of nearly empty frames", small_frames / small_s, "frames/CPU-s"),
    ]


def _backlog(
    broker: Broker, folder: Path, nodes: int, frame_events: int, duration_s: int
) -> tuple[int, float, float, float]:
    """Return the frames, the CPU seconds of the bare consumer and of ingest, and ingest's peak megabytes."""
    url = broker.create_topic(PARTITIONS)
    frames = asyncio.run(_simulate(url, nodes, frame_events, duration_s, time.time_ns() - duration_s * 10**9))

    before_s = _children_cpu_s()
    subprocess.run([sys.executable, "-c", BARE_CONSUMER, broker.address, topic_of(url), str(frames)], check=True)
    bare_s = _children_cpu_s() - before_s

    before_s = _children_cpu_s()
    with IngestProcess(url, folder, "--finish") as ingest:
        status, peaks_kb = Path(f"/proc/{ingest.process.pid}/status"), []
        while ingest.process.poll() is None:
            peaks_kb += re.findall(r"VmHWM:\s*(\d+)", status.read_text())
            time.sleep(0.05)
        if ingest.process.returncode:
            raise AssertionError(f"ingest did not finish: {ingest.output}")
    ingest_s = _children_cpu_s() - before_s
    _require_all(folder, frames * frame_events)
    return frames, bare_s, ingest_s, int(peaks_kb[-1]) * 1024 / 1e6


def _outage(broker: Broker, folder: Path) -> list[Figure]:
    def host(url: str) -> list[float]:
        command = [sys.executable, "-c", HOST, url, str(HOST_WRITES)]
        output = subprocess.check_output(command, env={**os.environ, "XDG_STATE_HOME": str(folder)})
        return [float(word) for word in output.split()]

    up_s, _ = host(broker.create_topic())
    down_s, grown_bytes = host(f"kafka://127.0.0.1:{free_ports(1)[0]}/nowhere")
    return [
        Figure("log.set through Kafka, background work included", up_s / HOST_WRITES * 1e6, "µs of CPU"),
        Figure("log.set with the broker down, against with it up", down_s / up_s, "x", at_most=1.25),
        Figure("the host's memory growth with the broker down", grown_bytes / 1e6, "MB", at_most=100),
    ]


def _fleet(broker: Broker, folder: Path) -> list[Figure]:
    url = broker.create_topic(PARTITIONS)
    with IngestProcess(url, folder) as ingest, ThreadPoolExecutor(1) as thread:
        wait_until_drained(folder)
        store, process = Store.open(folder), psutil.Process(ingest.process.pid)
        start, before_s = time.time_ns(), sum(process.cpu_times()[:2])
        sending = thread.submit(asyncio.run, _simulate(url, FLEET_NODES, FLEET_FRAME_EVENTS, FLEET_S, start))
        delays_s = []
        while not sending.done():
            settled = watermark(store.snapshot().ledger, now=time.time_ns())
            delays_s += [] if settled is None else [(time.time_ns() - settled) / 1e9]
            time.sleep(0.1)
        events = sending.result() * FLEET_FRAME_EVENTS
        wait_until_drained(folder)
        cpu_s, wall_s = sum(process.cpu_times()[:2]) - before_s, (time.time_ns() - start) / 1e9
        ingest.terminate()
    _require_all(folder, events)
    fleet = f"{FLEET_NODES} nodes"
    return [
        Figure(f"{fleet}: events stored", events / wall_s, "events/s", at_least=16_500),
        Figure(f"{fleet}: ingest's CPU, compaction included", cpu_s / wall_s, "cores", at_most=1),
        Figure(f"{fleet}: the watermark's age, 99th percentile", float(np.percentile(delays_s, 99)), "s", at_most=1),
    ]


async def _simulate(url: str, nodes: int, frame_events: int, duration_s: int, start: int) -> int:
    """Send each node's frames, none before its time has come, and return how many there were."""
    topic, count = parse_topic(url), duration_s * FRAMES_A_SECOND
    runs = [
        _frames(number, start + number * 10**9 // FRAMES_A_SECOND // nodes, frame_events, count)
        for number in range(nodes)
    ]
    async with AIOKafkaProducer(bootstrap_servers=list(topic.servers), compression_type="zstd") as producer:
        receipts = []
        for frame in itertools.chain.from_iterable(zip(*runs, strict=True)):
            await asyncio.sleep(max(frame.watermark - time.time_ns(), 0) / 1e9)
            receipts.append(await producer.send(topic.name, encode_frame(frame), frame.node.encode()))
        return len(await asyncio.gather(*receipts))


def _frames(number: int, started: int, frame_events: int, count: int) -> Iterator[Frame]:
    """Yield the frames of a node that writes a counter and a gauge at random microseconds."""
    rng, run_id = np.random.default_rng(number), random.Random(number).randbytes(8).hex()
    frame_ns, rows = 10**9 // FRAMES_A_SECOND, frame_events // len(VARIABLES)
    for sequence in range(count):
        since = started - 1 + sequence * frame_ns
        times = since + 1 + 1000 * np.sort(rng.choice(frame_ns // 1000, frame_events, replace=False))
        values = np.arange(sequence * rows, (sequence + 1) * rows), rng.integers(0, 200, rows)
        columns = [
            Column("fleet", variable, "int", times[at :: len(VARIABLES)].tobytes(), values[at].tobytes())
            for at, variable in enumerate(VARIABLES)
        ]
        place = sequence, started, since, since + frame_ns
        yield Frame(f"n{number}", run_id, *place, ["fleet"], columns, goodbye=sequence == count - 1)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _require_all(folder: Path, events: int) -> None:
    stored = sum(block.rows for block in Store.open(folder).snapshot().blocks)
    if stored != events:
        raise AssertionError(f"{events:,} events were sent, and {stored:,} stored")
