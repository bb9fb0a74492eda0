"""Leaving signals, and what their handlers raise, to the host."""

from __future__ import annotations

import os
import signal
from traceback import walk_tb
from types import CodeType


def leave_signals_to_host() -> None:
    """Keep signals from this thread. One that the host has blocked, to wait for it, would end the process here."""
    if os.name == "posix":
        faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)


def is_from_handler(error: BaseException) -> bool:
    """Tell whether a signal handler raised it, as one does to end a task at its time limit."""
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    # Most errors are the client's own refusals, and listing the handlers takes far longer than one of those.
    foreign = {frame.f_code for frame in frames if not str(frame.f_globals.get("__name__")).startswith("retrolog.")}
    return bool(foreign) and not foreign.isdisjoint(
        map(_code_of, filter(callable, map(signal.getsignal, signal.valid_signals())))
    )


def _code_of(handler: object) -> CodeType | None:
    function = getattr(handler, "func", handler)  # of a partial
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
