"""What each subplan computes, apart from its parameters, its join order and its algorithms."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, replace

from learner_bridge.errors import LearnerError
from learner_bridge.plans.plan import FILTER, JOIN, PASS, SCAN, Operator, Plan
from learner_bridge.plans.predicates import Predicate, canonical, parse

LEVELS = ("exact", "shape", "inputs", "operator")  # from strict to general
MOST_CONDITION_CHARACTERS = 200_000
MOST_PREDICATES = 1000
_LONGEST_LABEL = 128  # which holds any table and alias of PostgreSQL


@dataclass(frozen=True)
class Subplan:
    kind: str
    parts: tuple[str, ...]  # the relations and results that it joins, in no order that matters
    tables: tuple[str, ...]
    kinds: tuple[str, ...]  # of every operator in it that changes the rows
    predicates: tuple[Predicate, ...]
    aliases: frozenset[str]
    is_hintable: bool  # it is nothing but joins of its aliases, so those name it

    @property
    def is_standalone(self) -> bool:
        """False for the inner side of an index join, whose size depends on a row from outside."""
        return all(predicate.aliases <= self.aliases for predicate in self.predicates)

    @property
    def template(self) -> str:
        conditions = " AND ".join(predicate.template for predicate in canonical(self.predicates))
        return f"{self.kind} {', '.join(self.parts)}" + (f" WHERE {conditions}" if conditions else "")

    def signatures(self, engine: str) -> tuple[str, ...]:
        """One for each of `LEVELS`."""
        counts = sorted(Counter(self.kinds).items())
        described = (self.template, (self.tables, counts), sorted(set(self.tables)), None)
        return tuple(digest(engine, level, self.kind, what) for level, what in zip(LEVELS, described, strict=True))


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def subplans(plan: Plan) -> dict[Operator, Subplan]:
    operators = list(plan.root.walk())
    if sum(len(text) for each in operators for text in (*each.conditions, *each.details)) > MOST_CONDITION_CHARACTERS:
        raise LearnerError(f"a plan's conditions are over the limit of {MOST_CONDITION_CHARACTERS:,} characters")
    labels = labels_of(plan)
    found: dict[Operator, Subplan] = {}
    for operator in reversed(operators):
        found[operator] = _subplan(operator, found, labels)
        if len(found[operator].predicates) > MOST_PREDICATES:
            raise LearnerError(f"a plan is over the limit of {MOST_PREDICATES:,} conditions")
    return found


def labels_of(plan: Plan) -> dict[str, str]:
    """Return the name that each alias has in signatures: its table's, unless it must tell two uses of that apart."""
    uses = Counter(operator.table for operator in plan.root.walk())
    return {
        each.alias: _short(each.table if each.table and uses[each.table] == 1 else f"{each.table or ''}@{each.alias}")
        for each in plan.root.walk()
        if each.alias
    }


def _short(label: str) -> str:
    """A label is repeated for each column in a condition, so a long one would multiply the plan's size."""
    return label if len(label) <= _LONGEST_LABEL else digest(label)


def _subplan(operator: Operator, found: dict[Operator, Subplan], labels: dict[str, str]) -> Subplan:
    kind, label = operator.kind, labels.get(operator.alias or "", _short(operator.table or ""))
    inputs = [] if kind == SCAN else [found[child] for child in operator.inputs]  # a scan's inputs are only its indexes
    subqueries = [found[child] for child in operator.subqueries]
    below = inputs + subqueries
    own = [predicate for condition in operator.conditions for predicate in parse(condition, labels, label)]
    merged = Subplan(
        kind,
        parts=tuple(part for each in inputs for part in each.parts),
        tables=tuple(sorted(table for each in below for table in each.tables)),
        kinds=tuple(name for each in below for name in each.kinds) + (() if kind in (PASS, FILTER) else (kind,)),
        predicates=(*own, *(predicate for each in below for predicate in each.predicates)),
        aliases=frozenset(filter(None, [operator.alias])).union(*(each.aliases for each in below)),
        is_hintable=not subqueries and all(each.is_hintable for each in inputs),
    )
    if kind == SCAN:
        tables = tuple(sorted((*merged.tables, operator.table or "")))
        merged = replace(merged, parts=(label,), tables=tables, is_hintable=merged.is_hintable and bool(label))
    elif kind in (PASS, FILTER) and len(inputs) == 1:
        merged = replace(merged, kind=inputs[0].kind, is_hintable=merged.is_hintable and not operator.alias)
    elif kind != JOIN:
        details = [predicate.template for text in operator.details for predicate in parse(text, labels, None)]
        step = f"{kind}[{', '.join(details)}]({'; '.join(', '.join(each.parts) for each in inputs)})"
        merged = replace(merged, parts=(step,), is_hintable=merged.is_hintable and kind.endswith(JOIN))
    return replace(merged, parts=tuple(sorted((*merged.parts, *(f"({', '.join(s.parts)})" for s in subqueries)))))
