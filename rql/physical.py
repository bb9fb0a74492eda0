"""The physical plan: what a query reads, the typed steps that it takes at a cut, and where the results go.

A step's `op` is an operator of `rql.operators`, or one of these:

| Step | Arguments | Detail |
|---|---|---|
| `const`, `null` | | The `Const`, or a tuple of them for a set |
| `member`, `bound` | | The depth of the loop that binds it, over a domain or over values |
| `at` | A `member`, or a node as text | The `Input` |
| `written`, `aged` | The same. `aged` is the age as of the write, or of the last bound that it passed | The `Input` |
| `now` | | |
| `node`, `key` | A `member` that is a pair; under PER KEY, `key` has none | |
| `alive`, `run` | A node | |
| `state` | | The `Input`, all of whose values a row shows |
| `box`, `truth`, `float`, `int`, `name` | A value to convert: to an object, condition, number, or node's name | |
| `order`, `unorder` | A text, to its place among all texts; and back | |
| `among` | A value | The constants that it may equal |
| `if`, `set`, `tuple` | As in the query | |
| `domain` | | The `Input` whose holders it is, or None for NODES |
| `listed`, `gathered` | Values; or a source and an element. Each is a source of machine words | A `Fold` |
| `members` | A set or a list, as a source of objects | |
| `fold` | A source, an element, and KTH's rank | A `Fold` |
| `running`, `pairs` | A `fold`, which is kept up to date at each write | Whether `pairs` is symmetric |
| `prev`, `delay`, `last_when`, `once`, `since` | As in `rql.tree`. It has a state for each choice of nodes | A `Past` |
| `recall` | One of those, and the `member` for each of its nodes | |
| `cause`, `causes`, `attempt` | As in `rql.witnesses` | |
"""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from retroscope.rql.check.types import NumberKind, Typer
from retroscope.rql.columns import Column
from retroscope.rql.finishing import Finishing
from retroscope.rql.tree import INFINITE_NS, TEMPORAL, Expr, Query, Var

MAX_STEPS_PER_CUT = 10**8
MOST_STEPS_IN_SEARCH = 20_000_000
FEW_NODES = 16  # with more, most keys are thought to live on only some of them

Purpose = Literal["answer", "watch", "monitor", "timeline", "moment"]


class Kind(enum.Enum):
    """How a value is held. All but OBJECT fit a machine word."""

    NULL = "NULL"
    BOOL = "boolean"
    INT = "integer"
    FLOAT = "float"
    NUMBER = "integer or float"  # held as a float, so it serves only where 1 need not be told from 1.0
    TEXT = "text"  # held as its number in a list of texts, in which the nodes' names come first
    OBJECT = "object"


class Input(NamedTuple):
    variable: Var
    number: int  # its place among the query's variables
    kind: Kind
    by_pair: bool  # it has a value for each (node, key) pair, rather than for each node


class Fold(NamedTuple):
    name: str  # an aggregate, or "list" for the elements themselves
    depth: int


class Past(NamedTuple):
    nodes: int  # how many bound nodes it names; they are the members of depth 0, 1, ...
    is_local: bool  # it names one, and depends on that node alone
    is_timed: bool  # its value can change between writes


class AgeBound(NamedTuple):
    number: int  # of an input
    node: int  # a place in the plan's nodes, or -1 for all
    age_ns: int


@dataclass(frozen=True, slots=True)
class Step:
    op: str
    kind: Kind
    args: tuple[Step, ...] = ()
    detail: Any = None
    checked: bool = False  # the result may not fit its kind, and the search must then start again with objects
    rejects: bool = False  # its operands' types are tested at each cut
    expr: Expr | None = field(default=None, compare=False)  # what a type error here is blamed on
    # These follow from the rest.
    free: frozenset[int] = field(init=False, compare=False)  # the depths of the loops around it that it reads
    fallible: bool = field(init=False, compare=False)
    is_native: bool = field(init=False, compare=False)  # no part of it is an object
    has_loop: bool = field(init=False, compare=False)
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        free = {self.detail} if self.op in ("member", "bound") else set().union(*(arg.free for arg in self.args))
        if self.op in ("fold", "gathered"):
            free.discard(self.detail.depth)
        is_state = self.op in TEMPORAL or self.op == "pairs" or (self.op == "running" and not self.args[0].fallible)
        derived = {
            "free": frozenset(() if self.op in TEMPORAL else free),
            "fallible": self.op != "attempt" and (self.rejects or any(arg.fallible for arg in self.args)),
            "is_native": self.kind is not Kind.OBJECT and all(arg.is_native for arg in self.args),
            "has_loop": self.op == "fold" or (not is_state and any(arg.has_loop for arg in self.args)),
            "_hash": hash((self.op, self.kind, self.args, self.detail)),
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)

    def __hash__(self) -> int:
        return self._hash


def in_order(steps: Iterable[Step]) -> list[Step]:
    """Return each distinct part of some steps once, after its own parts."""
    seen: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step not in seen:
            for arg in step.args:
                visit(arg)
            seen[step] = None

    for step in steps:
        visit(step)
    return list(seen)


def work(steps: Iterable[Step], nodes: int, pairs: int) -> float:
    """Estimate the steps taken at one cut, given how many members each kind of domain has."""

    def members(source: Step) -> float:
        match source.op:
            case "domain":
                return pairs if source.detail and source.detail.by_pair else nodes
            case "gathered" | "members":
                return members(source.args[0])
        return len(source.args) if source.op in ("listed", "set") else 4  # a guess at the size of a stored set

    def inline(step: Step) -> float:
        match step.op:
            case "fold" | "gathered":
                source, element, *rest = step.args
                return members(source) * nested(element) + sum(map(nested, (source, *rest)))
            case "running" | "pairs":
                element = step.args[0].args[1]
                return inline(element) * (2 if step.op == "pairs" else 1)
        return 1 + sum(map(nested, step.args))

    def nested(step: Step) -> float:
        """A step that reads no loop's member is taken once a cut, wherever it stands."""
        return inline(step) if step.free else 1

    parts = in_order(steps)
    kept = {step.args[0] for step in parts if step.op in ("running", "pairs")}
    return sum(
        inline(step) * (float(nodes) ** step.detail.nodes if step.op in TEMPORAL and not step.detail.is_local else 1)
        for step in parts
        if not step.free and step not in kept
    )


