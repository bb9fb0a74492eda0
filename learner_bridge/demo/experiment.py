"""The shop's days on one engine: some to learn from, some to validate on, and later ones that no model has seen."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from learner_bridge.advisor import Advisor
from learner_bridge.demo.engines import Engine
from learner_bridge.demo.shop import Job, Shop, midnight
from learner_bridge.errors import LearnerError
from learner_bridge.feedback.registry import Feedback, q_error
from learner_bridge.models.training import Settings, Training, train
from learner_bridge.models.trial import as_bag
from learner_bridge.plans.hints import has_hints
from learner_bridge.plans.telemetry import Row, flatten, floored, read_plan
from learner_bridge.postgres import Connection, fetch

HISTORY_DAYS, TRAINING_DAYS, VALIDATION_DAYS, HELD_OUT_DAYS = 40, 8, 4, 3
RUNS_A_DAY = 6


class Experiment:
    def __init__(self, engine: Engine, shop: Shop) -> None:
        self._engine, self._shop = engine, shop
        self._day = HISTORY_DAYS - 1
        days = [shop.sales(day) for day in range(HISTORY_DAYS)]
        engine.load(shop.dimensions() | {name: pa.concat_tables(day[name] for day in days) for name in days[0]})

    def next_day(self, *, shifted: bool = False) -> list[Job]:
        """Load a day's sales, and return its jobs."""
        self._day += 1
        self._engine.load(self._shop.sales(self._day, shifted=shifted))
        return [job for run in range(RUNS_A_DAY) for job in self._shop.jobs(self._day, run)]

    def one_job_a_pipeline(self) -> dict[str, str]:
        return {job.name: job.sql for job in self._shop.jobs(self._day, 0)}

    def profile(self, sql: str) -> list[Row]:
        plan = read_plan(self._engine.profile(sql), sql)
        return flatten(plan, time=midnight(self._day), engine_version=self._engine.version)

    def learn(self) -> Training:
        first = self._day + 1
        days = range(TRAINING_DAYS + VALIDATION_DAYS)
        rows = [row for _ in days for job in self.next_day() for row in self.profile(job.tagged)]
        return train(rows, Settings(midnight(first), midnight(first + TRAINING_DAYS), midnight(self._day + 1)))


@dataclass(frozen=True)
class Accuracy:
    """Q-errors of the same operators, by the engine and with the models. Where no model applies, both are equal."""

    engine: Sequence[float]
    learned: Sequence[float]
    covered: Sequence[bool]

    @classmethod
    def of(cls, feedback: Feedback, rows: Iterable[Row]) -> Accuracy:
        engine, learned, covered = [], [], []
        for row in rows:
            if (actual := row.truth("rows")) is not None:
                score = feedback.score(row)
                engine.append(q_error(floored(row.estimated_rows or 0, "rows"), actual))
                learned.append(q_error(score.predicted, actual) if score and score.enabled else engine[-1])
                covered.append(bool(score and score.enabled))
        return cls(engine, learned, covered)

    @property
    def coverage(self) -> float:
        return sum(self.covered) / len(self.covered)

    def percentile(self, rank: float, *, only_covered: bool = False) -> tuple[float, float]:
        """Return the engine's and the models'."""
        pairs = np.array([self.engine, self.learned])[:, np.array(self.covered) | (not only_covered)]
        engine, learned = np.percentile(pairs, rank, axis=1) if pairs.size else (math.nan, math.nan)
        return float(engine), float(learned)


@dataclass
class Runtimes:
    """Seconds by pipeline. The time with feedback includes the extra EXPLAIN and the scoring."""

    plain: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    feedback: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    no_nested_loops: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    hinted: set[str] = field(default_factory=set)

    def run(self, connection: Connection, advisor: Advisor, job: Job, repeats: int) -> None:
        """Run a job in all three ways by turns, and add the best time of each."""
        ways = self.plain, self.feedback, self.no_nested_loops
        best_s, results = [math.inf] * len(ways), []
        for _ in range(repeats):
            for at, way in enumerate(ways):
                connection.execute(f"SET enable_nestloop = {way is not self.no_nested_loops}".encode())
                started, sql = time.perf_counter(), job.sql
                if way is self.feedback:
                    sql = advisor.steer(connection, sql, job=job.name, account=job.account)
                rows = fetch(connection, sql)
                best_s[at] = min(best_s[at], time.perf_counter() - started)
                results.append(as_bag(rows))
                self.hinted |= {job.name} if has_hints(sql) else set()
        connection.execute("RESET enable_nestloop")
        if any(result != results[0] for result in results):
            raise LearnerError(f"the job {job.name} gave other results under another plan")
        for way, seconds in zip(ways, best_s, strict=True):
            way[job.name] += seconds
