"""The filters that a model must pass on queries later than those it learned from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pvariance


@dataclass(frozen=True)
class Filters:
    """An error is the q-error less one, so half and double are both 100%."""

    min_engine_error: float = 1.0
    max_worst_error: float = 1.0
    max_mean_error: float = 0.10
    max_error_growth: float = 0.01

    def objection(self, engine_errors: Sequence[float], errors: Sequence[float]) -> str | None:
        """Name the first filter that fails. The errors are at least two, in order of time."""
        if fmean(engine_errors) < self.min_engine_error:
            return "the engine is good enough"
        if max(errors) > self.max_worst_error:
            return "worst error too high"
        if fmean(errors) > self.max_mean_error:
            return "mean error too high"
        if _growth(errors) > self.max_error_growth:
            return "not stable over time"
        return None


def _growth(errors: Sequence[float]) -> float:
    """How far the later half's mean exceeds the earlier half's, beyond the two standard errors that chance explains."""
    earlier, later = errors[: len(errors) // 2], errors[len(errors) // 2 :]
    standard_error = math.sqrt(sum(pvariance(half) / len(half) for half in (earlier, later)))
    return fmean(later) - fmean(earlier) - 2 * standard_error
