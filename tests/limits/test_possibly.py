"""How far POSSIBLY searches, and how much it keeps."""

import numpy as np
import pytest

from retroscope import QueryError
from retroscope.api.database import Database
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import make_writes
from tests.limits.page import stated
from tests.support.stores import X


def database_of(nodes, writes):
    store, numbers = Store.open("store", create=True), np.arange(writes)
    table = make_writes(time=(numbers + 1) * 10**6, node=[f"n{n}" for n in numbers % nodes], int=2 * (numbers % 7))
    store.commit({X: table}, Ledger())
    return Database(store)


@pytest.mark.parametrize(("is_odd", "place"), [("SUM(x) % 2 = 1", 0), ("{SUM(x) % 2} = {1}", 1)])
def test_the_search_of_a_cut(is_odd, place):
    most = stated("The search of one cut by POSSIBLY")[place]
    database, text = database_of(20, 200), f"SELECT x FROM log WHEN POSSIBLY({is_odd}, 1s) ON TIME 200"
    assert any(f"undecided after {most:,} steps" in row["detail"] for row in database.query(f"EXPLAIN {text}"))
    result = database.query(text)
    assert (result.cuts_examined, result.rows(), [gap.cause for gap in result.gaps]) == (1, [], ["undecided"])


def test_what_it_keeps():
    most = stated("The writes, or the receipts, in the window of POSSIBLY")
    database, text = database_of(1000, 70_000), "SELECT x FROM log WHEN POSSIBLY(MAX(x) > 99{})"
    with pytest.raises(QueryError, match=f"past the limit of {most >> 20} MiB; give a smaller skew"):
        database.query(text.format(""))
    assert database.query(text.format(", 1s")).complete
