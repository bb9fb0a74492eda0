"""The checked form of a query: frozen trees in which every name is resolved.

Nearly everything is an `Op`, so that a pass over a tree needs few cases. The checker emits these operators:

| Operators | Arguments |
|---|---|
| `neg abs floor ceil not isnull alive` | one value |
| `+ - * / % = != < <= > >= and or` | two values |
| `if` | condition, then, else |
| `at` | a `Var` and a node's name |
| `item` | a record and a field's name, or a list and a position |
| `nodes` | none: the set NODES |
| `node` | a `Bound` whose `Each` ranges over a `Var` |
| `set` | any number of members |
| `asset` | one value: a list becomes its set, and anything else stays as it is |
| `collect flatten count sum min max avg cardinality exists` | one collection; `collect` gives its set |
| `kth` | a collection and a rank |
| `union intersect except subset propersubset` | two sets or lists |
| `in` | a value and a set or list |
| `prev since once` | a value; two conditions; a condition and, optionally, a `Const` window in nanoseconds |

A collection is a `Var`, an `Each`, or any expression whose value is a set or a list. A `Var` stands only as a
collection, as the source of an `Each`, under `at`, or as a whole item; an `Each` stands only as a collection.
FORALL is `not exists not`, ALWAYS is `not once not`, and a generator's `IF p` is the element `if(p, e, NULL)`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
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
TEMPORAL = frozenset({"prev", "once", "since"})


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    expr: Expr


@dataclass(frozen=True, slots=True)
class Episodes:
    lasting_ns: int = 0


@dataclass(frozen=True, slots=True)
class Summary:
    every_ns: int | None = None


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
    nodes: frozenset[str] | None = None  # AT NODES
    start: int | None = None  # ON TIME or LAST, in epoch nanoseconds, both ends included
    end: int | None = None
    shape: Episodes | Summary | None = None
    order: Order | None = None
    limit: int | None = None
    explain: bool = False
    selects_all: bool = False

    @property
    def stops_at_limit(self) -> bool:
        """LIMIT 0 does not stop a search, or it would find no match by not looking."""
        return bool(self.limit) and self.shape is None and self.order is None


def op(name: str, *args: Expr) -> Op:
    return Op(name, args)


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
