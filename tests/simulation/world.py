"""A whole deployment in one thread, under faults that one seed decides.

The client's recorder and framer, the ingest core, the store, compaction, the engine and WATCH are the real ones. Only
the clocks, the network and the disk are simulated. `python -m tests.simulation.world FIRST LAST` runs a range of seeds.
"""

import errno
import itertools
import random
import sys
from collections import Counter

from retrolog.framer import Framer
from retrolog.recorder import Recorder
from retrolog.steps import ATOMIC, GOODBYE, MARK, Op, Variable, kind_and_value
from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.store import Store
from retroscope.ingest.core import Intake
from retroscope.rql.check.query import check
from retroscope.rql.check.types import number_kind
from retroscope.rql.errors import UnknownName
from retroscope.rql.times import format_time
from retroscope.workers.control import Control
from retroscope.workers.live.watcher import Position, Watcher
from tests.support import naive
from tests.support.live import believed, name_of

MS = 10**6
BEGINNING = 1_767_225_600_000 * MS
SLOTS = [("x", None), ("v", "k1"), ("v", "k2"), ("s", None)]
QUERIES = [
    "SELECT x FROM app{}",
    "SELECT s FROM app{}",
    "SELECT v FROM app PER KEY WHEN MAX(v) - MIN(v) >= 3{}",
    "SELECT x FROM app WHEN EXISTS n IN NODES : (x[n] < PREV(x[n])){}",
    "SELECT x FROM app WHEN ONCE(MAX(x) = 9, 700ms){}",
    "SELECT SUM(x) AS total FROM app WHEN total > 8{} EPISODES",
]


class Crash(BaseException):
    """The process that was using the store dies here."""


class Disk:
    """Stands in for `blockstore.files.Files`."""

    folder, url = None, "simulated"

    def __init__(self):
        self.files = {}
        self.steps_to_crash = None
        self.is_full = False

    def names(self, folder=""):
        return [name.rpartition("/")[2] for name in self.files if name.rpartition("/")[0] == folder]

    def read(self, name):
        if name not in self.files:
            raise FileNotFoundError(name)
        return self.files[name]

    def read_into(self, name, offset, buffer):
        buffer.cast("B")[:] = self.read(name)[offset : offset + len(buffer)]

    def publish(self, name, data):
        if self.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        self._step()
        self.files[name] = bytes(data)
        self._step()

    def delete(self, name):
        self._step()
        self.files.pop(name, None)

    def _step(self):
        if self.steps_to_crash is not None:
            self.steps_to_crash -= 1
            if self.steps_to_crash < 0:
                raise Crash


