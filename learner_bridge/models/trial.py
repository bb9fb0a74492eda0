"""Tries other plans for each job, and accepts the one that does clearly less work, in less time, for the same rows.

Counted work decides which plans are worth timing, and their order. It is the same however busy the machine is, so
noise in the timing can change an accept list only where the count and the clock disagree.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

import psycopg
from msgspec.structs import replace

from learner_bridge.errors import LearnerError
from learner_bridge.feedback.registry import OWN_HINTS, Accepted, Feedback, Switches, operators_of
from learner_bridge.models.join_sizes import learned_sizes
from learner_bridge.models.trial_runs import Run, Runner, TooSlow
from learner_bridge.plans.hints import JOIN_METHODS, Steering, has_hints, with_hints
from learner_bridge.plans.telemetry import read_plan
from learner_bridge.plans.templates import template_of
from learner_bridge.plans.work import Work
from learner_bridge.postgres import Connection, explain, planned, reason

NO_OTHER_PLAN, NO_GAIN, UNEQUAL = "no other plan", "no clear gain", "other results"

# What a plan may take, as a share of what the engine's own takes.
MOST_WORK, MOST_CPU_TIME, MOST_ELAPSED_TIME = 0.85, 0.9, 0.75
# The least spread that is assumed of the logarithm of one run's share. A few runs can agree by chance.
_CPU_NOISE, _ELAPSED_NOISE = 0.15, 0.5
_STANDARD_ERRORS = 3  # from the bound, after which more runs would not change the verdict
_PATIENCE = 1.5  # a plan is stopped at this many times the engine's own time
_BEHIND_THE_BEST = 4  # or at this many times that of the best so far


@dataclass(frozen=True)
class Trial:
    tried: Feedback
    outcomes: dict[str, Accepted | str]  # by job: its accept list, or why it has none

    def applied_to(self, feedback: Feedback) -> Feedback:
        """Replace the lists of the jobs that were tried. Every model stays: a true size can lead to a worse plan."""
        passed = {job: outcome for job, outcome in self.outcomes.items() if isinstance(outcome, Accepted)}
        if any(feedback.models.get(key) != self.tried.models[key] for it in passed.values() for key in it.models):
            raise LearnerError("the models were changed during the trial; run it again")
        others = {job: accepted for job, accepted in feedback.accepted.items() if job not in self.outcomes}
        return replace(feedback, accepted=others | passed)


@dataclass(frozen=True)
class Rules:
    max_slowdown: float | None = None  # in place of the demand for a gain
    repeats: int = 20

    def __post_init__(self) -> None:
        if not 0 <= (self.max_slowdown or 0) < math.inf:
            raise LearnerError("the slowdown must be finite and at least 0")

    def most(self, by_default: float) -> float:
        return by_default if self.max_slowdown is None else 1 + self.max_slowdown


def try_jobs(
    runner: Runner, feedback: Feedback, jobs: Mapping[str, Sequence[str]], rules: Rules
) -> Iterator[tuple[str, Accepted | str]]:
    """Give each job's outcome. A job has one or more samples: the same query, with different parameters."""
    for job, samples in jobs.items():  # first, since a trial can take hours
        _check(runner, job, samples)
    # A job may be tried while it is switched off, but a disabled model would stop all of its hints.
    feedback = replace(feedback, disabled=Switches(models=feedback.disabled.models))
    for job, samples in jobs.items():
        try:
            with runner.snapshot():
                outcome = OWN_HINTS if any(map(has_hints, samples)) else _Job(runner, samples, rules).outcome(feedback)
        except (psycopg.Error, LearnerError) as error:
            if runner.connection.closed:
                raise
            outcome = f"it failed: {reason(error)}"
        yield job, outcome


def run_trial(connection: Connection, feedback: Feedback, jobs: Mapping[str, Sequence[str]]) -> Trial:
    return Trial(feedback, dict(try_jobs(Runner(connection), feedback, jobs, Rules())))


def _check(runner: Runner, job: str, samples: Sequence[str]) -> None:
    if len(set(map(template_of, samples))) > 1:
        raise LearnerError(f"the samples of the job {job} differ in more than their parameters")
    try:
        with runner.snapshot():
            for sql in samples:
                explain(runner.connection, sql)
    except (psycopg.Error, LearnerError) as error:
        raise LearnerError(f"the job {job} cannot be planned: {reason(error)}") from None


