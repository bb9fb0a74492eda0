"""The monitors' checkpoints in a store, and which monitors files still need each.

Several servers may share a store. Each monitors file therefore has a *claim* there, named after its path, that lists
the checkpoints of the server that last read it. A checkpoint is deleted when it leaves the last claim that had it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from retroscope.blockstore.files import Files, StoreError
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Checkpoint

_FOLDER = "monitors"
_CLAIM = ".claim"


def file_of(definition: Definition) -> str:
    """A changed query is another monitor, but a query that is only laid out anew is not."""
    return f"{definition.name}-{_digest(' '.join(definition.query.split()).encode())}.json"


def load(files: Files, definition: Definition) -> Checkpoint | None:
    path = f"{_FOLDER}/{file_of(definition)}"
    try:
        return msgspec.json.decode(files.read(path), type=Checkpoint)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise StoreError(f"{path} is damaged ({error}); delete it to start the monitor anew") from None


def save(files: Files, definition: Definition, checkpoint: Checkpoint) -> None:
    files.publish(f"{_FOLDER}/{file_of(definition)}", msgspec.json.encode(checkpoint))


def claim(files: Files, sources: Iterable[Path], definitions: Iterable[Definition]) -> None:
    """Record what these monitors files now define, and delete the checkpoints that only they used to need."""
    # Links are not followed, since a new version of a file is often put in place by moving one.
    own = {_digest(os.fsencode(os.path.abspath(source))) + _CLAIM for source in sources}  # noqa: PTH100
    if not own:
        return
    names, wanted = set(files.names(_FOLDER)), set(map(file_of, definitions))
    claims = {name: _claimed(files, name) for name in names if name.endswith(_CLAIM)}
    released = {file for name in own for file in claims.get(name, ())} - wanted
    for file in (released & names).difference(*(claims[name] for name in claims.keys() - own)):
        files.delete(f"{_FOLDER}/{file}")
    for name in own:
        if claims.get(name) != wanted:
            files.publish(f"{_FOLDER}/{name}", "".join(f"{file}\n" for file in sorted(wanted)).encode())


def _claimed(files: Files, name: str) -> set[str]:
    with contextlib.suppress(FileNotFoundError):
        return set(files.read(f"{_FOLDER}/{name}").decode(errors="replace").split())
    return set()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
