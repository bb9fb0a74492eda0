"""The losses that a run has yet to declare, kept few enough to fit in any frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from retrolog.frame import FOREVER, Loss
from retrolog.steps import REFUSAL, Groups, Steps, Variable, writes_in_order

MAX_LOSSES = 100
_MAX_DOUBTS = 1000


class Losses:
    def __init__(self) -> None:
        self._ended: list[Loss] = []
        # Since when each key has held a value that could not be logged.
        self._doubts: dict[tuple[Variable, Any], int] = {}

    def __bool__(self) -> bool:
        return bool(self._ended or self._doubts)

    def copy(self) -> Losses:
        twin = Losses()
        twin._ended, twin._doubts = self._ended.copy(), self._doubts.copy()
        return twin

    def rewind(self, now: int) -> None:
        """The clock is set back to `now`, and what is in doubt is so from then on."""
        self._doubts = {where: min(start, now) for where, start in self._doubts.items()}

    def add(self, losses: Iterable[Loss]) -> None:
        self._ended = _widened([*self._ended, *losses])

    def follow(self, steps: Steps, groups: Groups) -> None:
        """Note the losses that these steps begin and end."""
        if self._doubts or REFUSAL in groups or any(op.variable and not op.kind for op in groups):
            self.add(self._ended_by(steps))

    def declare(self, until: int) -> list[Loss]:
        """Hand over the losses so far. A store's gaps can only grow, so each frame lengthens those that go on."""
        ongoing = [Loss("value", start, until, *variable) for (variable, _), start in self._doubts.items()]
        losses, self._ended = self._ended, []
        return _widened(losses + ongoing)

    def _ended_by(self, steps: Steps) -> Iterable[Loss]:
        for stamp, op, key, value in writes_in_order(steps):
            if op is REFUSAL:
                yield Loss("clock", stamp, max(stamp, value))
            elif op.variable is None:
                continue
            elif op.kind:
                # A change leaves the rest of its set as doubtful as it was.
                if not op.change and (start := self._doubts.pop((op.variable, key), None)):
                    yield Loss("value", start, max(start, stamp - 1), *op.variable)
            elif len(self._doubts) < _MAX_DOUBTS or (op.variable, key) in self._doubts:
                self._doubts.setdefault((op.variable, key), stamp)
            else:
                yield Loss("value", stamp, FOREVER, *op.variable)


def _widened(losses: list[Loss]) -> list[Loss]:
    """Return few enough losses that cover all of these: first one for each variable, and then one for each cause."""
    scopes: tuple[Callable[[Loss], Loss], ...] = (
        lambda loss: Loss(loss.cause, 0, 0, loss.log, loss.variable),
        lambda loss: Loss(loss.cause, 0, 0),
    )
    for scope_of in scopes:
        if len(losses) > MAX_LOSSES:
            hulls: dict[Loss, tuple[int, int]] = {}
            for loss in losses:
                start, end = hulls.get(scope := scope_of(loss), (loss.start, loss.end))
                hulls[scope] = min(start, loss.start), max(end, loss.end)
            losses = [replace(scope, start=start, end=end) for scope, (start, end) in hulls.items()]
    return losses
