"""The code that sets a loop's timers and answers them, and the timers of ages."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from retroscope.rql.physical import Plan
from retroscope.workers.evaluate.layout import Domain
from retroscope.workers.evaluate.source import Source
from retroscope.workers.scan.batch import MISSING

OWNER_BITS = 16  # an alarm is its owner's number, with one of that owner's places in the group above it


class Alarms:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._answers: list[Callable[[], None]] = []

    def __bool__(self) -> bool:
        return bool(self._answers)

    @functools.cached_property
    def changed(self) -> str:
        """Whether a timer of this instant and group has changed a value."""
        return f"{self._source.table('changed', is_scratch=True)}[0]"

    def register(self, answer: Callable[[], None]) -> int:
        """`answer` writes the code for a timer of the group `g` and the place `member`, which is due at `t`."""
        self._answers.append(answer)
        return len(self._answers) - 1

    def arm(self, owner: int, member: str, armed: str, place: str, due: str) -> None:
        self._source.line(f"arm(heap, {armed}, {place}, {due}, g, ({member}) << {OWNER_BITS} | {owner})")

    def ring(self) -> None:
        self._source.line(f"owner, member = alarm & {(1 << OWNER_BITS) - 1}, alarm >> {OWNER_BITS}")
        for owner, answer in enumerate(self._answers):
            with self._source.block(f"if owner == {owner}"):
                answer()


class Ages:
    """A value that reaches a bound is written again with its own time, so whatever depends on it follows as usual."""

    def __init__(self, source: Source, domain: Domain, plan: Plan, alarms: Alarms) -> None:
        self._source, self._domain, self._alarms = source, domain, alarms
        bounds = [bound for bound in plan.age_bounds if plan.inputs[bound.number] in domain.aging]
        self._bounds = source.constant(np.array([len(bounds), *(word for bound in bounds for word in bound)]))
        self._variables = source.constant(np.array([each.number for each in domain.inputs]))
        self._armed = domain.table("armed", domain.stride, MISSING)
        self._owner = alarms.register(self._answer)

    def wind(self, rank: str) -> None:
        """Follow a value that has just been written."""
        with self._source.block("if code != MISSING"):
            self._arm(rank, self._source.let(self._domain.written_place(rank)), "variable")

    def _arm(self, rank: str, place: str, variable: str) -> None:
        domain = self._domain
        bound = self._source.let(f"next_bound({self._bounds}, {variable}, {domain.node_of(rank)}, t - written)")
        member = f"{place} - {domain.cell('0')} * {domain.stride}"
        self._alarms.arm(self._owner, member, self._armed, place, f"later(written, {bound})")

    def _answer(self) -> None:
        source, domain = self._source, self._domain
        place = source.let(f"{domain.cell('0')} * {domain.stride} + member")
        with source.block(f"if {self._armed}[{place}] == t"):
            rank, variable = source.let(f"member // {domain.stride}"), source.name()
            source.line(f"{self._armed}[{place}], {variable} = MISSING, {self._variables}[member % {domain.stride}]")
            source.line(f"code, written = {domain.values}[{place}], {domain.written}[{place}]")
            reached = f"next_bound({self._bounds}, {variable}, {domain.node_of(rank)}, t - written - 1) == t - written"
            with source.block(f"if code != MISSING and {reached}"):
                source.line(f"variable, {self._alarms.changed} = {variable}, 1")
                source.line(f"r, p = {domain.node_of(rank)}, {rank}" if domain.by_pair else f"r = {rank}")
            with source.block("elif code != MISSING"):
                self._arm(rank, place, variable)
