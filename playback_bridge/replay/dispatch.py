"""Tasks onto an executor, which is a pool of threads or a Dask cluster."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, ThreadPoolExecutor, wait

from msgspec.structs import replace

from playback_bridge.model import Job, Outcome, PlaybackError
from playback_bridge.replay.task import Task, dismiss, replay

Results = list[tuple[Job, list[Outcome]]]

_CONNECT_S = 30


def dispatch(executor: Executor, slots: int, tasks: Iterator[Task]) -> Iterator[Results]:
    """Give results as they come, with only `slots` tasks in memory."""
    running: dict[Future[list[list[Outcome]]], Task] = {}
    while True:
        while len(running) < slots and (task := next(tasks, None)):
            running[executor.submit(replay, task)] = task
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            task, outcomes = running.pop(future), future.result()
            if rest := task.cases[len(outcomes) :]:
                left = replace(task, cases=rest)
                running[executor.submit(replay, left)] = left
            yield [(case.job, found) for case, found in zip(task.cases, outcomes, strict=False)]


@contextlib.contextmanager
def on_threads(run: str, workers: int | None) -> Iterator[tuple[Executor, int]]:
    workers = workers or os.cpu_count() or 1
    with ThreadPoolExecutor(workers) as executor:
        try:
            yield executor, workers
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
            dismiss(run)


@contextlib.contextmanager
def on_dask(run: str, workers: int | None, scheduler: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError as error:
        raise PlaybackError("--scheduler needs Dask: install Retroscope with its `dask` extra") from error
    try:
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PlaybackError(f"the Dask cluster cannot be reached: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_S)
            yield client.get_executor(pure=False), workers or 2 * sum(client.nthreads().values())
        except (CancelledError, KilledWorker, TimeoutError) as error:
            raise PlaybackError(f"the Dask cluster failed: {error or type(error).__name__}") from error
        finally:
            with contextlib.suppress(OSError):
                client.run(dismiss, run, on_error="ignore")
