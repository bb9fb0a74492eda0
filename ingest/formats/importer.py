"""Reads the files, and commits all that they hold at once."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import Series
from retroscope.ingest.formats.errors import BadFile, BadInput, show
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.from_csv import read_csv
from retroscope.ingest.formats.from_jsonl import read_jsonl
from retroscope.ingest.formats.from_parquet import read_parquet
from retroscope.ingest.formats.from_text import fields_of, read_text
from retroscope.ingest.formats.logs import lifetimes, separate_steps, writes_of
from retroscope.ingest.formats.rows import Rows
from retroscope.ingest.formats.times import UNIT_NS

Reader = Callable[[BinaryIO, ImportOptions, Callable[[int], None]], Rows]
_READERS: dict[str, Reader] = {
    ".jsonl": read_jsonl,
    ".ndjson": read_jsonl,
    ".json": read_jsonl,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".parquet": read_parquet,
}


@dataclass(frozen=True)
class Imported:
    """What one file added to the store: nothing, if it was `already_there`."""

    path: Path
    log: str
    rows: int = 0
    events: int = 0  # writes: a row has one for each of its variables
    nodes: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    already_there: bool = False
    notes: tuple[str, ...] = ()  # what was assumed, skipped or moved


@dataclass(frozen=True)
class _File:
    path: Path
    log: str
    digest: str
    size_bytes: int
    reader: Reader


def import_files(
    store: Store,
    paths: Iterable[str | os.PathLike[str]],
    options: ImportOptions = ImportOptions(),  # noqa: B008 (it is frozen)
    progress: Callable[[int, int], None] | None = None,
) -> list[Imported]:
    """Store the files in one commit and report on each, or raise `BadInput` and store nothing.

    What is stored does not depend on the order of `paths`. `progress` gets the bytes done and the bytes in all.
    """
    _check(options)
    files = [_identify(Path(path), options) for path in paths]
    ledger = store.snapshot().ledger
    read = _read_new(files, ledger.imports, options, progress or (lambda done_bytes, total_bytes: None))
    by_log: defaultdict[str, list[Rows]] = defaultdict(list)
    # Rotated files meet at one time, and there the file that began earlier holds the earlier rows.
    for file in sorted(read, key=lambda f: (read[f].times.min(), read[f].times.max(), f.path.name, f.digest)):
        by_log[file.log].append(read[file])
    for together in by_log.values():
        separate_steps(together)

    tables: defaultdict[Series, list[pa.Table]] = defaultdict(list)
    runs: dict[str, Run] = {}
    reports: dict[_File, Imported] = {}
    for file, rows in read.items():
        for variable, table in writes_of(rows):
            tables[Series(file.log, variable)].append(table)
        lives = lifetimes(rows)
        for node, (first, last) in lives.items():
            run = Run(node, first, (Span(0, 0, first, last),), frozenset([file.log]), closed=True)
            runs[_digest(file.digest, node)[:16]] = run
        events = sum(len(cells.rows) for parts in rows.variables.values() for cells in parts)
        notes = (*rows.notes, *_overlaps(file.log, lives, ledger))
        names = tuple(sorted(lives)), tuple(sorted(rows.variables))
        reports[file] = Imported(file.path, file.log, len(rows.times), events, *names, notes=notes)
    if read:
        writes = {series: pa.concat_tables(parts, promote_options="default") for series, parts in tables.items()}
        store.commit(writes, Ledger(runs=runs, imports=frozenset(file.digest for file in read)))
    return [reports.pop(file, Imported(file.path, file.log, already_there=True)) for file in files]


def _check(options: ImportOptions) -> None:
    if options.time_unit is not None and options.time_unit not in UNIT_NS:
        raise BadInput(f"{show(options.time_unit)} is not a time unit. Use --time-unit s, ms, us or ns")
    for name in options.variables:
        _check_name(name, "variable", "--var NAME=FIELD")
    if options.node_name is not None:
        _check_name(options.node_name, "node", "--node-name NAME")
        if options.node is not None or not options.patterns:
            raise BadInput("--node-name needs --regex, and takes the place of --node")
    if options.patterns:
        fields_of(options)


def _check_name(name: str, kind: str, option: str) -> None:
    # Python hands over the bytes of an argument or a file name that are not UTF-8 as lone surrogates.
    if not name or any("\ud800" <= character <= "\udfff" for character in name):
        raise BadInput(f"{show(name)} cannot name a {kind}. Give a name in UTF-8 with {option}")


def _identify(path: Path, options: ImportOptions) -> _File:
    with _blaming(path):
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise BadFile("this is a folder. Name the files in it")
        if not stat.S_ISREG(status.st_mode):
            raise BadFile("this is not a regular file, and an import reads its input twice. Save it to a file first")
        with path.open("rb") as content:
            reader = _READERS.get(path.suffix.lower()) or _reader_for(content.read(4096))
            content.seek(0)
            content_digest = hashlib.file_digest(content, "sha256").hexdigest()
    log = path.stem if options.log is None else options.log
    _check_name(log, "log", "--log NAME")
    reading: list[object] = [
        options.time,
        options.time_unit,
        options.node,
        options.key,
        sorted(options.variables.items()),
    ]
    if options.patterns:
        reader, reading = read_text, [*reading, options.patterns, options.node_name]
    return _File(path, log, _digest(content_digest, log, *reading), status.st_size, reader)


def _reader_for(start: bytes) -> Reader:
    if start.startswith(b"PAR1"):
        return read_parquet
    return read_jsonl if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")) else read_csv


def _read_new(
    files: list[_File], stored: frozenset[str], options: ImportOptions, progress: Callable[[int, int], None]
) -> dict[_File, Rows]:
    total_bytes = sum(file.size_bytes for file in files)
    done_bytes = 0
    seen = set(stored)
    read = {}

    def advance(file_bytes: int) -> None:
        progress(done_bytes + min(file_bytes, file.size_bytes), total_bytes)

    # In order of name, so that which of two copies is read does not depend on how they were given.
    for file in sorted(files, key=lambda file: file.path.name):
        if file.digest not in seen:
            seen.add(file.digest)
            with _blaming(file.path, "row" if file.reader is read_parquet else "line"), file.path.open("rb") as content:
                read[file] = file.reader(content, options, advance)
        advance(file.size_bytes)
        done_bytes += file.size_bytes
    return read


def _overlaps(log: str, lives: Mapping[str, tuple[int, int]], ledger: Ledger) -> list[str]:
    """Warn of stored rows that may tie with new ones: the two cannot be moved apart."""
    for run in ledger.runs.values():
        life = lives.get(run.node)
        if life and log in run.logs and life[0] <= run.last_seen and run.started <= life[1]:
            return [
                f"the log already has rows of node {show(run.node)} in this period. Where an old and a new row write "
                "a variable at the same time, only one value stands; files imported together keep both"
            ]
    return []


@contextmanager
def _blaming(path: Path, place_word: str = "line") -> Iterator[None]:
    name = str(path) if str(path).isprintable() else repr(str(path))
    try:
        yield
    except BadFile as fault:
        place = "" if fault.place is None else f", {place_word} {fault.place}"
        raise BadInput(f"{name}{place}: {fault}") from None
    except RecursionError:
        raise BadInput(f"{name}: a row is nested too deeply. Flatten it") from None
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror or error}. Check the path and its permissions") from None


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
