"""A fleet that is rolled out under new names each day, as the frames that its clients would send."""

from __future__ import annotations

import itertools
import random
from dataclasses import dataclass

import numpy as np

from retrolog.frame import Column, Frame, Receipts, encode_frame

NODES = 50
_REQUEST_TTL_NS = 60 * 10**9
_WRITE_EVERY_NS = 20 * 10**9  # of each variable on each node
_LONG_TEXT_BYTES = 100_000


@dataclass
class _Run:
    node: str
    id: str
    started: int
    since: int
    sequence: int = 0


class Fleet:
    def __init__(self) -> None:
        self._rng, self._numbers = random.Random(0), itertools.count()
        self._runs: list[_Run] = []

    def roll_out(self, time: int) -> list[bytes]:
        """All nodes say goodbye but one, which is killed, and as many new ones start."""
        frames = [self._frame(run, time, [], goodbye=True) for run in self._runs[1:]]
        release = self._rng.randbytes(4).hex()
        self._runs = [
            _Run(f"web-{release}-{number}", f"abc{next(self._numbers):013x}", time, time - 1) for number in range(NODES)
        ]
        for number, run in enumerate(self._runs):
            role = Column("app", "role", "text", _int64s([time]), texts=["follower" if number else "leader"])
            frames.append(self._frame(run, time, [role]))
        return frames

    def work(self, until: int, *, fails: bool) -> list[bytes]:
        """If it `fails`, one node logs a long trace, which expires after an hour."""
        frames, failing = [], self._rng.choice(self._runs)
        for number, run in enumerate(self._runs):
            times = np.arange(run.since + 1000 * (number + 1), until - 10**9, _WRITE_EVERY_NS)
            ids = [self._rng.randbytes(8).hex() for _ in times]
            columns = [
                Column("app", "applied", "int", _int64s(times), _int64s(times // _WRITE_EVERY_NS)),
                Column(
                    "app", "open", "int", _int64s(times + 1), _int64s(times % 7), keys=[*ids], ttl_ns=_REQUEST_TTL_NS
                ),
                Column("app", "open", "unset", _int64s(times[::2] + 10**8), keys=[*ids[::2]]),
            ]
            if fails and run is failing:
                trace = self._rng.randbytes(_LONG_TEXT_BYTES // 2).hex()
                columns.append(Column("app", "trace", "text", _int64s([until]), texts=[trace], ttl_ns=3600 * 10**9))
            receipts = Receipts(_int64s([until - 1]), _int64s([until - 2]), [self._runs[number - 1].id])
            frames.append(self._frame(run, until, columns, receipts=receipts))
        return frames

    def idle(self, until: int) -> list[bytes]:
        return [self._frame(run, until, []) for run in self._runs]

    def _frame(
        self, run: _Run, until: int, columns: list[Column], *, goodbye: bool = False, receipts: Receipts | None = None
    ) -> bytes:
        frame = Frame(run.node, run.id, run.sequence, run.started, run.since, until, ["app"], columns, receipts)
        frame.goodbye = goodbye
        run.sequence, run.since = run.sequence + 1, until
        return encode_frame(frame)


def _int64s(numbers: object) -> bytes:
    return np.asarray(numbers, "<i8").tobytes()
