"""A session's temporary tables, so that each logged statement that uses one is a job that can be replayed alone."""

from __future__ import annotations

import itertools
import re

from cachetools import LRUCache

from playback_bridge.drivers.statements import split, temporary_target
from playback_bridge.jobs.templates import template
from playback_bridge.model import PlaybackError, mentions

_MOST_SESSIONS = 10_000
_MOST_STATEMENTS = 100
_DISCARD = re.compile(r"DISCARD\s+(?:ALL|TEMP)", re.I)

History = dict[str, tuple[int, str]]  # what made a table: by template, a statement's place in the log and its text


class Sessions:
    def __init__(self) -> None:
        self._tables: LRUCache[str, dict[str, History]] = LRUCache(_MOST_SESSIONS)
        self._places = itertools.count()

    def standalone(self, place: str, session: str, script: str) -> str:
        """Return the script after the session's earlier statements that made and filled the tables that it names."""
        tables = self._tables.get(session, {})
        if not tables and "temp" not in script.lower():
            return script
        start, needed = next(self._places), History()
        for sql, masked in split(script):
            target = temporary_target(sql, masked)
            if target and target.is_created:  # one of that name may have gone unseen, as under ON COMMIT DROP
                tables.pop(target.name, None)
            history = _history(tables, sql)
            needed = history | needed
            if _DISCARD.match(masked):
                tables.clear()
            elif target and target.name in tables and masked.upper().startswith("DROP"):
                del tables[target.name]
            elif target and (target.is_created or 0 < len(tables.get(target.name, ())) < _MOST_STATEMENTS):
                tables[target.name] = {template(sql): (next(self._places), sql)} | history
        if tables and not session:
            raise PlaybackError(
                f"{place}: the log does not say which session this temporary table is of; "
                "put %p or %c in log_line_prefix, and give that as --log-line-prefix"
            )
        self._tables[session] = tables
        return "".join(f"{sql};\n" for at, sql in sorted(needed.values()) if at < start) + script

    def end(self, session: str) -> None:
        self._tables.pop(session, None)


def _history(tables: dict[str, History], sql: str) -> History:
    return {key: made for name, history in tables.items() if mentions(sql, f"/{name}") for key, made in history.items()}
