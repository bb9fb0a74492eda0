"""Random query texts over a trace of `tests.support.strategies`: the clauses."""

import random
import re

from retroscope.rql.times import format_time
from tests.support.naive import catalog_of
from tests.support.random_expressions import Expressions, Variable

DURATIONS = ["1ns", "500us", "1ms", "2ms", "3ms", "5ms", "0.01s", "30ms", "1h"]


def random_query(trace, seed):
    # Hypothesis favours a few small seeds, which should not mean the same few queries on every trace.
    rng = random.Random(f"{seed} {trace.writes[0]} {trace.now}")
    catalog = catalog_of(trace.writes)
    logs = rng.choice([["a"], ["a", "b"], ["b", "a"]]) if "b" in catalog.nodes else ["a"]
    facts = {variable: facts for variable, facts in sorted(catalog.variables.items()) if variable.log in logs}
    per_key = any(fact.keys for fact in facts.values()) and rng.random() < 0.65
    variables = []
    for variable, fact in facts.items():
        is_shared = sum(other.name == variable.name for other in facts) > 1
        text = f"{variable.log}.{variable.name}" if is_shared or rng.random() < 0.1 else variable.name
        variables.append(Variable(text, variable.name, is_keyed=fact.keys > 0, can_index=per_key or not fact.keys))
    nodes = sorted(set().union(*(catalog.nodes[log] for log in logs)))
    make = Expressions(rng, variables, nodes, DURATIONS)

    items, columns = _items(rng, make)
    when = make.condition(rng.choice([1, 1, 1, 2, 2, 3])) if rng.random() < 0.9 else None
    if rng.random() < 0.03:
        when = rng.choice([make.number, make.text, make.anything])(rng.randint(0, 1))
    if "c0" in columns and rng.random() < 0.3:
        when = f"c0 {make.comparison()} {make.constant()}" + (f" {rng.choice(['AND', 'OR'])} {when}" if when else "")
    sufficient = [variable.text for variable in variables if variable.is_keyed or not per_key]
    if set(re.findall(r"[\w.]+", f"{' '.join(items)} {when}")).isdisjoint(sufficient):
        items.append(rng.choice(sufficient))
    if not columns and rng.random() < 0.15:
        items = ["*"]

    shape, own_columns = _shape(rng)
    # Under EPISODES and SUMMARY an item's columns depend on its type, which is not known here.
    sortable = own_columns + ["key"] * per_key + columns * (not shape)
    clauses = [
        f"SELECT {', '.join(items)} FROM {', '.join(logs)}",
        per_key and "PER KEY",
        when and f"WHEN {when}",
        rng.random() < 0.15 and _at(rng, nodes),
        rng.random() < 0.25 and _range(rng, trace),
        shape,
        rng.random() < 0.15 and f"ORDER BY {rng.choice(sortable)}{rng.choice(['', ' ASC', ' DESC', ' DESC'])}",
        rng.random() < 0.15 and f"LIMIT {rng.choice([0, 1, 1, 2, 3, 5, 100])}",
    ]
    return " ".join(filter(None, clauses))


def _items(rng, make):
    """Return the items, and the aliases among them. The alias c0 is a number."""
    items = [make.use(variable) for variable in rng.sample(make.variables, 1) if rng.random() < 0.6]
    columns = []
    if not items or rng.random() < 0.4:
        makers = {
            "c0": make.number,
            "c1": rng.choice([make.condition, make.text, make.set, make.anything, make.number]),
        }
        columns = rng.choice([["c0"], ["c0"], ["c1"], ["c0", "c1"]])
        items += [f"{makers[column](rng.randint(1, 2))} AS {column}" for column in columns]
    if "c0" in columns and rng.random() < 0.1:
        items.append("c0 + 1")
    return items, columns


def _shape(rng):
    roll = rng.random()
    if roll < 0.2:
        return "EPISODES" + rng.choice(["", f" LASTING {rng.choice(DURATIONS)}"]), [
            "start",
            "end",
            "duration_ns",
            "cuts",
        ]
    if roll < 0.35:
        return "SUMMARY" + rng.choice(["", f" EVERY {rng.choice(DURATIONS)}"]), ["start", "cuts"]
    return "", ["time"]


def _at(rng, nodes):
    chosen = rng.sample(nodes, rng.randint(1, len(nodes)))
    return rng.choice(["AT ALL_NODES", *["AT NODES " + ", ".join(rng.choice([n, f'"{n}"']) for n in chosen)] * 5])


def _range(rng, trace):
    def moment():
        return rng.choice(trace.writes).time + rng.choice([0, 0, 0, -1, 1, 500_000, -20_000_000, 20_000_000])

    def written(ns):
        return str(ns // 10**6) if ns % 10**6 == 0 and rng.random() < 0.5 else f'"{format_time(ns)}"'

    start, end = sorted([moment(), moment()])
    between = f"ON TIME {written(start)} TO {written(end)}"
    return rng.choice([between, between, between, f"ON TIME {written(end)}", f"LAST {rng.choice(DURATIONS[-4:])}"])
