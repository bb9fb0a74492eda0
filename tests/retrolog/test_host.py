"""The client in real processes: under threads, signals, forks, exits and a disk that fails."""

import asyncio
import signal
import sys
import threading
import tracemalloc

import pytest

import retrolog
from retrolog.spool import SpoolWriter
from tests.support.client import drained, gaps, run_service, runs, state_gaps, times, values
from tests.support.stored import stored_writes


def test_threads_lose_nothing_and_share_no_stamp(tmp_path):
    def work(number):
        for value in range(5000):
            node.log("app").set("x", value, key=number)
            node.log("app").update(a=value, b=value) if value % 50 else node.flush()

    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with retrolog.connect(tmp_path, "n1") as node:
            threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    finally:
        sys.setswitchinterval(interval_s)
    store = drained(tmp_path)
    writes = stored_writes(store)
    for key in "0123":
        assert [write[5] for write in writes if write[4] == key] == list(range(5000))
    assert len({write[0] for write in writes}) == 4 * (5000 + 4900)
    assert gaps(store) == []


def test_asyncio_tasks_log_in_the_order_in_which_they_run(tmp_path):
    order = []

    async def task(number):
        for _ in range(20):
            order.append(number)
            node.log("app").set("x", number)
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(task, range(20)), asyncio.to_thread(node.flush))

    with retrolog.connect(tmp_path, "n1") as node:
        asyncio.run(main())
    assert values(drained(tmp_path), "x") == order


def test_a_signal_handler_may_log_at_any_moment(tmp_path):
    printed = run_service(
        tmp_path,
        """
        import itertools
        calls = itertools.count()
        def handle(*_):
            log.set("signal", next(calls))
            node.receive(node.send())
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        for value in range(100_000):
            log.set("x", value)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(next(calls))
        """,
    )
    store = drained(tmp_path)
    assert values(store, "x") == list(range(100_000))
    assert int(printed) > 10 and sorted(values(store, "signal")) == list(range(int(printed)))
    assert gaps(store) == []


def test_a_signal_handler_may_close(tmp_path):
    run_service(
        tmp_path,
        """
        signal.signal(signal.SIGALRM, lambda *_: os._exit(0 if node.close() else 1))
        log.set("x", -1)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        for value in range(10**9):
            log.set("x", value)
        """,
    )
    store = drained(tmp_path)
    stored = values(store, "x")
    assert stored == list(range(-1, len(stored) - 1)) and stored and gaps(store) == []


def test_a_signal_that_the_host_has_blocked_waits_for_it(tmp_path):
    source = """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        log.set("x", 1)
        assert node.flush(60)  # so the client's thread is running
        os.kill(os.getpid(), signal.SIGTERM)
        log.set("x", 2)
        assert node.flush(60)  # and has run again since, when it would have taken the signal
        print(signal.sigpending() == {signal.SIGTERM})
    """
    assert run_service(tmp_path, source) == "True\n"


def test_exit_says_goodbye_after_the_hosts_own_handlers(tmp_path):
    run_service(tmp_path, "import atexit; atexit.register(log.set, 'x', 2); log.set('x', 1); sys.exit(3)", status=3)
    store = drained(tmp_path)
    assert (values(store, "x"), gaps(store)) == ([1, 2], [])


def test_a_killed_run_is_silent_until_the_node_restarts(tmp_path):
    run_service(tmp_path, "log.set('x', 1); node.flush(); os.kill(os.getpid(), 9)", status=-signal.SIGKILL)
    run_service(tmp_path, "log.set('x', 2)")
    store = drained(tmp_path)
    [gap], (killed, restarted) = gaps(store, later_s=11), runs(store)
    assert (gap.cause, gap.start, gap.end) == ("silent", killed.last_seen + 1, restarted.started)
    assert values(store, "x") == [1, 2]


