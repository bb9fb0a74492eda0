"""A store's files, in a folder or an object store. A file appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from retrolog.files import publish
from retrolog.redaction import redact
from retrolog.urls import check_url, is_misplaced_url


class StoreError(Exception):
    """The store cannot be opened, read or written."""


def _file_system(url: str) -> tuple[fs.FileSystem, str]:
    try:
        if "://" in url:
            check_url(url)
        elif is_misplaced_url(url):
            raise ValueError(f"{url} is neither a folder nor a whole URL; give a URL as text, like s3://BUCKET/PREFIX")
        place = _with_delayed_open(url) if url.startswith("s3://") else url
        system, root = fs.FileSystem.from_uri(place if "://" in url else Path(url).resolve())
        return system, root
    except (pa.ArrowException, OSError, ValueError) as error:
        reason = str(error)
    # Raised out here so that Arrow's error, which quotes the URL with its keys, is not this one's context.
    raise StoreError(f"cannot open the store: {redact(reason)}")


def _with_delayed_open(url: str) -> str:
    """Have a small object put in one request. A multipart upload takes three, and a kill would leave it unfinished."""
    place, _, options = url.partition("?")
    return f"{place}?allow_delayed_open=true{options and '&'}{options}"


class Files:
    def __init__(self, url: str) -> None:
        system, root = _file_system(url)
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
            # Arrow completes an upload that is abandoned, with whatever it holds by then. Python raises an interrupt
            # only on the main thread, so on another the upload runs to its end.
            with ThreadPoolExecutor(1, "upload") as thread:
                thread.submit(self._upload, name, data).result()
        else:
            publish(self.folder / name, memoryview(data))

    def overwrite(self, name: str, data: bytes) -> None:
        """Replace a small file whole. A crash of the machine may undo that, or leave it empty."""
        if self.folder is None:
            self.publish(name, data)
            return
        draft = self.folder / f"{name}.{os.urandom(4).hex()}.tmp"
        try:
            draft.write_bytes(data)
            draft.replace(self.folder / name)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._system.delete_file(f"{self._root}/{name}")

    def fingerprint(self, name: str) -> str:
        """Return a text that is the same for all who see this very file at this path, and differs for a copy of it."""
        path = f"{self._root}/{name}"
        if self.folder is None:
            return f"{path} {self._system.get_file_info(path).mtime_ns}"
        # No tool that copies files can keep these two, and NFS shows the same ones to every host.
        status = Path(path).stat()
        return f"{path} {status.st_ino} {status.st_ctime_ns}"

    def _upload(self, name: str, data: bytes | pa.Buffer) -> None:
        with self._system.open_output_stream(f"{self._root}/{name}", compression=None) as file:
            file.write(data)
