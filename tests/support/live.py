"""A store that grows under a clock that the test moves, and what the reader of a WATCH comes to believe."""

import json
from collections import Counter

from retroscope.blockstore.ledger import Ledger, Run, Span
from tests.support.stored import commit_writes
from tests.support.stores import small_store, write

SECOND = 10**9


class Feed:
    def __init__(self, folder):
        self.now = 0
        self._readings = 0
        self.store = small_store(folder, block_rows=1000, clock=self._clock)

    def move(self, seconds, *writes, **ledger):
        """Set the clock and node a's watermark, and store (seconds, value[, node, key, variable]) writes."""
        self.now = seconds * SECOND
        run = Run("a", 0, (Span(0, seconds, -1, self.now),), frozenset({"log"}), heard_at=self.now)
        commit_writes(
            self.store, [write(round(at * SECOND), *rest) for at, *rest in writes], Ledger({"a": run}, **ledger)
        )

    def _clock(self):
        self._readings += 1  # so that files sort in the order in which they were written
        return self.now + self._readings


def name_of(row):
    return json.dumps(_by_value({"start": row["start"], "key": row.get("key")} if row.get("end", 0) is None else row))


def _by_value(value):
    if isinstance(value, dict):
        return {name: _by_value(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return list(map(_by_value, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def believed(updates):
    """Return what a reader holds after following every update."""
    rows = Counter()
    for update in updates:
        if update.revision:
            rows.subtract(map(name_of, update.revision.retracted))
            rows.update(map(name_of, update.revision.added))
        for row in update.rows:
            rows[name_of(row)] += 1
            if row.get("end") is not None:
                rows[name_of({**row, "end": None})] -= 1
        assert min(rows.values(), default=0) >= 0, "it closed or retracted what it had not reported"
    return +rows
