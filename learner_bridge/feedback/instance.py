"""One optimizer instance: its view of the feedback file, and what it logs."""

from __future__ import annotations

import logging
import threading
from pathlib import Path

import retrolog
from learner_bridge.errors import LearnerError
from learner_bridge.feedback.feedback_file import FeedbackCache
from learner_bridge.feedback.health import HealthReporter
from learner_bridge.feedback.job_health import JobReporter
from learner_bridge.feedback.registry import Feedback
from learner_bridge.plans.hints import Steering, has_hints, has_own_hints, hinted_joins
from learner_bridge.plans.plan import Plan
from learner_bridge.plans.telemetry import flatten
from learner_bridge.plans.templates import template_of

NO_FEEDBACK = Feedback()

_logger = logging.getLogger("learner_bridge")


class Instance:
    """Safe under threads."""

    def __init__(self, feedback: Path, node: retrolog.Node) -> None:
        self.name = node.name
        self._file = FeedbackCache(feedback)
        self._models, self._jobs = HealthReporter(node), JobReporter(node)
        self._lock = threading.RLock()
        self.problem = ""  # why the file could not be read, the last time that it could not
        self._feedback = NO_FEEDBACK
        self.refresh()

    def close(self) -> None:
        with self._lock:
            self._models.retire()
            self._jobs.retire()

    def refresh(self) -> Feedback:
        """Log what has changed in the file, and return its contents. While it cannot be read, that is `NO_FEEDBACK`."""
        with self._lock:
            try:
                self._feedback = self._file.current()
            except LearnerError as error:
                if self._feedback is not NO_FEEDBACK or str(error) != self.problem:
                    _logger.warning("no model is in use: %s", error)
                self._feedback, self.problem = NO_FEEDBACK, str(error)
            self._models.adopt(self._feedback)
            self._jobs.adopt(self._feedback)
            return self._feedback

    def steered(self, feedback: Feedback, job: str, account: str, steering: Steering) -> bool:
        """Log a use of hints and return True, unless `feedback` is out of date: the job may just have been disabled."""
        with self._lock:
            is_current = self.refresh() is feedback
            self._jobs.decided(job, account, None if is_current else "the feedback changed")
            if is_current:
                self._models.hinted(steering.sizes, job, account)
            return is_current

    def not_steered(self, job: str, account: str, why_not: str) -> None:
        with self._lock:
            self._jobs.decided(job, account, why_not)

    def observed(self, plan: Plan, job: str = "", account: str = "") -> None:
        """Log how the models did on a query that ran, and its time."""
        rows = flatten(plan, job=job, account=account)
        with self._lock:
            self.refresh()
            self._models.observed(rows, hinted_joins(plan.sql) or ())
        if plan.seconds is not None:
            self.ran(rows[0].job, rows[0].account, plan.sql, plan.seconds)

    def ran(self, job: str, account: str, sql: str, seconds: float) -> None:
        if not has_own_hints(sql):  # with its author's hints, a query is neither plain nor steered
            template = template_of(sql)
            with self._lock:
                self.refresh()
                self._jobs.ran(job, account, template, seconds, has_hints=has_hints(sql))
