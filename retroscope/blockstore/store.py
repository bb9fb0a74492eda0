"""A store: immutable blocks, and the manifests that commit them.

Its content is the union of its manifests, and a write that is stored twice counts once. So any number of processes can
write and compact at once, on any file system that can publish a file whole.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

import msgspec
import pyarrow as pa

from retrolog.redaction import redact
from retroscope.blockstore import cutting
from retroscope.blockstore.block import Block, encode_block
from retroscope.blockstore.cache import Cache
from retroscope.blockstore.files import Files, StoreError
from retroscope.blockstore.ledger import Ledger, merge_ledgers
from retroscope.blockstore.manifest import (
    FORMAT_VERSION,
    Manifest,
    Versioned,
    decode_manifest,
    encode_manifest,
    fresh_name,
    version_of,
    written_at,
)
from retroscope.blockstore.polling import SharedPoll
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.writes import Series, merge_writes

BLOCK_ROWS = 1 << 20
_FORMAT_FILE = "format.json"
_LATEST_FILE = "latest"  # names the newest manifest, which no other does yet
_OBJECT_STORE_POLL_S = 0.5
_OBJECT_STORE_RELIST_NS = 2 * 10**9


class Store:
    def __init__(self, files: Files, *, block_rows: int, cache_bytes: int, clock: Callable[[], int]) -> None:
        self.files = files
        self.folder = files.folder
        self.block_rows = block_rows
        self.clock = clock
        self.notes = Cache(1 << 24)  # footers, and other small things that are worked out from blocks
        self.tables = Cache(cache_bytes)
        self._manifests: dict[str, Manifest] = {}
        self._latest = Snapshot((), (), (), (), Ledger())
        self._lock = threading.Lock()
        self._has_format = False  # of this version
        self._listed_at: int | None = None
        self._published: str | None = None  # since that listing
        self._poll = SharedPoll(_OBJECT_STORE_POLL_S)

    @classmethod
    def open(
        cls,
        url: str | os.PathLike[str],
        create: bool = False,
        *,
        block_rows: int = BLOCK_ROWS,
        cache_bytes: int = 0,
        clock: Callable[[], int] = time.time_ns,
    ) -> Store:
        """Open a folder, or a URL that `pyarrow.fs` knows. With `create`, the first commit makes the store."""
        store = cls(Files(os.fspath(url)), block_rows=block_rows, cache_bytes=cache_bytes, clock=clock)
        try:
            names = store.files.names()
            store._has_format = _FORMAT_FILE in names and version_of(store.files.read(_FORMAT_FILE)) == FORMAT_VERSION
        except OSError as error:
            raise StoreError(f"cannot open the store: {error}") from error
        if not (create or _FORMAT_FILE in names or "spool" in names or "manifests" in names):
            raise StoreError(f"there is no store at {store.folder or redact(store.files.url)}")
        return store

    def snapshot(self, manifests: Sequence[str] | None = None) -> Snapshot:
        """Return the store as it is now, or the view that these manifests gave to another process."""
        with self._lock:
            for attempts_left in (2, 1, 0):
                try:
                    earlier = self._latest
                    self._latest = self._load_listed() if manifests is None else self._load(manifests, None)
                    # A listing that a compaction overtakes may hold neither a manifest nor the one that replaces it.
                    if set(self._latest.missing) <= set(earlier.missing) or manifests is not None:
                        break
                except OSError as error:
                    # A compaction may have deleted a manifest since it was listed.
                    if not attempts_left:
                        raise StoreError(f"cannot read the store's manifests: {error}") from error
            return self._latest

    def poll(self, snapshot: Callable[[], Snapshot]) -> Snapshot:
        """Take a snapshot for a loop that waits for changes. It is never older than this call.

        An object store bills each listing. There, all such loops wait for a shared one, at most twice a second.
        """
        return snapshot() if self.folder is not None else self._poll.next(snapshot)

    def identity(self) -> str:
        """Return a name that every process gets for this store, and none for another store or for a copy of this one.

        The first call writes a file with a random name. If several processes each write one, the earliest counts, so
        a process whose own was later gets another answer when it asks again.
        """
        if not (names := self._list("identity")):
            own = f"{fresh_name(self.clock())}.json"
            self._write(f"identity/{own}", b"{}")
            names = [own, *self._list("identity")]
        return hashlib.sha256(os.fsencode(self.files.fingerprint(f"identity/{min(names)}"))).hexdigest()[:16]

    def commit(self, writes: Mapping[Series, pa.Table], ledger: Ledger) -> None:
        """Store writes, in any order, together with their ledger: all of it durably, or none of it."""
        self.publish(self.write_blocks(writes), ledger)

    def write_blocks(self, writes: Mapping[Series, pa.Table]) -> list[Block]:
        """Write the files of some writes, in any order. No reader sees them until a manifest names them."""
        tables = {series: merge_writes([table]) for series, table in writes.items() if len(table)}
        blocks: list[Block] = []
        with self.discarding(blocks):
            for slab in cutting.by_time(tables, self.block_rows):
                name = fresh_name(self.clock())
                for number, some in enumerate(cutting.by_variable(slab)):
                    block, data = encode_block(f"{name}.{number}.parquet" if number else f"{name}.parquet", some)
                    blocks.append(block)
                    self._write(block.path, data)
        return blocks

    def discard(self, unpublished: Iterable[Block]) -> None:
        for block in unpublished:
            self.files.delete(block.path)

    @contextlib.contextmanager
    def discarding(self, unpublished: list[Block]) -> Iterator[None]:
        """After a failure, delete the blocks that are then in the list. Each try on a full disk would else add some."""
        try:
            yield
        except BaseException:
            with contextlib.suppress(OSError):
                self.discard(unpublished)
            raise

    def publish(self, blocks: Sequence[Block], ledger: Ledger, replaces: Sequence[str] = ()) -> None:
        follows = tuple(sorted(self._unnamed().difference(replaces)))
        manifest = Manifest(FORMAT_VERSION, tuple(blocks), ledger, tuple(replaces), follows)
        name, data = encode_manifest(manifest, self.clock())
        self._write(f"manifests/{name}", data)
        self._published = name
        with contextlib.suppress(OSError):  # the commit stands, and the next one will name it
            self.files.overwrite(_LATEST_FILE, name.encode())

    def _unnamed(self) -> set[str]:
        """Return the manifests that the next one must name: the newest, and those that cannot be read or found."""
        listed_at = self._listed_at
        if self.folder or listed_at is None or not 0 <= self.clock() - listed_at <= _OBJECT_STORE_RELIST_NS:
            self.snapshot()
        with self._lock:
            named = {name for manifest in self._manifests.values() for name in manifest.follows}
            last = self._latest
            return {*(self._manifests.keys() - named), *last.damaged, *last.missing, *filter(None, [self._published])}

    def set_aside(self, name: str, data: bytes) -> None:
        """Keep bytes that could not be decoded, for a person to look at."""
        self._write(f"set-aside/{name}", data)

    def manifest(self, name: str) -> Manifest | None:
        """Read a manifest; None if it is damaged."""
        return self._manifests.get(name) or decode_manifest(name, self.files.read(f"manifests/{name}"))

    def _write(self, name: str, data: bytes | pa.Buffer) -> None:
        if not self._has_format:
            self.files.publish(_FORMAT_FILE, msgspec.json.encode(Versioned(FORMAT_VERSION)))
            self._has_format = True
        self.files.publish(name, data)

    def _list(self, folder: str) -> list[str]:
        return [name for name in self.files.names(folder) if _is_manifest(name)]

    def _load_listed(self) -> Snapshot:
        self._published, listed_at = None, self.clock()
        try:
            latest = self.files.read(_LATEST_FILE).decode("latin-1")
        except FileNotFoundError:
            latest = ""
        snapshot = self._load(self._list("manifests"), latest if _is_manifest(latest) else None)
        self._listed_at = listed_at
        return snapshot

    def _load(self, names: Sequence[str], latest: str | None) -> Snapshot:
        read: dict[str, Manifest | None] = {}
        replaced: set[str] = set()
        for name in sorted(names, reverse=True):  # newest first, so that the replaced ones are seldom read
            if name not in replaced:
                manifest = read[name] = self.manifest(name)
                replaced.update(manifest.replaces if manifest else ())
        in_force = tuple(sorted(read.keys() - replaced))
        stale = tuple(sorted(replaced.intersection(names)))
        damaged = tuple(name for name in in_force if read[name] is None)
        sound = {name: manifest for name in in_force if (manifest := read[name])}
        named = {*filter(None, [latest]), *(name for manifest in sound.values() for name in manifest.follows)}
        missing, last = tuple(sorted(named - read.keys() - replaced)), self._latest
        if (in_force, stale, damaged, missing) == (last.manifests, last.replaced, last.damaged, last.missing):
            return last
        if self._manifests.keys() <= sound.keys():
            ledgers = [last.ledger, *(sound[name].ledger for name in sound.keys() - self._manifests.keys())]
        else:
            ledgers = [manifest.ledger for manifest in sound.values()]
        self._manifests = sound
        ledger = merge_ledgers(ledgers)
        retired = {retirement.name for retirement in ledger.retirements}
        blocks = {block.path: block for manifest in sound.values() for block in manifest.blocks}
        in_order = tuple(sorted((blocks[path] for path in blocks.keys() - retired), key=attrgetter("first", "name")))
        return Snapshot(in_force, stale, damaged, in_order, ledger, missing, frozenset(replaced))


def _is_manifest(name: str) -> bool:
    return name.endswith(".json") and written_at(name) is not None
