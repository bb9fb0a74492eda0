"""Reads the files, and commits all that they hold at once.

Every file is read and checked into a temporary file before the store is touched. The rows then pass in order of time,
a bounded number at once, into blocks that no reader sees until one manifest names them all.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from retroscope.blockstore.block import Block
from retroscope.blockstore.files import StoreError
from retroscope.blockstore.ledger import Ledger, Run
from retroscope.blockstore.store import Store
from retroscope.ingest.formats.contents import Contents, ReadFile
from retroscope.ingest.formats.declared import check_types
from retroscope.ingest.formats.errors import BadFile, BadInput, NoRows, show
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.from_parquet import read_parquet
from retroscope.ingest.formats.from_text import fields_of
from retroscope.ingest.formats.inputs import STDIN, Input, find_input
from retroscope.ingest.formats.logs import Logs, digest_of
from retroscope.ingest.formats.names import Name, name_files
from retroscope.ingest.formats.readers import START_BYTES, Reader, reader_for
from retroscope.ingest.formats.rows import RowCollector
from retroscope.ingest.formats.scratch import Scratch, open_scratch
from retroscope.ingest.formats.times import check_time_options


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
    roles: str = ""  # which fields were taken as the time, the node and the key


@dataclass(frozen=True)
class _File:
    path: Path
    log: str
    digest: str
    reader: Reader
    name: Name = field(compare=False)
    content: Input = field(compare=False)
    options: ImportOptions = field(compare=False)

    @property
    def rank(self) -> tuple[object, ...]:
        """Orders files by name, and the rotated parts of one from the oldest."""
        return Path(self.name.family).name, self.name.age, self.path.name, self.digest

    @property
    def place_word(self) -> str:
        return "row" if self.reader is read_parquet else "line"


def import_files(
    store: Store,
    paths: Iterable[str | os.PathLike[str]],
    options: ImportOptions = ImportOptions(),  # noqa: B008 (it is frozen)
    progress: Callable[[int, int], None] | None = None,
) -> list[Imported]:
    """Store the files in one commit and report on each, or raise `BadInput` and store nothing.

    What is stored does not depend on the order of `paths`. `progress` gets the bytes done and the bytes in all.
    """
    check_options(options)
    given = [Path(path) for path in paths]
    names = name_files(given, by_node=options.node_from_file)
    with ExitStack() as copies, open_scratch() as scratch:
        files = [_identify(path, name, options, copies) for path, name in zip(given, names, strict=True)]
        ledger = store.snapshot().ledger
        read, empty = _read_new(files, ledger.imports, scratch, progress or (lambda done_bytes, total_bytes: None))
        reports = _store(store, read, empty, options, ledger, scratch) if read else {}
    return [reports.pop(file, Imported(file.path, file.log, already_there=True)) for file in files]


def _store(
    store: Store,
    read: Mapping[_File, Contents],
    empty: Mapping[_File, str],
    options: ImportOptions,
    stored: Ledger,
    scratch: Scratch,
) -> dict[_File, Imported]:
    # Rotated files meet at one time, and there the file that began earlier holds the earlier rows.
    files = sorted(read, key=lambda file: (read[file].earliest, read[file].latest, *file.rank))
    for role in options.links:
        if all(role in contents.absent for contents in read.values()):
            raise BadInput(f"{_named(files[0].path)}: {read[files[0]].absent[role]}")
    sources = [
        ReadFile(_named(file.path), file.place_word, file.log, file.digest, read[file], file.name.family)
        for file in files
    ]
    logs = Logs(sources, scratch, allow_missing_sends=options.allow_missing_sends)
    stored_runs = defaultdict[tuple[str, str], list[Run]](list)
    for run in stored.runs.values():
        for log in run.logs:
            stored_runs[log, run.node].append(run)
    reports = {file: Imported(file.path, file.log, notes=(note,)) for file, note in empty.items()}
    blocks: list[Block] = []
    with store.discarding(blocks):
        for writes in logs.writes(store.block_rows):
            blocks += store.write_blocks(writes)
        for number, file in enumerate(files):
            contents, lives = read[file], logs.lifetimes(number)
            notes = (*contents.notes, *logs.notes(number), *_overlaps(file.log, lives, stored_runs))
            names = tuple(sorted(lives)), tuple(sorted(contents.variables))
            counts = contents.rows, contents.events
            reports[file] = Imported(file.path, file.log, *counts, *names, notes=notes, roles=contents.roles)
        ledger = logs.ledger()
    _publish(store, blocks, msgspec.structs.replace(ledger, imports=ledger.imports | {file.digest for file in empty}))
    return reports


def _publish(store: Store, blocks: Sequence[Block], ledger: Ledger) -> None:
    try:
        store.publish(blocks, ledger)
    except BaseException:
        # The manifest may be in place all the same, and in an object store it may yet arrive.
        with suppress(OSError, StoreError):
            if store.folder is not None and not ledger.imports <= store.snapshot().ledger.imports:
                store.discard(blocks)
        raise


def check_options(options: ImportOptions) -> None:
    check_time_options(options)
    check_types(options.types)
    if options.no_key and options.key is not None:
        raise BadInput("--no-key takes the place of --key")
    for name in options.variables:
        _check_name(name, "variable", "--var NAME=FIELD")
    if options.node_name is not None:
        _check_name(options.node_name, "node", "--node-name NAME")
    if (options.node is not None) + (options.node_name is not None) + options.node_from_file > 1:
        raise BadInput("give only one of --node, --node-name and --node-from-file")
    if options.links.keys() not in (set(), {"send", "receive"}, {"clock"}):
        raise BadInput("give both --send and --receive, or else --clock")
    if options.send is not None and options.send == options.receive:
        raise BadInput("--send and --receive need a field each. In plain text, give each its own --regex and group")
    if options.patterns:
        fields_of(replace(options, node_name="a file's name") if options.node_from_file else options)


def _check_name(name: str, kind: str, option: str) -> None:
    # Python hands over the bytes of an argument or a file name that are not UTF-8 as lone surrogates.
    if not name or any("\ud800" <= character <= "\udfff" for character in name):
        raise BadInput(f"{show(name)} cannot name a {kind}. Give a name in UTF-8 with {option}")


def own_options(path: Path, name: Name, options: ImportOptions) -> tuple[str, ImportOptions]:
    """Return a file's log, and the options with its node's name in them if that comes from the file's."""
    is_nameless = path == STDIN or str(path).startswith(("/dev/fd/", "/dev/stdin", "/proc/self/fd/"))
    log = options.log if options.log is not None else "stdin" if is_nameless else name.log
    _check_name(log, "log", "--log NAME")
    if options.node_from_file:
        if is_nameless:
            raise BadInput("a pipe has no name for --node-from-file. Give --node-name NAME")
        _check_name(name.node, "node", "--node-name NAME")
        options = replace(options, node_name=name.node, node_from_file=False)
    return log, options


