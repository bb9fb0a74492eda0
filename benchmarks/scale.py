"""How time and memory grow with the store, and how soon a small question is answered."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import retroscope
from benchmarks.figures import Figure, apart
from benchmarks.workloads import STALENESS, best_of, in_turns, store_staleness
from retroscope.rql.times import format_time


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        small, medium, large = (Path(name, size) for size in ("small", "medium", "large"))
        store_staleness(small, 3, 1000)
        store_staleness(medium, 3, 10_000_000)
        blocks = store_staleness(large, 3, 100_000_000).snapshot().blocks
        _search(medium, 1)  # compiles the loops
        first_seconds, _ = best_of(partial(_search, large, 2), 1, time.perf_counter)
        cases = (medium, 1), (large, 1), (large, 2)
        searches = [partial(_search, *case) for case in cases]
        medium_seconds, large_seconds, two_seconds = in_turns(*searches, clock=time.perf_counter)
        medium_mb, large_mb, two_mb = (apart(_peak_megabytes, *case) for case in cases)
        database, instants = (
            retroscope.open(large),
            np.random.default_rng(0).integers(blocks[0].first, blocks[-1].last, 50),
        )
        texts = [f'SELECT vr1 FROM setd ON TIME "{format_time(instant)}"' for instant in instants.tolist()]
        instant_ms = [1e3 * best_of(lambda: database.query(text), 1, time.perf_counter)[0] for text in texts]  # noqa: B023
        command, imports = _commands_seconds(
            Path(name, "bytecode"),
            ["-m", "retroscope", "query", "--store", str(small), STALENESS],
            ["-c", "import numpy, pyarrow"],
        )
    return [
        Figure("100 M events: one worker", large_seconds, "s"),
        Figure("100 M events: two workers, before start states are saved", first_seconds, "s"),
        Figure("100 M events: two workers' speed over one's", large_seconds / two_seconds, "x", at_least=1.6),
        Figure("100 M events: peak memory, two workers", two_mb, "MB", at_most=500),
        Figure("100 M events over 10 M: time", large_seconds / medium_seconds, "x", at_most=11),
        Figure("100 M events over 10 M: peak memory", large_mb / medium_mb, "x", at_most=1.05),
        Figure("one instant of 100 M events: median of 50", statistics.median(instant_ms), "ms"),
        Figure("one instant of 100 M events: slowest of 50", max(instant_ms), "ms", at_most=50),
        Figure("retroscope query on a small store", command * 1e3, "ms"),
        Figure("retroscope query over importing NumPy and PyArrow", command / imports, "x", at_most=3),
    ]


def _search(folder: Path, workers: int) -> None:
    retroscope.open(folder).query(STALENESS, workers)


def _peak_megabytes(folder: Path, workers: int) -> float:
    _search(folder, workers)
    # `getrusage` would count the memory of the process that started this one.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _commands_seconds(bytecode: Path, *commands: list[str]) -> list[float]:
    """Run Python with each list of arguments in turn, and with compiled modules, as an installed package has them."""
    # PyArrow imports pandas wherever it finds it, and only the tests' environment has it.
    bytecode.mkdir()
    (bytecode / "pandas.py").write_text("raise ImportError")
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(bytecode),
        "PYTHONPATH": str(bytecode),
    }

    def start(arguments: list[str]) -> None:
        subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)

    return in_turns(*(partial(start, arguments) for arguments in commands), clock=time.perf_counter)
