"""The job repository: Parquet files that are published whole and never changed. docs/playback.md has the format."""

from __future__ import annotations

import datetime
import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from playback_bridge.model import Case, PlaybackError, digest
from retrolog.files import publish

FORMAT = 1
_MARKER = "playback.json"
_TEXT = pa.string()
_SCHEMAS = {
    "contents": pa.schema({"digest": _TEXT, "content": pa.large_string()}),
    "resources": pa.schema({"job_id": _TEXT, "resource": _TEXT, "digest": _TEXT}),
    "submissions": pa.schema(
        {"job_id": _TEXT, "owner": _TEXT, "environment": _TEXT, "priority": pa.int64()}
        | {"engine": _TEXT, "catalog": _TEXT}
    ),
}
_GROUP_ROWS = 2048


class Repository:
    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder
        self._stored: set[str] | None = None
        marker = folder / _MARKER
        if create and not marker.exists():
            folder.mkdir(parents=True, exist_ok=True)
            if any(not path.name.startswith(".") for path in folder.iterdir()) and not marker.exists():
                raise PlaybackError(f"{folder} is not empty, and is not a job repository")
            publish(marker, json.dumps({"format": FORMAT}).encode(), hidden_draft=True)
        try:
            found = json.loads(marker.read_bytes())["format"]
        except FileNotFoundError:
            raise PlaybackError(f"{folder} is not a job repository; `retroscope playback record` makes one") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise PlaybackError(f"{marker} is damaged") from None
        if found != FORMAT:
            raise PlaybackError(f"{folder} has format {found}, and this Retroscope reads only format {FORMAT}")

    def add(self, cases: Sequence[Case], contents: Mapping[str, str], engine: str) -> None:
        """A job exists once its submission does, and that is written last. A day has each id at most once."""
        if self._stored is None:
            self._stored = {row[0] for path in self._files("contents") for row in _read(path, "contents", ["digest"])}
        batch = f"{time.time_ns():020}-{secrets.token_hex(4)}.parquet"
        new = {digest(case.job.script): case.job.script for case in cases}
        new |= {key: contents[key] for case in cases for key in case.resources.values()}
        self._write("contents", batch, [row for row in new.items() if row[0] not in self._stored])
        self._stored.update(new)
        days: dict[str, dict[str, Case]] = {}
        for case in cases:
            days.setdefault(case.job.date, {})[case.job.id] = case
        for date, day in days.items():
            resources, submissions = [], []
            for case in day.values():
                job = case.job
                resources += [(job.id, *pair) for pair in {"script": digest(job.script), **case.resources}.items()]
                submissions.append((job.id, job.owner, job.environment, job.priority, engine, case.catalog))
            self._write("resources", f"date={date}/{batch}", resources)
            self._write("submissions", f"date={date}/{batch}", submissions)

    def batches(self, first: datetime.date, last: datetime.date) -> Iterator[tuple[str, str]]:
        """Give the date and the name of each batch in the range, newest first."""
        for path in reversed(self._files("submissions")):
            date = path.parent.name.removeprefix("date=")
            if str(first) <= date <= str(last):
                yield date, f"{path.parent.name}/{path.name}"

    def rows(self, table: str, batch: str) -> Iterator[tuple[Any, ...]]:
        return _read(self.folder / table / batch, table)

    def contents(self) -> Iterator[tuple[Any, ...]]:
        for path in self._files("contents"):
            yield from _read(path, "contents")

    def _files(self, table: str) -> list[Path]:
        return sorted((self.folder / table).rglob("*.parquet"))

    def _write(self, table: str, name: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            data = pa.table(list(map(list, zip(*rows, strict=True))), schema=_SCHEMAS[table])
            sink = pa.BufferOutputStream()
            pq.write_table(data, sink, row_group_size=_GROUP_ROWS, compression="zstd", write_page_checksum=True)
            publish(self.folder / table / name, sink.getvalue().to_pybytes(), hidden_draft=True)


def _read(path: Path, table: str, columns: list[str] | None = None) -> Iterator[tuple[Any, ...]]:
    columns = columns or _SCHEMAS[table].names
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False) as file:
            for rows in file.iter_batches(256, columns=columns, use_threads=False):
                yield from zip(*(rows[column].to_pylist() for column in columns), strict=True)
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise PlaybackError(f"{path} cannot be read: {error}") from error
