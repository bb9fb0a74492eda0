"""A store's files, in a folder or an object store. A file appears whole or not at all, and never changes."""

from __future__ import annotations

import contextlib
import os
import secrets
from pathlib import Path

import pyarrow as pa
from pyarrow import fs


class StoreError(Exception):
    """The store cannot be opened, read or written."""


def without_secrets(url: str) -> str:
    """Return a store's address in a form that may be shown: with no keys before an at sign, and no options."""
    scheme, separator, rest = url.partition("://")
    return scheme + separator + rest.rpartition("@")[2].partition("?")[0]


class Files:
    def __init__(self, url: str) -> None:
        try:
            system, root = fs.FileSystem.from_uri(url if "://" in url else Path(url).resolve())
        except (pa.ArrowException, OSError) as error:
            # Arrow quotes a URL that it cannot use, keys and all.
            reason = str(error).replace(url, without_secrets(url))
            raise StoreError(f"cannot open the store: {reason}") from None
        self._system = system
        self._root = root.rstrip("/")
        self.folder = Path(root) if isinstance(system, fs.LocalFileSystem) else None
        self.url = url if self.folder is None else root  # names the same place from any process; may hold keys

    def names(self, folder: str = "") -> list[str]:
        """List a folder. One that does not exist is empty."""
        if self.folder is not None:
            # Arrow's listing stats every file, and live queries list often.
            try:
                return os.listdir(self.folder / folder)  # noqa: PTH208
            except FileNotFoundError:
                return []
        selector = fs.FileSelector(f"{self._root}/{folder}".rstrip("/"), allow_not_found=True)
        return [info.base_name for info in self._system.get_file_info(selector)]

    def read(self, name: str) -> bytes:
        with self._system.open_input_stream(f"{self._root}/{name}", compression=None) as file:
            return bytes(file.read())

    def read_into(self, name: str, offset: int, buffer: memoryview) -> None:
        with self._system.open_input_file(f"{self._root}/{name}") as file:
            file.seek(offset)
            if file.readinto(buffer) != len(buffer):
                raise OSError("the file is cut short")

    def publish(self, name: str, data: bytes | pa.Buffer) -> None:
        """Make a file durable, and only then visible."""
        if self.folder is None:
            with self._system.open_output_stream(f"{self._root}/{name}", compression=None) as file:
                file.write(data)
            return
        path = self.folder / name
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            _sync_folder(path.parent.parent)
        draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(path.parent)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._system.delete_file(f"{self._root}/{name}")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
