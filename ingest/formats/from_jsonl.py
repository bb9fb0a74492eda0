"""JSON objects into rows."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from retroscope.ingest.formats.batch import Indices
from retroscope.ingest.formats.cells import Cells, python_values
from retroscope.ingest.formats.column_types import spell_numbers
from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.errors import BadCell, BadFile, located, show
from retroscope.ingest.formats.fields import Fields
from retroscope.ingest.formats.json_objects import Record, Row, parse_objects, split_objects
from retroscope.ingest.formats.lines import BATCH_CHARACTERS, read_lines
from retroscope.ingest.formats.rows import RowCollector

_ABSENT: Any = object()
_MAX_SUGGESTIONS = 1_000
_MAX_SUGGESTED_CHARACTERS = 200
_decode_as_written = msgspec.json.Decoder(Record, float_hook=str).decode
_decode_bytes = msgspec.json.Decoder(Record, float_hook=str.encode).decode  # tells a float from text
_PADDED = re.compile(r"\.\d+0(?![^\s,}])")


def read_jsonl(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    return collect(parse_objects(enumerate(read_lines(file, advance, collector.skips), 1), collector.skips), collector)


def read_json(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    """Read an array of objects, or objects that span lines."""
    return collect(parse_objects(split_objects(file, advance, collector.skips), collector.skips), collector)


def collect(rows: Iterable[Row], collector: RowCollector) -> Contents:
    fields = collector.fields
    present: dict[str, None] = {}  # the paths asked for and found, and a sample of the others to suggest
    quoted: dict[str, str | None] = {}  # by variable with texts: the first one, while all of them spell numbers
    padded: dict[str, str] = {}  # by variable: a number of it that ends in a needless 0

    def add(part: slice) -> None:
        places, lines, records = batch[0][part], batch[1][part], batch[2][part]
        if len(present) < _MAX_SUGGESTIONS:
            present.update(dict.fromkeys(itertools.islice(_paths(records[:100]), _MAX_SUGGESTIONS)))
        found = {path: _column(records, path) for path in (*fields.roles.values(), *fields.chosen.values())}
        present.update({path: None for path, column in found.items() if column.count(_ABSENT) < len(column)})
        roles, links = {}, {}
        for role, path in fields.roles.items():
            if role in fields.links:
                links[role] = [None if value is _ABSENT else value for value in found[path]]
            else:
                with located(places, path):
                    roles[role] = _as_text(found[path], lines, path, role)
        try:
            written = _written(records, found, fields, places, lines, collector.options.types)
            collector.add(places, roles, written, links)
        except BadFile:
            # A time or node that no row has had so far is likelier a wrong option than a bad row.
            if not collector.is_partial:
                fields.require_needed({**fields.names, **present}, int(places[0]))
            raise
        for name, cells in written.items():
            if "text" in cells.values and name not in collector.options.types and quoted.get(name, "") is not None:
                texts = cells.values["text"].dictionary
                quoted[name] = quoted.get(name, show(texts[0].as_py())) if spell_numbers(texts) else None
        floats = [name for name, cells in written.items() if "float" in cells.values]
        if floats := [name for name in floats if name not in padded and name not in collector.options.types]:
            padded.update(_padded(lines, {name: fields.chosen.get(name, name) for name in floats}))

    for batch in _batches(rows, fields):
        collector.add_good(batch[0], add)
    if fields.names and (collector.has_kin or collector.is_partial):
        collector.missing = fields.missing({**fields.names, **present})
    if fields.names and not collector.is_partial:
        fields.require({**fields.names, **present, **collector.missing})
    contents = collector.finish("line")
    for name in filter(quoted.get, contents.variables):
        contents.notes.append(f"{show(name)} has numbers in quotes, like {quoted[name]}; they stay text without --type")
    for name, use in zip(contents.variables, contents.uses, strict=True):
        if "text" in use.kinds and use.kinds.keys() & {"int", "float"} and not quoted.get(name):
            contents.notes.append(
                f"line {use.kinds['text']}: {show(name)} has text among numbers; see --null and --type"
            )
    for name, number in padded.items():
        equal = f"{number}, which equals {float(number)}"
        contents.notes.append(f"{show(name)} has numbers like {equal}; --type keeps them apart as text")
    return contents


def _padded(lines: Iterable[str], paths: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the variables that have a number like 3.10, which may be a version, each with the first."""
    records = list(map(_decode_bytes, filter(_PADDED.search, lines)))
    for name, path in paths.items() if records else ():
        numbers = (value.decode() for value in _column(records, path) if type(value) is bytes)
        if number := next(filter(_PADDED.search, numbers), None):
            yield name, number


