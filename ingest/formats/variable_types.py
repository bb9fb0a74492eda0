"""One type for each variable of a log, over all the files of an import."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore.writes import column_of, without_unused_labels
from retroscope.ingest.formats.batch import Batch, Indices, by_columns, groups, numbers, without_spare_labels
from retroscope.ingest.formats.column_types import convert, doubt_padding, merged_spellings, shapes, type_column
from retroscope.ingest.formats.contents import ReadFile
from retroscope.ingest.formats.declared import KINDS
from retroscope.ingest.formats.errors import BadCell, BadInput, show
from retroscope.ingest.formats.scratch import Scratch

_FAMILIES = {"bool": "a boolean", "int": "a number", "float": "a number", "text": "text"}
_SPELLINGS_IN_LOG = 50_000  # of one variable
_Column = tuple[ReadFile, int]  # a variable of a file


def settle_types(files: Sequence[ReadFile], scratch: Scratch) -> None:
    """Set each file's `typed` and add to its notes, or raise `BadInput`."""
    columns = defaultdict[tuple[str, str], list[_Column]](list)
    for file in files:
        for variable, name in enumerate(file.contents.variables):
            columns[file.log, name].append((file, variable))
    kinds = {}
    for (log, name), own in columns.items():
        untyped = [(file, variable) for file, variable in own if variable in file.contents.untyped]
        typed = [
            (file, file.contents.uses[variable].kinds)
            for file, variable in own
            if variable not in file.contents.untyped
        ]
        if untyped:
            # Cells may be any text, so they follow a format that tells text from numbers.
            is_text = {kind for _, held in typed for kind in held} == {"text"}
            kinds[log, name] = kind = "text" if is_text else _type_of(untyped, name, scratch)
            typed += [(file, {kind: file.contents.untyped[variable].first_line}) for file, variable in untyped]
        _refuse_clash(typed, name)
    for file in files:
        if (contents := file.contents).untyped:
            found = ["text"] * len(contents.variables)
            for variable in contents.untyped:
                found[variable] = kinds[file.log, contents.variables[variable]]
            contents.typed = functools.partial(_typed, np.array(list(map(KINDS.index, found)), np.int8))


def _type_of(columns: Sequence[_Column], name: str, scratch: Scratch) -> str:
    parts = [(file, file.contents.untyped[variable]) for file, variable in columns]
    firsts: dict[str, tuple[ReadFile, str, int]] = {}  # by text: its file, field and line
    for file, part in parts:
        (examples,) = scratch.load_tables(part.saved)
        if len(firsts) > _SPELLINGS_IN_LOG:
            kept = np.unique(shapes(column_of(examples, "text")), return_index=True)[1]
            examples = examples.take(np.sort(kept))
        for line, text in zip(examples["line"].to_pylist(), examples["text"].to_pylist(), strict=True):
            firsts.setdefault(text, (file, part.field, line))
    texts, places = pa.array(list(firsts)), list(firsts.values())

    def worded(fault: BadCell) -> str:
        _, field, line = places[fault.index]
        return f"line {line}: field {show(field)}: {fault}".replace("--type NAME=", f"--type {show(name)[1:-1]}=")

    try:
        kind, doubt = type_column(texts, ";" if all(part.separator == ";" for _, part in parts) else "")
        doubts = [doubt, None if kind == "text" else merged_spellings(texts, kind)]
    except BadCell as fault:
        raise BadInput(f"{places[fault.index][0].name}, {worded(fault)}") from None
    if kind == "float":
        doubts.append(doubt_padding(texts))
    for doubt in filter(None, doubts):
        places[doubt.index][0].contents.notes.append(worded(doubt))
    return kind


def _refuse_clash(held: Sequence[tuple[ReadFile, dict[str, int]]], name: str) -> None:
    """Refuse two files whose values of a variable could never be equal."""
    seen: dict[frozenset[str], tuple[str, str]] = {}
    for file, kinds in held:
        if families := {_FAMILIES[kind]: place for kind, place in kinds.items() if kind in _FAMILIES}:
            family, place = next(iter(families.items()))
            for others, (other, where) in seen.items():
                if others.isdisjoint(families):
                    raise BadInput(
                        f"{file.at(place)}: {show(name)} is {family} in this file, but {other} at {where}. "
                        f"Give it one type with --type {show(name)[1:-1]}=TYPE"
                    )
            seen.setdefault(frozenset(families), (family, file.at(place)))


def _typed(kinds: Indices, batch: Batch) -> Batch:
    tables = []
    for cells in batch.cells:
        for number, own in groups(cells, kinds[numbers(cells, "variable")]):
            if (kind := KINDS[number]) != "text":
                texts = without_unused_labels(column_of(own, "text"))
                own = own.drop_columns("text").append_column(kind, convert(texts.dictionary, kind).take(texts.indices))
            tables.append(without_spare_labels(own))
    return Batch(batch.rows, by_columns(tables))
