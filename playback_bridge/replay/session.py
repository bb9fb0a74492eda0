"""One candidate over many jobs: its process is restarted when lost, and is sent only the resources that it lacks."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from playback_bridge.model import Case, Outcome, PlaybackError, Status, mentions
from playback_bridge.replay.candidates import Candidate
from playback_bridge.replay.channel import Channel, ProcessLost
from playback_bridge.replay.comparison import Result

_TRIES = 3
_RECOVERY_S = 30
_LEAST_LOAD_S = 600


class ReplaySettings(msgspec.Struct, frozen=True):
    candidates: tuple[Candidate, ...]
    snapshot: str | None
    timeout_s: float
    compare_results: bool = False


class Answer(msgspec.Struct):
    """What came of running a job. It has no results if the job writes, or has no query."""

    status: Status = "ok"
    error: str = ""
    results: list[Result] = []
    run_ms: float | None = None
    doubt: str = ""
    waited_s: float = 0  # for the whole answer, which is what the timeout bounds


T = TypeVar("T", Outcome, Answer)


class _Loaded(msgspec.Struct):
    failed: dict[str, str] = {}
    made_up: list[str] = []
    status: str = "ok"
    error: str = ""
    stack: str = ""


class Session:
    def __init__(self, candidate: Candidate, setup: ReplaySettings, stopped: threading.Event) -> None:
        self._candidate, self._setup, self._stopped = candidate, setup, stopped
        self._channel: Channel | None = None
        self._catalog: str | None = None
        self._loaded: dict[str, str] = {}
        self._failed: dict[str, str] = {}
        self._made_up: set[str] = set()

    def compile(self, case: Case, contents: Mapping[str, str]) -> Outcome:
        """Raise `PlaybackError` only if the candidate cannot be used at all."""
        try:
            return self._annotated(case, self._ask("compile", case, contents, Outcome))
        except ProcessLost as lost:
            return lost.outcome

    def run(self, case: Case, contents: Mapping[str, str]) -> Answer:
        started = time.monotonic()
        try:
            answer = self._ask("run", case, contents, Answer)
        except ProcessLost as lost:
            return Answer(lost.outcome.status, lost.outcome.error)
        if answer.results and (lacking := self._made_up & case.resources.keys()):
            answer.doubt = f"the snapshot lacks the table {min(lacking).partition('/')[2]}"
        return replace(answer, waited_s=time.monotonic() - started)

    def kill(self) -> None:
        if channel := self._channel:
            channel.kill()

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = self._catalog = None

    def _ask(self, op: str, case: Case, contents: Mapping[str, str], kind: type[T], tries: int = _TRIES) -> T:
        channel = self._channel or self._start()
        try:
            self._load(channel, case, contents)
            answer = channel.ask({"op": op, "job": case.job.id, "script": case.job.script}, kind, self._setup.timeout_s)
        except ProcessLost as lost:
            self.close()
            if lost.worth_retrying and tries > 1:
                return self._ask(op, case, contents, kind, tries - 1)
            raise
        if answer.status == "crash":
            self.close()
        return answer

    def _start(self) -> Channel:
        give_up = time.monotonic() + _RECOVERY_S
        while not self._stopped.is_set():
            try:
                self._channel = channel = Channel(self._candidate)
                channel.greet(snapshot=self._setup.snapshot, timeout_s=self._setup.timeout_s)
                if not self._stopped.is_set():
                    return channel
            except PlaybackError:
                self._channel = None
                # It started before the run did. A server needs a while to recover from a crash.
                if time.monotonic() > give_up:
                    raise
                self._stopped.wait(0.5)
        raise PlaybackError("the run was stopped")

    def _load(self, channel: Channel, case: Case, contents: Mapping[str, str]) -> None:
        same_catalog = case.catalog == self._catalog
        if same_catalog and case.resources.items() <= self._loaded.items():
            return
        fresh = not same_catalog or any(self._loaded.get(name, new) != new for name, new in case.resources.items())
        if fresh:
            self._catalog, self._loaded, self._failed, self._made_up = case.catalog, {}, {}, set()
        lacking = {name: contents[digest] for name, digest in case.resources.items() if name not in self._loaded}
        request = {"op": "load", "fresh": fresh, "resources": lacking}
        answer = channel.ask(request, _Loaded, max(self._setup.timeout_s, _LEAST_LOAD_S))
        if answer.status == "crash":
            raise ProcessLost(Outcome("crash", error=answer.error, stack=answer.stack))
        if answer.error:
            raise PlaybackError(f"{self._candidate.label} could not set up its database: {answer.error}")
        self._loaded |= case.resources
        self._failed |= answer.failed
        self._made_up.update(answer.made_up)

    def _annotated(self, case: Case, outcome: Outcome) -> Outcome:
        failed = {name: error for name, error in sorted(self._failed.items()) if name in case.resources}
        if outcome.status == "error":
            return _root_cause(outcome, failed)
        if outcome.status != "ok":
            return outcome
        if self._setup.snapshot:
            made_up = not self._made_up.isdisjoint(case.resources)
        else:
            made_up = any(name.startswith("statistics/") for name in case.resources)
        warnings = [f"{name} could not be rebuilt: {error.partition(chr(10))[0]}" for name, error in failed.items()]
        return replace(outcome, approximate=outcome.approximate or made_up, warnings=(*outcome.warnings, *warnings))


def _root_cause(outcome: Outcome, failed: dict[str, str]) -> Outcome:
    """A job that misses a view did not fail for that, but for whatever broke the view."""
    for name, error in failed.items():
        if mentions(outcome.error.partition("\n")[0], name):
            others = {other: why for other, why in failed.items() if other != name}
            return _root_cause(replace(outcome, error=f"{error}\n\nwhile rebuilding {name}", stack=""), others)
    return outcome