def _identify(path: Path, name: Name, options: ImportOptions, copies: ExitStack) -> _File:
    log, options = own_options(path, name, options)
    with blaming(path):
        content = find_input(path, copies)
        with content.open() as plain:
            digest, start = hashlib.sha256(), b""
            while data := plain.read(START_BYTES):
                digest.update(data)
                start = start if len(start) == START_BYTES else (start + data).lstrip(b"\0")[:START_BYTES]
            reader = reader_for(start, name.extension, options)
            if reader is read_parquet and not plain.seekable():
                raise BadFile("Parquet cannot be read from a compressed file. Decompress it first")
    reading: list[object] = [
        options.time,
        options.time_unit,
        options.node,
        options.key,
        sorted(options.variables.items()),
    ]
    if options.patterns:
        reading += options.patterns, options.node_name
    elif options.node_name is not None:
        reading.append(options.node_name)
    if options.links:
        reading.append(options.links)
    if options.readings:
        reading.append(options.readings)
    return _File(path, log, digest_of(digest.hexdigest(), log, *reading), reader, name, content, options)


def _read_new(
    files: list[_File],
    stored: frozenset[str],
    scratch: Scratch,
    progress: Callable[[int, int], None],
) -> tuple[dict[_File, Contents], dict[_File, str]]:
    """Return what each new file holds, and a note on each part of a rotated file that holds nothing."""
    total_bytes = sum(file.content.size_bytes for file in files)
    done_bytes = runs = links = 0
    # The stored parts of a rotated file are read again with a new part, so that each node has one run through all.
    grown = {file.name.family for file in files if file.digest not in stored}
    seen = set(stored) - {file.digest for file in files if file.name.family in grown}
    read, empty = {}, {}
    sizes = Counter(file.name.family for file in files)
    last: dict[str, RowCollector] = {}  # by family: that of the last part with something to store
    missing: dict[str, dict[str, str]] = {}  # by family: the fields that no part has

    def advance(file_bytes: int) -> None:
        progress(done_bytes + min(file_bytes, file.content.size_bytes), total_bytes)

    # In order of name, so that which of two copies is read does not depend on how they were given.
    for file in sorted(files, key=lambda file: file.rank):
        if file.digest not in seen:
            seen.add(file.digest)
            collector = RowCollector(file.options, scratch, runs, links)
            family = file.name.family
            collector.has_kin = sizes[family] > 1
            if earlier := last.get(family):
                collector.timeline.go_on_from(earlier.timeline)
            with blaming(file.path, file.place_word), file.content.open() as content:
                try:
                    read[file], last[family] = file.reader(content, collector, advance), collector
                    runs, links = runs + len(read[file].nodes), links + read[file].links.count
                except NoRows as fault:
                    empty[file] = _why_empty(fault, collector, earlier)
            if collector.has_rows:
                before = missing.get(family, collector.missing)
                missing[family] = {name: problem for name, problem in before.items() if name in collector.missing}
        advance(file.content.size_bytes)
        done_bytes += file.content.size_bytes
    for file in (*read, *empty):
        with blaming(file.path, file.place_word):
            for problem in missing.get(file.name.family, {}).values():
                raise BadFile(problem)
            if file.name.family not in last:
                raise empty[file]
    return read, {file: f"this part has nothing to store: {str(why).partition('. ')[0]}" for file, why in empty.items()}


