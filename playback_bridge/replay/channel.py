"""A candidate's process, and the exchange of JSON lines with it under a deadline."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from typing import Any, TypeVar

import msgspec

from playback_bridge.model import Outcome, PlaybackError
from playback_bridge.passwords import hide_in_prose
from playback_bridge.replay.candidates import Candidate

T = TypeVar("T", bound=msgspec.Struct)

PROTOCOL = 1
_LONGEST_ANSWER_BYTES = 64 << 20
_STDERR_BYTES = 8192
_START_S = 60
_FAREWELL_S = 15
# Killed from outside, or, by the protocol, cut off from its server.
_NOT_THE_JOBS_FAULT = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, os.EX_TEMPFAIL)


class Greeting(msgspec.Struct):
    protocol: int = 0
    name: str = ""
    version: str = ""
    runs: bool = False
    error: str = ""


class ProcessLost(Exception):
    """The process died, hung or broke the protocol, and is gone."""

    def __init__(self, outcome: Outcome, *, worth_retrying: bool = False) -> None:
        super().__init__("\n".join(filter(None, (outcome.error, outcome.stack))))
        self.outcome, self.worth_retrying = outcome, worth_retrying


class Channel:
    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        command = candidate.command()
        with contextlib.ExitStack() as stack:
            self._scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="playback-"))
            self._stderr = stack.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._stderr}
            try:
                # In a session of its own, it can be killed with its children, and Ctrl-C does not pass for its crash.
                self._process = stack.enter_context(subprocess.Popen(command, start_new_session=True, **pipes))
            except OSError as error:
                raise PlaybackError(f"{candidate.label} did not start: {error}") from None
            self._resources = stack.pop_all()
        assert self._process.stdin and self._process.stdout
        self._stdin = self._process.stdin
        self._in, self._out = self._stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._in, False)

    def greet(self, **hello: object) -> Greeting:
        """Raise `PlaybackError`, and close, unless the candidate is ready."""
        if self._candidate.kind == "postgres":
            hello["database"] = self._candidate.target  # not on the command line, where anyone could read it
        try:
            request = {"op": "hello", "protocol": PROTOCOL, "scratch": self._scratch, **hello}
            greeting = self.ask(request, Greeting, _START_S)
        except ProcessLost as lost:
            greeting = Greeting(error=str(lost))
        if greeting.error or greeting.protocol != PROTOCOL:
            self.close()
            reason = greeting.error or f"it speaks protocol {greeting.protocol}, not {PROTOCOL}"
            failure = "could not read the database" if hello.get("record") else "did not start"
            raise PlaybackError(f"{self._candidate.label} {failure}: {reason}")
        return greeting

    def ask(self, request: dict[str, Any], answer_type: type[T], timeout_s: float) -> T:
        deadline = time.monotonic() + timeout_s
        self._stderr.truncate(0)  # so that a crash's stack holds nothing of earlier jobs
        unsent, received = memoryview(msgspec.json.encode(request) + b"\n"), bytearray()
        try:
            while unsent:
                self._wait(self._in, select.POLLOUT, deadline)
                unsent = unsent[os.write(self._in, unsent) :]
            while not received.endswith(b"\n"):
                self._wait(self._out, select.POLLIN, deadline)
                if not (data := os.read(self._out, 1 << 16)):
                    raise BrokenPipeError
                received += data
                if len(received) > _LONGEST_ANSWER_BYTES:
                    raise ValueError(f"it is longer than the limit of {_LONGEST_ANSWER_BYTES:,} bytes")
            return _without_passwords(msgspec.json.decode(received, type=answer_type))
        except TimeoutError:
            lost = ProcessLost(Outcome("timeout", error=f"no answer within {timeout_s:g} s"))
        except BrokenPipeError:
            lost = self._post_mortem()
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            lost = ProcessLost(Outcome("crash", error=f"its answer breaks the protocol: {error}"))
        self.close(patience_s=0)
        raise lost

    def kill(self) -> None:
        """Safe from any thread. Our PostgreSQL driver is given the chance to drop its scratch database."""
        if self._process.returncode is None:
            self._kill_group(signal.SIGTERM if self._candidate.kind == "postgres" else signal.SIGKILL)

    def close(self, patience_s: float = _FAREWELL_S) -> None:
        if self._stdin.closed:
            return
        self._stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience_s)
        self._kill_group()
        self._resources.close()

    def _kill_group(self, how: signal.Signals = signal.SIGKILL) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, how)

    def _wait(self, descriptor: int, event: int, deadline: float) -> None:
        poll = select.poll()
        poll.register(descriptor, event)
        while not poll.poll(min(max(deadline - time.monotonic(), 0), 1) * 1000):
            if self._process.poll() is not None:  # and a child of its holds the pipe open
                raise BrokenPipeError
            if time.monotonic() >= deadline:
                raise TimeoutError

    def _post_mortem(self) -> ProcessLost:
        try:
            status = self._process.wait(_FAREWELL_S)
        except subprocess.TimeoutExpired:
            return ProcessLost(Outcome("crash", error="it closed its standard input or output"))
        self._stderr.seek(max(self._stderr.seek(0, os.SEEK_END) - _STDERR_BYTES, 0))
        stack = hide_in_prose(self._stderr.read().decode(errors="replace").strip())
        error = f"it exited with status {status}" if status >= 0 else f"it was ended: {signal.strsignal(-status)}"
        return ProcessLost(Outcome("crash", error=error, stack=stack), worth_retrying=status in _NOT_THE_JOBS_FAULT)


def _without_passwords(answer: T) -> T:
    """Hide them in each text that the answer has of its own. A driver cannot, since it cannot import `retrolog`."""

    def hidden(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(hidden, value))
        if isinstance(value, dict):
            return {name: hide_in_prose(text) if isinstance(text, str) else text for name, text in value.items()}
        return hide_in_prose(value) if isinstance(value, str) else value

    return msgspec.structs.replace(answer, **{name: hidden(getattr(answer, name)) for name in answer.__struct_fields__})
