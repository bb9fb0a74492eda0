"""A process's place in the system: its clock, its logs, and the tokens on its messages."""

from __future__ import annotations

import dataclasses
import time
from typing import Self, TypeVar

from retrolog.lifecycle import CLOSE_TIMEOUT_S
from retrolog.log import Log
from retrolog.pump import Pump, Stats
from retrolog.signals import is_from_handler
from retrolog.steps import as_name
from retrolog.tokens import TOKEN_LENGTH, parse_token

Message = TypeVar("Message", str, bytes)


class Node:
    """Comes from `connect`. No method raises."""

    def __init__(self, pump: Pump) -> None:
        self._pump = pump
        self._logs: dict[str, Log] = {}
        pump.announce()

    @property
    def name(self) -> str:
        """The node's name in queries. If none was given, a forked child has one of its own."""
        return self._pump.name

    def log(self, name: str) -> Log:
        """Open a log, which the first time waits up to 0.5 s for a frame with its name to arrive.

        If the name is refused, each write to the result is declared as a gap.
        """
        try:
            name = as_name(name)
            if name in self._logs:
                return self._logs[name]
            self._pump.open_log(name)
        except Exception as error:
            if is_from_handler(error):
                raise
            return Log(self._pump, None)
        if self._pump.started:  # a kill casts doubt only on the logs that the store has heard of
            self._pump.announce()
        return self._logs.setdefault(name, Log(self._pump, name))

    def send(self) -> str:
        """Return a token for one outgoing message: 37 ASCII characters that are safe in a header, a URL or JSON."""
        return self._pump.send()

    def receive(self, token: str | bytes | None) -> None:
        """Order all that follows after the token's send. Anything but a token is counted, and changes nothing."""
        self._receive(token)

    def wrap(self, payload: Message) -> Message:
        """Return the payload with a token in front."""
        if isinstance(payload, str):
            return self.send() + payload
        if isinstance(payload, bytes | bytearray | memoryview):
            return self.send().encode() + bytes(payload)
        return payload

    def unwrap(self, message: Message) -> Message:
        """Receive the token in front of a message and return the rest. A message without one is returned whole."""
        token = message[:TOKEN_LENGTH] if isinstance(message, str | bytes | bytearray | memoryview) else None
        return message[TOKEN_LENGTH:] if self._receive(token) else message

    def flush(self, timeout_s: float = CLOSE_TIMEOUT_S) -> bool:
        """Wait until all that was logged is durably delivered, or declared lost. False if time ran out."""
        return self._pump.flush(time.monotonic() + timeout_s)

    def close(self, timeout_s: float = CLOSE_TIMEOUT_S) -> bool:
        """Say goodbye and flush. Afterwards logging does nothing, and the clock still propagates."""
        return self._pump.close(time.monotonic() + timeout_s)

    def stats(self) -> Stats:
        return dataclasses.replace(self._pump.stats, dropped_events=self._pump.framer.dropped_events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _receive(self, token: object) -> bool:
        if parsed := parse_token(token):
            self._pump.receive(*parsed)
        else:
            self._pump.stats.bad_tokens += 1
        return parsed is not None
