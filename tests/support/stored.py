"""Putting plain writes into a store, and reading them back."""

from collections import defaultdict

from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.values import Bool, Record, labels_of, storable, values_of
from retroscope.blockstore.writes import Change, Series, make_writes, times_of, value_columns


def commit_writes(store, writes, ledger=None):
    """Commit (time, node, log, variable, key, value[, "add" or "remove" or None]) tuples."""
    grouped = defaultdict(list)
    for time, node, log, variable, key, value, *change in writes:
        grouped[Series(log, variable)].append(
            (time, node, key, value, Change[change[0].upper()] if any(change) else None)
        )
    tables = {}
    for series, rows in grouped.items():
        time, node, key, values, change = zip(*rows, strict=True)
        tables[series] = make_writes(time=time, node=node, key=key, change=change, **value_columns(values))
    store.commit(tables, ledger or Ledger())


def stored_writes(store):
    """Return every write as (time, node, log, variable, key, value), in order of time."""
    reader = Reader(store, store.snapshot())
    writes = []
    for tables in reader.scan(series for series in reader.snapshot.histories if series.log is not None):
        for series, table in tables.items():
            columns = times_of(table).tolist(), labels_of(table, "node"), labels_of(table, "key"), values_of(table)
            writes += [
                (time, node, *series, key, _plain(value)) for time, node, key, value in zip(*columns, strict=True)
            ]
    assert not reader.damage
    return sorted(writes, key=lambda write: (*write[:4], write[4] or ""))


def _plain(value):
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Record):
        return {name: _plain(item) for name, item in value.items()}
    return storable(value) if isinstance(value, Bool) else value
