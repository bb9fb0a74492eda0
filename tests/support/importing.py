"""Importing small files into a fresh store."""

import json

import pyarrow.parquet as pq
import pytest

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.blockstore.vouching import gaps
from retroscope.blockstore.writes import RECEIPTS
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.stored import stored_writes

T0 = 1_767_225_600 * 10**9  # 2026-01-01T00:00:00Z


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def use_small_batches(monkeypatch, random):
    """Make a few dozen rows as many batches, and rounds of sorting, as a large import has."""
    characters = random.choice([100, 400, 1 << 20])
    for module in "from_jsonl", "from_csv", "from_text":
        monkeypatch.setattr(f"retroscope.ingest.formats.{module}.BATCH_CHARACTERS", characters)
    monkeypatch.setattr("retroscope.ingest.formats.sorting.POOL_BYTES", random.choice([300, 1000, 1 << 25]))
    monkeypatch.setattr("retroscope.ingest.formats.sorting._PAGES_IN_POOL", 4)


class Importer:
    def __init__(self, folder):
        self.folder = folder
        self.store = Store.open(folder / "store", create=True)

    def file(self, name, content):
        path = self.folder / name
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            pq.write_table(content, path)
        return path

    def run(self, name, content, **options):
        (report,) = import_files(self.store, [self.file(name, content)], ImportOptions(**options))
        return report

    def writes(self, name, content, **options):
        """Import, and return the store's writes as (time, node, variable, key, value)."""
        self.run(name, content, **options)
        return [(time, node, *rest) for time, node, _, *rest in stored_writes(self.store)]

    def values(self, name, content, **options):
        """Import, and return the values as their reprs, which tell 1 from 1.0 and True."""
        return [repr(write[-1]) for write in self.writes(name, content, **options)]

    def refusal(self, name, content, **options):
        """Return the message that refuses a file, without its folder."""
        with pytest.raises(BadInput) as refused:
            self.run(name, content, **options)
        assert not (self.folder / "store").exists()
        return str(refused.value).replace(f"{self.folder}/", "")


def stored_edges(store):
    """Return each message edge as (sender, send's stamp, receiver, receipt's stamp), in order."""
    snapshot, edges = store.snapshot(), []
    for tables in Reader(store, snapshot).scan([RECEIPTS]):
        for row in tables[RECEIPTS].to_pylist():
            assert "key" not in row
            edges.append((snapshot.ledger.runs[row["text"]].node, row["int"], row["node"], row["time"]))
    return sorted(edges)


def stored_gaps(store):
    return gaps(store.snapshot().ledger, now=2 * T0)
