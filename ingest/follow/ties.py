"""Keeping new rows apart from stored ones of the same time, so that the later line stands and hides nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from retroscope.blockstore.reader import Reader
from retroscope.blockstore.writes import Series, times_of, with_labels
from retroscope.ingest.formats.batch import Times, with_columns

_REACH_NS = 10**6  # rows of one time stand 1 ns apart, so this is a million of them


def after_stored(
    writes: Mapping[Series, pa.Table], reader: Reader, log: str, nodes: Sequence[str]
) -> dict[Series, pa.Table]:
    """Move each stamp to the first that these nodes have not used in the log, and keep the stamps in order."""
    stamps = np.unique(np.concatenate([times_of(table) for table in writes.values()]))
    wanted = (series for series in reader.snapshot.histories if series.log == log)
    near = [np.zeros(0, np.int64)]
    for tables in reader.scan(wanted, int(stamps[0]), int(stamps[-1]) + _REACH_NS):
        for table in tables.values():
            times = times_of(with_labels(table, "node", nodes))
            near.append(np.unique(times[times - stamps[np.searchsorted(stamps, times, "right") - 1] <= _REACH_NS]))
    if not len(taken := np.unique(np.concatenate(near))):
        return dict(writes)
    free = _free_stamps(stamps, taken)
    return {
        series: with_columns(table, time=pa.array(free[np.searchsorted(stamps, times_of(table))], table["time"].type))
        for series, table in writes.items()
    }


def _free_stamps(stamps: Times, taken: Times) -> Times:
    """Both are ascending and distinct. The work is done on a time line from which the taken stamps are cut out."""
    index = np.arange(len(stamps))
    places = np.maximum.accumulate(stamps - np.searchsorted(taken, stamps) - index) + index
    free: Times = places + np.searchsorted(taken - np.arange(len(taken)), places, "right")
    return free
