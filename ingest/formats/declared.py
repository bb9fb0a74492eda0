"""What --null and --type make of a variable's values, in any format."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.writes import LABEL
from retroscope.ingest.formats.colours import without_colours
from retroscope.ingest.formats.column_types import convert_as
from retroscope.ingest.formats.errors import BadCell, BadInput, show

KINDS = ("bool", "int", "float", "text")


def check_types(types: Mapping[str, str]) -> None:
    for kind in types.values():
        if kind not in KINDS:
            raise BadInput(f"{show(kind)} is not a type. Use --type NAME=int, float, bool or text")


def read_values(
    values: Mapping[str, pa.Array], kind: str | None, nulls: Sequence[str], separator: str
) -> dict[str, pa.Array]:
    """Take and return value columns, or raise `BadCell`. A write with a value in none of them unsets."""
    columns = {name: without_colours(column) for name, column in values.items()}
    for name, column in columns.items() if nulls else ():
        # A number is compared as text, so that -1 can be such a word in every format.
        if name != "packed" and pc.any(is_null := pc.is_in(column.cast(pa.string()), pa.array(nulls))).as_py():
            plain = column.cast(pa.string()) if name == "text" else column
            columns[name] = pc.if_else(is_null, None, plain).cast(column.type)
    if kind is None or not columns or columns.keys() == {kind}:
        return columns
    if "packed" in columns and (index := pc.index(columns.pop("packed").is_valid(), True).as_py()) >= 0:
        raise BadCell(f"a list, a record or bytes cannot be read as {kind}. Change --type", index)
    typed = []
    for name, column in columns.items():
        texts = column.cast(pa.string())
        if name == "float" and kind == "int":  # Arrow would write a large one with an exponent
            texts = pa.array([None if each is None else repr(each) for each in column.to_pylist()], pa.string())
        typed.append(texts if kind == "text" else column if name == kind else convert_as(texts, kind, separator))
    joined = pc.coalesce(*typed)
    return {kind: joined.cast(LABEL) if kind == "text" else joined}
