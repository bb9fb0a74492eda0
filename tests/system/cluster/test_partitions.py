"""What is reported of partitions, with the test as the broker and the clock."""

import pytest

from retrolog.frame import Frame, encode_frame
from retroscope.blockstore.coverage import gaps, watermark
from retroscope.blockstore.ledger import Ledger, merge_ledgers
from retroscope.blockstore.writes import FOREVER
from retroscope.ingest.kafka.partitions import Extent, Partitions
from tests.support.cluster import Script

S = 10**9
START = 1_800_000_000 * S


class Reader:
    def __init__(self, numbers, of, stored=None):
        self.stored = stored or Ledger()
        self.partitions = Partitions("t")
        self.partitions.learn(self.stored)
        self.partitions.assign(numbers, of=of, now=START)

    def take(self, number, value, at):
        self.partitions.take(number, self.partitions.positions()[number], value, written_at=at, now=at)

    def measure(self, ends, at):
        extents = {number: Extent(0, end) for number, end in ends.items()}
        self.partitions.measure(extents, asked_at=at, positions=self.partitions.positions())

    def commit(self, at, **options):
        self.stored = merge_ledgers([self.stored, self.partitions.seal(at, **options).ledger])
        return {(gap.cause, gap.node or gap.source) for gap in gaps(self.stored, now=at)}


def test_a_lagging_partition_holds_the_watermark_and_is_not_taken_for_silence():
    reader, slow, quick = Reader([0, 1], of=2), Script("slow", START), Script("quick", START)
    reader.take(0, slow.frame(until=START + S), START + S)
    reader.measure({0: 1, 1: 0}, START + S)
    later = START + 60 * S
    reader.take(1, quick.frame(until=later), later)
    reader.measure({0: 2, 1: 1}, later)
    assert not {node for cause, node in reader.commit(later) if cause == "silent"}
    assert watermark(reader.stored, now=later) == START + S

    reader.take(0, slow.frame(until=later), later)
    reader.commit(later)
    assert watermark(reader.stored, now=later) == later

    reader.take(1, quick.frame(until=later + 11 * S), later + 11 * S)
    reader.measure({0: 2, 1: 2}, later + 11 * S)
    assert {node for cause, node in reader.commit(later + 11 * S) if cause == "silent"} == {"slow"}


def test_a_reader_that_always_lags_still_reports_progress():
    reader, script = Reader([0], of=1), Script("n1", START)
    for second in range(1000):
        reader.measure({0: second + 300}, START + second * S)
        reader.take(0, script.frame(), START + second * S)
        reader.commit(START + second * S)
    assert START + 600 * S < reader.stored.feeds["t/0"].drained_at <= START + 700 * S


def test_a_partition_of_another_process_shows_as_unread_and_its_report_stands():
    first = Reader([0], of=2)
    first.measure({0: 0}, START)
    assert ("unread", "t/1") in first.commit(START)
    assert first.stored.feeds["t/1"].drained_at == 0
    second = Reader([1], of=2)
    second.measure({1: 0}, START)
    second.commit(START)
    assert {feed.drained_at for feed in merge_ledgers([first.stored, second.stored]).feeds.values()} == {START}


def test_only_a_drained_partition_is_stopped_and_its_next_reader_undoes_that_even_with_a_slow_clock():
    reader = Reader([0, 1], of=2)
    reader.measure({0: 0, 1: 5}, START + 9 * S)
    assert reader.commit(START + 9 * S, stopped_at=START + 9 * S) == {("stopped", "t/0"), ("unread", "t/1")}
    assert Reader([0, 1], of=2, stored=reader.stored).commit(START) == {("unread", "t/0"), ("unread", "t/1")}


def test_a_rebalance_goes_back_to_what_was_sealed():
    reader, script = Reader([0], of=1), Script("n1", START)
    reader.take(0, script.frame(), START)
    reader.commit(START)
    reader.take(0, frame := script.frame(), START)
    reader.partitions.assign([0], of=1, now=START)
    assert reader.partitions.positions() == {0: 1}
    reader.take(0, frame, START)
    assert reader.partitions.seal(START).intake.frames == 1


def test_an_answer_from_before_the_latest_records_is_not_a_loss():
    reader = Reader([0], of=1)
    positions = reader.partitions.positions()
    reader.take(0, Script("n1", START).frame(goodbye=True), START)
    reader.partitions.measure({0: Extent(0, 0)}, asked_at=START, positions=positions)
    assert reader.commit(START) == {("unread", "t/0")}


def test_a_stream_of_poison_makes_one_gap():
    reader = Reader([0], of=1)
    for second in range(0, 600, 7):
        reader.take(0, b"junk", START + second * S)
        reader.commit(START + second * S)
    assert [(gap.start, gap.end) for gap in reader.stored.gaps] == [(START, START + 600 * S - 1)]


@pytest.mark.parametrize("known", [True, False])
def test_a_bad_frame_of_an_unknown_run_is_a_gap_without_end(known):
    reader, script = Reader([0], of=1), Script("n1", START)
    if known:
        reader.take(0, script.frame(), START)
    reader.take(0, encode_frame(Frame("n1", script.run, 1, START, START + 9, START + 5)), START)
    reader.commit(START)
    assert [gap.end == FOREVER for gap in reader.stored.gaps] == [not known]