def test_a_fork_is_a_new_run_if_it_logs(tmp_path):
    run_service(
        tmp_path,
        """
        log.set("x", "before")
        for logs in (True, False):
            if not os.fork():
                if logs:
                    log.set("x", "child")
                node.log("unused")
                sys.exit(0 if node.flush() else 1)
            assert os.wait()[1] == 0
        log.set("x", "after")
        """,
    )
    store = drained(tmp_path)
    assert values(store, "x") == ["before", "child", "after"]
    assert [(run.node, run.forked, run.closed) for run in runs(store)] == [("n1", False, True), ("n1", True, True)]


def test_forks_beside_a_busy_thread_and_without_exit_handlers(tmp_path):
    run_service(
        tmp_path,
        """
        import multiprocessing, threading
        stop = threading.Event()
        def churn():
            while not stop.wait(0.0001):
                node.log("busy").set("y", 1)
                node.flush(0)
        def outlive_main(number):
            threading.main_thread().join()
            node.flush()  # by its end, a client that closes with the main thread has said goodbye
            log.set("late", number)
        def child(number):
            threading.Thread(target=outlive_main, args=[number]).start()
            log.set("x", number)
        threading.Thread(target=churn).start()
        for number in range(10):
            process = multiprocessing.get_context("fork").Process(target=child, args=[number])
            process.start()
            process.join()
        stop.set()
        """,
    )
    store = drained(tmp_path)
    assert values(store, "x") == values(store, "late") == list(range(10))
    assert (len(runs(store)), gaps(store)) == (11, [])


def test_a_full_disk_costs_a_declared_gap_and_no_more(tmp_path):
    printed = run_service(
        tmp_path,
        """
        import resource
        node.close()
        node = retrolog.connect(sys.argv[1], "n1", buffer_bytes=4096)
        log = node.log("app")
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        for value in range(5000):
            log.set("x", value)
        assert not node.flush(0.3)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert node.flush()
        log.set("x", 5000)
        print(node.stats().last_error, node.stats().dropped_events > 4000)
        """,
    )
    store = drained(tmp_path)
    [gap], stored = state_gaps(store), values(store, "x")
    assert printed == "OSError: [Errno 27] File too large True\n"
    assert stored == [*range(len(stored) - 2), 4999, 5000]
    assert (gap.cause, gap.end) == ("overflow", times(store, "x")[-2])
    assert not (tmp_path / "set-aside").exists()


@pytest.fixture
def hung_disk(monkeypatch):
    """Every write to the spool hangs until this event is set."""
    back, send = threading.Event(), SpoolWriter.send
    monkeypatch.setattr(SpoolWriter, "send", lambda writer, frame: back.wait() and send(writer, frame))
    yield back
    back.set()


def test_a_hung_disk_neither_blocks_the_host_nor_grows_in_it(tmp_path, hung_disk):
    with retrolog.connect(tmp_path, "n1", buffer_bytes=1 << 20) as node:
        tracemalloc.start()
        for value in range(10_000):
            node.log("app").set("x", f"{value:010000}")
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert not node.flush(0.01)
        hung_disk.set()
    store = drained(tmp_path)
    assert peak_bytes < 10 << 20  # of the 100 MB that were logged
    assert values(store, "x")[-1] == f"{9999:010000}"
    assert {gap.cause for gap in gaps(store)} == {"overflow", "edges"}


def test_close_gives_up_at_its_deadline(tmp_path, hung_disk):
    node = retrolog.connect(tmp_path, "n1")
    assert not node.close(0.05)


def test_a_deleted_segment_is_followed_by_a_new_one(tmp_path):
    with retrolog.connect(tmp_path, "n1") as node:
        node.log("app").set("x", 1)
        node.flush()
        drained(tmp_path)
        [segment] = (tmp_path / "spool").glob("*.frames")
        segment.unlink()
        node.log("app").set("x", 2)
    assert values(drained(tmp_path), "x") == [1, 2]


def test_a_process_with_no_thread_to_spare_delivers_at_close(tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        node = retrolog.connect(tmp_path, "n1")
        node.log("app").set("x", 1)
        assert not node.flush() and "cannot start a thread" in node.stats().last_error
    assert node.close()
    assert values(drained(tmp_path), "x") == [1]
