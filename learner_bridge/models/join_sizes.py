"""The learned size of every join that a query could make, and not only of those in the engine's plan.

An optimizer that is told the true size of only some joins turns to the others, which it still takes to be small.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import geometric_mean

from learner_bridge.feedback.registry import Feedback
from learner_bridge.plans.hints import Hint, can_name, with_join_order
from learner_bridge.plans.plan import JOIN
from learner_bridge.plans.signatures import labels_of
from learner_bridge.plans.telemetry import flatten, read_plan
from learner_bridge.postgres import Connection, explain, planned

MOST_SUBSETS = 256


def learned_sizes(connection: Connection, feedback: Feedback, samples: Sequence[str]) -> tuple[Hint, ...]:
    """Return a hint for each join that has a model. Its size is the geometric mean over the samples' parameters."""
    found: dict[tuple[str, ...], list[Hint]] = defaultdict(list)
    for sql in samples:
        for hint in _sizes(connection, feedback, sql):
            found[hint.aliases].append(hint)
    return tuple(_merged(hints) for _, hints in sorted(found.items()))


def _merged(hints: Sequence[Hint]) -> Hint:
    sizes = [hint.rows for hint in hints]
    span = round(min(sizes)), round(max(sizes))
    return Hint(hints[0].signature, hints[0].aliases, round(geometric_mean(sizes)), span)


def _sizes(connection: Connection, feedback: Feedback, sql: str) -> list[Hint]:
    """A model needs the engine's estimate of its join, so a join that the plan lacks is forced into another EXPLAIN."""
    plan = read_plan(explain(connection, sql), sql)
    rows = flatten(plan)
    joins = {row.join_aliases: row for row in rows}
    subsets = _modelled(feedback, {label: alias for alias, label in labels_of(plan).items()})
    for subset in [it for it in subsets if any(set(it) <= set(row.join_aliases) for row in rows)][:MOST_SUBSETS]:
        if subset not in joins:
            joins = {row.join_aliases: row for row in planned(connection, with_join_order(sql, subset))} | joins
    return feedback.sizes(joins.values())


def _modelled(feedback: Feedback, aliases: dict[str, str]) -> list[tuple[str, ...]]:
    """Return each set of a query's relations whose join a model was learned from, smallest first."""
    subsets = set()
    for model in feedback.models.values():
        kind, _, parts = model.subplan.partition(" WHERE ")[0].partition(" ")
        if model.target == "rows" and kind == JOIN and aliases.keys() >= set(labels := parts.split(", ")):
            subsets.add(tuple(sorted(aliases[label] for label in labels)))
    return sorted(filter(can_name, subsets), key=lambda subset: (len(subset), subset))
