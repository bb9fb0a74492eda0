"""Parquet into rows. Only lists, records and bytes pass through Python objects."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.writes import FOREVER, LABEL, without_unused_labels
from retroscope.ingest.formats.batch import Indices
from retroscope.ingest.formats.cells import Cells, python_values, valid
from retroscope.ingest.formats.contents import Contents
from retroscope.ingest.formats.errors import CANNOT_CAST, TOO_BIG, BadCell, BadFile, cite, located, refuse, show
from retroscope.ingest.formats.parquet_batches import ParquetBatches
from retroscope.ingest.formats.rows import RowCollector
from retroscope.ingest.formats.times import UNIT_NS

# Arrow passes on as text the failures to allocate that happen inside Parquet's reader and its codecs.
_NO_MEMORY = re.compile(r"bad_alloc|out of memory|not enough memory|alloc(ation)? (of size \d+ )?(failed|error)", re.I)
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_DAY_NS = 86_400 * 10**9
_DAYS = range(-719_162, 2_932_897)  # of the years 1 to 9999, counted from 1970


def read_parquet(file: BinaryIO, collector: RowCollector, advance: Callable[[int], None]) -> Contents:
    try:
        return _read(ParquetBatches(file), os.fstat(file.fileno()).st_size, collector, advance)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            raise MemoryError from None
        raise BadFile(f"the file cannot be read as Parquet ({cite(error)}). Write or copy it again") from None


def _read(
    parquet: ParquetBatches, size_bytes: int, collector: RowCollector, advance: Callable[[int], None]
) -> Contents:
    fields = collector.fields
    schema = parquet.schema
    paths = dict(_paths(schema))
    fields.see(name for name in schema.names if not _PANDAS_INDEX.fullmatch(name))
    fields.require(paths)
    fields.refuse_repeats(schema.names)
    variables = fields.variables()
    found = {role: field for role, field in fields.roles.items() if field in paths}
    needed = {paths[field][0] for field in (*found.values(), *variables.values())}
    done, stated_rows = 0, parquet.metadata.num_rows
    for batch in parquet.read(needed):
        places = np.arange(done + 1, done + len(batch) + 1)
        roles, written, links = {}, {}, {}
        for role, field in found.items():
            column = _column(batch, paths[field])
            with located(places, field):
                if role in fields.links:
                    links[role] = _python_cells(column)
                else:
                    roles[role] = column if role in ("time", "date") else _labels(column, role)
        for name, field in variables.items():
            column = _column(batch, paths[field])
            if name in collector.options.types and (column.type == pa.uint64() or pa.types.is_decimal(column.type)):
                column = column.cast(pa.string())  # with all its digits, which may not fit an integer or a float
            written[name] = _cells(column, places, field)
        collector.add(places, roles, written, links)
        done += len(batch)
        advance(size_bytes * done // max(stated_rows, 1))
    if done != stated_rows:
        raise pa.ArrowInvalid(f"it says that it has {stated_rows:,} rows, but has {done:,}")
    return collector.finish("row")


def _paths(fields: Iterable[pa.Field], parents: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each dotted path with its steps. A name that itself holds dots comes after a nested one, and so wins."""
    fields = list(fields)
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _paths(field.type, (*parents, field.name))
    for field in fields:
        yield ".".join((*parents, field.name)), (*parents, field.name)


def _column(batch: pa.RecordBatch, steps: tuple[str, ...]) -> pa.Array:
    column = batch[steps[0]]
    for step in steps[1:]:
        column = pc.struct_field(column, [step])
    if not pa.types.is_dictionary(column.type):
        return column
    if not _is_text(column.type.value_type):
        return column.dictionary_decode()
    return without_unused_labels(column).cast(LABEL)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _texts(column: pa.Array) -> pa.DictionaryArray:
    if column.type == LABEL:
        return column
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        _refuse_far_dates(column)
    return column.cast(pa.string()).cast(LABEL)


def _refuse_far_dates(column: pa.Array) -> None:
    """Arrow writes a far date as some other date, or as a remark that it is out of range."""
    if column.type == pa.date32():
        counts, in_day = column.view(pa.int32()).cast(pa.int64()), 1
    else:
        counts, in_day = column.view(pa.int64()), _DAY_NS // UNIT_NS[getattr(column.type, "unit", "ms")]
    reach = FOREVER - in_day * bool(getattr(column.type, "tz", None))  # leaves room for the zone's offset
    lowest, highest = max(_DAYS.start * in_day, -reach), min(_DAYS.stop * in_day - 1, reach)
    problem = f"is too far from 1970 to be written as a {cite(column.type)}. Correct it, or make it null"
    refuse(pc.or_(pc.less(counts, lowest), pc.greater(counts, highest)), counts, problem)


def _labels(column: pa.Array, role: str) -> pa.Array:
    try:
        return _texts(column)
    except CANNOT_CAST:
        advice = f"Name a field that holds text or a number with --{role}"
        raise BadCell(f"its type, {cite(column.type)}, cannot be a {role}. {advice}", 0) from None


def _cells(column: pa.Array, places: Indices, field: str) -> Cells:
    rows = np.arange(len(column), dtype=np.int32)
    if column.null_count:
        rows, column = rows[valid(column)], column.drop_null()
        places = places[rows]
    try:
        with located(places, field):
            return Cells(rows, _values(column))
    except pa.ArrowInvalid as error:
        advice = "Change it, or choose other fields with --var"
        raise BadFile(f"field {show(field)} cannot be stored: {cite(error)}. {advice}") from None


def _values(column: pa.Array) -> dict[str, pa.Array]:
    kind = column.type
    if pa.types.is_boolean(kind):
        return {"bool": column}
    if kind == pa.uint64() or (pa.types.is_decimal(kind) and kind.scale == 0):
        wide = column.cast(pa.decimal256(76))
        lowest, highest = (pa.scalar(bound).cast(wide.type) for bound in (-FOREVER - 1, FOREVER))
        refuse(pc.or_(pc.less(wide, lowest), pc.greater(wide, highest)), wide.cast(pa.string()), TOO_BIG)
        return {"int": column.cast(pa.int64())}
    if pa.types.is_integer(kind):
        return {"int": column.cast(pa.int64())}
    if pa.types.is_floating(kind):
        return {"float": column.cast(pa.float64())}
    if pa.types.is_decimal(kind):
        # By way of text, since Arrow's direct cast may miss the nearest float.
        return {"float": column.cast(pa.string()).cast(pa.float64())}
    if pa.types.is_duration(kind):
        return {"int": column.cast(pa.duration("ns")).cast(pa.int64())}
    if kind == LABEL or _is_text(kind) or pa.types.is_temporal(kind):
        return {"text": _texts(column)}
    return python_values(_python_cells(column))


def _python_cells(column: pa.Array) -> list[object]:
    if column.type == LABEL or _is_text(column.type) or pa.types.is_integer(column.type):
        return list((column.dictionary_decode() if column.type == LABEL else column).to_pylist())
    return [_python_value(cell, index) for index, cell in enumerate(column)]


def _python_value(cell: pa.Scalar, index: int) -> object:
    try:
        return cell.as_py(maps_as_pydicts="strict")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        advice = "Change it, or choose other fields with --var"
        raise BadCell(f"its value of type {cite(cell.type)} cannot be stored: {cite(error)}. {advice}", index) from None
