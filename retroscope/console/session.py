"""The console's loop: read, answer, and survive whatever the answer does."""

from __future__ import annotations

import contextlib
import signal
from typing import TYPE_CHECKING

from prompt_toolkit.history import History, InMemoryHistory
from rich.text import Text

from retroscope.cli.failures import explain
from retroscope.cli.status import Refused
from retroscope.console.following import follow
from retroscope.console.guide import COMMANDS, greeting, help_lines
from retroscope.console.history import PrivateHistory
from retroscope.console.interrupts import interrupt_between_imports
from retroscope.console.lexemes import meaningful, queries
from retroscope.console.names import RecentNames
from retroscope.console.paging import PagedReport
from retroscope.console.prompt import RqlCompleter, make_prompt
from retroscope.output.overview import overview_parts
from retroscope.output.terminal import Screen
from retroscope.output.text import printable
from retroscope.rql.syntax.parser import is_watch
from retroscope.workers.sinks.context import MOST_EVENTS

if TYPE_CHECKING:
    from retroscope.api.database import Database
    from retroscope.api.remote import Server


class Session:
    def __init__(self, database: Database | Server) -> None:
        """Raises if the store or the server cannot be read."""
        self._database = database
        self._names = RecentNames(database.overview)
        self._explain_match = False
        self._context = 0

    def run(self) -> None:
        _say(*greeting(self._names.get()))
        prompt = make_prompt(RqlCompleter(self._names.get, COMMANDS), _history(), COMMANDS)
        signal.signal(signal.SIGINT, interrupt_between_imports)
        with contextlib.closing(self._names), contextlib.suppress(EOFError):
            while True:
                with contextlib.suppress(KeyboardInterrupt):  # at the prompt, or a second one while a query stops
                    self._carry_out(prompt.prompt())

    def _carry_out(self, text: str) -> None:
        """Run the queries in order, until one fails or is cancelled. Raises `EOFError` to leave."""
        for query in queries(text):
            try:
                self._dispatch(query)
            except KeyboardInterrupt:
                _say("", Text("Cancelled, so this is not the whole answer.", "yellow"), "")
                return
            except EOFError:
                raise
            except Exception as error:
                first, _, rest = explain(error).partition("\n")
                # Unwrapped, so that the caret stays under its place.
                Screen().print(Text.assemble((first, "red"), "\n" * bool(rest), rest, "\n"), soft_wrap=True)
                return
            _say("")

    def _dispatch(self, query: str) -> None:
        match [lexeme.text.lower() for lexeme in meaningful(query) if lexeme.text != ";"]:
            case ["exit" | "quit"]:
                raise EOFError
            case ["help"]:
                _say(*help_lines(self._names.get()))
            case ["info"]:
                for part in overview_parts(self._database.overview()):
                    Screen().print(part)
            case ["why", "on" | "off" as choice]:
                self._explain_match = choice == "on"
                _say(f"Rows will {'' if self._explain_match else 'not '}name the values that made them match.")
            case ["context", events] if events.isdecimal() and len(events) < 10 and int(events) <= MOST_EVENTS:
                self._context = int(events)
                _say(f"Writes and receipts to show with each row: {self._context}")
            case [command, *_] if command in COMMANDS:
                raise Refused(f"write {COMMANDS[command].form}")
            case _:
                (self._watch if is_watch(query) else self._answer)(query)

    def _answer(self, query: str) -> None:
        with (
            PagedReport() as report,
            self._database.stream(
                query, explain_match=self._explain_match, context=self._context, progress=report.progress
            ) as stream,
        ):
            report.answer(stream)

    def _watch(self, query: str) -> None:
        with self._database.watch(query) as updates:
            follow(updates)


def _history() -> History:
    try:
        return PrivateHistory()
    except OSError as error:
        _say(Text(printable(f"warning: the history will not be kept: {error}"), "yellow"))
        return InMemoryHistory()


def _say(*lines: Text | str) -> None:
    screen = Screen()  # a new one, since the terminal may have changed its width
    for line in lines:
        screen.print(line)
