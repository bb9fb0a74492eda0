"""Ledgers merge to one result, in any order and any number of times."""

import functools

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from retroscope.blockstore.ledger import Feed, Gap, Ledger, Run, Span, coalesce, merge_ledgers

small = st.integers(0, 6)


def frames(first, count=1, **more):
    """Return a run of which only these frames are stored. Frame n holds the times 10n to 10n + 10."""
    span = Span(first, first + count - 1, 10 * first, 10 * (first + count))
    return Run("a", span.since, (span,), more.pop("logs", frozenset()), **more)


logs = st.frozensets(st.sampled_from("pq"))
names = st.sampled_from([None, "", "a"])
runs = st.builds(frames, small, st.integers(1, 3), logs=logs, heard_at=small, closed=st.booleans(), restated=small)
gaps = st.builds(
    lambda cause, start, length, *scope: Gap(cause, start, start + length, *scope),
    *(st.sampled_from(["overflow", "value"]), st.integers(0, 3), st.integers(0, 1), names, st.none() | logs, names),
)
ledgers = st.builds(
    Ledger,
    st.dictionaries(st.sampled_from("rs"), runs),
    st.dictionaries(st.sampled_from("fg"), st.builds(Feed, small, small, small, st.booleans())),
    st.lists(gaps, max_size=4).map(tuple),
    logs,
    st.none() | small,
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(ledgers, min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_order_grouping_and_repeats_change_nothing(parts, rng):
    whole = merge_ledgers(parts)
    shuffled = rng.sample(parts + parts[:2], len(parts + parts[:2]))
    assert functools.reduce(lambda one, other: merge_ledgers([one, other]), shuffled, Ledger()) == whole
    assert msgspec.json.decode(msgspec.json.encode(whole), type=Ledger) == whole


def test_gaps_that_start_together_have_one_order():
    gaps = [Gap("value", 1, 1, "a", frozenset(log), name) for log in "pq" for name in (None, "", "x")]
    assert coalesce(gaps) == coalesce(reversed(gaps))


def test_spans_join_only_where_no_frame_is_missing():
    run = frames(3).merge(frames(0, 2))
    assert run.spans == (Span(0, 1, 0, 20), Span(3, 3, 30, 40))
    assert [run.holds(sequence) for sequence in range(5)] == [True, True, False, True, False]
    assert run.merge(frames(2)).spans == (Span(0, 3, 0, 40),)


def test_gaps_join_only_where_they_touch_and_are_alike():
    gaps = [Gap("clock", 0, 5, "a"), Gap("clock", 1, 2, "a"), Gap("clock", 6, 7, "a")]
    apart = [Gap("value", 1, 9, "a"), Gap("clock", 2, 9, "b"), Gap("clock", 9, 9, "a")]
    assert coalesce(gaps + apart) == (Gap("clock", 0, 7, "a"), *apart)


def test_the_later_report_of_a_feed_stands_even_with_a_lower_offset():
    earlier, later = Ledger(feeds={"f": Feed(1, 900, 1)}), Ledger(feeds={"f": Feed(2, 0, 2)})
    assert merge_ledgers([later, earlier]) == later