def _why_empty(fault: NoRows, collector: RowCollector, earlier: RowCollector | None) -> BadFile:
    """Explain a file with nothing to store. Lines that it lost count as lost at the end of the part before it."""
    skipped = collector.skips.first_fault
    why = fault if skipped is None or collector.has_rows or collector.options.patterns else skipped
    if collector.skips.lost:
        if earlier is None:  # nothing tells when the gap is
            raise why from None
        earlier.skips.reach(sys.maxsize)
    return why


def _overlaps(log: str, lives: Mapping[str, tuple[int, int]], stored: Mapping[tuple[str, str], list[Run]]) -> list[str]:
    """Warn of stored rows that may tie with new ones: the two cannot be moved apart."""
    for node, (first, last) in lives.items():
        if any(first <= run.last_seen and run.started <= last for run in stored.get((log, node), ())):
            return [
                f"the log already has rows of node {show(node)} in this period. Where an old and a new row write "
                "a variable at the same time, only one value stands; files imported together keep both"
            ]
    return []


def _named(path: Path) -> str:
    if path == STDIN:
        return "standard input"
    return str(path) if str(path).isprintable() else repr(str(path))


@contextmanager
def blaming(path: Path, place_word: str = "line") -> Iterator[None]:
    name = _named(path)
    try:
        yield
    except BadFile as fault:
        place = "" if fault.place is None else f", {place_word} {fault.place}"
        raise BadInput(f"{name}{place}: {fault}") from None
    except RecursionError:
        raise BadInput(f"{name}: a row is nested too deeply. Flatten it") from None
    except MemoryError:
        raise BadInput(f"{name}: out of memory while reading it. Give the import more memory") from None
    except OSError as error:
        raise BadInput(f"{name}: {error.strerror or error}. Check the path and its permissions") from None
