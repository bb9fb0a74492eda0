"""Reports one optimizer instance's jobs into the log `learner_jobs`, with a key for each job."""

from __future__ import annotations

from collections import OrderedDict, deque
from statistics import median_low

import retrolog
from learner_bridge.feedback.registry import Feedback

LOG = "learner_jobs"
RUNS_KEPT = 5
MOST_SERIES = 10_000


class JobReporter:
    """Not safe under threads."""

    def __init__(self, node: retrolog.Node) -> None:
        self._log = node.log(LOG)
        self._feedback = Feedback()
        # The last runs' seconds, by job, template and whether they had hints. The series used last comes last.
        self._series: OrderedDict[tuple[str, str, bool], deque[float]] = OrderedDict()
        self._steered: dict[str, str] = {}  # the last account of each job whose hints are in use
        self.retire()  # what an earlier run of this node wrote would otherwise stand

    def retire(self) -> None:
        """Say that this instance steers no job. A write without a key counts for every key."""
        self._log.update(steered=False, hints_in_use=False, hinted_seconds=None, plain_seconds=None)

    def adopt(self, feedback: Feedback) -> None:
        """Forget the times of hints that a new revision takes out of use."""
        old, self._feedback = self._feedback, feedback
        if feedback is old:
            return
        for job, account in list(self._steered.items()):
            if feedback.objection(job, account) or feedback.accepted[job] != old.accepted[job]:
                del self._steered[job]
                self._log.update(key=job, hints_in_use=False, hinted_seconds=None)
        for job, template, has_hints in list(self._series):
            if has_hints and job not in self._steered:
                del self._series[job, template, has_hints]

    def decided(self, job: str, account: str, why_not: str | None) -> None:
        if not job:
            return
        if why_not is None:
            self._steered[job] = account
        in_use = job in self._steered
        self._log.update(key=job, steered=why_not is None, why_not=why_not, account=account, hints_in_use=in_use)

    def ran(self, job: str, account: str, template: str, seconds: float, *, has_hints: bool) -> None:
        """Log the medians of a query's last runs. A job may have other queries, whose times must not be compared."""
        if not job or (has_hints and self._feedback.objection(job, account)):  # hints that are out of use by now
            return
        self._series.setdefault((job, template, has_hints), deque(maxlen=RUNS_KEPT)).append(seconds)
        self._series.move_to_end((job, template, has_hints))
        if len(self._series) > MOST_SERIES:
            self._series.popitem(last=False)
        plain, hinted = (self._series.get((job, template, way)) for way in (False, True))
        if has_hints:
            self._steered[job] = account
        elif job in self._steered and not hinted:
            return
        plain_s = median_low(plain) if plain else self._feedback.accepted[job].plain_seconds
        hinted_s = median_low(hinted) if hinted else None
        times = {"plain_seconds": plain_s, "plain_from_trial": not plain, "hinted_seconds": hinted_s}
        self._log.update(times, key=job, hints_in_use=bool(hinted))
