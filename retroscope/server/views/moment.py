"""The global state at one cut, and what the query makes of it."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from retroscope import completeness
from retroscope.blockstore.values import labels_of, values_of
from retroscope.blockstore.writes import Series, times_of
from retroscope.rql.times import format_time
from retroscope.rql.tree import Const, Var
from retroscope.server.views.subject import Subject
from retroscope.server.views.sweep import Sweep
from retroscope.workers.batch import capacity, grown
from retroscope.workers.items import Items
from retroscope.workers.values import shown

Move = Literal["stay", "back", "forward"]

MOST_VARIABLES = 32
MOST_VALUES = 200
MOST_KEYS = 50


def moment(subject: Subject, time: int, move: Move) -> dict[str, Any]:
    """Describe the state at `time`, or at the cut before or after the one that stands there, if there is one."""
    cut = subject.cut_until(time)
    target = None
    if move == "forward":
        target = subject.cut_after(time)
    elif move == "back" and cut is not None:
        target = cut if cut < time else subject.cut_until(cut - 1)
    if target is not None:
        time = cut = target
    logs = subject.plan.query.logs
    others = sorted(each for each in subject.snapshot.histories if each.log in logs and each not in subject.job.series)
    listed = [*subject.named, *others]
    verdict: dict[str, Any] = {"matched": None, "items": [], "why": [], "keys": [], "key_count": 0}
    answer = {
        "time": format_time(time),
        "cut": None if cut is None else format_time(cut),
        "moved": target is not None,
        "variables": [_state(subject, series, time) for series in listed[:MOST_VARIABLES]],
        "hidden_variables": len(listed[MOST_VARIABLES:]),
        **(verdict if cut is None else verdict | _verdict(subject, cut)),
    }
    warnings = subject.warnings(time, time)
    # The query does not answer for the variables that it does not name.
    warnings += [
        completeness.describe(gap)
        for gap in subject.snapshot.ledger.gaps
        if gap.start <= time <= gap.end and any(gap.variable == series.variable for series in others)
    ]
    return answer | {"warnings": warnings}


def _state(subject: Subject, series: Series, time: int) -> dict[str, Any]:
    """List the values that stand, or with very many the newest."""
    values: list[dict[str, Any]] = []
    hidden = 0
    if (state := subject.standing(series, time + 1)) is not None and len(state := subject.seen(state, by_key=True)):
        hidden = max(len(state) - MOST_VALUES, 0)
        state = state[hidden:]
        columns = labels_of(state, "node"), labels_of(state, "key"), values_of(state), times_of(state).tolist()
        values = [
            {"node": node, "key": key, "value": shown(value), "written": format_time(written)}
            for node, key, value, written in zip(*columns, strict=True)
        ]
    is_named = series in subject.job.series
    return {"log": series.log, "name": series.variable, "is_named": is_named, "values": values, "hidden": hidden}


def _verdict(subject: Subject, cut: int) -> dict[str, Any]:
    sweep = Sweep(subject, cut, cut)
    found = _of_one_key(sweep) if subject.is_one_key else _of_all_keys(sweep)
    return found | {"matched": None} if subject.plan.query.when == Const(True) else found


def _of_one_key(sweep: Sweep) -> dict[str, Any]:
    plan = sweep.engine.plan
    named = zip(plan.query.items, plan.items, strict=True)
    singles = {item.name: expr for item, expr in named if not isinstance(expr, Var)}
    items = Items(sweep.engine, list(singles.values()), explains=True)
    found: dict[str, Any] = {}
    for frame, columns, first, matched in sweep.steps():
        for row in items.show(frame, columns, np.arange(first, len(frame.times))):
            problems = {place: failure.message for place, failure in (row.failures or {}).items()}
            values = [
                {"name": name, "value": value, "problem": problems.get(place)}
                for place, (name, value) in enumerate(zip(singles, row.values, strict=True))
            ]
            found = {"matched": bool(matched[-1]), "why": row.why if matched[-1] else [], "items": values}
    return found


def _of_all_keys(sweep: Sweep) -> dict[str, Any]:
    keys = sweep.engine.feeder.keys
    holds = np.zeros(1, np.bool_)
    for frame, _, first, matched in sweep.steps():
        holds = grown(holds, (capacity(len(keys)),))
        holds[frame.groups[first:]] = matched  # of a key's cuts, the last stays
    matching = [keys.texts[group] for group in np.flatnonzero(holds).tolist()]
    return {"matched": bool(matching), "keys": sorted(matching)[:MOST_KEYS], "key_count": len(matching)}
