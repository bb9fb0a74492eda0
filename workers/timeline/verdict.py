"""What `ON TIME` gives at one instant: whether WHEN holds, the items, and the values that make it true."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from retroscope.rql.errors import QueryError
from retroscope.rql.physical import Plan
from retroscope.rql.tree import Const
from retroscope.workers.evaluate.generate import MATCHED
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.rows import values_in
from retroscope.workers.sinks.cells import shown_cells
from retroscope.workers.sinks.ordering import CutError
from retroscope.workers.sinks.pages import Page
from retroscope.workers.timeline.view import View

MOST_KEYS = 50


@dataclass
class Verdict:
    matched: bool | None = False  # None if there is no WHEN, or it was not decided
    items: list[dict[str, Any]] = field(default_factory=list)
    why: list[dict[str, Any]] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)  # under PER KEY with none picked, some that match
    key_count: int = 0
    problem: str | None = None  # why WHEN could not be evaluated


def verdict_at(view: View, time: int) -> Verdict:
    """The view must be one that explains."""
    sink = _OneKey(view.plan) if view.is_one_key else _AllKeys(view.plan)
    try:
        view.on_time(time, sink)
    except CutError as error:
        return Verdict(None, problem=error.message)
    verdict = sink.verdict
    if (view.undecided is not None and not verdict.matched) or view.plan.query.when == Const(True):
        verdict.matched = None
    return verdict


def causing_nodes(view: View, instants: list[int]) -> list[str]:
    """Return the nodes that make WHEN true at these instants, in their order."""
    try:
        explaining = view.explaining() if instants else view
    except QueryError:  # explaining is more work than a cut may take
        return []
    causes = (cause for time in instants for cause in verdict_at(explaining, time).why)
    return list(dict.fromkeys(cause["node"] for cause in causes if "node" in cause))


class _OneKey:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.verdict = Verdict()  # a key that is finished has no cut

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
            self.verdict = Verdict(matched, items, why if matched else [])
        return ()


class _AllKeys:
    """Each key has at most one cut at an instant."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.verdict = Verdict()

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        verdict, events = self.verdict, cuts.matching()
        keys: list[Any] = [cuts.scan.keys.texts[group] for group in cuts.group[events].tolist()]
        listed = sorted(range(len(keys)), key=keys.__getitem__)[: MOST_KEYS - len(verdict.keys)]
        verdict.keys = sorted([*verdict.keys, *(keys[at] for at in listed)])
        verdict.key_count += len(keys)
        verdict.matched = verdict.key_count > 0
        if listed and not self._plan.query.is_possibly:  # whose causes are values of a witness, which is one key's
            *_, whys = shown_cells(self._plan, cuts, events[sorted(listed)])[0].values()
            verdict.why += [cause for why in values_in(whys) for cause in why]
        return ()
