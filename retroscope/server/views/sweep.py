"""The engine's work at every cut, matching or not. A `Search` gives only the cuts that match."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from retroscope.blockstore.writes import EARLIEST, times_of
from retroscope.rql.tree import TEMPORAL, uses
from retroscope.server.views.subject import Subject, Tables
from retroscope.workers.batch import Array
from retroscope.workers.catalog import lives_of
from retroscope.workers.feeder import Feeder
from retroscope.workers.frame import Frame, Layout
from retroscope.workers.items import Condition, Engine
from retroscope.workers.kernels.program import Program
from retroscope.workers.kernels.vectors import Vector
from retroscope.workers.rows import error_of
from retroscope.workers.search import BATCH_ROWS


class Step(NamedTuple):
    frame: Frame
    columns: Sequence[Vector]
    first: int  # the cuts before this one only prepare the operators
    matched: Array  # of the cuts from `first` on


class Sweep:
    def __init__(self, subject: Subject, start: int, end: int) -> None:
        """It opens at the cut that stands at `start`, so that where a view begins does not change what PREV sees."""
        plan, horizon = subject.plan, subject.snapshot.ledger.horizon
        standing = subject.cut_until(start)
        opening = start if standing is None else standing
        # An opening makes a cut for every key, which would be new to most of them.
        is_disturbed = not subject.is_one_key and uses(plan.query.when, TEMPORAL | {"alive"})
        if is_disturbed:
            states = (subject.standing(series, opening + 1) for series in subject.job.series)
            opening = min((int(times_of(state)[0]) for state in states if state is not None), default=opening)
        self._opening = opening if horizon is None else max(opening, horizon)
        self._end = end
        self._subject = subject
        feeder = Feeder(plan, horizon if is_disturbed else self._opening)
        program = Program(plan, feeder.texts, has_ticks=True)
        lives = lives_of(subject.snapshot.ledger, plan.query.nodes)
        self.engine = Engine(plan, feeder, program, lives, subject.control.pause)

    def steps(self, observe: Callable[[Tables], object] = bool) -> Iterator[Step]:
        """Add any columns to `engine` first. `observe` is shown all the writes that are read."""
        engine, plan = self.engine, self.engine.plan
        condition = Condition(engine)
        has_pairs = any(map(plan.typer.by_pair, plan.query.variables))
        layout = Layout(len(plan.nodes), per_key=plan.query.per_key, has_pairs=has_pairs)
        rows = max(BATCH_ROWS // (1 + len(engine.program) // 256), 1)
        begin = EARLIEST if plan.lookback_ns is None else max(self._opening - plan.lookback_ns, EARLIEST)
        for tables, until in self._subject.writes(min(begin, self._end), self._end):
            observe(tables)
            for batch in engine.feeder.batches(tables, until, rows):
                engine.pause()
                frame = layout.frame(batch, len(engine.feeder.keys))
                columns = engine.program.run(frame)
                first = int(np.searchsorted(frame.times, self._opening))
                matched, failure = condition.matches(frame, columns, first)
                if failure:
                    raise error_of(failure, plan.query)
                yield Step(frame, columns, first, matched)
