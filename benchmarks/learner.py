"""The learner against PostgreSQL's optimizer, on days that played no part in training, validation or the trial."""

from __future__ import annotations

import secrets
import statistics
import tempfile
import time
from pathlib import Path

import retrolog
from benchmarks.figures import Figure
from learner_bridge import Advisor
from learner_bridge.demo.engines import PostgreSQL, in_postgres
from learner_bridge.demo.experiment import HELD_OUT_DAYS, Accuracy, Experiment, Runtimes
from learner_bridge.demo.shop import Shop
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.registry import Feedback
from learner_bridge.feedback.service import models_for
from learner_bridge.models.training import Training
from learner_bridge.models.trial import run_trial
from learner_bridge.plans.telemetry import flatten, read_plan
from learner_bridge.postgres import explain
from tests.support.hint_plan import hinting_postgres

SEEDS = (4, 5, 6)  # not those that were looked at while the learner was designed
ORDERS_A_DAY = 5000
MODELS = 100_000


def run() -> list[Figure]:
    figures = []
    with hinting_postgres() as server:
        for seed in SEEDS:
            with in_postgres(server.url()) as engine, tempfile.TemporaryDirectory() as folder:
                days = Experiment(engine, Shop(seed, ORDERS_A_DAY))
                trained = days.learn()
                figures += _held_out(f"seed {seed}", engine, days, trained, Path(folder))
                if seed == SEEDS[-1]:
                    figures += _look_up(engine, days, trained, Path(folder) / "large.json")
    return figures


def _held_out(name: str, engine: PostgreSQL, days: Experiment, trained: Training, folder: Path) -> list[Figure]:
    path = folder / "feedback.json"
    _, validated = feedback_file.update(path, trained.applied_to, create=True)
    trial = run_trial(engine.connection, validated, days.one_job_a_pipeline())
    _, accepted = feedback_file.update(path, trial.applied_to)
    race, rows = Runtimes(), []
    with retrolog.connect(str(folder / "store"), "postgresql") as node, Advisor(path, node) as advisor:
        for job in (job for _ in range(HELD_OUT_DAYS) for job in days.next_day()):
            rows += days.profile(job.tagged)
            race.run(engine.connection, advisor, job, repeats=2)
    accuracy = Accuracy.of(validated, rows)
    by_engine, learned = accuracy.percentile(95)
    plain_s = sum(race.plain.values())
    ratios = [race.feedback[job] / race.plain[job] for job in accepted.accepted]
    figures = [
        Figure(f"{name}: p95 q-error of all operators, PostgreSQL", by_engine, ""),
        Figure(f"{name}:   with the validated models", learned, ""),
        Figure(f"{name}:   lower by", by_engine / learned, "x", at_least=10),
        Figure(f"{name}:   with only those that the trial kept", Accuracy.of(accepted, rows).percentile(95)[1], ""),
        Figure(f"{name}: operators with a validated model", 100 * accuracy.coverage, "%"),
        Figure(f"{name}:   their p95 q-error", accuracy.percentile(95, only_covered=True)[1], ""),
        Figure(f"{name}: total run time without feedback", plain_s, "s"),
        Figure(f"{name}:   with feedback, scoring included", sum(race.feedback.values()) / plain_s, "x"),
        Figure(f"{name}:   with enable_nestloop=off", sum(race.no_nested_loops.values()) / plain_s, "x"),
        Figure(f"{name}: accepted pipelines, of {len(race.plain)}", len(ratios), "", at_least=1),
    ]
    if ratios:
        figures.append(Figure(f"{name}:   run time of the one that gained least", max(ratios), "x", at_most=1.15))
    return figures


def _look_up(engine: PostgreSQL, days: Experiment, trained: Training, path: Path) -> list[Figure]:
    """From a decoded plan to all of its models and predictions, in a file padded with copies of real models."""
    real = list(trained.models.values())
    padding = {secrets.token_hex(8): real[at % len(real)] for at in range(MODELS - len(real))}
    large = Feedback().with_models(trained.version, trained.lineage, trained.models | padding)
    feedback_file.update(path, lambda _: large, create=True)
    started = time.perf_counter()
    watched = feedback_file.FeedbackCache(path)
    load_s = time.perf_counter() - started
    times_ms = []
    for plan in [explain(engine.connection, sql) for sql in days.one_job_a_pipeline().values()] * 50:
        started = time.perf_counter()
        models_for(watched.current(), flatten(read_plan(plan)))
        times_ms.append(1000 * (time.perf_counter() - started))
    p95_ms = statistics.quantiles(times_ms, n=20)[-1]
    return [
        Figure(f"a query's look-up among {MODELS:,} models, p95", p95_ms, "ms", at_most=10),
        Figure("  loading their file, once for each revision", load_s, "s"),
    ]
