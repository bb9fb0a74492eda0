"""Candidates that crash or hang, and runs and workers that are killed."""

import contextlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import retroscope
from tests.support.command_line import COMMAND, run
from tests.support.playback import DISAGREE, HANG_TIMEOUT, given, stand_in
from tests.support.servers import ROOT, free_ports, wait_for


def jobs_around(gate):
    """The fourth of eight jobs holds its candidate until `gate` exists."""
    return {f"j{number}": f"all:wait {gate}" if number == 3 else "all:ok" for number in range(8)}


def held(notes):
    return wait_for(lambda: [pid for pid, job in given(notes) if job == "j3"], "the fourth job")[0]


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_crash_or_a_hang_is_that_jobs_result(bench, notes):
    faults = ["crash", "ok", "hang", "crash", "babble", "killed", "ok"]
    bench.record({f"j{at}": {"query": f"new:{fault}", "owner": f"team{at}"} for at, fault in enumerate(faults)})
    assert bench.replay(stand_in("old", notes), stand_in("new", notes), options=HANG_TIMEOUT).status == 1
    statuses = [new.status for _, new in bench.outcomes().values()]
    assert statuses == ["crash", "ok", "timeout", "crash", "crash", "crash", "ok"]
    first, *others = bench.report["failures"]
    assert (first["jobs"], first["owners"], len(others)) == (["j0", "j3"], {"team0": 1, "team3": 1}, 3)
    assert "Segmentation fault" in first["error"]
    assert "reorder_joins" in first["stack"]
    assert bench.keys(DISAGREE) == bench.report["disagreements"] == ["j0", "j2", "j3", "j4", "j5"]
    assert all(is_gone(pid) for pid, _ in given(notes))


def test_a_candidate_that_is_killed_from_outside_costs_no_job(bench, notes):
    gate = bench.folder / "gate"
    bench.record(jobs_around(gate))

    def kill():
        os.kill(held(notes), signal.SIGKILL)
        gate.touch()

    with ThreadPoolExecutor(1) as thread:
        killing = thread.submit(kill)
        assert bench.replay(stand_in("a", notes), options=["--workers", 2]).status == 0
        killing.result()
    assert bench.report["candidates"][0]["statuses"]["ok"] == 8


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_an_interrupted_run_resumes(bench, notes, how):
    gate, candidate = bench.folder / "gate", stand_in("a", notes)
    bench.record(jobs_around(gate))
    with subprocess.Popen([*COMMAND, *bench.arguments(candidate)], cwd=ROOT) as process:
        try:
            pid = held(notes)
            assert "another run is using" in bench.replay(candidate).err
            process.send_signal(how)
            assert process.wait(60) == (130 if how == signal.SIGTERM else -how)
            assert is_gone(pid) == (how == signal.SIGTERM)
        finally:
            process.kill()
            gate.touch()

    assert run("playback", "report", "--out", bench.out).status == 3
    assert "holds an unfinished run" in bench.replay(stand_in("b", notes)).err
    ran = bench.replay(candidate)
    assert (ran.status, ran.err.startswith("resumed after")) == (0, True), ran.err
    assert [job for _, job in given(notes)].count("j0") == 1
    assert bench.keys("SELECT status FROM playback PER KEY") == sorted(bench.outcomes()) == sorted(jobs_around(gate))
    assert retroscope.open(bench.store).query("SELECT jobs_done FROM playback").rows()[-1]["jobs_done"] == {"a": 8}

    # A finished run is not resumed, since a private build may have changed under the same name.
    assert bench.replay(candidate).status == 0
    assert [job for _, job in given(notes)].count("j0") == 2


def test_dask_survives_a_killed_worker(bench, notes):
    gate = bench.folder / "gate"
    bench.record(jobs_around(gate) | {"x": "new:crash"})
    (port,) = free_ports(1)
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    worker = [*dask, "worker", address, *local, "--no-nanny", "--nthreads=1", f"--local-directory={bench.folder}"]
    with contextlib.ExitStack() as stack:
        started = {}
        for command in [*dask, "scheduler", f"--port={port}", *local], worker, worker:
            environment = os.environ | {"TMPDIR": str(bench.folder)}
            process = stack.enter_context(subprocess.Popen(command, cwd=ROOT, env=environment))
            stack.callback(process.kill)
            started[process.pid] = process

        def kill_its_worker():
            try:
                started[psutil.Process(held(notes)).ppid()].kill()
            finally:
                gate.touch()

        killing = stack.enter_context(ThreadPoolExecutor(1)).submit(kill_its_worker)
        options = ["--scheduler", address, "--workers", 2]
        ran = bench.replay(stand_in("old", notes), stand_in("new", notes), options=options)
        killing.result()
        assert ran.status == 1, ran.err
        assert [one["statuses"]["ok"] for one in bench.report["candidates"]] == [9, 8]
        assert bench.keys(DISAGREE) == ["x"]
        wait_for(lambda: all(is_gone(pid) for pid, _ in given(notes)), "the candidates to end")
