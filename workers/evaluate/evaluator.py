"""Running a generated loop over batches: its tables as keys and members appear, and its arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from retroscope.blockstore.values import freeze
from retroscope.blockstore.writes import EARLIEST
from retroscope.rql.errors import QueryError
from retroscope.rql.physical import MAX_STEPS_PER_CUT, Input, Kind, Plan
from retroscope.rql.planner import too_much_work
from retroscope.rql.tree import Const
from retroscope.workers.evaluate.generate import Program
from retroscope.workers.evaluate.memories import Memories
from retroscope.workers.evaluate.primitives import bits
from retroscope.workers.evaluate.source import FLOATS
from retroscope.workers.scan.batch import MISSING, Array, Batch, capacity, grown
from retroscope.workers.scan.merging import Scan
from retroscope.workers.values import shown

# How many steps to take before looking whether the search has been halted.
_COMPILED_STEPS, _INTERPRETED_STEPS = 1 << 25, 1 << 17
_SPARE_ROWS = 64
_LED = {"origins": np.int64, "cut_times": np.int64, "cut_groups": np.int32}


class Codes(NamedTuple):
    """A native step's values. A variable's have a row for each cut and a column for each rank."""

    kind: Kind
    codes: Array
    objects: Array | None = None  # for a variable of objects


Values = Codes | list[Any]  # a step that is not native gives objects, None and faults


class Verdicts(NamedTuple):
    """A row for each event of a batch, and for each cut that a timer made."""

    time: Array
    group: Array
    verdicts: Array
    values: list[Codes]  # of the steps after the first, where there is a verdict
    origins: Array | None  # each row's event, or for a timer the batch's length; None if no timer made a cut


class Evaluator:
    """Every batch must pass through it, in order: by `every_cut`, or by `begin`, any calls of `at`, and `finish`."""

    def __init__(self, program: Program, scan: Scan, pause: Callable[[], None]) -> None:
        plan = self._plan = program.plan
        self._program, self._steps, self._scan, self._pause = program, program.steps, scan, pause
        self._given: dict[str, Any] = {name: self._constant(*each) for name, each in program.constants.items()}
        self._given |= {table.name: np.empty((0, 0), table.dtype) for table in program.tables}
        self._given |= {"lives": np.zeros(0, np.int64), "node_count": len(plan.nodes), "pause": pause}
        self._given |= {"heap": np.zeros(3, np.int64), "queue": np.array([MISSING, 2]), "delayed": np.empty(0, object)}
        self._given["carried_until"] = EARLIEST
        self.memories = Memories(program, scan, self._given)
        self._given |= {"texts": scan.texts.texts, "text_numbers": scan.texts.numbers_by_text}
        # No bound method, since a cycle would keep all the tables until Python's rare full collection.
        self._given["cause"] = functools.partial(_cause, plan, scan)
        self._given["ranks_in_order"] = lambda group: scan.members.in_order(group).tolist()
        self._shape = 0, 0, 0  # how many groups, nodes and pairs the tables have room for
        self._at = 0
        self.steps_per_cut = program.work(len(plan.nodes), 0)

    def every_cut(self, batch: Batch, until: int) -> Verdicts:
        """Take a batch, which has all the events up to `until`."""
        self.begin(batch)
        given, count, leads = self._given, len(batch), self._program.leads
        outputs = [name for at, name in self._program.outputs.items() if at]
        self._row_types = dict.fromkeys(outputs, np.int64) | {"verdicts": np.int8} | (_LED if leads else {})
        room = count + (count // 2 + _SPARE_ROWS) * leads
        given |= {
            name: (np.zeros if name == "verdicts" else np.empty)(room, of) for name, of in self._row_types.items()
        }
        given |= {"until": until, "room": room}
        self._bind(count + leads)
        self._sweep(count + leads)
        self._keep_objects()
        rows = int(given["row"][0]) if leads else count
        values = [Codes(step.kind, given[name][:rows]) for step, name in zip(self._steps[1:], outputs, strict=True)]
        if rows == count:
            return Verdicts(batch.time, self._scan.groups_of(batch), given["verdicts"][:rows], values, None)
        time, group, verdicts, origins = (
            given[name][:rows] for name in ("cut_times", "cut_groups", "verdicts", "origins")
        )
        return Verdicts(time, group, verdicts, values, origins)

    def remember(self, carried: pa.Table, until: int) -> None:
        """Before the first batch, give the look-backs what they had at this time. `wake` must follow there."""
        placed = self.memories.place(carried)
        self.begin(self._scan.no_writes())
        self.memories.load(placed, until + 1)
        self._given["carried_until"] = until

    def wake(self) -> None:
        self.begin(self._scan.no_writes())
        self._rebuild(self._scan.groups)

    def peek(self, time: int) -> dict[int, Codes]:
        """Return, by group, the values at this time of the steps that grow with it."""
        program, groups = self._program, self._scan.groups
        if not program.aging:
            return {}
        self.begin(self._scan.no_writes())
        found = {at: Codes(self._steps[at].kind, np.empty(groups, np.int64)) for at in program.aging}
        self._given |= {"until": time} | {program.outputs[at]: each.codes for at, each in found.items()}
        program.peek.bind(self._arguments(), groups * self.steps_per_cut)(0, groups)
        return found

    def blank_among(self, groups: Array) -> Array:
        """Return those of the groups of which no look-back remembers anything."""
        self.begin(self._scan.no_writes())
        blank: Array = groups[self.memories.are_blank(groups)]
        return blank

    def forget(self, groups: Array) -> None:
        """Empty some blank groups, and take out their timers, which for an age may be a long way off."""
        for table in self._program.tables:
            if not table.is_scratch:
                self._given[table.name][groups] = table.fill
        heap = self._given["heap"]
        timers = heap[3 : 3 * heap[0] + 3].reshape(-1, 3)
        kept = timers[~np.isin(timers[:, 1], groups)]
        heap[0], timers[: len(kept)] = len(kept), kept[np.lexsort((kept[:, 1], kept[:, 0]))]

    def codes(self) -> list[Array]:
        """Return the arrays that may hold the number of a text."""
        given, program = self._given, self._program
        texts = [np.atleast_1d(given[name]) for name, (kind, _) in program.constants.items() if kind is Kind.TEXT]
        tables = [given[table.name] for table in program.tables if table.dtype is np.int64]
        return [*texts, *tables, given["queue"], np.flatnonzero(given["lives"])]

    def begin(self, batch: Batch) -> None:
        scan, given, self._batch, self._at = self._scan, self._given, batch, 0
        given |= {"count": len(batch), "times": batch.time, "nodes": batch.node, "keys": batch.key, "ranks": batch.rank}
        given |= {"variables": batch.variable, "codes": batch.code}
        if "objects" in self._program.parameters and batch.objects is not None:
            given["objects"] = batch.objects.tolist()
        given |= {"written_at": batch.made_at}
        given |= dict(zip(("edge_times", "edge_nodes", "edge_states"), scan.edges, strict=True))
        given |= {"edges": np.zeros(1, np.int64), "edge_count": len(scan.edges.times), "groups": scan.groups}
        given |= {"members_in": scan.members.counts, "member_nodes": scan.members.nodes}
        given |= {
            "member_keys": scan.members.keys,
            "ranks_by_pair": scan.members.ranks,
            "slots": len(scan.members.ranks),
        }
        if "key_texts" in self._program.parameters:
            given["key_texts"] = scan.key_texts(batch)
        given["lives"] = grown(given["lives"], (capacity(len(scan.texts)),))
        self._stop_at(np.empty(0, np.int64))
        self._fit_tables()

    def at(self, events: Array) -> list[Values]:
        """Return each step's values at the cuts that these events end. They come after those of earlier calls."""
        program, given, batch = self._program, self._given, self._batch
        self._stop_at(events)
        found: dict[int, Values] = {
            at: Codes(self._steps[at].kind, given[name]) for at, name in program.outputs.items()
        }
        groups = batch.key[events] if self._plan.query.per_key else np.zeros(len(events), np.int32)
        end = int(events[-1]) + 1 if len(events) else self._at
        self._bind(end - self._at)
        if program.in_python and program.is_native:
            read = program.read.bind(self._arguments(), 0)
            for event, group, time in zip(events.tolist(), groups.tolist(), batch.time[events].tolist(), strict=True):
                self._sweep(event + 1)
                given["readings"].append(read(group, time))
        self._sweep(end)
        found |= {at: [row[place] for row in given["readings"]] for place, at in enumerate(program.in_python)}
        return [
            self._state(step.detail, groups) if step.op == "state" else found[at] for at, step in enumerate(self._steps)
        ]

    def finish(self) -> None:
        self._stop_at(np.empty(0, np.int64))
        self._bind(len(self._batch) - self._at)
        self._sweep(len(self._batch))
        self._keep_objects()

    def _sweep(self, end: int) -> None:
        while self._at < end:
            self._pause()
            goal = min(self._at + self._stride, end)
            self._at = self._call(self._at, goal)
            if self._at < goal:
                self._bind(int(self._given["row"][0]))

    def _bind(self, events: int) -> None:
        sweep = self._program.sweep
        if self._program.alarms:
            self._make_room()
        self._call = sweep.bind(self._arguments(), events * self.steps_per_cut)
        self._stride = int((_COMPILED_STEPS if sweep.is_compiled else _INTERPRETED_STEPS) // self.steps_per_cut) + 1

    def _make_room(self) -> None:
        """One turn of the loop can arm a timer, and add two entries, for every cell of a group."""
        given, program = self._given, self._program
        memories = (memory for each in program.look_backs.all.values() for memory in each.memories if memory.line)
        cells = sum(given[memory.line].shape[1] // 3 for memory in memories) + 2
        heap = given["heap"] = grown(given["heap"], (3 * capacity(int(given["heap"][0]) + cells + _SPARE_ROWS),))
        queue = given["queue"] = grown(given["queue"], (capacity(int(given["queue"][1]) + 6 * cells + _SPARE_ROWS),))
        given |= {"heap_room": len(heap) // 3 - cells, "queue_room": len(queue) - 6 * cells}
        if "delayed" in program.parameters:
            given["delayed"] = grown(given["delayed"], (len(queue),), None)
        if program.leads and given["row"][0] == given["room"]:
            given["room"] *= 2
            given |= {name: grown(given[name], (given["room"],)) for name in self._row_types}

    def _arguments(self) -> list[Any]:
        return [self._given.get(name, 0) for name in self._program.parameters]

    def _stop_at(self, events: Array) -> None:
        given, program = self._given, self._program
        given |= {"stops": np.append(events, -1), "row": np.zeros(1, np.int64), "readings": []}
        given |= {name: np.empty(len(events), np.int64) for name in program.outputs.values()}
        for by_pair, name in program.snapshots.items():
            given[name] = np.empty((len(events), self._scan.width(by_pair), program.domains[by_pair].stride), np.int64)

    def _fit_tables(self) -> None:
        scan, given, program = self._scan, self._given, self._program
        shape, before = (capacity(scan.groups), scan.width(False), scan.width(True)), self._shape
        is_stale = shape[1:] != before[1:]
        if "text_order" in program.parameters:
            order, given["ordered_texts"] = scan.texts.in_order()
            is_stale |= order is not given.get("text_order")
            given["text_order"] = order
        if shape == before and not is_stale:
            return
        self._shape = shape
        _, given["width"], given["pairs"] = shape
        # The catalog told the planner only how many keys there are at least.
        self.steps_per_cut = program.work(shape[1], int(scan.members.counts[0]))
        if self.steps_per_cut > 10 * MAX_STEPS_PER_CUT:
            raise QueryError(too_much_work(self.steps_per_cut))
        for table in program.tables:
            kept = given[table.name][:0, :0] if is_stale and table.is_derived else given[table.name]
            room = 1 if table.is_scratch else shape[0], table.cells(shape[1 + table.by_pair])
            given[table.name], given[f"{table.name}_row"] = grown(kept, room, table.fill), room[1]
        if is_stale and before[0] and any(table.is_derived for table in program.tables):
            self._rebuild(min(before[0], scan.groups))

    def _rebuild(self, groups: int) -> None:
        self._program.rebuild.bind(self._arguments(), groups * max(self._shape[1:]) * 10)(0, groups)

    def _keep_objects(self) -> None:
        """Move the objects that now stand out of the batch, so that the others can be freed."""
        batch = self._batch
        for domain in self._program.domains:
            if domain.standing and batch.objects is not None:
                numbers = [each.number for each in domain.inputs if each.kind is Kind.OBJECT]
                rows = np.flatnonzero(np.isin(batch.variable, numbers))
                ranks = (batch.rank if domain.is_ranked and batch.rank is not None else batch.node)[rows]
                cells = batch.key[rows] * domain.per_key, ranks * domain.stride + domain.column_of[batch.variable[rows]]
                self._given[domain.standing][cells] = batch.objects[rows]
                self._given[domain.values][cells] = np.minimum(batch.code[rows], -1)

    def _state(self, read: Input, groups: Array) -> Codes:
        domain = self._program.domains[read.by_pair]
        column = domain.column_of[read.number]
        codes = self._given[self._program.snapshots[read.by_pair]][:, :, column]
        if read.kind is not Kind.OBJECT:
            return Codes(read.kind, codes)
        objects = self._given[domain.standing][groups, column :: domain.stride]
        if self._batch.objects is not None:
            objects[codes >= 0] = self._batch.objects[codes[codes >= 0]]
        return Codes(read.kind, codes, objects)

    def _constant(self, kind: Kind, constant: Any) -> Any:
        if isinstance(constant, Const):
            if kind is Kind.TEXT:
                return self._scan.texts.number(str(constant.value))
            return int(constant.value or 0) if kind is Kind.BOOL else constant.value
        if not (isinstance(constant, tuple) and all(isinstance(each, Const) for each in constant)):
            return constant
        if kind is Kind.OBJECT:
            return frozenset(freeze(each.value) for each in constant) - {None}
        codes = sorted({MISSING, *(self._code_if_equal(kind, each.value) for each in constant)})
        return np.array([len(codes), *codes])

    def _code_if_equal(self, kind: Kind, value: Any) -> int:
        """Return the code of the value of this kind that equals a constant, or MISSING if there is none."""
        if kind in FLOATS and type(value) in (int, float) and float(value) == value:
            return int(bits(value + 0.0))
        if kind is Kind.INT and type(value) in (int, float) and int(value) == value and abs(value) < 2**63:
            return int(value)
        if kind is Kind.TEXT and type(value) is str:
            return self._scan.texts.number(value)
        return int(value) if kind is Kind.BOOL and type(value) is bool else MISSING


def _cause(
    plan: Plan, scan: Scan, about: tuple[str | None, Input], group: int, rank: int, value: Any, age_ns: int
) -> dict[str, Any]:
    name, read = about
    node = scan.members.nodes[group, rank] if read.by_pair or plan.is_sparse else rank
    key = scan.keys.texts[scan.members.keys[rank] if read.by_pair else group]
    return {
        "name": name,
        "variable": read.variable.name,
        "node": plan.nodes[node],
        "key": key if plan.typer.catalog.variables[read.variable].keys else None,
        "value": shown(value),
        "age_ns": age_ns,
    } | ({"log": read.variable.log} if plan.purpose == "moment" else {})  # State tells apart two logs' variables
