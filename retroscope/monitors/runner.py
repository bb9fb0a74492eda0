"""The thread that advances the monitors, and keeps their checkpoints in the store."""

from __future__ import annotations

import hashlib
import logging
import threading
import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from retroscope.api.database import Database
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.snapshot import Snapshot
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Checkpoint, Monitor, Status
from retroscope.rql.errors import QueryError
from retroscope.workers.control import Control, Halted

POLL_S = 0.5
_SAVE_EVERY_S = 10
_RETRY_S = 10
_STALLED_S = 10

log = logging.getLogger(__name__)


class Runner:
    """Runs while used as a context manager."""

    def __init__(self, database: Database, definitions: Sequence[Definition]) -> None:
        self._database = database
        self._store = database.store
        self._control = Control()
        self._saved = {definition.name: self._load(definition) for definition in definitions}
        self._monitors = [Monitor(each, self._store, self._control, self._saved[each.name]) for each in definitions]
        self._failed: dict[str, tuple[float, Status]] = {}  # when to try again, and what to say until then
        self._ran_at_s = time.monotonic()
        self._trouble = "the monitors are behind"
        self._thread = threading.Thread(target=self._run, name="monitors", daemon=True)
        self._stopping = threading.Event()
        self.has_run = threading.Event()

    def __enter__(self) -> Runner:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._control.halted = True
        self._stopping.set()
        self._thread.join()

    def statuses(self) -> list[Status]:
        failed = dict(self._failed)
        found = [failed.get(monitor.definition.name, (0, monitor.status))[1] for monitor in self._monitors]
        if time.monotonic() - self._ran_at_s > _STALLED_S:
            return [replace(status, complete=False, warnings=[self._trouble]) for status in found]
        return found

    def _run(self) -> None:
        save_at_s = 0.0
        while not self._control.halted:
            began_s, now = time.monotonic(), self._store.clock()
            try:
                snapshot = self._store.poll(self._database.snapshot)
                for place in range(len(self._monitors)):
                    self._advance(place, snapshot, now)
            except Halted:
                return  # a monitor was stopped in mid-step, so the last checkpoints must do
            except Exception as error:
                if self._trouble != (trouble := f"the store cannot be read: {error}"):
                    log.warning("%s", trouble, exc_info=not isinstance(error, StoreError | OSError))
                self._trouble = trouble
            else:
                self._ran_at_s, self._trouble = began_s, "the monitors are behind"
                if began_s >= save_at_s:
                    self._save()
                    save_at_s = began_s + _SAVE_EVERY_S
                self.has_run.set()
            self._stopping.wait(max(began_s + POLL_S - time.monotonic(), 0.01))
        self._save()

    def _advance(self, place: int, snapshot: Snapshot, now: int) -> None:
        monitor = self._monitors[place]
        name = monitor.definition.name
        if name in self._failed and time.monotonic() < self._failed[name][0]:
            return
        before = monitor.checkpoint
        try:
            monitor.advance(snapshot, now)
            self._failed.pop(name, None)
        except Halted:
            raise
        except Exception as error:
            log.warning("the monitor %s failed: %s", name, error, exc_info=not isinstance(error, QueryError))
            # A cut that it cannot evaluate would stop it for ever, so it goes on from the watermark.
            resumed = monitor.totals if isinstance(error, QueryError) else before
            seconds = max(monitor.status.violated_seconds, resumed.closed_ns / 1e9)
            status = replace(monitor.status, episodes=resumed.episodes, violated_seconds=seconds, complete=False)
            self._failed[name] = time.monotonic() + _RETRY_S, replace(status, warnings=[f"the query failed: {error}"])
            self._monitors[place] = fresh = Monitor(monitor.definition, self._store, self._control, resumed)
            fresh.status = replace(fresh.status, violated_seconds=seconds)

    def _load(self, definition: Definition) -> Checkpoint | None:
        try:
            return msgspec.json.decode(self._store.files.read(_path(definition)), type=Checkpoint)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise StoreError(f"{_path(definition)} is damaged ({error}); delete it to start the monitor anew") from None

    def _save(self) -> None:
        for monitor in self._monitors:
            checkpoint, definition = monitor.checkpoint, monitor.definition
            if checkpoint != self._saved[definition.name]:
                try:
                    self._store.files.publish(_path(definition), msgspec.json.encode(checkpoint))
                    self._saved[definition.name] = checkpoint
                except OSError as error:
                    log.warning("cannot save where the monitor %s has got to: %s", definition.name, error)


def _path(definition: Definition) -> str:
    """A changed query is another monitor, but a query that is only laid out anew is not."""
    digest = hashlib.sha256(" ".join(definition.query.split()).encode()).hexdigest()[:16]
    return f"monitors/{definition.name}-{digest}.json"
