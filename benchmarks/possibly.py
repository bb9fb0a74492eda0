"""POSSIBLY on one core: beside the plain query, beside Z3 on the same windows, and as nodes and windows grow."""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import retroscope
from benchmarks import possibly_runs as runs
from benchmarks.figures import Figure
from benchmarks.possibly_runs import APART_NS, Trace
from benchmarks.workloads import best_of, in_turns
from retroscope.rql.times import format_time, parse_time

_WRITES = 1_000_000
_CUTS_FOR_Z3 = 100
_GROWTH = ((5, 50), (5, 500), (5, 5000), (15, 500), (50, 50), (50, 500), (50, 5000))  # nodes, and writes in the window


class Question(NamedTuple):
    name: str
    make: Callable[..., Trace]
    head: str
    condition: str
    of_pair: Callable[[dict[str, Any], dict[str, Any]], list[Any]] | None  # for Z3: what two nodes must all have

    def text(self, window: int | None = None) -> str:
        when = self.condition if window is None else f"POSSIBLY({self.condition}, {window * APART_NS}ns)"
        return f"{self.head} WHEN {when}"


_QUESTIONS = (
    Question(
        "staleness",
        runs.replication,
        "SELECT version FROM app",
        "MAX(version) - MIN(version) >= 2",
        lambda a, b: [a["version"] - b["version"] >= 2],
    ),
    Question(
        "two leaders",
        runs.elections,
        "SELECT role, term FROM app",
        'EXISTS a, b IN NODES : (a != b AND role[a] = "leader" AND role[b] = "leader" AND term[a] = term[b])',
        lambda a, b: [a["role"] == 1, b["role"] == 1, a["term"] == b["term"]],
    ),
    Question(
        "a lock",
        runs.lock,
        "SELECT holds FROM app PER KEY",
        "COUNT(h FOR h IN holds IF h) > 1",
        lambda a, b: [a["holds"] == 1, b["holds"] == 1],
    ),
    Question("a sum", runs.transfers, "SELECT balance FROM app", "SUM(balance) > 0", None),
)


def run() -> list[Figure]:
    cases = list(itertools.product(_QUESTIONS, (True, False)))
    return [figure for measure in (_compared, _growth) for case in cases for figure in measure(*case)]


def _name(question: Question, is_healthy: bool) -> str:
    return f"{question.name}, {'healthy' if is_healthy else 'racy'}"


def _count(folder: str, text: str) -> int:
    result = retroscope.open(folder).query(text, workers=1)
    if not result.complete:
        raise AssertionError(f"{text}: {result.warnings}")
    return result.cuts_matched


def _compared(question: Question, is_healthy: bool) -> Iterator[Figure]:
    name, trace = _name(question, is_healthy), question.make(5, _WRITES, is_healthy=is_healthy)
    with tempfile.TemporaryDirectory() as folder:
        runs.stored(trace, Path(folder))
        plainly, possibly = (_count(folder, question.text(window)) for window in (None, 50))
        if plainly or bool(possibly) == is_healthy:
            raise AssertionError(f"{name}: the plain query matches {plainly} cuts, and POSSIBLY {possibly}")
        plain_seconds, seconds = in_turns(
            lambda: _count(folder, question.text()), lambda: _count(folder, question.text(50))
        )
        yield from [Figure(f"{name}: cuts that match", 100 * possibly / _WRITES, "%")] * (not is_healthy)
        yield Figure(f"{name}: POSSIBLY", _WRITES / seconds / 1e6, "M cuts/s")
        yield Figure(
            f"{name}: time over the plain query's", seconds / plain_seconds, "x", at_most=question.of_pair and 30
        )
        if question.of_pair:
            z3_seconds = _z3_seconds(question, trace, folder)
            yield Figure(f"{name}: speed over Z3's", z3_seconds / (seconds / _WRITES), "x", at_least=300)


def _growth(question: Question, is_healthy: bool) -> Iterator[Figure]:
    for nodes, window in _GROWTH:
        writes = 75_000 if nodes * window < 100_000 else 15_000
        with tempfile.TemporaryDirectory() as folder:
            runs.stored(trace := question.make(nodes, writes, is_healthy=is_healthy), Path(folder))
            text, database = question.text(window), retroscope.open(folder)
            # Only cuts with a full window are timed, and a sum's few of them.
            last = window + (writes - window) // (1 if question.of_pair else max(nodes * window // 1000, 1)) - 1
            text += ' ON TIME "{}" TO "{}"'.format(*map(format_time, trace.times[[window, last]].tolist()))
            seconds, result = best_of(lambda: database.query(text, workers=1))  # noqa: B023
            name = f"{_name(question, is_healthy)}: {nodes} nodes, {window:,} in the window"
            yield Figure(
                name + ", some undecided" * (not result.complete), seconds / result.cuts_examined * 1e6, "µs/cut"
            )


def _z3_seconds(question: Question, trace: Trace, folder: str) -> float:
    """Return the time that Z3 takes to solve one cut. Finding the order and writing the formula are not counted."""
    import z3

    times, first = trace.times, 1000
    cuts, (start, end) = (
        range(first, first + _CUTS_FOR_Z3),
        map(format_time, times[[first, first + _CUTS_FOR_Z3 - 1]].tolist()),
    )
    rows = retroscope.open(folder).query(f'{question.text(50)} ON TIME "{start}" TO "{end}"')
    matching, pasts, seconds = {parse_time(row["time"]) for row in rows}, _pasts(trace, cuts.stop), 0.0
    for cut in cuts:
        solver, states = z3.Solver(), []
        last = [z3.Int(f"last{node}") for node in range(trace.nodes)]  # each node's last write in the state
        solver.add(last[trace.node[cut]] == cut)
        for node in range(trace.nodes):
            own = np.flatnonzero(trace.node[: cut + 1] == node)
            choices = own[np.searchsorted(times[own], times[cut] - 50 * APART_NS, "right") - 1 :].tolist()
            states.append(state := {name: z3.Int(f"{name}{node}") for name in trace.values})
            solver.add(z3.Or([last[node] == write for write in choices]))
            for write in choices:
                values = [state[name] == int(column[write]) for name, column in trace.values.items()]
                before = [each >= needed for each, needed in zip(last, pasts[write], strict=True)]
                solver.add(z3.Implies(last[node] == write, z3.And(values + before)))
        assert question.of_pair
        solver.add(z3.Or([z3.And(question.of_pair(a, b)) for a, b in itertools.permutations(states, 2)]))
        started = time.process_time()
        is_possible = solver.check() == z3.sat
        seconds += time.process_time() - started
        if is_possible != (times[cut] in matching):
            raise AssertionError(f"{question.name}: Z3 and Retroscope differ at the write {cut}")
    return seconds / len(cuts)


def _pasts(trace: Trace, count: int) -> list[list[int]]:
    """Return, for each of the first writes, the last write of each node that happened before it."""
    pasts, known, is_early = [], np.full((trace.nodes, trace.nodes), -1), trace.receivers < count
    senders, receivers = trace.senders[is_early], trace.receivers[is_early]
    for write, node in enumerate(trace.node[:count].tolist()):
        known[node] = np.max([known[node], *(pasts[sender] for sender in senders[receivers == write])], axis=0)
        known[node, node] = write
        pasts.append(known[node].tolist())
    return pasts
