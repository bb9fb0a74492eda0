"""The loop for some steps of a plan. It applies each write, keeps the state up to date, and evaluates cuts.

For `SELECT x FROM log WHEN MAX(x) > 5` it is, in short:

    for at in range(begin, end):
        values[nodes[at]] = codes[at]
        put_best(tree, nodes[at], codes[at])
        if at + 1 == count or times[at + 1] != times[at]:
            verdicts[at] = MATCHED if tree[0] > constant else UNMATCHED

A loop with windows or ages also has timers, and takes those that are due before each event. The loop for WHEN *leads*:
where a timer changes a value, it adds an event to the batch, which then ends a cut for the plan's other loops too.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from retroscope.blockstore.values import FALSE, TRUE
from retroscope.rql.physical import Plan, Step, in_order, work
from retroscope.rql.tree import LIVES, TEMPORAL
from retroscope.workers.evaluate import accumulators, objects, primitives, tallies, timers, windows
from retroscope.workers.evaluate.alarms import Ages, Alarms
from retroscope.workers.evaluate.expressions import Expressions
from retroscope.workers.evaluate.folds import Folds
from retroscope.workers.evaluate.layout import Domain
from retroscope.workers.evaluate.running import Pairs, Running
from retroscope.workers.evaluate.source import PARAMETERS, Source, Value
from retroscope.workers.evaluate.temporal import LookBacks
from retroscope.workers.jit import MOST_LINES, Loop, Overflow
from retroscope.workers.scan.batch import TICK
from retroscope.workers.scan.members import rank_in
from retroscope.workers.values import rank

NO_CUT, UNMATCHED, MATCHED, UNKNOWN = range(4)  # the verdict at an event
_EVENTS_AHEAD, _MOST_PREFETCHED = 24, 8

# What the evaluator gives a loop besides its tables and constants, if the text names it.
_GIVEN = (
    *("count", "times", "nodes", "ranks", "keys", "variables", "codes", "written_at", "objects"),
    *("edges", "edge_count", "edge_times", "edge_nodes", "edge_states", "lives"),
    *("until", "heap", "heap_room", "queue", "queue_room", "delayed", "origins", "cut_times", "cut_groups", "room"),
    "carried_until",
    *("groups", "width", "pairs", "node_count", "members_in", "member_nodes", "ranks_by_pair", "slots"),
    *("texts", "text_numbers", "text_order", "ordered_texts", "key_texts", "member_keys"),
    *("verdicts", "stops", "row", "readings", "ranks_in_order", "cause", "pause"),
)
NAMESPACE = {
    **vars(primitives),
    **vars(accumulators),
    **vars(objects),
    **vars(tallies),
    **vars(timers),
    **vars(windows),
}
NAMESPACE |= {"TRUE": TRUE, "FALSE": FALSE, "Overflow": Overflow, "rank_in": rank_in, "rank": rank}


class Program:
    """The generated functions, and what must be passed to them.

    With `every_cut`, the first step is the condition. `sweep` then fills `verdicts`, and an output for each other step,
    at each event that ends a cut. Otherwise it fills a row of the outputs at each event in `stops`. The steps that are
    not native have no output: `read` gives their values, once `sweep` has stopped at a cut. A `sweep` that keeps
    objects is interpreted anyway, and calls `read` itself.

    `sweep` returns how far it has got, which is short of `end` if its timers or outputs need more room. One that leads
    is run to one past the last event, where it takes the timers up to `until`.
    """

    given: tuple[str, ...] = _GIVEN
    most_lines = MOST_LINES

    def __init__(self, plan: Plan, steps: Sequence[Step], *, every_cut: bool, also: Sequence[Step] = ()) -> None:
        """It keeps the state of `also`, without giving their values."""
        self.plan, self.steps, self._every_cut = plan, steps, every_cut
        self._source = source = Source()
        parts = in_order([*steps, *also, *(plan.timed if every_cut else ())])
        self.work = functools.lru_cache(4)(lambda nodes, pairs: work(parts, nodes, pairs) + 1)
        self.domains = Domain(source, plan, parts, by_pair=False), Domain(source, plan, parts, by_pair=True)
        self._expressions = expressions = Expressions(source, *self.domains)
        self._folds = Folds(expressions)
        self._running = {part: Running(expressions, part) for part in parts if part.op == "running"}
        self._pairs = {part: Pairs(expressions, part) for part in parts if part.op == "pairs"}
        self.alarms = Alarms(source)
        self.look_backs = LookBacks(expressions, parts, self.alarms, is_carried=plan.lookback_ns is None)
        self._ages = {domain: Ages(source, domain, plan, self.alarms) for domain in self.domains if domain.aging}
        self.leads = every_cut and bool(self.alarms)
        expressions.readers["running"] = lambda step: self._running[step].read()
        expressions.readers["pairs"] = lambda step: self._pairs[step].read()
        nodes = self.domains[False]
        self._reads_lives = any(part.op in LIVES for part in parts) or bool(nodes.membership and nodes.seen)
        self.outputs = {
            at: source.name("output") for at, step in enumerate(steps) if step.is_native and step.op != "state"
        }
        self.aging = [at for at in self.outputs if every_cut and any(p.op == "now" for p in in_order([steps[at]]))]
        shown = {step.detail.by_pair for step in steps if step.op == "state"}
        self.snapshots = {by_pair: source.name("snapshot") for by_pair in sorted(shown)}
        self.in_python = [at for at, step in enumerate(steps) if at not in self.outputs and step.op != "state"]
        self.is_native = all(part.is_native for part in parts if part.op in (*TEMPORAL, "running", "pairs"))
        with source.function(f"sweep(begin, end, {PARAMETERS})"):
            self._write_timed_sweep() if self.alarms else self._write_sweep()
            source.line("return end")
        self._write_rebuild()
        self._write_peek()
        with source.function(f"read(g, t, {PARAMETERS})"):
            values = [expressions.boxed(expressions.value(steps[at]), steps[at].kind) for at in self.in_python]
            source.line(f"return [{', '.join(f'{each.fault or None} or {each}' for each in values)}]")
        self.tables, self.constants = source.tables, source.constants
        text = "\n\n".join(source.functions)
        named = set(re.findall(r"\w+", text))
        rows = (f"{table.name}_row" for table in self.tables)
        given = *self.given, *self.outputs.values(), *self.snapshots.values(), *rows
        self.parameters = [name for name in given if name in named]
        self.parameters += [*(table.name for table in self.tables), *self.constants]
        self.text = text.replace(PARAMETERS, ", ".join(self.parameters))
        self.sweep, self.rebuild, self.peek, self.read = _loaded(self.text, self.is_native, self.most_lines)

    def _write_sweep(self) -> None:
        source, per_key = self._source, self.plan.query.per_key
        with source.block("for at in range(begin, end)"):
            source.line("t = times[at]")
            if self._reads_lives:
                self._write_edges()
            source.line(f"g = {'keys[at]' if per_key else 0}")
            self._write_reading()
            with source.block(f"if variable != {TICK}"):
                self._write_event()
            ends_cut = "at + 1 == count or times[at + 1] != t" + " or keys[at + 1] != g" * per_key
            with source.only_if(ends_cut if self._every_cut or self.look_backs else "1"):
                self._write_cut("at")

    def _write_timed_sweep(self) -> None:
        source, group = self._source, "keys[at]" if self.plan.query.per_key else "0"
        source.line("at = begin")
        with source.block("while at < end"):
            with source.block("if heap[0] >= heap_room or queue[1] >= queue_room" + " or row[0] == room" * self.leads):
                source.line("return at")
            source.line("t, group = until, groups")
            with source.block("if at < count"):
                source.line(f"t, group = times[at], {group}")
            source.line("origin, alarm = at, -1")
            with source.block("if is_due(heap, t, group)"):
                source.line("pause()", "t, group, alarm = pop(heap)", "origin = count")
            with source.block("elif at == count"):
                source.line("break")
            if self._reads_lives:
                self._write_edges()
            source.line(f"g, variable, code, r, p, written = group, {TICK}, 0, 0, 0, 0")
            with source.block("if alarm >= 0"):
                self.alarms.ring()
            with source.block("else"):
                self._write_reading()
                source.line("at += 1")
            with source.block(f"if variable != {TICK}"):
                self._write_event()
            is_last = f"at == count or times[at] != t or {group} != g"
            if not self.leads:
                with source.block(f"if alarm < 0 and ({is_last})"):
                    self._write_cut("origin")
                return
            source.line(f"is_last = ({is_last}) and (alarm < 0 or not is_due(heap, t, g))")
            with source.block(f"if alarm < 0 or (is_last and {self.alarms.changed})"):
                source.line(
                    "out = row[0]", "row[0] += 1", "origins[out], cut_times[out], cut_groups[out] = origin, t, g"
                )
                with source.block("if is_last"):
                    source.line(f"{self.alarms.changed} = 0")
                    self._write_cut("out")

    def _write_prefetch(self) -> None:
        """Keys come in any order, so each one's state would otherwise be waited for."""
        source = self._source
        source.line(f"soon = keys[min(at + {_EVENTS_AHEAD}, count - 1)]")
        tables = [table.name for table in source.tables if not table.is_scratch and table.dtype is not object]
        source.line(*(f"prefetch({name}, soon * {name}_row)" for name in tables[:_MOST_PREFETCHED]))

    def _write_reading(self) -> None:
        """Name the parts of the event `at`."""
        source, plan = self._source, self.plan
        if plan.query.per_key and self.is_native:
            self._write_prefetch()
        source.line(f"variable, code, r = variables[at], codes[at], {'ranks' if plan.is_sparse else 'nodes'}[at]")
        source.line(*["p = ranks[at]"] * any(each.by_pair for each in plan.inputs))
        source.line(*["written = written_at[at]"] * any(domain.written for domain in self.domains))

    def _write_event(self) -> None:
        source, plan = self._source, self.plan
        ranks = "r", "p" * any(each.by_pair for each in plan.inputs)

        def touching(kept: Running | Pairs) -> Any:
            if len(kept.inputs) == len(plan.inputs):
                return source.section()
            is_read = source.constant(np.array([each.number in kept.inputs for each in plan.inputs]))
            return source.only_if(f"{is_read}[variable]" + " or is_new" * kept.reads_nodes)

        nodes = self.domains[False]
        source.line(*[f"is_new = {nodes.seen}[{nodes.cell('r')}] == 0"] * bool(nodes.seen))
        for pairs in self._pairs.values():
            with touching(pairs):
                pairs.count(self._folds, ranks, "-")
        for domain, own in zip(self.domains, ranks, strict=True):
            if own:
                domain.write(own)
            if domain in self._ages:
                self._ages[domain].wind(own)
        for pairs in self._pairs.values():
            with touching(pairs):
                pairs.count(self._folds, ranks, "+")
        for running in self._running.values():
            if not running.looks_back:
                with touching(running):
                    running.refresh(ranks[running.domain.by_pair])
        self.look_backs.mark("r")

    def _write_edges(self) -> None:
        """A node that starts or stops changes its elements in every group."""
        source = self._source
        pairs = [each for each in self._pairs.values() if each.reads_lives]
        with source.block("while edges[0] < edge_count and edge_times[edges[0]] <= t"):
            source.line(
                "node, state = edge_nodes[edges[0]], edge_states[edges[0]]", "was = lives[node]", "edges[0] += 1"
            )
            with source.block("for g in range(groups)"):
                source.line(f"r = {self.domains[False].rank_of(Value('node'))}", "lives[node] = was")
                with source.block("if r >= 0"):
                    for each in pairs:
                        each.count(self._folds, ("r", ""), "-")
                    source.line("lives[node] = state")
                    for each in pairs:
                        each.count(self._folds, ("r", ""), "+")
                    for running in self._running.values():
                        if running.reads_lives and not (running.looks_back or running.domain.by_pair):
                            running.refresh("r")
                    self.look_backs.mark("r")
            source.line("lives[node] = state")

    def _write_cut(self, event: str) -> None:
        self.look_backs.step([each for each in self._running.values() if each.looks_back])
        with self._source.only_if("1" if self._every_cut else f"{event} == stops[row[0]]"):
            self._write_outputs(event if self._every_cut else "row[0]")

    def _write_outputs(self, row: str) -> None:
        source = self._source
        for at, name in self.outputs.items():
            value = self._expressions.value(self.steps[at])
            if self._every_cut and at == 0:
                source.line(f"verdicts[{row}] = {UNMATCHED} + {value} + {UNKNOWN - UNMATCHED} * ({value.ok} ^ 1)")
            else:
                source.line(f"{name}[{row}] = {source.encoded(value, self.steps[at].kind)}")
        for by_pair, name in self.snapshots.items():
            domain = self.domains[by_pair]
            cells = source.let(f"{domain.width} * {domain.stride}")
            with source.block(f"for cell in range({cells})"):
                source.line(f"{name}[{row} * {cells} + cell] = {domain.values}[g * {cells} + cell]")
        if self.in_python and not self.is_native:
            source.line(f"readings.append(read(g, t, {PARAMETERS}))")
        source.line(*["row[0] += 1"] * (not self._every_cut))

    def _write_rebuild(self) -> None:
        source = self._source
        with source.function(f"rebuild(begin, end, {PARAMETERS})"), source.block("for g in range(begin, end)"):
            source.line("t = 0")
            for running in self._running.values():
                if not running.looks_back:
                    with source.block(f"for r in range({running.domain.count})"):
                        running.refresh("r")
            with source.block(f"for r in range({self.domains[False].count})"):
                self.look_backs.mark("r")

    def _write_peek(self) -> None:
        """Give for each group the outputs that grow with the time, as they are at `until`, without making a cut."""
        source = self._source
        with source.function(f"peek(begin, end, {PARAMETERS})"), source.block("for g in range(begin, end)"):
            source.line("t = until")
            for at in self.aging:
                code = source.encoded(self._expressions.value(self.steps[at]), self.steps[at].kind)
                source.line(f"{self.outputs[at]}[g] = {code}")


@functools.lru_cache(maxsize=256)
def _loaded(text: str, is_native: bool, most_lines: int) -> list[Loop]:
    """Plans of one shape have the same text, and so share what is compiled."""
    namespace: dict[str, Any] = {**NAMESPACE, "__source__": text}
    exec(compile(text, "<generated loop>", "exec"), namespace)
    names = "sweep", "rebuild", "peek", "read"
    return [Loop(namespace[name], is_native=is_native and name != "read", most_lines=most_lines) for name in names]
