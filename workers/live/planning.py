"""Whether a standing query can go on with its plan. A new one must read again, which retention may not allow."""

from __future__ import annotations

from dataclasses import replace

from retroscope.blockstore.snapshot import Snapshot
from retroscope.rql.catalog import Catalog, VariableFacts
from retroscope.rql.tree import Query, Var
from retroscope.workers.scan.catalog import catalog_of
from retroscope.workers.schedule.job import Job


def plan_holds(job: Job, old: Snapshot, new: Snapshot) -> bool:
    """It held for the old snapshot. Nodes that retention only forgets do it no harm, unless they come back."""
    query, before, after = job.plan.query, _catalog(job, old), _catalog(job, new)
    if _variables(query, before) != _variables(query, after) or not after.nodes.keys() >= set(query.logs):
        return False
    nodes = [after.nodes[log] for log in query.logs]
    returned = before.bygone - after.bygone if query.live else frozenset()
    returned |= before.retired - after.retired if job.plan.drops_retired else frozenset()
    return (
        all(names <= before.nodes[log] for log, names in zip(query.logs, nodes, strict=True))
        and all(map(returned.isdisjoint, nodes))
        and after.retired <= before.retired
    )


def _catalog(job: Job, snapshot: Snapshot) -> Catalog:
    def size_bytes(catalog: Catalog) -> int:
        return 100_000 + 300 * len(catalog.variables)  # with room for its name, which lists manifests

    return job.store.notes.get(snapshot.manifests, lambda: catalog_of(snapshot), size_bytes)


def _variables(query: Query, catalog: Catalog) -> dict[Var, VariableFacts | None]:
    return {
        variable: replace(facts, keys=min(facts.keys, 1)) if variable in query.variables else None
        for variable, facts in catalog.variables.items()
        if variable.log in query.logs
    }
