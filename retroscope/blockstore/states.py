"""Start states: the writes that stand at some time, one for each node and key, unsets included.

A state is saved under a digest of the chunks before it. A late event changes the digest, so nothing has to be
invalidated, and a saved state can be deleted at any time. The same goes for what look-backs have carried to a border.
"""

from __future__ import annotations

import hashlib
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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
    make_writes,
    slots_of,
    times_of,
    value_columns,
    without_unused_labels,
)

Slot = tuple[str, str | None]  # a node and a key


def state_before(
    reader: Reader,
    series: Series,
    time: int,
    borders: Sequence[int] = (),
    pause: Callable[[], object] = bool,
    births: Births | None = None,
) -> pa.Table | None:
    """Return the writes that stand just before `time`, in order of time; None if there are none.

    One that has expired stands as its unset. A reader that sees runs gets the last write of each run.

    The states at the shard `borders` on the way are shared with later calls, in any process. `pause` is called at each,
    and may raise to end the work. With `births`, a node's sets begin from nothing at each of these times.
    """
    history = reader.snapshot.histories.get(series)
    if history is None or time <= history.first:
        return None
    births = births if births and "change" in history.columns else {}

    def path_at(border: int) -> str:
        return _path(reader.snapshot, series, border, births) + f"_{reader.view}" * (reader.view != "values")

    passed = [border for border in borders if history.first < border <= time]
    state, since = None, EARLIEST
    for border in reversed(passed):
        if (state := load_table(reader.store, path_at(border))) is not None:
            since = border
            break
    for border in passed:
        if border > since:
            pause()
            state, since = _advance(reader, series, state, since, border, births), border
            if state is not None and not reader.damage:
                save_table(reader.store, path_at(border), state)
    state = _advance(reader, series, state, since, time, births) if since < time else state
    if state is None or "ttl" not in state.column_names:
        return state
    return last_of_each(Expirer().apply(state, time - 1))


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


def _advance(
    reader: Reader, series: Series, state: pa.Table | None, start: int, before: int, births: Births
) -> pa.Table | None:
    chunks = reader.snapshot.histories[series].between(start, before - 1)
    hiding = {"key", "change"} if reader.view == "values" else {"key", "change", "run"}
    if len(chunks) > 2 and not any(hiding.intersection(at.part.columns) for at in chunks):
        # Most often every node writes again in the last chunks, and then the others need not be read.
        recent = _replay(reader, series, None, max(start, chunks[-2].chunk.first), before, births)
        if recent is not None and set(labels_of(recent, "node")).issuperset(n for at in chunks for n in at.part.nodes):
            return last_of_each(recent if state is None else concat_writes([state, recent]))
    return _replay(reader, series, state, start, before, births)


def _replay(
    reader: Reader, series: Series, state: pa.Table | None, start: int, before: int, births: Births
) -> pa.Table | None:
    for tables in reader.scan([series], start, before - 1):
        writes = tables[series]
        if not (has_changes := "change" in writes.column_names):
            writes = last_of_each(writes)  # first alone, so that little is left to copy
        writes = writes if state is None else concat_writes([state, writes])
        state = _fold_changes(writes, births) if has_changes else last_of_each(writes)
    return state


def last_places(slots: NDArray[Any]) -> NDArray[np.int64]:
    """Return, in ascending order, where each distinct number stands last."""
    slots = slots.astype(np.int64, copy=False)
    count = int(slots.max(initial=0)) + 1
    if count > 4 * len(slots):
        distinct, slots = np.unique(slots, return_inverse=True)
        count = len(distinct)
    last = np.full(count, -1)
    np.maximum.at(last, slots, np.arange(len(slots)))
    return np.sort(last[last >= 0])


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
