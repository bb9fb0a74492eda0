"""JSON that a container printed, inside the lines of Docker or of a CRI runtime such as containerd."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import msgspec

from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.errors import BadFile, show
from retroscope.ingest.formats.fields import USUAL_NAMES, ImportOptions
from retroscope.ingest.formats.from_jsonl import collect
from retroscope.ingest.formats.json_objects import Record, Row, parse_objects
from retroscope.ingest.formats.lines import MAX_LINE_CHARACTERS, bad_byte, read_lines
from retroscope.ingest.formats.rows import RowCollector
from retroscope.ingest.formats.skips import Skips

CRI_LINE = r"(\d{4}-[!-~]+) (stdout|stderr) ([FP])(?::\S*)?(?: (.*))?"
_WRAPPER = re.compile(r"(log|stream|attrs)(\..*)?")
_cri_line = re.compile(CRI_LINE, re.DOTALL).fullmatch

_Entry = tuple[int, Record]  # a line, with the fields that Docker gives it. Its `log` ends in \n if it is whole


def read_docker(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    skips = collector.skips
    return _read(_docker(parse_objects(enumerate(read_lines(file, advance, skips), 1), skips), skips), collector)


def read_cri(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    return _read(_cri(read_lines(file, advance, collector.skips), collector.skips), collector)


def _read(entries: Iterable[_Entry], collector: RowCollector) -> Contents:
    options, skips = collector.options, collector.skips
    whole = _joined(entries, skips)
    return collect(_wrapped(whole, skips) if _names_wrapper(options) else _unwrapped(whole, options, skips), collector)


def _names_wrapper(options: ImportOptions) -> bool:
    fields = options.time, options.node, options.key, *options.links.values(), *options.variables.values()
    return any(field and _WRAPPER.fullmatch(field) for field in fields)


def _docker(rows: Iterable[Row], skips: Skips) -> Iterator[_Entry]:
    for number, text, record in rows:
        if all(type(record.get(name)) is str for name in ("log", "stream", "time")):
            yield number, record
        else:
            skips.bad(BadFile(f"{show(text)} lacks Docker's fields log, stream and time. Remove it", number))


def _cri(lines: Iterable[str], skips: Skips) -> Iterator[_Entry]:
    for number, line in enumerate(lines, 1):
        if found := _cri_line(line.rstrip("\r\n")):
            time, stream, tag, printed = found.groups("")
            yield number, {"log": printed + "\n" * (tag == "F"), "stream": stream, "time": time}
        elif not line.isspace():
            fault = BadFile(f"{show(line)} lacks a container's time, stream and tag. Remove it", number)
            (skips.torn if number == skips.unended else skips.bad)(fault)


def _joined(entries: Iterable[_Entry], skips: Skips) -> Iterator[_Entry]:
    """Join the parts into which a runtime cuts a long line. The whole has the time of the first."""
    begun: dict[bool, _Entry] = {}  # by stream
    for number, entry in entries:
        if earlier := begun.pop(stream := entry["stream"] == "stdout", None):
            entry = earlier[1] | {"log": earlier[1]["log"] + entry["log"]}
        if len(entry["log"]) > MAX_LINE_CHARACTERS:
            skips.bad(BadFile(f"the line is longer than {MAX_LINE_CHARACTERS:,} characters. Shorten it", number))
        elif entry["log"].endswith("\n") or (entry["log"].endswith("}") and _is_object(entry["log"])):
            yield number, entry
        else:
            begun[stream] = number, entry
    yield from sorted(begun.values(), key=lambda entry: entry[0])


def _is_object(text: str) -> bool:
    try:
        return isinstance(msgspec.json.decode(text), dict)
    except (msgspec.DecodeError, UnicodeError):
        return False


def _wrapped(entries: Iterable[_Entry], skips: Skips) -> Iterator[Row]:
    """Make rows of the runtime's fields, in which `log` is an object if the container printed one."""

    def texts() -> Iterator[tuple[int, str]]:
        for number, entry in entries:
            printed = entry["log"]
            if fault := bad_byte(entry["time"] + printed, number):
                (skips.torn if number == skips.unended else skips.bad)(fault)
            elif _is_object(printed):
                yield number, msgspec.json.encode(entry | {"log": msgspec.Raw(printed.encode())}).decode()
            elif printed.startswith('{"'):
                yield number, printed  # to be found bad, or cut short
            else:
                yield number, msgspec.json.encode(entry).decode()

    return parse_objects(texts(), skips)


def _unwrapped(entries: Iterable[_Entry], options: ImportOptions, skips: Skips) -> Iterator[Row]:
    """Make rows of what was printed. If the first has no time of its own, all get the runtime's."""
    time, lends_time = "", None

    def texts() -> Iterator[tuple[int, str]]:
        nonlocal time
        for number, entry in entries:
            time = entry["time"]
            yield number, entry["log"] or "\n"

    for number, text, record in parse_objects(texts(), skips):
        if lends_time is None:
            has_time = any(name.strip().lower() in USUAL_NAMES["time"] for name in record)
            lends_time = options.time == "time" or not (has_time or options.time or options.time_from_line)
        if lends_time and "time" not in record:
            record["time"] = time
            text = f'{text.rstrip()[:-1]}{"," * (len(record) > 1)}"time":{json.dumps(time)}}}'
        yield number, text, record
