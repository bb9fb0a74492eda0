"""CSV with one column a node, safe to open in a spreadsheet. Rows are encoded a column at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from retroscope.output.answer import Answer, bounded
from retroscope.output.json import end_to_end
from retroscope.output.wide import wide_cells, wide_columns
from retroscope.workers.json import encode, spell_float
from retroscope.workers.rows import ABSENT, TIME, Cells, time_texts, values_in

# An apostrophe gets another, so that dropping one from the front of a cell always gives the text back.
_FORMULA = re.compile(r"['\t\r\n]|[\s\x00-\x1f\u200b\ufeff]*[-=+@－＝＋＠]")
# A spreadsheet may also split at a semicolon or a tab, and what follows would then begin a cell.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def csv_chunks(answer: Answer) -> Iterator[bytes]:
    # The header waits for the first row: alone, it would pass for an empty answer if the query then failed.
    header = _lines([[column.name] for column in wide_columns(answer.columns, answer.nodes)])
    for rows in bounded(answer.batches()):
        yield header + _lines(wide_cells(rows, answer.columns, answer.nodes))
        header = b""
    yield header


def _lines(columns: list[Cells]) -> bytes:
    *texts, last = (_texts(cells).fill_null("") for cells in columns)
    return end_to_end(pc.binary_join_element_wise(*texts, pc.binary_join_element_wise(last, "\r\n", ""), ","))


def _texts(cells: Cells) -> pa.Array:
    if isinstance(cells, pa.DictionaryArray):
        return _texts(cells.dictionary.to_pylist()).take(cells.indices)
    if isinstance(cells, list) or cells.type in (pa.float64(), pa.string()):
        return pa.array(map(_cell, values_in(cells)), pa.string())
    return time_texts(cells) if cells.type == TIME else cells.cast(pa.string())


def _cell(value: Any) -> str | None:
    if value is None or value is ABSENT:
        return None
    if isinstance(value, float):
        return spell_float(value)
    text = "'" * bool(_FORMULA.match(value)) + value if isinstance(value, str) else encode(value).decode()
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
