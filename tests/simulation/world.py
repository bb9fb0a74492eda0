"""A whole deployment in one thread, under faults that one seed decides.

The client's recorder and framer, the ingest cores, the store, compaction, the engine and WATCH are the real ones. Only
the clocks, the network and the disk are simulated. `python -m tests.simulation.world FIRST LAST` runs a range of seeds.
"""

import itertools
import random
import sys
from collections import Counter

from retroscope.api.database import Database
from retroscope.blockstore import coverage, vouching
from retroscope.blockstore.compaction import compact
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.merging import Budget
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series
from retroscope.rql.errors import UnknownName
from retroscope.rql.times import format_time
from retroscope.workers.control import Control
from retroscope.workers.live.watcher import Watcher
from tests.simulation import truth
from tests.simulation.disk import Crash, Disk
from tests.simulation.process import JUMP_NS, MS, TTL_NS, Process
from tests.simulation.sources import Folder, Topic
from tests.support.live import believed, name_of

BEGINNING = 1_767_225_600_000 * MS
STEPS = 20
QUERIES = [
    "SELECT x FROM app WHEN COUNT(x) > 0",
    "SELECT s FROM app WHEN COUNT(s) > 0",
    "SELECT v FROM app PER KEY WHEN MAX(v) >= 3",
    "SELECT t FROM app PER KEY WHEN COUNT(t) > 0",
    "SELECT x FROM app WHEN EXISTS n IN NODES : (x[n] < PREV(x[n]))",
    "SELECT x FROM app WHEN COUNT(x) > 0 AND ONCE(MAX(x) > 6, 700ms)",
    "SELECT SUM(x) AS total FROM app WHEN total > 8",
]
# The chance of each at a step or for a frame, in the worlds that have it.
FAULTS = {
    "loss": 0.06, "delay": 0.15, "cuts": 0.06, "deaths": 0.08, "jumps": 0.05, "forks": 0.08, "twins": 0.04,
    "outages": 0.08, "deletions": 0.06, "retirements": 0.15, "mutes": 0.4,
}  # fmt: skip


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.now = BEGINNING
        self.source = rng.choice([Folder, Folder, Topic])(self)
        self.is_durable = isinstance(self.source, Folder) and rng.random() < 0.5
        for name, chance in FAULTS.items():
            is_ruled_out = self.is_durable and name in ("loss", "delay", "cuts")
            is_ruled_out |= name == "outages" and isinstance(self.source, Folder)
            setattr(self, name, chance * (rng.random() < (0.6 if name == "deaths" else 0.25) and not is_ruled_out))
        self.buffer_bytes = rng.choice([10**6, 600]) if self.cuts else 10**6
        self.retains = rng.random() < 0.3
        # Here nothing is ever lost, so no answer about the past may be in doubt.
        harmless = {"deaths"} if self.is_durable else set()
        self.is_sound = {name for name in FAULTS if getattr(self, name)} <= harmless
        self.processes, self.in_flight, self.retired, self.asked, self.updates, self.deleted = [], [], [], [], [], {}
        self.known = set()
        self._readings = itertools.count()  # so that no two files' names tie, and leave their order to chance
        self.disk = Disk()
        self.writer, self.reader = self._open(), self._open()
        self.database = Database(self.reader, patience_s=0, shard_rows=16)
        self.services = [self._start(node) for node in "abc"[: rng.randint(1, 3)]]
        self.watched = self._query(BEGINNING - 5000 * MS, BEGINNING + 10**6 * MS) if rng.random() < 0.3 else None
        self.watcher = self.watched and Watcher(self.reader, self.watched, Control(), now=self.now)

    def _open(self):
        return Store(self.disk, block_rows=32, cache_bytes=1 << 20, clock=lambda: self.now + next(self._readings))

    def run(self):
        """Return how many answers were complete, and so were checked, and how many were marked incomplete."""
        for _ in range(STEPS):
            self.now += self.rng.choices([1, 100, 400, 11_000], [5, 20, 10, 1])[0] * MS
            for process in [process for process in self.processes if process.is_up]:
                self._act(process)
            self._replace_the_dead()
            if self.rng.random() < self.outages:
                self.source.misbehave()
            if self.rng.random() < self.deletions:
                self._delete_a_manifest()
            if self.rng.random() < self.retirements:
                self._retire(self.rng.choice(self.processes).node)
            self.rng.choices([self._ingest, self._compact, self._ask, self._watch, bool], [3, 1, 1, 2, 13])[0]()
        self._calm_down()
        if self.deleted:
            self._ask()
            self.disk.files |= self.deleted
        self._ask()
        self._watch()
        self._cure()
        return self._judge()

    # The services.

    def _start(self, node, **origin):
        self.processes.append(process := Process(self, node, **origin))
        return process

    def _act(self, process):
        rng = self.rng
        if rng.random() < 0.5:
            self._write(process)
        if rng.random() < 0.1 and (peer := rng.choice(self.processes)).is_up and peer is not process:
            process.receive(peer)
        if rng.random() < 0.02:
            process.skew_ns += rng.choice([-3000, -200, 200, 3000]) * MS
        if rng.random() < (0.3 if process.jump_ns else self.jumps):
            process.beat()
            process.cut_off_until = 0
            process.send()
            process.jump_ns = JUMP_NS - process.jump_ns
        if rng.random() < self.cuts:
            process.cut_off_until = self.now + rng.choice([1000, 12_000]) * MS
        if rng.random() < 0.7 or process.is_ahead:
            process.beat()
            process.send()
        if process in self.services and not process.is_ahead:
            if rng.random() < self.forks:
                self._write(self._start(process.node, parent=process))
            if rng.random() < self.twins:
                self._start(process.node)
        if rng.random() < (self.deaths if process in self.services else 0.3):
            process.close() if rng.random() < 0.4 else process.kill()

    def _write(self, process):
        rng = self.rng
        name = rng.choice("vt" if process.parent and rng.random() < 0.9 else "xxsvt")
        if name == "s":
            change = rng.choice(["add", "remove", None])
            ttl_ns = TTL_NS * (change is None and rng.random() < 0.3)
            process.write(name, None, rng.randrange(2) if change else {rng.randrange(4)}, change, ttl_ns)
        else:
            key = None if name == "x" else process.id if process.parent else rng.choice(["k1", "k2"])
            ttl_ns = TTL_NS * (name == "t" or (name == "x" and rng.random() < 0.1))
            process.write(name, key, rng.choice([None, *range(10)]) if not ttl_ns else rng.randrange(10), None, ttl_ns)

    def _replace_the_dead(self):
        """A service comes back under its name, or under a new one."""
        for at, service in enumerate(self.services):
            if not service.is_up and self.rng.random() < 0.4:
                is_renamed = self.rng.random() < 0.4
                name = f"{service.node[0]}{len(self.processes)}" if is_renamed else service.node
                self.services[at] = self._start(name, before=None if is_renamed else service)

    def carry(self, process, data, *, is_sure):
        rng = self.rng
        for _ in range(0 if process.is_mute else 1 if is_sure else rng.choices([0, 1, 2], [self.loss, 1, 0.1])[0]):
            # Stamps that are stored late cannot be told from those of a clock that is less fast.
            delay = 0 if is_sure or process.is_ahead else self.delay
            if delay_ms := rng.choices([0, 1500, 15_000], [1, delay, delay / 4])[0]:
                self.in_flight.append((self.now + delay_ms * MS, process, data))
            else:
                self.source.append(process, data, self.now)

    # The store.

    def _with_faults(self, work, faults=True):
        self.disk.steps_to_crash = self.rng.randrange(10) if faults and self.rng.random() < 0.2 else None
        self.disk.is_full = faults and self.rng.random() < 0.05
        try:
            work()
        except Crash:
            self.writer = self._open()
        except (OSError, StoreError):
            assert self.disk.is_full
        self.disk.steps_to_crash, self.disk.is_full = None, False

    def _ingest(self, faults=True):
        for due, process, data in self.in_flight:
            if due <= self.now:
                self.source.append(process, data, self.now)
        self.in_flight = [entry for entry in self.in_flight if entry[0] > self.now]
        self._with_faults(lambda: self.source.ingest(self.writer), faults)
        ledger = self.reader.snapshot().ledger
        self.known |= {*ledger.runs, *ledger.expected, *self.source.seen}

    def _compact(self):
        if self.retains and self.is_sound:  # an event that comes after retention has passed it is a gap
            self._ingest(faults=False)
        keep_from = self.now - self.rng.choice([1000, 6000][self.is_sound :]) * MS if self.retains else None
        budget, grace_ns = self.rng.choice([None, Budget(2, 20)]), self.rng.choice([0, 10**12])
        self._with_faults(lambda: compact(self.writer, budget=budget, keep_from=keep_from, grace_ns=grace_ns))

    def _delete_a_manifest(self):
        # One whose commit was broken off before it was named is like a commit that never happened.
        latest = self.disk.files.get("latest", b"").decode()
        if named := [name for name in self.reader.snapshot().manifests if name <= latest]:
            path = f"manifests/{self.rng.choice(named)}"
            self.deleted[path] = self.disk.files.pop(path)

    def _retire(self, *names):
        """An operator retires only what has truly ended, and may do so while its last frames are on their way."""
        ledger = self.reader.snapshot().ledger
        for process in (process for process in self.processes if process.node in names):
            run = ledger.runs.get(process.id)
            is_live = run is not None and coverage.state_of(ledger, run, now=self.now) == "live"
            if run is None or is_live != process.is_up or self.deleted or process.is_ahead:
                return
        self.database.retire(*names)
        self._note_retirements()

    def _note_retirements(self):
        for each in self.reader.snapshot().ledger.retirements:
            if (each.at, each.name) not in [entry[:2] for entry in self.retired]:
                ended = [p for p in self.processes if p.node == each.name and not p.is_up]
                self.retired.append((each.at, each.name, (ended, each.before)))

    # The end.

    def _calm_down(self):
        for name in FAULTS:
            setattr(self, name, 0)
        for process in self.processes:
            if process.is_up:
                process.jump_ns = 0
                process.close()
        self.now += 20_000 * MS
        for at, service in enumerate(self.services):  # which declares what a stranded clock has misplaced
            self.services[at] = self._start(service.node, before=service)
            self.services[at].close()
        self._ingest(faults=False)

    def _cure(self):
        """With the faults over, doubt must end: by itself AT LIVE NODES, and otherwise by what the warnings advise."""
        self.now += 320_000 * MS
        is_live = self.rng.random() < 0.5
        self._ingest(faults=False)
        if not is_live:
            gaps = vouching.gaps(self.reader.snapshot().ledger, now=self.now)
            if names := {gap.source or gap.node for gap in gaps if gap.lingers}:
                self.database.retire(*names)
                self._note_retirements()
        self.now += 5000 * MS
        start, fresh = self.now + 1000 * MS, [self._start(each.node, before=each) for each in self.services[:2]]
        for process in fresh:
            self.now += 1000 * MS
            self._write(process)
        for process in fresh:
            process.close()
        self.now += 5000 * MS
        self._ingest(faults=False)
        result = self._ask(self._query(start, self.now, is_live=is_live))
        assert not result or result.complete, f"needless doubt: {result.warnings}"

    # The questions.

    def _query(self, start, end, is_live=None):
        is_live = self.rng.random() < 0.4 if is_live is None else is_live
        head, _, condition = (text := self.rng.choice(QUERIES)).partition(" WHEN ")
        times = f'ON TIME "{format_time(start)}" TO "{format_time(end)}"'
        return f"{head} WHEN {condition}{' AT LIVE NODES' * is_live} {times}{' EPISODES' * ('total' in text)}"

    def _ask(self, text=None):
        snapshot = self.reader.snapshot()
        ledger, rng = snapshot.ledger, self.rng
        live = [run for name, run in ledger.runs.items() if not (run.closed or name in self.source.buried)]
        settled = min([self.now, *(run.last_seen for run in live)])
        settled = min([settled, *(feed.drained_at for feed in ledger.feeds.values() if not feed.sealed)])
        end = rng.choice([settled, settled, self.now, rng.randint(BEGINNING, self.now)])
        start = end - rng.choice([0, 500, 2000, 10**6]) * MS
        start = min(max(start, (ledger.horizon or 0) + 701 * MS), end) if rng.random() < 0.8 else start
        is_past = text is None and (ledger.horizon or 0) + 701 * MS <= start <= end <= settled
        text = text or self._query(max(start, 0), max(end, 0))
        try:
            result = self.database.query(text, 1)
        except UnknownName:
            return None
        assert result.complete or not (self.is_sound and is_past), f"needless doubt: {result.warnings}"
        self._keep(text, result.complete and Counter(map(name_of, result.rows())))
        return result

    def _watch(self):
        if self.watcher:
            self.updates += self.watcher.advance(self.reader.snapshot(), self.now)
            if self.now > BEGINNING and not any(process.is_up for process in self.processes) and self.updates:
                last = self.updates[-1]
                until = f'TO "{last.watermark}"'
                text = self.watched.replace(f'TO "{format_time(BEGINNING + 10**6 * MS)}"', until)
                self._keep(text, last.complete and bool(last.watermark) and believed(self.updates))

    def _keep(self, text, rows):
        # Nothing can tell a store of a run of which nothing has arrived, so such a run is not part of the truth.
        ledger = self.reader.snapshot().ledger
        unheard = [(p, run) for p in self.processes if (run := ledger.runs.get(p.id)) and not run.has_ended]
        starts = [(p.node, p.first) for p in self.processes if not p.parent]
        if rows is not False and any(
            node == p.node and run.last_seen < at <= p.last for p, run in unheard for node, at in starts
        ):
            rows = None  # nor that a run lives on which seems to have been restarted
        if rows is not False and self._lacks_a_variable(text):
            rows = None  # nor of a variable of which a node's every write was lost
        written_off = {name for _, name, _ in self.retired}
        self.asked.append((text, rows, self.known - written_off, list(self.retired)))

    def _lacks_a_variable(self, text):
        name = "x" if "total" in text else text.split()[1]
        stored = self.reader.snapshot().histories.get(Series("app", name))
        writers = {p.node for p in self.processes for write, _ in p.writes if write.variable == name and not write.key}
        restarted = {p.node for p in self.processes if p.is_restart and p.id in self.known}
        return bool(stored and writers & restarted - stored.nodes)

    def _judge(self):
        tally = Counter()
        for text, rows, known, retired in self.asked:
            if rows is False:
                tally["incomplete"] += 1
            else:
                processes = [each for each in self.processes if each.id in known]
                is_exact = rows is not None and truth.judge(text, rows, processes, retired, now=self.now)
                tally["exact" if is_exact else "not compared"] += 1
        return tally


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
