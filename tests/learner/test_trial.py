"""Trials, on a real PostgreSQL with pg_hint_plan. Each gain or loss here is far beyond any noise."""

import psycopg
import pytest
from msgspec.structs import replace

from learner_bridge import LearnerError
from learner_bridge.feedback.registry import Accepted, Feedback, Switches
from learner_bridge.models.join_sizes import learned_sizes
from learner_bridge.models.trial import Rules, run_trial, try_jobs
from learner_bridge.models.trial_runs import Run, Runner, TooSlow
from learner_bridge.plans.hints import Steering, with_hints, with_join_order
from learner_bridge.postgres import fetch, planned
from tests.support.learner import MISJUDGED, analyzed, constant, first_join

SLOW = MISJUDGED.format(day=7)
QUICK = SLOW.replace("AND o.id + 0 = i.order_id", "")  # the engine expects enough rows; it takes a model to say one
# One row is expected where there are 40, so `tags` is scanned for each. A hash join scans it once.
LOOPING = """SELECT count(*) FROM orders o LEFT JOIN tags t ON t.order_id = o.id AND t.tag + 0 = 1
WHERE o.day = {day} AND o.customer_id % 5 = 0"""


class ScriptedRunner(Runner):
    """Runs the queries, and says that those with hints took the next of `shares` of the time of those without."""

    def __init__(self, connection, shares, *, is_cpu=True):
        super().__init__(connection)
        self.stopwatch.is_cpu, self.shares = is_cpu, list(shares)

    def count(self, sql, limit_s=None):
        return super().count(sql)

    def answer(self, sql, limit_s=None):
        run = super().answer("SELECT 1")
        return type(run)(run.result, self.shares.pop(0) if "/*+" in sql else 1.0)


def test_a_trial_accepts_what_helps_and_keeps_every_model(connection):
    helpful, harmful = first_join(connection, SLOW), first_join(connection, QUICK)
    unmet = analyzed(connection, "SELECT * FROM customers")[0]
    old = Accepted(frozenset(harmful.signatures[:1]), "")
    feedback = replace(constant([(helpful, 400), (harmful, 1), (unmet, 500)]), accepted={"quick": old, "untried": old})
    trial = run_trial(connection, feedback, {"slow": [SLOW], "quick": [QUICK], "idle": ["SELECT * FROM customers"]})
    assert [trial.outcomes[job] for job in ("quick", "idle")] == ["no clear gain", "no other plan"]
    after = trial.applied_to(feedback)
    assert (after.models, set(after.accepted)) == (feedback.models, {"slow", "untried"})
    assert [(hint.aliases, hint.rows) for hint in after.accepted["slow"].steering.sizes] == [(("i", "o"), 400)]
    with pytest.raises(LearnerError, match="changed during the trial"):
        trial.applied_to(constant([(helpful, 9)], version="v2", onto=feedback))


def test_a_trial_explores_without_models(connection):
    (accepted,) = run_trial(connection, Feedback(), {"job": [LOOPING.format(day=7)]}).outcomes.values()
    assert (accepted.steering, accepted.models) == (Steering(off=("nestloop",)), frozenset())
    assert accepted.is_plan(planned(connection, with_hints(LOOPING.format(day=8), accepted.steering)))


def test_a_gain_must_hold_on_every_sample(connection):
    samples = [LOOPING.format(day=day) for day in (7, 1000)]  # the second finds no order, and so reads no tag
    assert run_trial(connection, Feedback(), {"job": samples}).outcomes == {"job": "no clear gain"}
    with pytest.raises(LearnerError, match="differ in more than their parameters"):
        run_trial(connection, Feedback(), {"job": [SLOW, QUICK]})


@pytest.mark.parametrize(
    ("shares", "is_cpu", "max_slowdown", "is_accepted"),
    [
        ([0.5], True, None, True),  # one run settles these two
        ([1.5], True, None, False),
        ([0.7, 1.2, 0.8], True, None, True),
        ([0.7, 1.2, 0.9], True, None, False),
        ([0.5, 0.9, 1.0], False, None, False),
        ([0.5, 0.8, 1.0], False, None, True),
        ([1.1, 1.1, 1.1], True, 0.15, True),
    ],
)
def test_less_work_must_also_take_less_time(connection, shares, is_cpu, max_slowdown, is_accepted):
    runner, jobs = ScriptedRunner(connection, shares, is_cpu=is_cpu), {"job": [LOOPING.format(day=7)]}
    ((_, outcome),) = try_jobs(runner, Feedback(), jobs, Rules(max_slowdown, repeats=3))
    assert (isinstance(outcome, Accepted), runner.shares) == (is_accepted, [])


def test_running_second_is_no_gain(connection):
    class Cached(ScriptedRunner):
        def answer(self, sql, limit_s=None):
            return Run(b"", self.shares.pop(0))

    runner, jobs = Cached(connection, [1, 0.8] * 20), {"job": [LOOPING.format(day=7)]}
    assert dict(try_jobs(runner, Feedback(), jobs, Rules())) == {"job": "no clear gain"}


