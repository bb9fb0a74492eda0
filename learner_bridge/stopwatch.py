"""Timing a session's queries by the CPU time of its backend, which other work on the machine hardly changes."""

from __future__ import annotations

import time

import psycopg

from learner_bridge.postgres import Connection, fetch

# The server reads this itself, so it may be on another host. Its first field is the process's CPU time in nanoseconds.
_CPU_NS = "SELECT split_part(pg_catalog.pg_read_file('/proc/self/schedstat'), ' ', 1)::bigint"


class Stopwatch:
    """Falls back on elapsed time where the server is not Linux, or the role may not read the server's files."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        try:
            with connection.transaction():
                self.is_cpu = bool(fetch(connection, _CPU_NS)[0][0])
        except (psycopg.ProgrammingError, psycopg.errors.UndefinedFile):
            self.is_cpu = False

    @property
    def measures(self) -> str:
        return "the backend's CPU time" if self.is_cpu else "elapsed time"

    def now_s(self) -> float:
        """Parallel workers' time is left out, so set `max_parallel_workers = 0`, which changes no plan."""
        return fetch(self._connection, _CPU_NS)[0][0] / 1e9 if self.is_cpu else time.perf_counter()
