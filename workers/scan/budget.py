"""PER KEY: refusing a stored query whose work is its keys times its writes without a key, when both are many."""

from __future__ import annotations

from retroscope.rql.errors import QueryError
from retroscope.rql.physical import Plan

MOST_STEPS = 10**10
STEPS_OF_A_COPY = 50  # to give one key one write; to test whether it needs that write takes one
STEPS_FOR_EACH_WRITE = 5000  # work within this grows only as the store does, and is never refused
_TRIAL = 10  # the rest is estimated once one such part of the limit is spent


class Budget:
    def __init__(self, plan: Plan) -> None:
        facts = plan.typer.catalog.variables
        self._names = [each.variable.name for each in plan.inputs if not facts[each.variable].is_all_keyed]
        self._is_limited = bool(self._names) and not plan.is_standing
        self._may_stop = plan.stops_at_limit
        self._steps = self._writes = self._unkeyed = 0
        self.unkeyed_to_come = 0  # at least so many are in the range, and not yet spent on

    def spend(self, *, writes: int, unkeyed: int, tests: int, copies: int, keys: int) -> None:
        """Count the work for some writes, of which `unkeyed` have no key. Raises `QueryError`."""
        self._steps += tests + STEPS_OF_A_COPY * copies
        self._writes, self._unkeyed = self._writes + writes, self._unkeyed + unkeyed
        self.unkeyed_to_come = max(self.unkeyed_to_come - unkeyed, 0)
        if not self._is_limited or self._steps <= max(MOST_STEPS // _TRIAL, STEPS_FOR_EACH_WRITE * self._writes):
            return
        unkeyed = self._unkeyed + (0 if self._may_stop else self.unkeyed_to_come)
        if (steps := self._steps * unkeyed // max(self._unkeyed, 1)) > MOST_STEPS:
            raise QueryError(
                f"under PER KEY a write without a key makes a cut for every key: {keys:,} keys and {unkeyed:,} such "
                f"writes of {', '.join(self._names)} would take about {steps:.1e} steps, and the limit is "
                f"{MOST_STEPS:.0e}: narrow the range, or add to WHEN with AND a condition that few keys meet, "
                "such as MAX(keyed) > MIN(unkeyed)"
            )
