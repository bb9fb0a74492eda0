"""The entries of a PostgreSQL server log, in the `stderr`, `csvlog` or `jsonlog` format. No I/O.

Both bridges read their logs with this, and word the errors. Each entry's format is told from its first line, so reading
may begin in the middle of a log.
"""

from __future__ import annotations

import codecs
import contextlib
import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from cachetools import LRUCache

from retroscope.ingest.formats.csv_reader import allow_cells_of
from retroscope.ingest.formats.postgres_prefix import Prefixes

_MOST_PREFIX_BYTES = 1024
_MOST_SESSIONS = 100_000
_SEVERITIES = rb"LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG\d?"
_ADDITIONS = rb"DETAIL|HINT|QUERY|CONTEXT|LOCATION|STATEMENT|BACKTRACE"  # lines that belong to the entry before them
# The first severity on the line counts, since a logged statement may quote another. Translations are capitals too.
_LABEL = re.compile(rb"(%b|(%b)|(?<![^ :\]-])[A-Z\x80-\xff]{3,}+):  " % (_SEVERITIES, _ADDITIONS))
_SQLSTATE = re.compile(rb"[0-9A-Z]{5}: ")  # under log_error_verbosity = verbose
_CELL = rb'(?:"(?:[^"]|"")*+"|[^,"]*+)'
_CSV_START = re.compile(rb'"?\d{4}-\d\d-\d\d \d\d:[^,]{5,30},(?:%b,){4}"?[0-9a-f]+\.[0-9a-f]+"?,' % _CELL)
_CSV_COLUMNS = {"stamp": 0, "user": 1, "database": 2, "session": 5, "severity": 11, "message": 13, "detail": 14}
_CSV_COLUMNS |= {"application": 22}
_JSON_KEYS = {"stamp": "timestamp", "user": "user", "database": "dbname", "session": "session_id"}
_JSON_KEYS |= {"application": "application_name", "message": "message", "detail": "detail"}
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?)(?: ?([-+]\d\d(?::?\d\d)?)\b)?")
_AUTHORIZED = re.compile(
    r"connection authorized: user=(.*?) database=(.*?)(?: application_name=(.*?))?(?: (?:SSL enabled|GSS) \(.*)?"
)
_UNTOLD = (
    "the log does not say which database this is of. If the server's log_line_prefix has %d, give it as "
    "--log-line-prefix. Otherwise add %d, or use csvlog or jsonlog, or take every entry with --log-database '*'"
)


@dataclass
class Entry:
    """A field is empty where the log does not tell it. A damaged entry has no severity, and its text as `message`."""

    line: int
    severity: str = ""
    message: str = ""
    detail: str = ""
    stamp: str = ""
    user: str = ""
    database: str = ""
    application: str = ""
    session: str = ""
    is_utf8: bool = True  # a log holds each database's text in that database's encoding
    problem: str = ""  # why the entry cannot be relied on

    @property
    def time(self) -> datetime | None:
        """A zone's abbreviation is ambiguous, so a time without a numeric offset is read as UTC."""
        with contextlib.suppress(ValueError, OverflowError, OSError):
            if found := _TIME.match(self.stamp):
                return datetime.fromisoformat(found[1] + (found[2] or "Z")).astimezone(UTC)
            return datetime.fromtimestamp(float(self.stamp), UTC)
        return None


@dataclass(frozen=True)
class LogOptions:
    database: str | None = None  # only its entries are given; None and * stand for all
    line_prefix: str | None = None  # the server's log_line_prefix, if it is not a usual one


