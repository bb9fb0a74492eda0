"""The objects of a JSON file: one on each line, in an array, or spread over several lines each."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

from retroscope.ingest.formats.errors import BadFile, show
from retroscope.ingest.formats.lines import BATCH_CHARACTERS, MAX_LINE_CHARACTERS, bad_byte, open_text
from retroscope.ingest.formats.skips import Skips

Record = dict[str, Any]
Row = tuple[int, str, Record]  # an object, after its line and its text

_decode = msgspec.json.Decoder(Record).decode
_scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_BETWEEN = re.compile(r"[\s,\[\]]*")
_PART_OF_OBJECT = re.compile('[{}"\udc80-\udcff]')


def parse_objects(texts: Iterable[tuple[int, str]], skips: Skips) -> Iterator[Row]:
    """Parse each text that is not blank. The last may be cut short."""
    cut: BadFile | None = None
    for number, text in texts:
        if text.isspace():
            continue
        if cut:
            skips.bad(cut)
            cut = None
        try:
            yield number, text, _decode(text)
        except (msgspec.DecodeError, UnicodeError) as error:
            fault = bad_byte(text, number) or _not_an_object(text.strip(), number, error)
            if is_cut_short(text):
                cut = fault
            else:
                skips.bad(fault, may_write=bool(_PART_OF_OBJECT.search(text)))
        except RecursionError:
            skips.bad(BadFile("the row is nested too deeply. Flatten it", number))
    if cut:
        skips.torn(cut)


def is_cut_short(text: str) -> bool:
    """Tell whether a text is the start of an object, and no more."""
    text = text.strip()
    if not text.startswith("{"):
        return False
    with suppress(json.JSONDecodeError):  # msgspec also takes half a surrogate pair near the end for a cut
        _scan(text)
        return False
    try:
        _decode(text.rstrip("+-.eE").encode(errors="replace"))
    except msgspec.DecodeError as error:
        return "truncated" in str(error)
    return False


def _not_an_object(text: str, number: int, error: Exception) -> BadFile:
    if "NaN" in text or "Infinity" in text:
        advice = "JSON has no NaN or Infinity: write null, or remove the line"
    else:
        advice = "Correct the line, or remove it" if text.startswith(("{", "[{")) else "Read a text log with --regex"
    return BadFile(f"{show(text)} is not a JSON object ({error}). {advice}", number)


def split_objects(file: BinaryIO, advance: Callable[[int], None], skips: Skips) -> Iterator[tuple[int, str]]:
    """Yield the line and the text of each value, or of each item if it is an array, wherever the lines end."""
    number, open_arrays, rest = 1, 0, ""
    with open_text(file) as text:
        while more := text.read(BATCH_CHARACTERS):
            rest, at = rest + more, 0
            while True:
                between = found[0] if (found := _BETWEEN.match(rest, at)) else ""
                number, at = number + between.count("\n"), at + len(between)
                open_arrays += between.count("[") - between.count("]")
                try:
                    end = _scan(rest, at)[1]
                except json.JSONDecodeError:
                    break
                yield number, rest[at:end]
                number, at = number + rest.count("\n", at, end), end
            if len(rest := rest[at:]) > MAX_LINE_CHARACTERS:
                limit = f"{MAX_LINE_CHARACTERS:,} characters"
                raise BadFile(f"{show(rest)} is not a JSON object of at most {limit}. Correct it", number)
            advance(file.tell())
    if rest and not is_cut_short(rest):
        # Nothing tells where the next object begins, so this one cannot be skipped.
        raise BadFile(f"{show(rest)} is not a JSON object. Correct it, or remove it", number)
    if rest or open_arrays > 0:
        skips.torn(BadFile("the file is cut short. Check that it was written in full", number))
