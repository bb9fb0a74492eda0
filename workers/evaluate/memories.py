"""What a loop's look-backs remember, as a table that any other loop with the same look-backs can start from.

Each row is a word of a cell that is not blank, or an entry of its list. Keys, texts and single nodes go by name, since
each search numbers them in its own way.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retroscope.blockstore.values import FALSE, TRUE, Bool, Record
from retroscope.rql.physical import Kind, Step, in_order
from retroscope.workers.evaluate.alarms import OWNER_BITS
from retroscope.workers.evaluate.generate import Program
from retroscope.workers.evaluate.objects import Fault
from retroscope.workers.evaluate.temporal import Memory
from retroscope.workers.evaluate.windows import ARMED, FIRST, LAST, NEXT, PAYLOAD, START
from retroscope.workers.scan.batch import MISSING, NO_KEY, Array, Batch, grown
from retroscope.workers.scan.merging import Scan

_ENTRY = -1  # in place of a word
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("memory", "key", "node")),
        *((name, pa.int64()) for name in ("choice", "word", "start", "code")),
        ("text", pa.large_string()),  # in place of the code: a text, or an object as JSON
    ]
)


@functools.lru_cache(maxsize=1024)
def digest_of(step: Step) -> str:
    """Steps that give the same values in different ways, as WHEN's and an item's may, have the same one."""
    if step.op in ("running", "pairs"):
        return digest_of(step.args[0])
    parts = step.op, step.kind, step.detail, step.rejects, [digest_of(arg) for arg in step.args]
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


class Memories:
    def __init__(self, program: Program, scan: Scan, given: dict[str, Any]) -> None:
        """`given` has the loop's arguments by name."""
        self._scan, self._given, self._plan = scan, given, program.plan
        self._all = [
            (f"{digest_of(step)}.{at}", step, memory)
            for step, look_back in program.look_backs.all.items()
            for at, memory in enumerate(look_back.memories)
        ]

    def are_blank(self, groups: Array) -> Array:
        """PREV's value is passed over, since the next cut replaces it."""
        blank = np.ones(len(groups), np.bool_)
        for _, step, memory in self._all:
            held = self._given[memory.held][groups][:, 1::2] if step.op == "prev" else self._given[memory.held][groups]
            blank &= np.equal(held, np.array(memory.blank)).all(axis=1)
            if memory.line:
                blank &= (self._given[memory.line][groups][:, FIRST::3] == MISSING).all(axis=1)
        return blank

    def export(self) -> pa.Table:
        tables = [self._exported(*each) for each in {each[0]: each for each in self._all}.values()]
        return pa.concat_tables([_SCHEMA.empty_table(), *tables]).combine_chunks()

    def place(self, table: pa.Table) -> list[tuple[Step, Memory, pa.Table, Array, Array]]:
        """Number the keys and members, so that the loop's tables can be fitted. Return what `load` takes."""
        scan, placed = self._scan, []
        for name, step, memory in self._all:
            rows = table.filter(pc.field("memory") == name).combine_chunks()
            keys = rows["key"].combine_chunks().dictionary_encode()
            numbers = np.append(scan.keys.numbers(keys.dictionary), np.int32(NO_KEY))
            groups, choices = numbers[keys.indices.fill_null(-1).to_numpy()], rows["choice"].to_numpy()
            if step.detail.nodes == 1:
                choices = pc.index_in(rows["node"], pa.array(self._plan.nodes, pa.string())).to_numpy()
                if scan.is_sparse:
                    members = Batch(choices, choices, groups, choices, choices)
                    choices = scan.members.rank(members, groups, scan.groups)
            placed.append((step, memory, rows, groups.astype(np.int64), choices.astype(np.int64)))
        return placed

    def load(self, placed: list[tuple[Step, Memory, pa.Table, Array, Array]], time: int) -> None:
        """Fill a loop that has not yet run. Each list gets a timer at `time`, which sets its true one."""
        given, timers = self._given, [np.empty((0, 3), np.int64)]
        for step, memory, rows, groups, choices in placed:
            values, words = self._values(step, memory, rows), rows["word"].to_numpy()
            held, listed = words != _ENTRY, words == _ENTRY
            given[memory.held][groups[held], choices[held] * memory.slots + words[held]] = values[held]
            if listed.any():
                starts = rows["start"].to_numpy()[listed]
                timers.append(self._link(memory, groups[listed], choices[listed], starts, values[listed], time))
        heap = np.concatenate(timers)
        given["heap"] = np.r_[len(heap), 0, 0, heap[np.argsort(heap[:, 1])].reshape(-1)]

    def _exported(self, name: str, step: Step, memory: Memory) -> pa.Table:
        given, scan = self._given, self._scan
        groups, places = np.nonzero(np.not_equal(given[memory.held], np.array(memory.blank)))
        values, starts = given[memory.held][groups, places], np.zeros(len(groups), np.int64)
        choices, words = np.divmod(places, memory.slots)
        if memory.line:
            in_group, in_choice, entries = np.array([*self._entries(memory)], np.int64).reshape(-1, 3).T
            payloads = given["delayed" if memory.kind is Kind.OBJECT else "queue"][entries + PAYLOAD]
            groups, choices, values = np.r_[groups, in_group], np.r_[choices, in_choice], np.r_[values, payloads]
            words, starts = np.r_[words, np.full(len(entries), _ENTRY)], np.r_[starts, given["queue"][entries + START]]
        nodes = texts = pa.nulls(len(groups))
        if step.detail.nodes == 1:
            nodes = pa.array(self._plan.nodes).take(scan.members.nodes[groups, choices] if scan.is_sparse else choices)
        if memory.kind is Kind.TEXT:
            texts = [None if code == MISSING else scan.texts.texts[code] for code in values.tolist()]
        elif memory.kind is Kind.OBJECT:
            parts = in_order([step])
            texts, values = [json.dumps(_plain(value, parts)) for value in values], starts
        keys = list(map(scan.keys.texts.__getitem__, groups.tolist()))
        return pa.table([[name] * len(groups), keys, nodes, choices, words, starts, values, texts], _SCHEMA)

    def _entries(self, memory: Memory) -> Iterator[tuple[int, int, int]]:
        firsts, queue = self._given[memory.line][:, FIRST::3], self._given["queue"].data
        cells = np.nonzero(firsts != MISSING)
        for group, choice, entry in zip(*(each.tolist() for each in (*cells, firsts[cells])), strict=True):
            while entry != MISSING:
                yield group, choice, entry
                entry = queue[entry + NEXT]

    def _values(self, step: Step, memory: Memory, rows: pa.Table) -> Array:
        if memory.kind is Kind.OBJECT:
            parts = in_order([step])
            values = (_frozen(json.loads(text), parts) for text in rows["text"].to_pylist())
            return np.fromiter(values, object, len(rows))
        if memory.kind is Kind.TEXT:
            texts = rows["text"].combine_chunks().cast(pa.string()).dictionary_encode()
            codes = np.append(self._scan.texts.numbers(texts.dictionary).astype(np.int64), MISSING)
            return np.asarray(codes[texts.indices.fill_null(-1).to_numpy()])
        return np.asarray(rows["code"].to_numpy())

    def _link(self, memory: Memory, groups: Array, choices: Array, starts: Array, payloads: Array, time: int) -> Array:
        """Append the lists of some cells to the queue, and return their timers."""
        given, line = self._given, self._given[memory.line]
        entries = given["queue"][1] + 3 * np.arange(len(starts))
        queue = given["queue"] = grown(given["queue"], (entries[-1] + 3,))
        is_last = np.r_[(groups[1:] != groups[:-1]) | (choices[1:] != choices[:-1]), True]
        queue[1], queue[entries + START] = entries[-1] + 3, starts
        queue[entries + NEXT] = np.where(is_last, MISSING, entries + 3)
        if memory.kind is Kind.OBJECT:
            given["delayed"] = grown(given["delayed"], (len(queue),), None)
        given["delayed" if memory.kind is Kind.OBJECT else "queue"][entries + PAYLOAD] = payloads
        groups, choices = groups[is_last], choices[is_last]
        line[groups, 3 * choices + FIRST] = entries[np.roll(is_last, 1)]
        line[groups, 3 * choices + LAST], line[groups, 3 * choices + ARMED] = entries[is_last], time
        return np.column_stack([np.full(len(groups), time), groups, choices << OWNER_BITS | memory.owner])


def _plain(value: Any, parts: list[Step]) -> Any:
    """What JSON lacks is a list of a tag and its content. A type error names the part that it is blamed on."""
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return [kind.__name__, [_plain(member, parts) for member in value]]
    if kind is Record:
        return {name: _plain(field, parts) for name, field in value.items()}
    if kind is bytes:
        return ["bytes", base64.b64encode(value).decode()]
    if kind is Fault:
        return ["fault", [str(value), [part.expr for part in parts].index(value.expr)]]
    return value is TRUE if kind is Bool else value


def _frozen(value: Any, parts: list[Step]) -> Any:
    match value:
        case ["tuple" | "frozenset" as tag, members]:
            return (tuple if tag == "tuple" else frozenset)(_frozen(member, parts) for member in members)
        case ["bytes", text]:
            return base64.b64decode(text)
        case ["fault", [message, at]]:
            return Fault(message).at(parts[at].expr)
        case dict():
            return Record({name: _frozen(field, parts) for name, field in value.items()})
        case bool():
            return TRUE if value else FALSE
    return value
