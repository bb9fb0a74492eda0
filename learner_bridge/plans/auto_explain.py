"""Finds auto_explain's plans in a PostgreSQL server log, in the `stderr` or `jsonlog` format. No I/O."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from learner_bridge.errors import LearnerError
from learner_bridge.plans.plan import MOST_PLAN_BYTES, Plan, decode_json
from learner_bridge.plans.postgres_plans import read_postgres

_ANNOUNCED = re.compile(rb"duration: [\d.]+ ms  plan:")
# After the first severity on the line, so that a logged statement which quotes the words is not taken for a plan.
_HEADER = re.compile(rb"(?:(?!:  ).)*+:  (?:\w{5}: )?" + _ANNOUNCED.pattern + rb"\s*")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?)(?: ([-+]\d\d(?::?\d\d)?)\b)?")
_MOST_LINE_BYTES = 2 * MOST_PLAN_BYTES


class _Record(msgspec.Struct):
    message: str = ""
    timestamp: str = ""
    user: str = ""
    application_name: str = ""


@dataclass
class Entry:
    line: int
    stamp: str
    account: str = ""
    job: str = ""
    text: bytearray = field(default_factory=bytearray)

    @property
    def time(self) -> datetime | None:
        """A zone's abbreviation is ambiguous, so a time without a numeric offset is read as UTC."""
        with contextlib.suppress(ValueError):
            if found := _TIME.search(self.stamp):
                return datetime.fromisoformat(found[1] + (found[2] or "Z")).astimezone(UTC)
        return None

    def plan(self) -> Plan:
        if not self.text.lstrip().startswith(b"{"):
            raise LearnerError("the plan is not JSON; set auto_explain.log_format = json")
        # A server log holds each database's text in that database's encoding.
        return read_postgres(decode_json(self.text.decode(errors="replace")))


class LogScanner:
    """Takes a log in pieces of any size, and holds no more than one plan of it."""

    def __init__(self) -> None:
        self._rest = b""
        self._line = 0
        self._open: Entry | None = None

    def feed(self, data: bytes) -> Iterator[Entry]:
        """Give each plan whose last line has now arrived."""
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[:_MOST_LINE_BYTES]
        for line in lines:
            self._line += 1
            yield from self._take(line)

    def finish(self) -> Iterator[Entry]:
        """Give a last plan that lacks only its line end. One that is still being written is left out."""
        if self._rest.rstrip().endswith(b"}"):
            yield from self.feed(b"\n")

    def _take(self, line: bytes) -> Iterator[Entry]:
        if entry := self._open:
            continues = line.startswith(b"\t")
            if continues and len(entry.text) <= MOST_PLAN_BYTES:
                entry.text += line[1:] + b"\n"
            if not continues or line.rstrip() == b"\t}":
                self._open = None
                yield entry
        if line.startswith(b"{") and _ANNOUNCED.search(line):
            try:
                record = msgspec.json.decode(line.decode(errors="replace"), type=_Record)
            except (ValueError, RecursionError):
                yield Entry(self._line, "", text=bytearray(line))  # reading its plan will say what is wrong
                return
            if announced := _ANNOUNCED.match(message := record.message.encode()):
                text = bytearray(message[announced.end() :])
                yield Entry(self._line, record.timestamp, record.user, record.application_name, text)
        elif not line.startswith(b"\t") and _HEADER.fullmatch(line):
            self._open = Entry(self._line, line.decode(errors="replace"))
