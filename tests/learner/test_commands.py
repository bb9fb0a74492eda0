import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import duckdb
import msgspec
import pytest

import retroscope
from learner_bridge.feedback import feedback_file
from learner_bridge.feedback.registry import Feedback, Switches
from learner_bridge.postgres import explain
from tests.support.command_line import COMMAND, run
from tests.support.learner import MISJUDGED, constant, day, row_of, saved, scan
from tests.support.servers import ROOT

ITEMS, TAGS = row_of(scan()), row_of(scan(table="tags"))
TWO_LINEAGES = constant([(TAGS, 5)], version="v2", engine_version="170.1", onto=constant([(ITEMS, 100)]))
ACCEPTING = '{"format": 2, "accepted": {"job": {"models": [], "plan": "", "steering": %s}}}'


def learner(*arguments):
    return run("learner", *arguments)


def post(url, body, **headers):
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_from_saved_plans_to_served_hints(hinting_server, connection, tmp_path):
    telemetry, feedback = ("--telemetry", tmp_path / "t.parquet"), ("--feedback", tmp_path / "f.json")
    plans = [tmp_path / f"{number}.json" for number in range(4)]
    for number, path in enumerate(plans):
        path.write_text(json.dumps(explain(connection, MISJUDGED.format(day=number), analyze=True)))
        os.utime(path, (day(number).timestamp(),) * 2)
    assert learner("collect", *plans[:2], *telemetry, "--engine-version", "17").out == "added 2 plans\n"
    assert learner("collect", *plans, *telemetry, "--engine-version", "17").out.endswith("already had 2\n")
    counted = f"SELECT count(DISTINCT query), min(engine_version) FROM '{telemetry[1]}' WHERE actual_rows = 400"
    assert duckdb.sql(counted).fetchall() == [(4, "17")]

    windows = "--train-from", "2026-01-01", "--validate-from", "2026-01-03", "--until", "2026-01-05"
    assert re.search(r"rows +\d+  passed", learner("train", *telemetry, *feedback, *windows, "--min-samples", 2).out)
    samples = [tmp_path / str(number) / "report.sql" for number in (8, 9)]
    for path in samples:
        path.parent.mkdir()
        path.write_text(MISJUDGED.format(day=path.parent.name) + ";\n")
    tried = learner("trial", *samples, *feedback, "--postgres", hinting_server.url(), "--repeats", 2)
    assert re.match("report +accepted with .*the sizes from .* without hints", tried.out) and not tried.err, tried
    assert "accepted for report: " in learner("models", *feedback).out

    environment = {name: value for name, value in os.environ.items() if name != "RETROSCOPE_TOKEN"}
    command = [*COMMAND, "learner", "serve", *feedback, "--port", "0", "--store", tmp_path / "s", "--node-name", "n"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = server.stderr.readline().split()[-1] + "/api/models"
            assert url.startswith("http://127.0.0.1:")
            question = {"plan": explain(connection, MISJUDGED.format(day=50)), "job": "report"}
            status, answer = post(url, question)
            assert (status, answer["revision"]) == (200, 2)
            assert 'Rows("i" "o" #400)' in answer["hints"]
            hinted = explain(connection, answer["hints"] + MISJUDGED.format(day=50))
            assert not answer["passed_trial"]
            assert post(url, question | {"plan": hinted})[1]["passed_trial"]
            by_text = post(url, {"sql": MISJUDGED.format(day="$1"), "job": "report"})[1]
            assert (by_text["hints"], by_text["passed_trial"]) == (answer["hints"], True)
            assert not post(url, {"sql": "SELECT 1", "job": "report"})[1]["passed_trial"]
            own = post(url, {"sql": f"/*+ SeqScan(o) */ {MISJUDGED.format(day=9)}", "job": "report"})[1]
            assert (own["hints"], own["passed_trial"]) == ("", False)
            assert 400 in {round(it["predicted"]) for it in answer["models"] if it["model"]["target"] == "rows"}
            assert learner("disable", *feedback, "--job", "report").out == "revision 3; disabled: job report\n"
            assert [post(url, question)[1][field] for field in ("revision", "hints", "models")] == [3, "", []]
            assert post(url, {"plan": 5})[0] == post(url, {"job": "report"})[0] == 400
            assert post(url, question, Origin="http://localhost:1")[0] == 403
            feedback[1].unlink()
            assert post(url, question)[0] == 503
        finally:
            server.terminate()
    assert server.returncode == 0
    store = retroscope.open(tmp_path / "s")
    uses = store.query("SELECT why_not FROM learner_jobs PER KEY").rows()
    expected = ["not confirmed", None, None, "not confirmed", "hints of its own", *["switched off"] * 3]
    assert [(row["key"], row["why_not"].get("n")) for row in uses] == [("report", why) for why in expected]
    assert {row["hinted"]["n"] for row in store.query("SELECT hinted FROM learner PER KEY").rows()} == {400}


def test_a_trial_needs_no_models_and_says_when_it_has_no_cpu_time(hinting_server, connection, tmp_path):
    connection.execute("CREATE ROLE reader LOGIN IN ROLE pg_read_all_data")
    connection.execute("ALTER ROLE reader SET session_preload_libraries = pg_hint_plan")
    (tmp_path / "count.sql").write_text("SELECT count(*) FROM orders")
    dsn = hinting_server.url().replace("tester", "reader")
    tried = learner("trial", tmp_path / "count.sql", "--feedback", tmp_path / "f.json", "--postgres", dsn)
    assert (tried.status, tried.out) == (0, "count          gets no hints: no other plan\nrevision 1 holds 0 models\n")
    assert "is new, so there are no learned sizes" in tried.err and "judged by elapsed time" in tried.err


def test_a_file_has_format_2_only_while_it_holds_hints(tmp_path):
    path = tmp_path / "feedback.json"
    path.write_text(ACCEPTING % '{"off": ["nestloop"]}')
    assert learner("disable", "--feedback", path, "--job", "other").status == 0
    held = json.loads(path.read_bytes())
    assert (held["format"], held["accepted"]["job"]["steering"]["off"]) == (2, ["nestloop"])
    feedback_file.update(path, lambda held: msgspec.structs.replace(held, accepted={}))
    assert json.loads(path.read_bytes())["format"] == 1


def test_a_failed_collect_names_the_place_and_stores_nothing(tmp_path):
    good, bad, table = tmp_path / "good.json", tmp_path / "bad.log", tmp_path / "t.parquet"
    good.write_text(json.dumps(scan()))
    bad.write_text("LOG:  ready\nLOG:  duration: 1.0 ms  plan:\n\t{\n\t}\n")
    options = "--telemetry", table, "--engine-version", "17"
    assert learner("collect", good, *options).status == 0
    before = table.read_bytes()
    failed = learner("collect", good, bad, *options, "--ran-at", "2026-01-01")
    assert (failed.status, table.read_bytes()) == (2, before)
    assert failed.err.startswith(f"error: {bad}:2: not a PostgreSQL plan")
    assert "is not a telemetry table" in learner("collect", good, "--telemetry", bad, "--engine-version", "17").err
    assert set(tmp_path.iterdir()) == {good, bad, table}


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ("--model-version v1", ["v2"]),
        ("--engine-version 17", ["v2"]),
        ("--engine postgresql --engine-version 170.1", ["v1"]),
        ("--code-version 1", []),
        ("--window-holds 2026-01-10", []),
        ("--parameter penalty=0.1", []),
        ("--window-holds 2026-01-11", None),
        ("--engine duckdb --model-version v1", None),
        ("--parameter penalty", None),
        ("", None),
    ],
)
def test_purge_by_lineage(tmp_path, options, left):
    path = saved(tmp_path / "f.json", TWO_LINEAGES)
    assert learner("purge", "--feedback", path, *options.split()).status == (2 if left is None else 0)
    held = feedback_file.load(path)
    versions = sorted(model.version for model in held.models.values())
    assert versions == sorted(held.lineages) == (["v1", "v2"] if left is None else left)


