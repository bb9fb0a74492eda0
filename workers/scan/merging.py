"""The scan: the writes of all of a query's variables, and the starts and ends of runs, in order of time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from retroscope.blockstore.lives import Edge
from retroscope.blockstore.writes import EARLIEST, FOREVER, Series
from retroscope.rql.physical import Kind, Plan
from retroscope.workers.jit import Loop
from retroscope.workers.scan.batch import MISSING, NO_KEY, Array, Batch, capacity, constant, grown, ticks
from retroscope.workers.scan.broadcast import NONE_SPARED, Broadcaster, Sieve
from retroscope.workers.scan.changes import Changes
from retroscope.workers.scan.decoding import decode
from retroscope.workers.scan.labels import Labels
from retroscope.workers.scan.lives import Edges, Unsetter
from retroscope.workers.scan.members import Members
from retroscope.workers.scan.pairs import Pairs

_MERGED_ROWS = 1 << 17  # at a time, so that the copies stay in the processor's cache
_UNNUMBERED = -1


class Scan:
    def __init__(self, plan: Plan, keys: Labels, opening: int | None, begin: int) -> None:
        """The writes before `begin` are a start state. The state that stands at the time `opening` makes a cut."""
        self._plan = plan
        self.texts = Labels(plan.nodes)  # so that a node's number is also the code of its name
        self.keys = keys
        self.is_sparse = plan.is_sparse  # a sink must ask here, since the exact plan may differ from its own
        self._pairs = Pairs(plan, keys.texts) if any(each.by_pair for each in plan.inputs) else None
        self.members = self._pairs or Members(keys.texts)
        self._node_numbers = dict(self.texts.numbers_by_text)
        self._key_texts = np.array([MISSING])
        # The starts and ends of runs before `begin` make no cuts, so one cut there brings the look-backs up to date.
        settling = begin - 1 if plan.is_timed and begin > EARLIEST else None
        self._ticks = self._own_ticks = np.array(sorted({opening, settling} - {None}), np.int64)  # type: ignore[type-var]
        self._ticked = max(begin - 2, EARLIEST)
        self._first_write = EARLIEST if plan.has_begun else FOREVER
        self._unsetter = Unsetter(plan) if plan.query.live else None
        self._changes = Changes()
        self._broadcaster = Broadcaster(plan) if plan.query.per_key else None
        self.spared = NONE_SPARED  # of the latest batch
        # At least so many writes without a key follow those that it is given next. None if keys may finish meanwhile.
        self.unkeyed_later: int | None = 0
        self._until = EARLIEST - 1
        self.set_edges([])
        self.edges = self._all_edges  # those since the batch before, up to the end of the latest

    @property
    def groups(self) -> int:
        return len(self.keys) if self._plan.query.per_key else 1

    def groups_of(self, batch: Batch) -> Array:
        return batch.key if self._plan.query.per_key else constant(0, len(batch))

    def width(self, by_pair: bool) -> int:
        """Return how many members a group has room for."""
        return self.members.width if by_pair or self.is_sparse else len(self._plan.nodes)

    def set_edges(self, edges: Sequence[Edge]) -> None:
        """They must agree with any earlier ones about the time that has been scanned."""
        numbers = {node: self.texts.number(node) for node in dict.fromkeys(edge.node for edge in edges)}
        rows = [(time, numbers[node], state) for time, node, state in edges]
        self._all_edges = Edges(*np.array(rows, np.int64).reshape(-1, 3).T.copy())
        if self._plan.lives or self._plan.drops_retired:
            self._ticks = np.union1d(self._own_ticks, self._all_edges.times)
        if self._unsetter:
            self._unsetter.set_edges(self._all_edges)

    def key_texts(self, batch: Batch) -> Array:
        """Return, by key, the code of its text. Only the keys of this batch and earlier ones have one."""
        codes = self._key_texts = grown(self._key_texts, (capacity(len(self.keys)),), _UNNUMBERED)
        fresh = np.unique(batch.key[codes[batch.key] == _UNNUMBERED])
        codes[fresh] = self.texts.numbers(pa.array([self.keys.texts[key] for key in fresh.tolist()], pa.string()))
        return codes

    def groups_with_cuts(self, time: int) -> Array:
        """Return the groups that have begun, and are not finished."""
        if self._broadcaster:
            return self._broadcaster.unfinished(time)
        return np.arange(int(self._first_write <= time))

    def ended_keys(self, time: int) -> Array:
        """Return the keys that, as far as the scan knows, are now the same as keys that were never written."""
        if self._pairs:
            return self.keys.other_than([np.array([NO_KEY]), self._pairs.keys_with_values()])
        if self._broadcaster and self._broadcaster.frees_keys:
            return self.keys.other_than([np.array([NO_KEY]), self._broadcaster.unfinished(time)])
        return np.empty(0, np.int64)

    def forget(self, keys: Array) -> None:
        """Let new keys have the numbers of these ended ones."""
        self.keys.forget(keys)
        self._key_texts[keys[keys < len(self._key_texts)]] = _UNNUMBERED
        if self.is_sparse:
            self.members.forget(keys)

    def codes(self) -> list[Array]:
        """Return the arrays that may hold the number of a text."""
        standing = self._broadcaster.codes() if self._broadcaster else []
        return [np.arange(len(self._plan.nodes)), self._all_edges.nodes, self._key_texts, *standing]

    def batches(
        self, tables: Mapping[Series, pa.Table], until: int, rows: int, sieve: Sieve | None = None
    ) -> Iterator[Batch]:
        """Take the next writes, which are all that there are up to `until`."""
        reads = ((each, tables.get(Series(each.variable.log, each.variable.name))) for each in self._plan.inputs)
        parts = [decode(table, read, self._node_numbers, self.texts, self.keys) for read, table in reads if table]
        self._first_write = min([self._first_write, *(int(part.time[0]) for part in parts if len(part))])
        first, last = np.searchsorted(self._ticks, (max(self._ticked, self._first_write - 1), until), "right")
        self._ticked = max(self._ticked, until)
        parts = [part for part in (*parts, ticks(self._ticks[first:last])) if len(part)]
        if self._broadcaster:
            unkeyed = sum(len(part) - int(np.count_nonzero(part.key)) for part in parts)
            self._broadcaster.budget.unkeyed_to_come = 0 if self.unkeyed_later is None else unkeyed + self.unkeyed_later
        for merged in self._with_unsets(_merged(parts, rows), until, rows):
            for batch in self._changes.resolve(merged):
                if self._broadcaster:
                    for each, spared in self._broadcaster.broadcast(batch, len(self.keys), rows, sieve):
                        self.spared = spared
                        yield self._placed(each)
                else:
                    yield from map(self._placed, self._pairs.ranked(batch) if self._pairs else [batch])

    def no_writes(self) -> Batch:
        return self._placed(replace(ticks(np.empty(0, np.int64)), rank=np.empty(0, np.int32)))

    def ranked(self, batch: Batch) -> Batch:
        """Give each event of a sparse plan its node's place in its key."""
        return replace(batch, rank=self.members.rank(batch, batch.key, self.groups)) if self.is_sparse else batch

    def _with_unsets(self, batches: Iterator[Batch], until: int, rows: int) -> Iterator[Batch]:
        if self._unsetter is None:
            yield from batches
            return
        for batch in batches:
            yield from self._unsetter.apply(batch, int(batch.time[-1]), len(self.keys)).slices(rows)
        yield from self._unsetter.apply(ticks(np.empty(0, np.int64)), until, len(self.keys)).slices(rows)

    def _placed(self, batch: Batch) -> Batch:
        since, self._until = self._until, int(batch.time[-1]) if len(batch) else self._until
        self.edges = self._all_edges.between(since, self._until)
        if batch.objects is not None:
            is_object = np.array([*(each.kind is Kind.OBJECT for each in self._plan.inputs), False])[batch.variable]
            batch = replace(
                batch, code=np.where(is_object & (batch.code != MISSING), np.arange(len(batch)), batch.code)
            )
        return self.ranked(batch)


