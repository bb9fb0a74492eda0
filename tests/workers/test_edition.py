"""An edition changes when an answer may have, and only then."""

import pytest

from retroscope.blockstore.compaction import compact
from retroscope.blockstore.ledger import Gap
from retroscope.rql.times import format_time
from retroscope.workers.control import Control
from retroscope.workers.timeline.edition import edition_of
from retroscope.workers.timeline.view import View
from tests.support.live import SECOND, Feed

TOO_HIGH = "SELECT x FROM log WHEN MAX(x) > 10"
FIXED = f'{TOO_HIGH} ON TIME "{format_time(0)}" TO "{format_time(5 * SECOND)}"'


@pytest.fixture
def feed(tmp_path):
    feed = Feed(tmp_path)
    feed.move(10, (1, 1), (4, 2), (8, 3))
    return feed


def edition(feed, text, until=None):
    return edition_of(View(feed.store, feed.store.snapshot, text, None, Control()), until)


@pytest.mark.parametrize(("text", "until"), [(FIXED, None), (TOO_HIGH, 5 * SECOND)])
def test_a_fixed_range_changes_only_with_what_lies_in_it(feed, text, until):
    before = edition(feed, text, until)
    feed.move(11, (6, 50), (10.5, 50))
    feed.move(12, (3, 50, "a", None, "other"))
    assert edition(feed, text, until) == before
    blocks = feed.store.snapshot().blocks
    compact(feed.store)
    assert feed.store.snapshot().blocks != blocks
    assert edition(feed, text, until) == before

    feed.move(13, (4.5, 50), (7, 1))
    assert (late := edition(feed, text, until)) != before
    feed.move(14, gaps=(Gap("overflow", SECOND, 2 * SECOND, "a"),))
    assert edition(feed, text, until) != late


@pytest.mark.parametrize("text", [TOO_HIGH, f"{TOO_HIGH} LAST 5s"])
def test_an_open_range_changes_with_a_write_or_a_silence_but_not_with_a_heartbeat(feed, text):
    before = edition(feed, text)
    feed.move(11)
    assert edition(feed, text) == before
    feed.move(12, (11.5, 50))
    assert (written := edition(feed, text)) != before
    feed.now += 60 * SECOND
    assert edition(feed, text) != written


def test_an_age_changes_with_a_heartbeat(feed):
    text = 'SELECT x FROM log WHEN AGE(x["a"]) > 5s'
    before = edition(feed, text)
    feed.move(15)
    assert edition(feed, text) != before


def test_an_instant_changes_once_the_nodes_have_reported_it(feed):
    before = edition(feed, TOO_HIGH, 12 * SECOND)
    feed.move(11)
    assert edition(feed, TOO_HIGH, 12 * SECOND) == before
    feed.move(13)
    assert edition(feed, TOO_HIGH, 12 * SECOND) != before
