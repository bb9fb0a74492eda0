"""Random messages over a trace of `tests.support.strategies`, and random POSSIBLY queries."""

import random
import re

from retroscope.blockstore.ledger import Ledger, Run, Span
from tests.support.engine import store_trace
from tests.support.naive import catalog_of
from tests.support.naive_possibly import Receipt
from tests.support.random_expressions import Expressions, Variable
from tests.support.random_queries import DENSE_DURATIONS, DURATIONS, _at, _range
from tests.support.receipts import commit_receipts

RELAYS = ["relay-1", "relay-2"]
_BARRED = re.compile(r"\b(PREV|ONCE|ALWAYS|SINCE|LAST_WHEN|ALIVE|RUN|AGE)\(")
# The shapes that have methods of their own. x is a number on every trace.
_SHAPES = [
    "MAX({x}) - MIN({y}) {o} {k}",
    "MIN({x}) {o} {k}",
    "MAX({x}) {o} MIN({x})",
    "{k} {o} MAX({y})",
    "SUM({x}) {o} {s}",
    "SUM({x}) - 2 * SUM({y}) {o} {k}",
    "SUM({x}) / 3 {o} {k}",
    "COUNT(v FOR v IN {x} IF v > 1) {o} {k}",
    "COUNT(v FOR v IN {x} IF v < 3) {o} COUNT(NODES) / 2",
    "CARDINALITY({x}) {o} 1",
    "EXISTS a, b IN {x} : (a - b {o} {k})",
    "EXISTS a, b IN {x} : (ABS(a - b) {o} {k})",
    "EXISTS a, b IN {x} : (NODE(a) != NODE(b) AND a * b {o} {k})",
    "EXISTS a IN {x} : (a > 0 AND EXISTS b IN {y} : (a + b {o} {s}))",
    "EXISTS v IN {x} : (v {o} MAX({y}) - 1)",
    "EXISTS v IN {x} : (v {o} {k})",
    "FORALL v IN {x} : (v {o} {k})",
    "FORALL a, b IN {x} : (a - b {o} {k})",
]
_SHAPES_BY_NODE = [
    "{x}[{m}] {o} {k}",
    "{x}[{m}] {o} {k} AND {y}[{n}] IS NOT NULL",
    "{x}[{m}] - {y}[{n}] {o} {k}",
    "{x}[{m}] {o} MIN({x})",
    "FORALL n IN NODES : ({x}[n] {o} {y}[n])",
    "EXISTS a, b IN NODES : (a != b AND {x}[a] > 1 AND {x}[b] > 1 AND {y}[a] = {y}[b])",
]


def random_receipts(trace, seed):
    """Messages between the nodes, and through two that write nothing. Many come or go at the very stamp of a write."""
    rng, times = random.Random(seed), sorted({w.time for w in trace.writes})
    nodes = [*sorted({w.node for w in trace.writes}), *RELAYS[: rng.randint(0, 2)]]
    receipts = set()
    for _ in range(rng.choice([0, len(times) // 2, len(times), 3 * len(times)])):
        at = rng.randrange(len(times))
        sent = times[at] + rng.choice([0, 0, 1, -1])
        time = max(times[min(at + rng.choice([0, 0, 1, 1, 2, 5]), len(times) - 1)] + rng.choice([0, 0, -1]), sent + 1)
        receipts.add(Receipt(time, rng.choice(nodes), rng.choice(nodes), sent))
    return sorted(each for each in receipts if each.time <= times[-1])


def random_possibly(trace, seed, *, is_short=False):
    """Return a query that gives a row for each matching cut. One that `is_short` has a small skew."""
    rng, catalog = random.Random(f"{seed} {trace.writes[0]} {trace.now}"), catalog_of(trace.writes)
    facts = {variable: facts for variable, facts in sorted(catalog.variables.items()) if variable.log == "a"}
    per_key = any(fact.keys for fact in facts.values()) and rng.random() < 0.7
    variables = [Variable(v.name, v.name, fact.keys > 0, per_key or not fact.keys) for v, fact in facts.items()]
    nodes, is_dense = sorted(catalog.nodes["a"]), trace.now - trace.writes[0].time < 10**4
    durations = DENSE_DURATIONS if is_dense else DURATIONS
    make = Expressions(rng, variables, nodes, durations)

    def allowed(maker):
        return next(text for text in iter(maker, None) if not _BARRED.search(text))

    def shaped():
        numbers = [each for each in variables if each.kind == "number"]
        x, y = rng.choice([*numbers, *(each for each in numbers if each.name == "x")]), rng.choice(numbers)
        m, n = (f'"{rng.choice(nodes)}"' for _ in range(2))
        shape = rng.choice(_SHAPES + _SHAPES_BY_NODE * (x.can_index and y.can_index))
        bounds = {"k": rng.choice([0, 1, 1, 2, 2, 3, 1.5]), "s": rng.randint(2, 7)}
        return f"({shape.format(x=make.use(x), y=make.use(y), m=m, n=n, o=make.comparison(), **bounds)})"

    def part():
        return shaped() if rng.random() < 0.7 else allowed(lambda: make.condition(rng.choice([1, 1, 2])))

    when = rng.choice(["{}"] * 6 + ["{} AND {}", "{} AND {}", "{} OR {}", "NOT {}"]).format(part(), part())
    if per_key and rng.random() < 0.3:
        when = f"COUNT({rng.choice([each for each in variables if each.is_keyed]).text}) > 0 AND ({when})"
    sufficient = [each for each in variables if each.is_keyed or not per_key]
    items = [rng.choice([each for each in make.used if each in sufficient] or sufficient).text]
    for name, maker in (("c0", make.number), ("c1", make.anything)):
        items += [f"{allowed(lambda maker=maker: maker(1))} AS {name}"] * (rng.random() < 0.25)
    skew = rng.choice([*durations[2:-1] * 2, "0s", *["1h", ""] * (not is_short)])
    clauses = [
        f"SELECT {', '.join(items)} FROM a",
        per_key and "PER KEY",
        f"WHEN POSSIBLY({when}{skew and ', '}{skew})",
        rng.random() < 0.35 and _at(rng, nodes),
        _range(rng, trace, durations, 1 if is_dense else 10**6)[0],
    ]
    return " ".join(filter(None, clauses))


def store_run(folder, trace, receipts, seed):
    """Store a trace with its messages, in commits that overlap and repeat."""
    store = store_trace(folder, trace, seed)
    store.commit({}, Ledger(relay_runs(trace)))
    for some in (receipts[::2], receipts[1::2], receipts[::5]):
        commit_receipts(store, some)
    return store


def relay_runs(trace):
    span = Span(0, 0, trace.writes[0].time - 2, trace.writes[-1].time)
    return {name: Run(name, span.since + 1, (span,), frozenset(), closed=True) for name in RELAYS}
