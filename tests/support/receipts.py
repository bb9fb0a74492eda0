"""Adding message receipts to a store that `store_trace` made."""

from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.writes import RECEIPTS, make_writes


def commit_receipts(store, receipts):
    if not receipts:
        return
    run_of = {run.node: name for name, run in store.snapshot().ledger.runs.items()}
    time, node, sender, sent = zip(*receipts, strict=True)
    table = make_writes(time=time, node=node, int=sent, text=[run_of[name] for name in sender])
    store.commit({RECEIPTS: table}, Ledger())
