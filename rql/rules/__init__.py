"""Rewrites that keep an expression's meaning, and make it cheaper to keep up to date.

A rule looks at one part of a tree, and returns another in its place or None. `rewrite` takes the whole tree through
each rule in turn. A rule that reorders evaluation applies only where no part can be a type error, so it changes no
error either. The rules add these operators to those of `rql.tree`:

| Operator | Meaning |
|---|---|
| `holders(x)` | The nodes, or (node, key) pairs, that have a value of x. With NODES, it is a *domain*. |
| `holds(p)` | p is true: never NULL. |
| `tuple(a, ...)` | The values together; NULL if any is. |
| `now`, `written(at)` | The time of the cut, and that of the write which `at` reads. |
| `running F(each)` | The aggregate F, kept up to date at each write. Its element reads only its own member. |
| `running pairs(each)` | Two nested `exists`, whose body reads only the two members. |
"""

from __future__ import annotations

from collections.abc import Callable

from retroscope.rql.check.types import Scope, Typer, as_nodes
from retroscope.rql.rules.domains import variables_as_generators
from retroscope.rql.rules.quantifiers import (
    agreeing_pairs_as_counts,
    drop_idle_inequality,
    negations_inward,
    quantifiers_as_aggregates,
)
from retroscope.rql.rules.running import ages_as_times, averages_as_sums, running_aggregates, running_pairs
from retroscope.rql.rules.sets import aggregates_without_sets, membership_as_exists
from retroscope.rql.tree import Each, Expr, free_names, map_children

Rule = Callable[[Expr, Typer, Scope], Expr | None]

RULES: tuple[Rule, ...] = (
    variables_as_generators,
    aggregates_without_sets,
    membership_as_exists,
    averages_as_sums,
    ages_as_times,
    negations_inward,
    agreeing_pairs_as_counts,
    drop_idle_inequality,
    quantifiers_as_aggregates,
    running_pairs,
    running_aggregates,
)
# POSSIBLY moves between states in any order, and to keep an aggregate running through that would cost more.
STATELESS = tuple(rule for rule in RULES if rule not in (agreeing_pairs_as_counts, running_pairs, running_aggregates))


def rewrite(expr: Expr, typer: Typer, rules: tuple[Rule, ...] = RULES) -> tuple[Expr, list[str]]:
    """Return the new expression, and the names of the rules that changed it. Any free name must be a node."""
    applied, scope = [], as_nodes(free_names(expr))
    for rule in rules:
        before, expr = expr, _bottom_up(rule, expr, typer, scope)
        applied += [rule.__name__] * (expr != before)
    return expr, applied


def _bottom_up(rule: Rule, expr: Expr, typer: Typer, scope: Scope) -> Expr:
    if isinstance(expr, Each):
        source = _bottom_up(rule, expr.source, typer, scope)
        expr = Each(expr.name, source, _bottom_up(rule, expr.element, typer, typer.inside(expr, scope)))
    else:
        expr = map_children(expr, lambda child: _bottom_up(rule, child, typer, scope))
    return rule(expr, typer, scope) or expr
