"""Hints and trials, on a real PostgreSQL with pg_hint_plan."""

import psycopg
import pytest
from msgspec.structs import replace

import retrolog
import retroscope
from learner_bridge import Advisor, LearnerError
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.registry import Accepted, Switches, joins_of
from learner_bridge.models.trial import run_trial
from learner_bridge.postgres import explain, fetch, planned
from tests.support.learner import MISJUDGED, analyzed, constant, saved

SLOW = MISJUDGED.format(day=7)
QUICK = SLOW.replace("AND o.id + 0 = i.order_id", "")  # the engine expects enough rows; it takes a model to say one


def first_join(connection, sql):
    return next(row for row in planned(connection, sql) if row.join_aliases == ("i", "o"))


def accepted_for(job, connection, rows):
    join = first_join(connection, SLOW)
    plan = joins_of(planned(connection, f"/*+ Rows(i o #400) */ {SLOW}"))
    return replace(constant([(join, rows)]), accepted={job: Accepted(frozenset(join.signatures[:1]), plan)})


def test_a_trial_accepts_what_helps_and_drops_what_harms_or_changes_nothing(connection):
    helpful, harmful = first_join(connection, SLOW), first_join(connection, QUICK)
    idle_sql = "SELECT * FROM orders o JOIN items i ON i.order_id = o.id"
    idle, unmet = first_join(connection, idle_sql), analyzed(connection, "SELECT * FROM customers")[0]
    feedback = constant([(helpful, 400), (harmful, 1), (idle, 40_000), (unmet, 500)])
    trial = run_trial(connection, feedback, {"slow": SLOW, "quick": QUICK, "idle": idle_sql}, repeats=2)
    verdicts = [trial.verdicts.get(row.signatures[0]) for row in (helpful, harmful, idle, unmet)]
    assert verdicts == ["accepted", "slower", "changes no plan", None]
    after = trial.applied_to(feedback)
    assert after.accepted == accepted_for("slow", connection, 400).accepted
    assert set(after.models) == {helpful.signatures[0], unmet.signatures[0]}
    with pytest.raises(LearnerError, match="changed during the trial"):
        trial.applied_to(constant([(helpful, 9)], version="v2", onto=feedback))


def test_a_trial_rejects_other_results(connection):
    sql = SLOW.replace("count(*)", "count(*), random()")
    feedback = constant([(first_join(connection, sql), 400)])
    assert list(run_trial(connection, feedback, {"job": sql}).verdicts.values()) == ["other results"]


def test_a_trial_changes_no_data(connection):
    feedback = constant([(first_join(connection, SLOW), 400)])
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        run_trial(connection, feedback, {"job": f"WITH gone AS (DELETE FROM customers) {SLOW}"})
    with pytest.raises(LearnerError, match=r"the job two cannot be planned.*multiple commands"):
        run_trial(connection, feedback, {"two": "SELECT 1; DELETE FROM customers"})
    assert fetch(connection, "SELECT count(*) FROM customers") == [(500,)]


def test_the_optimizer_takes_the_learned_size_and_its_use_is_logged(connection, tmp_path):
    join = first_join(connection, SLOW)
    path = saved(tmp_path / "feedback.json", accepted_for("nightly", connection, 500))
    with retrolog.connect(str(tmp_path / "store"), "pg1") as node, Advisor(path, node) as advisor:
        sql = advisor.steer(connection, SLOW, job="nightly", account="sales")
        plan = explain(connection, sql, analyze=True)
        advisor.observe(plan, sql)
    assert join.estimated_rows == 1
    assert "Materialize" in str(plan) and "Materialize" not in str(explain(connection, SLOW))
    assert fetch(connection, sql) == [(400,)]
    query = "SELECT hinted, estimated, predicted, actual, q_error, job, account FROM learner PER KEY"
    used, seen = retroscope.open(tmp_path / "store").query(query).rows()
    assert (used["key"], used["hinted"], used["actual"]) == (join.signatures[0], {"pg1": pytest.approx(500)}, {})
    values = [seen[name]["pg1"] for name in ("estimated", "predicted", "actual", "q_error", "job", "account")]
    assert values == [1, pytest.approx(500), 400, pytest.approx(1.25), "nightly", "sales"]

    # The hinted join keeps the engine's own features. What was estimated from the hint is not learned from.
    assert first_join(connection, sql).inputs("rows", "exact") == join.inputs("rows", "exact")
    assert next(row for row in analyzed(connection, sql) if len(row.join_aliases) == 3).truth("rows") is None


