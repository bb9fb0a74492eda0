"""The search of a POSSIBLY query: writes and receipts go in, and decided cuts come out. It touches no file or clock."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from retroscope.blockstore.writes import Series, last_places
from retroscope.workers.causal.clocks import Clocks
from retroscope.workers.causal.deciding import FAILED, UNDECIDED
from retroscope.workers.causal.evaluator import SearchEvaluator, TrailEvaluator
from retroscope.workers.causal.generate import SearchProgram
from retroscope.workers.control import Control
from retroscope.workers.evaluate.evaluator import Evaluator, Verdicts
from retroscope.workers.evaluate.generate import NO_CUT, UNMATCHED, Program
from retroscope.workers.evaluate.search import Cuts, Programs, Search, failure_of
from retroscope.workers.jit import Bundle
from retroscope.workers.scan.batch import Batch
from retroscope.workers.scan.merging import Scan

_WORDS_IN_BATCH = 1 << 18  # each event has a clock, and room for a witness
_LEAST_IN_BATCH = 1 << 11


@dataclass
class PossibleCuts(Cuts):
    found: Bundle  # for each matching cut, what `deciding.note_witness` records


class PossibleSearch(Search):
    def __init__(self, programs: Programs, scan: Scan, control: Control, start: int, clocks: Clocks, edge: int) -> None:
        """No state leaves out a write up to `edge`."""
        assert isinstance(programs.condition, SearchProgram)
        self._decider = SearchEvaluator(programs.condition, scan, control.pause, clocks, edge=edge, start=start)
        self._undecided = np.empty(0, np.int32)  # the groups whose last cut was
        super().__init__(programs, scan, control, start)

    @property
    def is_undecided(self) -> bool:
        return len(self._undecided) > 0

    def _evaluator_of(self, program: Program) -> Evaluator:
        is_decider = isinstance(program, SearchProgram)
        return self._decider if is_decider else TrailEvaluator(program, self._scan, self._control.pause)

    def _batches(self, tables: Mapping[Series, pa.Table], until: int) -> Iterator[tuple[Batch, int]]:
        for batch in self._scan.batches(tables, until, max(_WORDS_IN_BATCH // len(self._plan.nodes), _LEAST_IN_BATCH)):
            yield batch, int(batch.time[-1])

    def _evaluated(self, found: Verdicts, until: int) -> Cuts:
        times, verdicts, failure = found.time, found.verdicts, None
        for follower in self._followers:
            assert isinstance(follower, TrailEvaluator)
            follower.found = self._decider.found
        if len(failed := times[verdicts == FAILED]):
            failure, until = (
                failure_of(self._decider.fault, self._plan.condition.expr, int(failed[0])),
                int(failed[0]) - 1,
            )
            verdicts[np.searchsorted(times, failed[0]) :] = NO_CUT
        undecided = times[verdicts == UNDECIDED]
        if len(undecided) or self.is_undecided:
            cuts = np.flatnonzero(verdicts != NO_CUT)
            last = cuts[last_places(found.group[cuts])]
            stands = np.setdiff1d(self._undecided, found.group[last])
            self._undecided = np.concatenate([stands, found.group[last[verdicts[last] == UNDECIDED]]])
        verdicts[verdicts == UNDECIDED] = UNMATCHED
        first, native = int(np.searchsorted(times, self._start)), dict(zip(self._native, found.values, strict=True))
        given = self._scan, times, found.group, verdicts, first, failure, until, native, self._measured, self._shown
        span = (int(undecided[0]), int(undecided[-1])) if len(undecided) else None
        return PossibleCuts(*given, found=self._decider.found, undecided=span)
