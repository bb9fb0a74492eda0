"""A durable run has each step in the spool when its call returns, and its lock file proves its death."""

import fcntl
import os
import signal
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import retrolog
from retrolog.framer import Framer
from retrolog.locks import has_died
from retrolog.log import Log
from retrolog.recorder import Recorder
from retrolog.steps import GOODBYE, MARK
from retrolog.tokens import make_token, parse_token
from tests.support.client import T0, Wall, drained, gaps, numbers, run_service, spooled, values

DURABLE = "'n1', durable=True"
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def locks(folder):
    return list((folder / "spool").glob("*.lock"))


def killed(folder, source):
    """Return what a durable program printed before it killed itself, and its frames."""
    printed = run_service(folder, source, status=-signal.SIGKILL, settings=DURABLE)
    [frames], [lock] = spooled(folder), locks(folder)
    assert has_died(lock) and lock.stem == frames[0].run
    return printed, frames


@pytest.mark.parametrize(
    ("call", "is_there"),
    [
        ("log.set('x', 1)", lambda frames: numbers(frames, "x") == [1]),
        ("log.update(x=1, y=2)", lambda frames: numbers(frames, "x") + numbers(frames, "y") == [1, 2]),
        ("log.add('x', 1)", lambda frames: numbers(frames, "x") == [1]),
        ("log.set('x', object()); log.set('x', 1)", lambda frames: any(frame.losses for frame in frames)),
        ("node.log('other')", lambda frames: frames[-1].logs == ["app", "other"]),
        (f"node.receive('{make_token(T0, 'f' * 16)}')", lambda frames: any(frame.receipts for frame in frames)),
    ],
)
def test_a_kill_right_after_a_call_loses_nothing(tmp_path, call, is_there):
    assert is_there(killed(tmp_path, f"{call}; {KILL}")[1])


def test_a_run_that_is_killed_while_it_holds_a_refused_value_leaves_that_in_doubt(tmp_path):
    run_service(tmp_path, f"log.set('x', object()); {KILL}", status=-signal.SIGKILL, settings=DURABLE)
    assert [(gap.cause, gap.variable) for gap in gaps(drained(tmp_path)) if gap.lingers] == [("value", "x")]


def test_after_a_kill_the_store_has_every_write_and_no_gap(tmp_path):
    killed(tmp_path, f"[log.set('x', value) for value in range(1000)]; {KILL}")
    store = drained(tmp_path)
    assert (values(store, "x"), gaps(store)) == (list(range(1000)), [])


def test_the_last_frame_is_not_before_the_last_token(tmp_path):
    token, frames = killed(tmp_path, f"os.write(1, node.send().encode()); {KILL}")
    assert frames[-1].watermark >= parse_token(token)[0]


def test_each_thread_has_its_write_in_the_spool_when_it_returns(tmp_path):
    source = f"""
        import threading
        sys.setswitchinterval(1e-5)
        done = [0] * 4
        def work(number):
            while True:
                log.set(f"x{{number}}", done[number])
                done[number] += 1
                if done[number] == 3000:
                    os.write(1, f"{{done}}\\n".encode())
                    {KILL}
        for number in range(4):
            threading.Thread(target=work, args=[number]).start()
        time.sleep(100)
    """
    printed, frames = killed(tmp_path, source)
    for number, count in enumerate(printed.splitlines()[0].strip("[]").split(",")):
        stored = numbers(frames, f"x{number}")
        assert stored == list(range(len(stored))) and len(stored) >= int(count)


@pytest.mark.parametrize("before", ["", "log.set('bad', object())"], ids=["ordinary", "with a loss to declare"])
def test_a_signal_handler_finds_its_write_in_the_spool_whatever_it_interrupts(tmp_path, before):
    source = f"""
        import glob, retrolog.spool
        retrolog.spool.SEGMENT_BYTES = 20_000
        {before}
        calls = 0
        def handle(*_):
            global calls
            log.set("signal", calls)
            log.set("proof", proof := f"<{{calls}}>")
            newest = sorted(glob.glob(sys.argv[1] + "/spool/*.frames"))[-3:]
            if not any(proof.encode() in open(path, "rb").read() for path in newest):
                os._exit(7)
            calls += 1
            if calls == 500:
                os.write(1, str(value).encode())
                log.set("bad", 1)
                {KILL}
            signal.setitimer(signal.ITIMER_REAL, 0.0001)
        value = 0
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        for value in range(10**9):
            log.set("x", value)
    """
    printed, frames = killed(tmp_path, source)
    stored = numbers(frames, "x")
    assert numbers(frames, "signal") == list(range(500))
    assert stored == list(range(len(stored))) and len(stored) >= int(printed)
    assert [frame.since for frame in frames[1:]] == [frame.watermark for frame in frames[:-1]]


