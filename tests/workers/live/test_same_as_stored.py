"""WATCH gives the rows of the stored query, however the events arrive."""

import itertools
import random
import re
import tempfile
from collections import Counter
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from retroscope.api.database import Database
from retroscope.blockstore.compaction import GRACE_NS, compact
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.rql.errors import QueryError
from retroscope.rql.syntax.parser import parse
from retroscope.rql.times import format_time
from retroscope.workers.control import Control
from retroscope.workers.live import reported
from retroscope.workers.live.watcher import Watcher
from tests.support.live import believed, name_of
from tests.support.searches import scaled
from tests.support.stored import commit_writes
from tests.support.strategies import BEGINNING, MS, queries, traces
from tests.support.thrift import thrift


def watchable(text, trace):
    """Cut off what WATCH refuses or reads differently, and give it a range and a bare SUMMARY buckets."""
    *_, time_range, shape, order, limit = parse(text).parts
    unit_ns = 1 if trace.now - BEGINNING < MS and "ns" in text.partition("EVERY")[2] else MS
    ending = text[shape.span.start : shape.span.end] if shape else ""
    ending = re.sub(r"(?i)\bSUMMARY\b(?!\s+EVERY)", "SUMMARY EVERY 7ms", ending)
    if time_range and time_range.kind != "last":
        return f"{text[: time_range.span.end]} {ending}"
    head = text[: min((clause.span.start for clause in (time_range, shape, order, limit) if clause), default=None)]
    return f'{head} ON TIME 0 TO "{format_time(trace.now + 40 * unit_ns)}" {ending}'


def ledger_at(trace, time, *, closed):
    """The trace's runs as far as `time`, and one more that holds the watermark there."""
    logs = {node: frozenset(w.log for w in trace.writes if w.node == node) for node, _, _ in trace.runs}
    runs = {
        f"run{number}": Run(
            node,
            first,
            (Span(0, time, first - 1, min(last, time)),),
            logs[node],
            closed=True,
            forked=number >= len(trace.runs),
        )
        for number, (node, first, last) in enumerate([*trace.runs, *trace.forks])
        if first <= time
    }
    pace = Run("pace", 0, (Span(0, time, -1, time),), frozenset({"other"}), heard_at=trace.now, closed=closed)
    return Ledger({**runs, "pace": pace})


@pytest.mark.parametrize(("grace_ns", "kept_rows"), [(GRACE_NS, 100), (0, 100), (0, 1)])
@settings(
    max_examples=scaled(40),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(trace=traces(25), seed=st.integers(0, 1000), late_share=st.sampled_from([0, 0.2]), data=st.data())
def test_watch_gives_the_stored_rows(grace_ns, kept_rows, trace, seed, late_share, data):
    """With no grace, the blocks that it had read are gone when it next looks."""
    rng, times = random.Random(seed), sorted({write.time for write in trace.writes})
    steps = [*sorted(rng.sample(times, min(len(times), 4))), trace.now + 50_000 * MS]
    # Types and keys are known from the start, since a change in them changes the columns of the rows.
    kinds = {(w.log, w.variable, type(w.value), bool(w.change), w.key is None): w for w in trace.writes[::-1]}
    arrivals = {step: [] for step in steps}
    for write in trace.writes:
        on_time = next(at for at, step in enumerate(steps) if step >= write.time)
        at = rng.randrange(on_time, len(steps)) if rng.random() < late_share else rng.choice([on_time, on_time // 2])
        arrivals[steps[0 if any(write is first for first in kinds.values()) else at]].append(write)
    texts = [watchable(data.draw(queries(trace)), trace) for _ in range(4)]

    with (
        tempfile.TemporaryDirectory() as folder,
        thrift(),
        mock.patch.object(reported, "KEPT_ROWS", kept_rows),
    ):
        store = Store.open(
            folder, create=True, block_rows=rng.choice([8, 1000]), clock=itertools.count(trace.now).__next__
        )
        followed = {text: (Watcher(store, text, Control(), now=trace.now), []) for text in texts}
        for step, writes in arrivals.items():
            ended_early = {text for text, (watcher, _) in followed.items() if watcher.finished}
            commit_writes(store, writes, ledger_at(trace, step, closed=step == steps[-1]))
            if rng.random() < (0.3 if grace_ns else 0.8):
                compact(store, grace_ns=grace_ns)
            for text, (watcher, updates) in list(followed.items()):
                try:
                    updates += [] if watcher.finished else watcher.advance(store.snapshot(), trace.now)
                except QueryError:
                    del followed[text]  # a type error, which with events still missing may be a passing one
        assume(followed)
        for text, (_, updates) in followed.items():
            if any("late events may have" in warning for warning in updates[-1].warnings):
                assert (late_share > 0, grace_ns, kept_rows) == (True, 0, 1), text
            elif not (late_share and text in ended_early):
                stored = Database(store, patience_s=0).query(text)
                assert believed(updates) == Counter(map(name_of, stored.rows())), text
                assert late_share or not any(update.revision for update in updates), text
