import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack
from msgspec.structs import replace

from retrolog.frame import HEADER_BYTES, Column, Loss, Receipts, enclose
from retroscope.blockstore import vouching
from retroscope.blockstore.ledger import Gap, Ledger, Span
from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import FOREVER
from retroscope.ingest.core import FrameError, Intake, NewerFrameError
from tests.support.client import gaps, runs, values
from tests.support.frames import RUN, frame, int64s


def ingest(store, frames, watermark=None):
    intake = Intake(store.snapshot().ledger, watermark)
    new = [intake.add(data, 0) for data in frames]
    store.commit(*intake.seal())
    return new


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path, create=True)


def test_a_replay_is_skipped_within_a_commit_and_across_commits(store):
    assert ingest(store, [frame(0), frame(0), frame(1)]) == [True, False, True]
    assert ingest(store, [frame(1), frame(2, goodbye=True), frame(0)]) == [False, True, False]
    assert (values(store, "x"), gaps(store)) == ([0, 1, 2], [])


def test_a_missing_frame_is_a_gap_until_it_comes_late(store):
    ingest(store, [frame(2, goodbye=True), frame(0)])
    assert gaps(store) == [Gap("frames", 201, 300, "n1", frozenset(["app"]), lingers=True)]
    ingest(store, [frame(1)], watermark=400)
    assert (values(store, "x"), gaps(store), runs(store)[0].late_events) == ([0, 1, 2], [], 1)


@pytest.mark.parametrize(("version", "end", "lingers"), [(1, FOREVER, False), (2, 200, True)])
def test_an_endless_loss_lingers_from_its_frame_on_or_in_version_1_stays_endless(store, version, end, lingers):
    data = frame(0, losses=[Loss("value", 120, FOREVER)])
    ingest(store, [enclose(data[HEADER_BYTES:], version)])
    assert store.snapshot().ledger.gaps == (Gap("value", 120, end, "n1", lingers=lingers),)


@pytest.mark.parametrize(("is_version_1", "expected"), [(True, [(101, 200)]), (False, [])])
def test_runs_that_shared_a_name_in_version_1_stay_a_gap_when_they_go_on(is_version_1, expected):
    def taken(ledger, sequence):
        intake = Intake(ledger)
        for run in RUN, RUN[::-1]:
            intake.add(frame(sequence, run=run), 1000)
        return intake.seal()[1]

    ledger = taken(Ledger(), 0)
    assert len(ledger.runs) == 2
    if is_version_1:
        ledger = Ledger(runs={name: replace(run, untagged_until=0) for name, run in ledger.runs.items()})
    shared = [gap for gap in vouching.gaps(taken(ledger, 1), now=1000) if gap.cause == "shared"]
    assert [(gap.start, min(gap.end, 200)) for gap in shared] == expected


def test_a_frame_of_version_1_reads_the_same(store):
    ingest(store, [enclose(frame(0, goodbye=True)[HEADER_BYTES:], version=1)])
    assert (values(store, "x"), gaps(store), runs(store)[0].announces) == ([0], [], False)


def test_declared_losses_become_gaps(store):
    ingest(store, [frame(0, goodbye=True, losses=[Loss("value", 110, 120, "app", "x"), Loss("clock", 130, 900)])])
    assert gaps(store) == [Gap("value", 110, 120, "n1", frozenset(["app"]), "x"), Gap("clock", 130, 900, "n1")]


@settings(derandomize=True, database=None, deadline=None)
@given(st.permutations([*range(6), 0, 3, 5]))
def test_arrival_order_decides_nothing(order):
    intake = Intake(Ledger())
    for sequence in order:
        intake.add(frame(sequence, goodbye=sequence == 5), 0)
    assert (intake.events, intake.run(RUN).spans, intake.run(RUN).closed) == (6, (Span(0, 5, 100, 700),), True)


def with_column(kind, time=250, **fields):
    return frame(1, columns=[Column("app", "x", kind, int64s(time), **fields)])


def with_fields(**fields):
    return enclose(msgpack.encode(msgpack.decode(frame(1)[HEADER_BYTES:]) | fields))


