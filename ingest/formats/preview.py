"""What an import would store, found by making it into a temporary store."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import labels_of, values_of
from retroscope.blockstore.writes import times_of
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import Imported, import_files

SHOWN_WRITES = 20


class Write(NamedTuple):
    time: int
    node: str
    log: str
    variable: str
    key: str | None
    value: Any  # None unsets


def preview_files(
    paths: Iterable[str | os.PathLike[str]], options: ImportOptions, progress: Callable[[int, int], None] | None = None
) -> tuple[list[Imported], list[Write]]:
    """Return the reports of an import and its earliest writes, or raise as it would."""
    with tempfile.TemporaryDirectory(prefix="retroscope-dry-run-") as folder:
        store = Store.open(folder, create=True)
        reports = import_files(store, paths, options, progress)
        snapshot = store.snapshot()
        writes: list[Write] = []
        for tables in Reader(store, snapshot).scan(series for series in snapshot.histories if series.log is not None):
            for series, table in tables.items():
                first = table[:SHOWN_WRITES]
                columns = times_of(first).tolist(), labels_of(first, "node"), labels_of(first, "key"), values_of(first)
                for time, node, key, value in zip(*columns, strict=True):
                    writes.append(Write(time, str(node), str(series.log), series.variable, key, value))
            if len(writes) >= SHOWN_WRITES:
                break
    return reports, sorted(writes, key=lambda write: write[:4])[:SHOWN_WRITES]
