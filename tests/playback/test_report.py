"""Verdicts, validators, and what reaches the store."""

import json
import re
import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from markdown_it import MarkdownIt

import retroscope
from tests.support.command_line import COMMAND, run
from tests.support.playback import DISAGREE, Bench, stand_in
from tests.support.servers import ROOT, wait_for


@pytest.fixture
def builds(notes):
    return stand_in("old", notes), stand_in("new", notes)


@pytest.mark.parametrize(
    ("script", "options", "status"),
    [
        ("all:ok", [], 0),
        ("old:error mended", [], 0),
        ("new:error broken", [], 1),
        ("all:error always", [], 3),
        ("new:plan SORT", [], 1),
        ("new:plan SORT", ["--fail-on", "compiles"], 0),
        ("new:columns b", [], 1),
        ("new:slow", [], 1),
        ("old:slow", [], 0),
    ],
)
def test_exit_status(bench, builds, script, options, status):
    bench.record({"j": script})
    ran = bench.replay(*builds, options=[*options, "--format", "json"])
    assert (ran.status, json.loads(ran.out)) == (status, bench.report)


def test_a_validator_of_ones_own_judges_a_finished_run(bench, builds):
    bench.record({"a": {"query": "all:plan CROSS_PRODUCT", "owner": "ann"}, "b": "all:ok"})
    assert bench.replay(*builds).status == 0
    rules = bench.folder / "rules.py"
    manual = (ROOT / "docs" / "playback.md").read_text()
    rules.write_text(manual.partition("```python")[2].partition("```")[0] + "\ndef broken(*_): return 1 / 0")
    ran = run("playback", "report", "--out", bench.out, "--validator", f"{rules}:no_cross_product")
    (finding,) = bench.report["findings"]
    assert (ran.status, finding["validator"], finding["owners"]) == (1, "no_cross_product", {"ann": 1})
    assert finding["message"] in ran.out
    ran = run("playback", "report", "--out", bench.out, "--validator", f"{rules}:broken")
    assert (ran.status, "the validator broken failed on the job a" in ran.err) == (2, True)


def test_a_jobs_text_stays_text(bench, builds):
    text = "\x1b[2J [red] ``` <b>x</b>\n```\n# @all"
    bench.record({text: {"query": f"new:error {text}", "owner": text}})
    ran = bench.replay(*builds)
    (path,) = (bench.out / "bugs").iterdir()
    page = MarkdownIt().render(path.read_text())
    assert "\x1b" not in ran.out + page
    assert "[red]" in ran.out
    assert set(re.findall(r"<(\w+)", page)) == {"h1", "h2", "p", "ul", "li", "pre", "code"}
    assert "@all" not in re.sub(r"(?s)<code.*?</code>", "", page)
    assert bench.keys(DISAGREE) == [text]


def test_results_can_be_queried_while_the_run_goes_on(bench, builds):
    gate = bench.folder / "gate"
    bench.record({"a": "new:error broken", "b": f"all:wait {gate}"})

    def watch():
        def seen():
            try:
                return bench.keys(DISAGREE)
            except (retroscope.StoreError, retroscope.QueryError):  # nothing has been logged yet
                return None

        try:
            return wait_for(seen, "the first result")
        finally:
            gate.touch()

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        bench.replay(*builds)
    assert watching.result() == ["a"]


def test_the_monitors_name_the_right_jobs(bench, builds):
    bench.record({fault: f"new:{fault} x" for fault in ("ok", "error", "crash", "plan", "slow", "columns")})
    bench.replay(*builds)
    monitors = tomllib.loads((ROOT / "compose" / "monitors" / "playback.toml").read_text())["monitor"]
    queries = {monitor["name"].removeprefix("playback_"): monitor["query"] for monitor in monitors}
    assert {name: bench.keys(f"{query} EPISODES") for name, query in queries.items()} == {
        "builds_disagree": ["crash", "error"],
        "plan_changed": ["plan"],
        "answer_changed": ["columns"],
        "crashed_or_hung": ["crash"],
        "compile_time_differs": ["slow"],
        "progress": [],
    }
    last = retroscope.open(bench.store).query(queries["progress"].replace("WHEN false", "")).rows()[-1]
    assert [last[item] for item in ("total", "done", "failed", "crashed", "hung")] == [6, 6, 2, 1, 0]

    dashboard = json.loads((ROOT / "compose" / "grafana" / "dashboards" / "playback.json").read_text())
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        name, item = re.search(r'monitor="playback_(\w+)"(?:,item="(\w+)")?', target["expr"]).groups()
        assert item is None or f"AS {item}" in queries[name]
        assert name in queries


def test_the_log_has_an_errors_first_line(bench, builds):
    bench.record({"a": "new:error no such table\nLINE 1: private", "b": "all:ok"})
    bench.replay(*builds)
    assert bench.keys('SELECT error FROM playback PER KEY WHEN "no such table" IN error') == ["a"]
    assert bench.keys("SELECT approximate FROM playback PER KEY WHEN COUNT(approximate) = 2") == ["b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--compare-results"], "needs --snapshot"),
        (["--compare-results", "--snapshot", "shop"], "cannot run jobs"),
        (["--fail-on", "results"], "needs --compare-results"),
    ],
)
def test_results_that_cannot_be_compared_are_refused(bench, builds, options, message):
    bench.record({"j": "all:ok"})
    ran = bench.replay(*builds, options=options)
    assert (ran.status, message in ran.err) == (2, True)


def test_another_harness_streams_in(tmp_path):
    bench = Bench(tmp_path, None)
    (tmp_path / "old.csv").write_text("candidate,job,status,plan,compile_ms\nold,1,ok,SCAN,2.5\nold,2,ok,SCAN,\n")
    assert run("playback", "stream", tmp_path / "old.csv", "--store", bench.store).out == "streamed 2 results\n"
    rows = [{"job": 1, "status": "ok", "plan": "SCAN"}, {"job": 2, "status": "crash", "stack_hash": "abc"}]
    lines = "".join(json.dumps({"candidate": "new", **row}) + "\n" for row in rows)
    subprocess.run([*COMMAND, "playback", "stream", "-", "--store", bench.store], input=lines.encode(), check=True)
    assert bench.keys(DISAGREE) == bench.keys('SELECT status FROM playback PER KEY WHEN "abc" IN stack_hash') == ["2"]
    assert bench.keys("SELECT plan_hash FROM playback PER KEY WHEN COUNT(plan_hash) > CARDINALITY(plan_hash)") == ["1"]


@pytest.mark.parametrize("row", ["a,2,fine,1", "a,2,ok,nan", "a,,ok,1", "a,2,ok,1,more"])
def test_a_bad_result_is_named_and_none_is_streamed(tmp_path, row):
    (tmp_path / "results.csv").write_text(f"candidate,job,status,compile_ms\na,1,ok,1\n{row}\n")
    ran = run("playback", "stream", tmp_path / "results.csv", "--store", tmp_path / "store")
    assert (ran.status, "results.csv:3: " in ran.err, (tmp_path / "store").exists()) == (2, True, False)
