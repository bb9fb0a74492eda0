"""The recorder and the framer, driven without threads or files, and read by the ingest core."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retrolog.frame import MAX_FRAME_BYTES
from retrolog.framer import Framer
from retrolog.recorder import Recorder
from retrolog.steps import ATOMIC, GOODBYE, MARK, Op, Variable, kind_and_value
from retroscope.blockstore.ledger import Ledger
from retroscope.blockstore.values import as_set, freeze, labels_of, values_of
from retroscope.blockstore.vouching import gaps
from retroscope.blockstore.writes import Change, merge_writes, times_of
from retroscope.ingest.core import Intake
from tests.support.client import T0, Wall


class Rig:
    def __init__(self, buffer_bytes):
        self.recorder = Recorder(Wall(), max_skew_ns=0)
        self.framer = Framer("n1", "0" * 16, buffer_bytes=buffer_bytes)
        self.framer.logs = frozenset(["app"])
        self.intake = Intake(Ledger())
        self.truth = []
        self.sizes = []
        self.mark()

    def write(self, names, key, value, change=None):
        kind, packed = kind_and_value(value, member=bool(change))
        writes = [(Op(Variable("app", name), kind, change), key, packed) for name in names]
        stamp = self.recorder.record(*(writes[0] if len(writes) == 1 else (ATOMIC, None, writes)), 0)
        self.truth += [(stamp, name, key, freeze(value), change and Change[change.upper()]) for name in names]

    def mark(self, op=MARK):
        self.recorder.record(op, None, None, 0)
        self.framer.take(self.recorder.take(10**6))

    def deliver(self):
        while self.framer.outbox:
            data = self.framer.outbox[0].data
            assert self.intake.add(data, T0)
            self.sizes.append(len(data))
            self.framer.sent()
            self.framer.restate()

    def finish(self):
        """Return the stored writes in the form of `truth`, and the gaps in the state."""
        self.mark(GOODBYE)
        self.deliver()
        tables, ledger = self.intake.seal()
        stored = []
        for series, unsorted in tables.items():
            table = merge_writes([unsorted])
            changes = table["change"].to_pylist() if "change" in table.column_names else [None] * len(table)
            rows = zip(times_of(table).tolist(), labels_of(table, "key"), values_of(table), changes, strict=True)
            stored += [(time, series.variable, *rest) for time, *rest in rows]
        return sorted(stored, key=lambda write: write[:2]), [
            gap for gap in gaps(ledger, now=T0) if gap.cause != "edges"
        ]


def state_at(writes, time):
    state = {}
    for stamp, name, key, value, change in writes:
        if stamp <= time:
            members = as_set(state.get((name, key)))
            state[name, key] = {None: value, Change.ADD: members | {value}, Change.REMOVE: members - {value}}[change]
    return state


names, keys = st.sampled_from(["x", "y"]), st.sampled_from([None, "k"])
members = st.sampled_from([1, 1.0, True, "a", [1]])
actions = st.one_of(
    st.tuples(st.sampled_from(["x", "y", "xy"]), keys, st.one_of(members, st.none(), st.just("long" * 200))),
    st.tuples(names, keys, members, st.sampled_from(["add", "remove"])),
    st.sampled_from(["mark", "mark", "mark", "deliver"]),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(actions, min_size=20, max_size=80), st.sampled_from([300, 1000, 10**6]))
def test_outside_declared_gaps_the_stored_history_is_the_true_one(script, buffer_bytes):
    rig = Rig(buffer_bytes)
    for action in script:
        getattr(rig, action)() if isinstance(action, str) else rig.write(*action)
    stored, found = rig.finish()
    assert set(stored) <= set(rig.truth)
    assert bool(found) == bool(rig.framer.dropped_events)
    assert all(gap.cause == "overflow" and gap.end <= rig.truth[-1][0] for gap in found)
    for time in range(rig.recorder.last - len(script) - 1, rig.recorder.last + 1):
        if not any(gap.start <= time <= gap.end for gap in found):
            assert state_at(stored, time) == state_at(rig.truth, time)
            assert all(write in stored for write in rig.truth if write[0] == time)


def test_a_full_buffer_stops_growing_and_keeps_the_last_write():
    rig = Rig(4096)
    for value in range(1000):
        rig.write("x", None, value)
        rig.mark()
    assert sum(len(frame.data) for frame in rig.framer.outbox) < 4096
    rig.deliver()
    rig.write("x", None, 1000)
    stored, [gap] = rig.finish()
    sent = 1000 - rig.framer.dropped_events
    assert stored == rig.truth[:sent] + rig.truth[-2:]
    assert (gap.start, gap.end) == (rig.truth[sent][0], rig.truth[-2][0])


def test_keys_past_what_an_overflow_can_keep_leave_their_variable_in_doubt():
    rig = Rig(1)
    rig.write("y", None, 1)
    for key in range(5000):
        rig.write("x", str(key), 1)
    rig.write("y", None, 2)
    rig.mark()
    stored, found = rig.finish()
    assert len(stored) < 2000 and stored[-1] == rig.truth[-1]
    assert {(gap.variable, gap.lingers) for gap in found} == {(None, False), ("x", True)}
    assert all(gap.end >= rig.truth[-1][0] for gap in found)


@pytest.mark.parametrize(
    ("names", "value", "steps"),
    [("x", "é" * 100_000, 20), ("xy", "a" * 250_000, 5), ("x", 1, 9000)],
    ids=["text", "updates", "keys"],
)
def test_frames_stay_under_the_limit(names, value, steps):
    rig = Rig(10**8)
    for _ in range(steps):
        rig.write(names, "k" * 200, value)
    assert rig.finish() == (rig.truth, [])
    assert len(rig.sizes) > 3 and max(rig.sizes) <= MAX_FRAME_BYTES


def test_steps_behind_the_goodbye_are_left_out():
    rig = Rig(4096)
    rig.write("x", None, 1)
    rig.recorder.record(GOODBYE, None, None, 0)
    rig.write("x", None, 2)
    assert rig.finish() == (rig.truth[:1], [])


def test_steps_lost_to_an_interruption_are_declared():
    rig = Rig(4096)
    rig.write("x", None, 1)
    rig.recorder.take(1)
    rig.framer.give_up()
    stored, [gap] = rig.finish()
    assert stored == [] and gap.start <= rig.truth[0][0] and gap.lingers


def test_an_overflow_keeps_the_change_that_came_before_a_set_could_expire():
    rig = Rig(buffer_bytes=1)
    for member in 1, 2, 1, 1:
        rig.write("s", None, member, "add")
    rig.mark()
    assert [write[0] for write in rig.finish()[0]] == [rig.truth[at][0] for at in (0, 1, 3)]
