"""One variable across a fleet: how far each node is from what the others have at the same time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from retroscope.workers.scan.batch import Array
from retroscope.workers.timeline.tracks import VariableTrack

LEAST_NODES = 25
MOST_ROWS = 48
LEVELS = 9


class Row(Struct, frozen=True):
    """Some neighbours by name. Each bucket has the level of the one that is furthest out, so none is averaged away."""

    first: str
    last: str
    furthest: str
    levels: list[int]  # from -LEVELS, furthest below the median, to LEVELS


class HeatMap(Struct, frozen=True):
    rows: list[Row]
    reach: float | None  # the distance from the median that the top level stands for; None for labels
    outlier: str | None


def heat_map(track: VariableTrack, nodes: Sequence[str]) -> HeatMap | None:
    """A number is compared with the median of the nodes, and a label with the most common one."""
    if len(nodes) < LEAST_NODES or track.kind == "writes":
        return None
    low, high = map(_from_median if track.kind == "numbers" else _from_mode, track.extremes())
    distances = np.where(abs(low) > abs(high), low, high)
    reach = float(abs(distances[np.isfinite(distances)]).max(initial=0))
    shares = (distances / (reach or 1)).clip(-1, 1)
    levels = np.rint(shares * LEVELS).astype(np.int64)
    # Of nodes that get equally far, the one that stays out longest is the outlier.
    ranks = np.argsort(np.lexsort((abs(shares).sum(axis=0), abs(shares).max(axis=0))))
    rows = []
    for lanes in np.array_split(np.arange(len(nodes)), min(len(nodes), MOST_ROWS)):
        own = levels[:, lanes]
        furthest = np.take_along_axis(own, abs(own).argmax(axis=1)[:, None], 1)[:, 0]
        rows.append(Row(nodes[lanes[0]], nodes[lanes[-1]], nodes[lanes[ranks[lanes].argmax()]], furthest.tolist()))
    outlier = nodes[int(ranks.argmax())] if shares.any() else None
    return HeatMap(rows, reach if track.kind == "numbers" else None, outlier)


def _from_median(values: Array) -> Array:
    """Of two middle values the upper is taken. NaN, for no value, sorts last and is at no distance."""
    middle = np.count_nonzero(~np.isnan(values), axis=1) // 2
    with np.errstate(invalid="ignore", over="ignore"):
        distances = values - np.take_along_axis(np.sort(values), middle[:, None], 1)
    return np.where(np.isnan(distances), 0, distances)


def _from_mode(codes: Array) -> Array:
    distances = np.zeros(codes.shape)
    for bucket, row in enumerate(codes):
        distinct, counts = np.unique(row[has_value := ~np.isnan(row)], return_counts=True)
        if len(distinct):
            distances[bucket] = has_value & (row != distinct[counts.argmax()])
    return distances