def _merged(parts: list[Batch], rows: int) -> Iterator[Batch]:
    if len(parts) == 1:
        yield from parts[0].slices(rows)
        return
    while parts := [part for part in parts if len(part)]:
        share = max(min(rows, _MERGED_ROWS) // len(parts), 1)
        until = min((part.time[share - 1] for part in parts if len(part) > share), default=None)
        counts = [len(part) if until is None else int(np.searchsorted(part.time, until, "right")) for part in parts]
        yield _merge_all([part[:count] for part, count in zip(parts, counts, strict=True) if count])
        parts = [part[count:] for part, count in zip(parts, counts, strict=True)]


def _merge_all(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    left, right = _merge_all(parts[: len(parts) // 2]), _merge_all(parts[len(parts) // 2 :])
    rows = len(left) + len(right)
    columns, takes_right = [np.empty(rows, each.dtype) for each in _numbers(left)], np.empty(rows, np.int8)
    _merge(0, rows, len(left), *_numbers(left), len(right), *_numbers(right), *columns, takes_right)
    objects = None
    if left.objects is not None or right.objects is not None:
        objects = np.empty(rows, object)
        objects[takes_right == 0], objects[takes_right == 1] = left.objects, right.objects
    time, node, key, variable, code = columns
    return Batch(time, node, key, variable, code, objects)


def _numbers(batch: Batch) -> tuple[Array, ...]:
    return batch.time, batch.node, batch.key, batch.variable, batch.code


@Loop
def _merge(
    begin: int,
    end: int,
    lefts: int,
    left_time: Array,
    left_node: Array,
    left_key: Array,
    left_variable: Array,
    left_code: Array,
    rights: int,
    right_time: Array,
    right_node: Array,
    right_key: Array,
    right_variable: Array,
    right_code: Array,
    time: Array,
    node: Array,
    key: Array,
    variable: Array,
    code: Array,
    sides: Array,
) -> None:
    """Each turn waits for the comparison of the turn before, and the other columns are copied meanwhile."""
    a, b = 0, 0
    while a < lefts and b < rights:
        at, side = a + b, int(right_time[b] < left_time[a])
        time[at], sides[at] = _either(left_time[a], right_time[b], side), side
        node[at], key[at] = _either(left_node[a], right_node[b], side), _either(left_key[a], right_key[b], side)
        variable[at] = _either(left_variable[a], right_variable[b], side)
        code[at] = _either(left_code[a], right_code[b], side)
        a, b = a + 1 - side, b + side
    for at in range(a + b, lefts + b):
        time[at], node[at], key[at] = left_time[at - b], left_node[at - b], left_key[at - b]
        variable[at], code[at], sides[at] = left_variable[at - b], left_code[at - b], 0
    for at in range(lefts + b, end):
        time[at], node[at], key[at] = right_time[at - lefts], right_node[at - lefts], right_key[at - lefts]
        variable[at], code[at], sides[at] = right_variable[at - lefts], right_code[at - lefts], 1


def _either(first: int, second: int, side: int) -> int:
    return first ^ ((first ^ second) & -side)  # as arithmetic, since a branch would be a coin toss
