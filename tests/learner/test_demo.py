import re
import subprocess

import psycopg

import retroscope
from learner_bridge.cli.demo import DRIFT
from learner_bridge.feedback import feedback_file
from tests.support.command_line import COMMAND


def test_the_demo_learns_catches_drift_and_closes_the_loop(hinting_server, tmp_path):
    dsn = hinting_server.new_database()
    command = [*COMMAND, "learner", "demo", "--store", tmp_path / "store", "--postgres", dsn]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    said = " ".join(ran.stdout.split())
    on_duckdb, on_postgres = re.findall(r"all operators, 95th percentile ([\d.]+) ([\d.]+)", said.replace("1,", "1"))
    assert float(on_duckdb[0]) > 4 * float(on_duckdb[1])
    assert float(on_postgres[0]) > 10 * float(on_postgres[1])
    assert "So far this finds 0 episodes" in said
    assert re.search(r"Open episodes: [1-9]\d* before, 0 a day later", said)
    assert re.search(r"audit (accepted with|gets no hints)", said)
    assert "In the backend's CPU time" in said
    assert "all with equal results" in said

    feedback, store = feedback_file.load(tmp_path / "store/demo-feedback.json"), retroscope.open(tmp_path / "store")
    drift = store.query(f"{DRIFT} duckdb EPISODES")
    assert drift.complete
    assert {row["key"] for row in drift.rows()} == feedback.disabled.models
    # The shift undid two correlations, and exactly the models of joins that rest on one of them drifted.
    for signature, model in feedback.models.items():
        if feedback.lineages[model.version].engine == "duckdb" and model.target == "rows" and model.level == "exact":
            pairs = ("warehouse", "customers.region"), ("channel", "method")
            rests_on_one = any(one in model.subplan and other in model.subplan for one, other in pairs)
            assert (signature in feedback.disabled.models) == rests_on_one, model.subplan
    with psycopg.connect(dsn) as connection:
        assert connection.execute("SELECT nspname FROM pg_namespace WHERE nspname ~ 'retroscope'").fetchall() == []


def test_a_server_without_pg_hint_plan_is_refused_before_any_work(hinting_server, tmp_path):
    dsn = hinting_server.url() + "?options=-cdynamic_library_path%3D$libdir"
    command = [*COMMAND, "learner", "demo", "--store", tmp_path / "store", "--postgres", dsn]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert ran.stderr.startswith("error: the server needs pg_hint_plan")
    assert not (tmp_path / "store").exists()
