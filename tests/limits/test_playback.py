"""Scripts, logs and candidates' answers of any size."""

import contextlib
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from playback_bridge.drivers.duckdb_engine import DuckDB
from playback_bridge.drivers.results import run_job
from playback_bridge.jobs.repository import Repository
from playback_bridge.jobs.sources import read_jobs
from playback_bridge.model import Outcome, PlaybackError
from playback_bridge.replay.candidates import parse_candidate
from playback_bridge.replay.channel import Channel, ProcessLost
from playback_bridge.report import validators
from tests.limits.capped import vast_file
from tests.limits.page import stated
from tests.support.command_line import run

DEFAULTS = {"owner": "ops", "environment": "production", "priority": 0, "time": "2026-01-01"}


def jobs(name, text=None):
    if text is not None:
        Path(name).write_text(text)
    return list(read_jobs([Path(name)], DEFAULTS))


def refuses(name, text, message):
    with pytest.raises(PlaybackError, match=message) as refusal:
        jobs(name, text)
    assert len(str(refusal.value)) < 500


def answer_of(program):
    """Return the outcome of a job on a candidate that is this Python program."""
    candidate = parse_candidate("command:" + shlex.join([sys.executable, "-Sc", f"import sys\ninput()\n{program}"]))
    with contextlib.closing(Channel(candidate)) as channel:
        try:
            return channel.ask({"op": "compile"}, Outcome, 120)
        except ProcessLost as lost:
            return lost.outcome


def test_a_sql_file():
    most = stated("A SQL file")
    message = f"longer than the limit of {most:,} characters"
    (job,) = jobs("a.sql", "-- owner:".ljust(most - 9) + "\nSELECT 1")
    assert (job.owner, len(job.script)) == ("ops", most)
    refuses("a.sql", "SELECT 1".ljust(most + 1), message)
    refuses(vast_file("a.sql").name, None, message)


def test_results():
    rows, characters = stated("A job's results under `--compare-results`")
    engine = DuckDB({"scratch": ".", "snapshot": None})
    engine.load({"fresh": True, "resources": {}})
    assert len(run_job(engine, f"FROM range({rows})")["results"][0]["rows"]) == rows
    halves = f"FROM range({rows // 2 + 1});" * 2
    for script in f"FROM range({rows + 1})", f"FROM range({10**12})", halves, f"SELECT repeat('x', {characters + 1})":
        assert f"limit of {rows:,} rows or {characters:,} characters" in run_job(engine, script)["doubt"]
    engine.close()


def test_a_row():
    most = stated("A row of a query log or of results")
    message = f"the row is longer than the limit of {most:,} characters"
    assert len(jobs("log", ('{"query": "SELECT 1"}'.ljust(most - 1) + "\n") * 2)) == 2
    assert [len(job.script) for job in jobs("log", "query\n" + "a" * most)] == [most]
    refuses("log", '{"query": "SELECT 1"}'.ljust(most + 1), f"log:1: {message}")
    refuses("log", "query\n" + f'"{"a" * 1000}\n",' * 50_000, message)
    refuses(vast_file("log", b'{"query": "SELECT 1"}\n').name, None, f"log:2: {message}")
    refuses("log", '{"query": ' + "[" * (most // 2), "log:1: the row is nested too deeply")


@pytest.mark.parametrize("field", ["id", "owner", "environment"])
def test_a_name(field):
    most = stated("The name of a job, owner or environment")
    assert getattr(jobs("log", json.dumps({"query": "FROM t", field: "𝄞" * most}))[0], field) == "𝄞" * most
    for length in most + 1, 10**6:
        refuses("log", json.dumps({"query": "FROM t", field: "a" * length}), f"log:1: {field} .* <= {most}$")


def test_candidates():
    def stream(count):
        Path("results").write_text("candidate,job,status\n" + "".join(f"c{at},j,ok\n" for at in range(count)))
        return run("playback", "stream", "results", "--store", "store")

    most = stated("Candidates")
    message = f"there are more candidates than the limit of {most}\n"
    assert stream(10**5).err == f"error: results:{most + 2}: {message}"
    assert stream(most).out == f"streamed {most} results\n"
    Repository(Path("jobs"), create=True)
    ran = run("playback", "run", "--repository", "jobs", *["--candidate", "command:true"] * 10 * most)
    assert ran.err == f"error: {message}"


def test_workers_and_timeouts():
    def complaint(*options):
        ran = run("playback", "run", "--repository", "absent", "--candidate", "command:true", *options)
        assert ran.status == 2
        return ran.err

    workers, hours = stated("Workers"), stated("The timeout of a job")
    assert "absent is not a job repository" in complaint("--workers", workers, "--timeout", f"{hours}h")
    for times in 1, 1000:
        assert re.search(rf"--workers.*\b{workers}\b", complaint("--workers", times * workers + 1))
        assert "at most a day" in complaint("--timeout", f"{times * hours * 3600 + 1}s")


def test_an_answer():
    most = stated("A candidate's answer")
    assert answer_of(f"""print('{{"status": "ok"}}'.ljust({most - 1}))""") == Outcome("ok")
    endless = answer_of("while True: sys.stdout.write(' ' * 65536)")
    assert (endless.status, endless.error.endswith(f"longer than the limit of {most:,} bytes")) == ("crash", True)
    nested = answer_of("""print('{"more": ' + '[' * 10**6)""")
    assert (nested.status, "breaks the protocol" in nested.error) == ("crash", True)


def test_a_stack():
    most = stated("A crash's stack")
    assert answer_of("sys.exit('a' * 10**7 + 'end')").stack == "a" * (most - len("end\n")) + "end"


def test_a_diff():
    def diff(before, after):
        return validators.plan(None, Outcome("ok", "\n".join(before)), Outcome("ok", "\n".join(after))).split("\n")

    most = stated("Lines of two plans that a diff covers")
    lines = [f"SCAN {at}" for at in range(most - 2)]
    assert diff(["A", *lines, "B"], ["C", *lines, "D"])[-2:] == ["- B", "+ D"]
    same = ["JOIN"] * 10**5
    found = diff([*same, "A", *same], [*same, "B", *["JOIN", "SCAN"] * 10**5])
    assert found[:4] == ["  JOIN", "  JOIN", "- A", "+ B"]
    assert found[-1] == f"  ... only {most} lines were compared, from the first change"
