"""The shop's days on one engine: some to learn from, some to validate on, and later ones that no model has seen."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from learner_bridge.advisor import Advisor
from learner_bridge.demo.engines import Engine
from learner_bridge.demo.shop import Job, Shop, midnight
from learner_bridge.feedback.registry import Feedback, q_error
from learner_bridge.models.training import Settings, Training, train
from learner_bridge.models.trial_runs import digest_of_rows
from learner_bridge.plans.hints import has_hints
from learner_bridge.plans.plan import Plan
from learner_bridge.plans.telemetry import Row, flatten, floored, read_plan
from learner_bridge.postgres import Connection, fetch
from learner_bridge.stopwatch import Stopwatch

HISTORY_DAYS, TRAINING_DAYS, VALIDATION_DAYS, HELD_OUT_DAYS = 40, 8, 4, 3
RUNS_A_DAY, TRIAL_SAMPLES = 6, 3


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

    def samples(self) -> dict[str, list[str]]:
        """Some of today's queries of each pipeline."""
        jobs = [job for run in range(TRIAL_SAMPLES) for job in self._shop.jobs(self._day, run)]
        return {name: [job.sql for job in jobs if job.name == name] for name in (job.name for job in jobs)}

    def plan(self, sql: str) -> Plan:
        return read_plan(self._engine.profile(sql), sql)

    def profile(self, sql: str) -> list[Row]:
        return flatten(self.plan(sql), time=midnight(self._day), engine_version=self._engine.version)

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


class Runtimes:
    """The backend's seconds by job, without the learner and with it. The latter include any EXPLAIN of `steer`."""

    def __init__(self, connection: Connection, advisor: Advisor) -> None:
        self._connection, self._advisor = connection, advisor
        connection.execute("SET max_parallel_workers = 0")  # so that the backend does all of the work
        self.stopwatch = Stopwatch(connection)
        self.plain: dict[str, float] = defaultdict(float)
        self.steered: dict[str, float] = defaultdict(float)
        self._runs: Counter[str] = Counter()
        self.hinted: set[str] = set()
        self.unequal: set[str] = set()  # the jobs whose rows differed

    def run(self, job: Job) -> None:
        """Run a job both ways, first the one and next time the other, and add the times."""
        results = []
        for way in (self.plain, self.steered)[:: -1 if self._runs[job.name] % 2 else 1]:
            started_s, sql = self.stopwatch.now_s(), job.tagged
            if way is self.steered:
                sql = self._advisor.steer(self._connection, job.sql, job=job.name, account=job.account)
            rows = fetch(self._connection, sql)
            seconds = self.stopwatch.now_s() - started_s
            way[job.name] += seconds
            self._advisor.ran(sql, seconds)
            results.append(digest_of_rows(rows))
            if has_hints(sql):
                self.hinted.add(job.name)
        self._runs[job.name] += 1
        if results[0] != results[1]:
            self.unequal.add(job.name)

    def ratio(self, jobs: Collection[str]) -> float:
        return sum(self.steered[job] for job in jobs) / sum(self.plain[job] for job in jobs)
