"""Reads telemetry from files: saved plans and profiles, server logs, and a log that is still being written."""

from __future__ import annotations

import codecs
import itertools
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from learner_bridge.errors import LearnerError
from learner_bridge.plans.auto_explain import log_reader, plan_of, with_plans
from learner_bridge.plans.plan import MOST_PLAN_BYTES, decode_json
from learner_bridge.plans.telemetry import Row, flatten, read_plan
from retroscope.ingest.formats.postgres_log import Entry, LogOptions

_CHUNK_BYTES = 1 << 20
_WHOLE_LOG = LogOptions()
# The start of a plan or a profile, which is not that of a line of jsonlog.
_DOCUMENT = re.compile(rb'\s*(?:\[\s*\{|\{(?!"timestamp"|.*"error_severity":))')
_NO_PLAN = (
    "it holds no JSON plan, DuckDB profile or auto_explain entry in JSON. Save EXPLAIN (ANALYZE, FORMAT JSON) with "
    "psql -qAt, or a server's log as stderr, csvlog or jsonlog, in UTF-8 and uncompressed"
)


def read_file(
    path: Path, engine_version: str, time: datetime | None = None, options: LogOptions = _WHOLE_LOG
) -> Iterator[list[Row]]:
    """Give each query's rows. A query with no time of its own gets `time`, or else the time of the file."""
    with path.open("rb") as file:
        time = time or datetime.fromtimestamp(os.fstat(file.fileno()).st_mtime, UTC)
        data = file.read(len(codecs.BOM_UTF8) + MOST_PLAN_BYTES + 1).removeprefix(codecs.BOM_UTF8)
        place, found = str(path), False
        try:
            if _DOCUMENT.match(data):
                yield flatten(read_plan(decode_json(data)), time=time, engine_version=engine_version)
                return
            for entry in with_plans(_entries(data, file, options)):
                place, found = f"{path}:{entry.line}", True
                yield rows_of(entry, engine_version, time)
            if not found:
                raise LearnerError(
                    f"it holds no plan of the database {options.database}" if options.database else _NO_PLAN
                )
        except LearnerError as error:
            raise LearnerError(f"{place}: {error}") from None


def _entries(data: bytes, rest: BinaryIO, options: LogOptions) -> Iterator[Entry]:
    reader = log_reader(options)
    while data:
        yield from reader.feed(data)
        data = rest.read(_CHUNK_BYTES)
    yield from reader.finish()


def rows_of(entry: Entry, engine_version: str = "", time: datetime | None = None) -> list[Row]:
    time = entry.time or time
    return flatten(plan_of(entry), time=time, engine_version=engine_version, job=entry.application, account=entry.user)


class LogTail:
    """Follows a log through rotation and truncation. In a folder, the newest file at the start sets the suffix."""

    def __init__(self, path: Path, *, from_start: bool, options: LogOptions = _WHOLE_LOG) -> None:
        self._path, self._pattern, self._options = path, "*", options
        if not (logs := self._logs()):
            raise LearnerError(f"there is no log at {path}")
        current = logs[-1]
        self._pattern = f"*{current.suffix}"
        self._file = current.open("rb")
        self._file.seek(0, os.SEEK_SET if from_start else os.SEEK_END)
        self._reader = log_reader(self._options)

    def close(self) -> None:
        self._file.close()

    def poll(self) -> Iterator[Entry]:
        """Give the plans that were logged since the last call."""
        # Looked for first, so that the old file is read to its end after the server has left it.
        try:
            following = self._following()
            successor = following.open("rb") if following else None
        except FileNotFoundError:  # in the middle of a rotation
            successor = None
        if successor and os.path.sameopenfile(successor.fileno(), self._file.fileno()):
            successor.close()
            successor = None
        if os.fstat(self._file.fileno()).st_size < self._file.tell():
            self._file.seek(0)
            self._reader = log_reader(self._options)
        yield from self._drain()
        if successor:
            self._file.close()
            self._file, self._reader = successor, log_reader(self._options)
            yield from self._drain()

    def _drain(self) -> Iterator[Entry]:
        while data := self._file.read(_CHUNK_BYTES):
            yield from with_plans(self._reader.feed(data))

    def _following(self) -> Path | None:
        """Return the log after the open one, or else the newest. There may have been several rotations."""
        logs, own = self._logs(), os.fstat(self._file.fileno())
        later = (after for path, after in itertools.pairwise(logs) if os.path.samestat(path.stat(), own))
        return next(later, logs[-1] if logs else None)

    def _logs(self) -> list[Path]:
        """Oldest first."""
        if not self._path.is_dir():
            return [self._path] if self._path.exists() else []
        logs = [path for path in self._path.glob(self._pattern) if path.suffix in (".log", ".csv", ".json")]
        return sorted(logs, key=lambda path: (path.stat().st_mtime_ns, path.name))
