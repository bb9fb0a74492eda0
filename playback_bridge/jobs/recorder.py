"""Jobs into the repository, each with the definitions and statistics that it may depend on."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from playback_bridge.jobs.repository import Repository
from playback_bridge.model import Case, Job, PlaybackError, digest
from playback_bridge.passwords import hide_in_sql, hide_in_statistics
from playback_bridge.replay.candidates import Candidate
from playback_bridge.replay.channel import Channel, ProcessLost
from retroscope.ingest.formats.postgres_log import LogOptions

_BATCH_JOBS = 5000
_TRIES = 3
_READ_TIMEOUT_S = 6 * 3600
_WORD = re.compile(r"\w+")


class Definition(msgspec.Struct):
    resource: str
    sql: str
    word: str | None = None  # every job needs a definition that has none
    part_of: str | None = None
    measured: bool = False


class _Answer(msgspec.Struct):
    definitions: list[Definition] = []
    statistics: dict[str, Any] = {}
    database: str | None = None  # its name in a server's log
    settings: dict[str, dict[str, str]] = {}  # resources by role, and under "" those for an owner that is no role
    error: str = ""


class _ReaderLost(PlaybackError):
    """Its process is gone, so it cannot be asked again."""


class Catalog:
    """Finds a script's inputs by the words in it. That takes in too much at times, but needs no dialect's grammar."""

    def __init__(self, answer: _Answer) -> None:
        self.database, self._settings = answer.database, answer.settings
        definitions = [msgspec.structs.replace(one, sql=hide_in_sql(one.sql)) for one in answer.definitions]
        self.definitions = {one.resource: one for one in sorted(definitions, key=lambda one: one.resource)}
        self._digest = digest(msgspec.json.encode(self.definitions).decode())
        self._always = [name for name, one in self.definitions.items() if one.word is None]
        self._by_word: dict[str, list[str]] = {}
        for name, one in self.definitions.items():
            if one.word is not None:
                self._by_word.setdefault(one.word.lower(), []).append(name)
        self._odd_words = [word for word in self._by_word if not _WORD.fullmatch(word)]
        self._needs = {name: [] if one.word is None else self._named(one.sql) for name, one in self.definitions.items()}
        for name, one in self.definitions.items():
            if one.part_of in self._needs:
                self._needs[one.part_of].append(name)

    def settings(self, owner: str) -> dict[str, str]:
        return self._settings.get(owner, self._settings.get("", {}))

    def digest(self, owner: str) -> str:
        """Jobs share a scratch database only if they share their settings too."""
        settings = sorted(self.settings(owner).values())
        return digest(repr((self._digest, settings))) if settings else self._digest

    def inputs(self, script: str) -> list[str]:
        found, waiting = set(), self._always + self._named(script)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self._needs[name]
        return sorted(found)

    def _named(self, sql: str) -> list[str]:
        text = sql.lower()
        words = {*_WORD.findall(text), *(word for word in self._odd_words if word.replace('"', '""') in text)}
        return [name for word in words for name in self._by_word.get(word, ())]


def record(
    folder: Path,
    read: Callable[[LogOptions], Iterator[Job]],
    reader: Candidate,
    database: str,
    options: LogOptions | None = None,
) -> int:
    """Return how many jobs there were. They are read twice, so that bad input is refused before any is stored."""
    with contextlib.closing(Channel(reader)) as channel:
        channel.greet(record=True, database=database)
        catalog, options = _read_catalog(channel), options or LogOptions()
        jobs = functools.partial(read, dataclasses.replace(options, database=options.database or catalog.database))
        catalog, ids, inputs = _read_inputs(channel, catalog, jobs)
    repository = Repository(folder, create=True)
    contents = {digest(text): text for texts in inputs.values() for text in texts.values()}
    resources = {name: {resource: digest(text) for resource, text in texts.items()} for name, texts in inputs.items()}

    def case_of(job: Job) -> Case:
        own = dict(pair for name in catalog.inputs(job.script) for pair in resources[name].items())
        for name, sql in catalog.settings(job.owner).items():
            own[name] = digest(sql)
            contents[own[name]] = sql
        return Case(job, catalog.digest(job.owner), own)

    cases = (
        case_of(job)
        for job in jobs()
        if job.id in ids  # a log that is still being written may have grown
        and all(name in inputs for name in catalog.inputs(job.script))
    )
    while batch := list(itertools.islice(cases, _BATCH_JOBS)):
        repository.add(batch, contents, reader.engine or "")
    return len(ids)


def _read_inputs(
    channel: Channel, catalog: Catalog, jobs: Callable[[], Iterator[Job]]
) -> tuple[Catalog, set[str], dict[str, dict[str, str]]]:
    """Return the catalog, the jobs' ids, and the texts of each definition that they need and of its statistics.

    Nothing is locked between two reads. So the definitions are read again at the end, and must not have changed.
    """
    for _ in range(_TRIES):
        needed, ids = set(), set()
        for job in jobs():
            needed.update(catalog.inputs(job.script))
            ids.add(job.id)
        if not ids:
            of_which = "; of a server's log, only one database's statements are read, which --log-database can name"
            raise PlaybackError("the input holds no jobs" + of_which * bool(catalog.database))
        inputs, failure = {}, None
        try:
            inputs = {name: _read_texts(channel, catalog.definitions[name]) for name in sorted(needed)}
        except _ReaderLost:
            raise
        except PlaybackError as error:  # as when the table was dropped
            failure = error
        before, catalog = catalog, _read_catalog(channel)
        if all(catalog.definitions.get(name) == before.definitions[name] for name in needed):
            if not failure:
                return before, ids, inputs
        else:
            failure = PlaybackError("the database's definitions kept changing while they were read; record again later")
    assert failure
    raise failure


def _read_catalog(channel: Channel) -> Catalog:
    return Catalog(_ask(channel, op="definitions"))


def _read_texts(channel: Channel, definition: Definition) -> dict[str, str]:
    name = definition.resource
    if not definition.measured:
        return {name: definition.sql}
    statistics = _ask(channel, op="statistics", resource=name).statistics
    hide_in_statistics(statistics)
    return {name: definition.sql, f"statistics/{name.partition('/')[2]}": json.dumps(statistics)}


def _ask(channel: Channel, **request: str) -> _Answer:
    try:
        answer = channel.ask(request, _Answer, _READ_TIMEOUT_S)
    except ProcessLost as lost:
        raise _ReaderLost(f"{request.get('resource', 'the database')} cannot be read: {lost}") from None
    if answer.error:
        raise PlaybackError(f"{request.get('resource', 'the database')} cannot be read: {answer.error}")
    return answer