@dataclass(frozen=True, slots=True)
class Output:
    """An expression that the plan evaluates, as the rules left it and as a step."""

    name: str
    expr: Expr
    rules: tuple[str, ...]
    step: Step


class Term(NamedTuple):
    domain: Step | None  # the members for which it counts; None for every node
    value: Step  # of the member at depth 0


class Feature(NamedTuple):
    """An integer that depends on one node's writes alone. Of a state that matches, POSSIBLY knows that it is high."""

    terms: tuple[Term, ...]
    sign: Literal["", "-"] | None = None  # None for the sum of the terms; else the rank of the one term, or its reverse


class Goal(NamedTuple):
    """Something that is true of every state that matches. See `rql.possibly.goals`."""

    kind: Literal["some", "pair", "sum"]
    feature: int  # a pair's second node has the next one
    least: int = 0  # of a sum
    scored: Step | None = None  # a pair's condition on its two features, as the `bound` values of depth 0 and 1
    is_equal: bool = False  # those two must also be equal
    test: Step | None = None  # and the rest of its condition, on the members of depth 0 and 1


class Case(NamedTuple):
    required: int | None  # a feature that no node may have below zero
    goals: tuple[Goal, ...]


class Method(NamedTuple):
    """How POSSIBLY searches: a state can match only if it meets all the goals of some case."""

    features: tuple[Feature, ...]
    cases: tuple[Case, ...]
    is_exact: bool  # the first state that is tried matches, if any does
    named: frozenset[str] | None  # if the condition reads only nodes that it names, those
    steps_per_state: int  # an estimate of what it takes to test the condition
    is_native: bool  # the search is compiled, unless a number outgrows its machine word

    @property
    def most_steps(self) -> int:
        """The limit on the search of one cut."""
        return MOST_STEPS_IN_SEARCH if self.is_native else MOST_STEPS_IN_SEARCH // 40

    @property
    def steps(self) -> list[Step]:
        of_terms = (step for feature in self.features for term in feature.terms for step in term)
        of_goals = (step for case in self.cases for goal in case.goals for step in (goal.scored, goal.test))
        return [step for step in (*of_terms, *of_goals) if step]


@dataclass(frozen=True, slots=True)
class Plan:
    """`condition`, and the `numbers` that are native, are evaluated at every cut. The rest only where needed."""

    purpose: Purpose
    typed: Query  # as it was written
    query: Query  # without the clauses that its purpose ignores
    typer: Typer
    nodes: tuple[str, ...]  # those that the query sees, sorted
    has_begun: bool  # its first write was made by a node that is not among them
    inputs: tuple[Input, ...]
    is_sparse: bool  # a key has room only for the nodes that have written it
    condition: Output  # WHEN, or those of its conjuncts that need no objects
    residual: Output | None  # the other conjuncts, for the cuts at which `condition` is not false
    numbers: tuple[Output, ...]  # the items that are measured over time, or sorted by
    shown: tuple[Output, ...]  # the items that a row shows as they are at one cut
    why: Output | None
    kinds: tuple[NumberKind, ...]  # of the query's items
    columns: tuple[Column, ...]
    values_in_row: int  # an estimate
    lookback_ns: int | None  # how long before a shard its operators must start; None if their state must be carried
    looks_back: bool
    counts_cuts: bool  # it has PREV(e), so one more cut would change its values
    timed: tuple[Step, ...]  # the look-backs that make cuts, and an `aged` for each input whose ages do
    age_bounds: tuple[AgeBound, ...]
    lives: Literal["", "own", "all"]  # the nodes whose runs make cuts: none, those in `nodes`, or any in the store
    drops_retired: bool  # it reads NODES, from which a node has been retired
    finishing: Finishing | None
    method: Method | None  # of POSSIBLY, whose `condition` is all of its operand

    @property
    def outputs(self) -> list[Output]:
        return [each for each in (self.condition, self.residual, *self.numbers, *self.shown, self.why) if each]

    @property
    def reads_runs(self) -> bool:
        return bool(self.lives) or self.query.live or self.drops_retired

    @property
    def is_timed(self) -> bool:
        """Whether it can have a cut at which nothing is written."""
        return bool(self.timed) or self.reads_runs

    @property
    def starts_lean(self) -> bool:
        """Whether a start state may leave out the keys that have been unset."""
        forgets_keys = self.finishing is not None and self.finishing.forgets_nodes and not self.looks_back
        has_witnesses = self.query.is_possibly and (self.query.shape is None or self.why is not None)
        return (forgets_keys and not has_witnesses) or not self.query.per_key

    @property
    def stops_at_limit(self) -> bool:
        """A WATCH counts its rows itself, since it may have to read the past again."""
        return self.purpose == "answer" and self.query.stops_at_limit

    @property
    def is_standing(self) -> bool:
        """Whether it follows the store as that grows."""
        return self.purpose in ("watch", "monitor")

    @property
    def reach_ns(self) -> int | None:
        """How long before a cut the state can matter to it; None for all of history."""
        return (
            None if self.lookback_ns is None or self.lookback_ns == INFINITE_NS else self.lookback_ns + self.looks_back
        )
