"""Start states: the writes that stand at some time, one for each node and key.

A state is saved under a digest of the chunks before it. A late event changes the digest, so nothing has to be
invalidated, and a saved state can be deleted at any time. The same goes for what look-backs have carried to a border.
"""

from __future__ import annotations

import hashlib
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import pyarrow as pa

from retroscope.blockstore.block import trimmed
from retroscope.blockstore.expiry import Births, Expirer
from retroscope.blockstore.reader import Reader
from retroscope.blockstore.snapshot import Snapshot
from retroscope.blockstore.store import Store
from retroscope.blockstore.values import Standing, changes_of, labels_of, storable, values_of
from retroscope.blockstore.writes import (
    EARLIEST,
    Series,
    column_of,
    concat_writes,
    has_value,
    last_places,
    make_writes,
    slots_of,
    times_of,
    value_columns,
    without_unused_labels,
)

Slot = tuple[str, str | None]  # a node and a key

_SMALL_STATE_ROWS = 1 << 20


def state_before(
    reader: Reader,
    series: Series,
    time: int,
    borders: Sequence[int] = (),
    pause: Callable[[], object] = bool,
    births: Births | None = None,
    *,
    is_lean: bool = False,
) -> pa.Table | None:
    """Return the writes that stand just before `time`, in order of time; None if there are none.

    One that has expired stands as its unset. A reader that sees runs gets the last write of each run. A *lean* state
    has an unset only where that is its node's last write, so its size follows the live keys.

    The states at the shard `borders` on the way are shared with later calls, in any process. `pause` is called at each,
    and may raise to end the work. With `births`, a node's sets begin from nothing at each of these times.
    """
    history = reader.snapshot.histories.get(series)
    if history is None or time <= history.first:
        return None
    births = births if births and "change" in history.columns else {}

    folding = _Folding(reader, series, births, is_lean and history.keys > 0)
    suffix = f"_{reader.view}" * (reader.view != "values") + "_lean" * folding.is_lean

    def path_at(border: int) -> str:
        return _path(reader.snapshot, series, border, births) + suffix

    passed = [border for border in borders if history.first < border <= time]
    state, since = None, EARLIEST
    for border in reversed(passed):
        if (state := load_table(reader.store, path_at(border))) is not None:
            since = border
            break
    for border in passed:
        # A large state is saved seldom, or states that keep growing would take room in the square of their size.
        due_rows = 0 if state is None else len(state) - _SMALL_STATE_ROWS
        if border > since and sum(at.chunk.rows for at in history.between(since, border - 1)) >= due_rows:
            pause()
            state, since = folding.advance(state, since, border), border
            if state is not None and not reader.damage:
                save_table(reader.store, path_at(border), state)
    state = folding.advance(state, since, time) if since < time else state
    return None if state is None else _expired(state, time - 1)


def whole_writes(reader: Reader, series: Series, time: int, borders: Sequence[int] = ()) -> dict[Slot, int]:
    """Return when each value that stands at a time was last written whole. A set that only had changes has EARLIEST."""
    # A start state does not tell a set's last whole write from the changes since.
    if "change" in reader.snapshot.histories[series].columns:
        tables = (found[series] for found in reader.scan([series], EARLIEST, time))
    else:
        tables = (each for each in [state_before(reader, series, time + 1, borders)] if each is not None)
    found: dict[Slot, int] = {}
    for table in tables:
        times = times_of(table)
        if "ttl" in table.column_names:  # an expiry is no write of the node's
            times = times - table["ttl"].fill_null(0).to_numpy() * ~has_value(table)
        slots = zip(labels_of(table, "node"), labels_of(table, "key"), strict=True)
        for slot, written, change in zip(slots, times.tolist(), changes_of(table), strict=True):
            found[slot] = written if change is None else found.get(slot, EARLIEST)
    return found


def delete_stale_states(store: Store, snapshot: Snapshot) -> None:
    by_mark = {_digest(series): series for series in snapshot.histories}
    for name in store.files.names("states"):
        mark, _, rest = name.partition("_")
        time = int(rest.partition("_")[0]) if mark in by_mark else None
        if time is None or not f"states/{name}".startswith(_path(snapshot, by_mark[mark], time, {})):
            store.files.delete(f"states/{name}")
    for name in store.files.names("carried"):
        parts = name.split("_")
        if len(parts) != 3 or f"carried/{name}" != carried_path(snapshot, parts[0], int(parts[1])):
            store.files.delete(f"carried/{name}")


def carried_path(snapshot: Snapshot, mark: str, time: int) -> str:
    """`mark` stands for the look-backs, and for all that they depend on besides the blocks."""
    return f"carried/{mark}_{time}_{_digest([block.name for block in snapshot.blocks if block.first < time])}"