def test_each_switch_stops_the_hints_at_the_next_query(connection, tmp_path, caplog):
    join = first_join(connection, SLOW)
    path = saved(tmp_path / "feedback.json", accepted_for("nightly", connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor:

        def is_hinted(job="nightly"):
            return "Rows(" in advisor.steer(connection, SLOW, job=job, account="sales")

        assert is_hinted() and not is_hinted("untried")
        for switch, stops in (
            (Switches(everything=True), True),
            (Switches(models=frozenset(join.signatures[:1])), True),
            (Switches(jobs=frozenset({"nightly"})), True),
            (Switches(accounts=frozenset({"sales"})), True),
            (Switches(jobs=frozenset({"sales"}), accounts=frozenset({"nightly"})), False),
        ):
            feedback_file.update(path, lambda held, switch=switch: held.switched(switch, on=False))
            assert is_hinted() != stops
            feedback_file.update(path, lambda held, switch=switch: held.switched(switch, on=True))
            assert is_hinted()
        good = path.read_bytes()
        path.write_bytes(good[:50])
        assert not is_hinted()
        assert caplog.text.count("no model is in use") == 1
        path.write_bytes(good)
        assert is_hinted()
        own = f"/*+ SeqScan(o) */ {SLOW}"
        assert advisor.steer(connection, own, job="nightly") == own
        assert all(row.steered for row in analyzed(connection, own))


@pytest.mark.parametrize("method", ["nestloop", "material"])
def test_hints_that_lead_to_an_untried_plan_are_withheld(connection, tmp_path, method):
    path = saved(tmp_path / "feedback.json", accepted_for("nightly", connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        assert "Rows(" in advisor.steer(connection, SLOW, job="nightly")
        connection.execute(f"SET enable_{method} = off")
        assert "Rows(" not in advisor.steer(connection, SLOW, job="nightly")


def test_a_statement_with_no_plan_harms_no_transaction(connection, tmp_path):
    path = saved(tmp_path / "feedback.json", accepted_for("nightly", connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor, connection.transaction():
        connection.execute(advisor.steer(connection, "SET work_mem = '5MB'", job="nightly"))
        assert fetch(connection, "SHOW work_mem") == [("5MB",)]


@pytest.mark.parametrize(("alias", "is_hinted"), [('Odd ""name"") #1', True), ("*/ SELECT 1 --", False), ("/*", False)])
def test_names_stay_text(connection, tmp_path, alias, is_hinted):
    sql, job = SLOW.replace(" o ", f' "{alias}" ').replace(" o.", f' "{alias}".'), "it's */ 100%"
    path = saved(tmp_path / "feedback.json", accepted_for(job, connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        steered = advisor.steer(connection, sql, job=job)
    rows = analyzed(connection, steered)
    assert ("Materialize" in [row.operator for row in rows], rows[1].actual_rows, rows[1].job) == (is_hinted, 400, job)


@pytest.mark.parametrize("job", ["daily report", "100%", "%s %(a)s", "Zoë's \\x41 %41 ?"])
def test_a_query_with_parameters_takes_any_tags(connection, tmp_path, job):
    path = saved(tmp_path / "feedback.json", accepted_for(job, connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        sql = advisor.steer(connection, "SELECT %s::int", job=job, account=job)
    assert connection.execute(sql, [7]).fetchall() == [(7,)]
    (row,) = planned(connection, sql.replace("%s::int", "7"))
    assert (row.job, row.account) == (job, job)


def test_a_hint_brings_no_percent_sign_into_a_query(connection, tmp_path):
    path = saved(tmp_path / "feedback.json", accepted_for("nightly", connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor, connection.transaction(force_rollback=True):
        view = SLOW.replace("count(*)", "t.tag").replace(" o ", ' "o%" ').replace(" o.", ' "o%".')
        connection.execute(f"CREATE TEMP VIEW slow AS {view}")
        sql = advisor.steer(connection, "SELECT count(*) FROM slow", job="nightly")
        assert connection.execute(sql, []).fetchall() == [(400,)]
