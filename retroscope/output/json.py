"""JSON and JSON Lines, as streams of UTF-8. Rows are encoded a column at a time."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.output.answer import Answer, bounded, totals
from retroscope.workers.json import encode
from retroscope.workers.rows import ABSENT, TIME, Cells, Entries, Rows, time_texts, values_in


def json_chunks(answer: Answer) -> Iterator[bytes]:
    """Yield one object. If the query fails it is left open, so that no parser takes it for an answer."""
    opening = before = b'{"rows": [\n'
    for rows in bounded(answer.batches()):
        yield before + end_to_end(_objects(rows, "},\n"))[:-2]
        before = b",\n"
    yield b'{"rows": [' if before is opening else b"\n"
    yield b"], " + msgspec.json.format(encode(totals(answer)), indent=0).removeprefix(b"{") + b"\n"


def jsonl_chunks(answer: Answer) -> Iterator[bytes]:
    for rows in bounded(answer.batches()):
        yield end_to_end(_objects(rows, "}\n"))


def end_to_end(texts: pa.Array) -> bytes:
    return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")[0].as_buffer())


def _objects(rows: Rows, end: str) -> pa.Array:
    """No row is without its first column."""
    parts: list[pa.Array | str] = []
    for name, cells in rows.cells.items():
        label, texts = f"{',' if parts else '{'}{encode(name).decode()}:", _texts(cells)
        parts += [_joined(label, texts).fill_null("")] if texts.null_count else [label, texts]
    return _joined(*parts, end)


def _texts(cells: Cells) -> pa.Array:
    """A text is null only where the row does not have the column."""
    if isinstance(cells, list):
        return pa.array([None if value is ABSENT else encode(value) for value in cells], pa.string())
    if isinstance(cells, pa.MapArray):
        offsets, keys, items = Entries.of(cells)
        entries = pc.binary_join_element_wise(_texts(keys), _texts(items), ":")
        return _joined("{", pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), entries), ","), "}")
    if cells.type == TIME:
        return _joined('"', time_texts(cells), '"').fill_null("null")
    if isinstance(cells, pa.DictionaryArray):
        return _texts(cells.dictionary.to_pylist()).take(cells.indices).fill_null("null")
    if cells.type == pa.float64():  # Arrow spells floats in another way
        return pa.array(encode(values_in(cells))[1:-1].split(b",")[: len(cells)], pa.string())
    return cells.cast(pa.string()).fill_null("null")


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
