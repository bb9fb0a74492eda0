"""The time that a query over a large store spends compiling, in a new process."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import retroscope
from benchmarks.conditions import CONDITIONS, store_cluster
from benchmarks.figures import Figure, apart

_OTHERS = (
    "EXISTS a, b IN commit : (a - b >= 2)",
    "MAX(commit) > KTH(applied, FLOOR(COUNT(NODES) / 2) + 1) EPISODES LASTING 5ms",
)


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        store_cluster(Path(name, "store"), 5, 300_000)
        conditions = [*CONDITIONS.values(), *_OTHERS]
        cold = [apart(_compiling, name, f"cache{at}", condition)[0] for at, condition in enumerate(conditions)]
        loading_s, compiled = apart(_compiling, name, "cache0", conditions[0].replace("> 5", "> 70"))
    if compiled:
        raise AssertionError(f"other constants made it compile {compiled} loops")
    return [
        Figure(f"a new shape with an empty cache: the quickest of {len(cold)}", min(cold), "s"),
        Figure(f"a new shape with an empty cache: the slowest of {len(cold)}", max(cold), "s", at_most=1.5),
        Figure("other constants: nothing compiled, and loading takes", loading_s, "s"),
    ]


def _compiling(folder: str, cache: str, condition: str) -> tuple[float, int]:
    """Return the seconds spent in loading LLVM, translating and compiling, and the number of loops compiled."""
    from retroscope.workers.jit import Loop

    os.environ["XDG_CACHE_HOME"] = str(Path(folder, cache))
    seconds, compile_loop = [], Loop._compile

    def timed(loop: Loop, types: Any) -> Any:
        started = time.perf_counter()
        compiled = compile_loop(loop, types)
        seconds.append(time.perf_counter() - started)
        return compiled

    def cached() -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in Path(folder, cache).glob("retroscope/loops/*")}

    Loop._compile, before = timed, cached()
    retroscope.open(Path(folder, "store")).query(f"SELECT commit FROM raft WHEN {condition}", workers=1)
    return sum(seconds), len(cached() - before)
