"""Each folder here holds what one version of the formats wrote: a store with frames still in its spool, a job
repository, and the learner's telemetry and feedback files.

They are never made anew: every later version must open them and give the same answers.
"""

import contextlib
import datetime
import json
import shutil
import sys
from pathlib import Path

import msgspec
import pytest

import retroscope
from learner_bridge.feedback import feedback_file
from learner_bridge.plans import telemetry_file
from learner_bridge.plans.hints import with_hints
from learner_bridge.plans.sources import read_file
from playback_bridge.replay.journal import Journal
from retroscope.monitors.definitions import Definition
from retroscope.monitors.runner import Runner
from tests.support.command_line import run


@pytest.fixture(params=["1"])
def version(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "copy")


@pytest.mark.parametrize("is_compacted", [False, True])
def test_the_answers_are_the_same(version, is_compacted):
    store = version / "store"
    assert any((store / "spool").iterdir())
    assert not is_compacted or run("compact", "--store", store).status == 0
    for text, answer in json.loads((version / "answers.json").read_text(encoding="utf-8")).items():
        found = json.loads(run("query", "--store", store, "--format", "json", "--context", 1, text).out)
        assert found | {"warnings": [warning.partition("; ")[0] for warning in found["warnings"]]} == answer


def test_a_monitor_resumes(version):
    definition = Definition("high", "SELECT MAX(count) AS top FROM app WHEN top > 0")
    assert Runner(retroscope.open(version / "store"), [definition]).statuses()[0].episodes == 1


def test_the_jobs_are_the_same_and_compile(version):
    dates = "--first-date", "2026-01-01", "--last-date", "2026-01-02"
    places = "--repository", version / "jobs", "--out", version / "out", "--store", version / "results"
    ran = run("playback", "run", *places, *dates, "--candidate", sys.executable, "--workers", 1)
    assert ran.status == 0, ran
    with contextlib.closing(Journal(version / "out")) as journal:
        results = list(journal.results())
        jobs = [msgspec.structs.asdict(job) | {"resources": journal.resources(job.id)} for job, _ in results]
    assert jobs == json.loads((version / "jobs.json").read_bytes())
    assert {(outcome.status, outcome.warnings) for _, (outcome,) in results} == {("ok", ())}


def test_no_part_of_a_feedback_file_is_lost(version):
    path = version / "learner/feedback.json"
    assert json.loads(msgspec.json.encode(feedback_file.load(path), order="sorted")) == json.loads(path.read_bytes())


def test_the_models_still_fit_their_plan(version):
    """A change to signatures or features would leave every saved model unused, or wrong."""
    (rows,) = read_file(version / "learner/plan.json", "17.2")
    feedback = feedback_file.load(version / "learner/feedback.json")
    assert with_hints("", feedback.steering("nightly", lambda: rows)).startswith('/*+ Rows("i" "o" #900) */')
    assert feedback.objection("nightly", "") is None and feedback.accepted["nightly"].is_plan(rows)


def test_the_telemetry_is_the_same(version):
    first = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    stored = telemetry_file.read(version / "learner/telemetry.parquet", first, first.replace(month=2))
    assert [row.actual_rows for row in stored if row.position == 0] == [100 * days for days in range(1, 11)]
    (rows,) = read_file(version / "learner/plan.json", "17.2", first.replace(day=9))
    held = [row for row in stored if row.time == rows[0].time]
    assert [(row.query, row.signatures) for row in held] == [(row.query, row.signatures) for row in rows]
    assert [row.features for row in held] == [pytest.approx(row.features) for row in rows]
