"""Where a node's stamps have been, which tells what was misplaced if its wall clock turns out to have been ahead."""

from __future__ import annotations

from itertools import pairwise

from msgspec import Struct

from retrolog.frame import Loss
from retrolog.steps import STEP_ITEMS, Groups, Steps

MAX_LEAPS = 8
_SLACK_NS = 10**9
_CREDIBLE_NS = 60 * 10**9
_MAX_AGE_NS = 3600 * 10**9


def is_stranded(stamp: int, *, wall: int, system: int, max_skew_ns: int) -> bool:
    """Tell whether a stamp is too far ahead to be true. A failed wall clock reads below 0, and proves nothing."""
    return wall >= 0 and stamp > max(wall, system) + max_skew_ns + _SLACK_NS


class Trail(Struct, frozen=True, gc=False):
    """It goes on from one run of a node to the next, and begins anew when the clock is set back."""

    last: int = 0
    last_write: int = 0
    first: int = 0  # of the latest run
    leaps: tuple[int, ...] = ()  # the stamps before and after each of the latest jumps of over the allowed skew

    def after(self, steps: Steps, groups: Groups, max_skew_ns: int) -> Trail:
        last, leaps = steps[-STEP_ITEMS], self.leaps
        if last - self.last > max_skew_ns:
            pairs = pairwise([self.last, *steps[::STEP_ITEMS]])
            ends = (stamp for pair in pairs if pair[1] - pair[0] > max_skew_ns for stamp in pair if stamp)
            leaps = (*leaps, *ends)[-MAX_LEAPS:]
        last_write = max((items[-3] for op, items in groups.items() if op.variable), default=self.last_write)
        return Trail(last, last_write, self.first or steps[0], leaps)

    def misplaced(self, now: int) -> list[Loss]:
        """Return the losses of a stranded clock: where its writes belong, and where they lie."""
        if self.last_write <= now:
            return []
        ahead = [leap for leap in self.leaps if leap > now + _CREDIBLE_NS]
        # If all that are remembered lie ahead, an earlier one may too.
        leap = ahead[0] if 0 < len(ahead) < MAX_LEAPS else min(self.first, now)
        since = now - min(self.last - leap, _MAX_AGE_NS) - _SLACK_NS
        if ahead:  # the correction may have come long before it was noticed, as at a restart
            since = min(since, self.leaps[-len(ahead) - 1]) if len(ahead) < len(self.leaps) else since - _MAX_AGE_NS
        return [
            Loss("misplaced", max(since, 0), now),
            Loss("misplaced", leap if now < leap <= self.last_write else now, self.last_write),
        ]
