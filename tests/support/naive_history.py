"""A query's cuts, each with its whole state, and the value of an expression at one of them."""

from typing import NamedTuple

from retroscope.rql.tree import Bound, Const, Each, Var, free_names
from tests.support.naive_operators import (
    FAULT,
    Set,
    all_of,
    any_of,
    apply,
    is_collection,
    is_true,
    rank,
    stored,
    truth,
)


class Cut(NamedTuple):
    time: int
    values: dict  # by (variable, node, key); under PER KEY the key is always None
    nodes: Set


class Choice(NamedTuple):
    """What a bound name stands for."""

    value: object
    node: str | None = None
    key: str | None = None


def histories(query, writes, runs):
    """Return the query's one `History`, or under PER KEY one for each key."""

    def is_visible(node):
        return query.nodes is None or node in query.nodes

    writes = [w for w in writes if Var(w.log, w.variable) in query.variables and is_visible(w.node)]
    # A keyed write sorts after an unkeyed one of the same time, so that it is the one that stands.
    writes.sort(key=lambda w: (w.time, w.key is not None))
    runs = [run for run in runs if is_visible(run[0])]
    if not query.per_key:
        return [History(None, _cuts(query, writes, None), runs)]
    keys = sorted({w.key for w in writes} - {None})
    return [History(key, _cuts(query, [w for w in writes if w.key in (key, None)], key), runs) for key in keys]


def _cuts(query, writes, key):
    if not writes:
        return []
    beginning = min(w.time for w in writes if key is None or w.key == key)
    times = {w.time for w in writes} | {query.start} - {None}
    return [_cut(time, [w for w in writes if w.time <= time], key) for time in sorted(times) if time >= beginning]


def _cut(time, writes, key):
    written, seen = {}, {}
    for w in writes:
        variable = Var(w.log, w.variable)
        value = stored(w.value)
        if w.change is not None:
            before = written.get((variable, w.node, w.key))
            others = [m for m in (before if isinstance(before, Set) else ()) if rank(m) != rank(value)]
            value = Set([*others, value] if w.change == "add" else others)
        written[variable, w.node, w.key] = value
        seen[variable, w.node, w.key if key is None else None] = value
    return Cut(time, {slot: value for slot, value in seen.items() if value is not None}, Set(w.node for w in writes))


class History:
    def __init__(self, key, cuts, runs):
        self.key = key
        self.cuts = cuts
        self.runs = runs
        self._remembered = {}

    def value(self, expr, i, bound):
        """Evaluate `expr` at cut number `i`. A variable or a generator gives the list of its values."""
        if isinstance(expr, Const):
            return expr.value
        if isinstance(expr, Bound):
            return bound[expr.name].value
        if isinstance(expr, Var):
            return [choice.value for choice in self.choices(expr, i, bound)]
        if isinstance(expr, Each):
            elements = self._elements(expr, i, bound)
            return FAULT if any(element is FAULT for element in elements) else elements

        cut, args = self.cuts[i], expr.args
        match expr.name:
            case "nodes":
                return cut.nodes
            case "node":
                return bound[args[0].name].node
            case "at":
                node = self.value(args[1], i, bound)
                if node is FAULT:
                    return FAULT
                return cut.values.get((args[0], node, None)) if isinstance(node, str) else None
            case "alive":
                node = self.value(args[0], i, bound)
                if node is FAULT or node is None:
                    return node
                return any(name == node and first <= cut.time <= last for name, first, last in self.runs)
            case "if":
                condition = truth(self.value(args[0], i, bound))
                return FAULT if condition is FAULT else self.value(args[1] if condition else args[2], i, bound)
            case "exists":
                return any_of(map(is_true, self._elements(args[0], i, bound)))
            case "prev":
                return self.value(args[0], i - 1, bound) if i else None
            case "once":
                truths = self._truths(args[0], i, bound)
                if len(args) == 2:
                    opens = cut.time - args[1].value
                    truths = [p for c, p in enumerate(truths) if c == i or self.cuts[c + 1].time > opens]
                return any_of(truths)
            case "since":
                holds = False
                for p, q in zip(self._truths(args[0], i, bound), self._truths(args[1], i, bound), strict=True):
                    holds = any_of([q, all_of([p, holds])])
                return holds
        return apply(expr.name, [self.value(arg, i, bound) for arg in args])

    def choices(self, source, i, bound):
        """Return what a name that ranges over `source` may stand for, or FAULT."""
        if isinstance(source, Var):
            return [Choice(v, *place) for (variable, *place), v in self.cuts[i].values.items() if variable == source]
        members = self.value(source, i, bound)
        if members is None:
            return []
        return [Choice(member) for member in members if member is not None] if is_collection(members) else FAULT

    def _elements(self, each, i, bound):
        choices = self.choices(each.source, i, bound)
        if choices is FAULT:
            return [FAULT]
        return [self.value(each.element, i, {**bound, each.name: choice}) for choice in choices]

    def _truths(self, condition, i, bound):
        """Return whether `condition` is true at each cut up to number `i`.

        They are remembered only because nested temporal operators would otherwise take exponential time.
        """
        nodes = tuple(bound[name].value for name in sorted(free_names(condition)))
        truths = self._remembered.setdefault((id(condition), nodes), [])
        while len(truths) <= i:
            truths.append(is_true(self.value(condition, len(truths), bound)))
        return truths[: i + 1]
