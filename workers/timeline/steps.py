"""Stepping from one of a query's cuts to the next."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from retroscope.workers.evaluate.generate import NO_CUT
from retroscope.workers.evaluate.search import Cuts
from retroscope.workers.sinks.ordering import CutError
from retroscope.workers.sinks.pages import Page
from retroscope.workers.timeline.view import View

Move = Literal["stay", "back", "forward"]


def step(view: View, time: int, move: Move) -> int | None:
    """Return the cut before or after `time`, if there is one."""
    if move == "stay":
        return None
    return cut_after(view, time) if move == "forward" else cut_until(view, time - 1)


def cut_until(view: View, time: int) -> int | None:
    """Return the last cut at or before `time`."""
    # A key has cuts at the writes with no key only from its own first write, and until it is finished.
    written = view.write_until(time, has_key=_follows_a_key(view))
    if written is None or not (view.is_timed or _follows_a_key(view)):
        return written
    last = _CutsAround(view, time, written, time).last
    return written if last is None else last


def cut_after(view: View, time: int) -> int | None:
    has_key = _follows_a_key(view)
    if not (view.is_timed or has_key) or (standing := view.write_until(time, has_key=has_key)) is None:
        return view.write_after(time, has_key=has_key)
    written = view.write_after(time)
    following = _CutsAround(view, time, standing, view.searched_until if written is None else written).following
    return view.write_after(time, has_key=has_key) if following is None else following


def _follows_a_key(view: View) -> bool:
    return view.key is not None and view.plan.query.per_key


class _CutsAround:
    """Searches a range for the cuts on either side of a time."""

    def __init__(self, view: View, time: int, start: int, end: int) -> None:
        self._time = time
        self.last: int | None = None
        self.following: int | None = None
        try:
            view.search(start, end, [self])
        except CutError:  # no search gets past that cut, so the writes must do
            self.last, self.following = view.write_until(time), self.following or view.write_after(time)

    def pages(self, cuts: Cuts) -> Iterable[Page]:
        times = cuts.time[cuts.first :][cuts.verdicts[cuts.first :] != NO_CUT]
        if len(before := times[times <= self._time]):
            self.last = int(before[-1])
        if self.following is None and len(before) < len(times):
            self.following = int(times[len(before)])
        return ()
