"""A clock that was ahead gets back to true time, and declares the writes that it misplaced."""

import signal
import time
import zlib
from contextlib import closing

import pytest

import retrolog
from retrolog.clockfile import ClockFile
from retrolog.frame import FOREVER, Loss, decode_frame
from retrolog.framer import Framer
from retrolog.recorder import Recorder
from retrolog.steps import GOODBYE, MARK, Op, Variable
from retrolog.tokens import parse_token
from retrolog.trail import MAX_LEAPS, Trail
from tests.support.client import T0, Wall, ints, run_service, spooled, wait_until

S = 10**9
HOUR = 3600 * S
BOTH = pytest.mark.parametrize("durable", [False, True])


@pytest.fixture
def start():
    """The true time, for clocks that are set. A client also asks the system's clock whether its own is ahead."""
    return time.time_ns()


def stamp(node):
    return parse_token(node.send())[0]


def losses(frames):
    return [loss for frame in frames for loss in frame.losses]


def covered(frames, *times):
    found = [loss for loss in losses(frames) if loss.cause == "misplaced"]
    return [any(loss.start <= time <= loss.end for loss in found) for time in times]


@BOTH
@pytest.mark.parametrize("writes_ahead", [False, True])
def test_a_run_gets_back_at_a_heartbeat_and_flush_stays_right(tmp_path, start, durable, writes_ahead):
    wall = Wall(start)
    with retrolog.connect(tmp_path, "n1", wall_ns=wall, durable=durable) as node:
        log = node.log("app")
        log.set("x", 1)
        wall.now = start + HOUR
        if writes_ahead:
            log.set("x", 2)
        assert node.flush()
        wall.now = start + S // 2
        wait_until(lambda: stamp(node) < start + S)
        log.set("x", 3)
        assert node.flush()
        [frames] = spooled(tmp_path)
        assert ints(frames, "x")[-1][1] == 3
    [frames] = spooled(tmp_path)
    assert frames[-1].goodbye and frames[-1].rewinds == 1 and frames[-1].watermark < start + S
    assert len({frame.started for frame in frames}) == 1
    if writes_ahead:
        lies = ints(frames, "x")[1][0]
        assert covered(frames, lies, lies - HOUR, lies + 1) == [True, True, False]
    else:
        assert losses(frames) == []
    with retrolog.connect(tmp_path, "n1"):
        pass
    assert losses(next(run for run in spooled(tmp_path) if run[0].run != frames[0].run)) == []


@BOTH
def test_a_goodbye_is_said_at_true_time(tmp_path, start, durable):
    wall = Wall(start + HOUR)
    node = retrolog.connect(tmp_path, "n1", wall_ns=wall, durable=durable)
    node.log("app").set("x", 1)
    wall.now = start + S // 2
    assert node.close()
    [frames] = spooled(tmp_path)
    [(lies, _)] = ints(frames, "x")
    assert frames[-1].goodbye and frames[-1].watermark < start + S and all(covered(frames, lies, lies - HOUR))


