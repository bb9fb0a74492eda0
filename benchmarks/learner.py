"""The learner against PostgreSQL's optimizer, on parameters that played no part in training or in the trial."""

from __future__ import annotations

import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import retrolog
from benchmarks import learner_tpcds
from benchmarks.figures import Figure
from learner_bridge import Advisor
from learner_bridge.demo.engines import PostgreSQL, in_postgres
from learner_bridge.demo.experiment import HELD_OUT_DAYS, Accuracy, Experiment, Runtimes
from learner_bridge.demo.shop import Job, Shop
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.registry import Feedback
from learner_bridge.feedback.service import models_for
from learner_bridge.models.training import Training
from learner_bridge.models.trial import run_trial
from learner_bridge.plans.telemetry import flatten, read_plan
from learner_bridge.postgres import Connection, connected, explain
from tests.support.hint_plan import hinting_postgres

SEEDS = (4, 5, 6)  # not those that were looked at while the learner was designed
ORDERS_A_DAY = 5000
MODELS = 100_000
TPCDS_SEED = "held out"  # likewise
TRIAL_SAMPLES, HELD_OUT_SAMPLES = 2, 2
LEAST_S, MOST_ROUNDS = 1.0, 10  # a short job that is steered runs again, since one run of it is mostly noise


def run() -> list[Figure]:
    with hinting_postgres() as server:
        with connected(server.new_database()) as connection, tempfile.TemporaryDirectory() as folder:
            figures = _tpcds(connection, learner_tpcds.load(connection), Path(folder))
        for seed in SEEDS:
            with in_postgres(server.url()) as engine, tempfile.TemporaryDirectory() as folder:
                days = Experiment(engine, Shop(seed, ORDERS_A_DAY))
                trained = days.learn()
                figures += _shop(f"shop, seed {seed}", engine, days, trained, Path(folder))
                if seed == SEEDS[-1]:
                    figures += _look_up(engine, days, trained, Path(folder) / "large.json")
    return figures


def _tpcds(connection: Connection, queries: dict[str, str], folder: Path) -> list[Figure]:
    """No model is trained, which would take ten runs of each query: the trial has only its exploring."""
    tried, held_out = {}, {}
    for name, sql in queries.items():
        forms = learner_tpcds.variants(sql, f"{TPCDS_SEED} {name}", TRIAL_SAMPLES + HELD_OUT_SAMPLES)
        # A query with no parameter to vary is not tried, and so counts with its plain time.
        if len(forms) > TRIAL_SAMPLES:
            tried[name] = forms[:TRIAL_SAMPLES]
        held_out[name] = [Job(name, "", form) for form in forms[len(tried.get(name, ())) :]]
    started, path = time.perf_counter(), folder / "feedback.json"
    _, feedback = feedback_file.update(path, run_trial(connection, Feedback(), tried).applied_to, create=True)
    trial_s = time.perf_counter() - started
    with retrolog.connect(str(folder / "store"), "postgresql") as node, Advisor(path, node) as advisor:
        race = Runtimes(connection, advisor)
        for name, jobs in held_out.items():
            rounds = 0
            while not rounds or (name in race.hinted and race.plain[name] < LEAST_S and rounds < MOST_ROUNDS):
                rounds += 1
                for job in jobs:
                    race.run(job)
            for way in race.plain, race.steered:
                way[name] /= rounds * len(jobs)
    return [
        Figure(f"TPC-DS: CPU time of the {len(queries)} queries, plain", sum(race.plain.values()), "s"),
        Figure("TPC-DS:   with the learner, steering included", race.ratio(queries), "x", at_most=0.4),
        Figure("TPC-DS:   the same without query 4", race.ratio(queries.keys() - {"q4"}), "x", at_most=0.7),
        Figure("TPC-DS: queries not tried, for want of a parameter to vary", len(queries) - len(tried), ""),
        Figure("TPC-DS: elapsed time of the trial", trial_s, "s"),
        *_accepted("TPC-DS", race, feedback.accepted),
    ]


def _shop(name: str, engine: PostgreSQL, days: Experiment, trained: Training, folder: Path) -> list[Figure]:
    path = folder / "feedback.json"
    _, validated = feedback_file.update(path, trained.applied_to, create=True)
    _, feedback = feedback_file.update(path, run_trial(engine.connection, validated, days.samples()).applied_to)
    rows = []
    with retrolog.connect(str(folder / "store"), "postgresql") as node, Advisor(path, node) as advisor:
        race = Runtimes(engine.connection, advisor)
        for job in (job for _ in range(HELD_OUT_DAYS) for job in days.next_day()):
            rows += days.profile(job.tagged)
            race.run(job)
    accuracy = Accuracy.of(feedback, rows)
    by_engine, learned = accuracy.percentile(95)
    with_models = sum(bool(accepted.models) for accepted in feedback.accepted.values())
    return [
        Figure(f"{name}: p95 q-error of all operators, PostgreSQL", by_engine, ""),
        Figure(f"{name}:   with the models", learned, ""),
        Figure(f"{name}:   lower by", by_engine / learned, "x", at_least=10),
        Figure(f"{name}: operators with a model", 100 * accuracy.coverage, "%"),
        Figure(f"{name}: CPU time, plain", sum(race.plain.values()), "s"),
        Figure(f"{name}:   with the learner, steering included", race.ratio(race.plain), "x", at_most=0.92),
        *_accepted(name, race, feedback.accepted),
        Figure(f"{name}:   those whose hints include learned sizes", with_models, ""),
    ]


def _accepted(name: str, race: Runtimes, accepted: Iterable[str]) -> list[Figure]:
    if not race.stopwatch.is_cpu:
        sys.exit("this benchmark needs Linux, where a backend's CPU time can be read")
    ratios = {job: race.ratio([job]) for job in accepted}
    figures = [Figure(f"{name}: accepted jobs, of {len(race.plain)}", len(ratios), "", at_least=1)]
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        equal = 100 * (1 - len(race.unequal) / len(ratios))
        figures += [
            Figure(f"{name}:   the one that gained least, {worst}", ratios[worst], "x", at_most=1.15),
            Figure(f"{name}:   those that always gave the same rows", equal, "%", at_least=100),
        ]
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
    for plan in [explain(engine.connection, samples[0]) for samples in days.samples().values()] * 50:
        started = time.perf_counter()
        models_for(watched.current(), flatten(read_plan(plan)))
        times_ms.append(1000 * (time.perf_counter() - started))
    p95_ms = statistics.quantiles(times_ms, n=20)[-1]
    return [
        Figure(f"a query's look-up among {MODELS:,} models, p95", p95_ms, "ms", at_most=10),
        Figure("  loading their file, once for each revision", load_s, "s"),
    ]
