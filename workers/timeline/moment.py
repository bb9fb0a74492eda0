"""The global state at one instant, and what the query makes of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from retroscope.blockstore.values import labels_of, values_of
from retroscope.blockstore.writes import FOREVER, Series, last_places, slots_of, times_of
from retroscope.rql.times import format_time, parse_time
from retroscope.workers.gaps import describe
from retroscope.workers.timeline.lanes import LaneChoice
from retroscope.workers.timeline.steps import Move, cut_until, step
from retroscope.workers.timeline.verdict import Verdict, verdict_at
from retroscope.workers.timeline.view import View
from retroscope.workers.timeline.witness import standing_in_witness
from retroscope.workers.values import shown

MOST_VARIABLES = 32
MOST_VALUES = 500


def moment(view: View, time: int, move: Move, choice: LaneChoice = LaneChoice()) -> dict[str, Any]:  # noqa: B008
    """Describe the state at `time`, or at the cut before or after it, if there is one."""
    target = step(view, time, move)
    time, cut = (time, cut_until(view, time)) if target is None else (target, target)
    logs = view.plan.query.logs
    others = sorted(each for each in view.snapshot.histories if each.log in logs and each not in view.job.series)
    listed = [*view.named, *others]
    verdict = Verdict(None) if cut is None else verdict_at(view, time)
    is_possibly = view.plan.query.is_possibly
    reason = verdict.why.pop() if is_possibly and verdict.why else None
    listing = _Listing(view, choice, verdict.why)
    answer = {
        "time": format_time(time),
        "cut": None if cut is None else format_time(cut),
        "moved": target is not None,
        "variables": [listing.of(series, _state(view, series, time)) for series in listed[:MOST_VARIABLES]],
        "hidden_variables": len(listed[MOST_VARIABLES:]),
        "is_possibly": is_possibly,
        "witness": reason and _witness(view, reason, listing),
        **vars(verdict),
    }
    warnings = view.warnings(time, time)
    # The query does not answer for the variables that it does not name.
    warnings += [
        describe(gap)
        for gap in view.snapshot.ledger.gaps
        if gap.start <= time <= gap.end and any(gap.variable == series.variable for series in others)
    ]
    return answer | {"warnings": warnings}


def _witness(view: View, reason: dict[str, Any], listing: _Listing) -> dict[str, Any]:
    """From the last reason of a POSSIBLY match. A witness has values only for the variables that the query reads."""
    times = {node: parse_time(place["time"]) for node, place in reason["witness"].items()}
    left_out = FOREVER if reason["left_out"] is None else parse_time(reason["left_out"])
    return {
        "nodes": [{"node": node, "time": format_time(time)} for node, time in times.items()],
        "left_out": reason["left_out"],
        "skew_ns": reason["skew_ns"],
        "variables": [
            listing.of(series, standing_in_witness(view, series, times, left_out))
            for series in view.named[:MOST_VARIABLES]
        ],
    }


def _state(view: View, series: Series, time: int) -> pa.Table | None:
    state = view.standing(series, time + 1)
    return None if state is None else view.alive_at(view.of_key(series, view.of_nodes(state)), time)


class _Listing:
    """Lists the values that stand. Of very many it keeps the causes, those of the leading nodes, and the newest."""

    def __init__(self, view: View, choice: LaneChoice, why: Sequence[dict[str, Any]]) -> None:
        self._view, self._choice = view, choice
        self._causes = {(Series(each["log"], each["variable"]), each["node"], each["key"]) for each in why}
        self._leading = {*choice.pinned, *(each["node"] for each in why)}

    def of(self, series: Series, state: pa.Table | None) -> dict[str, Any]:
        values, hidden = ([], 0) if state is None or not len(state) else self._values(series, state)
        is_named = series in self._view.job.series
        return {"name": self._view.name_of(series), "is_named": is_named, "values": values, "hidden": hidden}

    def _values(self, series: Series, state: pa.Table) -> tuple[list[dict[str, Any]], int]:
        picked = self._view.key if self._view.snapshot.histories[series].keys else None
        if picked is not None:  # a node has one value for it, which a write with no key may have given
            state = state.take(last_places(slots_of(state, ["node"])))
        nodes, keys = labels_of(state, "node"), labels_of(state, "key")
        is_cause = [
            (series, node, key if picked is None else picked) in self._causes
            for node, key in zip(nodes, keys, strict=True)
        ]
        ranks = {node: 1 if node in self._leading else 0 if self._choice.admits(node) else -1 for node in set(nodes)}
        rank = np.array([ranks[node] for node in nodes]) + is_cause
        admitted = np.flatnonzero(rank >= 0)
        kept = np.sort(admitted[np.argsort(rank[admitted], kind="stable")[-MOST_VALUES:]])
        state = state.take(kept)
        values = [
            {
                "node": nodes[at],
                "key": keys[at],
                "value": shown(value),
                "written": format_time(written),
                "is_cause": is_cause[at],
            }
            for at, value, written in zip(kept.tolist(), values_of(state), times_of(state).tolist(), strict=True)
        ]
        return values, len(admitted) - len(kept)
