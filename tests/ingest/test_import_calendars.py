"""Times that leave their zone, their year, or the place of the day to options and other rows."""

from datetime import datetime

import pyarrow as pa
import pytest

from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tests.support.importing import Importer, jsonl
from tests.support.stored import stored_writes

BERLIN = {"zone": "Europe/Berlin"}


@pytest.fixture(params=[1, 1 << 20], ids=["row by row", "one batch"])
def importer(tmp_path, monkeypatch, request):
    monkeypatch.setattr("retroscope.ingest.formats.from_csv.BATCH_CHARACTERS", request.param)
    return Importer(tmp_path)


def table(*times, first=0):
    return "time,node,x\n" + "".join(f'"{time}",a,{at}\n' for at, time in enumerate(times, first))


def utc(*texts):
    return [pa.scalar(text).cast(pa.timestamp("ns")).value for text in texts]


def by_row(importer):
    return [write[0] for write in sorted(stored_writes(importer.store), key=lambda write: write[-1])]


@pytest.mark.parametrize(
    ("text", "options", "time"),
    [
        ("Sat Mar  7 09:30:00 2026", {}, "2026-03-07 09:30:00"),
        ("Sat Mar 07 09:30:00.25 2026", {}, "2026-03-07 09:30:00.25"),
        ("Sat Mar  7 09:30:00 UTC 2026", BERLIN, "2026-03-07 09:30:00"),
        ("Sat Mar  7 09:30:00 CET 2026", BERLIN, "2026-03-07 08:30:00"),
        ("Sat Mar 7 09:30:00 2026 -0700", {}, "2026-03-07 16:30:00"),
        ("Sat Mar 07 2026 09:30:00 GMT+0100 (Central European Standard Time)", {}, "2026-03-07 08:30:00"),
        ("Mar  7 09:30:00", {"year": 2024}, "2024-03-07 09:30:00"),
        ("Feb 29 09:30:00", {"year": 2024, **BERLIN}, "2024-02-29 08:30:00"),
        ("I0307 09:30:00.120000", {"year": 2026}, "2026-03-07 09:30:00.12"),
        ("2026-03-07 09:30:00.123456789 +0000 UTC m=+0.012", {}, "2026-03-07 09:30:00.123456789"),
        ("2026-03-07 09:30:00 +0300 +03", {}, "2026-03-07 06:30:00"),
        ("2026-03-07 09:30:00.12+02", BERLIN, "2026-03-07 07:30:00.12"),
        ("2026-03-07T09:30:00+01:00[Europe/Berlin]", {}, "2026-03-07 08:30:00"),
        ("2026-07-07 09:30:00.120 CEST", BERLIN, "2026-07-07 07:30:00.12"),
        ("2026-10-25 02:30:00 CET", BERLIN, "2026-10-25 01:30:00"),
        ("2026-07-07T09:30:00", BERLIN, "2026-07-07 07:30:00"),
        ("2026-07-07T09:30:00", {"zone": "-03:30"}, "2026-07-07 13:00:00"),
        ("1767225600", BERLIN, "2026-01-01 00:00:00"),
        ("26/03/07 09:30:00", {"time_format": "%y/%m/%d %H:%M:%S"}, "2026-03-07 09:30:00"),
        ("20260307093000", {"time_format": "%Y%m%d%H%M%S", **BERLIN}, "2026-03-07 08:30:00"),
        (
            "07.03 09:30:00,123456789",
            {"time_format": "%d.%m %H:%M:%S,%f", "year": 2026},
            "2026-03-07 09:30:00.123456789",
        ),
        ("07/03/26 9:30 PM CET", {"time_format": "%d/%m/%y %I:%M %p %Z", **BERLIN}, "2026-03-07 20:30:00"),
        ("07/03/26 09:30 -0100", {"time_format": "%d/%m/%y %H:%M %z", **BERLIN}, "2026-03-07 10:30:00"),
    ],
)
def test_spellings(importer, text, options, time):
    importer.run("t.csv", table(text), **options)
    assert by_row(importer) == utc(time)


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("texts", "options", "times"),
    [
        (
            [f"2026-10-25 {clock}" for clock in ("01:50", "02:40", "02:55", "02:45", "02:50", "03:10")],
            BERLIN,
            ["2026-10-24 23:50", *(f"2026-10-25 {clock}" for clock in ("00:40", "00:55", "01:45", "01:50", "02:10"))],
        ),
        (
            ["03/04/2026 10:00", "12/04/2026 10:00", "13/04/2026 10:00", "01/05/2026 10:00"],
            {},
            ["2026-04-03 10:00", "2026-04-12 10:00", "2026-04-13 10:00", "2026-05-01 10:00"],
        ),
        (["03/04/2026", "03/13/2026", "04/05/2026"], {}, ["2026-03-04", "2026-03-13", "2026-04-05"]),
    ],
    ids=["the repeated hour", "day first", "month first"],
)
def test_other_rows_settle_a_time(importer, texts, options, times, step):
    importer.run("t.csv", table(*texts[::step]), **options)
    assert by_row(importer) == utc(*times[::step])


@pytest.mark.parametrize(
    ("year", "days", "dates"),
    [
        (2025, ["Dec 31", "Jan 1", "Dec 31", "Jan 2"], ["2025-12-31", "2026-01-01", "2025-12-31", "2026-01-02"]),
        (2025, ["Jan 5", "Nov 5", "Jun 5"], ["2025-01-05", "2025-11-05", "2026-06-05"]),
        (2026, ["Jan 2", "Dec 30", "Aug 1"], ["2026-01-02", "2025-12-30", "2025-08-01"]),
    ],
)
def test_the_year_rolls_over(importer, year, days, dates):
    clocks = [f" 00:00:0{at}" for at in range(len(days))]
    importer.run("t.csv", table(*map(str.__add__, days, clocks)), year=year)
    assert by_row(importer) == utc(*map(str.__add__, dates, clocks))


