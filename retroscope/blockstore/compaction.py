"""Merging small blocks, dropping old history, and deleting the files that this leaves behind."""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from retroscope.blockstore.block import Block, text_bytes_of, trimmed
from retroscope.blockstore.cutting import fullness
from retroscope.blockstore.forgetting import Forgetting
from retroscope.blockstore.manifest import Manifest, written_at
from retroscope.blockstore.merging import Budget, all_merges, tiered_merges
from retroscope.blockstore.reader import Damage, Reader
from retroscope.blockstore.retention import kept_state, with_promises_of, writers_in
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.states import delete_stale_states
from retroscope.blockstore.store import Store
from retroscope.blockstore.vouching import retired_at
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series, concat_writes

GRACE_NS = 15 * 60 * 10**9  # how long replaced files stay for the queries that are still reading them
_ORPHAN_GRACE_NS = 24 * 3600 * 10**9  # a block that no manifest names may belong to an import that is still running
_CROWD = 32
_NEARLY_FULL = 0.75
_REMEMBERED = 64  # deleted manifests that stay named as replaced, for a writer that is about to name one of them


@dataclass(frozen=True)
class Compaction:
    blocks_before: int
    blocks_after: int
    files_deleted: int
    files_waiting: int  # replaced blocks that a later compaction will delete
    damage: tuple[Damage, ...]  # blocks that could not be read, and were left as they are
    gave_way: bool  # to another compaction or a late event, so it changed nothing


def is_crowded(snapshot: Snapshot) -> bool:
    """Tell whether enough small commits have piled up for a compaction to pay."""
    return len(snapshot.manifests) > _CROWD


def compact(
    store: Store, *, budget: Budget | None = None, keep_from: int | None = None, grace_ns: int = GRACE_NS
) -> Compaction:
    """Merge small blocks, and with no `budget` also large ones that overlap. No answer changes, and readers may run.

    With `keep_from`, the history before that time gives way to the state at it, whatever the budget.
    """
    began, snapshot = store.clock(), store.snapshot()
    horizon = snapshot.ledger.horizon
    if _awaits_manifests(snapshot):  # their writes could no longer find their place in what was folded
        keep_from = None
    if keep_from is not None:  # what a partition has yet to deliver must still find its place
        keep_from = min([keep_from, *(feed.drained_at for feed in snapshot.ledger.feeds.values() if not feed.sealed)])
    if keep_from is not None and (
        (horizon is not None and keep_from <= horizon) or all(block.first >= keep_from for block in snapshot.blocks)
    ):
        keep_from = None
    old = [block for block in snapshot.blocks if keep_from is not None and block.first < keep_from]
    rest = snapshot.blocks[len(old) :]
    merges = all_merges(rest, store.block_rows) if budget is None else tiered_merges(rest, store.block_rows, budget)
    retired: set[str] = set()
    fresh: list[Block] = []
    writers: set[str] = set()
    damage: dict[str, Damage] = {}
    with store.discarding(fresh):
        for group, cutoff in [(old, keep_from), *((group, None) for group in merges)]:
            while group:
                reader = Reader(store, dataclasses.replace(snapshot, blocks=tuple(group)), "whole")
                kept = {} if cutoff is None else kept_state(reader, Forgetting(snapshot.ledger, cutoff, now=began))
                count = len(fresh)
                for writes in itertools.chain([kept], _rewritten(reader, EARLIEST if cutoff is None else cutoff)):
                    fresh += (with_promises_of(reader.snapshot, block) for block in store.write_blocks(writes))
                if not reader.damage:
                    retired.update(block.name for block in group)
                    writers |= writers_in(kept)
                    break
                store.discard(fresh[count:])
                del fresh[count:]
                damage |= reader.damage
                # A state that lacks a damaged block's writes must not replace the history that they belong among.
                group = [block for block in group if block.path not in damage and cutoff is None]
                keep_from = keep_from if cutoff is None else None
    gave_way = not _publish(store, snapshot, retired, fresh, keep_from, writers)
    deleted, waiting = sweep(store, grace_ns)
    return Compaction(
        len(snapshot.blocks), len(store.snapshot().blocks), deleted, waiting, tuple(damage.values()), gave_way
    )


