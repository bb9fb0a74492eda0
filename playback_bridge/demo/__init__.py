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
SNAPSHOT = "tpch.duckdb"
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
    """Fill the repository `folder/jobs`, and return how many there are. Only TPC-H's data is kept, as `SNAPSHOT`."""
    jobs = 0
    for suite, owner, scripts in ("tpch", "supply", [_HERE / "everyday"]), ("tpcds", "retail", []):
        database, log = generate(folder, suite)
        jobs += _record(folder / "jobs", [log, *scripts], owner, database)
        log.unlink()
    (folder / "tpcds.duckdb").unlink()
    return jobs


def record_reports(folder: Path) -> int:
    """Fill the repository `folder/reports` with jobs that only read the snapshot."""
    return _record(folder / "reports", [_HERE / "reports"], "finance", folder / SNAPSHOT)


def _record(repository: Path, paths: list[Path], owner: str, database: Path) -> int:
    defaults = {"owner": owner, "environment": "production", "priority": 0, "time": str(today())}
    return record(repository, functools.partial(read_jobs, paths, defaults), parse_candidate(PRODUCTION), str(database))
