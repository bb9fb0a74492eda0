"""The watermark, and the intervals in which events may be missing."""

import pytest

from retroscope.blockstore.coverage import PATIENCE_NS, settled, watermark
from retroscope.blockstore.ledger import Feed, Gap, Ledger, Run, Span
from retroscope.blockstore.vouching import gaps
from retroscope.blockstore.writes import FOREVER

LOGS = frozenset(["log"])
LATER = PATIENCE_NS + 1


def run(node="a", since=10, until=20, spans=None, **more):
    return Run(node, since, spans or (Span(0, 0, since, until),), LOGS, **more)


def ledger(*runs, **feeds):
    return Ledger({str(number): each for number, each in enumerate(runs)}, feeds)


def gap(cause, start, end=FOREVER):
    return Gap(cause, start, end, "a", LOGS, lingers=cause in ("silent", "frames"))


def test_the_slowest_live_run_holds_the_watermark_until_patience_ends():
    three = ledger(run(until=20), run("b", until=30, heard_at=LATER), run("c", until=15, closed=True))
    assert watermark(three, now=PATIENCE_NS) == 20
    assert watermark(three, now=LATER) == 30
    assert watermark(three, now=2 * LATER) is None


def test_a_partition_that_is_behind_holds_the_watermark_unless_its_reader_stopped():
    assert watermark(ledger(run(), f=Feed(0, 0, 15)), now=0) == 15
    assert watermark(ledger(run(), f=Feed(0, 0, 15, stopped=True)), now=0) == 20


def test_a_sealed_partition_holds_nothing_back():
    sealed = ledger(run(feed="f"), f=Feed(0, 0, 15, sealed=True))
    assert (watermark(sealed, now=0), gaps(sealed, now=LATER)) == (20, [gap("silent", 21)])


def test_stamps_far_ahead_do_not_move_a_live_query():
    now, later = 10**12, 10**15
    assert settled(ledger(run(until=later, closed=True)), [later], now=now) < now


def test_a_run_is_not_silent_while_its_partition_goes_unread():
    behind, drained = (ledger(run(feed="f"), f=Feed(0, 0, drained_at)) for drained_at in (50, LATER))
    assert list(gaps(behind, now=9 * LATER)) == [gap("pending", 21), Gap("unread", 51, FOREVER, source="f")]
    assert gap("silent", 21) in gaps(drained, now=0)


HOLE = (Span(0, 1, 10, 20), Span(3, 4, 30, 50))
CASES = {
    "a closed run": ([run(closed=True)], []),
    "a live run": ([run(heard_at=LATER)], [gap("pending", 21)]),
    "a silent run": ([run()], [gap("silent", 21)]),
    "until it restarts": ([run(), run(since=40, until=50, closed=True)], [gap("silent", 21, 40)]),
    "a fork is no restart": ([run(), run(since=40, until=50, closed=True, forked=True)], [gap("silent", 21)]),
    "nor is another node": ([run(), run("b", since=40, until=50, closed=True)], [gap("silent", 21)]),
    "nor a run beside it": ([run(), run(since=15, until=50, closed=True)], [gap("silent", 21)]),
    "lost frames": ([run(spans=HOLE, closed=True)], [gap("frames", 21, 30)]),
    "lost first frames": ([run(spans=HOLE[1:], closed=True)], [gap("frames", 10, 30)]),
    "a proven death": ([run(died_after=1)], []),
}


@pytest.mark.parametrize(("runs", "expected"), CASES.values(), ids=CASES)
def test_gaps(runs, expected):
    assert list(gaps(ledger(*runs), now=LATER)) == expected


def test_declared_gaps_and_a_stopped_reader():
    declared = Ledger(feeds={"f": Feed(0, 0, 7, stopped=True)}, gaps=(gap("overflow", 1, 2),))
    assert list(gaps(declared, now=0)) == [gap("overflow", 1, 2), Gap("stopped", 8, FOREVER, source="f")]


@pytest.mark.parametrize(("announces", "logs"), [(False, None), (True, frozenset())])
def test_a_silent_run_that_named_no_log_may_be_missing_from_any_unless_it_announces_them(announces, logs):
    silent = Run("a", 10, (Span(0, 0, 10, 20),), frozenset(), announces=announces)
    (found,) = gaps(ledger(silent, run(since=1, until=5, closed=True)), now=LATER)
    assert (found.cause, found.logs) == ("silent", logs)
