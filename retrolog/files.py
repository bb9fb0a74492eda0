"""Atomic writes: a file is written as a draft, made durable, and only then given its name."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


def make_folder(path: Path) -> None:
    """Make a folder and its parents, if need be.

    `Path.mkdir` would hide any OSError once the folder is there, also a TimeoutError from the host's signal handler.
    """
    for folder in *reversed(path.parents), path:
        try:
            folder.stat()
        except FileNotFoundError:
            try:
                os.mkdir(folder)  # noqa: PTH102
            except FileExistsError:  # another process came first
                continue


def publish(path: Path, data: bytes | memoryview, *, hidden_draft: bool = False) -> None:
    """Write a file that appears whole or not at all. Its folder is made if need be.

    A writer that is killed leaves `NAME.RANDOM.tmp`. With `hidden_draft`, that name begins with a dot.
    """
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
        sync_folder(path.parent.parent)
    draft = path.with_name(f"{'.' * hidden_draft}{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        draft.write_bytes(data)
        _commit(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft that, if written, takes the file's place whole and keeps its mode.

    Writers of one file take turns, so each can read the file and change it without losing another's change.
    """
    import fcntl  # Windows has none, and the client runs there

    path = path.resolve()
    draft = path.with_name(f".{path.name}.tmp")
    with _open_folder(path.parent) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)
        try:
            draft.unlink(missing_ok=True)
            yield draft
            if draft.exists():
                if path.exists():
                    draft.chmod(path.stat().st_mode)
                _commit(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable."""
    with _open_folder(folder) as descriptor:
        os.fsync(descriptor)


def _commit(draft: Path, path: Path) -> None:
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


@contextlib.contextmanager
def _open_folder(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
