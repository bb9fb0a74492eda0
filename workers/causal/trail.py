"""The trail: each node's latest writes, kept so that they can be undone.

The loop's tables hold the state in the order of the stamps. Any other possible state is that one with the last few
*steps* of some nodes undone, where a step is all that a node writes at one stamp. Each write has an entry, which holds
what it overwrote. Swapping an entry with the tables undoes the write, and swapping it again makes it anew.

Entries are rows of one array, and are known by their offsets. A node's *position* in a state is the first entry that
the state leaves out, or the node's *head* if it leaves out none. A head is a row that follows the node's last entry.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from retroscope.blockstore.writes import EARLIEST, FOREVER
from retroscope.workers.causal.window import check_size, edge_of, room_for
from retroscope.workers.jit import Bundle
from retroscope.workers.scan.batch import MISSING, Array, grown

# EARLIER is the stamp of the node's entry before this one, which may have been dropped. MATTERS tells whether the write
# changed what the condition reads. The features are those of the node before the write, and after them comes its clock.
TIME, EARLIER, PREVIOUS, NEXT, GROUP, RANK, PAIR, VARIABLE, CODE, WRITTEN, SEEN, MATTERS, FEATURES = range(13)
USED, APPLIED = range(2)  # how many words of the entries, and how many events of the batch

Swap = Callable[[int], object]


def new_trail(features: int, *, has_clocks: bool) -> Bundle:
    """`tops` and `latest` have each member's last entry and its stamp, and `last` has the latest of a group's."""
    trail = Bundle(
        entries=np.empty((0, FEATURES), np.int64), size=FEATURES, room=0, marks=np.zeros(2, np.int64), width=0
    )
    trail.features, trail.clock, trail.has_clocks = features, FEATURES + features, int(has_clocks)
    trail.tops, trail.latest = np.zeros((2, 0, 0), np.int64)
    trail.last, trail.positions = np.zeros((2, 0), np.int64)
    return trail


def fit(trail: Bundle, groups: int, width: int, skew_ns: int, opening: int | None) -> None:
    """Make room for these groups and members, and for another entry.

    The cut at `opening` searches each group's last window, however old, so until then those are kept too.
    """
    trail.tops, trail.latest = grown(trail.tops, (groups, width)), grown(trail.latest, (groups, width), MISSING)
    trail.last = grown(trail.last, (groups,), MISSING)
    if width == trail.width and trail.marks[USED] < trail.room:
        return
    old, old_size, size = entries_of(trail), trail.size, trail.clock + width * trail.has_clocks
    now = int(old[:, TIME].max(initial=EARLIEST))
    is_kept = old[:, TIME] > edge_of(now, skew_ns)
    check_size(int(is_kept.sum()) * size, "writes")
    if opening is not None and now <= opening:
        is_kept |= trail.last[old[:, GROUP]] - old[:, TIME] < skew_ns
    first, end = 1 + width, 1 + width + int(is_kept.sum())
    entries = np.empty((room_for(end, size), size), np.int64)
    entries[:end] = EARLIEST  # the clock of a write that has left the window holds nothing back
    entries[1:first, TIME], entries[1:first, RANK] = FOREVER, np.arange(width)
    moved = np.zeros(1 + trail.width + len(old), np.int64)
    moved[1 + trail.width :][is_kept] = offsets = np.arange(first, end) * size
    kept, cells = entries[first:end], (old[:, GROUP], old[:, RANK])
    kept[:, :old_size] = old if is_kept.all() else old[is_kept]
    kept[:, PREVIOUS], kept[:, NEXT] = moved[kept[:, PREVIOUS] // old_size], (1 + kept[:, RANK]) * size
    entries[kept[:, PREVIOUS] // size, NEXT] = offsets
    trail.tops[cells] = moved[trail.tops[cells] // old_size]
    trail.entries, trail.size, trail.room, trail.width = entries, size, entries.size, width
    trail.positions, trail.marks[USED] = np.arange(1, first) * size, end * size


def entries_of(trail: Bundle) -> Array:
    entries: Array = trail.entries[1 + trail.width : trail.marks[USED] // trail.size]
    return entries


def forget(trail: Bundle, groups: Array) -> None:
    trail.tops[groups], trail.latest[groups], trail.last[groups] = 0, MISSING, MISSING


# The rest is in the subset that `workers.jit` compiles.


def append(trail: Bundle, group: int, rank: int, stamp: int) -> int:
    """Return a new entry at the end of a member's chain."""
    entry, cell = trail.marks[USED], group * trail.width + rank
    earlier, previous = trail.latest[cell], trail.tops[cell]
    trail.entries[entry + TIME], trail.entries[entry + EARLIER] = max(stamp, earlier), earlier
    trail.entries[entry + GROUP], trail.entries[entry + RANK] = group, rank
    trail.entries[entry + PREVIOUS], trail.entries[entry + NEXT] = previous, head_of(trail, rank)
    trail.entries[previous + NEXT], trail.tops[cell], trail.latest[cell] = entry, entry, max(stamp, earlier)
    trail.last[group], trail.marks[USED] = max(stamp, trail.last[group]), entry + trail.size
    return int(entry)


def head_of(trail: Bundle, rank: int) -> int:
    return int((1 + rank) * trail.size)


def link_head(trail: Bundle, group: int, rank: int) -> int:
    """All groups share the heads, so one must be given to a group before that moves."""
    head, cell = head_of(trail, rank), group * trail.width + rank
    trail.entries[head + PREVIOUS], trail.entries[head + EARLIER] = trail.tops[cell], trail.latest[cell]
    return head


def move(trail: Bundle, rank: int, position: int, swap: Swap) -> None:
    at = trail.positions[rank]
    while at != position:
        if trail.entries[at + TIME] >= trail.entries[position + TIME]:
            at = trail.entries[at + PREVIOUS]
            entry = at
        else:
            entry, at = at, trail.entries[at + NEXT]
        swap(entry)
    trail.positions[rank] = position


def rewind(trail: Bundle, group: int, count: int, stamps: Array, base: int, swap: Swap) -> None:
    """Undo what each member wrote after its stamp."""
    for rank in range(count):
        position = link_head(trail, group, rank)
        while trail.entries[position + EARLIER] > stamps[base + rank]:
            position = trail.entries[position + PREVIOUS]
        move(trail, rank, position, swap)


def restore(trail: Bundle, count: int, swap: Swap) -> None:
    for rank in range(count):
        move(trail, rank, head_of(trail, rank), swap)