def test_the_year_goes_on_through_rotated_files_and_is_doubted_between_others(importer):
    old = importer.file("a.log.1", table("Dec 31 23:00:00"))
    new, other = (importer.file(name, table("Jan 1 01:00:00", first=1)) for name in ("a.log", "b.log"))
    with pytest.raises(ValueError, match="import each with its own --year"):
        import_files(importer.store, [old, other], ImportOptions(year=2025))
    import_files(importer.store, [new, old], ImportOptions(year=2025))
    assert by_row(importer) == utc("2025-12-31 23:00", "2026-01-01 01:00")


def test_a_skipped_line_does_not_move_the_year_of_the_others(importer):
    importer.run("t.csv", table("Nov 1 00:00:00", "Jan 1 00:00:00", "Feb 30 00:00:00"), year=2025, skip_bad_lines=True)
    assert by_row(importer) == utc("2025-11-01", "2026-01-01")


def test_a_parquet_timestamp_without_a_zone_takes_the_given_one(importer):
    importer.run("t.parquet", pa.table({"time": [datetime(2026, 7, 7, 9, 30)], "node": ["a"], "x": [0]}), **BERLIN)
    assert by_row(importer) == utc("2026-07-07 07:30")


MOMENT = datetime(2026, 3, 7, 9, 30, 0, 120_000)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", 'Date,Time,node,x\n2026-03-07,"09:30:00,120",a,1\n', {}),
        ("t.csv", "day,at,node,x\n07.03.2026,9:30:00.12 AM,a,1\n", {"date": "day", "time": "at"}),
        ("t.jsonl", jsonl({"date": "2026-03-07", "time": "09:30:00.12Z", "node": "a", "x": 1}), {}),
        ("t.parquet", pa.table({"date": [MOMENT.date()], "time": [MOMENT.time()], "node": ["a"], "x": [1]}), {}),
        ("t.log", "2026-03-07 a 09:30:00.12 1", {"patterns": [r"(?P<date>\S+) (?P<node>a) (?P<time>\S+) (?P<x>1)"]}),
    ],
)
def test_a_date_and_a_time_in_two_fields(importer, name, content, options):
    assert importer.writes(name, content, **options) == [(*utc("2026-03-07 09:30:00.12"), "a", "x", None, 1)]


@pytest.mark.parametrize("date", ["2020-01-01", [1], 0.5])
def test_a_date_beside_a_whole_time_is_a_variable(importer, date):
    rows = jsonl({"date": date, "time": "2026-03-07 09:30", "node": "a"})
    assert importer.writes("t.jsonl", rows) == [(*utc("2026-03-07 09:30"), "a", "date", None, date)]


@pytest.mark.parametrize(
    ("texts", "options", "problem"),
    [
        (["2026-03-07T09:30:00.000Z-0001"], {}, "line 2: field 'time': '2026-03-07T09:30:00.000Z-0001' is not a time"),
        (["01/01/2026", "01/02/2026", "01/03/2026"], {}, "line 3: field 'time': '01/02/2026' could have the day"),
        (["13/01/2026", "01/14/2026"], {}, "line 3: field 'time': '01/14/2026' has the day and the month the other"),
        (["01/13/2026", "14/01/2026"], {}, "line 3: field 'time': '14/01/2026' has the day and the month the other"),
        (["Mar 7 09:30:00"], {}, "has no year. Give that of the file's first row with --year"),
        (["Feb 29 09:30:00"], {"year": 2026}, "is not a time: day"),
        (["2026-03-29 02:30"], BERLIN, "an hour that the clocks of Europe/Berlin skip"),
        (["2026-07-07 09:30 EDT"], BERLIN, "which then has CEST"),
        (["2026-10-25 01:00", "2026-10-25 04:00", "2026-10-25 02:30"], BERLIN, "comes twice in Europe/Berlin"),
        (["2026-03-07"], {"time_format": "%d.%m.%Y"}, "is not a time like '%d.%m.%Y'"),
        (["7"], {"time_format": "%d%Q"}, "bad directive"),
        (["7 7"], {"time_format": "%d %d"}, "Check --time-format"),
        (["09:30"], {"time_format": "%H:%M"}, "--time-format needs the day"),
        (["2026-03-07"], {"zone": "Mars/Olympus"}, "'Mars/Olympus' is not a known zone"),
        (["2026-03-07"], {"zone": "../x"}, "is not a known zone"),
        (["2026-03-07"], {"year": 26}, "--year 26 lies outside"),
        (["2026-03-07"], {"time_from_line": True, "time": "time"}, "takes the place of --time"),
    ],
)
def test_what_cannot_be_settled_is_refused(importer, texts, options, problem):
    assert problem in importer.refusal("t.csv", table(*texts), **options)


def test_another_zone_makes_another_import(importer):
    importer.run("t.csv", table("2026-07-07 09:30"))
    assert importer.run("t.csv", table("2026-07-07 09:30"), **BERLIN).notes == (
        "times without a zone were read as Europe/Berlin",
    )


@pytest.mark.parametrize(
    ("time_format", "time", "problem"),
    [
        ("%m/%d %H:%M %p", "03/01 01:00 PM", "%I and %p together"),
        ("%m/%d %I:%M", "03/01 12:00", "%I and %p together"),
        ("%j %H:%M", "061 12:00", "%Y or %y beside %j"),
    ],
)
def test_a_format_that_would_give_a_wrong_time_is_refused(tmp_path, time_format, time, problem):
    rows = f"time,node,x\n{time},a,1\n"
    assert problem in Importer(tmp_path).refusal("t.csv", rows, time_format=time_format, year=2026)
