"""The demo's jobs: the TPC-H and TPC-DS queries, and scripts of the kind that a company's teams write."""

from __future__ import annotations

import functools
import subprocess
from pathlib import Path

from playback_bridge.jobs.recorder import record
from playback_bridge.jobs.sources import read_jobs
from playback_bridge.model import PlaybackError
from playback_bridge.replay.candidates import parse_candidate
from playback_bridge.replay.runner import today

PRODUCTION = "duckdb==1.1.3"  # the last release that comes with the TPC generators and queries
UPGRADE = "duckdb==2.0.1"
_HERE = Path(__file__).parent


def generate(folder: Path, suite: str, scale: float = 0.01) -> tuple[Path, Path]:
    """Make the database of `tpch` or `tpcds`, and a log of its queries."""
    database, log = folder / f"{suite}.duckdb", folder / f"{suite}.jsonl"
    command = [parse_candidate(PRODUCTION).python(), str(_HERE / "generate.py"), suite, str(scale), str(database)]
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        raise PlaybackError(f"the {suite} data could not be made: {done.stderr.decode(errors='replace').strip()}")
    log.write_bytes(done.stdout)
    return database, log


def record_demo(folder: Path) -> int:
    """Fill the repository `folder/jobs`, and delete the data that the jobs ran on. Return how many there are."""
    jobs = 0
    for suite, owner, scripts in ("tpch", "supply", [_HERE / "everyday"]), ("tpcds", "retail", []):
        database, log = generate(folder, suite)
        defaults = {"owner": owner, "environment": "production", "priority": 0, "time": str(today())}
        read = functools.partial(read_jobs, [log, *scripts], defaults)
        jobs += record(folder / "jobs", read, parse_candidate(PRODUCTION), str(database))
        database.unlink()
        log.unlink()
    return jobs
