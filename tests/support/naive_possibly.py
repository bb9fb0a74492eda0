"""The oracle for POSSIBLY: every first part of every node's steps is tried against the three rules."""

import itertools
from typing import NamedTuple

from retroscope.rql.times import format_time
from retroscope.rql.tree import INFINITE_NS, NODES, walk
from tests.support import naive
from tests.support.naive_history import History
from tests.support.naive_lives import Lives
from tests.support.naive_operators import Set, truth


class Receipt(NamedTuple):
    time: int
    node: str
    sender: str
    sent: int


class Possible(History):
    """One state of one key: each node's writes up to its own stamp. It is the same at any time that is asked."""

    def __init__(self, whole, stamps, lives):
        self.stamps = stamps
        self.key, self._is_live, self._lives = whole.key, whole._is_live, lives
        self.writes = [w for w in whole.writes if w.node in stamps and w.time <= stamps[w.node]]
        self._times, self._states, self._free_names, self._remembered = [0] * len(self.writes), {}, {}, {}

    def value(self, expr, time, bound):
        if expr == NODES and self._is_live:
            return Set(n for n in self.state(time).writers if self._lives.is_alive(n, self.stamps[n]))
        return super().value(expr, time, bound)

    def witness(self, skew_ns):
        """AT LIVE NODES, it leaves out the nodes that have stopped."""
        edge = max(self.stamps.values(), default=0) - skew_ns
        return {
            node: {"time": format_time(stamp)}
            for node, stamp in self.stamps.items()
            if not self._is_live
            or (
                self._lives.is_alive(node, stamp)
                and not any(n == node and stamp < end <= edge for end, n in self._lives.ends())
            )
        }


class Cut(NamedTuple):
    time: int
    until: int | None
    history: History
    plainly: object  # what WHEN is in the order of the stamps
    witnesses: list[Possible]


def known_at(receipts, node, time):
    """Return, by node, the latest stamp from which a chain of messages leads to this event."""
    known, waiting = {node: time}, [node]
    while waiting:
        node = waiting.pop()
        for each in receipts:
            if each.node == node and each.time <= known[node] and each.sent > known.get(each.sender, -1):
                known[each.sender] = each.sent
                waiting.append(each.sender)
    return known


def possible_cuts(query, trace, receipts):
    """Return the cuts in the query's range, in order of time and key."""
    plain, lives = naive.cuts_of(query, *trace), Lives(trace.runs, trace.forks)
    edges = []
    if query.live and any(part == NODES for expr in query.exprs for part in walk(expr)):
        edges = [(time, node) for time, node in (*lives.starts(), *lives.ends()) if node in plain._nodes]
    found = []
    for history in plain.histories():
        steps = {(w.time, w.node) for w in history.writes}.union(edges)
        known = {step: known_at(receipts, step[1], step[0]) for step in steps}

        def witnesses(time, history=history, steps=steps, known=known):
            # A cut that nothing is written at has the states of the last one at which something was.
            last = max(stamp for stamp, _ in steps if stamp <= time)
            states = (Possible(history, each, lives) for each in _states(steps, known, last, query.skew_ns))
            return [state for state in states if truth(state.value(query.when, time, {})) is True]

        times = [time for time in history.cuts if query.start is None or query.start <= time]
        standing = [time for time in history.cuts if query.start is not None and time < query.start][-1:]
        cuts = [(time, truth(history.value(query.when, time, {})), witnesses(time)) for time in times]
        if standing and query.start not in times and (states := witnesses(*standing)):
            cuts.insert(0, (query.start, False, states))  # a finished key, whose last cut matched
        untils = [*(time for time, _, _ in cuts[1:]), None]
        found += [Cut(time, until, history, *rest) for (time, *rest), until in zip(cuts, untils, strict=False)]
    return sorted(found, key=lambda cut: cut.time)


def _states(steps, known, time, skew_ns):
    nodes = sorted({node for _, node in steps})
    choices = []
    for node in nodes:
        own = sorted(stamp for stamp, name in steps if name == node and stamp <= time)
        held = [stamp for stamp in own if skew_ns != INFINITE_NS and stamp <= time - skew_ns]
        choices.append([held[-1] if held else None, *own[len(held) :]])
    for lasts in itertools.product(*choices):
        stamps = {node: stamp for node, stamp in zip(nodes, lasts, strict=True) if stamp is not None}
        left_out = [(stamp, node) for stamp, node in steps if stamp > stamps.get(node, -1)]
        if time in lasts and not any(
            stamp <= known[last, holder].get(node, -1) for holder, last in stamps.items() for stamp, node in left_out
        ):
            yield stamps
