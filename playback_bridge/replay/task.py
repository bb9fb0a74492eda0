"""The task that a worker runs, be it a thread here or one of Dask's. The compiling is done in candidates' processes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from playback_bridge.model import Case, Outcome
from playback_bridge.replay.results import with_results
from playback_bridge.replay.session import ReplaySettings, Session

_TURN_S = 0.25
_ABANDONED_S = 60
_MORE_TIMINGS = 5


class Task(msgspec.Struct, frozen=True):
    run: str
    setup: ReplaySettings
    cases: list[Case]
    contents: dict[str, str]


class _Crews:
    """The sessions of one run in this process. A crew has one for each candidate, and serves one task at a time."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self.idle: list[list[Session]] = []
        self.busy: list[list[Session]] = []
        self.timer: threading.Timer | None = None


_runs: dict[str, _Crews] = {}
_lock = threading.Lock()


def replay(task: Task) -> list[list[Outcome]]:
    """Return every candidate's outcome for the first cases: as many as fit in a short turn, and at least one."""
    results = []
    with _crew(task) as crew:
        until = time.monotonic() + _TURN_S
        for case in task.cases:
            outcomes = _compile(crew, case, task.contents)
            if task.setup.compare_results:
                outcomes = with_results(crew, case, task.contents, outcomes, task.setup.timeout_s)
            results.append(outcomes)
            if time.monotonic() > until:
                break
    return results


def _compile(crew: list[Session], case: Case, contents: dict[str, str]) -> list[Outcome]:
    outcomes = [session.compile(case, contents) for session in crew]
    # A single timing is mostly noise. Where candidates seem to differ, each gets its best of several, taken in turns.
    for _ in range(_MORE_TIMINGS):
        timed = {at: o.compile_ms for at, o in enumerate(outcomes) if o.status == "ok" and o.compile_ms is not None}
        if not timed or max(timed.values()) < max(1.5 * min(timed.values()), min(timed.values()) + 5):
            break
        for at, best_ms in timed.items():
            again = crew[at].compile(case, contents)
            outcomes[at] = replace(again, compile_ms=min(best_ms, again.compile_ms)) if again.compile_ms else again
    return outcomes


@contextlib.contextmanager
def _crew(task: Task) -> Iterator[list[Session]]:
    with _lock:
        crews = _runs.setdefault(task.run, _Crews())
        if crews.timer:
            crews.timer.cancel()
        setup = task.setup
        crew = crews.idle.pop() if crews.idle else [Session(one, setup, crews.stopped) for one in setup.candidates]
        crews.busy.append(crew)
    try:
        yield crew
    finally:
        with _lock:
            crews.busy.remove(crew)
            if not (stopped := crews.stopped.is_set()):
                crews.idle.append(crew)
                if not crews.busy:  # a Dask worker is not told when the run's own process is killed
                    crews.timer = threading.Timer(_ABANDONED_S, dismiss, [task.run])
                    crews.timer.daemon = True
                    crews.timer.start()
        if stopped:
            for session in crew:
                session.close()


def dismiss(run: str) -> None:
    """End this process's candidates for that run. Tasks that are under way fail."""
    with _lock:
        crews = _runs.pop(run, _Crews())
        crews.stopped.set()
        if crews.timer:
            crews.timer.cancel()
        for crew in crews.busy:
            for session in crew:
                session.kill()
    for crew in crews.idle:
        for session in crew:
            session.close()