def test_a_signal_handler_that_begins_the_next_segment_is_no_failure_of_the_disk(tmp_path):
    source = f"""
        import retrolog.spool
        retrolog.spool._BURST_S, fstat = 0, os.fstat
        def interrupted(descriptor):
            os.fstat, retrolog.spool.SEGMENT_BYTES = fstat, 5000
            log.set("x", 2)
            return fstat(descriptor)
        log.update(x=0, padding="p" * 5000)
        node.flush()
        os.fstat = interrupted
        log.set("x", 1)
        os.write(1, repr(node.stats().last_error).encode())
        {KILL}
    """
    printed, frames = killed(tmp_path, source)
    assert (printed, numbers(frames, "x")) == ("None", [0, 1, 2])


def test_a_signal_handler_may_close_in_the_middle_of_a_write(tmp_path):
    source = """
        for child in range(10):
            if not os.fork():
                signal.signal(signal.SIGALRM, lambda *_: os._exit(0 if node.close(60) else 1))
                log.set("x", -1)
                signal.setitimer(signal.ITIMER_REAL, 0.002)
                for value in range(10**9):
                    log.set("x", value)
            assert os.wait()[1] == 0
    """
    run_service(tmp_path, source, settings=DURABLE)
    _, *children = spooled(tmp_path)
    assert len(children) == 10 and locks(tmp_path) == []
    for frames in children:
        stored = numbers(frames, "x")
        assert stored == list(range(-1, len(stored) - 1)) and frames[-1].goodbye


def test_what_the_hosts_signal_handler_raises_reaches_the_host_and_loses_nothing(tmp_path):
    source = f"""
        def handle(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, handle)
        log.set("x", 0)
        for value in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0002)
                while True:
                    log.set("x", 0)
            except TimeoutError:
                log.set("caught", value)
        {KILL}
    """
    _, frames = killed(tmp_path, source)
    assert numbers(frames, "caught") == list(range(200)) and not any(frame.losses for frame in frames)


@pytest.mark.parametrize("folders", ["there", "deleted"])
def test_a_timeout_from_the_hosts_handler_is_hidden_nowhere_while_files_are_opened(tmp_path, folders):
    source = f"""
        import gc, itertools, shutil
        gc.disable()
        def set_with_a_timeout_at(point):
            points = itertools.count()
            def profile(frame, event, _):
                if event in ("call", "c_return") and next(points) == point:  # where Python runs handlers
                    raise TimeoutError
            sys.setprofile(profile)
            try:
                log.set("x", point)
            except TimeoutError:
                return "raised"
            finally:
                sys.setprofile(None)
            return "hidden" if next(points) > point else "over"
        pump = node._pump
        retrolog.durable.DurablePump._lease_ns = 0
        with pump._framer_lock:  # which keeps the client's thread out
            for point in itertools.count():
                log.set("x", -1)
                pump._clock_file.close()
                pump._transport.close()
                if {folders == "deleted"}:
                    shutil.rmtree(sys.argv[1] + "/spool")
                print(outcome := set_with_a_timeout_at(point))
                if outcome == "over":
                    break
    """
    *outcomes, last = run_service(tmp_path, source, settings=DURABLE).split()
    assert (set(outcomes), last) == ({"raised"}, "over")


def test_on_a_full_disk_there_is_no_lock_until_the_spool_has_caught_up(tmp_path):
    source = f"""
        import glob, resource
        def locked():
            return any(os.path.getsize(path) for path in glob.glob(sys.argv[1] + "/spool/*.lock"))
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        [segment] = glob.glob(sys.argv[1] + "/spool/*.frames")
        assert locked()
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(segment) + 30, limits[1]))
        for value in range(100):
            log.set("x", value)
            assert not locked()
        assert not node.flush(0.1) and not locked() and "too large" in node.stats().last_error
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        while not locked():
            time.sleep(0.01)
        log.set("x", 100)
        {KILL}
    """
    assert numbers(killed(tmp_path, source)[1], "x") == list(range(101))


