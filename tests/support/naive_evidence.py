"""Judging the `why` and the `context` of rows, with the naive evaluator.

Several choices may satisfy a quantifier, and several events may share a time. So this does not give the one right
answer: it accepts every answer that docs/cli.md allows.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from retroscope.rql.times import format_time, parse_time
from retroscope.rql.tree import NODES, TEMPORAL, Bound, Each, Episodes, Op, Var, children, walk
from tests.support.naive import cuts_of, evaluate
from tests.support.naive_operators import FAULT, rank, shown, stored

MOST_REASONS = 20


class Receipt(NamedTuple):
    time: int
    node: str
    sender: str
    sent: int


class Reason(NamedTuple):
    """The quantifier's `name` led WHEN to read this value."""

    name: str
    variable: str
    node: str
    key: str | None


def assert_evidence(query, trace, rows, *, explain_match=False, context=0, receipts=()):
    """Fail unless each row has the `why` and the `context` that were asked for. `query` is a checked one."""
    by_key = {history.key: history for history in cuts_of(query, *trace).histories()}
    for row in rows:
        if (start := row["start" if query.shape else "time"]) is None:
            assert not row.get("why") and not row.get("context"), "there is evidence for a summary of no cuts"
            continue
        assert ("why" in row, "context" in row) == (explain_match, context > 0), f"the wrong fields at {start}"
        history, time = _first_match(query, trace, by_key, row)
        if explain_match:
            _Match(query, history, time).assert_explained_by(row["why"])
        if context:
            keys = (history.key, None) if query.per_key and "key" in row else None
            writes = [
                write
                for write in _without_repeats(query, trace)
                if Var(write.log, write.variable) in query.variables and write.node in query.nodes
                if keys is None or write.key in keys
            ]
            received = [receipt for receipt in receipts if receipt.node in query.nodes]
            found = [_bare(query, event) for event in row["context"]]
            _assert_context(found, list(_events(writes, received)), context, start)


def _first_match(query, trace, by_key, row):
    """Return the history and the cut that explain a row. A bucket's may have been made before it began."""
    start = parse_time(row["start" if query.shape else "time"])
    if query.summary and query.summary is not query.shape:
        plain = replace(query, items=(), shape=Episodes(query.shape.lasting_ns), order=None, limit=None)
        first = next(each for each in evaluate(plain, *trace)["rows"] if parse_time(each["start"]) >= start)
        return by_key[first.get("key")], parse_time(first["start"])
    history, earliest = by_key[row["key"] if query.per_key else None], max(start, query.start or start)
    cuts = history.cuts[max(bisect_right(history.cuts, earliest) - 1, 0) :]
    return history, next(time for time in cuts if history.value(query.when, time, {}) is True)


def _without_repeats(query, trace):
    """Yield the writes that a context may list."""
    asks_age = any(isinstance(part, Op) and part.name == "age" for expr in query.exprs for part in walk(expr))
    last = {}
    for write in sorted(trace.writes, key=lambda write: write.time):
        same = [each for each in trace.writes if (each.log, each.variable) == (write.log, write.variable)]
        lists_all = asks_age or any(each.change or (each.key is None) != (write.key is None) for each in same)
        run = sum(node == write.node and first <= write.time for node, first, _ in [*trace.runs, *trace.forks])
        value = stored(write.value)
        mark = None if value is None else (run, type(value), repr(value))
        if lists_all or mark != last.get(slot := (write.node, write.log, write.variable, write.key)):
            yield write
        if not lists_all:
            last[slot] = mark


def _bare(query, item):
    """Return an item without the log's name before its variable's. The docs do not say whether it has one."""
    names = {f"{variable.log}.{variable.name}": variable.name for variable in query.variables}
    return item | {"variable": names[item["variable"]]} if item.get("variable") in names else item


def _events(writes, receipts):
    for time, node, sender, sent in receipts:
        yield {"time": format_time(time), "node": node, "from": sender, "sent": format_time(sent)}
    for time, node, _, variable, key, value, change in writes:
        event = {"time": format_time(time), "node": node, "variable": variable, "key": key}
        yield event | {"value": shown(stored(value))} | ({"change": change} if change else {})


def _assert_context(found, events, count, end):
    """`found` must be the latest `count` of the events up to `end`."""
    invented = Counter(map(rank, found)) - Counter(map(rank, events))
    assert not invented, f"the context has an event that did not lead up to its row, or has it twice: {found}"
    times = sorted(event["time"] for event in events)
    latest = [time for time in times if time <= end][-count:]
    assert [event["time"] for event in found] == latest, f"the context is not the latest {count}, in order: {found}"


