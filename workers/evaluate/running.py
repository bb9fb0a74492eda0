"""The code for the aggregates that are kept up to date at each write."""

from __future__ import annotations

import numpy as np

from retroscope.rql.physical import Input, Kind, Step, in_order
from retroscope.rql.tree import LIVES
from retroscope.workers.evaluate.accumulators import END, MOST_PARTS, tree_size
from retroscope.workers.evaluate.expressions import Binding, Expressions
from retroscope.workers.evaluate.folds import Folds, add_integer, float_sum_tables, float_term, float_total
from retroscope.workers.evaluate.layout import Domain
from retroscope.workers.evaluate.source import FLOATS, Source, Value
from retroscope.workers.scan.batch import MISSING

_TALLIES = {"cardinality": "Tally", "sum": "SumTally"}


class _Tree:
    """A tree of `accumulators` for each group."""

    def __init__(self, source: Source, domain: Domain) -> None:
        self.table = source.table("tree", tree_size, by_pair=domain.by_pair, fill=MISSING, is_derived=True)
        self.place = f"{f'g * tree_size({domain.width})' if domain.per_key else 0}, {domain.width}"
        self.best = f"{self.table}[{self.place.rpartition(',')[0]}]"

    def put(self, rank: str, code: str) -> str:
        return f"put_best({self.table}, {self.place}, {rank}, {code})"


class Kept:
    """What a `running` or a `pairs` step has in common. While an element is a type error, its members are visited."""

    def __init__(self, expressions: Expressions, step: Step) -> None:
        self._expressions, self._source = expressions, expressions.source
        self._fold, self._is_symmetric = step.args[0], bool(step.detail)
        parts = in_order([step])
        self.inputs = {part.detail.number for part in parts if isinstance(part.detail, Input)}
        self.reads_nodes = any(part.op == "domain" and part.detail is None for part in parts)
        self.domain = self._domain_of(self._fold)
        self.reads_lives = any(part.op in LIVES for part in parts) or bool(self.reads_nodes and self.domain.membership)
        name = self._fold.detail.name
        is_derived, has_total = name in ("kth", "cardinality"), name not in ("min", "max")
        self._total = f"{self._source.table('total', is_derived=is_derived)}[g]" if has_total else ""
        self._faults = f"{self._source.table('faults')}[g]" if self._fold.args[1].fallible else ""

    def read(self) -> Value:
        source, fold = self._source, self._fold
        ranks = [self._expressions.value(rank) for rank in fold.args[2:]]
        doubts = " or ".join(filter(None, [self._faults, self._doubt(), *(rank.fault for rank in ranks)]))
        if not doubts:
            return self._result(ranks)
        return source.either(doubts, lambda: self._expressions.value(fold), lambda: self._result(ranks), fold.fallible)

    def _result(self, ranks: list[Value]) -> Value:
        return Value(self._source.let(self._total + " > 0" * (self._fold.kind is Kind.BOOL)))

    def _doubt(self) -> str:
        return ""

    def _domain_of(self, fold: Step) -> Domain:
        holders_of = fold.args[0].detail
        return self._expressions.domains[bool(holders_of and holders_of.by_pair)]


