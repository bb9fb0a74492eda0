"""Why a condition is true, as an expression whose value is a list of the writes that decide it.

It has these operators of its own:

| Operator | Meaning |
|---|---|
| `cause(at, label)` | A list of the write that `at` reads, if there is one. `label` is what to call it. |
| `causes(a, ...)` | The lists end to end. A NULL counts as empty. |
| `first cause(each)`, `every cause(each)` | The first list that is not NULL, or all of them, in order of member. |
| `attempt(e)` | e, or NULL if it is a type error. |
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from retroscope.rql.rules.domains import MEMBER
from retroscope.rql.rules.quantifiers import conjuncts
from retroscope.rql.tree import NULL, TEMPORAL, Bound, Const, Each, Expr, Op, children, map_children, op, uses

# Whether rows say why they match. "all" names every member that satisfies an EXISTS, and not only the first.
Explains = bool | Literal["all"]

_NONE = op("causes")
_WHOLE = "`whole"  # no query can bind this name
_DECIDED_BY_ONE = frozenset({"exists", "min", "max", "kth"})


def with_true_ages(expr: Expr) -> Expr:
    """Of several values past a bound, it is the oldest that decides MAX."""
    if isinstance(expr, Op) and expr.name == "aged":
        return Op("age", expr.args[:1], expr.span)
    return expr if isinstance(expr, Op) and expr.name in TEMPORAL else map_children(expr, with_true_ages)


def witnesses(expr: Expr, labels: Mapping[str, str], names_all: bool = False) -> Expr:
    """`expr` has its variables as generators. `labels` gives a name to the values read through each bound name."""
    match expr:
        case Op("at", (_, holder)):
            label = labels.get(holder.name, MEMBER) if isinstance(holder, Bound) else MEMBER  # which has no name
            return op("cause", expr, Const(None if label == MEMBER else label))
        case Op("and" | "or" as name):
            # The sides that have the whole's value decide it. In a set, a NULL can be compared too.
            sides = [
                _only_if(op("=", op("set", side), Bound(_WHOLE)), witnesses(side, labels, names_all))
                for side in conjuncts(expr, (name,))
            ]
            whole = op("set", op("attempt", op("set", expr)))
            return _NONE if (found := _joined(sides)) == _NONE else op("every cause", Each(_WHOLE, whole, found))
        case Op(name, (Each() as each, *_)):
            label = each.name if name in ("exists", "collect", "flatten") else name.upper()
            within = witnesses(each.element, {**labels, each.name: label})
            if name in _DECIDED_BY_ONE:
                # Of nested quantifiers one choice is named, since a single straggler makes a pair with every node.
                is_all = names_all and name == "exists" and not uses(each.element, {"exists"})
                fold = "every cause" if is_all else "first cause"
                counts = op("=", each.element, Const(True) if name == "exists" else expr)
            else:
                fold, counts = "every cause", op("not", op("isnull", each.element))
            members = op(fold, Each(each.name, each.source, op("if", op("attempt", counts), within, NULL)))
            before = _NONE if isinstance(each.source, Each) else witnesses(each.source, labels, names_all)
            return _only_if(op("!=", expr, Const(False)), _joined([before, _NONE if within == _NONE else members]))
        case Op(name) if name in TEMPORAL:
            return _NONE  # what decided it is no longer in the state
    return _joined([witnesses(child, labels, names_all) for child in children(expr) if not isinstance(child, Each)])


def _only_if(test: Expr, found: Expr) -> Expr:
    return _NONE if found == _NONE else op("causes", op("if", op("attempt", test), found, NULL))


def _joined(lists: list[Expr]) -> Expr:
    lists = [each for each in lists if each != _NONE]
    return lists[0] if len(lists) == 1 else op("causes", *lists)
