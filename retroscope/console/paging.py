"""An answer a screen at a time. Rows are built only as they are asked for, and stay in the terminal's scrollback."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator
from typing import Literal

from prompt_toolkit import Application
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, Layout, Window

from retroscope.cli.reporting import Report
from retroscope.output.table import Table
from retroscope.output.terminal import Line
from retroscope.workers.rows import Row

Wish = Literal["screen", "line", "all", "stop"]

_WISHES: dict[str, Wish] = {
    **dict.fromkeys(("space", "pagedown"), "screen"),
    **dict.fromkeys(("enter", "down"), "line"),
    **dict.fromkeys(("q", "c-d"), "stop"),
    "a": "all",
}
_QUESTION = " More: Space a screen, Enter a line, a all, q stop "
_FEWEST_LINES = 5


class PagedReport(Report):
    _for_the_rest = "retroscope query --format jsonl gives them whole."

    def __init__(self) -> None:
        super().__init__("table")

    def __enter__(self) -> PagedReport:
        self._bar.expect_delay()
        return self

    def _show_table(self, table: Table, rows: Iterator[Row]) -> str | None:
        lines_left: float = self._lines_on_screen() - 1  # the query's last line stays in sight
        for page in self._pages(table, rows):
            self._bar.hide()
            while page:
                if lines_left <= 0:
                    if (wish := self._ask()) == "stop":
                        self._bar.expect_delay()
                        return "Stopped before the last row. The totals are of the whole answer."
                    lines_left = {"screen": self._lines_on_screen(), "line": 1, "all": math.inf}[wish]
                    if wish == "screen" and page[0] not in table.header:
                        page = table.header + page
                shown = int(min(lines_left, len(page)))
                self._out.show(page[:shown])
                page, lines_left = page[shown:], lines_left - shown
        return None

    def _pages(self, table: Table, rows: Iterator[Row]) -> Iterator[list[Line]]:
        while batch := list(itertools.islice(rows, self._lines_on_screen())):
            yield from table.pages(batch)
            self._bar.expect_delay()

    def _lines_on_screen(self) -> int:
        return max(self._out.height - 1, _FEWEST_LINES)

    def _ask(self) -> Wish:
        asked_ns = time.monotonic_ns()
        wish = _read_wish()
        self._started_ns += time.monotonic_ns() - asked_ns  # reading is no part of the query's time
        return wish


def _read_wish() -> Wish:
    keys = KeyBindings()
    for key, wish in _WISHES.items():

        @keys.add(key)
        def _(event: KeyPressEvent, wish: Wish = wish) -> None:
            event.app.exit(result=wish)

    @keys.add("c-c")
    @keys.add("<sigint>")
    def _(event: KeyPressEvent) -> None:
        event.app.exit(exception=KeyboardInterrupt)

    question = Window(FormattedTextControl([("reverse", _QUESTION)], show_cursor=False), dont_extend_height=True)
    return Application[Wish](Layout(question), key_bindings=keys, erase_when_done=True).run()
