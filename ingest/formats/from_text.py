"""Plain text into rows: each pattern that a line matches gives one, with the named groups as its fields.

A pattern with \\n in it takes several lines. It must begin in the first, and no other such match begins in the rest.
Arrow matches with RE2, whose time is linear in the line for any pattern.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from retroscope.ingest.formats.batch import Indices
from retroscope.ingest.formats.cells import valid
from retroscope.ingest.formats.colours import names_escape, without_colours
from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.errors import BadFile, BadInput, NoRows, show
from retroscope.ingest.formats.fields import Fields, ImportOptions
from retroscope.ingest.formats.lines import BAD_BYTE, BATCH_CHARACTERS, read_lines
from retroscope.ingest.formats.rows import RowCollector
from retroscope.ingest.formats.skips import Skips
from retroscope.ingest.formats.text_cells import TextCollector, tidy

_WHOLE = "retroscope_whole_match"
MAX_PATTERN_LINES = 10
_UNDECODED = "\ufdd0"  # for a byte that is not UTF-8: Unicode keeps this one for a program's own use
_PIECES = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\n", re.DOTALL)


def fields_of(options: ImportOptions) -> Fields:
    """Give the patterns' groups their roles, or raise `BadInput`. No file is needed for that."""
    groups = {pattern: _groups(pattern, options) for pattern in options.patterns}
    fields = Fields(options)
    blamed = "--regex"
    try:
        fields.see(name for names in groups.values() for name in names)
        fields.require(fields.names)
        for problem in fields.absent.values():
            raise BadFile(problem)
        for pattern, names in groups.items():
            blamed = f"--regex {show(pattern)}"
            fields.require_needed(names, None)
    except BadFile as fault:
        advice = "A field is a group like (?P<time>...)"
        raise BadInput(f"{blamed}: {str(fault).rstrip('.')}. {advice}".replace("?. ", "? ")) from None
    return fields


def _groups(pattern: str, options: ImportOptions) -> list[str]:
    try:
        names: list[str] = pc.extract_regex(pa.array([""]), pattern).type.names
        pc.extract_regex(pa.array([""]), _in_lines(pattern))
    except (pa.ArrowInvalid, UnicodeError) as error:
        advice = "Use RE2's syntax, with (?P<name>...) for a field and (?:...) for any other group"
        raise BadInput(f"--regex {show(pattern)} cannot be used: {show(str(error))}. {advice}") from None
    if len(set(names)) < len(names):
        raise BadInput(f"--regex {show(pattern)} names two groups alike. Give each form of line a --regex of its own")
    if lines_in(pattern) > MAX_PATTERN_LINES:
        raise BadInput(f"--regex {show(pattern)} takes more than {MAX_PATTERN_LINES} lines. Shorten it")
    if options.node_name is not None and "node" in map(str.lower, names):
        raise BadInput(
            f"--regex {show(pattern)} has a group for the node, so leave out --node-name or --node-from-file"
        )
    return names


def lines_in(pattern: str) -> int:
    """Count the lines of a pattern. A line end within brackets, as in [^\\n], begins none."""
    return 1 + sum(piece in ("\\n", "\n") for piece in _PIECES.findall(pattern))


def _in_lines(pattern: str) -> str:
    return rf"(?m)\A.*?(?P<{_WHOLE}>{pattern})" if lines_in(pattern) > 1 else pattern


def read_text(file: BinaryIO, rows: RowCollector, advance: Callable[[int], None]) -> Contents:
    collector, options = TextCollector(rows), rows.options
    collector.fields.see(fields_of(options).names)
    matches = Counter(dict.fromkeys(options.patterns, 0))
    last_unmatched = deque[tuple[int, pa.Array]](maxlen=MAX_PATTERN_LINES)
    lines_read = skipped = first_skipped = taken = 0
    for lines, count in _batches(read_lines(file, advance, rows.skips), max(map(lines_in, matches)) - 1):
        lines = lines if any(map(names_escape, matches)) else without_colours(lines)
        found = {pattern: _matches(lines, count, pattern) for pattern in matches}
        found, inner, taken = _apart(found, count, taken)
        lines = lines[:count]
        matches.update({pattern: len(each) - each.null_count for pattern, each in found.items()})
        places, columns = _rows(found.values(), options)
        collector.add_good(*_decoded(places + lines_read + 1, columns, rows.skips), may_be_torn=True)
        unmatched = np.setdiff1d(np.flatnonzero(valid(tidy(lines)) & ~inner), places)
        if len(unmatched) and lines_read + unmatched[-1] + 1 == rows.skips.unended:
            rows.skips.torn(BadFile("the line matches no pattern, and has no line end", rows.skips.unended))
        if len(unmatched):
            skipped, first_skipped = skipped + len(unmatched), first_skipped or lines_read + int(unmatched[0]) + 1
        last_unmatched.extend(
            (lines_read + at + 1, lines[at : at + 1]) for at in unmatched[-MAX_PATTERN_LINES:].tolist()
        )
        lines_read += len(lines)
    for number, line in last_unmatched:
        if not rows.skips.unended and any(_begins(line, pattern, lines_read - number + 1) for pattern in matches):
            rows.skips.torn(BadFile("the file ends within a record of several lines", number))
    if skipped and not matches.total():
        raise NoRows("no line matches --regex. Check the pattern against this line", first_skipped)
    notes = [f"no line matches {show(pattern)}" for pattern, count in matches.items() if not count]
    if skipped:
        notes.append(f"lines that match no pattern were skipped: {skipped:,}, the first at line {first_skipped}")
    return collector.finish(notes)


