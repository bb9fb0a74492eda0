"""The nodes that a plan has room for. A fleet under ever new names leaves many that no cut can see."""

from __future__ import annotations

from typing import NamedTuple

from retroscope.rql.catalog import Catalog
from retroscope.rql.tree import Const, NodeChoice, Query, uses, walk


class Seen(NamedTuple):
    nodes: tuple[str, ...]  # sorted
    has_begun: bool  # one that is left out wrote before retention's horizon, so the query has cuts from there on


def seen_by(query: Query, catalog: Catalog) -> Seen:
    counts_runs = any(uses(expr, {"run"}) for expr in query.exprs)
    dead = catalog.bygone if query.live and not counts_runs else frozenset()
    named = {str(part.value) for expr in query.exprs for part in walk(expr) if isinstance(part, Const)}
    names = (catalog.departed & named).union(*(catalog.nodes[log] - dead for log in query.logs))
    facts = [catalog.variables[variable] for variable in query.variables]
    earlier = dead & frozenset[str]().union(*(each.writers for each in facts))
    if query.nodes != NodeChoice() and any(each.is_from_before_horizon for each in facts):
        earlier |= catalog.departed  # what they wrote is forgotten, and any of them may have
    has_begun = any(node in query.nodes for node in earlier)
    nodes = sorted(node for node in names if node in query.nodes)
    return Seen(tuple(nodes or sorted(node for node in earlier if node in query.nodes)[:1]), has_begun)
