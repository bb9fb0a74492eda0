"""`retroscope learner demo`. Every figure in what it says is measured as it runs."""

from __future__ import annotations

import contextlib
import shlex
import time
from pathlib import Path

from rich.text import Text

import retrolog
import retroscope
from learner_bridge import Advisor
from learner_bridge.cli.manage import trial_line
from learner_bridge.demo import experiment
from learner_bridge.demo.engines import Engine, PostgreSQL, in_duckdb, in_postgres
from learner_bridge.demo.experiment import Accuracy, Experiment, Runtimes
from learner_bridge.demo.shop import Shop
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.instance import Instance
from learner_bridge.feedback.registry import Feedback, Switches
from learner_bridge.models.training import PASSED
from learner_bridge.models.trial import run_trial
from learner_bridge.plans import telemetry
from retroscope.demo.folder import claim
from retroscope.output.terminal import Screen
from retroscope.output.text import about, count, percent, printable
from retroscope.rql.times import format_time
from retroscope.workers.rows import Row

DRIFT = (
    "SELECT MAX(q_error[n] FOR n IN NODES IF enabled[n]) AS worst_q_error FROM learner PER KEY WHEN worst_q_error > 2"
    " AT LIVE NODES"
)

_FEEDBACK = "demo-feedback.json"
_SHOP = Shop(seed=0, orders_a_day=2000)
_SHIFTED_DAYS = 6  # until the longest report sees nothing else


def run_demo(store: str, dsn: str | None) -> None:
    with contextlib.ExitStack() as stack:
        # First, so that a server that will not do is refused at once.
        postgres = None if dsn is None else stack.enter_context(in_postgres(dsn))
        claim(store, "learner demo")
        demo = _Demo(store)
        demo.drift(stack.enter_context(in_duckdb()))
        if postgres:
            demo.close_the_loop(postgres)
    demo.suggest()


