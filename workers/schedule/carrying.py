"""Carrying the look-backs that have no far end from one shard border to the next, and saving them there."""

from __future__ import annotations

import hashlib
from collections import deque

import pyarrow as pa

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import carried_path, load_table, save_table
from retroscope.blockstore.writes import EARLIEST
from retroscope.rql.timing import is_idle_until_written
from retroscope.workers.control import Control
from retroscope.workers.evaluate.memories import digest_of
from retroscope.workers.evaluate.search import Programs
from retroscope.workers.scan.labels import Labels
from retroscope.workers.schedule.feeding import Feeder
from retroscope.workers.schedule.job import Job

_FORM = 2  # of the tables of `evaluate.memories`, and of what they mean


def carried_before(
    job: Job, programs: Programs, reader: Reader, time: int, control: Control
) -> tuple[int, pa.Table | None]:
    """Return the last border up to `time`, and what the look-backs remember just before it."""
    borders, carrier = [border for border in job.borders if border <= time], programs.carrier
    paths = _Paths(job, carrier, reader.snapshot)
    border, memories = EARLIEST, None

    def catch_up() -> None:
        nonlocal border, memories
        for later in (each for each in reversed(borders) if each > border):
            path = paths[later]
            if (found := job.unsaved.get(path)) is not None or (found := load_table(job.store, path)) is not None:
                border, memories = later, found
                return

    catch_up()
    while borders and border < borders[-1]:
        with job.carrying:  # for one border at a time, so that the shards behind it can start
            catch_up()
            if border < borders[-1]:
                following = next(each for each in borders if each > border)
                feeder = Feeder(job, carrier, Labels([None]), control, begin=border, start=border)
                if memories is not None:
                    feeder.search.remember(memories, border - 1)
                deque(feeder.cuts(reader, following - 1), 0)
                border, memories = following, feeder.search.memories()
                if not reader.damage and not save_table(job.store, paths[border], memories):
                    job.unsaved[paths[border]] = memories
    return border, memories


class _Paths(dict[int, str]):
    """By border: a name for all that the memories there depend on. Queries that agree on that share them."""

    def __init__(self, job: Job, carrier: Programs, snapshot: Snapshot) -> None:
        self._job, self._snapshot, self._edges = job, snapshot, job.edges_in(snapshot)
        plan, steps = carrier.plan, carrier.condition.look_backs.all
        query = plan.query
        self._shape: list[object] = [_FORM, sorted({*map(digest_of, steps)}), query.variables, query.live, plan.lives]
        self._shape += query.per_key, job.request.key, snapshot.ledger.horizon, snapshot.damaged
        self._shape += [plan.nodes] * (not all(map(is_idle_until_written, steps)))
        self._shape += [(plan.age_bounds, plan.finishing)] * plan.counts_cuts

    def __missing__(self, border: int) -> str:
        job, histories = self._job, self._snapshot.histories
        chunks = (at for series in job.series for at in histories[series].between(EARLIEST, border - 1))
        writers = {node for at in chunks for node in at.part.nodes}.intersection(job.plan.nodes)
        opening = job.opening if job.plan.counts_cuts and job.opening is not None and job.opening < border else None
        facts = self._shape, sorted(writers), opening, [edge for edge in self._edges if edge.time < border]
        digest = hashlib.blake2b(repr(facts).encode(), digest_size=12).hexdigest()
        self[border] = carried_path(self._snapshot, digest, border)
        return self[border]
