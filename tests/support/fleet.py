"""Runs whose frames a test writes out one by one, into a store whose clock it sets. Times are in seconds."""

import itertools

from retrolog.frame import Column, Frame, Receipts, encode_frame
from retrolog.steps import Op, Variable, kind_and_value, to_columns
from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.ingest.core import Intake
from retroscope.rql.times import format_time, parse_time
from tests.support.client import T0
from tests.support.frames import int64s
from tests.support.stores import Clock, small_store


def at(seconds):
    return T0 + round(seconds * 10**9)


def seconds_of(text):
    return None if text is None else (parse_time(text) - T0) / 10**9


class Fleet:
    def __init__(self, folder):
        self._clock, self._numbers = Clock(), itertools.count(1)
        self.store = small_store(folder, 1000, self._clock)
        self.database = Database(self.store, patience_s=0, shard_rows=4)

    def wait(self, seconds):
        self._clock.now = max(self._clock.now, at(seconds))

    def run(self, node, seconds, *, mark="abc", ahead_s=0, **fields):
        return Run(self, node, f"{mark}{next(self._numbers):013x}", at(seconds + ahead_s), ahead_s, fields)

    def ingest(self, data):
        intake = Intake(self.store.snapshot().ledger)
        intake.add(data, self._clock())
        self.store.commit(*intake.seal())

    def ask(self, text, start=None, end=None):
        self.wait(end or start or 0)
        times = (f'"{format_time(at(time))}"' for time in (start, start if end is None else end))
        return self.database.query(text if start is None else f"{text} ON TIME {' TO '.join(times)}")

    def doubts(self, text, start=None, end=None):
        return sorted({(gap.cause, gap.node) for gap in self.ask(text, start, end).gaps}, key=repr)

    def retain(self, seconds):
        self.wait(seconds)
        compact(self.store, keep_from=at(seconds))
        assert self.store.snapshot().ledger.horizon == at(seconds)


class Run:
    def __init__(self, fleet, node, run_id, started, ahead_s, fields):
        self.id, self.ahead_s = run_id, ahead_s
        self._fleet, self._sequence, self._since = fleet, 0, started - 1
        self._fields = {"node": node, "run": run_id, "started": started, "logs": ["app"], **fields}

    def send(self, seconds, *, key=None, change=None, ttl_s=0, hears=None, is_lost=False, fields=None, **values):
        """Make a frame that writes these values at that time, store it unless it is lost, and return it."""
        stamp = at(seconds + self.ahead_s)
        columns: list[Column] = []
        for name, value in values.items():
            kind, packed = kind_and_value(value, member=bool(change))
            columns += to_columns({Op(Variable("app", name), kind, change): [stamp, key, packed]})
            columns[-1].ttl_ns = ttl_s * 10**9
        receipts = hears and Receipts(int64s(stamp), int64s(stamp - 1), [hears.id])
        place = {"sequence": self._sequence, "since": self._since, "watermark": stamp}
        data = encode_frame(Frame(columns=columns, receipts=receipts, **place | self._fields | (fields or {})))
        self._sequence, self._since = self._sequence + 1, stamp
        self._fleet.wait(seconds)
        if not is_lost:
            self._fleet.ingest(data)
        return data

    def close(self, seconds, **more):
        self.send(seconds, fields={"goodbye": True, **more.pop("fields", {})}, **more)

    def rewind(self, seconds):
        self.ahead_s, self._since = 0, at(seconds) - 1
        self._fields["rewinds"] = self._fields.get("rewinds", 0) + 1