class LogReader:
    """Takes a log in pieces of any size, and holds no more than one entry of it.

    In a `stderr` log only the next entry shows that one has ended. A caller that follows a growing log can name the
    `last_line` of the messages that it waits for, and gets each as soon as that line arrives.
    """

    def __init__(self, options: LogOptions, most_entry_bytes: int, last_line: bytes | None = None) -> None:
        allow_cells_of(most_entry_bytes)
        self._database = None if options.database == "*" else options.database
        self._prefixes = Prefixes(options.line_prefix)
        self._most_bytes, self._last_line = most_entry_bytes, last_line
        self._logins: LRUCache[str, dict[str, str]] = LRUCache(_MOST_SESSIONS)
        self._rest = b""
        self._line = 0
        self._format = ""  # that of the latest entry
        self._open: Entry | None = None
        self._texts: dict[str, bytearray] = {}  # of the open entry, by field
        self._text = bytearray()  # the one to which a further line belongs
        self._bytes = self._quotes = 0

    def feed(self, data: bytes) -> Iterator[Entry]:
        """Give each entry that is now known to be whole."""
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[: self._most_bytes + 1]
        for line in lines:
            self._line += 1
            yield from self._take(line.removesuffix(b"\r").removeprefix(codecs.BOM_UTF8))

    def finish(self) -> Iterator[Entry]:
        """Give the last entries. One that can be seen to be still being written is left out."""
        if self._rest:
            is_too_long = len(self._rest) > self._most_bytes
            yield from (entry for entry in self.feed(b"\n") if entry.severity or is_too_long)
        if self._format == "csvlog":
            if self._open and any(map(_CSV_START.match, self._text.split(b"\n")[1:])):  # a lost quote swallowed them
                yield from self._close()
        elif self._last_line is None:
            yield from self._close()

    def _take(self, line: bytes) -> Iterator[Entry]:
        if self._open and self._format == "csvlog":
            yield from self._take_csv(b"\n" + line)
        elif self._format != "jsonlog" and line.startswith(b"\t"):
            self._add(b"\n" + line[1:])
            if line[1:].rstrip() == self._last_line:
                yield from self._close()
        elif not line.strip():
            return
        elif line.lstrip().startswith(b"{") and (self._format != "stderr" or b'"error_severity"' in line):
            yield from self._begin("jsonlog")
            self._add(line)
            yield from self._close()
        elif _CSV_START.match(line):
            yield from self._begin("csvlog")
            yield from self._take_csv(line)
        elif label := _LABEL.search(line, 0, _MOST_PREFIX_BYTES):
            yield from self._take_labelled(line, label)
        elif self._format in ("csvlog", "jsonlog"):
            yield Entry(self._line, message=line.decode(errors="replace"), problem=f"the line is not {self._format}")
        elif self._open and line.startswith(b" "):  # other programs write to stderr too, but seldom indent
            self._open.problem = f"line {self._line} is indented with spaces, where the server writes a tab"

    def _take_csv(self, text: bytes) -> Iterator[Entry]:
        self._add(text)
        self._quotes += text.count(b'"')
        if self._quotes % 2 == 0 or self._bytes > self._most_bytes:
            yield from self._close()

    def _take_labelled(self, line: bytes, label: re.Match[bytes]) -> Iterator[Entry]:
        text = line[label.end() :]
        if label[2]:
            self._text = self._texts.setdefault(label[2].decode().lower(), bytearray())
        else:
            yield from self._begin("stderr")
            told = self._prefixes.read(line[: label.start()].decode(errors="replace"))
            text = text[state.end() :] if (state := _SQLSTATE.match(text)) else text
            session = told.get("session") or told.get("process", "")
            if session and (login := _AUTHORIZED.fullmatch(text[:_MOST_PREFIX_BYTES].decode(errors="replace"))):
                # A process's number is used again, so the line tells this session from an earlier one.
                names = zip(("user", "database", "application"), login.groups(""), strict=True)
                self._logins[session] = {**dict(names), "session": f"{session}:{self._line}"}
            told = {"session": session} | self._logins.get(session, {}) | told
            fields = {name: told.get(name, "") for name in ("user", "database", "application", "session")}
            self._open = Entry(self._line, label[1].decode(errors="replace"), stamp=told.get("time", ""))
            vars(self._open).update(fields)
            if b"\r" in text and _LABEL.search(text, text.index(b"\r")):
                self._open.problem = "the lines end with a carriage return alone; convert them to line feeds"
        self._add(text)

    def _begin(self, format_: str) -> Iterator[Entry]:
        yield from self._close()
        self._format, self._open, self._text = format_, Entry(self._line), bytearray()
        self._texts, self._bytes, self._quotes = {"message": self._text}, 0, 0

    def _add(self, text: bytes) -> None:
        if self._open:
            self._text += text[: max(self._most_bytes + 1 - self._bytes, 0)]
            self._bytes += len(text)

    def _close(self) -> Iterator[Entry]:
        entry, self._open = self._open, None
        if not entry:
            return
        for name in self._texts.keys() & vars(entry).keys():
            text = self._texts[name].decode(errors="replace")
            entry.is_utf8 &= "\ufffd" not in text or text.encode() == self._texts[name]
            setattr(entry, name, text)
        if self._bytes > self._most_bytes:
            entry.problem = f"the entry is over the limit of {self._most_bytes >> 20} MiB"
        elif self._format != "stderr":
            try:
                vars(entry).update((_csv_fields if self._format == "csvlog" else _json_fields)(entry.message))
            except (ValueError, LookupError, RecursionError, csv.Error):
                entry.problem = f"the entry is not {self._format} as PostgreSQL writes it"
        if self._database is not None and not entry.database:
            entry.problem = entry.problem or _UNTOLD
        if self._database is None or entry.database in ("", self._database):
            yield entry


def _csv_fields(record: str) -> dict[str, str]:
    (cells,) = csv.reader([record], strict=True)
    if not cells[_CSV_COLUMNS["severity"]].isupper():
        raise ValueError("the columns have moved")
    return {name: cells[column] for name, column in _CSV_COLUMNS.items()}


def _json_fields(line: str) -> dict[str, str]:
    record = json.loads(line)
    fields = {name: str(record.get(key) or "") for name, key in _JSON_KEYS.items()}
    return fields | {"severity": str(record["error_severity"])}
