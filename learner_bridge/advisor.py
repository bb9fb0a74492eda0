"""The bridge inside a program that runs queries."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING

import retrolog
from learner_bridge.feedback.instance import NO_FEEDBACK, Instance
from learner_bridge.feedback.registry import OTHER_PLAN, OWN_HINTS, Feedback
from learner_bridge.plans.hints import Steering, has_hints, with_hints, with_tags
from learner_bridge.plans.telemetry import job_and_account, read_plan
from learner_bridge.plans.templates import template_of

if TYPE_CHECKING:
    from learner_bridge.postgres import Connection, Parameters

MOST_TEMPLATES = 10_000
CHECK_LASTS_S = 600  # after which tables and parameters may lead to another plan

_logger = logging.getLogger("learner_bridge")


class Advisor:
    """Steers the queries of one optimizer instance, and logs its models and jobs as `node`. Safe under threads.

    A change to the feedback file applies from the next call. While the file cannot be read, no query is steered.
    """

    def __init__(self, feedback: str | os.PathLike[str], node: retrolog.Node) -> None:
        self._instance = Instance(Path(feedback), node)
        self._lock = threading.Lock()
        # What an EXPLAIN showed of each template that is not its trial's, and until when that holds. Oldest first.
        self._checks: OrderedDict[tuple[object, ...], tuple[Steering, float]] = OrderedDict()
        self._checked_under = NO_FEEDBACK

    def __enter__(self) -> Advisor:
        return self

    def __exit__(self, *_: object) -> None:
        self._instance.close()

    def steer(
        self, connection: Connection, sql: str, parameters: Parameters = None, *, job: str = "", account: str = ""
    ) -> str:
        """Return `sql` with its tags, and with the hints that passed its job's trial. Run it with `parameters`."""
        tagged = with_tags(sql, job, account)
        job, account = job_and_account(tagged)
        if has_hints(sql):  # its author knows better, and pg_hint_plan reads only one comment
            self._instance.not_steered(job, account, OWN_HINTS)
            return sql
        feedback = self._instance.refresh()
        why_not = "no feedback file" if feedback is NO_FEEDBACK else feedback.objection(job, account)
        outcome = why_not or self._steering(feedback, job, connection, tagged, parameters)
        if isinstance(outcome, str):
            self._instance.not_steered(job, account, outcome)
            return tagged
        return with_hints(tagged, outcome) if self._instance.steered(feedback, job, account, outcome) else tagged

    def observe(self, plan: object, sql: str = "") -> None:
        """Log how the models did on a query that ran: its decoded EXPLAIN ANALYZE with its text, or its profile."""
        self._instance.observed(read_plan(plan, sql))

    def ran(self, sql: str, seconds: float) -> None:
        """Log the time of a query that `steer` returned."""
        if 0 <= seconds < math.inf:
            self._instance.ran(*job_and_account(sql), sql, float(seconds))
        else:  # as when the clock was set back, which must not fail a query that has run
            _logger.warning("a query's time is not logged: its seconds must be finite and at least 0")

    def report(self) -> None:
        """Log what has changed in the feedback file."""
        self._instance.refresh()

    def _steering(
        self, feedback: Feedback, job: str, connection: Connection, sql: str, parameters: Parameters
    ) -> Steering | str:
        """Return an accepted job's hints, or why this query does not get them."""
        accepted, template = feedback.accepted[job], template_of(sql)
        if template == accepted.template:
            return accepted.steering
        from learner_bridge.postgres import aside, planned, reason

        try:
            key = job, template, connection.info.host, connection.info.port, connection.info.dbname
            if (steering := self._recalled(feedback, key)) is None:
                with aside(connection):
                    steering = feedback.steering(job, lambda: planned(connection, sql, parameters))
                    if steering and not accepted.is_plan(planned(connection, with_hints(sql, steering), parameters)):
                        steering = Steering()
                self._remember(feedback, key, steering)
        except Exception as error:  # even for bad parameters, which the caller meets when it runs the query
            _logger.warning("a query gets no hints: %s", reason(error))
            return "no plan"
        return steering or OTHER_PLAN

    def _recalled(self, feedback: Feedback, key: tuple[object, ...]) -> Steering | None:
        with self._lock:
            if feedback is not self._checked_under:
                self._checks.clear()
                self._checked_under = feedback
            steering, until = self._checks.get(key, (None, math.inf))
        return steering if time.monotonic() < until else None

    def _remember(self, feedback: Feedback, key: tuple[object, ...], steering: Steering) -> None:
        with self._lock:
            if feedback is self._checked_under:
                self._checks[key] = steering, time.monotonic() + CHECK_LASTS_S
                self._checks.move_to_end(key)
                if len(self._checks) > MOST_TEMPLATES:
                    self._checks.popitem(last=False)