class _Match:
    """A cut at which WHEN is true."""

    def __init__(self, query, history, time):
        self._query, self._history, self._time = query, history, time
        self._state = history.state(time)

    def assert_explained_by(self, why):
        where = f"at {format_time(self._time)}: {why}"
        assert len(why) <= MOST_REASONS, f"too many values {where}"
        assert len(set(map(rank, why))) == len(why), f"a value is named twice {where}"
        given = {self._standing(item, where) for item in why}

        # Values that an aggregate or `x["n1"]` read have other names, and need only be true.
        names = {part.args[0].name for part in walk(self._query.when) if _is_quantifier(part)}
        idle = {reason for reason in given if reason.name in names} - set(self._relevant(self._query.when, {}, {}))
        assert not idle, f"{idle} satisfy no quantifier {where}"
        is_cut_short = len(why) == MOST_REASONS
        assert is_cut_short or self._suffices(given, self._query.when, {}, {}), f"a witness is missing {where}"

    def _standing(self, item, where):
        """Return the item's `Reason`, if its value stands at the cut, and is as old as it says."""
        assert item.keys() == {"name", "variable", "node", "key", "value", "age_ns"}, f"the wrong fields {where}"
        name, node, key = _bare(self._query, item)["variable"], item["node"], item["key"]
        if self._query.per_key:
            assert key in (self._history.key, None), f"a value is of another key {where}"
            key = None
        variables = {part for part in walk(self._query.when) if isinstance(part, Var) and part.name == name}
        assert variables, f"WHEN does not read {name} {where}"
        values = {variable: self._state.values.get((variable, node, key)) for variable in variables}
        holders = [v for v, value in values.items() if value is not None and rank(shown(value)) == rank(item["value"])]
        assert holders, f"a value does not stand {where}"
        ages = [self._time - self._state.written[each, node, key] for each in holders]
        assert item["age_ns"] in ages, f"an age is wrong {where}"
        return Reason(item["name"], name, node, key)

    def _suffices(self, given, expr, bound, sources):
        """Tell whether the reasons hold a whole witness for each quantifier on which the value of `expr` rests."""
        if not given >= set(self._read(expr, bound, sources)):
            return False
        if _is_quantifier(expr):
            witnesses = list(self._witnesses(expr, bound, sources))
            # That no choice satisfies a quantifier has no witness.
            return not witnesses or any(self._suffices(given, expr.args[0].element, *scope) for scope in witnesses)
        if isinstance(expr, Each):
            return True
        operands, one_is_enough = self._deciding(expr, bound)
        return (any if one_is_enough else all)(self._suffices(given, part, bound, sources) for part in operands)

    def _relevant(self, expr, bound, sources):
        """Yield the reasons of every witness."""
        yield from self._read(expr, bound, sources)
        if _is_quantifier(expr):
            yield from self._relevant(expr.args[0].source, bound, sources)
            for scope in self._witnesses(expr, bound, sources):
                yield from self._relevant(expr.args[0].element, *scope)
        elif isinstance(expr, Each):
            yield from self._relevant(expr.source, bound, sources)
            for choice in self._choices(expr, bound):
                yield from self._relevant(expr.element, {**bound, expr.name: choice}, sources)
        else:
            # A quantifier may be satisfied in the branch that `c ? a : b` does not take, and the docs allow naming it.
            is_branching = isinstance(expr, Op) and expr.name == "if"
            for part in expr.args if is_branching else self._deciding(expr, bound)[0]:
                yield from self._relevant(part, bound, sources)

    def _witnesses(self, quantifier, bound, sources):
        """Yield `bound` and `sources` for each choice that makes the body true. `sources` has what names range over."""
        each = quantifier.args[0]
        for choice in self._choices(each, bound):
            if self._value(each.element, inner := {**bound, each.name: choice}) is True:
                yield inner, {**sources, each.name: each.source}

    def _deciding(self, expr, bound):
        """Return the operands on which a value rests, and whether any one of them is enough."""
        if not isinstance(expr, Op) or expr.name in TEMPORAL or expr.name in ("node", "key"):
            return (), False  # what a look-back read no longer stands, and NODE(v) and KEY(v) do not read v
        if expr.name == "if":
            return (expr.args[0], expr.args[1 if self._value(expr.args[0], bound) is True else 2]), False
        if expr.name in ("and", "or") and self._value(expr, bound) is (decisive := expr.name == "or"):
            return [part for part in expr.args if self._value(part, bound) is decisive], True
        return children(expr), False

    def _read(self, expr, bound, sources):
        """Yield the reason that `expr` itself is: `v`, `x[n]` or `x[NODE(v)]`, where a quantifier binds the name."""
        match expr:
            case Bound(name) if isinstance(sources.get(name), Var):
                yield Reason(name, sources[name].name, bound[name].node, bound[name].key)
            case Op("at", (variable, Bound(name) | Op("node", (Bound(name),)) as node)) if name in sources:
                names_a_node = sources[name] == NODES or isinstance(node, Op)
                if names_a_node and self._value(expr, bound) is not None:
                    yield Reason(name, variable.name, self._value(node, bound), None)

    def _choices(self, each, bound):
        choices = self._history.choices(each.source, self._time, bound)
        return [] if choices is FAULT else choices

    def _value(self, expr, bound):
        return self._history.value(expr, self._time, bound)


def _is_quantifier(expr):
    return isinstance(expr, Op) and expr.name == "exists"
