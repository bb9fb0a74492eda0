"""Steering, on a real PostgreSQL with pg_hint_plan."""

import psycopg
import pytest
from msgspec.structs import replace

import retrolog
import retroscope
from learner_bridge import Advisor
from learner_bridge import advisor as advisor_module
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.registry import Accepted, Feedback, Switches, joins_of, operators_of
from learner_bridge.plans.hints import Steering, with_hints
from learner_bridge.plans.templates import template_of
from learner_bridge.postgres import explain, fetch, planned
from tests.support.learner import MISJUDGED, analyzed, constant, first_join, saved

SLOW = MISJUDGED.format(day=7)
REWORDED = SLOW.replace("count(*)", "count(*) AS found")  # another template, with the same plan


def accepted_for(job, connection, rows):
    """An accept list of only models and joins, whose hints take EXPLAINs to find."""
    join = first_join(connection, SLOW)
    plan = joins_of(planned(connection, f"/*+ Rows(i o #400) */ {SLOW}"))
    return replace(constant([(join, rows)]), accepted={job: Accepted(frozenset(join.signatures[:1]), plan)})


def tried(job, connection, rows):
    """An accept list that holds its hints."""
    feedback = accepted_for(job, connection, rows)
    steering = Steering(tuple(feedback.sizes(planned(connection, SLOW))))
    plan = operators_of(planned(connection, with_hints(SLOW, steering)))
    accepted = replace(feedback.accepted[job], plan=plan, template=template_of(SLOW), steering=steering)
    return replace(feedback, accepted={job: accepted})


either_list = pytest.mark.parametrize("listed", [accepted_for, tried])


def asks(connection, steer):
    """Return whether a call sent the server a statement, and whether it gave hints."""
    connection.execute("SELECT 'last'")
    sql = steer()
    with psycopg.connect(connection.info.dsn) as other:
        last = other.execute("SELECT query FROM pg_stat_activity WHERE pid = %s", [connection.info.backend_pid])
        return last.fetchone() != ("SELECT 'last'",), "Rows(" in sql


def test_the_query_that_was_tried_costs_no_statement_whatever_its_parameters(connection, tmp_path):
    path = saved(tmp_path / "feedback.json", tried("nightly", connection, 400))
    bound, day = MISJUDGED.format(day="%(day)s"), {"day": 8}
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        assert asks(connection, lambda: advisor.steer(connection, MISJUDGED.format(day=9), job="nightly")) == (0, 1)
        assert asks(connection, lambda: advisor.steer(connection, bound, day, job="nightly")) == (0, 1)
        sql = advisor.steer(connection, bound, day, job="nightly")
    assert "Materialize" in str(explain(connection, sql, day)) and "Materialize" not in str(
        explain(connection, bound, day)
    )
    assert connection.execute(sql, day, prepare=True).fetchall() == [(400,)]


@either_list
@pytest.mark.parametrize(
    ("cursor", "slot", "parameters"),
    [(psycopg.Cursor, "%s", [8, 8]), (psycopg.ClientCursor, "%(day)s", {"day": 8}), (psycopg.RawCursor, "$1", [8])],
)
def test_another_text_is_checked_with_its_parameters(connection, tmp_path, listed, cursor, slot, parameters):
    path = saved(tmp_path / "feedback.json", listed("nightly", connection, 400))
    connection.cursor_factory = cursor
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        sql = advisor.steer(connection, REWORDED.replace("7", slot), parameters, job="nightly")
    assert "Rows(" in sql and connection.execute(sql, parameters).fetchall() == [(400,)]


@either_list
def test_a_check_is_kept_until_the_feedback_changes_it_ages_or_others_push_it_out(
    connection, tmp_path, monkeypatch, listed
):
    path = saved(tmp_path / "feedback.json", listed("nightly", connection, 400))
    monkeypatch.setattr(advisor_module, "MOST_TEMPLATES", 2)
    with retrolog.connect("") as node, Advisor(path, node) as advisor:

        def steer(sql=REWORDED):
            return asks(connection, lambda: advisor.steer(connection, sql, job="nightly"))

        assert [steer(), steer(REWORDED.replace("7", "8"))] == [(1, 1), (0, 1)]
        assert [steer("SELECT 1"), steer("SELECT 2"), steer()] == [(1, 0), (0, 0), (0, 1)]
        assert [steer("SELECT 1 + 1"), steer(), steer()] == [(1, 0), (1, 1), (0, 1)]
        off = Switches(jobs=frozenset({"nightly"}))
        feedback_file.update(path, lambda held: held.switched(off, on=False))
        assert steer() == (0, 0)
        feedback_file.update(path, lambda held: held.switched(off, on=True))
        monkeypatch.setattr(advisor_module, "CHECK_LASTS_S", 0)
        assert [steer(), steer()] == [(1, 1), (1, 1)]


def test_a_join_method_is_off_only_for_the_query_that_was_tried(connection, tmp_path):
    steering = Steering(off=("hashjoin",))
    sql = "SELECT count(*) FROM orders o JOIN (SELECT DISTINCT order_id FROM items) i ON i.order_id = o.id"
    plan = operators_of(planned(connection, with_hints(sql, steering)))
    path = saved(tmp_path / "f.json", Feedback(accepted={"j": Accepted(frozenset(), plan, template_of(sql), steering)}))
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        steered, other = (advisor.steer(connection, text, job="j") for text in (sql, sql.replace("items", "tags")))
    assert "Hash Join" in str(explain(connection, sql)) and "Hash Join" not in str(explain(connection, steered))
    assert fetch(connection, steered) == fetch(connection, sql) == [(20_000,)]
    assert "/*+" not in other and fetch(connection, "SHOW enable_hashjoin") == [("on",)]