def test_a_run_that_is_killed_on_a_full_disk_proves_nothing(tmp_path):
    source = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); log.set('x', 1); {KILL}"
    run_service(tmp_path, source, status=-signal.SIGKILL, settings=DURABLE)
    assert locks(tmp_path) == [] and numbers(spooled(tmp_path)[0], "x") == []


def test_a_child_has_its_own_lock_and_does_not_keep_its_parents(tmp_path):
    source = """
        import os, sys, retrolog
        node = retrolog.connect(sys.argv[1], "n1", durable=True)
        if os.fork():
            os._exit(0)
        node.log("app").set("x", 1)
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    command = [sys.executable, "-W", "ignore", "-c", "if 1:" + source, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.wait()
        parent, child = spooled(tmp_path)
        assert {lock.stem: has_died(lock) for lock in locks(tmp_path)} == {parent[0].run: True, child[0].run: False}
        assert numbers(child, "x") == [1] and child[0].forked


def test_a_live_run_holds_its_lock_against_its_own_process_and_posix_locks(tmp_path):
    with retrolog.connect(tmp_path, "n1", durable=True):
        [lock] = locks(tmp_path)
        assert not has_died(lock) and not has_died(lock)
        boot_id = lock.read_bytes()
        with lock.open("r+b") as file, pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert locks(tmp_path) == [] and not has_died(lock)
    for content, proves in (boot_id, True), (b"", False), (boot_id[:20], False), (b"0" * 36 + b"\n", False):
        lock.write_bytes(content)
        assert has_died(lock) == proves
    lock.write_bytes(boot_id)
    with lock.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        assert not has_died(lock)
    lock.unlink()
    os.mkfifo(lock)
    assert not has_died(lock)


def test_a_process_with_no_thread_to_spare_is_durable_all_the_same(tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        node = retrolog.connect(tmp_path, "n1", durable=True)
        node.log("app").set("x", 1)
        assert numbers(spooled(tmp_path)[0], "x") == [1] and node.flush()
    assert node.close()


def test_the_environment_makes_only_a_folder_durable(tmp_path, monkeypatch):
    monkeypatch.setenv("RETROLOG_DURABLE", "1")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for durable, count in (None, 1), (False, 0):
        with retrolog.connect(tmp_path, "n1", durable=durable):
            assert len(locks(tmp_path)) == count
    assert retrolog.connect("", "n1").close()
    with pytest.raises(ValueError, match="needs a folder"):
        retrolog.connect("kafka://127.0.0.1:1/topic", "n1", durable=True)
    monkeypatch.setenv("RETROLOG_DURABLE", "yes")
    with pytest.raises(ValueError, match="must be 1 or 0"):
        retrolog.connect(tmp_path, "n1")


kinds = st.sampled_from([1, 1.5, True, "a", [1], None, object()])
keys = st.sampled_from([None, "k"])
calls = st.one_of(
    st.tuples(st.sampled_from(["set", "add", "update"]), kinds, keys),
    st.tuples(st.sampled_from(["receive", "mark", "leap", "rewind"]), st.integers(1, 9), st.none()),
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(calls, max_size=30))
def test_writing_through_makes_the_same_frames_as_buffering_each_step(script):
    def frames(take):
        wall = Wall()
        recorder = Recorder(wall, max_skew_ns=60 * 10**9, on_backlog=lambda: take(framer, recorder))
        recorder.backlog_limit_bytes = -1
        framer = Framer("n1", "0" * 16, buffer_bytes=1 << 20)
        log = Log(type("Pump", (), {"recorder": recorder, "stats": retrolog.Stats()}), "app")
        for call, value, key in script:
            if call in ("set", "add"):
                getattr(log, call)("x", value, key=key)
            elif call == "update":
                log.update(x=value, y=1, key=key, ttl_s=2)
            elif call == "receive":
                recorder.receive(T0 + value * 10**10, "f" * 16)
            elif call == "mark":
                recorder.record(MARK, None, value, 0)
            else:
                wall.now = T0 + (value * 10**11 if call == "leap" else 0)
                recorder.rewind()
        recorder.record(GOODBYE, None, None, 0)
        return list(framer.outbox), framer.trail

    through = frames(lambda framer, recorder: framer.take_all(recorder.steps))
    assert through == frames(lambda framer, recorder: framer.take(recorder.take(100)))
