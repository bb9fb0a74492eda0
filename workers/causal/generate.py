"""The loops of a POSSIBLY query. They are those of any query, with each write kept on the trail.

The loop for WHEN gives `deciding` the generated condition, to test on other states, and notes each witness. The loops
for the items go back to that witness before they read.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from retroscope.rql.physical import Feature, Goal, Output, Plan, Step, Term
from retroscope.rql.tree import Var, uses, walk
from retroscope.workers.causal import trail
from retroscope.workers.causal.boxes import LIMIT, PAIR, SOME, SPENT, SUM
from retroscope.workers.causal.deciding import FAILED, UNDECIDED
from retroscope.workers.causal.scanning import ONLY_IF_MATCHED, has_life_events
from retroscope.workers.evaluate.expressions import Binding
from retroscope.workers.evaluate.generate import MATCHED, NO_CUT, UNMATCHED, Program
from retroscope.workers.evaluate.search import Programs
from retroscope.workers.evaluate.source import PARAMETERS, Value
from retroscope.workers.scan.batch import TICK

GOAL_KINDS = {"some": SOME, "pair": PAIR, "sum": SUM}
_IMPORTS = """from retroscope.workers.causal.deciding import enlist, may_match, note_witness, raise_peaks, search
from retroscope.workers.causal.pairs import find_one, find_pair
from retroscope.workers.causal.sums import find_heaviest
from retroscope.workers.causal.trail import append, head_of, restore, rewind"""
_SWAP = f"lambda entry: swap(entry, {PARAMETERS})"
_MEASURE = f"lambda rank, entry: measure(g, rank, entry, {PARAMETERS})"
_SCORED = f"lambda goal, left, right: scored(goal, left, right, {PARAMETERS})"
_TESTED = f"lambda goal, a, b: tested(goal, g, a, b, {PARAMETERS})"
_WRITTEN, _LIFE = 1, 2  # the bits of `seen`. The second is alive under AT LIVE NODES, and otherwise retired


class TrailProgram(Program):
    """`sweep` returns early when the trail is full. One that reads items leaves the last witness in the tables."""

    given = (*Program.given, "trail", "boxes", "peaks", "found")

    def _write_sweep(self) -> None:
        source, plan, nodes = self._source, self.plan, self.domains[False]
        source.functions.append(_IMPORTS)
        if has_life_events(plan):
            nodes.membership = f" == {_WRITTEN + _LIFE * plan.query.live}"
        self._write_functions()
        self._write_beginning()
        with source.block("for at in range(begin, end)"):
            source.line(f"t, g = times[at], {'keys[at]' if plan.query.per_key else 0}")
            with source.block(f"if at == trail.marks[{trail.APPLIED}]"):
                with source.block(f"if trail.marks[{trail.USED}] == trail.room"):
                    source.line("return at")
                source.line(f"trail.marks[{trail.APPLIED}] += 1")
                self._write_reading()
                with source.block(f"if variable != {TICK} or code >= 0"):
                    self._write_event()
            self._write_cut("at")

    def _write_functions(self) -> None:
        source, nodes = self._source, self.domains[False]
        with source.function(f"swap(entry, {PARAMETERS})"):
            source.line(f"g = {_column(trail.GROUP) if self.plan.query.per_key else 0}")
            source.line(f"r, variable = {_column(trail.RANK)}, {_column(trail.VARIABLE)}")
            source.line(*[_swapped(trail.SEEN, f"{nodes.seen}[{nodes.cell('r')}]")] * bool(nodes.seen))
            for domain, rank in zip(self.domains, ("r", _column(trail.PAIR)), strict=True):
                is_read = source.constant(np.array([*(each in domain.inputs for each in self.plan.inputs)]))
                with source.block(f"if variable != {TICK} and {is_read}[variable]"):
                    for column, table in ((trail.CODE, domain.values), (trail.WRITTEN, domain.written)):
                        source.line(*[_swapped(column, f"{table}[{domain.written_place(rank)}]")] * bool(table))

    def _write_beginning(self) -> None:
        self._source.line(f"restore(trail, trail.width, {_SWAP})")

    def _write_event(self) -> None:
        self._write_entry()
        self._source.line(f"swap(entry, {PARAMETERS})")

    def _write_entry(self) -> None:
        """Give an entry the new values. Swapping it then makes the write."""
        source, nodes = self._source, self.domains[False]
        source.line("entry = append(trail, g, r, written_at[at])")
        columns = {trail.VARIABLE: "variable", trail.CODE: "code", trail.WRITTEN: "written_at[at]"}
        if any(each.by_pair for each in self.plan.inputs):
            columns[trail.PAIR] = "p"
        if nodes.seen:
            seen, life = f"{nodes.seen}[{nodes.cell('r')}]", f"code {'<< 1' * self.plan.query.live} & {_LIFE}"
            source.line(f"seen = {seen} & {_WRITTEN} | {life} if variable == {TICK} else {seen} | {_WRITTEN}")
            columns[trail.SEEN] = "seen"
        source.line(*(f"{_column(column)} = {value}" for column, value in columns.items()))

    def _write_cut(self, event: str) -> None:
        source, count = self._source, self.domains[False].count
        with source.block("if at == stops[row[0]]"):
            with source.block(f"if found.verdicts[at] == {MATCHED}"):
                source.line(f"rewind(trail, g, {count}, found.stamps, at * trail.width, {_SWAP})")
            self._write_outputs("row[0]")
            with source.block("if at + 1 < end"):
                source.line(f"restore(trail, {count}, {_SWAP})")


class SearchProgram(TrailProgram):
    """It decides each cut, and gives the native `numbers` there: of the witness, if there is one.

    `sweep` also returns early once it has taken `boxes.quota` steps, and then takes up a cut that it had not finished.
    """

    most_lines = 3 * Program.most_lines  # half of that is the search, whatever the condition

    def __init__(self, plan: Plan, numbers: Sequence[Step]) -> None:
        assert plan.method
        self._method = plan.method
        self.goals = [goal for case in plan.method.cases for goal in case.goals]
        super().__init__(plan, numbers, every_cut=False, also=[plan.condition.step, *plan.method.steps])

    def _write_functions(self) -> None:
        source, value = self._source, self._expressions.value
        self.is_native = self._method.is_native and self.plan.condition.step.is_native
        # A node's terms for its (node, key) pairs are added up as they are written.
        self._totals = {term: self.domains[False].table("totals") for term in self._terms() if _is_of_pairs(term)}
        super()._write_functions()
        with source.function(f"holds(g, {PARAMETERS})"):
            source.line("pause()")
            condition = value(self.plan.condition.step)
            if condition.fault:
                with source.block(f"if {condition.fault}"):
                    source.line(f"readings[:] = [{condition.fault}]", f"return {FAILED}")
            source.line(f"return {UNMATCHED} + {condition}")
        with source.function(f"measure(g, r, entry, {PARAMETERS})"):
            for number, feature in enumerate(self._method.features):
                source.line(f"{_column(trail.FEATURES + number)} = {self._measured(feature)}")
        with source.function(f"scored(goal, left, right, {PARAMETERS})"):
            with source.block("if left == MISSING or right == MISSING"):
                source.line("return 0")
            for goal, step in self._each_goal([goal.scored for goal in self.goals]):
                left, right = (self._score(code, goal.feature + at) for at, code in enumerate(("left", "right")))
                self._write_test(step, Binding(left), Binding(right))
        with source.function(f"tested(goal, g, a, b, {PARAMETERS})"):
            for _, step in self._each_goal([goal.test for goal in self.goals]):
                source.line("pause()")
                self._write_test(step, *(Binding(rank, self.domains[False]) for rank in "ab"))
        finders = {
            "some": "find_one(trail, boxes, goal, base, has_holes)",
            "pair": f"find_pair(trail, boxes, goal, base, has_holes, {_SCORED}, {_TESTED}, {_SWAP})",
            "sum": "find_heaviest(trail, boxes, goal, base)",
        }
        with source.function(f"propose(g, goal, base, has_holes, {PARAMETERS})"):
            for kind, call in finders.items():
                if numbers := [f"goal == {number}" for number, goal in enumerate(self.goals) if goal.kind == kind]:
                    with source.block(f"if {' or '.join(numbers)}"):
                        source.line(f"return {call}")
            source.line("return 0")

    def _terms(self) -> list[Term]:
        return list(dict.fromkeys(term for feature in self._method.features for term in feature.terms))

    def _term(self, term: Term, rank: str) -> Value:
        domain = self.domains[_is_of_pairs(term)]
        with self._expressions.binding(0, Binding(rank, domain)):
            value = self._expressions.value(term.value)
        is_member = f"({domain.holds(rank, term.domain.detail)})" if term.domain else "1"
        return Value(value.v, self._source.all_of(value.ok, is_member))

    def _addend(self, term: Term, rank: str) -> str:
        value = self._term(term, rank)
        return f"({value} if {value.ok} else 0)"

    def _measured(self, feature: Feature) -> str:
        if feature.sign is not None:
            return self._source.ranked(self._term(feature.terms[0], "r"), feature.terms[0].value.kind, feature.sign)
        totals = self._totals
        return " + ".join(f"{totals[term]}[r]" if term in totals else self._addend(term, "r") for term in feature.terms)

    def _score(self, code: str, number: int) -> str:
        (term,), sign = self._method.features[number]
        return self._source.variable(self._source.unranked(code, term.value.kind, sign or "").v)

    def _each_goal(self, steps: Sequence[Step | None]) -> Iterator[tuple[Goal, Step]]:
        """Open a block for each goal that has such a step. The others pass."""
        for number, (goal, step) in enumerate(zip(self.goals, steps, strict=True)):
            if step:
                with self._source.block(f"if goal == {number}"):
                    yield goal, step
        self._source.line("return 1")

    def _write_test(self, step: Step, first: Binding, second: Binding) -> None:
        with self._expressions.binding(0, first), self._expressions.binding(1, second):
            self._source.line(f"return {self._expressions.value(step)}")

    def _write_beginning(self) -> None:
        self._source.line("spent = 0")

    def _write_event(self) -> None:
        source, plan, named = self._source, self.plan, self._method.named
        self._write_entry()
        with source.block("for rank in range(trail.width)"):
            source.line("trail.entries[entry + trail.clock + rank] = found.clocks[at * trail.width + rank]")
        source.line(f"measure(g, r, entry, {PARAMETERS})")
        self._write_totals("-")
        source.line(f"swap(entry, {PARAMETERS})")
        self._write_totals("+")
        source.line(
            f"measure(g, r, head_of(trail, r), {PARAMETERS})", "raise_peaks(trail, peaks, g, r, head_of(trail, r))"
        )
        read = {part for part in walk(plan.query.when) if isinstance(part, Var)}
        is_read = source.constant(np.array([each.variable in read for each in plan.inputs]))
        changes = f"variable != {TICK} and {is_read}[variable] and {_column(trail.CODE)} != code"
        if named is not None:
            changes += f" and {source.constant(np.array([node in named for node in plan.nodes]))}[nodes[at]]"
        if uses(plan.query.when, {"nodes"}) and self.domains[False].seen:
            changes += f" or {_column(trail.SEEN)} != seen"
        source.line(f"{_column(trail.MATTERS)} = 1 if {changes} else 0")

    def _write_totals(self, sign: str) -> None:
        with self._source.section():
            for term, table in self._totals.items():
                self._source.line(f"{table}[r] {sign}= {self._addend(term, 'p')}")

    def _write_cut(self, event: str) -> None:
        source, nodes, per_key = self._source, self.domains[False], self.plan.query.per_key
        with source.block("if at + 1 == count or times[at + 1] != t" + " or keys[at + 1] != g" * per_key):
            source.line(f"verdict, is_searched = {UNMATCHED}, 0")
            with source.block("if t >= boxes.start"):
                source.line(f"is_searched = may_match(trail, boxes, peaks, g, {nodes.count}, {_MEASURE}, {_SCORED})")
                with source.only_if("1" if self.plan.condition.step.fallible else "is_searched"):
                    source.line(f"verdict = holds(g, {PARAMETERS})")
            with source.block(f"if verdict == {FAILED}"):
                source.line("found.verdicts[at] = verdict", "return end")
            source.line(f"is_searched &= verdict == {UNMATCHED}")
            with source.block("if is_searched"):
                holds = f"lambda: holds(g, {PARAMETERS})"
                propose = f"lambda goal, base, has_holes: propose(g, goal, base, has_holes, {PARAMETERS})"
                source.line(
                    f"enlist(trail, boxes, g, {nodes.count}, lambda rank: {nodes.node_of('rank')}, {_MEASURE})",
                    f"boxes.tally[{SPENT}] = 0",
                    f"verdict = search(trail, boxes, g, {holds}, {_SCORED}, {propose}, {_SWAP})",
                    f"spent += boxes.tally[{SPENT}]",
                )
                with source.block(f"if verdict != {MATCHED}"):
                    source.line(f"restore(trail, {nodes.count}, {_SWAP})")
                with source.block(f"if verdict == {UNDECIDED} and boxes.tally[{LIMIT}] < boxes.most_steps"):
                    source.line("found.spent[0] += spent", "return at")
            for step, name in zip(self.steps, self.outputs.values(), strict=True):
                source.line(f"{name}[at] = {source.encoded(self._expressions.value(step), step.kind)}")
            with source.block(f"if verdict == {MATCHED}"):
                source.line("note_witness(trail, found, g, at)", f"restore(trail, {nodes.count}, {_SWAP})")
            is_no_cut = f"verdict == {UNMATCHED} and variables[at] == {TICK} and codes[at] == {ONLY_IF_MATCHED}"
            source.line(f"found.verdicts[at] = {NO_CUT} if {is_no_cut} else verdict")
            with source.block("if spent > boxes.quota"):
                source.line("found.spent[0] += spent", "return at + 1")

    def _write_sweep(self) -> None:
        super()._write_sweep()
        self._source.line("found.spent[0] += spent")


class PossiblePrograms(Programs):
    def __init__(self, plan: Plan) -> None:
        def at_witnesses(outputs: Sequence[Output | None]) -> Program | None:
            steps = [output.step for output in outputs if output]
            return TrailProgram(plan, steps, every_cut=False) if steps else None

        self.plan, self.residual, self.sieve = plan, None, None
        self.native = [at for at, number in enumerate(plan.numbers) if number.step.is_native]
        self.condition = SearchProgram(plan, [plan.numbers[at].step for at in self.native])
        self.measured = at_witnesses([number for number in plan.numbers if not number.step.is_native])
        self.shown = at_witnesses([*plan.shown, plan.why])


def _column(column: int) -> str:
    return f"trail.entries[entry + {column}]"


def _swapped(column: int, cell: str) -> str:
    return f"{_column(column)}, {cell} = {cell}, {_column(column)}"


def _is_of_pairs(term: Term) -> bool:
    return bool(term.domain and term.domain.detail and term.domain.detail.by_pair)
