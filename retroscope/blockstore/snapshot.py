"""A view of a store that stays the same while others write to it."""

from __future__ import annotations

import itertools
import zlib
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from retroscope.blockstore.block import Block, Chunk, Part
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.writes import Series


class Located(NamedTuple):
    block: Block
    part: Part
    chunk: Chunk


class History:
    """All that is stored of one variable."""

    def __init__(self, parts: list[tuple[Block, Part]]) -> None:
        located = (Located(block, part, chunk) for block, part in parts for chunk in part.chunks)
        self.chunks = sorted(located, key=lambda at: (at.chunk.first, at.block.name, at.chunk.row_group))
        self.first = self.chunks[0].chunk.first
        self.last = max(part.chunks[-1].last for _, part in parts)
        self.rows = sum(at.chunk.rows for at in self.chunks)
        self.columns = frozenset(name for _, part in parts for name in part.columns)
        self.nodes = frozenset(node for _, part in parts for node in part.nodes)
        self.keys = max(part.keys for _, part in parts)
        self.is_all_keyed = all(part.all_keyed for _, part in parts)
        ttls = [part.longest_ttl_ns for _, part in parts]
        self.longest_ttl_ns = None if None in ttls else max(ttl or 0 for ttl in ttls)
        self.magnitude_bits = max(part.magnitude_bits for _, part in parts)

    def standing_writes(self, *, is_lean: bool) -> int:
        """Estimate how many with keys a start state holds."""
        return max((at.part.keys - is_lean * at.part.ended_keys) * len(at.part.nodes) for at in self.chunks)

    def _count_before(self, time: int) -> int:
        return bisect_left(self.chunks, time, key=lambda at: at.chunk.first)

    def between(self, start: int, end: int) -> list[Located]:
        return [at for at in self.chunks[: self._count_before(end + 1)] if at.chunk.last >= start]

    def digest_before(self, time: int) -> str:
        """Name the chunks that begin before a time, so that a late event there gives another name."""
        return f"{self._digests[self._count_before(time)]:016x}"

    @cached_property
    def _digests(self) -> list[int]:
        marks = (zlib.crc32(at.block.name.encode()) << 32 | at.chunk.extent.crc32 for at in self.chunks)
        return list(itertools.accumulate(marks, lambda digest, mark: (digest * 1_000_003 + mark) % 2**64, initial=0))


@dataclass(frozen=True)
class Snapshot:
    manifests: tuple[str, ...]  # those in force; `Store.snapshot` rebuilds the same view from them
    replaced: tuple[str, ...]  # those that are no longer in force, and not yet deleted
    damaged: tuple[str, ...]  # those in force that cannot be read
    blocks: tuple[Block, ...]
    ledger: Ledger
    missing: tuple[str, ...] = ()  # those that are known to have been written, and are neither there nor replaced
    absorbed: frozenset[str] = frozenset()  # those that are named as replaced, whether or not they are still there

    @cached_property
    def histories(self) -> dict[Series, History]:
        parts = defaultdict(list)
        for block in self.blocks:
            for part in block.parts:
                parts[part.series].append((block, part))
        return {series: History(found) for series, found in parts.items()}
