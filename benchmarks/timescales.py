"""The Timescales patterns beside Reelay, a monitor for past MTL in C++, on one core. A step is a nanosecond."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import reelay

import retroscope
from benchmarks.figures import Figure
from benchmarks.patterns import PATTERNS, Pattern, Trace
from benchmarks.workloads import BEGINNING, best_of, in_turns, labels
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series, make_writes
from retroscope.rql.times import format_time, parse_time

Rows = list[dict[str, Any]]

_STEPS = 1_000_000
_TRIAL_STEPS = 50_000
_LONGER = 100


def run() -> list[Figure]:
    return [figure for name in PATTERNS for figure in _measure(name)]


def _measure(name: str) -> list[Figure]:
    pattern = PATTERNS[name]
    short, long = pattern.trace(1, _STEPS), pattern.trace(_LONGER, _STEPS)
    start_of_slowed = {letter: values[: _STEPS // _LONGER].repeat(_LONGER) for letter, values in short.items()}
    with tempfile.TemporaryDirectory() as folder:
        changes = _ours(Path(folder, "changes"), pattern, 1, short)
        slowed = _ours(Path(folder, "slowed"), pattern, _LONGER, short, step_ns=_LONGER)
        every_short = _ours(Path(folder, "short"), pattern, 1, short, every_step=True)
        every_long = _ours(Path(folder, "long"), pattern, _LONGER, long, every_step=True)
        discrete_seconds = _compare(name, 1, short, changes, every_short)
        _compare(name, _LONGER, long, every_long)
        _compare(name, _LONGER, start_of_slowed, slowed)
        usage, theirs = _fastest_usage(pattern.formula(1), short)
        seconds, reelay_seconds = in_turns(changes, theirs)
        same_changes, same_steps = in_turns(changes, slowed), in_turns(every_short, every_long)
    return [
        Figure(f"{name}: Retroscope", _STEPS / seconds / 1e6, "M steps/s"),
        Figure(f"{name}: over Reelay's fastest ({usage})", reelay_seconds / seconds, "x", at_least=10),
        Figure(f"{name}: over Reelay's discrete monitor, run once", discrete_seconds / seconds, "x"),
        Figure(f"{name}: time at 100x windows, same changes", same_changes[1] / same_changes[0], "x", at_most=1.2),
        Figure(f"{name}: time at 100x windows, same steps", same_steps[1] / same_steps[0], "x", at_most=1.2),
    ]


def _ours(
    folder: Path, pattern: Pattern, scale: int, trace: Trace, *, step_ns: int = 1, every_step: bool = False
) -> Callable[[], Rows]:
    """Store the trace, and return the query for the episodes in which the formula is false."""
    tables = {}
    for letter, values in trace.items():
        steps = np.arange(_STEPS) if every_step else np.flatnonzero(np.diff(values, prepend=not values[0]))
        node = labels("n", np.zeros(len(steps)), 1)
        tables[Series("trace", letter)] = make_writes(time=BEGINNING + steps * step_ns, node=node, bool=values[steps])
    Store.open(folder, create=True).commit(tables, Ledger())
    text = f"""SELECT 1 AS one FROM trace WHEN NOT ({pattern.condition(scale, "n0")})
        ON TIME "{format_time(BEGINNING)}" TO "{format_time(BEGINNING + _STEPS * step_ns - 1)}" EPISODES"""

    def episodes() -> Rows:
        with retroscope.open(folder).stream(text, workers=1) as rows:
            return list(rows)

    return episodes


def _compare(name: str, scale: int, trace: Trace, *queries: Callable[[], Rows]) -> float:
    """Fail unless each query has the discrete monitor's verdict at every step. Return the monitor's seconds."""
    seconds, changes = best_of(_usages(PATTERNS[name].formula(scale))["discrete, condensed, full rows"](trace), 1)
    lengths = np.diff([*(change["time"] for change in changes), _STEPS])
    expected = np.repeat([change["value"] for change in changes], lengths)
    if not 0 < np.count_nonzero(~expected) < _STEPS / 2:
        raise AssertionError(f"{name} at {scale}x: the trace should break the formula, and mostly keep it")
    for query in queries:
        holds = np.ones(_STEPS, bool)
        for row in query():
            holds[parse_time(row["start"]) - BEGINNING : row["end"] and parse_time(row["end"]) - BEGINNING] = False
        if len(wrong := np.flatnonzero(holds != expected)):
            raise AssertionError(f"{name} at {scale}x: {len(wrong):,} verdicts are not Reelay's, from step {wrong[0]}")
    return seconds


def _fastest_usage(formula: str, trace: Trace) -> tuple[str, Callable[[], Rows]]:
    usages, trial = _usages(formula), {letter: values[:_TRIAL_STEPS] for letter, values in trace.items()}
    fastest = min(usages, key=lambda usage: best_of(usages[usage](trial))[0])
    return fastest, usages[fastest](trace)


def _usages(formula: str) -> dict[str, Callable[[Trace], Callable[[], Rows]]]:
    """Each makes its input from a trace, and returns the work to time."""

    def prepare(monitor: Callable[[str], Any], is_dense: bool, is_full: bool, trace: Trace) -> Callable[[], Rows]:
        rows = _rows(trace, is_dense=is_dense, is_full=is_full)
        return lambda: list(filter(None, map(monitor(formula).update, rows)))

    monitors = {
        "discrete": partial(reelay.discrete_timed_monitor, condense=False),
        "discrete, condensed": partial(reelay.discrete_timed_monitor, condense=True),
        "dense": reelay.dense_timed_monitor,
    }
    return {
        f"{kind}, {form}": partial(prepare, monitor, kind == "dense", form == "full rows")
        for kind, monitor in monitors.items()
        for form in ("full rows", "changes")
    }


def _rows(trace: Trace, *, is_dense: bool, is_full: bool) -> Rows:
    """A discrete monitor needs a row for each step. A dense one needs a row, with its time, only where any changes."""
    codes = sum(values.astype(int) << at for at, values in enumerate(trace.values()))
    changed = codes ^ np.concatenate([~codes[:1], codes[:-1]])
    shown = np.full_like(codes, -1) if is_full else changed
    pairs = list(zip(codes.tolist(), shown.tolist(), strict=True))
    row_of = {
        (code, mask): {letter: bool(code >> at & 1) for at, letter in enumerate(trace) if mask >> at & 1}
        for code, mask in set(pairs)
    }
    if not is_dense:
        return [row_of[pair] for pair in pairs]
    return [*({"time": step, **row_of[pairs[step]]} for step in np.flatnonzero(changed).tolist()), {"time": len(pairs)}]
