import json
import re
import tomllib

import pytest

import retrolog
import retroscope
from learner_bridge import Advisor
from learner_bridge.cli.demo import DRIFT
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.health import COVERAGE_QUERIES
from learner_bridge.feedback.registry import Switches
from tests.support.learner import constant, row_of, saved, scan
from tests.support.servers import ROOT

MONITORS = {
    monitor["name"]: " ".join(monitor["query"].split())
    for monitor in tomllib.loads((ROOT / "compose/monitors/learner.toml").read_text())["monitor"]
}
ITEMS, TAGS = row_of(scan()), row_of(scan(table="tags"))
BOTH = constant([(ITEMS, 100), (TAGS, 100)])


class Fleet:
    def __init__(self, folder):
        self.folder, self.nodes, self.now_ns = folder, [], 1_700_000_000 * 10**9

    def start(self, name, path):
        self.nodes.append(retrolog.connect(str(self.folder / "store"), name, wall_ns=self._tick))
        return Advisor(path, self.nodes[-1])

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


def test_the_demo_and_the_dashboard_use_the_shipped_monitors():
    assert MONITORS["learner_drift"] == DRIFT
    panels = json.loads((ROOT / "compose/grafana/dashboards/learner.json").read_text())["panels"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    selectors = re.findall(r'monitor="(\w+)"(?:,item="(\w+)")?', queries)
    assert {monitor for monitor, _ in selectors} == set(MONITORS)
    assert all(f" AS {item}" in MONITORS[monitor] for monitor, item in selectors)
