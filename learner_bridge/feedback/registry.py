"""The models that an optimizer is given, where they came from, and which are switched off. No I/O."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from learner_bridge.plans.hints import Hint, Steering, can_name
from learner_bridge.plans.signatures import digest
from learner_bridge.plans.telemetry import Row, Target, floored

FORMATS = (1, 2)  # in 2, an accept list may hold its hints
# Why a query is not steered.
NOT_ACCEPTED, SWITCHED_OFF, OTHER_PLAN, OWN_HINTS = "no accept list", "switched off", "another plan", "hints of its own"

_MOST_LOG = math.log(1e18)
_CACHES = ("Materialize", "Memoize")
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Lineage(msgspec.Struct, frozen=True):
    engine: str
    engine_version: str
    code_version: str
    train_from: _Time
    validate_from: _Time
    until: _Time
    parameters: dict[str, float]


class Model(msgspec.Struct, frozen=True):
    target: Target
    level: Literal["exact", "shape", "inputs", "operator"]
    subplan: str
    intercept: float
    weights: dict[str, float]
    version: str = ""  # names its lineage
    engine_error: float = 0
    mean_error: float = 0

    def predict(self, features: Mapping[str, float]) -> float:
        total = self.intercept + sum(weight * features.get(name, 0) for name, weight in self.weights.items())
        return floored(math.exp(total if total < _MOST_LOG else _MOST_LOG), self.target)


class Accepted(msgspec.Struct, frozen=True, omit_defaults=True):
    """What passed one job's trial. A list that has only `models` and `plan` takes its hints from those models."""

    models: frozenset[str]
    plan: str  # that the hints led to
    template: str = ""  # of the query that was tried
    steering: Steering = Steering()
    plain_seconds: float | None = None
    hinted_seconds: float | None = None

    def is_plan(self, rows: Sequence[Row]) -> bool:
        """Whether this is the plan that passed. A job may have other queries, which the hints could do harm to."""
        return self.plan == (operators_of(rows) if self.steering else joins_of(rows))


class Switches(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    everything: bool = False
    models: frozenset[str] = frozenset()
    jobs: frozenset[str] = frozenset()
    accounts: frozenset[str] = frozenset()

    def allow(self, signature: str, job: str, account: str) -> bool:
        return not (self.everything or signature in self.models or job in self.jobs or account in self.accounts)


@dataclass(frozen=True)
class Score:
    row: Row
    signature: str
    model: Model
    predicted: float
    enabled: bool


class Feedback(msgspec.Struct, frozen=True):
    format: int = FORMATS[0]
    revision: int = 0
    disabled: Switches = Switches()
    accepted: dict[str, Accepted] = {}  # by job
    lineages: dict[str, Lineage] = {}
    models: dict[str, Model] = {}

    def score(self, row: Row, target: Target = "rows") -> Score | None:
        """Ask the strictest model that there is. With none, or with that one disabled, the engine's estimate stands.

        A disabled model does not give way to a more general one: that learned from the same rows, and is as suspect.
        """
        if not row.can_predict(target) or not (signature := self._strictest(row, target)):
            return None
        model, enabled = self.models[signature], self.disabled.allow(signature, row.job, row.account)
        return Score(row, signature, model, model.predict(row.features), enabled)

    def score_hint(self, row: Row) -> Score | None:
        """Score a join whose size was hinted. The plan shows the hint in place of the estimate that a model needs.

        One hint serves all parameters, so any size in the span of the trial's samples counts as predicted.
        """
        if not (signature := self._strictest(row, "rows")):
            return None
        enabled, predicted = self.disabled.allow(signature, row.job, row.account), row.estimated_rows or 0
        for hint in self.accepted[row.job].steering.sizes if row.job in self.accepted else ():
            if hint.aliases == row.join_aliases and hint.span and row.actual_rows is not None:
                predicted = min(max(row.actual_rows, hint.span[0]), hint.span[1])
        return Score(row, signature, self.models[signature], floored(predicted, "rows"), enabled)

    def _strictest(self, row: Row, target: Target) -> str | None:
        return next((signature for signature in row.keys(target) if signature in self.models), None)

    def sizes(self, rows: Iterable[Row]) -> list[Hint]:
        """Return the learned sizes of a plan's joins."""
        scores = filter(None, (self.score(row) for row in rows if can_name(row.join_aliases)))
        return [Hint(it.signature, it.row.join_aliases, it.predicted) for it in scores if it.enabled]

    def objection(self, job: str, account: str) -> str | None:
        """Say why a job gets no hints. One disabled model stops them all, since the rest were not tried alone."""
        if job not in self.accepted:
            return NOT_ACCEPTED
        is_allowed = all(self.disabled.allow(model, job, account) for model in self.accepted[job].models or {""})
        return None if is_allowed else SWITCHED_OFF

    def steering(self, job: str, plain: Callable[[], Sequence[Row]]) -> Steering:
        """Return an accepted job's hints. `plain` gives its plan without hints, where that is needed."""
        accepted = self.accepted[job]
        return accepted.steering or Steering(tuple(it for it in self.sizes(plain()) if it.signature in accepted.models))

    def with_models(self, version: str, lineage: Lineage, models: Mapping[str, Model]) -> Feedback:
        if not models:
            return self
        rest = self.without(models)
        return replace(rest, lineages=rest.lineages | {version: lineage}, models={**rest.models, **models})

    def without(self, signatures: Iterable[str]) -> Feedback:
        """A job that loses a model needs a new trial. Switches stay, so that they outlast retraining."""
        gone = set(signatures)
        models = {signature: model for signature, model in self.models.items() if signature not in gone}
        versions = {model.version for model in models.values()}
        lineages = {version: lineage for version, lineage in self.lineages.items() if version in versions}
        accepted = {job: held for job, held in self.accepted.items() if held.models.isdisjoint(gone)}
        return replace(self, accepted=accepted, lineages=lineages, models=models)

    def purged(self, is_bad: Callable[[str, Lineage], bool]) -> Feedback:
        bad = {version for version, lineage in self.lineages.items() if is_bad(version, lineage)}
        return self.without(signature for signature, model in self.models.items() if model.version in bad)

    def switched(self, which: Switches, *, on: bool) -> Feedback:
        """Each switch is on its own: turning `everything` on again leaves off what was named."""
        old, merge = self.disabled, frozenset.difference if on else frozenset.union
        everything = not on if which.everything else old.everything
        named = merge(old.models, which.models), merge(old.jobs, which.jobs), merge(old.accounts, which.accounts)
        return replace(self, disabled=Switches(everything, *named))


def operators_of(rows: Iterable[Row]) -> str:
    """Name a plan by all of its operators and what each computes."""
    return digest([(row.operator, row.signatures[0]) for row in rows])


def joins_of(rows: Iterable[Row]) -> str:
    """Name a plan by its joins and their algorithms, which includes whether an inner side is kept for reuse."""
    return digest([(row.operator, row.signatures[0]) for row in rows if row.join_aliases or row.operator in _CACHES])


def q_error(predicted: float, actual: float) -> float:
    return max(predicted / actual, actual / predicted)
