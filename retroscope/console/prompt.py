"""The editor in which a query is typed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.styles import Style

from retroscope.api.overview import Overview
from retroscope.console.completion import complete
from retroscope.console.highlighting import STYLES, Highlighter
from retroscope.console.lexemes import meaningful
from retroscope.output.text import printable, shorten

_STYLES = STYLES | {"prompt": "bold", "bottom-toolbar": "noreverse ansibrightblack"}
_HINTS = "End a query with ;   Tab completes   Ctrl-R searches   help   Ctrl-D leaves"
_WIDEST_CELLS = 50


class RqlCompleter(Completer):
    def __init__(self, overview: Callable[[], Overview], commands: Iterable[str] = ()) -> None:
        self._overview = overview
        self._commands = list(commands)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed, offers = complete(document.text, document.cursor_position, self._overview(), self._commands)
        for offer in offers if typed or complete_event.completion_requested else ():
            shown, kind = (shorten(printable(text), _WIDEST_CELLS) for text in (offer.text, offer.kind))
            yield Completion(offer.insertion, -len(typed), shown, kind)


def make_prompt(completer: Completer, history: History, commands: Collection[str]) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None  # keeps the choice
        elif is_ready(buffer.document, commands):
            buffer.text = buffer.text.rstrip()
            buffer.validate_and_handle()
        else:
            buffer.newline()

    return PromptSession(
        "rql> ",
        multiline=True,
        prompt_continuation=[("class:comment", "...> ")],
        lexer=Highlighter(),
        completer=completer,
        history=history,
        key_bindings=keys,
        style=Style.from_dict(_STYLES),
        include_default_pygments_style=False,
        bottom_toolbar=_HINTS,
        reserve_space_for_menu=6,
        enable_suspend=True,
    )


def is_ready(document: Document, commands: Collection[str]) -> bool:
    """Whether Enter runs the text, rather than starting a new line."""
    parts = meaningful(document.text)
    if not parts:
        return not document.text.strip()  # a comment waits for its query
    on_empty_last_line = document.on_last_line and not document.current_line.strip()
    return parts[-1].text == ";" or parts[0].text.lower() in commands or on_empty_last_line
