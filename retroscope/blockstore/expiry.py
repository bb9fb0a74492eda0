"""The unsets that follow from writes with a time to live. They are worked out as writes are read, and not stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from retroscope.blockstore.writes import (
    FOREVER,
    column_of,
    concat_writes,
    has_value,
    make_writes,
    slots_of,
    times_of,
    without_unused_labels,
)

Births = Mapping[str, Sequence[int]]  # for each node, when each of its lives began


class Expirer:
    """Follows the writes of one variable in order of time."""

    def __init__(self) -> None:
        self._standing: pa.Table | None = None  # the writes that have yet to expire
        self._next_due = FOREVER

    def apply(self, writes: pa.Table | None, until: int, births: Births | None = None) -> pa.Table | None:
        """Take the next writes, which are all that there are up to `until`, and return them with the expiries.

        With `births`, a write from an earlier life of its node has none, since the end of that life has unset it.
        """
        is_mortal = writes is not None and "ttl" in writes.column_names
        if not is_mortal and (self._standing is None or (writes is None and until < self._next_due)):
            return writes
        both = concat_writes([table for table in (self._standing, writes) if table is not None])
        times, ttls = times_of(both), both["ttl"].fill_null(0).to_numpy()
        mortal, overwritten = (ttls > 0) & has_value(both), _overwritten_at(both)
        due = times + np.minimum(ttls, FOREVER - 1 - np.maximum(times, 0))
        stands = mortal & (overwritten == FOREVER) & (due > until)
        self._standing = _trimmed(both.filter(stands)) if stands.any() else None
        self._next_due = int(due[stands].min(initial=FOREVER))
        expires = mortal & (due <= overwritten) & (due <= until)
        if births and expires.any():
            expires &= _in_one_life(both, due, births)
        if not expires.any():
            return writes
        unsets = both.select([name for name in ("time", "node", "key", "ttl", "run") if name in both.column_names])
        unsets = unsets.filter(expires).set_column(0, both.schema.field("time"), pa.array(due[expires]))
        merged = unsets if writes is None else concat_writes([unsets, writes])
        return merged.take(np.argsort(times_of(merged), kind="stable"))


def _overwritten_at(writes: pa.Table) -> NDArray[np.int64]:
    slots, found = slots_of(writes), np.full(len(writes), FOREVER)
    order = np.argsort(slots, kind="stable")
    is_followed = slots[order[1:]] == slots[order[:-1]]
    found[order[:-1][is_followed]] = times_of(writes)[order[1:][is_followed]]
    return found


def _in_one_life(writes: pa.Table, due: NDArray[np.int64], births: Births) -> NDArray[np.bool_]:
    nodes, times, found = column_of(writes, "node"), times_of(writes), np.ones(len(writes), np.bool_)
    for number, node in enumerate(nodes.dictionary.to_pylist()):
        if len(born := births.get(node, ())) > 1:
            own = nodes.indices.to_numpy() == number
            found[own] = np.searchsorted(born, times[own], "right") == np.searchsorted(born, due[own], "right")
    return found


def _trimmed(writes: pa.Table) -> pa.Table:
    """Keep only what an expiry needs, or the keys and texts of all earlier writes would stay in memory."""
    columns = {name: writes[name] for name in ("time", "node", "key", "ttl") if name in writes.column_names}
    if "key" in columns:
        columns["key"] = without_unused_labels(column_of(writes, "key"))
    return make_writes(**columns, bool=np.ones(len(writes), np.bool_))
