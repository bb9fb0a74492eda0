"""The times at which rows enter the store, so that no write hides another of the same time.

The rows of one node at one time are one step, up to a row that writes a variable and key again: that row begins the
next step. A step keeps its time unless the node's step before it was moved there or beyond. It then joins that step,
or goes 1 ns after it if the two write the same variable and key. So steps stay whole and in order.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from retroscope.ingest.formats.rows import Indices

Times = NDArray[np.int64]
_CHUNK_ROWS = 1 << 16


def step_times(times: Times, nodes: Indices, keys: Indices | None, writers: Callable[[], Iterable[Indices]]) -> Times:
    """Return each row's time after the rule. Of rows that tie, the one given first is the earlier.

    `nodes` and `keys` are codes. `writers()` yields, for each variable, the rows that write it.
    """
    if (times[1:] > times[:-1]).all():
        return times
    order = _by_node_and_time(times, nodes)
    # No row moves further than there are rows, so a longer gap is as good as a change of node.
    far = len(times)
    gaps = np.minimum(np.diff(times[order], prepend=0), far)
    gaps[np.diff(nodes[order], prepend=-1) != 0] = far
    if gaps.all():
        return times
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    keys = np.zeros(len(times), np.int8) if keys is None else keys[order]
    clashes = _clashes(gaps, keys, (position[rows] for rows in writers()))
    if not clashes.any():
        return times
    crowded = _within_reach(gaps, clashes)
    rows = order[crowded]
    masks = _variable_masks(crowded, (position[rows] for rows in writers()))
    placed = times.copy()
    placed[rows] = np.fromiter(_place(_each(nodes[rows], times[rows], keys[crowded], masks)), np.int64, len(rows))
    return placed


def _by_node_and_time(times: Times, nodes: Indices) -> Indices:
    order = np.argsort(times, kind="stable")
    # NumPy sorts integers of 16 bits or fewer by radix.
    narrow = nodes.astype(np.min_scalar_type(int(nodes.max())))
    return order[np.argsort(narrow[order], kind="stable")]


def _clashes(gaps: Times, keys: Indices, writers: Iterable[Indices]) -> NDArray[np.bool_]:
    """Mark a row of each node and time at which a variable and key is written twice."""
    moments = np.cumsum(gaps != 0)
    key_count = int(keys.max()) + 1
    clashing = np.zeros(len(gaps) + 1, np.bool_)
    for rows in writers:
        slots = np.sort(moments[rows] * key_count + keys[rows])
        clashing[slots[1:][slots[1:] == slots[:-1]] // key_count] = True
    return clashing.take(moments)


def _within_reach(gaps: Times, clashes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the rows of each chain that has a clash. A chain ends where even moving every row would free the next."""
    slack = np.cumsum(gaps - 1)
    chains = np.cumsum(np.r_[True, slack[1:] >= np.maximum.accumulate(slack)[:-1]])
    crowded = np.zeros(len(gaps) + 1, np.bool_)
    crowded[chains[clashes]] = True
    return crowded.take(chains)


def _variable_masks(chosen: NDArray[np.bool_], writers: Iterable[Indices]) -> NDArray[np.object_]:
    """Give each chosen row an integer with one bit for each variable that it writes."""
    renumbered = np.cumsum(chosen) - 1
    masks = np.zeros(renumbered[-1] + 1, np.object_)
    for bit, rows in enumerate(writers):
        masks[renumbered[rows[chosen[rows]]]] |= np.array(1 << bit, np.object_)
    return masks


def _each(*columns: NDArray[np.generic]) -> Iterator[tuple[int, ...]]:
    """Yield rows of Python integers without holding them all."""
    return itertools.chain.from_iterable(
        zip(*(column[start : start + _CHUNK_ROWS].tolist() for column in columns), strict=True)
        for start in range(0, len(columns[0]), _CHUNK_ROWS)
    )


def _place(rows: Iterable[tuple[int, ...]]) -> Iterator[int]:
    last_node, last_time = -1, 0
    taken: dict[int, int] = {}  # by key, the variables written at `last_time`
    for node, time, size, written in _steps(rows):
        if node != last_node or time > last_time:
            last_node, last_time, taken = node, time, written
        elif any(taken.get(key, 0) & mask for key, mask in written.items()):
            last_time, taken = last_time + 1, written
        else:
            taken.update({key: taken.get(key, 0) | mask for key, mask in written.items()})
        yield from itertools.repeat(last_time, size)


def _steps(rows: Iterable[tuple[int, ...]]) -> Iterator[tuple[int, int, int, dict[int, int]]]:
    """Group rows into steps: node, time, number of rows, and by key the variables written."""
    step_node, step_time, size = -1, 0, 0
    written: dict[int, int] = {}
    for node, time, key, mask in rows:
        if node != step_node or time != step_time or written.get(key, 0) & mask:
            if size:
                yield step_node, step_time, size, written
            step_node, step_time, size, written = node, time, 0, {}
        written[key] = written.get(key, 0) | mask
        size += 1
    yield step_node, step_time, size, written
