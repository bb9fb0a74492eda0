import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retroscope.rql.times import LARGEST_NS, format_duration, format_time, parse_duration, parse_time
from tests.support.catalog import NOW


@pytest.mark.parametrize(
    ("text", "ns"),
    [
        ("2026-01-01", NOW),
        ("2026-01-01t00:00:00.000123007z", NOW + 123_007),
        ("2026-01-01 05:30 +05:30", NOW),
        ("2025-12-31T19:00:00,5-0500", NOW + 500_000_000),
        ("20260101T000001Z", NOW + 10**9),
        ("1969-12-31T23:59:59.999999999", -1),
    ],
)
def test_times(text, ns):
    assert parse_time(text) == ns


@pytest.mark.parametrize(
    "text", ["1767225600000", "01/02/2026", "2026-01-01T00:00:00.0000000001", "2026-01-01T10.5", "2263-01-01", ""]
)
def test_what_is_not_exactly_one_time_is_refused(text):
    with pytest.raises(ValueError, match="time"):
        parse_time(text)


@pytest.mark.parametrize(
    ("text", "ns"), [("250µs", 250_000), ("0.1s", 10**8), ("5m", 300 * 10**9), ("1.5H", 5400 * 10**9), ("0ns", 0)]
)
def test_durations(text, ns):
    assert parse_duration(text) == ns


@pytest.mark.parametrize(("text", "problem"), [("1h30m", "not a duration"), ("0.5ns", "whole"), ("999999d", "limit")])
def test_bad_durations(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_duration(text)


@settings(derandomize=True, deadline=None)
@given(st.integers(-LARGEST_NS, LARGEST_NS))
def test_what_is_printed_reads_back_exactly(ns):
    assert parse_time(format_time(ns)) == ns
    assert parse_duration(format_duration(abs(ns))) == abs(ns)
