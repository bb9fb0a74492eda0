"""What the planner and the scan need to know about a snapshot."""

from __future__ import annotations

import math
from collections import defaultdict

from retroscope.blockstore.snapshot import Snapshot
from retroscope.rql.catalog import Catalog, Type, VariableFacts
from retroscope.rql.tree import Var

_TYPE_OF_COLUMN = {"bool": Type.BOOL, "int": Type.INT, "float": Type.FLOAT, "text": Type.TEXT}
_TYPE_OF_COLUMN |= {"packed": Type.OTHER, "change": Type.OTHER}


def catalog_of(snapshot: Snapshot) -> Catalog:
    variables, horizon = {}, snapshot.ledger.horizon
    nodes = defaultdict[str, set[str]](set)
    for (log, name), history in snapshot.histories.items():
        if log is not None:
            types = Type(0)
            for column in history.columns:
                types |= _TYPE_OF_COLUMN.get(column, Type(0))
            magnitude = 2.0**history.magnitude_bits if history.magnitude_bits < 1024 else math.inf
            is_old = horizon is not None and history.first < horizon
            facts = types, magnitude, history.keys, history.is_all_keyed, history.nodes, is_old
            variables[Var(log, name)] = VariableFacts(*facts)
            nodes[log] |= history.nodes
    for run in snapshot.ledger.runs.values():
        for log in run.logs:
            nodes[log].add(run.node)
    retired = frozenset(each.name for each in snapshot.ledger.retirements if not each.live)
    bygone = frozenset(snapshot.ledger.forgotten_runs) - {run.node for run in snapshot.ledger.runs.values()}
    by_log = {log: frozenset(names) for log, names in nodes.items()}
    return Catalog(variables, by_log, retired, bygone, bygone.difference(*by_log.values()))