class _Folding(NamedTuple):
    reader: Reader
    series: Series
    births: Births
    is_lean: bool

    def advance(self, state: pa.Table | None, start: int, before: int) -> pa.Table | None:
        chunks = self.reader.snapshot.histories[self.series].between(start, before - 1)
        hiding = {"key", "change"} if self.reader.view == "values" else {"key", "change", "run"}
        if len(chunks) > 2 and not any(hiding.intersection(at.part.columns) for at in chunks):
            # Most often every node writes again in the last chunks, and then the others need not be read.
            recent = self._replay(None, max(start, chunks[-2].chunk.first), before)
            nodes = {node for at in chunks for node in at.part.nodes}
            if recent is not None and nodes.issubset(labels_of(recent, "node")):
                return self._fold(state, [recent], before - 1)
        return self._replay(state, start, before)

    def _replay(self, state: pa.Table | None, start: int, before: int) -> pa.Table | None:
        waiting, rows = list[pa.Table](), 0
        for tables in self.reader.scan([self.series], start, before - 1):
            writes = tables[self.series]
            # First alone, so that little is left to copy.
            waiting.append(writes if "change" in writes.column_names else last_of_each(writes))
            # A fold copies the state, so a large one waits for as many writes.
            if (rows := rows + len(writes)) >= (0 if state is None else len(state)):
                state, waiting, rows = self._fold(state, waiting, int(times_of(writes)[-1])), [], 0
        return self._fold(state, waiting, before - 1) if waiting or state is not None else None

    def _fold(self, state: pa.Table | None, later: list[pa.Table], until: int) -> pa.Table:
        writes = concat_writes(later if state is None else [state, *later])
        state = _fold_changes(writes, self.births) if "change" in writes.column_names else last_of_each(writes)
        if not self.is_lean:
            return state
        is_kept = has_value(state := _expired(state, until))
        is_kept[last_places(slots_of(state, ["node"]))] = True
        return trimmed(state.filter(is_kept))


def _expired(state: pa.Table, until: int) -> pa.Table:
    return last_of_each(Expirer().apply(state, until)) if "ttl" in state.column_names else state


def last_of_each(writes: pa.Table, names: Sequence[str] = ("node", "key", "run")) -> pa.Table:
    state = writes.take(last_places(slots_of(writes, names)))
    if "text" in state.column_names:  # or the state would carry every text that was ever written
        at = state.column_names.index("text")
        state = state.set_column(at, "text", without_unused_labels(column_of(state, "text")))
    return state


def _fold_changes(writes: pa.Table, births: Births) -> pa.Table:
    if "ttl" in writes.column_names:
        writes = Expirer().apply(writes, int(times_of(writes)[-1]))
    standing, written = Standing(), dict[tuple[str, str | None], int]()
    slots = zip(labels_of(writes, "node"), labels_of(writes, "key"), strict=True)
    rows = zip(slots, times_of(writes).tolist(), changes_of(writes), values_of(writes), strict=True)
    for slot, time, change, value in rows:
        if (born := births.get(slot[0])) and bisect_right(born, written.get(slot, time)) < bisect_right(born, time):
            standing.apply(slot, None, None)
        standing.apply(slot, change, value)
        written[slot] = time
    latest = sorted(written, key=written.__getitem__)
    nodes, keys = zip(*latest, strict=True)
    values = value_columns([storable(standing[slot]) for slot in latest])
    if "ttl" in writes.column_names:
        slots = zip(labels_of(writes, "node"), labels_of(writes, "key"), strict=True)
        ttls = dict(zip(slots, writes["ttl"].to_pylist(), strict=True))
        values["ttl"] = [ttls[slot] for slot in latest]
    return make_writes(time=[written[slot] for slot in latest], node=nodes, key=keys, **values)


def _digest(content: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(content, order="sorted"), digest_size=12).hexdigest()


def _path(snapshot: Snapshot, series: Series, time: int, births: Births) -> str:
    earlier = {node: some for node, times in births.items() if (some := times[: bisect_right(times, time - 1)])}
    path = f"states/{_digest(series)}_{time}_{snapshot.histories[series].digest_before(time)}"
    return f"{path}_{_digest(earlier)}" if earlier else path


def save_table(store: Store, path: str, state: pa.Table) -> bool:
    """Tell whether it was saved. A store that is read-only or full still answers, only more slowly."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, state.schema, options=options) as writer:
        writer.write_table(state)
    data = sink.getvalue().to_pybytes()
    try:
        store.files.publish(path, zlib.crc32(data).to_bytes(4, "little") + data)
    except OSError:
        return False
    return True


def load_table(store: Store, path: str) -> pa.Table | None:
    def decode() -> pa.Table:
        data = memoryview(store.files.read(path))
        if data[:4] != zlib.crc32(data[4:]).to_bytes(4, "little") or len(data) == 4:
            raise OSError("its checksum does not match")
        return pa.ipc.open_stream(bytes(data[4:]), options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()

    try:
        return store.tables.get(path, decode, pa.Table.get_total_buffer_size)
    except OSError:
        return None
