"""The statements in a PostgreSQL server log."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from playback_bridge.drivers.postgres_parameters import PARAMETER
from playback_bridge.drivers.statements import mask
from playback_bridge.jobs.records import LONGEST_CHARACTERS
from playback_bridge.model import PlaybackError
from retroscope.ingest.formats.postgres_log import Entry, LogOptions, LogReader

_CHUNK_BYTES = 1 << 20
_TELLING_LINES = 1000
_LOGGED = re.compile(r"(?:duration: [\d.]+ ms +)?(?:statement|execute (?!fetch from ).*?): (.*)", re.S)
_VALUE = re.compile(r"\$(\d+) = (NULL|(?:'[^']*')+)")


def is_server_log(path: Path, options: LogOptions) -> bool:
    """It is if it begins with an entry. A later one counts only with its session, since a query may quote a log."""
    with path.open("rb") as file:
        lines = itertools.islice(iter(lambda: file.readline(_CHUNK_BYTES), b""), _TELLING_LINES)
        first = next(_entries(lines, LogOptions(line_prefix=options.line_prefix)), None)
    if first and not first.severity:  # it is damaged, or a row of JSON Lines
        return '"error_severity":' in first.message
    return bool(first and (first.session or (first.line == 1 and (first.stamp or first.severity == "LOG"))))


def logged_statements(
    path: Path, options: LogOptions, *, keep_parameters: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Give the place and the fields of each statement. The end of a session has no `query`."""
    with path.open("rb") as file:
        for entry in _entries(iter(lambda: file.read(_CHUNK_BYTES), b""), options):
            logged = _LOGGED.fullmatch(entry.message)
            place = f"{path}:{entry.line}"
            if entry.severity and not logged:
                if entry.message.startswith("disconnection: "):
                    yield place, {"session": entry.session}
                continue
            if entry.problem or not logged:
                raise PlaybackError(f"{place}: {entry.problem}")
            if not entry.is_utf8:
                raise PlaybackError(f"{place}: the text is not UTF-8; convert the log with iconv")
            query = _with_values(logged[1], entry.detail) if keep_parameters else logged[1]
            told = {"owner": entry.user, "time": entry.time and entry.time.isoformat()}
            yield place, {"query": query, "session": entry.session} | {name: it for name, it in told.items() if it}


def _with_values(sql: str, detail: str) -> str:
    """A value that the server has cut short, under log_parameter_max_length, stays a parameter."""
    values = dict(_VALUE.findall(detail)) if detail.lower().startswith("parameters: ") else {}
    for found in reversed(list(PARAMETER.finditer(mask(sql)))):
        if (value := values.get(found[1])) and not value.endswith("...'"):
            sql = sql[: found.start()] + value + sql[found.end() :]
    return sql


def _entries(pieces: Iterable[bytes], options: LogOptions) -> Iterator[Entry]:
    reader = LogReader(options, LONGEST_CHARACTERS)
    for piece in pieces:
        yield from reader.feed(piece)
    yield from reader.finish()
