"""The bridge inside a program that runs queries."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import retrolog
from learner_bridge.errors import LearnerError
from learner_bridge.feedback.feedback_file import FeedbackCache
from learner_bridge.feedback.health import HealthReporter
from learner_bridge.feedback.registry import Feedback
from learner_bridge.plans.hints import has_hints, tags, with_hints, with_tags
from learner_bridge.plans.telemetry import Row, flatten, read_plan

if TYPE_CHECKING:
    from learner_bridge.postgres import Connection

_NO_MODELS = Feedback()
_logger = logging.getLogger("learner_bridge")


class Advisor:
    """Scores models in process for one optimizer instance, and logs their health as `node`. Safe under threads.

    A change to the feedback file applies from the next call. While the file cannot be read, no model is used.
    """

    def __init__(self, feedback: str | os.PathLike[str], node: retrolog.Node) -> None:
        self._file = FeedbackCache(Path(feedback))
        self._health = HealthReporter(node)
        self._lock = threading.Lock()
        self._problem = ""
        self._refresh()

    def __enter__(self) -> Advisor:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._health.retire()

    def steer(self, connection: Connection, sql: str, *, job: str = "", account: str = "") -> str:
        """Return `sql` with its tags and the learned hints, if they lead to the plan that passed the job's trial."""
        import psycopg

        from learner_bridge.postgres import planned, reason

        if has_hints(sql):  # its author knows better, and pg_hint_plan reads only one comment
            return sql
        sql = with_tags(sql, job, account)
        with self._lock:
            feedback = self._refresh()
        if tags(sql).get("job") not in feedback.accepted:
            return sql
        try:
            with connection.transaction():  # so that a statement with no plan, such as SET, aborts nothing
                rows = planned(connection, sql)
                hints = feedback.hints(rows)
                if not hints or not feedback.has_passed(planned(connection, with_hints(sql, hints))):
                    return sql
        except (LearnerError, psycopg.Error) as error:
            _logger.warning("a query gets no hints: %s", reason(error))
            return sql
        with self._lock:
            if self._refresh() is not feedback:  # a model may just have been disabled
                return sql
            self._health.hinted(hints, rows[0].job, rows[0].account)
        return with_hints(sql, hints)

    def observe(self, plan: object, sql: str = "") -> None:
        """Log how the models did on a query that ran: its decoded EXPLAIN ANALYZE with its text, or its profile."""
        self.report(flatten(read_plan(plan, sql)))

    def report(self, rows: Iterable[Row] = ()) -> None:
        """Log what has changed in the feedback file, and then one query's telemetry, if any."""
        with self._lock:
            self._refresh()
            self._health.observed(rows)

    def _refresh(self) -> Feedback:
        try:
            feedback, self._problem = self._file.current(), ""
        except LearnerError as error:
            if str(error) != self._problem:
                _logger.warning("no model is in use: %s", error)
            feedback, self._problem = _NO_MODELS, str(error)
        self._health.adopt(feedback)
        return feedback
