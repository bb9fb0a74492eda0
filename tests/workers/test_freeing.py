"""A search that has ended frees its tables at once. A server would otherwise pile them up between full collections."""

import gc

import pytest

from retroscope.blockstore.reader import Reader
from retroscope.workers.control import Control
from retroscope.workers.live.watcher import Watcher
from retroscope.workers.scan.labels import Labels
from retroscope.workers.scan.merging import Scan
from tests.support.fleet import Fleet, at

QUERIES = [
    "SELECT x FROM app WHEN MAX(x) > 0",
    "SELECT COUNT(v) AS n FROM app WHEN n > 0 AT LIVE NODES EPISODES",
    "SELECT v FROM app PER KEY WHEN MAX(v) >= MIN(x)",
    "SELECT MAX(v) AS top FROM app PER KEY WHEN ONCE(top > 0) AND MAX(AGE(w) FOR w IN v) > 1s EPISODES",
    "SELECT v FROM app PER KEY WHEN POSSIBLY(MAX(v) >= MIN(x), 3s)",
    "SELECT MAX(x) AS top FROM app SUMMARY EVERY 1s",
]


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet(tmp_path)
    run = fleet.run("a", 0)
    for second in range(1, 8):
        run.send(2 * second, x=second)
        run.send(2 * second + 1, v=second, key=str(second))
    run.close(20)
    gc.collect()
    gc.disable()
    yield fleet
    gc.enable()


def searches():
    return [each for each in gc.get_objects() if issubclass(type(each), Scan | Labels | Reader)]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("text", QUERIES)
def test_a_query_leaves_no_tables(fleet, text, workers):
    before = len(searches())
    assert fleet.database.query(text, workers, explain_match="PER KEY WHEN MAX" in text).rows()
    assert len(searches()) == before


@pytest.mark.parametrize("text", QUERIES)
def test_a_watcher_that_plans_again_leaves_no_tables(fleet, text):
    watcher, counts = Watcher(fleet.store, text, Control(), now=at(20)), []
    for second in range(30, 60, 10):
        fleet.run(f"n{second}", second).close(second + 1, x=1)
        list(watcher.advance(fleet.store.snapshot(), at(second + 5)))
        counts.append(len(searches()))
    assert counts[0] == counts[-1] > 0
