"""Refuses files that can each be read, but not together, or only by a guess that the rows put in doubt."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from retroscope.ingest.formats.contents import ReadFile
from retroscope.ingest.formats.errors import BadInput, show

_HALF_YEAR_NS = 183 * 86_400 * 10**9


def check_agreement(files: Sequence[ReadFile]) -> None:
    by_log = defaultdict[str, list[ReadFile]](list)
    for file in files:
        by_log[file.log].append(file)
    for own in by_log.values():
        _check_keys(own)
    _check_years([file for file in files if file.contents.timeline.reader.calendar.lacks_year])
    numbered = {file.family: file for file in files if file.contents.timeline.is_from_line}
    if len(numbered) > 1 and not any(file.contents.links.count for file in files):
        first, second, *_ = numbered.values()
        raise BadInput(
            f"{second.name}: its lines' numbers tell nothing of those of {first.name}. "
            "Join the files in their order, and give --time-from-line the one file"
        )


def _check_keys(files: Sequence[ReadFile]) -> None:
    """A field called key may be just a detail of some messages, and would then split a variable in two."""
    keyed: dict[str, tuple[ReadFile, int]] = {}
    for file in files:
        for name, use in zip(file.contents.variables, file.contents.uses, strict=True):
            if use.keyed is not None and file.contents.guessed_key:
                keyed.setdefault(name, (file, use.keyed))
    for file in files:
        for name, use in zip(file.contents.variables, file.contents.uses, strict=True):
            if use.unkeyed is not None and name in keyed:
                other, place = keyed[name]
                field = show(other.contents.guessed_key)
                raise BadInput(
                    f"{other.at(place)}: the row writes {show(name)} and has a field {field}, but "
                    f"{file.at(use.unkeyed)} writes it with none. Give --key {field} if that is the variable's key, "
                    "or else --no-key"
                )


def _check_years(files: Sequence[ReadFile]) -> None:
    """--year is that of each file's first row, so the January that follows a December would be put before it."""
    latest = 0
    for before, file in itertools.pairwise(sorted(files, key=lambda file: file.contents.earliest)):
        latest = max(latest, before.contents.latest)
        if file.family != before.family and file.contents.earliest - latest > _HALF_YEAR_NS:
            raise BadInput(
                f"{file.name}: its times have no year, and may be before or after those of {before.name}. "
                "Join the files in their order, or import each with its own --year"
            )
