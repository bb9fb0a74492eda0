"""The two ways into a store, each on ingest's real core. `ingest` may be broken off at any write to the store."""

from retroscope.blockstore.writes import EARLIEST
from retroscope.ingest.core import Intake
from retroscope.ingest.kafka.feeds import Listing
from retroscope.ingest.kafka.partitions import Extent, Partitions


class Folder:
    """A spool. A run's segment exists before its first frame is in it, and a durable run's death shows."""

    def __init__(self, world):
        self._world, self._frames, self._segments, self._dead = world, [], {}, []
        self.seen, self.buried = set(), set()  # the runs whose segment, and whose death, ingest has been shown

    def open(self, process):
        self._segments[process.id] = self._world.now

    def append(self, process, data, now):
        self._frames.append((data, now))

    def bury(self, process):
        self._dead += [process.id] * self._world.is_durable

    def ingest(self, store):
        intake = Intake(store.snapshot().ledger)
        for data, written_at in self._frames:
            intake.add(data, written_at)
        for run_id, made_at in self._segments.items():
            intake.expect(run_id, EARLIEST, made_at)
        for run_id in self._dead:
            intake.amend(run_id, died=True)
        store.commit(*intake.seal())
        self.seen.update(self._segments)
        self.buried.update(self._dead)
        self._frames, self._segments, self._dead = [], {}, []


class Topic:
    """A topic that gains partitions, expires records, and is made anew."""

    seen = buried = frozenset()

    def __init__(self, world):
        self._world, self._reader, self._places = world, None, {}
        self._id, self._records, self._firsts = 1, [[]], [0]

    def open(self, process):
        pass

    def append(self, process, data, now):
        place = self._places.setdefault((process.id, self._id), self._world.rng.randrange(len(self._records)))
        self._records[place].append((data, now))

    def bury(self, process):
        pass

    def misbehave(self):
        rng, fault = self._world.rng, self._world.rng.randrange(3)
        if fault == 0:
            count = rng.randint(1, 2)
            self._id, self._records, self._firsts = self._id + 1, [[] for _ in range(count)], [0] * count
        elif fault == 1:
            self._records.append([])
            self._firsts.append(0)
        else:
            self._firsts[0] = rng.randint(self._firsts[0], len(self._records[0]))

    def ingest(self, store):
        now, listing = self._world.now, Listing(f"id{self._id}", len(self._records))
        reader, self._reader = self._reader, None  # a crash forgets it
        if reader is None or reader.listing != listing:
            reader = Partitions("topic")
            reader.confirm(listing, reader.progress(), now=now)
            reader.learn(store.snapshot().ledger)
            reader.assign(range(listing.partitions), now=now)
        reader.learn(store.snapshot().ledger)
        for number, position in reader.positions().items():
            for offset in range(max(position, self._firsts[number]), len(self._records[number])):
                data, stored_at = self._records[number][offset]
                reader.take(number, offset, data, stored_at=stored_at, now=now)
        extents = {at: Extent(self._firsts[at], len(records)) for at, records in enumerate(self._records)}
        reader.measure(extents, asked_at=now, positions=reader.positions(), now=now)
        reader.confirm(listing, reader.progress(), now=now)
        batch = reader.seal(now)
        store.commit(batch.writes, batch.ledger)
        self._reader = reader