def test_switches(tmp_path):
    feedback, key = ("--feedback", saved(tmp_path / "f.json", TWO_LINEAGES)), ITEMS.signatures[0]
    assert learner("disable", *feedback, "--all", "--model", key, "--account", "\x1b[2J").status == 0
    assert learner("enable", *feedback, "--all").out == f"revision 3; disabled: model {key}, account \\x1b[2J\n"
    typo = learner("disable", *feedback, "--model", "abc", "--job", "x")
    assert (typo.status, typo.err) == (2, "error: there is no model abc; nothing was changed\n")
    assert learner("disable", *feedback).status == 2
    assert feedback_file.load(feedback[1]).revision == 3


def test_writers_at_once_lose_no_change(tmp_path):
    path = saved(tmp_path / "f.json", TWO_LINEAGES)

    def disable(job):
        feedback_file.update(path, lambda held: held.switched(Switches(jobs=frozenset({job})), on=False))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(disable, map(str, range(24))))
    held = feedback_file.load(path)
    assert (len(held.disabled.jobs), held.revision) == (24, 25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 3, "models": []}', "has format 3"),
        ('{"models": {}}', "not a feedback file"),
        ('{"format": 1, "disabled": {"job": ["typo"]}}', "unknown field `job`"),
        (ACCEPTING % '{"off": ["nestloop off) */ SELECT"]}', "Invalid enum value"),
        (ACCEPTING % '{"sizes": [{"signature": "", "aliases": ["a", "*/"], "rows": 1}]}', "cannot name these aliases"),
        (ACCEPTING % '{"sizes": [{"signature": "gone", "aliases": ["a", "b"], "rows": 1}]}', "a hint has no model"),
        ("", "not a feedback file"),
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(tmp_path, text, message):
    (tmp_path / "f.json").write_text(text)
    ran = learner("disable", "--feedback", tmp_path / "f.json", "--all")
    assert (ran.status, (tmp_path / "f.json").read_text()) == (2, text)
    assert message in ran.err


