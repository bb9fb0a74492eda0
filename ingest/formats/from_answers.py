"""The CSV and JSON Lines that `retroscope query` prints. Each row is a cut, of which the changes are written."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import msgspec

from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.csv_reader import Header, find_header
from retroscope.ingest.formats.errors import BadFile, show
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.from_csv import csv_rows
from retroscope.ingest.formats.from_jsonl import collect
from retroscope.ingest.formats.json_objects import Record, Row, parse_objects
from retroscope.ingest.formats.lines import read_lines
from retroscope.ingest.formats.rows import RowCollector

_TIME = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z"
_JSONL_START = re.compile(rb'\{"time":"' + _TIME + rb'",.*')
_CSV_START = re.compile(rb"time,(?!(?:.*,)?(?i:node|host)[,\r\n])[^\n]*\][^\n]*\n" + _TIME + b",")
_WIDE = re.compile(r'([^\[\]]+)\[(?!")(.+)\]', re.DOTALL)
_NODE, _KEY = "(node)", "(key)"  # no variable has these names
_NO_KEY = "(no key)"
_UNKNOWN: Any = object()

_State = dict[tuple[str, str | None, str], Any]  # by node, key and variable


class _Cut(NamedTuple):
    line: int
    fields: Record  # as in JSON Lines


def is_csv_answer(start: bytes) -> bool:
    return bool(_CSV_START.match(start))


def is_jsonl_answer(start: bytes) -> bool:
    """A log may have such times and objects too, but it has a node, or a message or some other text beside them."""
    try:
        first = msgspec.json.decode(found[0]) if (found := _JSONL_START.match(start)) else {}
    except (msgspec.DecodeError, UnicodeError):
        return False
    kinds = {name: type(value) for name, value in first.items() if name not in ("time", "key") or type(value) is dict}
    has_node = any(name.lower() in ("node", "host") and kind is not dict for name, kind in kinds.items())
    return dict in kinds.values() and str not in kinds.values() and not has_node


def read_jsonl_answer(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    rows = parse_objects(enumerate(read_lines(file, advance, collector.skips), 1), collector.skips)
    return _read((_Cut(number, record) for number, _, record in rows), collector)


def read_csv_answer(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    skips = collector.skips
    lines = read_lines(file, advance, skips)
    header = find_header(lines, lambda names: names[:1] == ["time"], wanted=1) or Header(["time"], ",", 1, False, 1)
    columns = [_WIDE.fullmatch(name := _text(each)) or name for each in header.names]

    def cuts() -> Iterator[_Cut]:
        for number, cells in csv_rows(lines, header, skips, skip_spaces=False):
            if number == skips.unended:  # we end every row
                skips.torn(BadFile("the row is cut short. Write the file again", number))
                continue
            fields: Record = {}
            for column, cell in zip(columns, cells, strict=False):
                if isinstance(column, str):
                    fields[column] = _text(cell) or None
                else:
                    fields.setdefault(column[1], {})[column[2]] = _value(cell)
            yield _Cut(number, fields)

    return _read(cuts(), collector)


def _text(cell: str) -> str:
    return cell.removeprefix("'")


def _value(cell: str) -> Any:
    """Undo the spelling of a cell. One is text unless it is just as some other value would be written."""
    if cell in ("Infinity", "-Infinity"):
        return float(cell)
    try:
        value = msgspec.json.decode(cell)
    except msgspec.DecodeError:
        return _text(cell) or None
    if type(value) is float:
        return value if repr(value) == cell else cell
    if type(value) is int:
        return value if str(value) == cell and -(2**63) <= value < 2**63 else cell
    return cell if value is None or type(value) is str else value


def _read(cuts: Iterable[_Cut], collector: RowCollector) -> Contents:
    collector.fields.give(time="time", node=_NODE, key=_KEY)
    left_out: dict[str, None] = {}
    contents = collect(_changes(cuts, collector.options, left_out), collector)
    contents.notes.append("the file was read as a query's rows, so it lacks any state that the query did not match")
    if left_out:
        contents.notes.append(f"columns that belong to no node were skipped: {', '.join(map(show, left_out))}")
    return contents


def _changes(cuts: Iterable[_Cut], options: ImportOptions, left_out: dict[str, None]) -> Iterator[Row]:
    before: _State = {}
    nodes: dict[str, None] = {}
    columns: dict[tuple[str, str], None] = {}  # each node's variables
    line, time = 0, None
    for line, fields in cuts:
        time = fields.pop("time", None)
        is_per_key = "key" in fields and type(fields["key"]) is not dict
        key = fields.pop("key") if is_per_key else None
        left_out.update(
            {name: None for name, value in fields.items() if type(value) is not dict and len(left_out) < 20}
        )
        now = _state(line, fields, key, options, is_per_key=is_per_key)
        if is_per_key:  # to remember each key would take unbounded memory, so all its values are written again
            columns.update(dict.fromkeys((node, variable) for node, _, variable in now))
            before = {(node, key, variable): _UNKNOWN for node, variable in columns}
        written = defaultdict[tuple[str, str | None], Record](dict)
        for slot in before | now:
            if repr(value := now.get(slot)) != repr(before.get(slot)):
                written[slot[:2]][slot[2]] = value
        for (node, key), values in written.items():
            nodes[node] = None
            yield _row(line, {"time": time, _NODE: node, _KEY: key} | values)
        before = now
    for node in nodes:  # so that each is alive to the end
        yield _row(line, {"time": time, _NODE: node, _KEY: None})


def _state(line: int, fields: Record, key: str | None, options: ImportOptions, *, is_per_key: bool) -> _State:
    state: _State = {}
    for variable, by_node in fields.items():
        for node, value in by_node.items() if type(by_node) is dict else ():
            if type(value) is not dict or is_per_key or options.no_key:
                state[node, key, variable] = value
            elif options.key is None:
                advice = "Give --key key if they are keys, or --no-key if they are a record's fields"
                raise BadFile(f"{show(variable)} holds {show(value)}, whose names have two readings. {advice}", line)
            else:
                state |= {(node, None if name == _NO_KEY else name, variable): each for name, each in value.items()}
    return {slot: value for slot, value in state.items() if value is not None}


def _row(line: int, record: Record) -> Row:
    return line, msgspec.json.encode(record).decode(), record
