"""How a driver steers the searches that it has started."""

from __future__ import annotations

from collections.abc import Callable


class Control:
    """Any thread may set `halted` and `wants_rows`."""

    def __init__(self, poll: Callable[[], bool] = bool) -> None:
        """A search ends soon after `poll` returns true."""
        self.halted = False
        self.wants_rows = True  # once false, it stays so
        self._poll = poll

    @classmethod
    def under(cls, parent: Control | None) -> Control:
        """Make a control that is halted with its parent, and can be halted alone."""
        return cls() if parent is None else cls(lambda: parent.halted)

    def pause(self) -> None:
        if self.halted or self._poll():
            raise Halted


class Halted(Exception):
    pass
