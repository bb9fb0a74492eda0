"""Tries validated models on one job of each pipeline. Those that change a plan and do no harm are accepted."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import psycopg
from msgspec.structs import replace

from learner_bridge.errors import LearnerError
from learner_bridge.feedback.registry import Accepted, Feedback, joins_of
from learner_bridge.plans.hints import Hint, with_hints
from learner_bridge.plans.telemetry import Row, read_plan
from learner_bridge.postgres import Connection, explain, fetch, planned, reason

NO_CHANGE, SLOWER, UNEQUAL, KEPT = "changes no plan", "slower", "other results", "accepted"

_FLOAT_DIGITS = 9  # a sum of floats depends on the order of its rows


@dataclass(frozen=True)
class Timing:
    plain_s: float
    hinted_s: float
    verdict: str


@dataclass
class Trial:
    tried: Feedback
    verdicts: dict[str, str] = field(default_factory=dict)  # by signature
    timings: dict[str, Timing] = field(default_factory=dict)  # the last of each job that was timed
    outcomes: dict[str, Accepted | None] = field(default_factory=dict)  # by job

    def applied_to(self, feedback: Feedback) -> Feedback:
        """The lists of jobs that were not tried stay, unless one of their models did harm here."""
        if any(feedback.models.get(key) != self.tried.models[key] for key in self.verdicts):
            raise LearnerError("the models were changed during the trial; run it again")
        accepted = {job: held for job, held in {**feedback.accepted, **self.outcomes}.items() if held}
        in_use = {signature for held in accepted.values() for signature in held.models}
        dropped = [key for key, verdict in self.verdicts.items() if verdict in (SLOWER, UNEQUAL) or key not in in_use]
        return replace(feedback, accepted=accepted).without(dropped)


def run_trial(
    connection: Connection, feedback: Feedback, jobs: dict[str, str], *, max_slowdown: float = 0.15, repeats: int = 5
) -> Trial:
    """`jobs` maps names to queries, which run read-only. A model that none of them meets gets no verdict."""
    if not 0 <= max_slowdown < math.inf:
        raise LearnerError("the slowdown must be finite and at least 0")
    trial = Trial(feedback)
    plans = {job: _compile(connection, job, sql) for job, sql in jobs.items()}
    timed: dict[tuple[str, tuple[Hint, ...]], Timing] = {}
    # Dropping a model changes the hints of every job that shared it, so go round until all that are left hold up.
    while True:
        feedback = feedback.without(trial.verdicts)
        met = {score.signature for rows in plans.values() for row in rows if (score := feedback.score(row))}
        hints = {job: tuple(feedback.hints(rows, on_trial=True)) for job, rows in plans.items()}
        useful = {job: _changing_the_plan(connection, sql, hints[job]) for job, sql in jobs.items()}
        refused = dict.fromkeys(met.difference(*useful.values()), NO_CHANGE)
        for job in () if refused else filter(useful.get, jobs):
            if (job, hints[job]) not in timed:
                timed[job, hints[job]] = _time(connection, jobs[job], feedback, max_slowdown, repeats)
            timing = trial.timings[job] = timed[job, hints[job]]
            if timing.verdict != KEPT:
                refused |= dict.fromkeys(useful[job], timing.verdict)
        trial.verdicts |= refused or dict.fromkeys(met, KEPT)
        if not refused:
            trial.outcomes = {job: _accept(connection, jobs[job], hints[job]) if useful[job] else None for job in jobs}
            return trial


def _accept(connection: Connection, sql: str, hints: Sequence[Hint]) -> Accepted:
    return Accepted(frozenset(hint.signature for hint in hints), joins_of(planned(connection, with_hints(sql, hints))))


def _compile(connection: Connection, job: str, sql: str) -> list[Row]:
    try:
        return planned(connection, sql)
    except (psycopg.Error, LearnerError) as error:
        raise LearnerError(f"the job {job} cannot be planned: {reason(error)}") from None


def _changing_the_plan(connection: Connection, sql: str, hints: Sequence[Hint]) -> set[str]:
    """Return the models whose hint changes the plan, alone or as the last to be added."""

    def shape(given: Sequence[Hint]) -> list[tuple[str, str | None, int]]:
        root = read_plan(explain(connection, with_hints(sql, given))).root
        return [(operator.name, operator.alias, len(operator.inputs)) for operator in root.walk()]

    plain, full = shape(()), shape(hints)
    if plain == full:
        return set()
    needed = [it for it in hints if shape([it]) != plain or shape([other for other in hints if other != it]) != full]
    return {hint.signature for hint in needed or hints}  # any two of three may do what no one of them does


def _time(connection: Connection, sql: str, feedback: Feedback, max_slowdown: float, repeats: int) -> Timing:
    """Take turns on one snapshot, and keep each side's best time: other work on a machine only ever adds."""

    def steered() -> str:  # timed with the query, since production pays for it too
        hinted = with_hints(sql, feedback.hints(planned(connection, sql), on_trial=True))
        planned(connection, hinted)  # as the advisor does, to see which plan the hints lead to
        return hinted

    plain_s = hinted_s = math.inf
    with connection.transaction(force_rollback=True):
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        for _ in range(repeats):
            connection.execute("SET LOCAL statement_timeout TO DEFAULT")
            elapsed_s, expected = _run(connection, lambda: sql)
            plain_s = min(plain_s, elapsed_s)
            patience_s = min(1 + 3 * plain_s * (1 + max_slowdown), 2e6)  # a hint can make a query take hours
            connection.execute(f"SET LOCAL statement_timeout = {round(1000 * patience_s)}".encode())
            try:
                elapsed_s, result = _run(connection, steered)
            except psycopg.errors.QueryCanceled:
                return Timing(plain_s, patience_s, SLOWER)
            hinted_s = min(hinted_s, elapsed_s)
            if result != expected:
                return Timing(plain_s, hinted_s, UNEQUAL)
    return Timing(plain_s, hinted_s, SLOWER if hinted_s > plain_s * (1 + max_slowdown) else KEPT)


def _run(connection: Connection, sql: Callable[[], str]) -> tuple[float, Counter[str]]:
    started = time.perf_counter()
    rows = fetch(connection, sql())
    return time.perf_counter() - started, as_bag(rows)


def as_bag(rows: Iterable[Sequence[object]]) -> Counter[str]:
    """A result in a form that compares equal whatever the order of its rows."""
    return Counter(repr([f"{it:.{_FLOAT_DIGITS}g}" if isinstance(it, float) else it for it in row]) for row in rows)
