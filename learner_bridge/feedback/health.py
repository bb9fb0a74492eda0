"""Reports one optimizer instance's models into the log `learner`, with a key for each model's signature."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Sequence

import retrolog
from learner_bridge.feedback.registry import Feedback, q_error
from learner_bridge.plans.hints import Hint
from learner_bridge.plans.telemetry import Row, floored

LOG = "learner"
COVERAGE_QUERIES = 50

_MEASURED = ("estimated", "actual", "predicted", "q_error")


class HealthReporter:
    """Not safe under threads."""

    def __init__(self, node: retrolog.Node) -> None:
        self._log = node.log(LOG)
        self._feedback = Feedback(revision=-1)
        self._last_use: dict[str, tuple[str, str]] = {}  # the job and account, by signature
        self._recent: deque[tuple[int, int]] = deque(maxlen=COVERAGE_QUERIES)  # operators covered, and in all
        self._peak = 0.0
        self.retire()  # what an earlier run of this node wrote would otherwise stand

    def retire(self) -> None:
        """Say that this instance uses no model. A write without a key counts for every key."""
        self._log.update(enabled=False, coverage=None, coverage_peak=None, revision=None)

    def adopt(self, feedback: Feedback) -> None:
        """Log what a new revision changes at once, without waiting for each model's next use."""
        old, self._feedback = self._feedback, feedback
        if feedback is old:
            return
        self._log.set("revision", feedback.revision)
        for signature, use in list(self._last_use.items()):
            model, enabled = feedback.models.get(signature), feedback.disabled.allow(signature, *use)
            if model is None:
                del self._last_use[signature]
                self._log.update(dict.fromkeys((*_MEASURED, "model_version")), key=signature, enabled=False)
            elif model.version != old.models[signature].version:
                self._log.update(dict.fromkeys(_MEASURED), key=signature, model_version=model.version, enabled=enabled)
            elif enabled != old.disabled.allow(signature, *use):
                self._log.set("enabled", enabled, key=signature)

    def hinted(self, hints: Iterable[Hint], job: str, account: str) -> None:
        for hint in hints:
            self._used(hint.signature, job, account, enabled=True, hinted=hint.rows)

    def observed(self, rows: Sequence[Row], hinted_joins: Collection[frozenset[str]]) -> None:
        """Log how the models did on one query. A disabled model is scored too, which shows when it is right again."""
        sized = [row for row in rows if row.can_predict("rows") or frozenset(row.join_aliases) in hinted_joins]
        feedback = self._feedback
        scores = [score for row in sized if (score := (feedback.score_hint if row.steered else feedback.score)(row))]
        for score in scores:
            row = score.row
            # A count that was cut short says nothing of the model, so the last that did stands.
            if row.actual_rows is not None and not row.cut_short:
                error = q_error(score.predicted, floored(row.actual_rows, "rows"))
                estimated = None if row.steered else row.estimated_rows
                measured = zip(_MEASURED, (estimated, row.actual_rows, score.predicted, error), strict=True)
                self._used(score.signature, row.job, row.account, enabled=score.enabled, **dict(measured))
        if sized:
            self._recent.append((sum(score.enabled for score in scores), len(sized)))
            coverage = sum(covered for covered, _ in self._recent) / sum(total for _, total in self._recent)
            if len(self._recent) == COVERAGE_QUERIES:
                self._peak = max(self._peak, coverage)
            self._log.update(coverage=coverage, coverage_peak=self._peak)

    def _used(self, signature: str, job: str, account: str, **values: float | None) -> None:
        self._last_use[signature] = job, account
        version = self._feedback.models[signature].version
        self._log.update(values, key=signature, model_version=version, job=job, account=account)
