"""Closures that redo only what the writes since their last call have touched."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from retroscope.blockstore.values import FALSE, TRUE
from retroscope.rql.tree import Op
from retroscope.workers.general.faults import Fault, attempt, attempt_truth, needs, settled
from retroscope.workers.general.scene import Closure, Holder, Scene, Watch
from retroscope.workers.general.tallies import TALLIES


class Range(NamedTuple):
    name: int  # its place among the bound names
    members: Callable[[], Collection[Any]]


def remembered(scene: Scene, evaluate: Closure, watches: Collection[Watch], *, depends_on_time: bool) -> Closure:
    memories, number = scene.memories, scene.new_memory(type(None), watches)

    def closure() -> Any:
        memory = memories[number]
        if memory.dirty or memory.time is None or (depends_on_time and memory.time != scene.time):
            memory.dirty.clear()
            memory.outcome, memory.time = attempt(evaluate), scene.time
        return settled(memory.outcome)

    return closure


def aggregate(scene: Scene, expr: Op, over: Range, element: Closure, k: Closure, watches: Collection[Watch]) -> Closure:
    memories, bound, (name, domain) = scene.memories, scene.bound, over
    number = scene.new_memory(lambda: (TALLIES[expr.name](expr), {}, {}), watches)
    is_exists = expr.name == "running exists"

    def closure() -> Any:
        memory = memories[number]
        tally, elements, faults = memory.kept
        members = domain()
        for holder in memory.dirty:
            faults.pop(holder, None)
            if (old := elements.pop(holder, None)) is not None:
                tally.change(old, -1)
            if holder in members:
                bound[name] = holder
                new = attempt_truth(element, expr) if is_exists else attempt(element)
                if type(new) is Fault:
                    faults[holder] = new
                elif new is not None:
                    tally.change(new, 1)
                    elements[holder] = new
        memory.dirty.clear()
        if faults and not (is_exists and tally.result() is TRUE):
            raise next(iter(faults.values())).again()
        return tally.result(k())

    return closure


def pairs(
    scene: Scene, expr: Op, ranges: tuple[Range, Range], body: Closure, watches: Collection[Watch], pause: Closure
) -> Closure:
    """EXISTS over two members. A write makes it try again only the pairs that hold the writer."""
    memories, bound = scene.memories, scene.bound
    (first_name, first_domain), (second_name, second_domain) = ranges
    number = scene.new_memory(lambda: ({}, {}), watches)

    def closure() -> Any:
        memory = memories[number]
        dirty = memory.dirty
        hits: dict[Holder, dict[Holder, Any]]
        hits, faults = memory.kept
        if hits or faults:
            _forget(hits, dirty)
            _forget(faults, dirty)
        seconds = second_domain()
        fresh = [holder for holder in dirty if holder in seconds]
        is_long = len(seconds) > 100
        for first in first_domain():
            bound[first_name] = first
            if is_long:
                pause()
            for second in seconds if first in dirty else fresh:
                bound[second_name] = second
                try:
                    outcome = body()
                except Fault as fault:
                    faults.setdefault(first, {})[second] = fault.with_traceback(None)
                    continue
                if outcome is TRUE:
                    hits.setdefault(first, {})[second] = TRUE
                elif outcome is not FALSE and outcome is not None:
                    faults.setdefault(first, {})[second] = needs(expr, "a condition", outcome)
        dirty.clear()
        if faults and not hits:
            raise next(iter(next(iter(faults.values())).values())).again()
        return TRUE if hits else FALSE

    return closure


def _forget(rows: dict[Holder, dict[Holder, Any]], dirty: set[Holder]) -> None:
    for first, row in list(rows.items()):
        for second in row.keys() & dirty:
            del row[second]
        if first in dirty or not row:
            del rows[first]
