"""The global state at one cut, and what the query makes of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from retroscope.blockstore.values import labels_of, values_of
from retroscope.blockstore.writes import FOREVER, Series, times_of
from retroscope.rql.physical import Plan, in_order
from retroscope.rql.times import format_time, parse_time
from retroscope.rql.tree import Const
from retroscope.workers.evaluate.generate import MATCHED
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.gaps import describe
from retroscope.workers.rows import values_in
from retroscope.workers.scan.batch import capacity, grown
from retroscope.workers.sinks.cells import shown_cells
from retroscope.workers.sinks.pages import Page
from retroscope.workers.timeline.view import View
from retroscope.workers.timeline.witness import standing_in_witness
from retroscope.workers.values import shown

Move = Literal["stay", "back", "forward"]

MOST_VARIABLES = 32
MOST_VALUES = 200
MOST_KEYS = 50


def moment(view: View, time: int, move: Move) -> dict[str, Any]:
    """Describe the state at `time`, or at the cut before or after the one that stands there, if there is one."""
    cut = view.cut_until(time)
    target = None
    if move == "forward":
        target = view.cut_after(time)
    elif move == "back" and cut is not None:
        target = cut if cut < time else view.cut_until(cut - 1)
    if target is not None:
        time = cut = target
    logs = view.plan.query.logs
    others = sorted(each for each in view.snapshot.histories if each.log in logs and each not in view.job.series)
    listed = [*view.named, *others]
    verdict: dict[str, Any] = {"matched": None, "items": [], "why": [], "keys": [], "key_count": 0}
    verdict |= {} if cut is None else _verdict(view, time)
    is_possibly = view.plan.query.is_possibly
    witness = _witness(view, verdict["why"].pop()) if is_possibly and verdict["why"] else None
    answer = {
        "time": format_time(time),
        "cut": None if cut is None else format_time(cut),
        "moved": target is not None,
        "variables": [_listed(view, series, _state(view, series, time)) for series in listed[:MOST_VARIABLES]],
        "hidden_variables": len(listed[MOST_VARIABLES:]),
        "is_possibly": is_possibly,
        "witness": witness,
        **verdict,
    }
    warnings = view.warnings(time, time)
    # The query does not answer for the variables that it does not name.
    warnings += [
        describe(gap)
        for gap in view.snapshot.ledger.gaps
        if gap.start <= time <= gap.end and any(gap.variable == series.variable for series in others)
    ]
    return answer | {"warnings": warnings}


def _witness(view: View, reason: dict[str, Any]) -> dict[str, Any]:
    """From the last reason of a POSSIBLY match. A witness has values only for the variables that the query reads."""
    times = {node: parse_time(place["time"]) for node, place in reason["witness"].items()}
    left_out = FOREVER if reason["left_out"] is None else parse_time(reason["left_out"])
    return {
        "nodes": [{"node": node, "time": format_time(time)} for node, time in times.items()],
        "left_out": reason["left_out"],
        "skew_ns": reason["skew_ns"],
        "variables": [
            _listed(view, series, standing_in_witness(view, series, times, left_out))
            for series in view.named[:MOST_VARIABLES]
        ],
    }


def _state(view: View, series: Series, time: int) -> pa.Table | None:
    state = view.standing(series, time + 1)
    return None if state is None else view.alive_at(view.seen(state, by_key=True), time)


def _listed(view: View, series: Series, state: pa.Table | None) -> dict[str, Any]:
    """List the values that stand, or with very many the newest."""
    values: list[dict[str, Any]] = []
    hidden = 0
    if state is not None and len(state):
        hidden = max(len(state) - MOST_VALUES, 0)
        state = state[hidden:]
        columns = labels_of(state, "node"), labels_of(state, "key"), values_of(state), times_of(state).tolist()
        values = [
            {"node": node, "key": key, "value": shown(value), "written": format_time(written)}
            for node, key, value, written in zip(*columns, strict=True)
        ]
        # The page shows a node's last value, and at one time a write with the key outranks one without.
        values.sort(key=lambda each: (each["written"], each["key"] is not None))
    is_named = series in view.job.series
    return {"log": series.log, "name": series.variable, "is_named": is_named, "values": values, "hidden": hidden}


def _verdict(view: View, time: int) -> dict[str, Any]:
    sink = _OneKey(view.plan) if view.is_one_key else _AllKeys()
    shows_an_age = any(step.op == "now" for step in in_order(item.step for item in view.plan.shown))
    view.search(time, time, [sink], opens_at_start=shows_an_age and not view.plan.counts_cuts)
    verdict = sink.verdict()
    is_unknown = view.undecided is not None and not verdict["matched"]
    return verdict | ({"matched": None} if is_unknown or view.plan.query.when == Const(True) else {})


class _OneKey:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._found: dict[str, Any] = {"matched": False}  # a key that is finished has no cuts

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        if len(last := np.flatnonzero(cuts.verdicts[cuts.first :])[-1:] + cuts.first):
            cells, failures = shown_cells(self._plan, cuts, last)
            problems = {name: failure.message for name, failure in failures.get(0, {}).items()}
            *values, why = (values_in(each)[0] for each in cells.values())
            names, matched = (item.name for item in self._plan.shown), bool(cuts.verdicts[last[0]] == MATCHED)
            items = [
                {"name": name, "value": value, "problem": problems.get(name)}
                for name, value in zip(names, values, strict=True)
            ]
            self._found = {"matched": matched, "why": why if matched else [], "items": items}
        return ()

    def verdict(self) -> dict[str, Any]:
        return self._found


class _AllKeys:
    def __init__(self) -> None:
        self._holds = np.zeros(1, np.bool_)
        self._keys: list[Any] = []

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        self._holds, self._keys = grown(self._holds, (capacity(cuts.scan.groups),)), cuts.scan.keys.texts
        events = np.flatnonzero(cuts.verdicts[cuts.first :]) + cuts.first
        self._holds[cuts.group[events]] = cuts.verdicts[events] == MATCHED  # of a key's cuts, the last stays
        return ()

    def verdict(self) -> dict[str, Any]:
        matching = [self._keys[group] for group in np.flatnonzero(self._holds).tolist()]
        return {"matched": bool(matching), "keys": sorted(matching)[:MOST_KEYS], "key_count": len(matching)}