class Process:
    """One run of a service, which logs its whole state when it first starts, and perhaps when it starts again."""

    def __init__(self, world, node, before):
        self.world, self.node, self.run_id = world, node, world.rng.randbytes(8).hex()
        self.skew_ns = world.rng.choice([0, 0, 40, -40, 900, -900]) * MS
        after = before.recorder.last if before else 0
        self.recorder = Recorder(lambda: world.now + self.skew_ns, max_skew_ns=2000 * MS, after=after)
        self.framer = Framer(node, self.run_id, buffer_bytes=world.buffer_bytes)
        self.framer.logs = frozenset(["app"])
        self.is_up = True
        for name, key in SLOTS if before is None or world.rng.random() < 0.6 else ():
            self.write(name, key, {0} if name == "s" else 0)
        self.beat()
        self.send(may_be_lost=before is not None)

    def write(self, name, key, value, change=None):
        kind, packed = kind_and_value(value, member=bool(change))
        stamp = self.recorder.record(ATOMIC, None, [(Op(Variable("app", name), kind, change), key, packed)], 0)
        self.world.truth.append((self.run_id, naive.Write(stamp, self.node, "app", name, key, value, change)))

    def beat(self, op=MARK):
        self.recorder.record(op, None, None, 0)
        self.framer.take(self.recorder.take(10**6))

    def send(self, *, may_be_lost=True):
        rng, world = self.world.rng, self.world
        while self.framer.outbox:
            copies = rng.choices([0, 1, 2], [world.loss * may_be_lost, 1, 0.1])[0]
            for _ in range(copies):
                delay_ns = rng.choices([0, 1500, 15_000], [1, world.delay, world.delay / 4])[0] * MS
                world.in_flight.append((world.now + delay_ns, self.framer.outbox[0].data))
            self.framer.sent()
            self.framer.restate()


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.now = BEGINNING
        self.loss, self.delay, self.deaths = (rng.choice([0, 0, rate]) for rate in (0.03, 0.1, 0.03))
        self.buffer_bytes = rng.choice([10**6, 600])
        self.retains = rng.random() < 0.3
        self.truth, self.in_flight, self.topic, self.offset = [], [], [], 0
        self.known_runs, self.asked, self.updates = set(), [], []
        self.cut_off_until = Counter()
        self._readings = itertools.count()  # so that no two files' names tie, and leave their order to chance
        self.disk = Disk()
        self.writer, self.reader = self._open(), self._open()
        self.processes = {node: Process(self, node, None) for node in ["a", "b", "c"][: rng.randint(1, 3)]}
        self.watched = rng.choice(QUERIES).format("")
        self.watcher = Watcher(self.reader, self.watched, Control(), now=self.now, position=Position(None, 0, -1))

    def _open(self):
        return Store(self.disk, block_rows=16, cache_bytes=0, clock=lambda: self.now + next(self._readings))

    def run(self):
        """Return how many answers were complete, and so were checked, and how many were marked incomplete."""
        for _ in range(70):
            self.now += self.rng.choices([1, 100, 400, 11_000], [5, 20, 10, 0.3])[0] * MS
            for process in list(self.processes.values()):
                self._act(process)
            self.rng.choices([self._ingest, self._compact, self._ask, self._watch, bool], [6, 1, 2, 1, 8])[0]()
        for process in self.processes.values():
            if process.is_up:
                process.beat(GOODBYE)
                process.send()
        self.now += 20_000 * MS
        self._ingest(faults=False)
        self._ask()
        self._watch()
        return self._judge()

    def _act(self, process):
        rng = self.rng
        if not process.is_up:
            if rng.random() < 0.2:
                self.processes[process.node] = Process(self, process.node, process)
            return
        if rng.random() < 0.4:
            name, key = rng.choice(SLOTS)
            # A change that arrives after retention has folded its set is a documented limit.
            change = rng.choice(["add", "remove"]) if name == "s" and not self.retains else None
            process.write(name, key, {rng.randrange(4)} if name == "s" and not change else rng.randrange(10), change)
        if rng.random() < 0.1:
            peer = rng.choice(list(self.processes.values()))
            process.recorder.receive(peer.recorder.tick(), peer.run_id)
        if rng.random() < 0.01:
            process.skew_ns += rng.choice([-3000, -200, 200, 3000]) * MS
        if rng.random() < 0.02:
            self.cut_off_until[process.node] = self.now + rng.choice([1000, 12_000]) * MS
        if rng.random() < 0.6:
            process.beat()
            if self.now >= self.cut_off_until[process.node]:
                process.send()
        if rng.random() < self.deaths:
            process.is_up = False
            if rng.random() < 0.4:
                process.beat(GOODBYE)
                process.send()

    def _with_faults(self, work, faults=True):
        self.disk.steps_to_crash = self.rng.randrange(12) if faults and self.rng.random() < 0.3 else None
        self.disk.is_full = faults and self.rng.random() < 0.1
        try:
            work()
        except Crash:
            self.writer = self._open()
        except (OSError, StoreError):
            assert self.disk.is_full
        self.disk.steps_to_crash, self.disk.is_full = None, False
        self.known_runs.update(self.reader.snapshot().ledger.runs)

    def _ingest(self, faults=True):
        self.topic += [data for due, data in self.in_flight if due <= self.now]
        self.in_flight = [(due, data) for due, data in self.in_flight if due > self.now]

        def commit():
            intake = Intake(self.writer.snapshot().ledger)
            for data in self.topic[self.offset :]:
                intake.add(data, self.now)
            self.writer.commit(*intake.seal())
            self.offset = len(self.topic)

        self._with_faults(commit, faults)

    def _compact(self):
        keep_from = self.now - self.rng.choice([2000, 6000]) * MS if self.retains else None
        thorough, grace_ns = self.rng.random() < 0.5, 10**12 if self.rng.random() < 0.5 else 30_000 * MS
        self._with_faults(lambda: compact(self.writer, thorough=thorough, keep_from=keep_from, grace_ns=grace_ns))

    def _ask(self):
        for _ in range(2):
            end = self.now - self.rng.choice([0, 1500, 3000]) * MS
            start = end - self.rng.choice([0, 500, 2000, 10**6]) * MS
            text = self.rng.choice(QUERIES).format(f' ON TIME "{format_time(start)}" TO "{format_time(end)}"')
            try:
                result = Database(self.reader, patience_s=0, shard_rows=16).query(text, self.rng.randint(1, 2))
            except UnknownName:
                continue
            self.asked.append((text, result.complete and Counter(map(name_of, result.rows())), set(self.known_runs)))

    def _watch(self):
        self.updates += self.watcher.advance(self.reader.snapshot(), self.now)

    def _judge(self):
        # Nothing can tell a store of a run from which no frame has arrived, so such a run is not part of the truth.
        watched = (self.watched, self.updates[-1].complete and believed(self.updates), self.known_runs)
        for text, rows, runs in [*self.asked, watched]:
            if rows is not False:
                writes = [write for run_id, write in self.truth if run_id in runs]
                query = check(text, naive.catalog_of([write for _, write in self.truth]), now=self.now)
                expected = naive.evaluate(query, writes, number_kind=number_kind)["rows"]
                assert rows == Counter(map(name_of, expected)), f"a complete answer is wrong: {text}"
        return Counter("incomplete" if rows is False else "checked" for _, rows, _ in [*self.asked, watched])


def simulate(seeds):
    tally = Counter()
    for seed in seeds:
        try:
            tally += World(seed).run()
        except Exception as error:
            error.add_note(f"replay with: python -m tests.simulation.world {seed} {seed}")
            raise
    return tally


if __name__ == "__main__":
    print(dict(simulate(range(int(sys.argv[1]), int(sys.argv[2]) + 1))))
