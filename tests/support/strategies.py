"""Hypothesis strategies for traces and for queries over them. Each draws a seed, which is far quicker than a tree."""

import math
import random
from typing import NamedTuple

from hypothesis import strategies as st

from tests.support.naive import Write
from tests.support.random_queries import random_query

MS = 10**6
BEGINNING = 1_767_225_600_000 * MS


class Trace(NamedTuple):
    """Its fields are what `naive.evaluate` takes after the query."""

    writes: list[Write]  # in order of time
    runs: list[tuple[str, int, int]]  # (node, first, last); each write lies in a run of its node
    now: int  # what to give the checker
    forks: tuple[tuple[str, int, int], ...] = ()


def traces(max_steps=40):
    return st.builds(random_trace, st.integers(0, 2**32), st.integers(1, max_steps) | st.just(max_steps))


def queries(trace):
    """Texts that pass the checker with `catalog_of(trace.writes)`. A few fail on a type error when they run."""
    return st.integers(0, 2**32).map(lambda seed: random_query(trace, seed))


def random_trace(seed, steps=40, *, is_dense=None, is_wide=False):
    """With one seed, fewer steps give the first writes of the same trace, so that a failure shrinks.

    The steps of a dense trace are nanoseconds apart, where those of another are milliseconds. A wide one has more
    nodes than the planner takes for few.
    """
    rng = random.Random(seed)
    unit = 1 if (rng.random() < 0.5 if is_dense is None else is_dense) else MS
    nodes = ["n1", "n2", "n3", "4", "web-5"][: rng.choice([1, 2, 2, 3, 3, 3, 3, 4, 5])]
    nodes += [f"pod-{letter}" for letter in "abcdefghijklmnopq" if is_wide]
    keys = ["/a", "/b", "", "é"][: rng.choice([0, 0, 0, 1, 2, 2, 3, 4])]
    draw = _value_makers(rng, nodes)
    names = [*rng.sample(sorted(draw.keys() - {"x"}), rng.randint(1, 4)), *rng.sample(["y", "role"], rng.randint(0, 2))]
    variables = [("a", name) for name in dict.fromkeys(["x", *names])]
    variables += [("b", name) for name in rng.choice([[], [], [], ["x"], ["x", rng.choice(names)], ["term"]])]
    keys_of = {v: rng.choice([keys, keys, keys, [None], [None, *keys]]) or [None] for v in variables}
    retire_share = rng.choice([0, 0.1, 0.25, 0.25]) * bool(keys)
    unset_share = rng.choice([0, 0.05, 0.1, 0.25])

    writes = {}
    time = BEGINNING
    for step in range(steps):
        time += rng.choice([0, 0, 1, unit - time % unit, unit, unit, unit, 2 * unit, 3 * unit, 10 * unit])
        if step and rng.random() < retire_share:
            for unset in _retirement(writes.values(), rng.choice(keys), time):
                writes.setdefault(unset[:5], unset)
            if not is_wide:
                continue
        is_newcomer = step < (len(nodes) if is_wide else 1)
        node = nodes[-1 - step] if is_wide and is_newcomer else rng.choice(nodes)
        for log, name in variables:
            if rng.random() < 0.5 or (is_newcomer and (log, name) == ("a", "x")):
                key = rng.choice(keys_of[log, name])
                value, change = (None if rng.random() < unset_share else draw[name](step)), None
                if name in ("peers", "ids") and value and rng.random() < 0.6:
                    value, change = rng.choice(sorted(value)), rng.choice(["add", "add", "remove"])
                writes.setdefault((time, node, log, name, key), Write(time, node, log, name, key, value, change))
    runs = _runs(rng, writes.values(), unit)
    forks = tuple(_fork(rng, run, unit) for run in runs if rng.random() < 0.12)
    return Trace(list(writes.values()), runs, time + rng.choice([0, unit, 5 * unit, 20 * unit]), forks)


