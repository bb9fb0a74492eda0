"""The two good ends of an input: a refusal that can be shown, or a store that can be read."""

from __future__ import annotations

from retroscope.api.database import Database
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.store import Store
from retroscope.workers.json import encode

_MOST_CHARACTERS = 2000


def check_refusal(message: str) -> None:
    assert message.strip(), "the refusal gives no reason"
    assert len(message) <= _MOST_CHARACTERS, f"the refusal has {len(message)} characters: {message[:300]!r}"
    assert message.replace("\n", "").isprintable(), f"a terminal would obey or choke on the refusal {message!r}"


def read_back(store: Store) -> int:
    """Describe the store, query all of each log, and return how many events its blocks give back."""
    database = Database(store, patience_s=0)
    overview = database.overview()
    encode(overview)
    for log in overview.logs:
        if log.variables:
            encode(database.query(f"SELECT * FROM `{log.name.replace('`', '``')}`", workers=1).rows())
    reader = Reader(store, store.snapshot())
    events = sum(len(table) for tables in reader.scan(reader.snapshot.histories) for table in tables.values())
    assert not reader.damage, reader.damage
    return events
