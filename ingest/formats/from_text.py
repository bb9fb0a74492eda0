"""Plain text into rows: each pattern that a line matches gives one, with the named groups as its fields.

Arrow matches with RE2, whose time is linear in the line for any pattern.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.ingest.formats.batch import Indices
from retroscope.ingest.formats.errors import BadFile, BadInput, show
from retroscope.ingest.formats.fields import Fields, ImportOptions
from retroscope.ingest.formats.lines import BATCH_CHARACTERS, read_lines
from retroscope.ingest.formats.rows import Contents, RowCollector, valid
from retroscope.ingest.formats.text_cells import TextCollector, tidy

_NODE = "node"  # the field that holds `node_name`


def fields_of(options: ImportOptions) -> Fields:
    """Give the patterns' groups their roles, or raise `BadInput`. No file is needed for that."""
    groups = {pattern: _groups(pattern, options) for pattern in options.patterns}
    fields = Fields(options)
    blamed = "--regex"
    try:
        fields.see(name for names in groups.values() for name in names)
        fields.require(fields.names)
        for pattern, names in groups.items():
            blamed = f"--regex {show(pattern)}"
            fields.require_time_and_node(names, None)
    except BadFile as fault:
        advice = "A field is a group like (?P<time>...), and --node-name gives the node of lines that name none"
        raise BadInput(f"{blamed}: {str(fault).rstrip('.')}. {advice}".replace("?. ", "? ")) from None
    return fields


def _groups(pattern: str, options: ImportOptions) -> list[str]:
    try:
        names: list[str] = pc.extract_regex(pa.array([""]), pattern).type.names
    except (pa.ArrowInvalid, UnicodeError) as error:
        advice = "Use RE2's syntax, with (?P<name>...) for a field and (?:...) for any other group"
        raise BadInput(f"--regex {show(pattern)} cannot be used: {show(str(error))}. {advice}") from None
    if len(set(names)) < len(names):
        raise BadInput(f"--regex {show(pattern)} names two groups alike. Give each form of line a --regex of its own")
    if options.node_name is None:
        return names
    if _NODE in map(str.lower, names):
        raise BadInput(f"--regex {show(pattern)} has a group for the node, so leave out --node-name")
    return [_NODE, *names]


def read_text(file: BinaryIO, rows: RowCollector, advance: Callable[[int], None]) -> Contents:
    collector, options = TextCollector(rows), rows.options
    collector.fields.see(fields_of(options).names)
    matches = Counter(dict.fromkeys(options.patterns, 0))
    lines_read = skipped = first_skipped = 0
    for lines in _batches(read_lines(file, advance)):
        found = {pattern: _matches(lines, pattern) for pattern in matches}
        matches.update({pattern: len(each) - each.null_count for pattern, each in found.items()})
        places, columns = _rows(found.values())
        if options.node_name is not None:
            columns[_NODE] = pa.repeat(options.node_name, len(places))
        collector.add(places + lines_read + 1, columns)
        unmatched = np.setdiff1d(np.flatnonzero(valid(tidy(lines))), places)
        if len(unmatched):
            skipped, first_skipped = skipped + len(unmatched), first_skipped or lines_read + int(unmatched[0]) + 1
        lines_read += len(lines)
    if skipped and not matches.total():
        raise BadFile("no line matches --regex. Check the pattern against this line", first_skipped)
    notes = [f"no line matches {show(pattern)}" for pattern, count in matches.items() if not count]
    if skipped:
        notes.append(f"lines that match no pattern were skipped: {skipped:,}, the first at line {first_skipped}")
    return collector.finish(notes)


def _matches(lines: pa.Array, pattern: str) -> pa.StructArray:
    matches = pc.extract_regex(lines, pattern)
    try:
        matches.validate(full=True)
    except pa.ArrowInvalid:
        raise BadFile(f"--regex {show(pattern)} cuts a character in two. Write . in place of \\C") from None
    return matches


def _rows(found: Iterable[pa.StructArray]) -> tuple[Indices, dict[str, pa.Array]]:
    """Join the matches of all patterns in order of line. Return each row's index in the batch, and the columns."""
    indices, tables = [], []
    for matches in found:
        indices.append(np.flatnonzero(valid(matches)))
        tables.append(pa.Table.from_struct_array(matches.take(indices[-1])))
    places = np.concatenate(indices)
    order = np.argsort(places, kind="stable")
    table = pa.concat_tables(tables, promote_options="default").take(order)
    return places[order], {name: tidy(table[name].combine_chunks()) for name in table.column_names}


def _batches(lines: Iterable[str]) -> Iterator[pa.Array]:
    batch: list[str] = []
    characters = 0
    for line in lines:
        batch.append(line.rstrip("\r\n"))
        characters += len(line)
        if characters >= BATCH_CHARACTERS:
            yield pa.array(batch, pa.string())
            batch, characters = [], 0
    if batch:
        yield pa.array(batch, pa.string())
