"""Which instants are a query's cuts: the table under "Time passes" in docs/rql.md, and finished keys."""

import heapq
import itertools

from retroscope.rql.check.types import Typer
from retroscope.rql.finishing import finishing
from retroscope.rql.rules import RULES, rewrite
from retroscope.rql.tree import LIVES, NODES, Bound, Const, Each, Op, Var, children, free_names
from tests.support.naive_history import Choice, History, operands_and_window
from tests.support.naive_lives import Lives
from tests.support.naive_operators import FAULT, rank


class Cuts:
    """`end` is the end of the search."""

    history_type = History

    def __init__(self, query, catalog, writes, runs, forks, end):
        self.query, self.end = query, end
        self._catalog = catalog
        self._nodes = sorted({node for log in query.logs for node in catalog.nodes.get(log, ()) if node in query.nodes})
        self._lives = Lives(*([run for run in some if run[0] in query.nodes] for some in (runs, forks)))

        writes = [w for w in writes if Var(w.log, w.variable) in query.variables and w.node in query.nodes]
        # A keyed write sorts after an unkeyed one of the same time, so that it is the one that stands.
        writes.sort(key=lambda w: (w.time, w.key is not None))
        self._writes = self._lives.with_unsets(writes) if query.live else writes

        parts = [found for expr in query.exprs for found in _operators(expr, {})]
        self._timed = [(part, list(self._assignments(part))) for part, _ in parts if _is_timed(part)]
        self._ages = {age for part, sources in parts if part.name == "aged" for age in _ages(part, sources)}
        self._run_edges = self._edges_of_runs(parts)

    def histories(self):
        """Return the query's one `History`, or under PER KEY one for each key. There is none without a write."""
        if not self.query.per_key:
            return [self._history(None)] if self._writes else []
        keys, rest_ns = sorted({w.key for w in self._writes} - {None}), self._rest_ns()
        return [self._history(key) if rest_ns is None else self._finishing_history(key, rest_ns) for key in keys]

    def candidates_after(self, cut):
        """Return the instants at which something that changed at `cut` may enter or leave a window."""
        lengths = set()
        for part, _ in self._timed:
            lengths.update([part.args[1].value] if part.name == "delay" else operands_and_window(part)[2:])
        return {cut + length + step for length in lengths for step in (-1, 0, 1)}

    def _history(self, key, is_finished=lambda time: False):
        writes = [w for w in self._writes if key is None or w.key in (key, None)]
        history = self.history_type(key, writes, self._lives, is_live=self.query.live)
        certain = {w.time for w in writes} | self._run_edges | set(self._birthdays(history))
        certain |= {self.query.start} - {None}
        waiting, time = sorted(certain), history.beginning - 1
        while waiting and waiting[0] <= self.end:
            if (candidate := heapq.heappop(waiting)) <= time:
                continue
            time = candidate
            if not is_finished(time) and (time in certain or self._a_look_back_changes(history, time)):
                history.add_cut(time)
                for later in self.candidates_after(time):
                    heapq.heappush(waiting, later)
        return history

    def _a_look_back_changes(self, history, time):
        """`time` is no cut yet, so PREV(e) has its standing value."""
        return any(
            not is_same(history.recall(part, time - 1, bound), history.recall(part, time, bound))
            for part, assignments in self._timed
            for bound in assignments
        )

    def _assignments(self, part):
        names = sorted(free_names(part))
        for nodes in itertools.product(self._nodes, repeat=len(names)):
            yield dict(zip(names, map(Choice, nodes), strict=True))

    def _birthdays(self, history):
        """Yield the instants at which a value that stands reaches an age that the query compares with."""
        for w, (variable, node, age) in itertools.product(history.writes, self._ages):
            if variable == Var(w.log, w.variable) and node in (None, w.node):
                slot = variable, w.node, w.key if history.key is None else None
                if history.state(w.time + age).written.get(slot) == w.time:
                    yield w.time + age

    def _edges_of_runs(self, parts):
        asked = [(part.args[0], sources) for part, sources in parts if part.name in LIVES]
        if not asked and not (self.query.live and any(part == NODES for part, _ in parts)):
            return set()
        is_any_node = not all(itertools.starmap(_is_a_node_of_the_query, asked))
        edges = [*self._lives.starts(), *self._lives.ends()]
        return {time for time, node in edges if is_any_node or node in self._nodes}

    def _rest_ns(self):
        """Ask the planner's proof whether keys finish. `_finishing_history` checks what follows from its answer."""
        when, *items = (rewrite(expr, Typer(self._catalog, per_key=True), RULES[:1])[0] for expr in self.query.exprs)
        proof = finishing(when, items, self._catalog, self.query.skew_ns)
        return proof and proof.rest_ns

    def _finishing_history(self, key, rest_ns):
        whole = self._history(key)

        def is_finished(time):
            has_value = any(self._catalog.variables[variable].keys for variable, _, _ in whole.state(time).values)
            return (
                not has_value and time > max(w.time for w in whole.writes if w.key == key and w.time <= time) + rest_ns
            )

        if not any(map(is_finished, whole.cuts)):
            return whole
        short = self._history(key, is_finished)
        where = f"{self.query.text}: finishing the key {key!r}"
        assert short.cuts == [time for time in whole.cuts if not is_finished(time)], f"{where} moves its later cuts"
        for before, time in itertools.pairwise(whole.cuts):
            if is_finished(time):
                whens = [whole.value(self.query.when, cut, {}) for cut in (before, time)]
                assert not any(when is True for when in whens), f"{where} hides a match at {time}"
                assert not self._a_look_back_changes(whole, time), f"{where} hides a look-back's change at {time}"
        for time in short.cuts:
            for expr in self.query.exprs if whole.value(self.query.when, time, {}) is True else [self.query.when]:
                assert is_same(whole.value(expr, time, {}), short.value(expr, time, {})), f"{where} changes {time}"
        return short


def is_same(a, b):
    return a is b if a is FAULT or b is FAULT else rank(a) == rank(b)


def _operators(expr, sources):
    """Yield each operator, with what the names around it range over."""
    if isinstance(expr, Op):
        yield expr, sources
    for child in children(expr):
        is_inside = isinstance(expr, Each) and child is expr.element
        yield from _operators(child, {**sources, expr.name: expr.source} if is_inside else sources)


def _is_timed(part):
    return part.name == "delay" or (part.name, len(part.args)) in (("once", 3), ("since", 4))


def _ages(aged, sources):
    """Return each (variable, node or None for any, age) that makes a cut."""
    read, *ages = aged.args
    variable, holder = (sources[read.name], None) if isinstance(read, Bound) else read.args
    node = holder.value if isinstance(holder, Const) else None
    return [(variable, node, age.value) for age in ages]


def _is_a_node_of_the_query(expr, sources):
    if isinstance(expr, Bound):
        return sources[expr.name] == NODES
    return isinstance(expr, Const) or (isinstance(expr, Op) and expr.name == "node")
