"""The core of the engine: writes go in, in order of time, and pages come out. It touches no file and no clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore.writes import Series
from retroscope.rql.plan import Plan
from retroscope.rql.tree import Expr
from retroscope.workers.feeder import Feeder
from retroscope.workers.frame import Layout
from retroscope.workers.gauges import Gauges
from retroscope.workers.general.compiler import Lives
from retroscope.workers.items import Condition, Engine
from retroscope.workers.kernels.program import Program
from retroscope.workers.matches import Matches
from retroscope.workers.pages import Page
from retroscope.workers.pieces import Pieces

BATCH_ROWS = 1 << 17
_VALUES_IN_BATCH = 1 << 23  # over all the columns of a long program


# Freeing one large array teaches glibc to keep that much memory, not fetch fresh pages from Linux for every batch.
np.empty(30 << 20, np.uint8)


class Control:
    """How a driver steers the searches that it has started. Any thread may set these."""

    def __init__(self, poll: Callable[[], bool] = bool) -> None:
        """A search ends soon after `poll` returns true."""
        self.halted = False
        self.wants_rows = True
        self._poll = poll

    @classmethod
    def under(cls, parent: Control | None) -> Control:
        """Make a control that is halted with its parent, and can be halted alone."""
        return cls() if parent is None else cls(lambda: parent.halted)

    def pause(self) -> None:
        if self.halted or self._poll():
            raise Halted


class Halted(Exception):
    pass


class Search:
    def __init__(
        self,
        plan: Plan,
        control: Control,
        lives: Lives,
        *,
        start: int,
        opening: int | None,
        explains: bool = False,
        gauged: Sequence[Expr] = (),
    ) -> None:
        """Cuts before `start` only prepare the operators. The state that stands at `opening` makes a cut there."""
        query = plan.query
        self._start = start
        self._control = control
        self._feeder = Feeder(plan, opening)
        self._program = Program(plan, self._feeder.texts, has_ticks=opening is not None)
        has_pairs = any(map(plan.typer.by_pair, query.variables))
        self._layout = Layout(len(plan.nodes), per_key=query.per_key, has_pairs=has_pairs)
        engine = Engine(plan, self._feeder, self._program, lives, control.pause)
        self._condition = Condition(engine)
        self._pager = (
            Pieces(engine, explains=explains)
            if query.shape
            else Matches(engine, explains=explains, wants_rows=lambda: control.wants_rows)
        )
        self.gauges = Gauges(engine, gauged) if gauged else None
        self.is_over = False  # it has met a failure, or enough rows for LIMIT, and can be fed no more

    def feed(self, tables: Mapping[Series, pa.Table], until: int) -> Iterator[Page]:
        """Take the next writes, which are all that there are up to `until`."""
        rows = min(BATCH_ROWS, _VALUES_IN_BATCH // max(len(self._program), 1))
        for batch in self._feeder.batches(tables, until, rows):
            self._control.pause()
            frame = self._layout.frame(batch, len(self._feeder.keys))
            columns = self._program.run(frame)
            first = int(np.searchsorted(frame.times, self._start))
            if self.gauges:
                self.gauges.observe(frame, columns, first)
            matched, failure = self._condition.matches(frame, columns, first)
            yield from self._pager.pages(frame, columns, first, matched)
            if failure:
                yield Page(int(frame.times[first + len(matched)]) - 1, failure=failure)
            if first + len(matched) < len(frame.times):
                self.is_over = True
                return
