"""`retroscope compact`."""

from __future__ import annotations

from typing import Annotated

from retroscope.cli.options import Retention, StoreUrl, duration_option
from retroscope.cli.status import Refused


def compact(
    store: StoreUrl,
    retention: Retention = None,
    grace: Annotated[
        int | None, duration_option("How long replaced files stay for running queries. By default, 15m.")
    ] = None,
) -> None:
    """Merge small blocks, and optionally drop old history.

    Queries and ingest may run meanwhile. Without --retention, no answer changes.
    """
    from retroscope.api.database import Database
    from retroscope.blockstore import compaction
    from retroscope.blockstore.store import Store
    from retroscope.blockstore.vouching import retired_at
    from retroscope.blockstore.writes import FOREVER
    from retroscope.output.text import count
    from retroscope.rql.times import format_duration, format_time

    database = Database(Store.open(store))
    horizon = database.snapshot().ledger.horizon
    keep_from = None if retention is None else database.store.clock() - retention
    grace_ns = compaction.GRACE_NS if grace is None else grace
    done = compaction.compact(database.store, keep_from=keep_from, grace_ns=grace_ns)
    after = database.store.snapshot()
    print(f"{count(done.blocks_before, 'block')} before, {done.blocks_after:,} now")
    if after.ledger.horizon is not None and after.ledger.horizon != horizon:
        print(f"dropped the history before {format_time(after.ledger.horizon)}")
    if done.files_deleted:
        print(f"deleted {count(done.files_deleted, 'replaced file')}")
    if done.files_waiting:
        waiting = count(done.files_waiting, "replaced file")
        print(f"kept {waiting} for running queries; compact again after {format_duration(grace_ns)} to delete them")
    damaged = [f"{damage.path}: {damage.reason}" for damage in done.damage]
    damaged += [f"manifests/{name}: it is damaged" for name in after.damaged]
    lost = (name for name in after.missing if retired_at(after.ledger, name) == FOREVER)
    damaged += [f"manifests/{name}: it has been deleted" for name in lost]
    if damaged:
        raise Refused("\n  ".join(["some files cannot be read, and were left as they are:", *damaged]))