def _begins(line: pa.Array, pattern: str, lines_left: int) -> bool:
    """Tell whether a line may begin a match for which the file has too few lines left."""
    ends = [piece.start() for piece in _PIECES.finditer(pattern) if piece[0] in ("\\n", "\n")]
    if len(ends) < lines_left:
        return False
    try:
        return bool(pc.match_substring_regex(line, pattern[: ends[0]] + "$")[0].as_py())
    except pa.ArrowInvalid:  # the line end is within a group
        return True


def _decoded(places: Indices, columns: dict[str, pa.Array], skips: Skips) -> tuple[Indices, dict[str, pa.Array]]:
    """Leave out the rows with a field that is not UTF-8. Elsewhere in a line such a byte does no harm."""
    bad = np.zeros(len(places), np.bool_)
    for column in columns.values():
        bad |= pc.match_substring(column, _UNDECODED).fill_null(False).to_numpy(zero_copy_only=False)
    if not bad.any():
        return places, columns
    for line in np.unique(places[bad]).tolist():
        fault = BadFile("a field has a byte that is not UTF-8 text. Save the file as UTF-8", line)
        (skips.torn if line == skips.unended else skips.bad)(fault)
    return places[~bad], {name: column.filter(~bad) for name, column in columns.items()}


def _matches(lines: pa.Array, count: int, pattern: str) -> pa.StructArray:
    """Match at each of the first `count` lines."""
    texts = lines[:count]
    if (reach := lines_in(pattern)) > 1:
        texts = pc.binary_join_element_wise(*(lines[at : at + count] for at in range(reach)), "", "\n")
    matches = pc.extract_regex(texts, _in_lines(pattern))
    try:
        matches.validate(full=True)
    except pa.ArrowInvalid:
        raise BadFile(f"--regex {show(pattern)} cuts a character in two. Write . in place of \\C") from None
    return matches


def _apart(
    found: dict[str, pa.StructArray], count: int, taken: int
) -> tuple[dict[str, pa.StructArray], NDArray[np.bool_], int]:
    """Drop the matches of several lines that begin within another, and mark the lines after the first of each.

    `taken` counts such lines at the start of the batch. It is returned for the next batch.
    """
    inner = np.arange(count) < taken
    reaches = np.zeros(count, np.int64)
    long = {pattern: matches for pattern, matches in found.items() if lines_in(pattern) > 1}
    for matches in long.values():
        wholes = pc.utf8_rtrim(pc.struct_field(matches, _WHOLE), "\n")
        reaches = np.maximum(reaches, pc.count_substring(wholes, "\n").fill_null(0).to_numpy())
    for at in np.flatnonzero(reaches).tolist():
        if at >= taken:
            taken = at + 1 + int(reaches[at])
            inner[at + 1 : taken] = True
    for pattern, matches in long.items():
        fields, mask = list(matches.type)[1:], pa.array(inner | ~valid(matches))
        long[pattern] = pa.StructArray.from_arrays(matches.flatten()[1:], fields=fields, mask=mask)
    return found | long, inner, max(taken - count, 0)


def _rows(found: Iterable[pa.StructArray], options: ImportOptions) -> tuple[Indices, dict[str, pa.Array]]:
    """Join the matches of all patterns in order of line. Return each row's index in the batch, and the columns."""
    indices, tables = [], []
    for matches in found:
        indices.append(np.flatnonzero(valid(matches)))
        tables.append(pa.Table.from_struct_array(matches.take(indices[-1])))
    places = np.concatenate(indices)
    table = pa.concat_tables(tables, promote_options="default")
    columns = {name: tidy(table[name].combine_chunks()) for name in table.column_names}
    phases = np.zeros(len(places), np.int8)
    if options.send is not None:  # a line receives, then writes, then sends, whatever the order of the patterns
        phases = valid(columns[options.send]).astype(np.int8) - valid(columns[options.links["receive"]])
    order = np.lexsort((phases, places))
    return places[order], {name: column.take(order) for name, column in columns.items()}


def _batches(lines: Iterable[str], ahead: int) -> Iterator[tuple[pa.Array, int]]:
    """Yield some lines and their number, followed by the next `ahead`, which are empty past the end of the file."""
    batch: list[str] = []
    characters = 0
    for line in lines:
        batch.append((line if line.isascii() else BAD_BYTE.sub(_UNDECODED, line)).rstrip("\r\n"))
        characters += len(line)
        if characters >= BATCH_CHARACTERS and (count := len(batch) - ahead) > 0:
            yield pa.array(batch, pa.string()), count
            batch, characters = batch[count:], 0
    if batch:
        yield pa.array(batch + [""] * ahead, pa.string()), len(batch)
