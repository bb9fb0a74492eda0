"""Replay beside a bare loop of EXPLAIN and DESCRIBE, and its memory as the jobs grow tenfold."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import psutil

from benchmarks.figures import Figure
from playback_bridge.demo import generate

_FEW, _MANY = 1000, 10_000
_COMMAND = [sys.executable, "-m", "retroscope", "playback"]


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        database, log = generate(folder, "tpch")
        queries = [json.loads(line)["query"] for line in log.read_text().splitlines()]
        scripts = [f"-- {number}\n{queries[number % len(queries)]}" for number in range(_MANY)]  # no two are the same
        _, few_mb = _replay(folder / "few", database, scripts[:_FEW])
        # Side by side, so that a drift in the machine's speed reaches both.
        with ThreadPoolExecutor(1) as thread:
            bare = thread.submit(_bare_seconds, database, scripts)
            seconds, many_mb = _replay(folder / "many", database, scripts)
        bare_seconds = bare.result()
    return [
        Figure("bare EXPLAIN and DESCRIBE loop over TPC-H", _MANY / bare_seconds, "jobs a CPU-second"),
        Figure("playback run, from start to report, all processes", _MANY / seconds, "jobs a CPU-second"),
        Figure("playback run's rate over the bare loop's", bare_seconds / seconds, "x", at_least=0.7),
        Figure("a million such jobs on one build", seconds / _MANY * 1e6 / 60, "CPU-minutes"),
        Figure("10,000 jobs: peak memory, all processes", many_mb, "MB"),
        Figure("10,000 jobs over 1,000: peak memory", many_mb / few_mb, "x", at_most=1.1),
    ]


def _bare_seconds(database: Path, scripts: list[str]) -> float:
    with duckdb.connect(database, read_only=True, config={"threads": "1"}) as connection:
        started = time.thread_time()
        for script in scripts:
            connection.execute(f"EXPLAIN (FORMAT JSON) {script}").fetchall()
            connection.execute(f"DESCRIBE {script}").fetchall()
        return time.thread_time() - started


def _replay(folder: Path, database: Path, scripts: list[str]) -> tuple[float, float]:
    """Return the CPU seconds and peak megabytes of a run, which rebuilds the tables and streams to a store."""
    folder.mkdir()
    (folder / "log.jsonl").write_text("".join(json.dumps({"query": script}) + "\n" for script in scripts))
    record = [*_COMMAND, "record", "log.jsonl", "--repository=jobs", f"--database={database}"]
    subprocess.run(record, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    command = [*_COMMAND, "run", "--repository=jobs", f"--candidate={sys.executable}", "--store=store", "--workers=1"]
    before, peak_bytes = os.times(), 0
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, sum(one.memory_info().rss for one in (process, *process.children())))
            time.sleep(0.05)
    after = os.times()
    report = json.loads((folder / "playback-run" / "report.json").read_text())
    assert report["candidates"][0]["statuses"]["ok"] == len(scripts)
    return after.children_user + after.children_system - before.children_user - before.children_system, peak_bytes / 1e6