def sweep(store: Store, grace_ns: int) -> tuple[int, int]:
    """Delete what was replaced at least `grace_ns` ago. Returns the blocks deleted, and those still waiting."""
    stored = set(store.files.names("blocks"))
    snapshot = store.snapshot()
    if snapshot.damaged or _awaits_manifests(snapshot):
        return 0, 0  # any block may be one that such a manifest names
    spare = stored - {block.name for block in snapshot.blocks}
    doomed: set[str] = set()
    # The oldest view that a reader may still hold begins at the newest compaction from before the grace period.
    for name in sorted(snapshot.manifests + snapshot.replaced, reverse=True):
        if _older(name, store.clock() - grace_ns) and (base := _manifest(store, name)) and base.replaces:
            due = sorted(set(base.replaces).intersection(snapshot.replaced))
            released = {block.name for old in due if (found := _manifest(store, old)) for block in found.blocks}
            orphans = {block for block in spare if _older(block, (written_at(name) or 0) - _ORPHAN_GRACE_NS)}
            doomed = (spare & (released | orphans)) - {block.name for block in base.blocks}
            # In this order, no manifest is left that names a deleted block, whatever becomes of the one replacing it.
            for path in [*(f"manifests/{old}" for old in due), *(f"blocks/{block}" for block in doomed)]:
                store.files.delete(path)
            break
    delete_stale_states(store, snapshot)
    return len(doomed), len(spare - doomed)


def _awaits_manifests(snapshot: Snapshot) -> bool:
    """Tell whether one is damaged or missing that may yet be put back."""
    return any(retired_at(snapshot.ledger, name) == FOREVER for name in (*snapshot.damaged, *snapshot.missing))


def _manifest(store: Store, name: str) -> Manifest | None:
    try:
        return store.manifest(name)
    except FileNotFoundError:  # another process is sweeping too
        return None


def _older(name: str, time: int) -> bool:
    return (written := written_at(name)) is not None and written <= time


def _rewritten(reader: Reader, start: int) -> Iterator[dict[Series, pa.Table]]:
    """Yield the writes from a time on, about a block of them at a time."""

    def fullness_of(tables: Iterable[pa.Table]) -> float:
        return sum(fullness(len(table), text_bytes_of(table), reader.store.block_rows) for table in tables)

    held: defaultdict[Series, list[pa.Table]] = defaultdict(list)
    filled = 0.0
    for tables in reader.scan(reader.snapshot.histories, start):
        for series, table in tables.items():
            held[series].append(table)
        if (filled := filled + fullness_of(tables.values())) >= 1:
            # The pieces may share most of their keys and texts, which only shows once they are joined.
            joined = {series: trimmed(concat_writes(held.pop(series))) for series in list(held)}
            if (filled := fullness_of(joined.values())) >= _NEARLY_FULL:
                yield joined
                joined, filled = {}, 0
            held.update((series, [table]) for series, table in joined.items())
    yield {series: concat_writes(tables) for series, tables in held.items()}


def _publish(
    store: Store, before: Snapshot, retired: set[str], fresh: list[Block], keep_from: int | None, writers: set[str]
) -> bool:
    """Replace every manifest with one, built on the store as it is now. Return False if it is too late for that."""
    now = store.snapshot()
    known = {block.name for block in before.blocks}
    is_overtaken = keep_from is not None and any(b.first < keep_from and b.name not in known for b in now.blocks)
    if is_overtaken or not retired <= {block.name for block in now.blocks}:
        store.discard(fresh)  # a late event belongs in what was folded, or another compaction got there first
        return False
    sound = [name for name in now.manifests if name not in now.damaged]
    if retired or len(sound) > 1:
        blocks = [block for block in now.blocks if block.name not in retired] + fresh
        ledger = now.ledger
        if keep_from is not None:
            nodes = {node for block in blocks for part in block.parts for node in part.nodes}
            ledger = Forgetting(ledger, keep_from, now=store.clock()).ledger(writers, nodes)
        earlier = {old for name in sound if (manifest := _manifest(store, name)) for old in manifest.replaces}
        store.publish(blocks, ledger, [*sound, *now.replaced, *sorted(earlier.difference(now.replaced))[-_REMEMBERED:]])
    return True