class Running(Kept):
    def __init__(self, expressions: Expressions, step: Step) -> None:
        super().__init__(expressions, step)
        source, domain, element = self._source, self.domain, self._fold.args[1]
        self.looks_back = any(part.op == "recall" for part in in_order([element]))
        self._name, self._kind = self._fold.detail.name, element.kind
        self._faulty = domain.table("faulty", dtype=np.int8) if self._faults else ""
        self._is_tallied = self._kind is Kind.OBJECT and self._name != "count"
        if self._is_tallied:
            self._tally = f"{source.table('tally', fill=None, dtype=object)}[g]"
        elif self._name in ("min", "max", "kth"):
            self._trees = [_Tree(source, domain) for _ in range(1 + (self._name == "kth"))]
        elif self._name == "cardinality":
            self._columns = columns = len(element.args) if element.op == "tuple" else 1
            self._held = domain.table("held", columns, MISSING, derived=True)
            self._links = domain.table("links", 6, END, np.int32, derived=True)
            self._fresh = source.table("fresh", lambda _: columns, is_scratch=True)
        elif self._fold.kind in FLOATS:
            self._held = domain.table("held", dtype=np.float64)
            self._parts, self._spare = float_sum_tables(source, is_scratch=False)
        else:
            self._held = domain.table("held")

    def refresh(self, rank: str) -> None:
        """Take in the element of a member that may have changed."""
        source, expressions, fold = self._source, self._expressions, self._fold
        with source.section(), expressions.binding(fold.detail.depth, Binding(rank, self.domain)):
            value, is_member = expressions.value(fold.args[1]), f"({self.domain.holds(rank, fold.args[0].detail)})"
            if self._faults:
                faulty, flag = f"{self._faulty}[{self.domain.cell(rank)}]", f"{is_member} & ({value.fault} is not None)"
                source.line(f"{self._faults} += ({flag}) - {faulty}", f"{faulty} = {flag}")
            is_own_value = fold.args[1].op == "at" and fold.args[1].detail == fold.args[0].detail
            self._put(rank, value if is_own_value else Value(value.v, source.all_of(value.ok, is_member)))

    def _put(self, rank: str, element: Value) -> None:
        source, domain, name, kind = self._source, self.domain, self._name, self._kind
        if self._is_tallied:
            source.line(self._made_tally(), f"{self._tally}.put({rank}, {element} if {element.ok} else None)")
        elif name in ("min", "max"):
            source.line(self._trees[0].put(rank, source.ranked(element, kind, "-" * (name == "min"))))
        elif name == "kth":
            (top, rest), code = self._trees, source.ranked(element, kind, "")
            source.line(f"{self._total} += put_ranked({top.table}, {rest.table}, {top.place}, {rank}, {code})")
        elif name == "cardinality":
            first, *others = element.v.split(", ")
            codes = [source.encoded(Value(first, element.ok), kind), *others]
            source.line(*(f"{self._fresh}[{at}] = {code}" for at, code in enumerate(codes)))
            tables = f"{self._held}, {self._links}, g, {domain.width}"
            source.line(f"{self._total} += put_distinct({tables}, {rank}, {self._fresh}, {self._columns})")
        else:
            held = f"{self._held}[{domain.cell(rank)}]"
            if self._fold.kind in FLOATS:
                term = float_term(source, self._fold, element)
                source.line(
                    *(f"add_exactly({self._parts}, g * {MOST_PARTS}, {self._spare}, {x})" for x in (f"-{held}", term))
                )
            else:
                term = source.let(element.ok if name == "count" else f"{element} if {element.ok} else 0")
                add_integer(source, self._fold, self._total, term, held)
            source.line(f"{held} = {term}")

    def _made_tally(self) -> str:
        return f"{self._tally} = {self._tally} or {_TALLIES.get(self._name, 'RankTally')}()"

    def _doubt(self) -> str:
        if not self._is_tallied:
            return ""
        self._source.line(self._made_tally())
        return f"{self._tally}.is_odd()"

    def _result(self, ranks: list[Value]) -> Value:
        source, name = self._source, self._name
        k = "".join(f"{rank} if {rank.ok} else 0" for rank in ranks)
        if self._is_tallied:
            return Value(v := source.let(f"{self._tally}.{name}({k})"), source.let(f"{v} is not None"))
        if name in ("min", "max"):
            return source.unranked(self._trees[0].best, self._kind, "-" * (name == "min"))
        if name == "kth":
            (top, rest), sizes = self._trees, self._total.removesuffix("[g]")
            return source.unranked(f"kth_code({top.table}, {rest.table}, {sizes}, g, {top.place}, {k})", self._kind, "")
        if self._fold.kind in FLOATS:
            return float_total(source, self._fold, self._parts, f"g * {MOST_PARTS}")
        return super()._result(ranks)


class Pairs(Kept):
    """The number of pairs for which a condition is true. A write takes the writer's pairs out, and puts them back."""

    def count(self, folds: Folds, ranks: tuple[str, str], sign: str) -> None:
        """`ranks` has the writer's rank among the nodes and among the pairs, or "" where it is not a member."""
        source, outer, inner = self._source, self._fold, self._fold.args[1]
        own = [ranks[self._domain_of(fold).by_pair] for fold in (outer, inner)]
        with source.only_if(" or ".join(filter(None, (self._total, self._faults))) if sign == "-" else "1"):
            if own[0]:
                self._count_with(folds, outer, own[0], inner, "", sign)
            if own[1] and not self._is_symmetric:
                self._count_with(folds, inner, own[1], outer, own[0], sign)

    def _count_with(self, folds: Folds, fixed: Step, rank: str, varied: Step, done: str, sign: str) -> None:
        """Count the pairs that have one member in one of the two places, without the other member `done`."""
        source, expressions, domain = self._source, self._expressions, self._domain_of(fixed)
        body = self._fold.args[1].args[1]
        with (
            source.block(f"if {domain.holds(rank, fixed.args[0].detail)}"),
            expressions.binding(fixed.detail.depth, Binding(rank, domain)),
        ):
            expressions.hoist(body, {fixed.detail.depth})
            with (
                folds.members(varied.args[0]) as other,
                source.only_if(f"{other.name} != {done}" if done else "1"),
                expressions.binding(varied.detail.depth, other),
            ):
                value = expressions.value(body)
                source.line(f"{self._total} {sign}= {value}")
                source.line(*[f"{self._faults} {sign}= {value.fault} is not None"] * bool(value.fault))
