"""Shards on a Dask cluster, whose workers read the store themselves. Tasks and pages travel as JSON."""

from __future__ import annotations

import base64
import contextlib
import functools
import json
import re
import time
from bisect import bisect_right
from collections.abc import Generator
from concurrent.futures import CancelledError
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
from distributed import Client, KilledWorker, get_worker

from retroscope.blockstore.store import Store
from retroscope.rql.errors import QueryError
from retroscope.rql.shards import Shard
from retroscope.workers.control import Control
from retroscope.workers.rows import Rows
from retroscope.workers.schedule.cursor import search_shard
from retroscope.workers.schedule.job import Job, Request
from retroscope.workers.schedule.threads import Turn, in_order, rows_in_turn, take_turn
from retroscope.workers.sinks.pages import Page
from retroscope.workers.sinks.spreads import Spread, exactly

T = TypeVar("T")

CACHE_BYTES = 512 << 20  # of decoded blocks, in each worker process
_CONNECT_S = 10
_ADDRESS = re.compile(r"([\w+-]+://)?([\w.-]*|\[[\w:.%]+\])(:\d+)?(/[\w./-]*)?")


class _Task(msgspec.Struct):
    url: str
    manifests: tuple[str, ...]
    request: Request
    shard: Shard
    wants_rows: bool


def on_dask(job: Job, control: Control, scheduler: str, workers: int | None, timeout: float | None) -> Generator[Page]:
    if not _ADDRESS.fullmatch(scheduler):  # Dask has no logins, and its errors quote the pieces of an address
        raise QueryError("a Dask scheduler's address is tcp://HOST:PORT, with no login")
    patience_s = min(_CONNECT_S, timeout or _CONNECT_S)
    try:
        with Client(scheduler, timeout=patience_s, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=patience_s)
            yield from _search(job, control, client, workers)
    except (OSError, ValueError, CancelledError, KilledWorker) as error:
        raise QueryError(f"the Dask cluster could not run the query: {error or type(error).__name__}") from error


def _search(job: Job, control: Control, client: Client, workers: int | None) -> Generator[Page]:
    threads = client.nthreads()
    addresses = sorted(threads)

    class DaskTurn:
        def __init__(self, shard: Shard) -> None:
            self._end = shard.end
            task = _Task(job.store.files.url, job.snapshot.manifests, job.request, shard, control.wants_rows)
            # A shard goes where it went before, and finds its blocks decoded, unless that worker is busy or gone.
            home = addresses[bisect_right(job.borders, shard.start) % len(addresses)]
            self._future = client.submit(run_task, _encode(task), workers=[home], allow_other_workers=True, pure=False)

        def finish(self) -> tuple[list[Page], Turn | None]:
            while not self._future.done():
                control.pause()
                with contextlib.suppress(TimeoutError):
                    self._future.exception(timeout=0.1)
            pages = _decode(self._future.result(), list[Page])
            self._future.release()
            is_last = pages[-1].failure or pages[-1].until >= self._end
            return pages, None if is_last else DaskTurn(Shard(pages[-1].until + 1, self._end))

    # Closing the client cancels the tasks that are left.
    yield from in_order(job.shards(), DaskTurn, workers or 2 * sum(threads.values()))


def run_task(message: bytes) -> bytes:
    task, worker = _decode(message, _Task), get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    control = Control(lambda: state.state == "cancelled")
    control.wants_rows = task.wants_rows
    store = _store(task.url)
    job = Job(store, store.snapshot(task.manifests), task.request)
    due_s = time.monotonic() + 2  # no sooner, since the next turn starts afresh
    pages, _ = take_turn(
        search_shard(job, task.shard, control),
        most_rows=rows_in_turn(job, 1 << 18),
        is_due=lambda: time.monotonic() > due_s,
    )
    return _encode(pages)


@functools.lru_cache(maxsize=1)
def _store(url: str) -> Store:
    return Store.open(url, cache_bytes=CACHE_BYTES)


def _encode(value: Any) -> bytes:
    # The standard library's JSON carries infinities, and msgspec's does not.
    return json.dumps(msgspec.to_builtins(value, enc_hook=_packed)).encode()


def _decode(message: bytes, kind: type[T]) -> T:
    return msgspec.convert(json.loads(message), kind, str_keys=True, dec_hook=_unpacked)


def _packed(rows: Rows | Spread) -> Any:
    """The Arrow columns go as an Arrow stream, and leave a None in their place."""
    if isinstance(rows, Spread):
        return [column.tolist() for column in rows.merged()]
    batch = pa.record_batch({name: cells for name, cells in rows.cells.items() if not isinstance(cells, list)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes(), {
        name: cells if isinstance(cells, list) else None for name, cells in rows.cells.items()
    }


def _unpacked(kind: type, packed: Any) -> Rows | Spread:
    if kind is Spread:
        return Spread.of(*map(exactly, packed))
    batch = pa.ipc.open_stream(base64.b64decode(packed[0])).read_next_batch()
    return Rows({name: batch[name] if cells is None else cells for name, cells in packed[1].items()})
