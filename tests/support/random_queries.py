"""Random query texts over a trace of `tests.support.strategies`: the clauses."""

import random
import re

from retroscope.rql.times import format_time, parse_duration
from tests.support.naive import catalog_of
from tests.support.random_expressions import Expressions, Variable

DURATIONS = ["1ns", "500us", "1ms", "2ms", "3ms", "5ms", "0.01s", "30ms", "1h"]
DENSE_DURATIONS = ["1ns", "1ns", "2ns", "3ns", "4ns", "5ns", "7ns", "12ns", "1h"]
MOST_BUCKETS = 300


def random_query(trace, seed, *, has_tail=True, has_prev=True, remembers=False):
    """The tail is all that follows AT NODES. `has_prev` allows the PREV that has one argument.

    The WHEN of a query that `remembers` has a look-back with no far end.
    """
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
    is_dense = trace.now - trace.writes[0].time < 10**4
    durations = DENSE_DURATIONS if is_dense else DURATIONS
    make = Expressions(rng, variables, nodes, durations, has_prev=has_prev)

    items, columns = _items(rng, make)
    when = make.condition(rng.choice([1, 1, 1, 2, 2, 3])) if rng.random() < 0.9 else None
    if remembers:
        when = make.remembering() + (f" {rng.choice(['AND', 'OR'])} {when}" if when and rng.random() < 0.3 else "")
    if per_key and rng.random() < 0.4:
        when = make.while_the_key_has_values(when)
    if rng.random() < 0.03 and not remembers:
        when = rng.choice([make.number, make.text, make.anything])(rng.randint(0, 1))
    if "c0" in columns and rng.random() < 0.3:
        when = f"c0 {make.comparison()} {make.constant()}" + (f" {rng.choice(['AND', 'OR'])} {when}" if when else "")
    sufficient = [variable.text for variable in variables if variable.is_keyed or not per_key]
    if set(re.findall(r"[\w.]+", f"{' '.join(items)} {when}")).isdisjoint(sufficient):
        items.append(rng.choice(sufficient))
    if not columns and rng.random() < 0.15:
        items = ["*"]

    time_range, span_ns = _range(rng, trace, durations, 1 if is_dense else 10**6)
    shape, own_columns = _shape(rng, durations, span_ns)
    # Under EPISODES and SUMMARY an item's columns depend on its type, which is not known here.
    sortable = own_columns + ["key"] * (per_key and "episodes" not in own_columns) + columns * (not shape)
    clauses = [
        f"SELECT {', '.join(items)} FROM {', '.join(logs)}",
        per_key and "PER KEY",
        when and f"WHEN {when}",
        rng.random() < 0.35 and _at(rng, nodes),
    ]
    tail = [
        time_range,
        shape,
        rng.random() < 0.15 and f"ORDER BY {rng.choice(sortable)}{rng.choice(['', ' ASC', ' DESC', ' DESC'])}",
        rng.random() < 0.15 and f"LIMIT {rng.choice([0, 1, 1, 2, 3, 5, 100])}",
    ]
    return " ".join(filter(None, clauses + tail * has_tail))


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
    if rng.random() < 0.1:
        items.append(f"{make.shown_age()} AS c2")
        columns = [*columns, "c2"]
    return items, columns


def _shape(rng, durations, span_ns):
    """Return the clause, and the columns that it always gives."""
    episodes = "EPISODES" + rng.choice(["", f" LASTING {rng.choice(durations)}"])
    coarse = [duration for duration in durations if parse_duration(duration) * MOST_BUCKETS >= span_ns]
    summary = "SUMMARY" + rng.choice(["", f" EVERY {rng.choice(coarse)}"])
    if rng.random() < 0.5:
        summary += " PERCENTILES " + ", ".join(rng.sample(["0", "10", "25", "50", "75", "99.9", "100"], 2))
    shapes = [
        ("", ["time"]),
        (episodes, ["start", "end", "duration_ns", "cuts"]),
        (summary, ["start", "cuts", "matched_ns"]),
        (f"{episodes} {summary}", ["start", "episodes", "duration_ns_max", "duration_ns_mean", "matched_ns"]),
    ]
    return rng.choices(shapes, [55, 18, 20, 7])[0]


def _at(rng, nodes):
    def spelled(some):
        return ", ".join(rng.choice([node, node, f'"{node}"', f"*{node[-1]}"]) for node in some)

    chosen = rng.sample(nodes, rng.randint(1, len(nodes)))
    hidden = rng.sample([node for node in nodes if node != chosen[0]], min(rng.randint(1, 2), len(nodes) - 1))
    names = rng.choice([spelled(chosen), spelled(chosen), f"{chosen[0][0]}*", "*"])
    others = f"EXCEPT {spelled(hidden)}" if hidden else names
    choice = rng.choice([names, names, others, f"{names} {others}" if hidden else names])
    return rng.choice(["AT ALL_NODES", *[f"AT NODES {choice}", "AT LIVE NODES"] * 5, *[f"AT LIVE NODES {choice}"] * 2])


def _range(rng, trace, durations, unit):
    """Return the clause or "", and about how long the time is that it has cuts in."""

    def moment():
        near = [0, 0, 0, -1, 1, unit // 2, 2 * unit, -20 * unit, 20 * unit]
        return rng.choice(trace.writes).time + rng.choice(near)

    def written(ns):
        return str(ns // 10**6) if ns % 10**6 == 0 and rng.random() < 0.5 else f'"{format_time(ns)}"'

    start, end = sorted([moment(), moment()])
    between = f"ON TIME {written(start)} TO {written(end)}"
    clause = rng.choice([between, between, between, f"ON TIME {written(end)}", f"LAST {rng.choice(durations[-4:])}"])
    return clause * (rng.random() < 0.3), trace.now - trace.writes[0].time + 20 * unit
