"""What the agent costs ZooKeeper in CPU time for an update: an ensemble with it takes turns with one without it."""

from __future__ import annotations

import contextlib
import math
import re
import statistics
import tempfile
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from tools.zookeeper import jars
from tools.zookeeper.ensemble import Ensemble, Setup, client

# Two JVMs compile the same code differently, so the samples are fresh pairs of ensembles, not turns.
PAIRS = 15
T_95 = 2.145  # Student's t for PAIRS - 1 degrees of freedom
WARM_UP = ("update 500 1 /r1", "update 50000 100 /r1")
# Turns are short, so that whatever else the machine does falls on both ensembles alike.
TURNS = 24
# The updates of one turn, and how many are in flight at once.
LOADS = {"100 updates in flight": (1000, 100), "one synchronous client": (100, 1)}


def _cpu_s(ensemble: Ensemble) -> float:
    """Return the servers' CPU time, less that of their JIT compilers, which work in bursts long after a warm-up."""
    total_s = 0.0
    for process in (psutil.Process(server.process.pid) for server in ensemble.servers if server.process):
        total_s += sum(process.cpu_times()[:2])
        for thread in process.threads():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # the thread has just ended
                if "Compiler" in Path(f"/proc/{process.pid}/task/{thread.id}/comm").read_text():
                    total_s -= thread.user_time + thread.system_time
    return total_s


def _pair(folder: Path, *, agent_first: bool) -> dict[tuple[str, bool], float]:
    """Return the servers' CPU microseconds for an update, by load and by whether they have the agent."""
    costs_us = {}
    order = [agent_first, not agent_first]
    with contextlib.ExitStack() as stack:
        ensembles, sessions = {}, {}
        for agent in order:
            setup = Setup({"url": folder / "store"} if agent else None)
            ensembles[agent] = stack.enter_context(Ensemble(folder / str(agent), [setup] * 3))
            sessions[agent] = stack.enter_context(client(ensembles[agent].leader()))
            sessions[agent]("create /r1")
        for command in WARM_UP:
            for agent in order:
                sessions[agent](command)
        for load, (updates, in_flight) in LOADS.items():
            # Over all the turns, so that work which a server does between its own is counted.
            before_s = {agent: _cpu_s(ensembles[agent]) for agent in order}
            for agent in [*order, *reversed(order)] * (TURNS // 2):
                sessions[agent](f"update {updates} {in_flight} /r1")
            for agent in order:
                costs_us[load, agent] = 1e6 * (_cpu_s(ensembles[agent]) - before_s[agent]) / (TURNS * updates)
        for server in ensembles[True].servers:
            # An agent that has given up costs nothing. One that works says only where it logs.
            if re.findall(r"retrolog: (.*)", server.output) != [f"logging to setd as node {server.name}"]:
                raise RuntimeError(f"the agent did not log throughout:\n{server.output}")
    return costs_us


def run() -> list[Figure]:
    jars.build()
    pairs = []
    for number in range(PAIRS):
        with tempfile.TemporaryDirectory() as folder:
            pairs.append(_pair(Path(folder), agent_first=number % 2 == 0))
    figures = []
    for load in LOADS:
        without_us = statistics.mean(pair[load, False] for pair in pairs)
        ratios = [pair[load, True] / pair[load, False] for pair in pairs]
        figures += [
            Figure(f"{load}: three servers' CPU time for an update", without_us, "µs"),
            Figure("  with the agent over without", statistics.mean(ratios), "x"),
            Figure("  give or take, at 95% confidence", T_95 * statistics.stdev(ratios) / math.sqrt(PAIRS), "x"),
            Figure("  in the best pair", min(ratios), "x"),
            Figure("  in the worst pair", max(ratios), "x"),
        ]
    return figures