def test_a_lucky_time_does_not_make_up_for_more_work(connection):
    feedback = constant([(first_join(connection, QUICK), 1)])
    outcomes = try_jobs(ScriptedRunner(connection, [0.1] * 50), feedback, {"job": [QUICK]}, Rules())
    assert dict(outcomes) == {"job": "no clear gain"}


def test_work_is_the_same_in_each_run_and_parallel_workers_share_it(connection):
    connection.execute("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
    runner = Runner(connection)
    with runner.snapshot():
        first, second = (runner.count("SELECT count(*) FROM items WHERE size = 3").result for _ in range(2))
    assert first == second and first.total > 40_000
    assert first.longest == pytest.approx(first.total / 3, rel=0.01)


def test_the_stopwatch_leaves_out_waiting_and_a_slow_plan_is_stopped(connection):
    runner = Runner(connection)
    with runner.snapshot():
        assert runner.answer("SELECT pg_sleep(0.3)").seconds < 0.15
    runner = Runner(connection)
    with runner.snapshot():
        runner.answer("SELECT pg_sleep(0.2)", limit_s=0.1)  # it is cancelled while it waits, and gets more time
    runner = Runner(connection)
    with runner.snapshot():
        with pytest.raises(TooSlow):
            runner.answer("SELECT count(*) FROM items a, items b, items c", limit_s=0.01)
        assert fetch(connection, "SHOW statement_timeout") == [("0",)]


def test_every_join_that_has_a_model_is_hinted(connection):
    sql = """SELECT count(*) FROM orders o JOIN items i ON i.order_id = o.id JOIN customers c ON c.id = o.customer_id
    WHERE o.day = 7 AND i.day = 7 AND c.region = 'r1'"""
    plans = [planned(connection, with_join_order(sql, first)) for first in (("i", "o"), ("c", "o"))]
    joins = {row.join_aliases: row for rows in plans for row in rows if row.join_aliases}
    sizes = {("c", "i", "o"): 80, ("c", "o"): 40, ("i", "o"): 400}
    feedback = constant([(joins[aliases], rows) for aliases, rows in sizes.items()])
    assert len(feedback.sizes(planned(connection, sql))) == 2
    assert {hint.aliases: hint.rows for hint in learned_sizes(connection, feedback, [sql])} == sizes
    off = feedback.switched(Switches(models=frozenset(joins["c", "o"].signatures[:1])), on=False)
    assert [hint.aliases for hint in learned_sizes(connection, off, [sql])] == [("c", "i", "o"), ("i", "o")]


def test_a_hint_is_the_mean_of_its_samples_and_keeps_their_span(connection):
    feedback = constant([(first_join(connection, SLOW), 1)])
    ((signature, model),) = feedback.models.items()
    growing = replace(feedback, models={signature: replace(model, weights={"p0": 2})})  # (1 + day) squared
    (hint,) = learned_sizes(connection, growing, [MISJUDGED.format(day=day) for day in (1, 9)])
    assert (hint.rows, hint.span) == (20, (4, 100))


def test_a_trial_rejects_other_results(connection):
    sql = LOOPING.format(day=7).replace("count(*)", "count(*), random()")
    assert run_trial(connection, Feedback(), {"job": [sql]}).outcomes == {"job": "other results"}


def test_a_trial_changes_no_data(connection):
    connection.execute("CREATE SEQUENCE trial_numbers")
    sql = LOOPING.format(day=7)
    jobs = {
        "deletes": [f"WITH gone AS (DELETE FROM customers) {sql}"],
        "counts": [sql.replace("count(*)", "nextval('trial_numbers')")],
        "hinted": [f"/*+ SeqScan(o) */ {sql}"],
        "creates": [f"CREATE TABLE made AS {sql}"],
    }
    outcomes = run_trial(connection, Feedback(), jobs).outcomes
    assert all("read-only transaction" in outcomes[job] for job in ("deletes", "counts"))
    assert "read-only transaction" in outcomes["creates"]  # EXPLAIN ANALYZE made the table, and that was undone
    assert outcomes["hinted"] == "hints of its own"
    with pytest.raises(LearnerError, match=r"the job two cannot be planned.*multiple commands"):
        run_trial(connection, Feedback(), {"two": ["SELECT 1; DELETE FROM customers"]})
    left = "SELECT count(*), nextval('trial_numbers'), to_regclass('made') IS NULL FROM customers"
    assert fetch(connection, left) == [(500, 1, True)]


def test_a_lost_connection_is_no_verdict(connection):
    sql = LOOPING.format(day=7).replace("count(*)", "pg_terminate_backend(pg_backend_pid()), count(*)")
    with pytest.raises(psycopg.OperationalError):
        run_trial(connection, Feedback(), {"job": [sql]})
