import json
import re
import tomllib

import pytest
from msgspec.structs import replace

import retrolog
import retroscope
from learner_bridge import Advisor
from learner_bridge.cli.demo import DRIFT
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.health import COVERAGE_QUERIES
from learner_bridge.feedback.registry import Accepted, Switches
from learner_bridge.plans.hints import Hint, Steering, with_hints, with_tags
from learner_bridge.plans.templates import template_of
from tests.support.learner import constant, row_of, saved, scan
from tests.support.servers import ROOT

MONITORS = {
    monitor["name"]: " ".join(monitor["query"].split())
    for monitor in tomllib.loads((ROOT / "compose/monitors/learner.toml").read_text())["monitor"]
}
ITEMS, TAGS = row_of(scan()), row_of(scan(table="tags"))
BOTH = constant([(ITEMS, 100), (TAGS, 100)])
NIGHTLY = Accepted(frozenset(), "", "", Steering(off=("nestloop",)), plain_seconds=2.0, hinted_seconds=1.0)
PLAIN = with_tags("SELECT * FROM items WHERE size < 5", "nightly", "sales")
STEERED = with_hints(PLAIN, NIGHTLY.steering)


class Fleet:
    def __init__(self, folder):
        self.folder, self.nodes, self.now_ns = folder, [], 1_700_000_000 * 10**9

    def start(self, name, path):
        self.nodes.append(retrolog.connect(str(self.folder / "store"), name, wall_ns=self._tick))
        advisor = Advisor(path, self.nodes[-1])
        advisor.ran(with_tags("SELECT 1", "unsteered", ""), 1)  # a monitor waits until its variables have a key
        return advisor

    def _tick(self):
        self.now_ns += 1000
        return self.now_ns

    def episodes(self):
        """Stop, and return each monitor's episodes as (key, whether it is still open)."""
        for node in self.nodes:
            node.close()
        database, found = retroscope.open(self.folder / "store"), {}
        for name, query in MONITORS.items():
            result = database.query(query if "EPISODES" in query else f"{query} EPISODES")
            assert result.complete
            if rows := result.rows():
                found[name] = [(row.get("key"), row["end"] is None) for row in rows]
        return found


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


@pytest.mark.parametrize("remedy", [None, "disable", "purge", "retrain", "stop", "restart"])
def test_drift_lasts_until_the_model_is_out_of_use(fleet, tmp_path, remedy):
    path = saved(tmp_path / "feedback.json", BOTH)
    advisor = fleet.start("a", path)
    limited = {"Plan": {"Node Type": "Limit", "Plan Rows": 1, "Plans": [scan(100)[0]["Plan"]]}}
    for plan in scan(199), scan(51, table="tags"), scan(201), limited:
        advisor.observe(plan)  # the last is cut short, and so no sign of recovery
    changes = {
        "disable": lambda held: held.switched(Switches(models=frozenset(ITEMS.signatures[:1])), on=False),
        "purge": lambda held: held.purged(lambda version, _: version == "v1"),
        "retrain": lambda held: constant([(ITEMS, 200)], version="v2", onto=held),
    }
    if remedy in changes:
        feedback_file.update(path, changes[remedy])
        advisor.report()
    elif remedy == "stop":
        advisor.__exit__()
    elif remedy == "restart":
        fleet.nodes[0].close()
        fleet.start("a", path)
    assert fleet.episodes() == {"learner_drift": [(ITEMS.signatures[0], remedy is None)]}


@pytest.mark.parametrize(("strangers", "expected"), [(25, {}), (26, {"learner_lost_coverage": [(None, True)]})])
def test_lost_coverage(fleet, tmp_path, strangers, expected):
    advisor = fleet.start("a", saved(tmp_path / "feedback.json", BOTH))
    for plan in [scan()] * COVERAGE_QUERIES + [scan(table="renamed")] * strangers:
        advisor.observe(plan)
    assert fleet.episodes() == expected


@pytest.mark.parametrize("lag_s", [5, 90])
def test_an_instance_that_keeps_an_old_version(fleet, tmp_path, lag_s):
    paths = [saved(tmp_path / f"{name}.json", BOTH) for name in "ab"]
    instances = [(path, fleet.start(path.stem, path)) for path in paths]
    for _, advisor in instances:
        advisor.observe(scan())
        advisor.observe(scan(table="tags"))
    for path, advisor in instances:
        feedback_file.update(path, lambda held: constant([(ITEMS, 110)], version="v2", onto=held))
        advisor.report()
        fleet.now_ns += lag_s * 10**9
    expected = {"learner_mixed_versions": [(ITEMS.signatures[0], False)], "learner_stale_feedback": [(None, False)]}
    assert fleet.episodes() == (expected if lag_s > 60 else {})


@pytest.mark.parametrize(
    ("runs", "is_open"),
    [
        ([(STEERED, 2.2)], []),
        ([(STEERED, 2.4)], [True]),  # against the trial's time
        ([(PLAIN, 10), (STEERED, 11)], []),  # against the instance's own
        ([(PLAIN, 1), (STEERED, 1.2)], [True]),
        ([(STEERED, 1), (STEERED, 1), (STEERED, 50), (STEERED, 50)], []),  # most of the last five must be slow
        ([(STEERED, 1)] * 9 + [(STEERED, 3)] * 3, [True]),
        ([(STEERED, 3), (STEERED, 1)], [False]),
        ([(PLAIN + " LIMIT 1", 0.1), (STEERED, 1), (PLAIN + " LIMIT 1", 0.1)], []),  # another query of the job
        ([(STEERED, 3), (PLAIN + " LIMIT 1", 99)], [True]),
        ([(f"/*+ SeqScan(items) */ {PLAIN}", 0.1), (STEERED, 1)], []),
    ],
)
def test_a_steered_job_that_has_become_slower(fleet, tmp_path, runs, is_open):
    advisor = fleet.start("a", saved(tmp_path / "feedback.json", replace(BOTH, accepted={"nightly": NIGHTLY})))
    for sql, seconds in runs:
        advisor.observe(scan(ms=1000 * seconds), sql)
    assert fleet.episodes().get("learner_slower_job", []) == [("nightly", each) for each in is_open]


