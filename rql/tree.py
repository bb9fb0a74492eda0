"""The checked form of a query: frozen trees in which every name is resolved.

Nearly everything is an `Op`, so that a pass over a tree needs few cases. The checker emits these operators:

| Operators | Arguments |
|---|---|
| `neg abs floor ceil not isnull alive run` | one value |
| `+ - * / % = != < <= > >= and or` | two values |
| `if` | condition, then, else |
| `at` | a `Var` and a node's name |
| `item` | a record and a field's name, or a list and a position |
| `nodes` | none: the set NODES |
| `node key` | a `Bound` whose `Each` ranges over a `Var` |
| `age` | such a `Bound`, or an `at` |
| `aged` | the same, then the `Const` bounds that it is compared with; its value is exact only as to those |
| `set` | any number of members |
| `asset` | one value: a list becomes its set, and anything else stays as it is |
| `collect flatten count sum min max avg cardinality exists` | one collection; `collect` gives its set |
| `kth` | a collection and a rank |
| `union intersect except subset propersubset` | two sets or lists |
| `in` | a value and a set or list |
| `once`, `since` | one condition, or two; then, if it has a window, the `Const` nanoseconds to its near and far ends |
| `prev`, `delay`, `last_when` | a value; a value and `Const` nanoseconds; a value and a condition |

A collection is a `Var`, an `Each`, or any expression whose value is a set or a list. A `Var` stands only as a
collection, as the source of an `Each`, under `at`, or as a whole item; an `Each` stands only as a collection.
FORALL is `not exists not`, ALWAYS is `not once not`, and a generator's `IF p` is the element `if(p, e, NULL)`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeAlias


class Span(NamedTuple):
    """A stretch of the query's text, in characters from its start."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Const:
    value: bool | int | float | str | None
    # Python holds True, 1 and 1.0 equal, and trees must not.
    value_type: type = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "value_type", type(self.value))


@dataclass(frozen=True, slots=True, order=True)
class Var:
    log: str
    name: str


@dataclass(frozen=True, slots=True)
class Bound:
    """A name bound by an enclosing `Each`. No `Each` reuses the name of one around it."""

    name: str


@dataclass(frozen=True, slots=True)
class Each:
    """`element FOR name IN source`."""

    name: str
    source: Expr
    element: Expr


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    args: tuple[Expr, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)


Expr: TypeAlias = Const | Var | Bound | Each | Op

NULL = Const(None)
NODES = Op("nodes")
TEMPORAL = frozenset({"prev", "delay", "last_when", "once", "since"})
LIVES = frozenset({"alive", "run"})
INFINITE_NS = 2**63 - 1  # the far end of a window that has none


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    expr: Expr


@dataclass(frozen=True, slots=True)
class NodeNames:
    names: frozenset[str] = frozenset()
    patterns: tuple[str, ...] = ()  # in which only `*` is special

    def __contains__(self, node: str) -> bool:
        return node in self.names or any(fnmatchcase(node, pattern) for pattern in self.patterns)


@dataclass(frozen=True, slots=True)
class NodeChoice:
    """The nodes that AT NODES lets a query see. It keeps its patterns, since a store may gain nodes that match."""

    chosen: NodeNames | None = None
    hidden: NodeNames = NodeNames()

    def __contains__(self, node: object) -> bool:
        return isinstance(node, str) and (self.chosen is None or node in self.chosen) and node not in self.hidden


@dataclass(frozen=True, slots=True)
class Summary:
    every_ns: int | None = None
    percentiles: tuple[Decimal, ...] = ()

    @property
    def suffixes(self) -> tuple[str, ...]:
        """What follows an item's name in the names of its columns."""
        return "min", "max", "mean", *(f"p{each.normalize():f}" for each in self.percentiles)


@dataclass(frozen=True, slots=True)
class Episodes:
    lasting_ns: int = 0
    summary: Summary | None = None  # of the episodes, in place of a row for each


@dataclass(frozen=True, slots=True)
class Order:
    column: str
    descending: bool = False
    span: Span | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    items: tuple[Item, ...]
    logs: tuple[str, ...]
    variables: tuple[Var, ...]  # every variable that the query names, sorted; their writes make its cuts
    when: Expr = Const(True)
    per_key: bool = False
    nodes: NodeChoice = NodeChoice()
    live: bool = False  # AT LIVE NODES
    start: int | None = None  # ON TIME or LAST, in epoch nanoseconds, both ends included
    end: int | None = None
    shape: Episodes | Summary | None = None
    order: Order | None = None
    limit: int | None = None
    explain: bool = False
    selects_all: bool = False
    skew_ns: int | None = None  # WHEN is POSSIBLY(when, skew); INFINITE_NS if it gives no skew

    @property
    def is_possibly(self) -> bool:
        return self.skew_ns is not None

    @property
    def summary(self) -> Summary | None:
        """Its SUMMARY, of cuts or of episodes."""
        return self.shape.summary if isinstance(self.shape, Episodes) else self.shape

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return self.when, *(item.expr for item in self.items)

    @property
    def stops_at_limit(self) -> bool:
        """LIMIT 0 does not stop a search, or it would find no match by not looking."""
        return bool(self.limit) and self.shape is None and self.order is None


def op(name: str, *args: Expr) -> Op:
    return Op(name, args)


def window_of(look_back: Op) -> tuple[int, int] | None:
    """Return the near and the far end of the time that a look-back reaches, if it names any."""
    ends = look_back.args[{"once": 1, "delay": 1}.get(look_back.name, 2) :]
    lengths = [end.value for end in ends if isinstance(end, Const) and isinstance(end.value, int)]
    return (lengths[0], lengths[-1]) if lengths else None


def children(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Each):
        return (expr.source, expr.element)
    return expr.args if isinstance(expr, Op) else ()


def walk(expr: Expr) -> Iterator[Expr]:
    """Yield `expr` and everything in it, parents first."""
    stack = [expr]
    while stack:
        yield (top := stack.pop())
        stack.extend(reversed(children(top)))


def map_children(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    if isinstance(expr, Each):
        return Each(expr.name, change(expr.source), change(expr.element))
    return Op(expr.name, tuple(map(change, expr.args)), expr.span) if isinstance(expr, Op) else expr


def uses(expr: Expr, names: frozenset[str] | set[str]) -> bool:
    """Tell whether any operator in `expr` has one of these names."""
    return any(isinstance(part, Op) and part.name in names for part in walk(expr))


def free_names(expr: Expr) -> frozenset[str]:
    """Return the bound names that `expr` takes from around it."""
    if isinstance(expr, Bound):
        return frozenset({expr.name})
    if isinstance(expr, Each):
        return free_names(expr.source) | (free_names(expr.element) - {expr.name})
    return frozenset().union(*map(free_names, children(expr)))
