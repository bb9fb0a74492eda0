"""A run's id, and the token that a message carries: the stamp of its send, and the run that sent it."""

from __future__ import annotations

import hashlib
import os
import re

from retrolog.frame import MARK_DIGITS

NOWHERE = "0" * MARK_DIGITS  # the mark of a run that does not log
TOKEN_LENGTH = 37
_PATTERN = re.compile(r"r1-([0-7][0-9a-f]{15})-([0-9a-f]{16})\.")


def mark_of(place: str) -> str:
    """Return how the id of a run begins that logs to `kafka:TOPIC`, or to `folder:` and a store's resolved path."""
    mark = hashlib.sha256(place.encode(errors="surrogateescape")).hexdigest()[:MARK_DIGITS]
    return mark if mark != NOWHERE else NOWHERE[1:] + "1"


def new_run_id(mark: str) -> str:
    return mark + os.urandom(8).hex()[MARK_DIGITS:]


def make_token(stamp: int, run_id: str) -> str:
    return f"r1-{stamp:016x}-{run_id}."


def parse_token(token: object) -> tuple[int, str] | None:
    """Return the stamp and the run's id, or None for anything that is not a token, as text or as ASCII bytes."""
    try:
        if isinstance(token, bytes | bytearray | memoryview) and len(token) == TOKEN_LENGTH:
            token = bytes(token).decode("latin-1")
        match = _PATTERN.fullmatch(token) if isinstance(token, str) else None
    except (TypeError, ValueError):  # a released view, or an object that only claims to be text
        return None
    return (int(match[1], 16), match[2]) if match else None
