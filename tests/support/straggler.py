"""A stored fleet in which every node counts `version` up, and one stalls for a while."""

from retroscope.blockstore.store import Store
from tests.support.races import commit_run, run_of

LAGGING = "SELECT MAX(version) - MIN(version) AS lag FROM app WHEN lag >= 5"
STALL_MS = 4000, 7000
LAST_MS = 10_000
FIRST_VERSION = 5_000_000


def long_name(number):
    return f"shop-production-eu-west-1-replica-{number}.svc.cluster.local"


def store_fleet(folder, nodes, straggler):
    """A node writes every 250 ms, each a little after the one before."""
    writes = []
    for place, node in enumerate(nodes):
        writes.append((place / 10, node, "role", "follower" if place else "leader"))
        for tick, ms in enumerate(range(0, LAST_MS + 1, 250)):
            if node != straggler or not STALL_MS[0] < ms < STALL_MS[1]:
                writes.append((ms + place / 10, node, "version", FIRST_VERSION + tick))
    runs = {node: run_of(node, last=LAST_MS + 100) for node in nodes}
    store = Store.open(folder, create=True)
    commit_run(store, sorted(writes, key=lambda write: write[0]), runs=runs)
    return store
