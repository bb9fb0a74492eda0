"""Jobs from SQL files and query logs."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from playback_bridge.jobs.records import LONGEST_CHARACTERS, convert, read_records
from playback_bridge.jobs.server_logs import is_server_log, logged_statements
from playback_bridge.jobs.sessions import Sessions
from playback_bridge.jobs.templates import template
from playback_bridge.model import Job, PlaybackError, digest
from playback_bridge.passwords import hide_in_sql
from retrolog.urls import has_login
from retroscope.ingest.formats.postgres_log import LogOptions

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=250)]  # which is at most the 1,024 bytes of a key

_HEADER = re.compile(r"\s*--\s*(id|owner|environment|priority)\s*:\s*+(.*\S)\s*", re.I)
_WHOLE_LOG = LogOptions()
_ALIASES = {"user": "owner", "usename": "owner", "timestamp": "time", "date": "time"}


class _Entry(msgspec.Struct):
    query: str
    owner: Name
    environment: Name
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31)]
    time: str
    id: Name | int | None = None


class _Log:
    """Makes jobs of an engine's own log: for each day and owner, one of all statements that differ only in literals."""

    def __init__(self, defaults: dict[str, Any]) -> None:
        self._defaults, self._sessions = defaults, Sessions()
        self._seen: set[tuple[str, str]] = set()

    def take(self, place: str, fields: dict[str, Any]) -> Iterator[Job]:
        if "query" not in fields:
            self._sessions.end(fields["session"])
            return
        script = self._sessions.standalone(place, fields["session"], fields["query"])
        if shape := template(hide_in_sql(script)):  # a driver tests its connection with an empty statement
            job = _job(place, self._defaults | fields | {"query": script}, shape)
            if (job.id, job.date) not in self._seen:
                self._seen.add((job.id, job.date))
                yield job


def read_jobs(
    paths: Sequence[Path], defaults: dict[str, Any], options: LogOptions = _WHOLE_LOG, *, keep_parameters: bool = False
) -> Iterator[Job]:
    """`defaults` has the owner, environment, priority and time of a job that does not give its own."""
    files: dict[str, Path] = {}
    log = _Log(defaults)  # one for all files, since a session outlasts a rotation
    for path in paths:
        if not (path.is_file() or path.is_dir()):  # a pipe could not be read twice
            raise PlaybackError(f"there is no file or folder {path}")
        if not path.is_dir() and path.suffix.lower() != ".sql":
            if is_server_log(path, options):
                for place, fields in logged_statements(path, options, keep_parameters=keep_parameters):
                    yield from log.take(place, fields)
            else:
                yield from _from_rows(path, defaults, log)
            continue
        for file in sorted(path.rglob("*.[sS][qQ][lL]")) if path.is_dir() else [path]:
            # A job keeps its id wherever its folder is checked out.
            inside = file.absolute().is_relative_to(Path.cwd())
            name = file.absolute().relative_to(Path.cwd() if inside else path.absolute().parent)
            job = _from_file(file, {**defaults, "id": name.with_suffix("").as_posix()})
            if not files.setdefault(job.id, file).samefile(file):
                raise PlaybackError(
                    f"{files[job.id]} and {file} are both job {job.id}; add a line `-- id: NAME` to one"
                )
            yield job


def _from_file(path: Path, defaults: dict[str, Any]) -> Job:
    try:
        with path.open(encoding="utf-8-sig") as file:
            script = file.read(LONGEST_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise PlaybackError(f"{path} is not UTF-8: {error}") from None
    if len(script) > LONGEST_CHARACTERS:
        raise PlaybackError(f"{path} is longer than the limit of {LONGEST_CHARACTERS:,} characters")
    if not script.strip():  # it would compile on every candidate
        raise PlaybackError(f"{path} is empty")
    fields = {**defaults, "query": script}
    for line in script.splitlines():
        if header := _HEADER.fullmatch(line):
            fields[header[1].lower()] = header[2]
        elif line.strip() and not line.lstrip().startswith("--"):
            break
    return _job(str(path), fields)


def _from_rows(path: Path, defaults: dict[str, Any], log: _Log) -> Iterator[Job]:
    for place, record in read_records(path, ["query", "message"]):
        fields = {_ALIASES.get(field, field): value for field, value in record.items()}
        if "log_level" not in record:
            yield _job(place, defaults | fields)
        elif record.get("type") == "QueryLog" and "message" in record:  # DuckDB's duckdb_logs
            session = f"{path}:{record.get('connection_id')}"
            yield from log.take(place, fields | {"query": str(record["message"]), "session": session})


def _job(place: str, fields: dict[str, Any], shape: str = "") -> Job:
    """A job without an id is named after its `shape`, or else its whole script."""
    entry = convert(place, fields, _Entry)
    try:
        # PostgreSQL ends a time with the short name of a zone, which is ambiguous.
        time = datetime.datetime.fromisoformat(re.sub(r" [A-Z]+$| (?=[-+]\d+$)", "", entry.time))
        date = (time.astimezone(datetime.UTC) if time.tzinfo else time).date()
    except (ValueError, OverflowError):
        raise PlaybackError(f"{place}: the time must be in ISO 8601, such as 2026-01-31T09:30:00Z") from None
    if "\0" in entry.query:  # engines stop reading there, so the rest would pass unseen
        raise PlaybackError(f"{place}: the script holds a NUL character")
    if re.search("[\ud800-\udfff]", f"{entry.id}{entry.owner}{entry.environment}"):
        raise PlaybackError(f"{place}: a name is not UTF-8")
    if any(has_login(str(name)) for name in (entry.id, entry.owner, entry.environment)):
        raise PlaybackError(f"{place}: a job's id, owner or environment cannot be a URL with a password")
    script = hide_in_sql(entry.query)
    name = (
        f"q-{digest(repr((entry.owner, entry.environment, shape or script)), 16)}"
        if entry.id is None
        else str(entry.id)
    )
    return Job(name, str(date), entry.owner, entry.environment, entry.priority, script)
