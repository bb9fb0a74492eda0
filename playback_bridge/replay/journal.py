"""A run on disk: the jobs that it picked and their outcomes so far. It keeps memory flat, and lets a run resume."""

from __future__ import annotations

import datetime
import functools
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from playback_bridge.jobs.repository import Repository
from playback_bridge.model import Case, Job, Outcome, PlaybackError
from playback_bridge.passwords import hide_in_sql

_FORMAT = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS header (content);
CREATE TABLE IF NOT EXISTS jobs (id PRIMARY KEY, date, batch, owner, environment, priority, catalog, script, resources);
CREATE TABLE IF NOT EXISTS contents (digest PRIMARY KEY, content);
CREATE TABLE IF NOT EXISTS outcomes (id PRIMARY KEY, outcomes);
"""
_JOB = "jobs.id, date, owner, environment, priority, (SELECT content FROM contents WHERE digest = script)"
_OUTCOMES = msgspec.msgpack.Decoder(list[Outcome])


class RunHeader(msgspec.Struct):
    identity: str  # of all that the outcomes depend on
    candidates: dict[str, str]  # from name to version, the baseline first
    first: datetime.date
    last: datetime.date
    snapshot: str | None
    compares_results: bool = False
    jobs: int = 0
    of_other_engines: int = 0
    finished: bool = False
    format: int = _FORMAT


class Journal:
    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder
        path = folder / "run.sqlite"
        if not path.exists():
            if not create:
                raise PlaybackError(f"{folder} holds no run")
            if folder.exists() and any(folder.iterdir()):
                raise PlaybackError(f"{folder} is not empty, and holds no run; give another folder with --out")
            folder.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=0)
        self.content = functools.lru_cache(256)(self._content)
        try:
            modes = "locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL", "cache_size = -512"
            self._db.executescript("".join(f"PRAGMA {mode};" for mode in modes) + _TABLES)
            found = self._db.execute("SELECT content FROM header").fetchone()
        except sqlite3.DatabaseError as error:
            self._db.close()
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise PlaybackError(f"another run is using {folder}" if busy else f"{path} is damaged: {error}") from None
        if found and msgspec.json.decode(found[0]).get("format") != _FORMAT:
            self._db.close()
            raise PlaybackError(f"another version of Retroscope made {folder}; give another folder")
        self.header = msgspec.json.decode(found[0], type=RunHeader) if found else None

    def begin(self, header: RunHeader, repository: Repository, engines: set[str], environment: str | None) -> None:
        """Replace what is here by the newest recording of each job in the range, or else change nothing."""
        with self._db:
            for table in "jobs", "contents", "outcomes":
                self._db.execute(f"DELETE FROM {table}")
            for date, batch in repository.batches(header.first, header.last):
                for name, owner, where, priority, engine, catalog in repository.rows("submissions", batch):
                    if environment not in (None, where):
                        continue
                    if engines and engine not in engines:
                        header.of_other_engines += 1
                        continue
                    row = name, date, batch, owner, where, priority, catalog
                    self._db.execute("INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL)", row)
                self._take_resources(repository.rows("resources", batch), batch)
            self._take_contents(repository.contents())
            header.jobs = self._count("jobs")
            if not header.jobs:
                others = ", except of another engine" if header.of_other_engines else ""
                where = f" in the environment {environment}" if environment else ""
                raise PlaybackError(f"no jobs were recorded{where} from {header.first} to {header.last}{others}")
            if self._count("contents WHERE content IS NULL") or self._count("jobs WHERE script IS NULL"):
                raise PlaybackError(f"{repository.folder} is damaged: some of its jobs' resources are missing")
            self._save(header)

    def pending(self) -> Iterator[Case]:
        """Give urgent jobs first, and those that share an environment together."""
        # The order is settled before the first row comes, so outcomes may be added meanwhile.
        order = (
            "SELECT rowid FROM jobs WHERE id NOT IN (SELECT id FROM outcomes) ORDER BY -priority, catalog, batch, id"
        )
        for row in self._db.execute(order):
            yield self._case("rowid", row[0])

    def add(self, results: Iterable[tuple[Job, list[Outcome]]]) -> None:
        with self._db:
            rows = ((job.id, msgspec.msgpack.encode(outcomes)) for job, outcomes in results)
            self._db.executemany("INSERT INTO outcomes VALUES (?, ?)", rows)

    def finish(self) -> None:
        assert self.header
        with self._db:
            self._save(msgspec.structs.replace(self.header, finished=True))

    def results(self) -> Iterator[tuple[Job, list[Outcome]]]:
        query = f"SELECT {_JOB}, outcomes FROM jobs CROSS JOIN outcomes USING (id) ORDER BY jobs.id"
        for *job, outcomes in self._db.execute(query):
            yield Job(*job), _OUTCOMES.decode(outcomes)

    def resources(self, job_id: str) -> dict[str, str]:
        return {name: self.content(digest) for name, digest in self._case("id", job_id).resources.items()}

    def close(self) -> None:
        self._db.close()

    def _take_resources(self, rows: Iterator[tuple[Any, ...]], batch: str) -> None:
        wanted: set[str] = set()
        for name, of_job in itertools.groupby(rows, key=lambda row: row[0]):
            resources = {resource: digest for _, resource, digest in of_job}
            script = resources.pop("script", None)
            update = "UPDATE jobs SET script = ?, resources = ? WHERE id = ? AND batch = ?"
            if self._db.execute(update, (script, msgspec.msgpack.encode(resources), name, batch)).rowcount:
                new = {*resources.values()} - wanted
                wanted |= new
                self._db.executemany("INSERT OR IGNORE INTO contents VALUES (?, NULL)", zip([script, *new]))

    def _take_contents(self, rows: Iterator[tuple[Any, ...]]) -> None:
        for digest, content in rows:
            if self._db.execute("SELECT 1 FROM contents WHERE digest = ?", [digest]).fetchone():
                # Other programs may write a repository, and earlier versions left passwords in. Statistics are JSON.
                content = content if content.startswith('{"') else hide_in_sql(content)
                self._db.execute("UPDATE contents SET content = ? WHERE digest = ?", [content, digest])

    def _case(self, column: str, value: object) -> Case:
        query = f"SELECT {_JOB}, catalog, resources FROM jobs WHERE {column} = ?"
        *job, catalog, resources = self._db.execute(query, [value]).fetchone()
        return Case(Job(*job), catalog, msgspec.msgpack.decode(resources))

    def _content(self, digest: str) -> str:
        return str(self._db.execute("SELECT content FROM contents WHERE digest = ?", [digest]).fetchone()[0])

    def _count(self, rows: str) -> int:
        return int(self._db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])

    def _save(self, header: RunHeader) -> None:
        self._db.execute("DELETE FROM header")
        self._db.execute("INSERT INTO header VALUES (?)", [msgspec.json.encode(header)])
        self.header = header