@BOTH
@pytest.mark.parametrize("write", ["log.set('x', 1)", "pass"])
def test_a_restart_ignores_a_stranded_floor_and_declares_its_writes_once(tmp_path, start, durable, write):
    settings = f"'n1', durable={durable}, wall_ns=lambda: {start + HOUR}"
    source = f"{write}; {durable} or node.flush(60); os.kill(os.getpid(), 9)"
    run_service(tmp_path, source, settings=settings, status=-signal.SIGKILL)
    retrolog.connect(tmp_path, "n1", wall_ns=Wall(start + HOUR)).close()
    for _ in range(2):
        retrolog.connect(tmp_path, "n1", wall_ns=Wall(start + S // 2)).close()
    back, later, killed, _ = spooled(tmp_path)
    assert back[-1].watermark < later[0].started < start + S and losses(later) == []
    assert len(losses(back)) == 2 * (write != "pass")
    assert all(all(covered(back, lies, lies - HOUR)) for lies, _ in ints(killed, "x"))


def test_the_floor_remembers_the_writes_of_a_child_after_its_parent_has_saved_over_it(tmp_path):
    source = "os.wait() if os.fork() else log.set('x', 1)"
    run_service(tmp_path, source, settings=f"'n1', wall_ns=lambda: time.time_ns() + {HOUR}")
    retrolog.connect(tmp_path, "n1").close()
    back, _, child = spooled(tmp_path)
    assert covered(back, ints(child, "x")[0][0]) == [True]


def test_the_floor_remembers_a_write_that_a_child_saves_after_its_parents_later_heartbeat(tmp_path):
    parent, child = (ClockFile(tmp_path / "clock", is_stranded=lambda _: False) for _ in range(2))
    with closing(parent), closing(child):
        parent.save(Trail(last=30))
        for last in 20, 25:
            child.save(Trail(last, last_write=10))
            assert parent.read() == Trail(last=30, last_write=10)
        parent.save(Trail(last=40))
        assert parent.read() == Trail(last=40, last_write=10)


@pytest.mark.parametrize("ahead_ns", [30 * S, HOUR])
def test_a_clock_file_with_a_watermark_alone(tmp_path, ahead_ns):
    retrolog.connect(tmp_path, "n1").close()
    [path] = (tmp_path / "spool" / "clocks").iterdir()
    floor = time.time_ns() + ahead_ns
    saved = floor.to_bytes(8, "little")
    path.write_bytes(saved + zlib.crc32(saved).to_bytes(4, "little"))
    retrolog.connect(tmp_path, "n1").close()
    _, frames = spooled(tmp_path)
    assert (frames[0].started > floor, *covered(frames, floor)) == (ahead_ns < HOUR, ahead_ns == HOUR)
    saved = frames[-1].watermark.to_bytes(8, "little")
    assert path.read_bytes()[:12] == saved + zlib.crc32(saved).to_bytes(4, "little")


def test_a_node_that_logs_nowhere_gets_back_too(start):
    wall = Wall(start + HOUR)
    relay = retrolog.connect("", "n1", wall_ns=wall)
    assert stamp(relay) > start + HOUR // 2
    wall.now = start
    assert stamp(relay) < start + S


class Rig:
    def __init__(self, buffer_bytes=1 << 20):
        self.wall = Wall()
        self.recorder = Recorder(self.wall, max_skew_ns=60 * S)
        self.framer = Framer("n1", "0" * 16, buffer_bytes=buffer_bytes)

    def step(self, now, op):
        self.wall.now = now
        self.recorder.rewind()
        self.recorder.record(op, None, 1 if op.kind else None, 0)
        self.framer.take(self.recorder.take(100))

    def frames(self):
        frames = [decode_frame(frame.data) for frame in self.framer.outbox]
        assert all(loss.start <= loss.end for loss in losses(frames))
        assert all(frame.since < at <= frame.watermark for frame in frames for at, _ in ints([frame], "x"))
        return frames


WRITE = Op(Variable("app", "x"), "int")


@pytest.mark.parametrize(("wall", "system", "stranded"), [(0, 0, True), (1, 0, False), (0, 1, False)])
def test_stranded_is_more_than_the_skew_and_a_second_ahead_of_both_clocks(wall, system, stranded):
    assert Recorder(Wall(T0 + wall), max_skew_ns=60 * S, after=T0 + 61 * S + 1).rewind(T0 + system) == stranded


def test_a_wall_clock_that_has_failed_sets_nothing_back():
    assert not Recorder(Wall(-1), max_skew_ns=0, after=T0).rewind()


def test_a_refused_value_stays_in_doubt_across_a_rewind():
    rig = Rig()
    rig.step(T0 + HOUR, Op(Variable("app", "x")))
    rig.step(T0, MARK)
    rig.step(T0 + S, GOODBYE)
    assert rig.frames()[-1].losses == [Loss("value", T0, FOREVER, "app", "x")]


def test_an_overflow_ends_before_the_clock_is_set_back():
    rig = Rig(buffer_bytes=1)
    for now, op in (T0, MARK), (T0 + HOUR, WRITE), (T0 + HOUR + S, WRITE), (T0 + 2 * S, WRITE), (T0 + 3 * S, GOODBYE):
        rig.step(now, op)
    frames = rig.frames()
    assert [at for at, _ in ints(frames, "x")] == [T0 + HOUR + S, T0 + 2 * S + 1]
    assert [frame.rewinds for frame in frames] == [0, 0, 1]
    assert [loss.cause for loss in losses(frames)] == ["overflow", "misplaced", "misplaced", "overflow"]


@pytest.mark.parametrize("unnoticed_ns", [5 * S, 5 * HOUR])
@pytest.mark.parametrize("ahead_for_ns", [0, 2 * HOUR])
def test_a_correction_that_is_noticed_late_covers_the_true_time_of_the_writes(unnoticed_ns, ahead_for_ns):
    rig, lead_ns = Rig(), 24 * HOUR
    for now, op in (T0 - S, MARK), (T0, MARK), (T0 + S + lead_ns, WRITE), (T0 + S + ahead_for_ns + lead_ns, MARK):
        rig.step(now, op)
    rig.step(T0 + S + ahead_for_ns + unnoticed_ns, GOODBYE)
    assert covered(rig.frames(), T0 - 1, T0 + S, T0 + S + lead_ns) == [False, True, True]


@pytest.mark.parametrize("has_run_before", [False, True])
def test_a_restart_long_after_a_correction_covers_the_true_time_of_the_writes(tmp_path, start, has_run_before):
    if has_run_before:
        retrolog.connect(tmp_path, "n1", wall_ns=Wall(start - 60 * S)).close()
    with retrolog.connect(tmp_path, "n1", wall_ns=Wall(start + 24 * HOUR)) as node:
        node.log("app").set("x", 1)
    retrolog.connect(tmp_path, "n1", wall_ns=Wall(start + (5 * HOUR if has_run_before else HOUR // 2))).close()
    assert covered(spooled(tmp_path)[-2], start, start - 2 * HOUR) == [True, False]


def test_more_leaps_than_are_remembered_are_all_covered():
    rig, times = Rig(), [T0 + number * HOUR for number in range(1, 2 * MAX_LEAPS)]
    for now in times:
        rig.step(now, WRITE)
    rig.step(T0, GOODBYE)
    assert all(covered(rig.frames(), *times))
