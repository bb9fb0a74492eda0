"""The values of a POSSIBLY witness, in which each node stands at a time of its own."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

import numpy as np
import pyarrow as pa

from retroscope.blockstore.values import labels_of
from retroscope.blockstore.writes import EARLIEST, Series, concat_writes, times_of, with_labels
from retroscope.workers.timeline.view import View


def standing_in_witness(view: View, series: Series, times: Mapping[str, int], left_out: int) -> pa.Table | None:
    """Return the writes that stand in a witness, in order of time.

    `times` has the stamp of each node's last write in it, and `left_out` that of the first write that it lacks.
    """

    @cache
    def state_at(time: int) -> pa.Table | None:
        state = view.standing(series, time + 1)
        return None if state is None else view.of_key(series, view.of_nodes(state))

    # A state is costly to read. Most nodes have their values in the one at the cut, or the one before `left_out`.
    if not times or (latest := state_at(max(times.values()))) is None:
        return None
    last_writes = dict(zip(labels_of(latest, "node"), times_of(latest).tolist(), strict=True))
    parts = []
    for node, time in times.items():
        state = latest if last_writes.get(node, EARLIEST) <= time else state_at(max(time, left_out - 1))
        if state is not None and len(own := with_labels(state, "node", [node])):
            parts.append(view.alive_at(own, time))
    if not (parts := [part for part in parts if len(part)]):
        return None
    found = concat_writes(parts)
    return found.take(np.argsort(times_of(found), kind="stable"))
