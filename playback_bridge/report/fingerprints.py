"""Hashes that are equal for the same plan, or for the same fault met by different jobs."""

from __future__ import annotations

import re

from playback_bridge.model import HASH_LENGTH, Outcome, digest

_FRAMES = 12
_INCIDENTAL = (
    # Quoted text is mostly the job's own names. But a function's signature tells faults apart, as does a keyword.
    (
        re.compile(r"""(at or near )?(?<!\w)(?:"[^"]*"|'[^']*')"""),
        lambda found: found[0].lower() if found[1] or "(" in found[0] else "?",
    ),
    (re.compile(r"\b(?:0x[0-9a-f]+|\d+(?:\.\d+)?)\b", re.I), "N"),
    (re.compile(r"(?<![\w.])(?:/[\w.@+-]+)+/"), ""),
    (re.compile(r"\s+"), " "),
)


def normalise(line: str) -> str:
    for pattern, replacement in _INCIDENTAL:
        line = pattern.sub(replacement, line)
    return line.strip()


def stack_hash(outcome: Outcome) -> str | None:
    """Only an error's first line counts, since the others quote the job and guess at what it meant."""
    if outcome.status == "ok":
        return None
    frames = [line for line in outcome.stack.splitlines() if line.strip()][:_FRAMES]
    lines = [outcome.status, outcome.error.strip().partition("\n")[0], *frames]
    return digest("\n".join(normalise(line[:2000]) for line in lines), HASH_LENGTH)


def columns_hash(outcome: Outcome) -> str | None:
    return digest(repr(outcome.columns), HASH_LENGTH) if outcome.columns else None


def plan_hash(outcome: Outcome) -> str | None:
    return digest(outcome.plan, HASH_LENGTH) if outcome.status == "ok" else None
