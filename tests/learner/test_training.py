import math

import pytest
from distributed import LocalCluster
from msgspec.structs import replace

from learner_bridge import LearnerError
from learner_bridge.feedback.registry import Accepted, Feedback, Switches
from learner_bridge.models.regression import fit
from learner_bridge.models.training import Settings, train
from learner_bridge.models.validation import Filters
from tests.support.learner import constant, day, row_of, scan

WINDOWS = Settings(day(0), day(20), day(30))


def ranged(number, width, rows_a_day=1000, table="items", version="17.2"):
    condition = f"((at >= '{day(number - width):%F}'::date) AND (at < '{day(number):%F}'::date))"
    plan = scan(rows_a_day * width, condition=condition, table=table, ms=width * width)
    return row_of(plan, time=day(number), engine_version=version)


def history(days=range(30), **how):
    return [ranged(number, 2 + number % 7, **how) for number in days]


def test_rows_and_time_are_learned_from_the_parameters():
    trained = train(history(), WINDOWS)
    feedback, unseen = trained.applied_to(Feedback()), ranged(35, 10)
    assert feedback.score(unseen).predicted == pytest.approx(10_000, rel=0.02)
    assert feedback.score(unseen, "seconds").predicted == pytest.approx(0.1, rel=0.03)
    assert trained.verdicts["rows", "passed"] == 1  # the general models see no parameters, and fail
    lineage = feedback.lineages[feedback.score(unseen).model.version]
    assert (lineage.engine_version, lineage.validate_from, lineage.parameters["max_mean_error"]) == (
        "17.2",
        day(20),
        0.1,
    )


def test_only_whole_counts_in_the_training_window_shape_a_model():
    wrong = history(rows_a_day=1)
    noise = [replace(row, cut_short="limit") for row in wrong] + [replace(row, steered=True) for row in wrong]
    noise += history([-1, 30], rows_a_day=1)
    other_validation = history(range(20)) + history(range(20, 30), rows_a_day=1010)
    key = wrong[0].signatures[0]
    models = [train(rows, WINDOWS).models[key] for rows in (history(), history() + noise, other_validation)]
    assert len({(model.intercept, *model.weights.items()) for model in models}) == 1


def test_retraining_replaces_what_it_judged_and_keeps_the_rest():
    items, tags = history(), history(table="tags")
    first = train(items + tags, WINDOWS)
    accepted = {job: Accepted(frozenset(rows[0].signatures[:1]), "") for job, rows in (("a", items), ("b", tags))}
    held = replace(first.applied_to(Feedback()), accepted=accepted).switched(
        Switches(models=accepted["a"].models), on=False
    )
    assert first.applied_to(held) == held
    again = train(history(rows_a_day=3000), WINDOWS).applied_to(held)
    assert again.score(items[0]).predicted == pytest.approx(6000, rel=0.02)
    assert not again.score(items[0]).enabled
    assert list(again.accepted) == ["b"]
    drifted = train(history(range(20)) + history(range(20, 30), rows_a_day=100), WINDOWS).applied_to(held)
    assert drifted.score(items[0]) is None
    assert drifted.score(tags[0]) == held.score(tags[0])


def test_dask_trains_the_same_models():
    rows = [row for table in "abcdef" for row in history(table=table)]
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=2, worker_dashboard_address="127.0.0.1:0", **options) as cluster:
        trained = train(rows, WINDOWS, cluster.scheduler_address)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 6
    assert trained == train(rows, WINDOWS)
    assert len(trained.models) >= 12


@pytest.mark.parametrize(
    ("engine_error", "errors", "objection"),
    [
        (1.0, [0.1] * 4, None),
        (0.99, [0.0] * 4, "the engine is good enough"),
        (5, [1.0] + [0] * 19, None),
        (5, [1.01] + [0] * 19, "worst error too high"),
        (5, [0.101] * 4, "mean error too high"),
        (5, [0.02, 0.02, 0.029, 0.029], None),
        (5, [0.02, 0.02, 0.031, 0.031], "not stable over time"),
        (5, [step / 200 for step in range(20)], "not stable over time"),
        (5, [0.0, 0.08, 0.02, 0.1], None),  # a rise that is within the scatter
    ],
)
def test_each_filter_at_its_bound(engine_error, errors, objection):
    assert Filters().objection([engine_error] * len(errors), errors) == objection
    assert Filters(0, 2, 1, 1).objection([engine_error] * len(errors), errors) is None


def test_the_penalty_shrinks_weights_and_collinear_features_do_no_harm():
    inputs, truths = [{"a": x, "b": 2 * x, "c": 7} for x in range(10)], [math.exp(x) for x in range(10)]
    assert fit(inputs, truths, 1e-6)[1] == pytest.approx({"a": 0.5, "b": 0.25}, rel=1e-4)
    assert fit(inputs, truths, 20)[1] == pytest.approx({"a": 0.25, "b": 0.125})
    assert fit([{"c": 7}] * 2, [10, 1000], 1) == (pytest.approx(math.log(100)), {})


def test_look_up_falls_back_from_strict_to_general():
    row, feedback = row_of(scan()), Feedback()
    assert feedback.score(row) is None
    for level in 3, 2, 1, 0:
        feedback = constant([(row, 10 + level)], level=level, onto=feedback)
        assert feedback.score(row).predicted == pytest.approx(10 + level)
    assert feedback.score(row_of(scan(condition="(other = 1)"))).model.level == "shape"
    assert feedback.score(row_of(scan(table="tags"))).model.level == "operator"
    assert not feedback.switched(Switches(models=frozenset(row.signatures[:1])), on=False).score(row).enabled


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (history(range(20)), "no telemetry in the validation window"),
        (history(range(20, 30)), "no telemetry in the training window"),
        (history() + history(version="18.0"), "postgresql 17.2 and postgresql 18.0"),
    ],
)
def test_windows_that_will_not_do(rows, message):
    with pytest.raises(LearnerError, match=message):
        train(rows, WINDOWS)