class _Job:
    def __init__(self, runner: Runner, samples: Sequence[str], rules: Rules) -> None:
        self._runner, self._samples, self._rules = runner, samples, rules
        self._patience = _PATIENCE * rules.most(1)

    def outcome(self, feedback: Feedback) -> Accepted | str:
        if not (candidates := self._candidates(feedback)):
            return NO_OTHER_PLAN
        for steering in self._doing_less_work(candidates):
            with contextlib.suppress(TooSlow):
                # Rows that depend on the plan, as under a LIMIT with ties, would do so under any other plan too.
                if outcome := self._timed(steering):
                    return outcome
        return NO_GAIN

    def _candidates(self, feedback: Feedback) -> list[Steering]:
        """Return the learned sizes, each join method off, and both. Of those that give the same plans, the first."""
        sizes = learned_sizes(self._runner.connection, feedback, self._samples)
        ways = [Steering(), Steering(sizes)]
        ways += [Steering(given, (method,)) for given in ((), sizes) for method in JOIN_METHODS]
        distinct: dict[str, Steering] = {}
        for steering in dict.fromkeys(ways):
            distinct.setdefault(repr([self._shape(with_hints(sql, steering)) for sql in self._samples]), steering)
        return list(distinct.values())[1:]

    def _shape(self, sql: str) -> list[tuple[str, str | None, int]]:
        root = read_plan(explain(self._runner.connection, sql)).root
        return [(operator.name, operator.alias, len(operator.inputs)) for operator in root.walk()]

    def _doing_less_work(self, candidates: Sequence[Steering]) -> list[Steering]:
        """Return those that gain on every sample, least work first."""
        totals = dict.fromkeys(candidates, 0.0)
        for sql in self._samples:
            if not totals:
                break
            plain = self._runner.count(sql)
            limit_s = self._patience * plain.seconds
            for steering in list(totals):
                if run := self._gaining(with_hints(sql, steering), plain.result, limit_s):
                    totals[steering] += run.result.total
                    limit_s = min(limit_s, _BEHIND_THE_BEST * run.seconds)
                else:
                    del totals[steering]
        return sorted(totals, key=totals.__getitem__)

    def _gaining(self, sql: str, plain: Work, limit_s: float) -> Run[Work] | None:
        try:
            run = self._runner.count(sql, limit_s)
        except (TooSlow, psycopg.DataError):  # another order of conditions can divide by zero
            return None
        # A plan that does less work may yet take longer, if it has fewer parallel workers.
        gains = run.result.total <= self._rules.most(MOST_WORK) * plain.total
        return run if gains and run.result.longest <= self._rules.most(1) * plain.longest else None

    def _timed(self, steering: Steering) -> Accepted | str | None:
        """Run each sample without and with hints by turns, so that both meet the same load. None means no gain."""
        is_cpu = self._runner.stopwatch.is_cpu
        bound = math.log(self._rules.most(MOST_CPU_TIME if is_cpu else MOST_ELAPSED_TIME))
        plain_s, hinted_s, logs = [], [], []
        last_s: dict[str, float] = {}  # of each sample without hints
        for turn in range(self._rules.repeats):
            for sql in self._samples:
                if turn % 2:  # the second of a pair finds the pages that the first has read
                    hinted = self._hinted(sql, steering, last_s[sql])
                    plain = self._runner.answer(sql)
                else:
                    plain = self._runner.answer(sql)
                    hinted = self._hinted(sql, steering, plain.seconds)
                last_s[sql] = plain.seconds
                if hinted.result != plain.result:
                    return UNEQUAL
                plain_s.append(plain.seconds)
                hinted_s.append(hinted.seconds)
                logs.append(math.log(hinted.seconds / plain.seconds))
            spread = max(pstdev(logs), _CPU_NOISE if is_cpu else _ELAPSED_NOISE)
            if abs(fmean(logs) - bound) > _STANDARD_ERRORS * spread / math.sqrt(len(logs)):
                break
        if fmean(logs) > bound:
            return None
        first = self._samples[0]
        plan = operators_of(planned(self._runner.connection, with_hints(first, steering)))
        models = frozenset(hint.signature for hint in steering.sizes)
        return Accepted(models, plan, template_of(first), steering, fmean(plain_s), fmean(hinted_s))

    def _hinted(self, sql: str, steering: Steering, plain_s: float) -> Run[bytes]:
        return self._runner.answer(with_hints(sql, steering), 2 * self._patience * plain_s)
