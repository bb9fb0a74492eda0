"""What a store and its server cost on day 30, over what they cost on day 10, with 7 days of retention.

No node is ever retired, so the store has three times as many names by then. One server runs through all 30 days, on a
clock that the benchmark sets. Its memory and the disk are read each hour of the two days. The rest is CPU time on a
copy of the store from the end of each day, in turns, without Python's start.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import io
import multiprocessing
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks.aging_fleet import Fleet
from benchmarks.figures import Figure
from retroscope.api.database import Database
from retroscope.blockstore.store import Store
from retroscope.cli.allocators import prefer_steady_memory
from retroscope.ingest.core import Intake
from retroscope.monitors.definitions import Definition
from retroscope.monitors.runner import Runner
from retroscope.output.overview import overview_parts
from retroscope.output.terminal import Screen
from retroscope.rql.times import format_time
from retroscope.server import running
from retroscope.server.guard import Listener
from retroscope.workers.control import Control
from retroscope.workers.live.watch import POLL_S
from retroscope.workers.live.watcher import Watcher

HOUR_NS = 3600 * 10**9
DAYS = 10, 30
RETENTION_NS = 7 * 24 * HOUR_NS
_START = 1_767_225_600 * 10**9
_COMMITS_AN_HOUR = 4
_TURNS = 15
_IDLE_POLLS = 100
_PATIENCE_S = 120

LAG = "SELECT MAX(applied) - MIN(applied) AS lag FROM app WHEN lag > 5 AT LIVE NODES"
TWICE = "SELECT COUNT(open) AS holders FROM app PER KEY WHEN holders > 1 AT LIVE NODES"
MONITORS = [
    Definition("lag", LAG),
    Definition("twice", TWICE),
    Definition("busy", "SELECT COUNT(open) AS requests FROM app WHEN requests > 500 AT LIVE NODES"),
    Definition("leaders", 'SELECT role FROM app WHEN COUNT(r FOR r IN role IF r = "leader") > 1 AT LIVE NODES'),
    Definition("failing", "SELECT COUNT(trace) AS traces FROM app WHEN traces > 2 AT LIVE NODES"),
]


class Day(NamedTuple):
    folder: Path  # a copy of the store
    fleet: Fleet
    now: int
    disk_bytes: float
    memory_bytes: float


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        days = list(_aged(Path(name)))
        costs = {
            "disk": ([day.disk_bytes / 1e6 for day in days], "MB"),
            "the server's memory": ([day.memory_bytes / 1e6 for day in days], "MB"),
            "its monitors' start-up": (_least_ms(days, _start_up), "ms"),
            "info": (_least_ms(days, _info), "ms"),
            "LAST 1m": (_least_ms(days, functools.partial(_last_minute, LAG)), "ms"),
            "LAST 1m, PER KEY": (_least_ms(days, functools.partial(_last_minute, TWICE)), "ms"),
            f"an idle WATCH for {_IDLE_POLLS * POLL_S:g} s": (_least_ms(days, _idle_watch), "ms"),
        }
    return [
        figure
        for what, ((early, late), unit) in costs.items()
        for figure in (
            Figure(f"{what}, on day {DAYS[0]}", early, unit),
            Figure(f"{what}, on day {DAYS[1]} over that", late / early, "x", at_most=1.2),
        )
    ]


def _aged(folder: Path) -> Iterator[Day]:
    context, fleet, now = multiprocessing.get_context("spawn"), Fleet(), _START
    clock, (url, told) = context.Value("q", now), context.Pipe()
    store = Store.open(folder / "store", create=True, clock=lambda: now)
    server = context.Process(target=_serve, args=(folder / "store", clock, told))
    prefer_steady_memory()  # as `retroscope serve` does; the new process inherits it
    server.start()
    try:
        with httpx.Client(base_url=url.recv(), timeout=_PATIENCE_S, trust_env=False) as http:
            for day in range(1, DAYS[-1] + 1):
                disk, memory = [], []
                _ingest(store, fleet.roll_out(now := now + 1))
                for hour in range(24):
                    for step in range(_COMMITS_AN_HOUR):
                        now += HOUR_NS // _COMMITS_AN_HOUR
                        _ingest(store, fleet.work(now, fails=hour % 6 == step == 0))
                        clock.value = now
                    if day in DAYS or hour % 12 == 11:
                        _await_server(http, store, now)
                        disk.append(_size_bytes(folder / "store"))
                        memory.append(psutil.Process(server.pid).memory_info().rss)
                if day in DAYS:
                    time.sleep(11)  # until the monitors have saved their places
                    kept = shutil.copytree(folder / "store", folder / f"day-{day}")
                    yield Day(kept, copy.deepcopy(fleet), now, statistics.mean(disk), statistics.mean(memory))
    finally:
        server.terminate()
        server.join()


def _serve(folder: Path, clock: Synchronized[int], told: Connection) -> None:
    store = Store.open(folder, create=True, cache_bytes=running.CACHE_BYTES, clock=lambda: clock.value)
    listener = Listener("127.0.0.1", 0, None)
    told.send(listener.url)
    running.serve(store, listener, MONITORS, retention_ns=RETENTION_NS)


def _ingest(store: Store, frames: list[bytes]) -> None:
    intake = Intake(store.snapshot().ledger)
    for frame in frames:
        intake.add(frame, store.clock())
    store.commit(*intake.seal())


def _await_server(http: httpx.Client, store: Store, now: int) -> None:
    """Wait until retention and the monitors have caught up. None may then be violated."""
    give_up_s, cutoff = time.monotonic() + _PATIENCE_S, now - RETENTION_NS - HOUR_NS
    while True:
        statuses = http.get("/api/monitors").json()
        is_current = all(each["watermark"] == format_time(now) and not each["violated"] for each in statuses)
        if is_current and (store.snapshot().ledger.horizon or _START) >= cutoff:
            return
        if time.monotonic() > give_up_s:
            raise AssertionError(f"the server fell behind: {statuses}")
        time.sleep(0.1)


def _size_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def _least_ms(days: list[Day], measure: Callable[[Day], float]) -> list[float]:
    turns = [[measure(day) for day in days] for _ in range(_TURNS)]
    return [1000 * min(each) for each in zip(*turns, strict=True)]


def _opened(day: Day) -> Database:
    return Database(Store.open(day.folder, clock=lambda: day.now), patience_s=0)


@contextlib.contextmanager
def _copy_of(day: Day) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=day.folder.parent) as name:
        yield shutil.copytree(day.folder, Path(name, "store"), copy_function=os.link)


def _start_up(day: Day) -> float:
    """The monitors go on from their saved places, a second later, with no start state saved."""
    with _copy_of(day) as folder:
        later = day._replace(folder=folder, now=day.now + 10**9)
        shutil.rmtree(folder / "states", ignore_errors=True)
        _ingest(_opened(later).store, copy.deepcopy(day.fleet).idle(later.now))
        began_s = time.process_time()
        with Runner(_opened(later), MONITORS) as monitors:
            monitors.has_run.wait()
            spent_s, statuses = time.process_time() - began_s, monitors.statuses()
    assert all(each.complete and each.watermark == format_time(later.now) for each in statuses), statuses
    return spent_s


def _info(day: Day) -> float:
    began_s = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        screen = Screen()
        for part in overview_parts(_opened(day).overview()):
            screen.print(part)
    return time.process_time() - began_s


def _last_minute(text: str, day: Day) -> float:
    began_s = time.process_time()
    result = _opened(day).query(f"{text} LAST 1m")
    assert result.cuts_examined > 100
    assert {gap.cause for gap in result.gaps} <= {"pending"}, result.warnings
    return time.process_time() - began_s


def _idle_watch(day: Day) -> float:
    """The nodes write nothing, and each sends four frames a second."""
    with _copy_of(day) as folder:
        fleet, now, spent_s = copy.deepcopy(day.fleet), day.now, 0.0
        writer, store = (Store.open(folder, clock=lambda: now) for _ in range(2))
        watcher, database = Watcher(store, TWICE, Control(), now=now), Database(store)
        updates = list(watcher.advance(database.snapshot(), now))
        for poll in range(_IDLE_POLLS):
            now += round(POLL_S * 10**9)
            if poll % 5 == 0:
                _ingest(writer, fleet.idle(now))
            began_s = time.process_time()
            updates += watcher.advance(database.snapshot(), now)
            spent_s += time.process_time() - began_s
        assert updates[-1].complete, updates[-1].warnings
    return spent_s
