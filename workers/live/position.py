"""Where a watcher has got to, and what it had read by then."""

from __future__ import annotations

import hashlib
import itertools
from bisect import bisect_left
from typing import NamedTuple

import msgspec

from retroscope.blockstore.writes import EARLIEST, RECEIPTS
from retroscope.workers.live.reported import Saved
from retroscope.workers.schedule.job import Job

_MOST_MARKS = 32  # they reach back 68 years


class Reading(NamedTuple):
    marks: tuple[tuple[int, str], ...]  # times, each with a digest of the query's input before it; the latest first
    horizon: int | None
    reported: Saved | None  # only of a monitor


class Position(NamedTuple):
    """Enough to go on from where a watcher was."""

    opening: int | None
    reread_from: int
    reported_until: int
    reading: Reading | None = None


def marks_of(job: Job, until: int) -> tuple[tuple[int, str], ...]:
    """Name what the job's snapshot holds up to `until`, and up to 1, 3, 7 and so on seconds before that."""
    times = (until + 1 - (2**power - 1) * 10**9 for power in range(_MOST_MARKS))
    since = list(itertools.takewhile(lambda time: time > job.whole.start, times))
    return tuple(zip(since, _digests(job, since), strict=True))


def unchanged_before(job: Job, marks: tuple[tuple[int, str], ...]) -> int:
    """Return a time before which the job's snapshot has the very chunks, starts and ends that the marks name.

    After it there may be a late event, or only a compaction.
    """
    digests = _digests(job, [time for time, _ in marks])
    return next((time for (time, then), now in zip(marks, digests, strict=True) if then == now), EARLIEST)


def _digests(job: Job, times: list[int]) -> list[str]:
    # The counts of forgotten runs change only along with the chunks, and an older plan has those of more nodes.
    edges = [edge for edge in job.edges_in(job.snapshot) if edge.time > EARLIEST]
    histories = [job.snapshot.histories[series] for series in job.sources if series in job.snapshot.histories]
    running, counted, found = hashlib.blake2b(digest_size=8), 0, {}
    for time in sorted(times):
        count = bisect_left(edges, time, key=lambda edge: edge.time)
        running.update(b"".join(map(msgspec.json.encode, edges[counted:count])))
        digest, counted = running.copy(), count
        digest.update(" ".join(sorted(history.digest_before(time) for history in histories)).encode())
        if RECEIPTS in job.sources:
            ledger = job.snapshot.ledger
            unknown = (run for run, (first, _) in ledger.sent.items() if first < time and run not in ledger.runs)
            digest.update(" ".join(sorted(unknown)).encode())
        found[time] = digest.hexdigest()
    return [found[time] for time in times]
