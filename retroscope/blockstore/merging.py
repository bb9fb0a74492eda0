"""Choosing the blocks that a compaction merges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from retroscope.blockstore.block import Block
from retroscope.blockstore.cutting import fullness
from retroscope.blockstore.writes import EARLIEST

_LARGE = 0.5  # of a block
_GROWTH = 4  # a merge makes a block at least this many times as full as any that went into it, or a full one


class Budget(NamedTuple):
    """What one compaction may rewrite."""

    blocks: float  # as if they were full
    parts: int  # each variable of each block costs something, however little it holds


class _Slab(NamedTuple):
    """The blocks that were written together, with other variables of one stretch of time."""

    blocks: list[Block]
    first: int
    last: int
    fullness: float
    parts: int


def all_merges(blocks: Sequence[Block], block_rows: int) -> Iterator[list[Block]]:
    """Leave alone only the large blocks that overlap no other. `blocks` are in order of their first times."""
    slabs, group, reach = _slabs(blocks, block_rows), list[_Slab](), EARLIEST
    for at, slab in enumerate(slabs):
        overlaps = slab.first <= reach or (at + 1 < len(slabs) and slabs[at + 1].first <= slab.last)
        reach = max(reach, slab.last)
        if overlaps or slab.fullness < _LARGE:
            group.append(slab)
        else:
            yield from _merge_of(group)
            group = []
    yield from _merge_of(group)


def tiered_merges(blocks: Sequence[Block], block_rows: int, budget: Budget) -> Iterator[list[Block]]:
    """Merge only small blocks of like size, so that a write is rewritten a logarithmic number of times.

    The newest come first, as they are the smallest, and so give the most files less for what they cost.
    """
    most = Budget(min(budget.blocks, 1), budget.parts)
    blocks_left, parts_left = budget
    for stretch in reversed(list(_small_stretches(_slabs(blocks, block_rows), most))):
        for group in reversed(list(_groups(stretch, most))):
            cost = _cost(group)
            if len(group) > 1 and cost.blocks <= blocks_left and cost.parts <= parts_left:
                blocks_left, parts_left = blocks_left - cost.blocks, parts_left - cost.parts
                yield from _merge_of(group)


def _slabs(blocks: Iterable[Block], block_rows: int) -> list[_Slab]:
    by_name = defaultdict[str, list[Block]](list)
    for block in blocks:
        by_name[block.slab].append(block)
    return [
        _Slab(
            each,
            each[0].first,
            max(block.last for block in each),
            sum(fullness(block.rows, block.text_bytes, block_rows) for block in each),
            sum(len(block.parts) for block in each),
        )
        for each in by_name.values()
    ]


def _small_stretches(slabs: list[_Slab], most: Budget) -> Iterator[list[_Slab]]:
    """A merge does not reach across a large block that lies apart, so that blocks keep to their own times."""
    stretch, reach = list[_Slab](), EARLIEST
    for at, slab in enumerate(slabs):
        if slab.fullness < _LARGE * most.blocks:
            stretch.append(slab)
        elif reach < slab.first and (at + 1 == len(slabs) or slab.last < slabs[at + 1].first):
            yield stretch
            stretch = []
        reach = max(reach, slab.last)
    yield stretch


def _groups(stretch: list[_Slab], most: Budget) -> Iterator[list[_Slab]]:
    """Cut it into groups that each fill a block, or else into tiers."""
    group, blocks, parts = list[_Slab](), 0.0, 0
    for slab in stretch:
        if (is_full := blocks + slab.fullness > most.blocks) or parts + slab.parts > most.parts:
            yield from [group] if is_full else _tiers(group, min(len(group), _GROWTH))
            group, blocks, parts = [], 0.0, 0
        group.append(slab)
        blocks, parts = blocks + slab.fullness, parts + slab.parts
    yield from _tiers(group, _GROWTH)


def _tiers(slabs: list[_Slab], growth: int) -> Iterator[list[_Slab]]:
    if len(slabs) < max(growth, 2):
        return
    largest = max(range(len(slabs)), key=lambda at: slabs[at].fullness)
    if _cost(slabs).blocks >= (growth - 0.01) * slabs[largest].fullness:  # with room for rounding
        yield slabs
    else:
        yield from _tiers(slabs[:largest], growth)
        yield from _tiers(slabs[largest + 1 :], growth)


def _cost(slabs: list[_Slab]) -> Budget:
    return Budget(sum(slab.fullness for slab in slabs), sum(slab.parts for slab in slabs))


def _merge_of(group: list[_Slab]) -> Iterator[list[Block]]:
    if len(group) > 1:
        yield [block for slab in group for block in slab.blocks]
