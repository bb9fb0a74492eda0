"""The thread that advances the monitors, saves them, and reads their files again when asked."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from retroscope.api.database import Database
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.snapshot import Snapshot
from retroscope.monitors import saved
from retroscope.monitors.definitions import BadMonitors, Definition, load_monitors
from retroscope.monitors.monitor import Checkpoint, Findings, Monitor, Status
from retroscope.rql.errors import QueryError
from retroscope.workers.control import Control, Halted

POLL_S = 0.5
_SAVE_EVERY_S = 10
_RETRY_S = 10
_STALLED_S = 10

log = logging.getLogger(__name__)


class Sources(NamedTuple):
    """The files that the definitions came from."""

    paths: Sequence[Path]
    reloads: queue.SimpleQueue[int]  # each item asks for them to be read again; a signal's handler may put one


@dataclass
class _Slot:
    monitor: Monitor
    checkpoint: Checkpoint | None  # the last that was taken, from which it goes on after a fault
    is_saved: bool = False
    retry_at_s: float = 0


class Runner:
    """Runs while used as a context manager."""

    def __init__(self, database: Database, definitions: Sequence[Definition], sources: Sources | None = None) -> None:
        self._database = database
        self._store = database.store
        self._sources = sources or Sources((), queue.SimpleQueue())
        self._control = Control()
        self._slots: dict[str, _Slot] = {}  # replaced whole, so that any thread may read it
        self._define(definitions)
        self._ran_at_s = time.monotonic()
        self._trouble = "the monitors are behind"
        self._thread = threading.Thread(target=self._run, name="monitors", daemon=True)
        self._stopping = threading.Event()
        self.has_run = threading.Event()
        self.is_reload_refused = False

    def __enter__(self) -> Runner:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._control.halted = True
        self._stopping.set()
        self._thread.join()

    def statuses(self) -> list[Status]:
        return [self._findings(slot).status for slot in self._slots.values()]

    def findings(self, name: str) -> Findings | None:
        slot = self._slots.get(name)
        return None if slot is None else self._findings(slot)

    def _findings(self, slot: _Slot) -> Findings:
        found = slot.monitor.findings
        if time.monotonic() - self._ran_at_s > _STALLED_S:
            return replace(found, status=replace(found.status, complete=False, warnings=[self._trouble]))
        return found

    def _run(self) -> None:
        save_at_s = 0.0
        while not self._control.halted:
            began_s, now = time.monotonic(), self._store.clock()
            try:
                if not self._sources.reloads.empty():
                    self._reload()
                    save_at_s = 0  # so that a kill does not lose where a new monitor began
                snapshot = self._store.poll(self._database.snapshot)
                for slot in self._slots.values():
                    self._advance(slot, snapshot, now)
                if began_s >= save_at_s:
                    self._save()
                    save_at_s = began_s + _SAVE_EVERY_S
            except Halted:
                break
            except Exception as error:
                if self._trouble != (trouble := f"the store cannot be read: {error}"):
                    log.warning("%s", trouble, exc_info=not isinstance(error, StoreError | OSError))
                self._trouble = trouble
            else:
                self._ran_at_s, self._trouble = began_s, "the monitors are behind"
                self.has_run.set()
            self._stopping.wait(max(began_s + POLL_S - time.monotonic(), 0.01))
        self._save()

    def _reload(self) -> None:
        while not self._sources.reloads.empty():
            self._sources.reloads.get()
        try:
            self._define(load_monitors(self._sources.paths))
        except (BadMonitors, OSError, StoreError) as error:
            self.is_reload_refused = True
            log.error("the monitors were not reloaded, and run on as they were: %s", error)
        else:
            self.is_reload_refused = False
            log.info("reloaded the monitors: there are %d", len(self._slots))

    def _define(self, definitions: Sequence[Definition]) -> None:
        """Change all the monitors or, if a checkpoint cannot be read, none."""
        slots = {definition.name: self._slot_for(definition) for definition in definitions}
        for definition in definitions:
            slots[definition.name].monitor.describe(definition.description)
        self._slots = slots
        try:
            saved.claim(self._store.files, self._sources.paths, definitions)
        except OSError as error:
            log.warning("cannot delete what was saved of earlier monitors: %s", error)

    def _slot_for(self, definition: Definition) -> _Slot:
        slot = self._slots.get(definition.name)
        if slot and slot.monitor.definition.query == definition.query:
            return slot
        is_same = slot and saved.file_of(slot.monitor.definition) == saved.file_of(definition)
        checkpoint = slot.monitor.checkpoint if slot and is_same else saved.load(self._store.files, definition)
        return _Slot(Monitor(definition, self._store, self._control, checkpoint), checkpoint)

    def _advance(self, slot: _Slot, snapshot: Snapshot, now: int) -> None:
        monitor = slot.monitor
        if time.monotonic() < slot.retry_at_s:
            return
        try:
            monitor.advance(snapshot, now)
        except Exception as error:
            # A cut that it cannot evaluate would stop it for ever, so it goes on from the watermark.
            if isinstance(error, QueryError):
                slot.checkpoint, slot.is_saved = monitor.totals, False
            slot.monitor = monitor.restarted(slot.checkpoint, f"the query failed: {error}")
            if isinstance(error, Halted):
                raise
            name = monitor.definition.name
            log.warning("the monitor %s failed: %s", name, error, exc_info=not isinstance(error, QueryError))
            slot.retry_at_s = time.monotonic() + _RETRY_S

    def _save(self) -> None:
        for slot in self._slots.values():
            definition, checkpoint = slot.monitor.definition, slot.monitor.checkpoint
            if checkpoint != slot.checkpoint or not slot.is_saved:
                slot.checkpoint, slot.is_saved = checkpoint, False
                try:
                    saved.save(self._store.files, definition, checkpoint)
                    slot.is_saved = True
                except OSError as error:
                    log.warning("cannot save where the monitor %s has got to: %s", definition.name, error)
