"""The ten patterns of Timescales, in past MTL and in RQL, and seeded traces that keep and break them.

The formulas are from Dogan Ulus's Timescales benchmark (2019), https://github.com/doganulus/timescales. Each is the
body of an outer `historically`, which is left off: it would stay false from the first violation on.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Steps = Iterator[str]  # for each step, the letters that are true
Trace = dict[str, NDArray[np.bool_]]  # for each letter, its value at every step

_LOW, _HIGH = 3, 10
_FAULTY = 0.02  # of all waits and holds


class _Dice:
    def __init__(self, scale: int) -> None:
        self.low, self.high = _LOW * scale, _HIGH * scale
        self.random = random.Random(scale)

    def wait(self, least: int, letters: str = "") -> Steps:
        """The steps between two events that are `least` to `high` apart, or now and then just outside that."""
        apart = self.random.randint(least, self.high)
        if self.random.random() < _FAULTY:
            apart = self.random.choice([least - 1, self.high + 1, self.high + 2])
        yield from [letters] * (apart - 1)

    def spoilt(self, steps: list[str]) -> Steps:
        """Now and then p is wrong at one step."""
        if self.random.random() < _FAULTY:
            at = self.random.randrange(len(steps))
            steps[at] = steps[at].replace("p", "") if "p" in steps[at] else steps[at] + "p"
        yield from steps

    def noise(self, count: int) -> Steps:
        yield from self.random.choices(["", "p"], k=count)


def _after_q(held: str) -> Callable[[_Dice], Steps]:
    def cycle(dice: _Dice) -> Steps:
        yield from dice.spoilt([held + "q", *[held] * dice.high])
        yield from dice.noise(dice.high)

    return cycle


def _before_r(held: str) -> Callable[[_Dice], Steps]:
    def cycle(dice: _Dice) -> Steps:
        yield from dice.noise(dice.high)
        yield from dice.spoilt([*[held] * dice.high, held + "r"])

    return cycle


def _between(held: str) -> Callable[[_Dice], Steps]:
    def cycle(dice: _Dice) -> Steps:
        yield from dice.spoilt([held + "q", *dice.wait(dice.low, held), held + "r"])
        yield from dice.noise(1)

    return cycle


def _recurrence(dice: _Dice) -> Steps:
    yield "p"
    yield from dice.wait(1)


def _response(dice: _Dice) -> Steps:
    yield "p"
    yield from dice.wait(dice.low)
    yield "s"


def _repeated_between(inner: Callable[[_Dice], Steps]) -> Callable[[_Dice], Steps]:
    def cycle(dice: _Dice) -> Steps:
        yield "q"
        for _ in range(dice.random.randint(1, 7)):
            yield from inner(dice)
        yield "r"
        yield from dice.wait(1)

    return cycle


@dataclass(frozen=True)
class Pattern:
    """In both languages, A and B stand for a window's ends."""

    mtl: str
    rql: str
    cycle: Callable[[_Dice], Steps]

    def formula(self, scale: int) -> str:
        return re.sub(r"\b[pqrs]\b", r"{\g<0>}", _with_bounds(self.mtl, scale, ""))

    def condition(self, scale: int, node: str) -> str:
        return re.sub(r"\b[pqrs]\b", rf'\g<0>["{node}"]', _with_bounds(self.rql, scale, "ns"))

    def trace(self, scale: int, steps: int) -> Trace:
        dice, found = _Dice(scale), list[str]()
        while len(found) < steps:
            found.extend(self.cycle(dice))
        letters = sorted(set(re.findall(r"\b[pqrs]\b", self.mtl)))
        return {letter: np.array([letter in step for step in found[:steps]]) for letter in letters}


def _with_bounds(text: str, scale: int, unit: str) -> str:
    return re.sub(r"\b[AB]\b", lambda end: f"{(_LOW if end[0] == 'A' else _HIGH) * scale}{unit}", text)


def _between_q_and_r(mtl: str, rql: str, cycle: Callable[[_Dice], Steps]) -> Pattern:
    return Pattern(f"(r and (not q) and (once q)) -> ({mtl})", f"NOT (r AND NOT q AND ONCE(q)) OR {rql}", cycle)


_RESPONDS = Pattern(
    "(s -> (once[A:B] p)) and (not ((not s) since[B:] p))",
    "(NOT s OR ONCE(p, A TO B)) AND NOT SINCE(NOT s, p, B TO INF)",
    _response,
)
PATTERNS = {
    "AbsentAQ": Pattern("(once[:B] q) -> ((not p) since q)", "NOT ONCE(q, B) OR SINCE(NOT p, q)", _after_q("")),
    "AbsentBR": Pattern("r -> (historically[:B] (not p))", "NOT r OR ALWAYS(NOT p, B)", _before_r("")),
    "AbsentBQR": _between_q_and_r("(not p) since[A:B] q", "SINCE(NOT p, q, A TO B)", _between("")),
    "AlwaysAQ": Pattern("(once[:B] q) -> (p since q)", "NOT ONCE(q, B) OR SINCE(p, q)", _after_q("p")),
    "AlwaysBR": Pattern("r -> (historically[:B] p)", "NOT r OR ALWAYS(p, B)", _before_r("p")),
    "AlwaysBQR": _between_q_and_r("p since[A:B] q", "SINCE(p, q, A TO B)", _between("p")),
    "RecurGLB": Pattern("once[:B] p", "ONCE(p, B)", _recurrence),
    "RecurBQR": _between_q_and_r(
        "(once[:B] (p or q)) since q", "SINCE(ONCE(p OR q, B), q)", _repeated_between(_recurrence)
    ),
    "RespondGLB": _RESPONDS,
    "RespondBQR": _between_q_and_r(
        f"({_RESPONDS.mtl}) since q", f"SINCE({_RESPONDS.rql}, q)", _repeated_between(_response)
    ),
}
