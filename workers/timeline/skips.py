"""Going on past the cuts that cannot be evaluated, as when a node logs text in place of a number."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from retroscope.rql.times import format_time
from retroscope.workers.schedule.cursor import Sink
from retroscope.workers.schedule.feeding import Tables
from retroscope.workers.sinks.ordering import CutError
from retroscope.workers.timeline.marks import EpisodeMarks
from retroscope.workers.timeline.view import View

_MOST_ATTEMPTS = 60


class Skip(NamedTuple):
    """Nothing from `start` to `end` was searched."""

    start: int
    end: int
    reason: str

    @property
    def description(self) -> str:
        return f"the query skipped from {format_time(self.start)} to {format_time(self.end)}: {self.reason}"


def add_skip(skips: list[Skip], start: int, error: CutError, *, least_ns: int, until: int) -> int:
    """Note that nothing from `start` to an error was searched, and return where to try again.

    The leap grows by a quarter of what has been skipped in a row, so a long stretch takes few attempts.
    """
    failed_at, reason = max(error.time, start), error.message
    if skips and start <= skips[-1].end + 1:
        start, _, reason = skips.pop()
    end = max(min(failed_at + max((failed_at - start) // 4, least_ns) - 1, until), failed_at)
    skips.append(Skip(start, end, reason))
    return end + 1


def search_past_errors(
    view: View,
    start: int,
    end: int,
    marks: EpisodeMarks,
    sinks: Sequence[Sink] = (),
    observe: Callable[[Tables], object] = bool,
    *,
    least_ns: int,
) -> list[Skip]:
    """As `View.search`, and return what it had to skip."""
    skips: list[Skip] = []
    attempts = 0
    while start <= end:
        try:
            view.search(start, end, [marks, *sinks], observe)
            break
        except CutError as error:
            marks.interrupt(error.time)
            attempts += 1
            leap_ns = least_ns if attempts < _MOST_ATTEMPTS else end - start + 1
            start = add_skip(skips, max(error.time, start), error, least_ns=leap_ns, until=end)
    return skips
