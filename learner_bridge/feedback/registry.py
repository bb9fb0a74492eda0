"""The models that an optimizer is given, where they came from, and which are switched off. No I/O."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from learner_bridge.plans.hints import Hint, can_name
from learner_bridge.plans.signatures import digest
from learner_bridge.plans.telemetry import Row, Target, floored

FORMAT = 1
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


class Accepted(msgspec.Struct, frozen=True):
    """What passed one job's trial: these models together, and the joins that their hints led to."""

    models: frozenset[str]
    plan: str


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
    format: int = FORMAT
    revision: int = 0
    disabled: Switches = Switches()
    accepted: dict[str, Accepted] = {}  # by job
    lineages: dict[str, Lineage] = {}
    models: dict[str, Model] = {}

    def score(self, row: Row, target: Target = "rows") -> Score | None:
        """Ask the strictest model that there is. With none, or with that one disabled, the engine's estimate stands.

        A disabled model does not give way to a more general one: that learned from the same rows, and is as suspect.
        """
        if row.can_predict(target):
            for signature in row.keys(target):
                if model := self.models.get(signature):
                    enabled = self.disabled.allow(signature, row.job, row.account)
                    return Score(row, signature, model, model.predict(row.features), enabled)
        return None

    def hints(self, rows: Iterable[Row], *, on_trial: bool = False) -> list[Hint]:
        """The learned sizes of a plan's joins. Only a trial uses models that are not on the job's accept list."""
        scores = filter(None, (self.score(row) for row in rows if can_name(row.join_aliases)))
        return [
            Hint(score.signature, score.row.join_aliases, score.predicted, score.row.estimated_rows or 0)
            for score in scores
            if on_trial or (score.enabled and self._is_listed(score))
        ]

    def _is_listed(self, score: Score) -> bool:
        return score.row.job in self.accepted and score.signature in self.accepted[score.row.job].models

    def has_passed(self, rows: Sequence[Row]) -> bool:
        """Whether a plan is the one that passed its job's trial. Other parameters can lead hints to a far worse one."""
        return rows[0].job in self.accepted and self.accepted[rows[0].job].plan == joins_of(rows)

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


def joins_of(rows: Iterable[Row]) -> str:
    """Name a plan by its joins and their algorithms, which includes whether an inner side is kept for reuse."""
    return digest([(row.operator, row.signatures[0]) for row in rows if row.join_aliases or row.operator in _CACHES])


def q_error(predicted: float, actual: float) -> float:
    return max(predicted / actual, actual / predicted)