def _retirement(writes, key, time):
    """Unset every value of a key."""
    latest = {(w.node, w.log, w.variable): w for w in writes if w.key == key}
    return [w._replace(time=time, value=None, change=None) for w in latest.values() if w.value is not None]


def _value_makers(rng, nodes):
    """For each variable's name, a function from the step's number to a value.

    RQL does not say whether MAX of 1 and 1.0 is the integer or the float. That shows only in sums that a float rounds,
    so a trace has either whole floats or very large numbers.
    """
    is_extreme = rng.random() < 0.4
    floats = [0.1, 0.2, 0.3, 0.5, 1.5, 2.5, -0.75, *([1e16, -1e16] if is_extreme else [1.0, 2.0, 3.0, -0.0])]
    floats += rng.choice([[], [], [], [math.inf, math.nan], [math.inf, -math.inf, math.nan, 1.7e308]]) * is_extreme
    huge = [2**63 - 1, 2**63 - 2, 2**63 - 3, -(2**63), 1 - 2**63, 2**62, 2**53 + 1, 2**53]
    huge = [*huge, 0, 1] if is_extreme else [2**31, 2**31 + 1, -(2**31), 2**40, 0, 1]
    anything = [0, 1, 2, 0.5, floats[-1], True, False, "leader", "n1", "", b"\x00\xff", [], [1, 2], [True, None, 1]]
    anything += [[[1], [2, 3]], [math.nan], set(), {1, 2}, {"n1", 2}, {}, {"index": 1}, {"index": "a", "digest": None}]

    def some(members):
        return rng.sample(members, rng.randint(0, min(3, len(members))))

    def head(_):
        fields = {"index": rng.randint(0, 2), "digest": rng.choice("ab"), "peers": some(nodes)}
        return {name: field for name, field in fields.items() if rng.random() < 0.9}

    return {
        "x": lambda _: rng.randint(0, 4),
        "y": lambda _: rng.randint(-2, 3),
        "term": lambda step: step // 12 + rng.choice([0, 1, 1, 1, 2]),
        "big": lambda _: rng.choice(huge),
        "load": lambda _: rng.choice(floats),
        "num": lambda _: rng.choice([rng.randint(0, 3), rng.choice(floats), rng.choice(huge[-4:])]),
        "up": lambda _: rng.random() < 0.6,
        "role": lambda _: rng.choice(["leader", "leader", "follower", "follower", "candidate", "Élu"]),
        "vote": lambda _: rng.choice([*nodes, *nodes, "gone"]),
        "mixed": lambda _: rng.choice(anything),
        "peers": lambda _: set(some(nodes)),
        "ids": lambda _: set(some(range(4))),
        "queue": lambda _: [rng.choice([0, 1, 1, 2, 3, None]) for _ in range(rng.randint(0, 3))],
        "head": head,
    }


def _runs(rng, writes, unit):
    """A restart may leave a gap, begin a nanosecond after the run before it, or overlap that run."""
    runs = []
    for node in sorted({w.node for w in writes}):
        times = sorted({w.time for w in writes if w.node == node})
        restarts = rng.sample(range(1, len(times)), min(rng.choice([0, 0, 1, 1, 2, 3]), len(times) - 1))
        first = times[0] - rng.choice([0, 0, 0, 1, 3 * unit])
        for before, after in (times[at - 1 : at + 1] for at in sorted(restarts)):
            between = rng.randrange(before, after)
            gap, abutting, overlapping = (before, after), (between, between + 1), (after, between + 1)
            last, restart = rng.choice([gap, gap, gap, (between, after), abutting, abutting, overlapping])
            runs.append((node, first, last))
            first = restart
        runs.append((node, first, times[-1] + rng.choice([0, 0, 1, 2 * unit, 8 * unit])))
    return runs


def _fork(rng, run, unit):
    """A fork may outlive its parent, and its first sign of life may come after the parent's last."""
    node, first, last = run
    start = rng.choice([rng.randint(first, last), rng.randint(first, last), last, last + 1, last + 2 * unit])
    return node, start, start + rng.choice([0, 1, 2 * unit, 6 * unit])