class _Demo:
    def __init__(self, store: str) -> None:
        self._store, self._path = store, Path(store) / _FEEDBACK
        self._screen = Screen()
        self._began = format_time(time.time_ns())  # the store may hold an earlier demo
        feedback_file.update(self._path, lambda _: Feedback(), create=True)

    def drift(self, engine: Engine) -> None:
        say = self._screen.say
        days, feedback = self._learn("DuckDB", engine)
        with retrolog.connect(self._store, "duckdb") as node, contextlib.closing(Instance(self._path, node)) as seen:

            def day(*, shifted: bool = False) -> list[list[telemetry.Row]]:
                plans = [days.plan(job.tagged) for job in days.next_day(shifted=shifted)]
                for plan in plans:
                    seen.observed(plan)
                return list(map(telemetry.flatten, plans))

            held_out = [row for _ in range(experiment.HELD_OUT_DAYS) for rows in day() for row in rows]
            self._show(Accuracy.of(feedback, held_out))

            self._heading("Watching for drift")
            self._screen.print(Text(f"{DRIFT} EPISODES", "cyan"))
            say(f"So far this finds {count(len(self._episodes(node)), 'episode')}.")
            say("Now the data shifts: any warehouse serves any region, and any channel takes any kind of payment.")
            for _ in range(_SHIFTED_DAYS):
                day(shifted=True)
            episodes = self._episodes(node)
            drifting = {episode["key"] for episode in episodes}
            say(f"After {_SHIFTED_DAYS} days the monitor has caught {count(len(drifting), 'model')}:")
            for key in sorted(drifting):
                worst = max(episode["worst_q_error_max"] for episode in episodes if episode["key"] == key)
                subplan = feedback.models[key].subplan.partition(" WHERE ")[0]
                self._screen.print(f"  {key}  q-error up to {worst:.1f}  {subplan}")

            self._heading("Disabling them")
            off = Switches(models=frozenset(drifting))
            _, feedback = feedback_file.update(self._path, lambda held: held.switched(off, on=False))
            after = Accuracy.of(feedback, [row for rows in day(shifted=True) for row in rows])
            say(
                f"Open episodes: {_open(episodes)} before, {_open(self._episodes(node))} a day later. "
                f"The other models stay in use, and cover {after.coverage:.0%} of the operators."
            )

    def close_the_loop(self, engine: PostgreSQL) -> None:
        days, validated = self._learn("PostgreSQL", engine)
        self._heading("Trying the learned join sizes as hints, and each join method off")
        trial = run_trial(engine.connection, validated, days.samples())
        feedback_file.update(self._path, trial.applied_to)
        for name, outcome in trial.outcomes.items():
            self._screen.print(f"  {trial_line(name, outcome)}")
        held_out = []
        with retrolog.connect(self._store, "postgresql") as node, Advisor(self._path, node) as advisor:
            race = Runtimes(engine.connection, advisor)
            for job in (job for _ in range(experiment.HELD_OUT_DAYS) for job in days.next_day()):
                held_out += days.profile(job.tagged)
                race.run(job)
        self._show(Accuracy.of(validated, held_out))
        plain, steered = (about(round(sum(way.values()) * 1e9), 3) for way in (race.plain, race.steered))
        results = f"{count(len(race.unequal), 'pipeline')} with other" if race.unequal else "all with equal"
        self._screen.say(
            f"In {race.stopwatch.measures}, those days' jobs took {plain} without the learner and {steered} with it, "
            f"{results} results. {count(len(race.hinted), 'pipeline')} ran with hints."
        )

    def suggest(self) -> None:
        self._heading("The store and the models are yours to explore")
        store, path = (printable(shlex.quote(str(name))) for name in (self._store, self._path))
        for command in f"query --store {store} \\\n  '{DRIFT} EPISODES'", f"learner models --feedback {path}":
            self._screen.print(Text(f"retroscope {command}", "cyan"), soft_wrap=True)

    def _learn(self, name: str, engine: Engine) -> tuple[Experiment, Feedback]:
        self._heading(f"Learning from {name} {printable(engine.version)}")
        self._screen.say(
            f"A shop runs {experiment.RUNS_A_DAY} jobs of each of its reports a day, on growing tables with correlated "
            f"columns. Models learn from {experiment.TRAINING_DAYS} days, and are validated on the next "
            f"{experiment.VALIDATION_DAYS}."
        )
        days = Experiment(engine, _SHOP)
        trained = days.learn()
        verdicts = {verdict: number for (target, verdict), number in trained.verdicts.items() if target == "rows"}
        self._screen.say(f"Of {count(sum(verdicts.values()), 'signature')}, {verdicts.pop(PASSED, 0)} get a model:")
        for verdict, number in sorted(verdicts.items(), key=lambda pair: -pair[1]):
            self._screen.print(f"  {number:>3} do not: {verdict}")
        return days, feedback_file.update(self._path, trained.applied_to)[1]

    def _show(self, accuracy: Accuracy) -> None:
        self._heading(f"Q-error on {experiment.HELD_OUT_DAYS} later days that no model has seen")
        self._screen.print(f"  {'':<42}{'engine':>8}{'models':>8}")
        for label, rank, only_covered in (
            ("all operators, median", 50, False),
            ("all operators, 95th percentile", 95, False),
            ("those with a model, 95th percentile", 95, True),
        ):
            engine, learned = accuracy.percentile(rank, only_covered=only_covered)
            self._screen.print(f"  {label:<42}{engine:>8,.2f}{learned:>8,.2f}")
        covered, operators = sum(accuracy.covered), len(accuracy.covered)
        self._screen.say(
            f"Coverage: {percent(covered, operators)} of {operators:,} operators have a validated model. The rest keep "
            "the engine's estimate."
        )

    def _episodes(self, node: retrolog.Node) -> list[Row]:
        node.flush(timeout_s=60)
        during = f'ON TIME "{self._began}" TO "{format_time(time.time_ns())}"'
        result = retroscope.open(self._store).query(f"{DRIFT} {during} EPISODES")
        for warning in result.warnings:
            self._screen.say(f"warning: {printable(warning)}")
        return result.rows()

    def _heading(self, text: str) -> None:
        self._screen.print(Text(f"\n{text}", "bold"))


def _open(episodes: list[Row]) -> int:
    return sum(episode["end"] is None for episode in episodes)
