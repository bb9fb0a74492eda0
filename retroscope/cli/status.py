"""How a command ends."""

from __future__ import annotations

import enum


class Status(enum.IntEnum):
    OK = 0
    MATCH = 1
    FAILED = 2
    INCOMPLETE = 3
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class Finished(Exception):
    """Ends a command with a verdict. `typer.Exit` will not do, because Typer exits with 1 for failures of its own."""

    def __init__(self, status: Status) -> None:
        self.status = status


class Refused(Exception):
    """A command cannot do what was asked, for a reason that the message gives the user."""
