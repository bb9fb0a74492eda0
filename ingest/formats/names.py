"""What the names of an import's files tell: the log, the node, and which are rotated parts of one file. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_COMPRESSED = re.compile(r"(?<=.)\.(gz|zst|zstd|bz2|lz4|xz)$", re.IGNORECASE)
_DATE = r"(?:19|20)\d\d-?[01]\d-?[0-3]\d(?:[-_.T]?\d[-_.:\dTZ]*)?"
_MARK = rf"(?:[-_.](?P<date>{_DATE})|\.(?P<number>\d{{1,4}})|[-.](?P<seconds>1\d{{9}}))"
_EXTENSION = r"(?P<extension>\.[A-Za-z]\w*)"
_MARK_LAST = re.compile(rf"(?P<stem>.+?){_EXTENSION}{_MARK}")  # app.log.1, app.log-20260314
_MARK_WITHIN = re.compile(rf"(?P<stem>.+?){_MARK}{_EXTENSION}?")  # app.1.log, app-2026-03-14.log, messages.1

Age = tuple[int, list[int]]  # less is older


class Name(NamedTuple):
    log: str
    extension: str  # in lower case, under any mark of rotation or compression
    family: str  # the same for the rotated parts of one file
    age: Age
    node: str


class _Parts(NamedTuple):
    folder: str
    stem: str
    extension: str
    age: Age = (1, [])

    @property
    def family(self) -> str:
        return str(Path(self.folder, self.stem + self.extension))


def name_files(paths: Sequence[Path], *, by_node: bool = False) -> list[Name]:
    """Name each file. With `by_node`, numbered files such as node.1.log and node.2.log may be different nodes."""
    plain = [Path(path.parent.absolute(), _COMPRESSED.sub("", path.name)) for path in paths]
    guesses = [_unmarked(path, _MARK_LAST) or _unmarked(path, _MARK_WITHIN) or _whole(path) for path in plain]
    kin = defaultdict[str, set[Path]](set)
    for path, guess in zip(plain, guesses, strict=True):
        kin[guess.family].add(path)
    parts = []
    for path, guess in zip(plain, guesses, strict=True):
        # A mark before the extension may be part of the name, so it counts only beside another file of the family.
        is_numbered = guess.age[0] < 0
        has_kin = Path(guess.family) in kin[guess.family] if by_node and is_numbered else len(kin[guess.family]) > 1
        parts.append(guess if has_kin or _MARK_LAST.fullmatch(path.name) else _whole(path))
    nodes = _nodes(parts)
    return [
        Name(each.stem, each.extension.lower(), each.family, each.age, node)
        for each, node in zip(parts, nodes, strict=True)
    ]


def _whole(path: Path) -> _Parts:
    return _Parts(str(path.parent), path.stem, path.suffix)


def _unmarked(path: Path, form: re.Pattern[str]) -> _Parts | None:
    if not (found := form.fullmatch(path.name)):
        return None
    if found["number"]:
        age = -1, [-int(found["number"])]
    else:
        age = 0, [int(digits) for digits in re.findall(r"\d+", found["date"] or found["seconds"])]
    return _Parts(str(path.parent), found["stem"], found["extension"] or "", age)


def _nodes(files: Sequence[_Parts]) -> list[str]:
    """Name each file's node by its stem. If one stem is in several folders, take the part of the path that differs."""
    stems = [each.stem + each.extension * each.extension[1:].isdigit() for each in files]
    paths = [(*Path(each.folder).parts, stem) for each, stem in zip(files, stems, strict=True)]
    if len(set(stems)) == len(set(paths)):
        return stems
    for end, rest in (0, slice(1, None)), (-1, slice(-1)):
        while len({path[end] for path in paths}) == 1 and min(map(len, paths)) > 1:
            paths = [path[rest] for path in paths]
    return ["/".join(path) for path in paths]
