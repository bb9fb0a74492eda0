"""Fits a model for each signature on one window, and keeps those that pass validation on the next."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from statistics import fmean, median
from typing import Any, NamedTuple

from msgspec.structs import replace

from learner_bridge.errors import LearnerError
from learner_bridge.feedback.registry import Feedback, Lineage, Model, q_error
from learner_bridge.models.regression import fit
from learner_bridge.models.validation import Filters
from learner_bridge.plans.signatures import LEVELS, digest
from learner_bridge.plans.telemetry import TARGETS, Row, Target, floored

# Raise it with any change to signatures, features or fitting, so that the models from before can be purged.
CODE_VERSION = "1"
PASSED = "passed"

_PARTITIONS = 64
_CONNECT_S = 10


@dataclass(frozen=True)
class Settings:
    train_from: datetime
    validate_from: datetime
    until: datetime
    penalty: float = 0.1
    min_samples: int = 5  # in each window
    filters: Filters = field(default_factory=Filters)

    def __post_init__(self) -> None:
        if not self.train_from < self.validate_from < self.until:
            raise LearnerError("the training window must begin before the validation window, and that before its end")
        if not (0 < self.penalty < 1e300 and all(0 <= bound < 1e300 for bound in asdict(self.filters).values())):
            raise LearnerError("the penalty must be above 0, the filters at least 0, and all of them finite")
        if self.min_samples < 2:
            raise LearnerError("a model needs at least 2 samples in each window")


@dataclass(frozen=True)
class Training:
    version: str
    lineage: Lineage
    models: dict[str, Model]
    failed: frozenset[str]  # signatures with enough samples whose model a filter refused
    verdicts: Counter[tuple[Target, str]]

    def applied_to(self, feedback: Feedback) -> Feedback:
        """Replace the model of each signature that was judged. The same training again keeps what was accepted."""
        held = feedback.models
        new = {key: model for key, model in self.models.items() if key not in held or held[key].version != self.version}
        return feedback.without(self.failed).with_models(self.version, self.lineage, new)


class _Sample(NamedTuple):
    inputs: dict[str, float]
    truth: float
    baseline: float


@dataclass
class _Group:
    target: Target
    level: Any
    subplan: str
    earlier: list[_Sample] = field(default_factory=list)
    later: list[_Sample] = field(default_factory=list)


_Partition = dict[str, _Group]
_Judged = dict[str, Model | str]
_TOO_FEW = "too few samples"


def train(telemetry: Iterable[Row], settings: Settings, scheduler: str | None = None) -> Training:
    """Rows outside the two windows play no part. With `scheduler`, the partitions are fitted on that Dask cluster."""
    timed = [(row.time, row) for row in telemetry if row.time and settings.train_from <= row.time < settings.until]
    timed.sort(key=lambda pair: pair[0])
    earlier = [row for time, row in timed if time < settings.validate_from]
    later = [row for _, row in timed[len(earlier) :]]
    if not earlier or not later:
        raise LearnerError(f"there is no telemetry in the {'validation' if earlier else 'training'} window")
    engines = sorted({(row.engine, row.engine_version) for _, row in timed})
    if len(engines) > 1:
        raise LearnerError(f"the windows hold {' and '.join(map(' '.join, engines))}; choose one engine version")

    partitions = _partitions(earlier, later)
    parts = _on_dask(partitions, settings, scheduler) if scheduler else [_judge(it, settings) for it in partitions]
    judged = {signature: outcome for part in parts for signature, outcome in part.items()}
    verdicts = Counter(
        (group.target, outcome if isinstance(outcome := judged[signature], str) else PASSED)
        for partition in partitions
        for signature, group in partition.items()
    )
    parameters = {"penalty": settings.penalty, "min_samples": settings.min_samples, **asdict(settings.filters)}
    windows = settings.train_from, settings.validate_from, settings.until
    lineage = Lineage(*engines[0], CODE_VERSION, *windows, parameters)
    version = digest(lineage, sorted({row.query for _, row in timed}))
    models = {key: replace(model, version=version) for key, model in judged.items() if isinstance(model, Model)}
    failed = frozenset(key for key, outcome in judged.items() if isinstance(outcome, str) and outcome != _TOO_FEW)
    return Training(version, lineage, models, failed, verdicts)


def _partitions(earlier: Sequence[Row], later: Sequence[Row]) -> list[_Partition]:
    # A cost has no unit, so the engine is judged at the rate of exchange that suits it in the training window.
    rates = [time / row.estimated_cost for row in earlier if row.estimated_cost and (time := row.truth("seconds"))]
    seconds_per_cost = median(rates or [0])
    partitions: dict[int, _Partition] = defaultdict(dict)
    for rows in earlier, later:
        for row, target in ((row, target) for row in rows for target in TARGETS):
            if (truth := row.truth(target)) is None:
                continue
            baseline = (row.estimated_rows or 0) if target == "rows" else row.estimated_cost * seconds_per_cost
            for level, signature in zip(LEVELS, row.keys(target), strict=True):
                partition = partitions[int(signature, 16) % _PARTITIONS]
                if signature not in partition:
                    described = row.subplan if target == "rows" else f"{row.operator}: {row.subplan}"
                    partition[signature] = _Group(target, level, described)
                samples = partition[signature].earlier if rows is earlier else partition[signature].later
                samples.append(_Sample(row.inputs(target, level), truth, floored(baseline, target)))
    return list(partitions.values())


def _judge(partition: _Partition, settings: Settings) -> _Judged:
    return {signature: _model_or_objection(group, settings) for signature, group in partition.items()}


def _model_or_objection(group: _Group, settings: Settings) -> Model | str:
    if min(len(group.earlier), len(group.later)) < settings.min_samples:
        return _TOO_FEW
    fitted = fit([it.inputs for it in group.earlier], [it.truth for it in group.earlier], settings.penalty)
    model = Model(group.target, group.level, group.subplan, *fitted)
    errors = [q_error(model.predict(it.inputs), it.truth) - 1 for it in group.later]
    engine_errors = [q_error(it.baseline, it.truth) - 1 for it in group.later]
    objection = settings.filters.objection(engine_errors, errors)
    return objection or replace(model, engine_error=fmean(engine_errors), mean_error=fmean(errors))


def _on_dask(partitions: list[_Partition], settings: Settings, scheduler: str) -> list[_Judged]:
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker

    try:
        with Client(scheduler, timeout=_CONNECT_S, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=_CONNECT_S)
            return list(client.gather(client.map(_judge, partitions, settings=settings, pure=False)))
    except (OSError, ValueError, CancelledError, KilledWorker) as error:
        raise LearnerError(f"the Dask cluster could not train: {error or type(error).__name__}") from error
