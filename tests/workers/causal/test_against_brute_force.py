"""POSSIBLY gives the cuts that a search of every state does, and one of their witnesses, however the work is cut up."""

import random

import pytest

from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.rql import planner
from retroscope.rql.check.types import number_kind
from retroscope.rql.errors import QueryError
from retroscope.workers.causal import search, window
from retroscope.workers.evaluate import search as plain_search
from retroscope.workers.scan import pairs
from tests.support import naive
from tests.support.engine import TYPE_ERROR, _typed, checked_for
from tests.support.naive_operators import FAULT, shown
from tests.support.naive_possibly import possible_cuts
from tests.support.naive_rows import Table, Visit
from tests.support.random_possibly import random_possibly, random_receipts, store_run
from tests.support.searches import scaled
from tests.support.strategies import random_trace
from tests.workers.test_churn import churning_trace


@pytest.mark.parametrize(
    ("loops", "seed"),
    [
        *(("interpreted", seed) for seed in range(scaled(40))),
        *(("compiled", -seed) for seed in range(1, scaled(3) + 1)),
    ],
    indirect=["loops"],
)
def test_random_queries_on_random_runs(loops, seed, tmp_path, monkeypatch):
    rng = random.Random(str(seed))
    trace = random_trace(rng.getrandbits(32), rng.choice([20, rng.randint(1, 20)]))
    is_churning = seed % 8 == 7
    trace = churning_trace(rng) if is_churning else trace
    receipts = random_receipts(trace, seed)
    store = store_run(tmp_path, trace, receipts, seed)
    if rng.random() < 0.3:
        compact(store)

    def answer(text):
        monkeypatch.setattr(search, "_WORDS_IN_BATCH", 0)
        monkeypatch.setattr(search, "_LEAST_IN_BATCH", rng.choice([1000, 5, 1]))
        monkeypatch.setattr(window, "LEAST_WORDS", rng.choice([1000, 0]))
        monkeypatch.setattr(planner, "FEW_NODES", rng.choice([16, 0]))
        monkeypatch.setattr(plain_search, "LEAST_KEYS_TO_FREE", 0)
        monkeypatch.setattr(plain_search, "LEAST_TEXT_BYTES_TO_FREE", 0)
        monkeypatch.setattr(pairs, "LEAST_RANKS", 1)
        monkeypatch.setattr(pairs, "LEAST_VISITED_RANKS", 1)
        database = Database(store, shard_rows=rng.choice([1, 10, None]))
        result = database.query(text, rng.randint(1, 3), explain_match=rng.random() < 0.25)
        assert {gap.cause for gap in result.gaps} <= {"overlap"}
        rows = [{name: value for name, value in row.items() if name != "why"} for row in result.rows()]
        return _typed(rows), result.cuts_examined, result.cuts_matched

    for number in range(6):
        text = random_possibly(trace, number, is_short=is_churning)
        query = checked_for(trace, text)
        cuts = possible_cuts(query, trace, receipts)
        try:
            rows, examined, matched = answer(text)
        except QueryError:
            with pytest.raises(QueryError, match=TYPE_ERROR):
                answer(text)
            assert any(_may_fail(query, trace, cut) for cut in cuts), text
            continue
        assert not any(cut.plainly is FAULT for cut in cuts), text
        assert (examined, matched) == (len(cuts), sum(bool(cut.witnesses) for cut in cuts)), text
        visits = _visits(query, trace, cuts, rows)
        assert answer(text)[0] == rows, text
        shaped = f"{text} {rng.choice(['EPISODES', 'EPISODES', 'SUMMARY PERCENTILES 50', 'EPISODES SUMMARY'])}"
        expected = list(_table(checked_for(trace, shaped), trace).shaped_rows(visits))
        assert answer(shaped) == (_typed(shown(expected)), examined, matched), shaped


def _table(query, trace):
    horizon = naive.cuts_of(query, *trace).end if query.end is None else query.end
    return Table(query, naive.catalog_of(trace.writes), number_kind, horizon)


def _may_fail(query, trace, cut):
    rows = (_table(query, trace).cut_row(Visit(cut.time, None, state, True)) for state in cut.witnesses)
    return cut.plainly is FAULT or any(value is FAULT for row in rows for value in row.values())


def _visits(query, trace, cuts, rows):
    """Check that each row is that of a witness, and return the cuts with the states that the rows have."""
    table, rows, visits = _table(query, trace), iter(rows), []
    for cut in cuts:
        choices = [Visit(cut.time, cut.until, state, True) for state in cut.witnesses]
        if choices:
            row = next(rows)
            allowed = [table.cut_row(each) | {"witness": each.history.witness(query.skew_ns)} for each in choices]
            assert row in _typed(shown(allowed)), query.text
            choices = choices[_typed(shown(allowed)).index(row) :]
        visits.append(choices[0] if choices else Visit(cut.time, cut.until, cut.history, False))
    assert next(rows, None) is None
    return visits
