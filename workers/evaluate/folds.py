"""The code for an aggregate or a quantifier that visits every member."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from retroscope.rql.check.types import EXACT_IN_FLOAT
from retroscope.rql.lowering import FITS_INT64, SUMS_WITHOUT_OVERFLOW
from retroscope.rql.operators import OPERATORS
from retroscope.rql.physical import Kind, Step
from retroscope.workers.evaluate.accumulators import MOST_PARTS
from retroscope.workers.evaluate.expressions import Binding, Expressions
from retroscope.workers.evaluate.source import FLOATS, Source, Value

MOST_CAUSES_VISITED = 400


class Folds:
    def __init__(self, expressions: Expressions) -> None:
        self._expressions = expressions
        self._source = expressions.source
        expressions.readers["fold"] = self._fold

    def _fold(self, step: Step) -> Value:
        source, name, kind = self._source, step.detail.name, step.args[1].kind
        fault = source.variable("None") if step.fallible else ""
        ranks = [self._expressions.value(rank) for rank in step.args[2:]]
        if name == "exists":
            found = source.variable("0")
            with self._elements(step, fault) as element, source.block(f"if {element}"):
                source.line(f"{found} = 1", "break")
            return source.spoiled(Value(found), Kind.BOOL, fault and source.let(f"None if {found} else {fault}"))
        if name == "count":
            result = Value(source.variable("0"))
            with self._elements(step, fault) as element:
                source.line(f"{result} += {element.ok}")
        elif kind is Kind.OBJECT:
            return self._of_objects(step, fault, ranks)
        elif name == "sum":
            result = self._sum(step, fault)
        elif name in ("min", "max"):
            best, sign = source.variable("MISSING"), "-" * (name == "min")
            with self._elements(step, fault) as element:
                source.line(f"{best} = max({best}, {source.ranked(element, kind, sign)})")
            result = source.unranked(best, kind, sign)
        elif name == "cardinality":
            result = Value(source.let("keep_distinct({}, {})".format(*self._gather(step, fault))))
        else:
            (codes, count), (k,) = self._gather(step, fault), ranks
            source.line(f"sort({codes}, {count})")
            result = source.unranked(
                f"{codes}[{count} - {k}] if {k.ok} & ({k} > 0) & ({k} <= {count}) else MISSING", kind, ""
            )
        return source.spoiled(result, step.kind, source.first_fault(fault, *(rank.fault for rank in ranks)))

    def _sum(self, step: Step, fault: str) -> Value:
        source = self._source
        if step.kind not in FLOATS:
            total = source.variable("0")
            with self._elements(step, fault) as element:
                add_integer(source, step, total, f"{element} if {element.ok} else 0", "0")
            return Value(total)
        parts, spare = float_sum_tables(source, is_scratch=True)
        source.line(f"{parts}[0] = 0.0")
        with self._elements(step, fault) as element:
            source.line(f"add_exactly({parts}, 0, {spare}, {float_term(source, step, element)})")
        return float_total(source, step, parts, "0")

    def _of_objects(self, step: Step, fault: str, ranks: list[Value]) -> Value:
        source, name = self._source, step.detail.name
        found = source.variable("[]")
        with self._elements(step, fault, in_order=name.endswith("cause")) as element, source.block(f"if {element.ok}"):
            source.line(f"{found} += {element}" if name.endswith("cause") else f"{found}.append({element})")
            if name.endswith("cause"):
                source.line("break" if name == "first cause" else f"if len({found}) >= {MOST_CAUSES_VISITED}: break")
        elements = source.spoiled(Value(source.let(f"tuple({found})")), Kind.OBJECT, fault)
        if name not in OPERATORS:
            return elements
        boxed = [self._expressions.boxed(rank, arg.kind) for rank, arg in zip(ranks, step.args[2:], strict=True)]
        return self._expressions.on_objects(step, name, [elements, *boxed])

    def _gather(self, step: Step, fault: str) -> tuple[str, str]:
        """Put in a table the ranked codes of some values, or of a fold's elements. Return it, and their number."""
        source, root = self._source, step
        while root.op in ("fold", "gathered"):
            root = root.args[0]
        by_pair, listed = root.op == "domain" and bool(root.detail and root.detail.by_pair), len(root.args)
        codes = source.table("scratch", lambda width: max(width, listed) + 1, by_pair=by_pair, is_scratch=True)
        count = source.variable("0")

        def append(value: Value, kind: Kind) -> None:
            source.line(f"{codes}[{count}] = {source.ranked(value, kind, '')}", f"{count} += {value.ok}")

        if step.op == "listed":
            for arg in step.args:
                append(self._expressions.value(arg), step.kind)
        else:
            with self._elements(step, fault) as element:
                append(element, step.args[1].kind)
        return codes, count

    @contextlib.contextmanager
    def _elements(self, step: Step, fault: str, *, in_order: bool = False) -> Iterator[Value]:
        """Loop over a source, and yield the element. `fault` takes the first type error."""
        source, expressions, (members, element, *_) = self._source, self._expressions, step.args
        expressions.hoist(element, range(step.detail.depth))
        with self.members(members, fault, in_order=in_order) as bound, expressions.binding(step.detail.depth, bound):
            source.line(*["pause()"] * (element.has_loop and bool(element.free)))
            value = expressions.value(element)
            source.line(*[f"{fault} = {fault} or {value.fault}"] * bool(value.fault))
            yield value

    @contextlib.contextmanager
    def members(self, step: Step, fault: str = "", *, in_order: bool = False) -> Iterator[Binding]:
        source, each = self._source, self._source.name("each")
        if step.op == "domain":
            domain = self._expressions.domains[bool(step.detail and step.detail.by_pair)]
            ranks = "ranks_in_order(g)" if in_order and domain.is_ranked else f"range({domain.count})"
            with source.block(f"for {each} in {ranks}"), source.block(f"if {domain.holds(each, step.detail)}"):
                yield Binding(each, domain)
        elif step.op == "members":
            collection, found = self._expressions.value(step.args[0]), source.variable("()")
            source.line(*[f"{fault} = {fault} or {collection.fault}"] * bool(collection.fault))
            with source.block(f"if {collection.ok}"), self._expressions.catching(step, "_", fault):
                source.line(f"{found} = members_of({collection})")
            with source.block(f"for {each} in {f'sorted({found}, key=rank)' if in_order else found}"):
                yield Binding(each)
        else:
            codes, count = self._gather(step, fault)
            if step.detail.name == "collect" or in_order:
                source.line(f"{count} = keep_distinct({codes}, {count})")
            with source.block(f"for {each} in range({count})"):
                yield Binding(source.variable(source.unranked(f"{codes}[{each}]", step.kind, "").v))


# A running sum uses these too.


def add_integer(source: Source, step: Step, total: str, new: str, old: str) -> None:
    if step.checked:
        source.check("1", f"float({total}) + float({new}) - float({old})", FITS_INT64)
    source.line(f"{total} += ({new}) - {old}")


def float_sum_tables(source: Source, *, is_scratch: bool) -> tuple[str, str]:
    parts = source.table("parts", lambda _: MOST_PARTS, dtype=np.float64, is_scratch=is_scratch)
    return parts, source.table("spare", lambda _: 2 * MOST_PARTS, dtype=np.float64, is_scratch=True)


def float_term(source: Source, step: Step, element: Value) -> str:
    if step.checked:
        source.check(element.ok, element.v, SUMS_WITHOUT_OVERFLOW)
    return source.let(f"float({element}) if {element.ok} else 0.0")


def float_total(source: Source, step: Step, parts: str, base: str) -> Value:
    total = source.let(f"exact_total({parts}, {base})")
    if step.checked and step.kind is Kind.NUMBER:
        source.check("1", total, EXACT_IN_FLOAT)
    return Value(total)
