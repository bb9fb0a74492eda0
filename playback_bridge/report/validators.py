"""What counts as a regression. A validator returns a message for one, and otherwise None."""

from __future__ import annotations

import difflib
import functools
import itertools
import pkgutil
import runpy
from collections.abc import Callable, Sequence

from playback_bridge.model import Job, Outcome, PlaybackError
from playback_bridge.report.fingerprints import stack_hash

Validator = Callable[[Job, Outcome, Outcome], str | None]

_SLOWER_BY = 2
_SLOWER_BY_MS = 10
_CONTEXT_LINES = 2
_MOST_COMPARED_LINES = 500  # matching may take time in the cube of this


def compiles(job: Job, baseline: Outcome, candidate: Outcome) -> str | None:
    """A job that the baseline refuses too is no regression, but a new way of failing is."""
    if candidate.status == "ok":
        return None
    alone = baseline is candidate
    worse = baseline.status == "ok" or candidate.status not in ("error", baseline.status)
    return f"{candidate.status} {stack_hash(candidate)}" if alone or worse else None


def columns(job: Job, baseline: Outcome, candidate: Outcome) -> str | None:
    """A candidate of one's own need not give columns."""
    if baseline.columns and candidate.columns and baseline.columns != candidate.columns:
        return _diff("\n".join(baseline.columns), "\n".join(candidate.columns))
    return None


def results(job: Job, baseline: Outcome, candidate: Outcome) -> str | None:
    return None if candidate.doubt else candidate.difference or None


def plan(job: Job, baseline: Outcome, candidate: Outcome) -> str | None:
    if baseline.status == candidate.status == "ok" and baseline.plan != candidate.plan:
        return _diff(baseline.plan, candidate.plan)
    return None


def compile_time(job: Job, baseline: Outcome, candidate: Outcome) -> str | None:
    before, after = baseline.compile_ms, candidate.compile_ms
    if baseline.status == candidate.status == "ok" and before is not None and after is not None:  # noqa: SIM102
        if after >= max(_SLOWER_BY * before, before + _SLOWER_BY_MS):
            return f"{before:,.1f} ms became {after:,.1f} ms"
    return None


@functools.lru_cache(256)
def _diff(before: str, after: str) -> str:
    old, new = before.split("\n"), after.split("\n")
    if max(len(old), len(new)) <= _MOST_COMPARED_LINES:
        return _hunks(old, new)
    first = next(at for at, (one, other) in enumerate(itertools.zip_longest(old, new)) if one != other)
    start = max(first - _CONTEXT_LINES, 0)
    part = slice(start, start + _MOST_COMPARED_LINES)
    note = f"  ... only {_MOST_COMPARED_LINES} lines were compared, from the first change"
    return _hunks(old[part], new[part]) + (f"\n{note}" if max(len(old), len(new)) > part.stop else "")


def _hunks(old: list[str], new: list[str]) -> str:
    """Lines are matched without their indent, so that a new operator does not mark all below it as changed."""
    matcher = difflib.SequenceMatcher(None, [*map(str.lstrip, old)], [*map(str.lstrip, new)], autojunk=False)
    if matcher.a == matcher.b:  # type: ignore[attr-defined]
        matcher.set_seqs(old, new)
    hunks = []
    for hunk in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        lines = []
        for change, old_start, old_end, new_start, new_end in hunk:
            if change != "equal":
                lines += [f"- {line}" for line in old[old_start:old_end]]
            lines += [f"{' ' if change == 'equal' else '+'} {line}" for line in new[new_start:new_end]]
        hunks.append("\n".join(lines))
    return "\n  ...\n".join(hunks)


def load_validators(references: Sequence[str]) -> dict[str, Validator]:
    """Return ours, and those named as FILE.py:FUNCTION or MODULE:FUNCTION."""
    validators: dict[str, Validator] = {one.__name__: one for one in (compiles, results, columns, plan, compile_time)}
    for reference in references:
        place, _, name = reference.rpartition(":")
        if not place:
            raise PlaybackError(f"a validator is FILE.py:FUNCTION or MODULE:FUNCTION, not {reference}")
        if name in validators:
            raise PlaybackError(f"there is already a validator called {name}")
        try:
            found = runpy.run_path(place).get(name) if place.endswith(".py") else pkgutil.resolve_name(reference)
        except Exception as error:
            raise PlaybackError(f"the validator {reference} cannot be loaded: {error!r}") from None
        if not callable(found):
            raise PlaybackError(f"{place} has no function {name}")
        validators[name] = found
    return validators
