"""Ingests and clients around a real broker, and numbered events to follow through them."""

import asyncio
import contextlib
import json
import secrets
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

import retrolog
from retrolog.frame import Column, Frame, encode_frame
from retrolog.kafka_settings import parse_topic
from retroscope.blockstore import vouching
from retroscope.blockstore.store import Store
from retroscope.ingest.kafka.agents import Ingest
from tests.support.command_line import COMMAND
from tests.support.servers import ROOT, wait_for
from tests.support.stored import stored_writes


@contextlib.contextmanager
def ingesting(url, store, settings=None, **options):
    """Run an ingest in a thread, from when it has its partitions. It stops cleanly at the end."""
    store = store if isinstance(store, Store) else Store.open(store, create=True)
    ingest = Ingest(parse_topic(url, settings), store, **{"partitions": 2, **options})
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, ingest.run())
        try:
            wait_for(lambda: ingest.counters.partitions or running.done(), "the ingest to get its partitions")
            if not running.done():
                yield ingest
        finally:
            ingest.stop(drain_s=60)  # one slow answer of the broker can use up the usual time
        running.result()


def finish(url, store, settings=None):
    """Read the topic to its end and seal it, as `retroscope ingest --finish` does."""
    ingest = Ingest(parse_topic(url, settings), Store.open(store, create=True), finish=True)
    asyncio.run(asyncio.wait_for(ingest.run(), 120))
    assert ingest.unfinished is None
    return ingest


class IngestProcess:
    """`retroscope ingest`, which is killed at the end of a `with` block if it still runs."""

    def __init__(self, url, store, *options, launcher=COMMAND):
        self._output = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        command = [*launcher, "ingest", f"--from={url}", f"--store={store}", *options]
        self.process = subprocess.Popen(command, cwd=ROOT, stdout=self._output, stderr=self._output)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill()
        self.process.wait()
        if failure:
            print(self.output)
        self._output.close()

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def wait_until_it_says(self, text):
        wait_for(lambda: text in self.output or self.process.poll() is not None, repr(text))
        assert text in self.output

    def terminate(self):
        self.process.terminate()
        return self.process.wait(30)


class Counting:
    """Real clients that each count up in `count.n` during a `with` block, and then close."""

    def __init__(self, url, nodes=("n1", "n2", "n3", "n4")):
        self.nodes = [retrolog.connect(url, name) for name in nodes]
        self.written = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._count)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._done.set()
        self._thread.join()
        delivered = [node.close(0 if failure else 30) for node in self.nodes]
        assert failure or all(delivered), [node.stats() for node in self.nodes]

    def _count(self):
        while not self._done.wait(0.02):
            for node in self.nodes:
                node.log("count").set("n", self.written)
            self.written += 1

    def assert_stored_once(self, store):
        """Each event is in one block only, and the ledger knows of nothing missing."""
        store = Store.open(store)
        assert self.written
        assert numbers(store) == {node.name: list(range(self.written)) for node in self.nodes}
        assert sum(block.rows for block in store.snapshot().blocks) == self.written * len(self.nodes)
        assert {gap.cause for gap in gaps(store.files.url)} <= {"stopped"}, store.snapshot().ledger


class Script:
    """Makes the frames of a run that counts up in `count.n`."""

    def __init__(self, node, start=None):
        self.node, self.run = node, secrets.token_hex(8)
        self.started = start or time.time_ns()
        self.watermark = self.started - 1
        self.sequence = self.written = 0

    def frame(self, events=1, *, goodbye=False, until=0):
        since = self.watermark
        self.watermark = max(since + events + 1, until)
        times = np.arange(since + 1, since + 1 + events).tobytes()
        values = np.arange(self.written, self.written + events).tobytes()
        columns = [Column("count", "n", "int", times, values)] if events else []
        place = self.sequence, self.started, since, self.watermark
        self.sequence += 1
        self.written += events
        return encode_frame(Frame(self.node, self.run, *place, ["count"], columns, goodbye=goodbye))


def produce(url, values, partition=0, **options):
    topic = parse_topic(url)
    with KafkaProducer(bootstrap_servers=list(topic.servers), enable_idempotence=False) as producer:
        for receipt in [producer.send(topic.name, value, b"key", partition=partition, **options) for value in values]:
            receipt.get(30)


def records(url):
    topic = parse_topic(url)
    with KafkaConsumer(bootstrap_servers=list(topic.servers), auto_offset_reset="earliest") as consumer:
        partitions = [TopicPartition(topic.name, number) for number in consumer.partitions_for_topic(topic.name)]
        consumer.assign(partitions)
        count, found = sum(consumer.end_offsets(partitions).values()), []
        while len(found) < count:
            found += [record for batch in consumer.poll(1000).values() for record in batch]
    return found


def numbers(store):
    """Return each node's values in order of time."""
    found = {}
    for _, node, *_, value in stored_writes(store if isinstance(store, Store) else Store.open(store, create=True)):
        found.setdefault(node, []).append(value)
    return found


def ledger(store):
    return Store.open(store, create=True).snapshot().ledger


def gaps(store):
    return vouching.gaps(ledger(store), now=time.time_ns())


def wait_until_drained(store):
    """Wait until all that the topic holds now is stored."""
    now = time.time_ns()

    def drained():
        return min((feed.drained_at for feed in ledger(store).feeds.values() if not feed.gone), default=0) >= now

    wait_for(drained, "every partition to be stored")


def check(store, query):
    """Return the exit status and the answer of `retroscope check`."""
    done = subprocess.run([*COMMAND, "check", f"--store={store}", "--format=json", query], capture_output=True)
    assert done.stdout, done.stderr.decode()
    return done.returncode, json.loads(done.stdout)
