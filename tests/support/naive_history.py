"""The value of an expression at any instant, for a whole query or for one key."""

import bisect
from typing import NamedTuple

from retroscope.rql.tree import INFINITE_NS, TEMPORAL, Bound, Const, Each, Var, free_names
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

_TRUE = Const(True)


class State(NamedTuple):
    """`values` and `written` are by (variable, node, key). Under PER KEY the key is always None."""

    values: dict
    written: dict  # when each of the values was
    writers: Set


class Choice(NamedTuple):
    """What a bound name stands for."""

    value: object
    node: str | None = None
    key: str | None = None
    written: int | None = None


def operands_and_window(look_back):
    """Return p, q and the window's ends. ONCE(q) is SINCE(TRUE, q)."""
    p, q, *ends = look_back.args if look_back.name == "since" else (_TRUE, *look_back.args)
    return p, q, *([end.value for end in ends] or [0, INFINITE_NS])


class History:
    """`cuts` holds the times of the cuts. An instant can be asked about once those before it have been added."""

    def __init__(self, key, writes, lives, *, is_live):
        self.key = key
        self.writes = writes  # in the order in which they take effect
        self.beginning = min(w.time for w in writes if key is None or w.key == key)
        self.cuts = []
        self._lives, self._is_live = lives, is_live
        self._times = [w.time for w in writes]
        self._states, self._free_names, self._remembered = {}, {}, {}

    def add_cut(self, time):
        self.cuts.append(time)
        self._remembered.pop(time, None)  # PREV(e) has moved on

    def state(self, time):
        count = bisect.bisect_right(self._times, time)
        if count not in self._states:
            self._states[count] = _state(self.writes[:count], self.key)
        return self._states[count]

    def value(self, expr, time, bound):
        """A variable or a generator gives the list of its values."""
        if isinstance(expr, Const):
            return expr.value
        if isinstance(expr, Bound):
            return bound[expr.name].value
        if isinstance(expr, Var):
            return [choice.value for choice in self.choices(expr, time, bound)]
        if isinstance(expr, Each):
            elements = self._elements(expr, time, bound)
            return FAULT if any(element is FAULT for element in elements) else elements

        args = expr.args
        match expr.name:
            case "nodes":
                writers = self.state(time).writers
                return Set(n for n in writers if self._lives.is_alive(n, time)) if self._is_live else writers
            case "node":
                return bound[args[0].name].node
            case "key":
                return bound[args[0].name].key if self.key is None else self.key
            case "at":
                return self._read(expr, time, bound).value
            case "age" | "aged":
                read = bound[args[0].name] if isinstance(args[0], Bound) else self._read(args[0], time, bound)
                return read.value if read.written is None else time - read.written
            case "alive" | "run":
                node = self.value(args[0], time, bound)
                if node is FAULT or node is None:
                    return node
                return (self._lives.is_alive if expr.name == "alive" else self._lives.begun)(node, time)
            case "if":
                condition = truth(self.value(args[0], time, bound))
                return FAULT if condition is FAULT else self.value(args[1] if condition else args[2], time, bound)
            case "exists":
                return any_of(map(is_true, self._elements(args[0], time, bound)))
            case "prev":
                standing = bisect.bisect_right(self.cuts, time) - 1
                return self.recall(args[0], self.cuts[standing - 1], bound) if standing else None
            case name if name in TEMPORAL:
                return self.look_back(expr, time, bound)
        return apply(expr.name, [self.value(arg, time, bound) for arg in args])

    def look_back(self, expr, time, bound):
        """Whatever stands inside a look-back changes only at cuts, so one instant can speak for its whole stretch."""
        if expr.name == "delay":
            for cut, _ in self._stretches_back_from(time - expr.args[1].value):
                return self.recall(expr.args[0], cut, bound)
            return None
        if expr.name == "last_when":
            for cut, _ in self._stretches_back_from(time):
                if held := is_true(self.recall(expr.args[1], cut, bound)):
                    return FAULT if held is FAULT else self.recall(expr.args[0], cut, bound)
            return None

        p, q, near, far = operands_and_window(expr)
        found, kept = False, True  # `kept`: p was true at every instant after this stretch
        for cut, last in self._stretches_back_from(time):
            if last < time - far or found is True or kept is False:
                break
            kept_here_too = all_of([kept, is_true(self.recall(p, cut, bound))])
            if cut <= time - near:  # of this stretch's instants in the window, the latest asks least of p
                since_then = kept if last <= time - near else kept_here_too
                found = any_of([found, all_of([is_true(self.recall(q, cut, bound)), since_then])])
            kept = kept_here_too
        return found

    def recall(self, expr, time, bound):
        """As `value`, where every free name is a node. Without it, nested look-backs would take exponential time."""
        if id(expr) not in self._free_names:
            self._free_names[id(expr)] = sorted(free_names(expr))
        question = id(expr), *[bound[name].value for name in self._free_names[id(expr)]]
        answers = self._remembered.setdefault(time, {})
        if question not in answers:
            answers[question] = self.value(expr, time, bound)
        return answers[question]

    def choices(self, source, time, bound):
        """Return what a name that ranges over `source` may stand for, or FAULT."""
        if isinstance(source, Var):
            values, written, _ = self.state(time)
            return [Choice(value, *slot[1:], written[slot]) for slot, value in values.items() if slot[0] == source]
        members = self.value(source, time, bound)
        if members is None:
            return []
        return [Choice(member) for member in members if member is not None] if is_collection(members) else FAULT

    def _read(self, at, time, bound):
        node = self.value(at.args[1], time, bound)
        if not isinstance(node, str):
            return Choice(FAULT if node is FAULT else None)
        values, written, _ = self.state(time)
        slot = at.args[0], node, None
        return Choice(values.get(slot), node, None, written.get(slot))

    def _elements(self, each, time, bound):
        choices = self.choices(each.source, time, bound)
        if choices is FAULT:
            return [FAULT]
        return [self.value(each.element, time, {**bound, each.name: choice}) for choice in choices]

    def _stretches_back_from(self, last):
        """Yield each cut up to `last`, the latest first, with the last instant at which it stands."""
        for cut in reversed(self.cuts[: bisect.bisect_right(self.cuts, last)]):
            yield cut, last
            last = cut - 1


def _state(writes, key):
    own, seen, times = {}, {}, {}
    for w in writes:
        variable = Var(w.log, w.variable)
        value = stored(w.value)
        if w.change is not None:
            before = own.get((variable, w.node, w.key))
            others = [m for m in (before if isinstance(before, Set) else ()) if rank(m) != rank(value)]
            value = Set([*others, value] if w.change == "add" else others)
        own[variable, w.node, w.key] = value
        slot = variable, w.node, w.key if key is None else None
        seen[slot], times[slot] = value, w.time
    values = {slot: value for slot, value in seen.items() if value is not None}
    return State(values, {slot: times[slot] for slot in values}, Set({w.node for w in writes}))
