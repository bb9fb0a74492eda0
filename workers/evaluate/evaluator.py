"""Running a generated loop over batches: its tables as keys and members appear, and its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from retroscope.blockstore.values import freeze
from retroscope.rql.errors import QueryError
from retroscope.rql.physical import MAX_STEPS_PER_CUT, Input, Kind
from retroscope.rql.planner import too_much_work
from retroscope.rql.tree import Const
from retroscope.workers.evaluate.generate import Program
from retroscope.workers.evaluate.primitives import bits
from retroscope.workers.evaluate.source import FLOATS
from retroscope.workers.jit import Call
from retroscope.workers.scan.batch import MISSING, Array, Batch, capacity, grown
from retroscope.workers.scan.merging import Scan
from retroscope.workers.values import shown

# How many steps to take before looking whether the search has been halted.
_COMPILED_STEPS, _INTERPRETED_STEPS = 1 << 25, 1 << 17


class Codes(NamedTuple):
    """A native step's values. A variable's have a row for each cut and a column for each rank."""

    kind: Kind
    codes: Array
    objects: Array | None = None  # for a variable of objects


Values = Codes | list[Any]  # a step that is not native gives objects, None and faults


class Evaluator:
    """Every batch must pass through it, in order: by `every_cut`, or by `begin`, any calls of `at`, and `finish`."""

    def __init__(self, program: Program, scan: Scan, pause: Callable[[], None]) -> None:
        plan = self._plan = program.plan
        self._program, self._steps, self._scan, self._pause = program, program.steps, scan, pause
        self._given: dict[str, Any] = {name: self._constant(*each) for name, each in program.constants.items()}
        self._given |= {table.name: np.empty((0, 0), table.dtype) for table in program.tables}
        self._given |= {"alive": np.zeros(0, np.int8), "node_count": len(plan.nodes), "pause": pause}
        self._given |= {"texts": scan.texts.texts, "text_numbers": scan.texts.numbers_by_text, "cause": self._cause}
        self._given["ranks_in_order"] = lambda group: scan.members.in_order(group).tolist()
        self._shape = 0, 0, 0  # how many groups, nodes and pairs the tables have room for
        self._at = 0
        self.steps_per_cut = program.work(len(plan.nodes), 0)

    def every_cut(self, batch: Batch) -> tuple[Array, list[Codes]]:
        """Return for each event the verdict, and the other steps' values where there is one."""
        self.begin(batch)
        self._given["verdicts"] = verdicts = np.zeros(len(batch), np.int8)
        outputs = {name: np.empty(len(batch), np.int64) for at, name in self._program.outputs.items() if at}
        self._given |= outputs
        self._sweep(self._bound(len(batch)), len(batch))
        self._keep_objects()
        return verdicts, [
            Codes(step.kind, codes) for step, codes in zip(self._steps[1:], outputs.values(), strict=True)
        ]

    def begin(self, batch: Batch) -> None:
        scan, given, self._batch, self._at = self._scan, self._given, batch, 0
        given |= {"count": len(batch), "times": batch.time, "nodes": batch.node, "keys": batch.key, "ranks": batch.rank}
        given |= {"variables": batch.variable, "codes": batch.code}
        if "objects" in self._program.parameters and batch.objects is not None:
            given["objects"] = batch.objects.tolist()
        given |= {"written_at": batch.time if batch.written is None else batch.written}
        given |= dict(zip(("edge_times", "edge_nodes", "edge_states"), scan.edges, strict=True))
        given |= {"edges": np.zeros(1, np.int64), "edge_count": len(scan.edges.times), "groups": scan.groups}
        given |= {"members_in": scan.members.counts, "member_nodes": scan.members.nodes}
        given |= {"ranks_by_pair": scan.members.ranks, "slots": len(scan.members.ranks)}
        given["alive"] = grown(given["alive"], (capacity(len(scan.texts)),))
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
        sweep = self._bound(end - self._at)
        if program.in_python and program.is_native:
            read = program.read.bind(self._arguments(), 0)
            for event, group, time in zip(events.tolist(), groups.tolist(), batch.time[events].tolist(), strict=True):
                self._sweep(sweep, event + 1)
                given["readings"].append(read(group, time))
        self._sweep(sweep, end)
        found |= {at: [row[place] for row in given["readings"]] for place, at in enumerate(program.in_python)}
        return [
            self._state(step.detail, groups) if step.op == "state" else found[at] for at, step in enumerate(self._steps)
        ]

    def finish(self) -> None:
        self._stop_at(np.empty(0, np.int64))
        self._sweep(self._bound(len(self._batch) - self._at), len(self._batch))
        self._keep_objects()

    def _sweep(self, sweep: Call, end: int) -> None:
        while self._at < end:
            self._pause()
            begin, self._at = self._at, min(self._at + self._stride, end)
            sweep(begin, self._at)

    def _bound(self, events: int) -> Call:
        sweep = self._program.sweep
        call = sweep.bind(self._arguments(), events * self.steps_per_cut)
        self._stride = int((_COMPILED_STEPS if sweep.is_compiled else _INTERPRETED_STEPS) // self.steps_per_cut) + 1
        return call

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
            groups = min(before[0], scan.groups)
            program.rebuild.bind(self._arguments(), groups * max(shape[1:]) * 10)(0, groups)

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

    def _cause(self, about: tuple[str | None, Input], group: int, rank: int, value: Any, age_ns: int) -> dict[str, Any]:
        (name, read), scan = about, self._scan
        node = scan.members.nodes[group, rank] if read.by_pair or self._plan.is_sparse else rank
        key = scan.keys.texts[scan.members.keys[rank] if read.by_pair else group]
        return {
            "name": name,
            "variable": read.variable.name,
            "node": self._plan.nodes[node],
            "key": key if self._plan.typer.catalog.variables[read.variable].keys else None,
            "value": shown(value),
            "age_ns": age_ns,
        }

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
