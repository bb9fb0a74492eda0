"""A real Prometheus scrapes the stack's own commands, which run around a real broker."""

import contextlib
import functools
import json
import math
import re
import time
import tomllib
import urllib.error
import urllib.request

import pytest

import retrolog
from learner_bridge import Advisor
from playback_bridge.report.publisher import Result, ResultPublisher
from retroscope.demo import MONITORS
from tests.support.compose import FOLDER, Stack
from tests.support.learner import constant, row_of, saved, scan
from tests.support.servers import wait_for

DASHBOARDS = sorted((FOLDER / "grafana/dashboards").glob("*.json"))
MORE_MONITORS = sorted((FOLDER / "monitors").glob("*.toml"))
# What Grafana fills in.
VARIABLES = {"__rate_interval": "20s", "__interval": "5s", "__range": "15m", "monitor": ".+"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, kafka):
    options = " ".join(f"--monitors /monitors/{file.name}" for file in MORE_MONITORS)
    with Stack(tmp_path_factory.mktemp("stack"), kafka.url(), options) as stack, running_learner(stack):
        log_playback(stack)
        wait_for(lambda: "Server is ready" in stack.output("prometheus"), "Prometheus to start")
        wait_for(lambda: len(stack.samples("up == 1")) == 2, "the server and ingest to be scraped")
        yield stack


def log_playback(stack):
    bridge = ResultPublisher(stack.topic_url)
    for build, plan_hash, compile_ms in ("old", "scan", 5.0), ("new", "seek", 50.0):
        bridge.join(build, jobs=1)
        bridge.publish(Result(build, "job", "ok", plan_hash, compile_ms, None, "owner"))
    assert bridge.close()


@contextlib.contextmanager
def running_learner(stack):
    feedback = saved(stack.folder / "feedback.json", constant([(row_of(scan()), 100)]))
    with retrolog.connect(stack.topic_url, "optimizer") as node:
        Advisor(feedback, node).observe(scan(300), "/* job='nightly' */ SELECT * FROM items")
        yield


def ask(stack, query, token):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    request = urllib.request.Request(f"{stack.server_url}/api/query", json.dumps({"query": query}).encode(), headers)
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)


def firing(stack, monitor):
    return stack.samples(f'ALERTS{{alertname="MonitorViolated", alertstate="firing", monitor="{monitor}"}}')


def test_a_query_runs_on_dask_and_needs_the_token(stack):
    wait_for(lambda: "Registered to" in stack.output("worker"), "the worker to join")
    wait_for(lambda: stack.samples('retroscope_monitor_value_peak{item="lag"} > 0'), "the demo to run")
    answer = ask(stack, "SELECT vr1 FROM setd WHEN COUNT(vr1) = 3 LIMIT 1", stack.token)
    assert set(answer["rows"][0]["vr1"]) == {"n1", "n2", "n3"}
    assert "Receive client connection" in stack.output("scheduler")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        ask(stack, "SELECT vr1 FROM setd", "wrong")


def test_the_demos_straggler_fires_its_alert(stack):
    wait_for(lambda: firing(stack, "setd_stale_replica"), "the alert")


def test_a_violation_of_two_milliseconds_fires_its_alert(stack):
    wait_for(lambda: stack.samples('retroscope_monitor_complete{monitor="setd_follower_ahead"} == 1'), "full data")
    assert not firing(stack, "setd_follower_ahead")
    with retrolog.connect(stack.topic_url, "n4") as node:
        node.log("setd").set("vr1", 10**9)
        time.sleep(0.002)
        node.log("setd").unset("vr1")
    wait_for(lambda: firing(stack, "setd_follower_ahead"), "the alert")
    assert stack.samples('retroscope_monitor_episodes_total{monitor="setd_follower_ahead"} == 1')
    alerts = [each for each in stack.prometheus("alerts")["alerts"] if each["labels"]["alertname"] == "MonitorViolated"]
    (link,) = (each["annotations"]["console"] for each in alerts if each["labels"]["monitor"] == "setd_follower_ahead")
    (start,) = stack.samples('retroscope_monitor_latest_start_seconds{monitor="setd_follower_ahead"} * 1000')
    assert link == f"http://localhost:8470/?monitor=setd_follower_ahead&at={float(start['value'][1]):.0f}"


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_every_query_of_a_dashboard_returns_data(stack, file):
    dashboard = json.loads(file.read_text())
    panels = [each for panel in dashboard["panels"] for each in (panel, *panel.get("panels", []))]
    expressions = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    assert expressions

    def has_data(expression):
        if "retroscope_query_seconds" in expression:  # a rate, which has a value only soon after a query
            ask(stack, "EXPLAIN SELECT vr1 FROM setd", stack.token)
        samples = stack.samples(re.sub(r"\$\{?(\w+)\}?", lambda found: VARIABLES[found[1]], expression))
        return any(not math.isnan(float(sample["value"][1])) for sample in samples)

    for expression in expressions:
        wait_for(functools.partial(has_data, expression), expression)


def test_the_dashboards_list_of_monitors_has_them_all(stack):
    (variable,) = json.loads((FOLDER / "grafana/dashboards/monitors.json").read_text())["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    names = {each["name"] for file in (MONITORS, *MORE_MONITORS) for each in tomllib.loads(file.read_text())["monitor"]}
    assert set(stack.prometheus(f"label/{label}/values", **{"match[]": metric})) == names


def test_every_series_that_an_alert_reads_exists(stack):
    rules = [rule for group in stack.prometheus("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    selectors = {
        found for rule in rules for found in re.findall(r"\b(?:retroscope_\w+|up\b)(?:\{.*?\})?", rule["query"])
    }
    assert len(selectors) >= len(rules)
    assert [selector for selector in selectors if not stack.samples(selector)] == []


def test_the_services_stop_in_good_order(stack):
    for name in "server", "demo", "ingest":
        stack.processes[name].terminate()
        assert stack.processes[name].wait(30) == 0, stack.output(name)
        assert "Traceback" not in stack.output(name)
