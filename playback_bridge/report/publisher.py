"""Results into the log `playback`, through the public client: a node for each candidate, and a key for each job."""

from __future__ import annotations

from collections import Counter

import msgspec

import retrolog
from playback_bridge.model import Job, Outcome, PlaybackError
from playback_bridge.passwords import hide_in_prose
from playback_bridge.report.fingerprints import columns_hash, plan_hash, stack_hash

LOG = "playback"
MOST_CANDIDATES = 64
_LONGEST_ERROR = 200
_FLUSH_EVERY = 10_000
_FLUSH_TIMEOUT_S = 30


class Result(msgspec.Struct):
    candidate: str
    job: str
    status: str
    plan_hash: str | None
    compile_ms: float | None
    stack_hash: str | None
    owner: str | None
    error: str | None = None
    approximate: bool | None = None
    columns_hash: str | None = None
    results_hash: str | None = None


def first_line(error: str) -> str | None:
    """Later lines quote the job."""
    return hide_in_prose(error).strip().partition("\n")[0][:_LONGEST_ERROR] or None


def as_result(candidate: str, job: Job, outcome: Outcome) -> Result:
    return Result(
        candidate,
        job.id,
        outcome.status,
        plan_hash(outcome),
        outcome.compile_ms,
        stack_hash(outcome),
        job.owner,
        first_line(outcome.error),
        outcome.approximate if outcome.status == "ok" else None,
        columns_hash(outcome),
        outcome.results_hash or None,
    )


class ResultPublisher:
    def __init__(self, url: str | None) -> None:
        self._url = url
        self._nodes: dict[str, retrolog.Node] = {}
        self._statuses: dict[str, Counter[str]] = {}
        self._unflushed = 0
        self._keeping_up = True

    def join(self, candidate: str, jobs: int | None = None) -> retrolog.Node:
        if candidate not in self._nodes:
            if len(self._nodes) == MOST_CANDIDATES:
                raise PlaybackError(f"there are more candidates than the limit of {MOST_CANDIDATES}")
            try:
                self._nodes[candidate] = retrolog.connect(self._url, candidate)
            except ValueError as error:
                raise PlaybackError(str(error)) from None
            self._statuses[candidate] = Counter()
            self._nodes[candidate].log(LOG).update(jobs_total=jobs, **self._totals(candidate))
        return self._nodes[candidate]

    def publish(self, result: Result) -> None:
        node = self.join(result.candidate)
        self._statuses[result.candidate][result.status] += 1
        values = msgspec.structs.asdict(result)
        del values["candidate"], values["job"]
        node.log(LOG).update(values, key=result.job)
        self._unflushed += 1
        # The client would sooner drop events than wait, but here waiting is the lesser harm, unless it is in vain.
        if self._unflushed >= _FLUSH_EVERY and self._keeping_up:
            self._unflushed = 0
            self._keeping_up = all(node.flush(_FLUSH_TIMEOUT_S) for node in self._nodes.values())

    def publish_totals(self) -> None:
        for candidate, node in self._nodes.items():
            node.log(LOG).update(self._totals(candidate))

    def close(self) -> bool:
        """Return whether everything was delivered."""
        self.publish_totals()
        closed = [node.close(_FLUSH_TIMEOUT_S) for node in self._nodes.values()]
        stats = [node.stats() for node in self._nodes.values()]
        return all(closed) and not any(one.dropped_events or one.bad_values for one in stats)

    def _totals(self, candidate: str) -> dict[str, int]:
        seen = self._statuses[candidate]
        failed = seen.total() - seen["ok"]
        return {"jobs_done": seen.total(), "jobs_failed": failed, "crashes": seen["crash"], "timeouts": seen["timeout"]}
