"""Every spelling of a time gives the exact nanosecond, or a message."""

import pytest

from tests.support.importing import T0, Importer

S = 10**9
JAN_31 = T0 + 30 * 86_400 * S
AT = JAN_31 + (15 * 3600 + 4 * 60 + 5) * S


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


def table(*times):
    return "time,node,x\n" + "".join(f'"{time}",n{at},1\n' for at, time in enumerate(times))


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2026-01-31T15:04:05.123456789Z", AT + 123456789),
        ("2026-01-31T15:04:05.1234567899Z", AT + 123456789),
        ("2026-01-31 15:04:05", AT),
        ("2026-01-31t15:04:05z", AT),
        ("2026-01-31 15:04:05,25", AT + S // 4),
        ("2026-01-31T20:34:05+05:30", AT),
        ("2026-01-31 07:04:05 -0800", AT),
        ("2026-01-31 16:04:05 +0100 CET", AT),
        ("2026-01-31 15:04:05 UTC", AT),
        ("20260131T150405Z", AT),
        ("2026/1/31 15:04", AT - 5 * S),
        ("2026-01-31", JAN_31),
        ("31.01.2026 15:04:05", AT),
        ("31/01/2026 15:04:05", AT),
        ("1/31/2026 3:04:05 PM", AT),
        ("1/31/2026 12:00 AM", JAN_31),
        ("01/01/2026", T0),
        ("Sat, 31 Jan 2026 15:04:05 GMT", AT),
        ("January 31, 2026 15:04:05", AT),
        ("31/Jan/2026:15:04:05 +0000", AT),
        ("1970-01-01T00:00:00Z", 0),
        ("1767225600", T0),
        ("1767225600.000000001", T0 + 1),
        ("1767225600.6024537", T0 + 602453700),
        ("1.7672256000000001e9", T0 + 100),
        ("1767225600001.5", T0 + 1_500_000),
        ("1767225600000001.0019", T0 + 1001),
        ("1767225600000000001", T0 + 1),
    ],
)
def test_spellings(importer, text, time):
    assert importer.writes("t.csv", table(text))[0][0] == time


def test_spellings_mix_in_one_file(importer):
    writes = importer.writes("t.csv", table("2026-01-01T00:00:00Z", "1767225600", "2026-01-01 00:00:00"))
    assert [write[0] for write in writes] == [T0] * 3


def test_a_json_decimal_keeps_its_digits(importer):
    assert importer.writes("t.jsonl", '{"ts": 1767225600.123456789, "host": "a", "x": 1}')[0][0] == T0 + 123456789


@pytest.mark.parametrize(("unit", "time"), [("s", 2_500_000_000), ("ms", 2_500_000), ("us", 2_500), ("ns", 2)])
def test_a_given_unit(importer, unit, time):
    assert importer.writes("t.csv", table("2.5"), time_unit=unit)[0][0] == time


def test_assumptions_are_noted(importer):
    assert importer.run("a.csv", table("1767225600000")).notes == ("times were read as ms since 1970",)
    assert importer.run("b.csv", table("2026-01-01 00:00:00")).notes == ("times without a zone were read as UTC",)
    assert importer.run("c.csv", table("2026-01-01 00:00:00Z")).notes == ()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("01/02/2026 10:00", "could have the day or the month first"),
        ("2026-02-30T00:00:00Z", "is not a time: day"),
        ("2026-01-01 00:00:00 EST", "names its zone by letters that may mean several. Give --zone"),
        ("15:04:05", "is not a time"),
        ("9999-01-01T00:00:00Z", "lies outside"),
        ("0001-01-01T00:00:00Z", "lies outside"),
        ("-5", "lies outside"),
        ("1e99", "lies outside"),
        ("99999999999999999999", "lies outside"),
        ("1767225600000", "is not a date from 2000 to 2099 in s, as the times before it are"),
    ],
)
def test_a_bad_time_names_its_line(importer, text, problem):
    message = importer.refusal("t.csv", table("2026-01-01T00:00:00Z", "1767225600", text))
    assert message.startswith(f"t.csv, line 4: field 'time': '{text}' {problem}")


def test_a_number_of_no_evident_unit_asks_for_one(importer):
    assert "'120' is not a date from 2000 to 2099 in any unit. Give the unit with --time-unit" in importer.refusal(
        "t.csv", table("120")
    )


def test_a_spreadsheets_count_of_days_is_named(importer):
    assert "save the column as dates" in importer.refusal("t.csv", table("46095.3958333333"))


def test_a_wrong_unit_does_not_wrap(importer):
    assert "when read as s. Check --time-unit" in importer.refusal("t.csv", table(T0), time_unit="s")


def test_the_unit_must_agree_across_batches(importer, monkeypatch):
    monkeypatch.setattr("retroscope.ingest.formats.from_csv.BATCH_CHARACTERS", 1)
    assert importer.refusal("t.csv", table("1767225600", "1767225600000")).startswith("t.csv, line 3")
