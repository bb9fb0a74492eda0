"""A WATCH with a status line under its rows, so that a quiet system does not look like a stuck console."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rich.control import Control
from rich.segment import ControlType
from rich.text import Text

from retroscope.cli.watching import WatchReport
from retroscope.output.terminal import Screen
from retroscope.output.text import count, printable
from retroscope.workers.live.updates import Update

_ERASE_LINE = Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))
_TIME_OF_DAY = slice(len("2026-01-01T"), len("2026-01-01T00:00:00.000"))


def follow(updates: Iterator[Update]) -> None:
    """Show updates until they end, or until Ctrl-C, which is how a WATCH usually ends. The last status stays."""
    screen, report = Screen(), WatchReport("table")
    status = None
    try:
        with contextlib.suppress(KeyboardInterrupt):
            for update in updates:
                screen.control(_ERASE_LINE)
                report.show(update)
                status = _status(update)
                screen.print(status, end="", no_wrap=True, width=screen.width - len("^C") - 1)
    finally:
        screen.control(_ERASE_LINE)
        if status:
            screen.print(status)


def _status(update: Update) -> Text:
    reached = f" up to {printable(update.watermark[_TIME_OF_DAY])} UTC" if update.watermark else ""
    cuts = f"{update.cuts_matched:,} of {count(update.cuts_examined, 'cut')}{reached}"
    return Text.assemble(("" if update.complete else "INCOMPLETE: ", "bold red"), (cuts, "dim"))
