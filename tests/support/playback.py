"""Recording and replaying through the command line, and a stand-in candidate whose faults the script chooses."""

import json
import shlex
import sys
from pathlib import Path

import psycopg

import retroscope
from tests.support.command_line import run
from tests.support.servers import ROOT

DISAGREE = "SELECT status FROM playback PER KEY WHEN CARDINALITY(status) > 1"
CACHE = ROOT / "build" / "cache"
# A job that hangs takes this long. The other jobs of its run must fit in it, also on a machine that stalls.
HANG_TIMEOUT = ["--timeout", "10s"]


class Bench:
    """A repository, a run's folder and a store, side by side."""

    def __init__(self, folder, database):
        self.folder, self.database = folder, database
        self.repository, self.out, self.store = folder / "jobs", folder / "out", folder / "store"

    def record(self, scripts, *options):
        """`scripts` maps each job's id to its script, or to more of a query log's fields."""
        log = self.folder / "log.jsonl"
        rows = [{"id": name, **(job if isinstance(job, dict) else {"query": job})} for name, job in scripts.items()]
        log.write_text("".join(json.dumps(row) + "\n" for row in rows))
        ran = self.record_paths(log, *options)
        assert ran.status == 0, ran.err

    def record_paths(self, *arguments):
        return run("playback", "record", "--repository", self.repository, "--database", self.database, *arguments)

    def arguments(self, *candidates, options=()):
        chosen = [part for candidate in candidates for part in ("--candidate", candidate)]
        places = "--repository", self.repository, "--out", self.out, "--store", self.store
        return [str(part) for part in ("playback", "run", *places, "--workers", 1, *chosen, *options)]

    def replay(self, *candidates, options=()):
        return run(*self.arguments(*candidates, options=options))

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    def outcomes(self):
        from playback_bridge.replay.journal import Journal

        journal = Journal(self.out)
        try:
            return {job.id: outcomes for job, outcomes in journal.results()}
        finally:
            journal.close()

    def verdicts(self):
        """Say of each job what came of comparing its results: the change, the cause for doubt, `same` or `not run`."""
        said = {job: "same" if outcomes[-1].results_hash else "not run" for job, outcomes in self.outcomes().items()}
        said |= {job: doubt["cause"] for doubt in self.report["doubts"] for job in doubt["jobs"]}
        changes = (one for one in self.report["findings"] if one["validator"] == "results")
        return said | {job: f"changed: {one['message']}" for one in changes for job in one["jobs"]}

    def keys(self, query):
        return sorted({row["key"] for row in retroscope.open(self.store).query(query).rows()})


def execute(url, sql):
    """Run SQL in a PostgreSQL session of its own, and return the rows of its first statement."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql.encode())
        return cursor.fetchall() if cursor.description else None


def stand_in(name, notes):
    """A script `NAME:FAULT` makes the candidate of that name fail so. Each job that it is given is noted in `notes`."""
    program = Path(__file__).with_name("stand_in_candidate.py")
    return "command:" + shlex.join([sys.executable, "-S", str(program), name, str(notes)])


def given(notes):
    """Return the process and the job of each request to compile so far."""
    lines = notes.read_text().split("\n")[:-1] if notes.exists() else []
    return [json.loads(line) for line in lines]
