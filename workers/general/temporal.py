"""PREV, ONCE and SINCE. Each keeps a state for every choice of the nodes that it names, and steps at every cut."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from retroscope.blockstore.values import FALSE, TRUE
from retroscope.rql.tree import Const, Op
from retroscope.workers.general.faults import Fault, attempt, attempt_truth, settled
from retroscope.workers.general.scene import Closure, Scene

# From a state, None at first, to the next. A state is a tuple that begins with the operator's outcome.
_Advance = Callable[[Any], tuple[Any, ...]]


def temporal(
    scene: Scene, expr: Op, args: Sequence[Closure], names: Sequence[int], nodes: Sequence[str]
) -> tuple[Closure, Closure]:
    """Return the closure that steps the operator, and the one that reads it."""
    memories, bound, number = scene.memories, scene.bound, scene.new_memory(dict)
    advance = _advancer(scene, expr, args)

    def step() -> None:
        states = memories[number].kept
        for choice in itertools.product(nodes, repeat=len(names)):
            for name, node in zip(names, choice, strict=True):
                bound[name] = node
            states[choice] = advance(states.get(choice))

    return step, lambda: settled(memories[number].kept[tuple([bound[name] for name in names])][0])


def _advancer(scene: Scene, expr: Op, args: Sequence[Closure]) -> _Advance:
    def truth(position: int) -> Any:
        return attempt_truth(args[position], expr) or FALSE

    match expr:
        case Op("prev"):
            return lambda state: (state and state[1], attempt(args[0]))
        case Op("once", (_, Const(int() as window_ns))):
            return lambda state: _within(state, truth(0), scene.time, window_ns)
        case Op("once"):
            return lambda state: state if state and state[0] is TRUE else (_either(truth(0), state and state[0]),)

    def since(state: Any) -> tuple[Any, ...]:
        held = FALSE if state is None or state[0] is FALSE else truth(0)
        return (_either(truth(1), state[0] if held is TRUE else held),)

    return since


def _within(state: Any, now: Any, time: int, window_ns: int) -> tuple[Any, ...]:
    last: Any = state[1] if state else FALSE
    ends: dict[type, tuple[Any, int]] = state[2] if state else {}
    if last is not FALSE:
        ends[type(last)] = last, time  # when the latest truth, or the latest fault, ceased to stand
    outcome = now
    for earlier, end in ends.values():
        if end > time - window_ns:
            outcome = _either(outcome, earlier)
    return outcome, now, ends


def _either(left: Any, right: Any) -> Any:
    if left is TRUE or right is TRUE:
        return TRUE
    return left if type(left) is Fault else right or FALSE