def _batches(rows: Iterable[Row], fields: Fields) -> Iterator[tuple[Indices, list[str], list[Record]]]:
    numbers: list[int] = []
    lines: list[str] = []
    records: list[Record] = []
    characters, known = 0, fields.names.keys()
    for number, line, record in rows:
        if not record.keys() <= known:
            fields.see(record, number)
        numbers.append(number)
        lines.append(line)
        records.append(record)
        characters += len(line)
        if characters >= BATCH_CHARACTERS:
            yield np.array(numbers), lines, records
            numbers, lines, records, characters = [], [], [], 0
    if records:
        yield np.array(numbers), lines, records


def _column(records: list[Record], path: str) -> list[Any]:
    """Find a dotted path in each record. A name that itself holds dots comes before a nested one."""
    column = [record.get(path, _ABSENT) for record in records]
    for dot in (at for at, character in enumerate(path) if character == "."):
        head = path[:dot]
        parents = [record.get(head) for record in records]
        if dict in map(type, parents):
            nested = _column([parent if type(parent) is dict else {} for parent in parents], path[dot + 1 :])
            column = [inner if outer is _ABSENT else outer for outer, inner in zip(column, nested, strict=True)]
    return column


def _paths(records: Iterable[Record]) -> Iterator[str]:
    """Yield the distinct dotted paths in the records, the shallow ones first, but none inside a long one."""
    seen = set()
    queue = [("", record) for record in records]
    for prefix, record in queue:
        for name, value in record.items():
            if (path := prefix + name) not in seen:
                seen.add(path)
                yield path
            if type(value) is dict and len(path) < _MAX_SUGGESTED_CHARACTERS:
                queue.append((f"{path}.", value))


def _as_text(column: list[Any], lines: list[str], path: str, role: str) -> pa.Array:
    """Give a time, node or key as the text that the file has for it."""
    if role == "date":  # a field of that name may hold anything, and be just a variable
        column = [value if type(value) in (str, int) else None for value in column]
    kinds = set(map(type, column))
    if wrong := kinds & {bool, list, dict}:
        index = next(at for at, value in enumerate(column) if type(value) in wrong)
        advice = f"Name a field that holds text or a number with --{role}"
        raise BadCell(f"{show(column[index])} cannot be a {role}. {advice}", index)
    if float in kinds:
        column = _column(list(map(_decode_as_written, lines)), path)
    if kinds != {str}:
        column = [None if value is _ABSENT or value is None else str(value) for value in column]
    return pa.array(column, pa.string())


def _written(
    records: list[Record],
    found: dict[str, list[Any]],
    fields: Fields,
    places: Indices,
    lines: list[str],
    types: Mapping[str, str],
) -> dict[str, Cells]:
    rows: defaultdict[str, list[int]] = defaultdict(list)
    values: defaultdict[str, list[Any]] = defaultdict(list)
    for name, path in fields.chosen.items():
        rows[name] = [row for row, value in enumerate(found[path]) if value is not _ABSENT]
        values[name] = [value for value in found[path] if value is not _ABSENT]
    if not fields.chosen:
        variables = fields.variables()
        for row, record in enumerate(records):
            for name, value in record.items():
                if name in variables:
                    rows[name].append(row)
                    values[name].append(value)
    written = {}
    for name in rows:
        if types.get(name) in ("text", "float"):  # from the digits as written, which may not fit an integer
            if float in map(type, values[name]):
                as_written = [_decode_as_written(lines[row]) for row in rows[name]]
                values[name] = _column(as_written, fields.chosen.get(name, name))
            values[name] = [str(value) if type(value) is int else value for value in values[name]]
        with located(places[rows[name]], fields.chosen.get(name, name)):
            written[name] = Cells(np.array(rows[name], np.int32), python_values(values[name]))
    return written