def test_the_documented_file_is_the_format(tmp_path):
    (text,) = re.findall(r'```json\n(\{\n  "format".*?)```', (ROOT / "docs/learner.md").read_text(), re.S)
    (tmp_path / "f.json").write_text(text)
    held = feedback_file.load(tmp_path / "f.json")
    assert held != Feedback()
    assert json.loads(msgspec.json.encode(held)) == json.loads(text)


def test_bad_options(hinting_server, tmp_path):
    feedback, job = ("--feedback", saved(tmp_path / "f.json", TWO_LINEAGES)), tmp_path / "job.sql"
    job.write_text("SELECT 1")
    train = "train", "--telemetry", tmp_path / "t", *feedback, "--train-from", "2026-01-01", "--until", "2026-01-09"
    for arguments, message in (
        ((*train, "--validate-from", "2026-02-01"), "must begin before"),
        ((*train, "--validate-from", "soon"), '"soon" is not a time'),
        ((*train, "--validate-from", "2026-01-05", "--max-mean-error", "nan"), "finite"),
        ((*train, "--validate-from", "2026-01-05"), "No such file"),
        (("trial", job, *feedback, "--postgres", "", "--max-slowdown", "nan"), "finite"),
        (("trial", job, *feedback, "--postgres", ""), "the DSN is empty"),
        (("trial", job, *feedback, "--postgres", "hunter2"), "the DSN is neither"),
        (("trial", job, *feedback, "--postgres", hinting_server.url("missing")), '"missing" does not exist'),
        (("demo", "--store", tmp_path), "is not empty"),
    ):
        ran = learner(*arguments)
        assert ran.status == 2
        assert message in ran.err
        assert "Traceback" not in ran.err and "hunter2" not in ran.err