@pytest.mark.parametrize("remedy", ["disable", "disable its account", "reject", "accept other hints", "stop", "none"])
def test_a_job_is_slower_until_its_hints_are_out_of_use(fleet, tmp_path, remedy):
    path = saved(tmp_path / "feedback.json", replace(BOTH, accepted={"nightly": NIGHTLY}))
    advisor = fleet.start("a", path)
    advisor.observe(scan(ms=9000), STEERED)
    changes = {
        "disable": {"disabled": Switches(jobs=frozenset({"nightly"}))},
        "disable its account": {"disabled": Switches(accounts=frozenset({"sales"}))},
        "reject": {"accepted": {}},
        "accept other hints": {"accepted": {"nightly": replace(NIGHTLY, steering=Steering(off=("hashjoin",)))}},
        "none": {"disabled": Switches(jobs=frozenset({"another"}))},
    }
    if remedy == "stop":
        advisor.__exit__()
    else:
        feedback_file.update(path, lambda held: replace(held, **changes[remedy]))
        advisor.ran(STEERED, 1 if remedy == "accept other hints" else 9)  # it began before the change
    assert fleet.episodes() == {"learner_slower_job": [("nightly", remedy == "none")]}


def test_a_run_of_a_disabled_account_does_not_clear_a_slower_job(fleet, tmp_path):
    feedback = replace(BOTH, accepted={"nightly": NIGHTLY}, disabled=Switches(accounts=frozenset({"trainee"})))
    path = saved(tmp_path / "feedback.json", feedback)
    advisor = fleet.start("a", path)
    advisor.observe(scan(ms=9000), STEERED)
    advisor.ran(PLAIN.replace("sales", "trainee"), 2)
    feedback_file.update(path, lambda held: held.switched(Switches(jobs=frozenset({"another"})), on=False))
    advisor.report()
    assert fleet.episodes() == {"learner_slower_job": [("nightly", True)]}


@pytest.mark.parametrize(
    ("trial_s", "then", "is_untimed"),
    [
        (2.0, "nothing", True),
        (2.0, "steer another query", True),
        (2.0, "time it", False),
        (2.0, "time it on another node", False),
        (2.0, "disable it", False),
        (None, "time it", True),  # there is no time without hints
    ],
)
def test_a_steered_job_without_times_does_not_pass_for_healthy(fleet, tmp_path, trial_s, then, is_untimed):
    accepted = replace(NIGHTLY, template=template_of(PLAIN), plain_seconds=trial_s)
    path = saved(tmp_path / "feedback.json", replace(BOTH, accepted={"nightly": accepted}))
    advisor, follower = fleet.start("a", path), fleet.start("b", path)
    advisor.observe(scan())
    assert advisor.steer(None, PLAIN) == STEERED
    if then == "steer another query":
        advisor.steer(None, f"/*+ SeqScan(items) */ {PLAIN}")
    elif then == "disable it":
        feedback_file.update(path, lambda held: held.switched(Switches(jobs=frozenset({"nightly"})), on=False))
    elif then.startswith("time it"):
        (advisor if then == "time it" else follower).ran(STEERED, 1)
    advisor.report()
    follower.report()
    fleet.now_ns += 2 * 3600 * 10**9
    advisor.observe(scan())
    found = fleet.episodes()
    assert {name: [key for key, _ in found[name]] for name in found} == (
        {"learner_untimed_job": ["nightly"]} if is_untimed else {}
    )


@pytest.mark.parametrize(
    ("span", "actual", "drifts"),
    [
        (None, 199, False),
        (None, 201, True),
        ((10, 1000), 4, True),
        ((10, 1000), 10, False),
        ((10, 1000), 1999, False),
        ((10, 1000), 2001, True),
    ],
)
def test_a_hinted_size_that_drifts(fleet, tmp_path, span, actual, drifts):
    sides = [scan(table=table)[0]["Plan"] for table in ("items", "orders")]
    plan = {"Plan": {"Node Type": "Hash Join", "Plan Rows": 100, "Actual Rows": actual, "Actual Loops": 1}}
    plan["Plan"]["Plans"] = sides
    signature = row_of(plan).signatures[0]
    steering = Steering((Hint(signature, ("items", "orders"), 100, span),))
    accepted = {"nightly": Accepted(frozenset({signature}), "", steering=steering)}
    feedback = replace(constant([(row_of(plan), 5000)]), accepted=accepted)
    fleet.start("a", saved(tmp_path / "feedback.json", feedback)).observe(plan, with_hints(PLAIN, steering))
    assert fleet.episodes() == ({"learner_drift": [(signature, True)]} if drifts else {})


def test_the_demo_and_the_dashboard_use_the_shipped_monitors():
    assert MONITORS["learner_drift"] == DRIFT
    panels = json.loads((ROOT / "compose/grafana/dashboards/learner.json").read_text())["panels"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    selectors = re.findall(r'monitor="(\w+)"(?:,item="(\w+)")?', queries)
    assert {monitor for monitor, _ in selectors} == set(MONITORS)
    assert all(f" AS {item}" in MONITORS[monitor] for monitor, item in selectors)