def test_the_log_says_why_a_query_was_not_steered_and_how_long_it_took(connection, tmp_path, caplog):
    path = saved(tmp_path / "feedback.json", tried("nightly", connection, 400))
    with retrolog.connect(str(tmp_path / "store"), "pg1") as node, Advisor(path, node) as advisor:
        advisor.ran(advisor.steer(connection, SLOW, job="untried"), 3)
        for sql in SLOW, "SELECT 1", "SELECT FROM missing", f"/*+ SeqScan(o) */ {SLOW}":
            advisor.steer(connection, sql, job="nightly")
        feedback_file.update(path, lambda held: held.switched(Switches(everything=True), on=False))
        advisor.ran(advisor.steer(connection, SLOW, job="nightly"), 2)
        feedback_file.update(path, lambda held: held.switched(Switches(everything=True), on=True))
        advisor.ran(advisor.steer(connection, SLOW, job="nightly"), 0.5)
        for seconds in float("nan"), -1:
            advisor.ran(advisor.steer(connection, SLOW), seconds)
        assert caplog.text.count("must be finite and at least 0") == 2
        times = "SELECT plain_seconds, hinted_seconds FROM learner_jobs PER KEY WHEN COUNT(plain_seconds) > 0"
        path.unlink()
        advisor.steer(connection, SLOW, job="nightly")
    store = retroscope.open(tmp_path / "store")
    reasons = [row["why_not"].get("pg1") for row in store.query("SELECT why_not FROM learner_jobs PER KEY").rows()]
    assert reasons == [
        *("no accept list", None, "another plan", "no plan", "hints of its own"),
        *("switched off", None, "no feedback file"),
    ]
    logged = {
        (row["key"], row["plain_seconds"]["pg1"], row["hinted_seconds"].get("pg1")) for row in store.query(times).rows()
    }
    assert logged == {("untried", 3, None), ("nightly", 2, None), ("nightly", 2, 0.5)}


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
    values = [seen[name].get("pg1") for name in ("estimated", "predicted", "actual", "q_error", "job", "account")]
    assert values == [None, pytest.approx(500), 400, pytest.approx(1.25), "nightly", "sales"]

    # What was estimated from the hint is not learned from, and the scans below still are.
    learned = [row for row in analyzed(connection, sql) if row.truth("rows")]
    assert learned and not any(row.join_aliases for row in learned)


@either_list
def test_each_switch_stops_the_hints_at_the_next_query(connection, tmp_path, caplog, listed):
    join = first_join(connection, SLOW)
    path = saved(tmp_path / "feedback.json", listed("nightly", connection, 400))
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


@either_list
@pytest.mark.parametrize("method", ["nestloop", "material"])
def test_another_text_gets_no_hints_that_lead_to_an_untried_plan(connection, tmp_path, method, listed):
    path = saved(tmp_path / "feedback.json", listed("nightly", connection, 400))
    connection.execute(f"SET enable_{method} = off")
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        assert "Rows(" not in advisor.steer(connection, REWORDED, job="nightly")


def test_a_statement_with_no_plan_harms_no_transaction(connection, tmp_path):
    path = saved(tmp_path / "feedback.json", accepted_for("nightly", connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor, connection.transaction():
        connection.execute(advisor.steer(connection, "SET work_mem = '5MB'", job="nightly"))
        assert fetch(connection, "SHOW work_mem") == [("5MB",)]


def test_steering_takes_no_error_out_of_a_pipeline(connection, tmp_path):
    path = saved(tmp_path / "feedback.json", tried("nightly", connection, 400))
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        with pytest.raises(psycopg.errors.DivisionByZero), connection.pipeline():
            connection.execute("SELECT 1 / (count(*) - 20000) FROM orders")
            advisor.steer(connection, REWORDED, job="nightly")
        assert "Rows(" in advisor.steer(connection, REWORDED, job="nightly")


def test_steering_sends_nothing_in_a_failed_transaction(connection, tmp_path, caplog):
    path = saved(tmp_path / "feedback.json", tried("nightly", connection, 400))
    connection.autocommit = False
    with pytest.raises(psycopg.errors.DivisionByZero):
        connection.execute("SELECT 1 / 0")
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        assert "Rows(" not in advisor.steer(connection, REWORDED, job="nightly")
    assert caplog.messages == ["a query gets no hints: the connection is busy, closed or in a failed transaction"]
    connection.rollback()


@pytest.mark.parametrize(("parameters", "account"), [(5, ""), ([8], ""), ({}, "\udc80")])
def test_steering_does_not_raise_for_bad_arguments(connection, tmp_path, parameters, account):
    path = saved(tmp_path / "feedback.json", tried("nightly", connection, 400))
    sql = REWORDED.replace("7", "%(day)s")
    with retrolog.connect("") as node, Advisor(path, node) as advisor:
        steered = advisor.steer(connection, sql, parameters, job="nightly", account=account)
    assert steered.endswith(sql) and "Rows(" not in steered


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
