"""A job, and what a candidate made of it."""

from __future__ import annotations

import hashlib
import re
from typing import Literal

import msgspec

Status = Literal["ok", "error", "crash", "timeout"]
HASH_LENGTH = 12


class PlaybackError(Exception):
    """Something that the user can mend."""


class Job(msgspec.Struct, frozen=True):
    id: str
    date: str
    owner: str
    environment: str
    priority: int
    script: str


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    status: Status
    plan: str = ""
    compile_ms: float | None = None
    error: str = ""
    stack: str = ""
    approximate: bool = False
    unplanned: int = 0
    warnings: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # of each query in turn, as `name TYPE`
    cost: float | None = None
    run_ms: float | None = None
    results_hash: str = ""
    difference: str = ""  # from the baseline's results
    doubt: str = ""  # why the job cannot be compared


class Case(msgspec.Struct, frozen=True):
    """A job with all that its replay needs. Jobs of one `catalog` saw the same definitions."""

    job: Job
    catalog: str
    resources: dict[str, str]  # from name to digest


def mentions(text: str, resource: str) -> bool:
    """Whether the text has the name of what the resource defines, as a word."""
    word = resource.partition("/")[2].partition("(")[0].rpartition(".")[2].strip('"')
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.I))


def digest(text: str, length: int = 32) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:length]