BAD = [
    (b"", "header is missing"),
    (frame(1)[:-1], "its header says"),
    (frame(1)[:-1] + b"?", "checksum"),
    (enclose(b"\x80", version=0), "versions start at 1"),
    (enclose(b"\0" * 900_000), "at most 900000"),
    (enclose(b"\x91" * 100_000), "malformed"),
    (with_fields(extra=1), "unknown field"),
    (with_fields(run="../x"), "malformed"),
    (with_fields(node="n" * 1025), "malformed"),
    (with_fields(watermark=2**63), "malformed"),
    (frame(1, watermark=200), "not after `since`"),
    (frame(1, since=199), "does not fit"),
    (frame(1, since=201), "does not fit"),
    (frame(2, since=200), "does not fit"),
    (frame(1, node="n2"), "another node"),
    (frame(1, logs=[]), "not among its logs"),
    (frame(1, losses=[Loss("value", 2, 1)]), "ends before it starts"),
    (frame(1, receipts=Receipts(int64s(250), b"", [RUN])), "differ in length"),
    (frame(1, receipts=Receipts(int64s(301), int64s(1), [RUN])), "outside its interval"),
    (with_column("unset", time=200), "outside its interval"),
    (with_column("int"), "differ in length"),
    (with_column("unset", keys=["a", "b"]), "differ in length"),
    (with_column("unset", change="add"), "no member"),
    (with_column("bool", numbers=b"\2"), "neither 0 nor 1"),
    (with_column("text", texts=["x" * 262_145]), "too long"),
    (with_column("text", texts=["é" * 131_073]), "a text is too long"),
    (with_column("unset", keys=["é" * 513]), "a key is too long"),
    (frame(1, logs=["app", "é" * 513]), "a name is too long"),
    (frame(1, losses=[Loss("value", 1, 2, "app", "é" * 513)]), "a name is too long"),
    (with_column("packed", packed=[b"\x01"]), "another kind"),
    (with_column("packed", packed=[b"\x91\xcc\x01"]), "canonical"),
    (with_column("packed", packed=[b"\x91" * 50_000 + b"\x01"]), "is bad"),
    (with_column("packed", packed=[b"\x91\xa1\xff"]), "is bad"),
    (with_column("packed", packed=[b"\xd6\xff\0\0\0\0"]), "is bad"),
    (with_column("packed", packed=[b"\xc7\x0c\xff\0\0\0\0\x7f" + b"\xff" * 7]), "is bad"),
]


@pytest.mark.parametrize(("data", "reason"), BAD, ids=[reason for _, reason in BAD])
def test_a_bad_frame_is_refused_and_changes_nothing(data, reason):
    intake = Intake(Ledger())
    intake.add(frame(0), 0)
    before = intake.seal()
    with pytest.raises(FrameError, match=reason):
        intake.add(data, 1)
    assert intake.seal() == before


def test_names_and_texts_may_reach_their_limits_in_bytes(store):
    ingest(store, [with_column("text", texts=["é" * 131_072], keys=["é" * 512])])
    assert values(store, "x") == ["é" * 131_072]


def test_a_set_is_refused_at_whatever_depth_the_stack_runs_out():
    for depth in range(33, sys.getrecursionlimit() + 1):
        packed = b"\x91" * 20 + msgpack.encode(msgpack.Ext(1, b"\x91" * depth + b"\x90"))
        with pytest.raises(FrameError, match="is bad"):
            Intake(Ledger()).add(with_column("packed", packed=[packed]), 0)


def test_a_reason_that_quotes_the_frame_is_short_and_escaped():
    with pytest.raises(FrameError) as refused:
        Intake(Ledger()).add(with_fields(**{"\x1b" + "x" * 100_000: 1}), 0)
    assert str(refused.value) == (
        f"the frame's body is malformed: Object contains unknown field `\\x1b{'x' * 37}...{'x' * 99}`"
    )


def test_nothing_follows_a_goodbye(store):
    ingest(store, [frame(1, goodbye=True)])
    with pytest.raises(FrameError, match="follows the run's goodbye"):
        ingest(store, [frame(2)])
    with pytest.raises(FrameError, match="before the run's last frame"):
        ingest(store, [frame(0, goodbye=True)])


def test_a_newer_version_is_refused_as_such():
    with pytest.raises(NewerFrameError, match="version 3, and this release reads up to 2: upgrade"):
        Intake(Ledger()).add(enclose(b"anything", version=3), 0)


def test_a_body_with_any_byte_changed_is_refused_or_can_be_sealed():
    body = with_column("packed", packed=[b"\x92\x81\xa1a\x01\xd5\x01\x91\x01"], keys=["k"])[HEADER_BYTES:]
    taken = 0
    for at in range(len(body)):
        for byte in range(0, 256, 5):
            intake = Intake(Ledger())
            try:
                intake.add(enclose(body[:at] + bytes([byte]) + body[at + 1 :]), 0)
            except FrameError:
                assert not intake
            else:
                taken += 1
                assert [len(table) for table in intake.seal()[0].values()] == [1]
    assert taken > 100
