"""The web console in Chromium, on a stored incident."""

import re

import pytest
from playwright.sync_api import expect

from retroscope.rql.times import format_time
from tests.support.incident import END, GAP, HUGE, MARKUP, MS, SPLIT, T0, TWO_LEADERS

SPELLED_ESCAPES = "\\x1b[31mred\\x07\\u{202e}evil"
LAGGING = "SELECT MAX(version) - MIN(version) AS lag FROM kv PER KEY WHEN lag >= 1 EPISODES"


def test_every_example_runs(console, server):
    console.open(server)
    console.says("#verdict", "Incomplete")
    examples = console["#examples button"].all()
    assert len(examples) == 6
    for example in examples[1:]:
        with console.page.expect_response("**/timeline") as drawn:
            example.click()
        assert drawn.value.ok
        console.says("#totals", "cuts")


def test_an_error_is_marked(console, server):
    console.open(server, "SELECT term FROM raft")
    console["#query"].fill('SELECT role FROM raft WHEN role["n3"')
    assert console["#editor .keyword"].all_text_contents() == ["SELECT", "FROM", "WHEN"]

    console["#query"].fill('SELECT role FROM raft\nWHEN "😀😀" = MAX(trem) LIMIT 1')
    console.says("#query-error", '2:17unknown variable "trem"; did you mean "term"?')
    expect(console[".culprit"]).to_have_text("trem")
    console["#run"].click()
    expect(console["#verdict"]).to_be_hidden()
    expect(console["#results tbody tr"]).to_have_count(0)

    console.run("SELECT term FROM raft AT LIVE NODES web-*")
    console.says("#query-error", 'no node of these logs matches "web-*"')
    expect(console[".culprit"]).to_have_text("web-*")


def test_a_summary_shows_durations_and_is_no_episode(console, server):
    two_leaders_or_none = TWO_LEADERS.replace("> 1", "!= 1")
    console.open(server, f"{two_leaders_or_none} EPISODES SUMMARY PERCENTILES 50")
    expect(console["#results tbody tr"]).to_have_count(1)
    assert console.cells("#results tr") == [
        ["start", "episodes", "duration_min", "duration_max", "duration_mean", "duration_p50", "matched"],
        ["00:00:04.000000123Z", "2", "1 ns", "1 s", "500.000001 ms", "1 ns", "1.000000001 s"],
    ]
    view = console.view
    console["#results tbody tr"].click()
    expect(console["#state .badge"]).to_have_text("Match")
    assert console.view == view

    console.run(f"{two_leaders_or_none} EPISODES LASTING 1h SUMMARY")
    expect(console["#results tbody td"]).to_have_text(["·", "0", "·", "·", "·", "0 ns"])


@pytest.mark.parametrize(
    ("shape", "watched"),
    [
        ("summary", "summary EVERY 1s"),
        ("SUMMARY PERCENTILES 50, 99", "SUMMARY EVERY 1s PERCENTILES 50, 99"),
        ("EPISODES /* every */ SUMMARY", "EPISODES /* every */ SUMMARY EVERY 1s"),
        ("EPISODES SUMMARY EVERY 5s", "EPISODES SUMMARY EVERY 5s"),
    ],
)
def test_a_live_summary_is_given_buckets(console, server, shape, watched):
    console.open(server, f"{TWO_LEADERS} {shape}")
    with console.page.expect_response("**/live") as asked:
        console["#live"].click()
    assert asked.value.ok
    assert asked.value.request.post_data_json["query"].endswith(f"LAST 30s {watched}")


def test_a_violation_of_one_nanosecond_can_be_seen_clicked_and_stepped_through(console, server):
    console.open(server, TWO_LEADERS)
    for band in ("#ruler", "#lanes"):
        shaded = console.painted(band, "match")
        assert shaded
        assert all(abs(time - SPLIT) < 50 * MS for time in shaded)
    console.page.mouse.click(*console.point(SPLIT + 10 * MS))
    expect(console["#instant"]).to_have_text("2026-01-01T00:00:04.000000123Z")
    expect(console["#state .badge"]).to_have_text("Match")
    assert console["#state .cause span"].all_text_contents() == ["leader", "leader"]
    assert console["#state tbody tr:first-child span"].all_text_contents() == ["leader", "1", "80"]

    console.page.keyboard.press("ArrowRight")
    expect(console["#state .badge"]).to_have_text("No match")
    expect(console["#instant"]).to_have_text("2026-01-01T00:00:04.000000124Z")
    for _ in range(2):
        console.page.keyboard.press("ArrowLeft")
    expect(console["#instant"]).to_have_text(format_time(T0 + 2))


def test_missing_data_is_hatched_and_never_called_no_match(console, server):
    console.open(server, "SELECT term FROM raft WHEN MAX(term) > 5")
    expect(console["#verdict"]).to_have_text("Incomplete")
    console.says("#caveats", 'node "n3" dropped events')
    console.says("#rows-note", "proves nothing")
    console.says("#nodes", "closed, 1 gap")
    assert console.page.title().startswith("Incomplete")
    hatched = console.painted("#lanes", "missing", 0.7, 1, tolerance=100)
    assert abs(hatched[0] - GAP[0]) < 50 * MS
    assert abs(hatched[-1] - GAP[1]) < 50 * MS
    assert console.painted("#lanes", "missing", 0, 0.6, tolerance=100) == []

    # As Grafana links: the rows are those of the range, where nothing is missing.
    console.open(server, "SELECT term FROM raft WHEN MAX(term) > 5", **{"from": T0 // MS, "to": T0 // MS + 6500})
    expect(console["#verdict"]).to_have_text("No match")
    expect(console["#caveats"]).to_be_hidden()
    console["#zoom-out"].click()
    expect(console["#verdict"]).to_have_text("Incomplete")


def test_zooming_shows_messages_and_a_link_brings_it_all_back(console, server):
    console.open(server, TWO_LEADERS)
    console.says("#timeline-note", "zoom in for messages")
    assert console.painted("#lanes", "text", 0.3, 0.35) == []
    mouse = console.page.mouse
    mouse.move(*console.point(T0 + 3905 * MS))
    mouse.down()
    mouse.move(*console.point(T0 + 4105 * MS), steps=2)
    mouse.up()
    expect(console["#timeline-note"]).to_have_text(re.compile(r" 2\d messages"))
    start, end = console.view
    assert abs(start - (T0 + 3905 * MS)) < 15 * MS
    assert abs(end - (T0 + 4105 * MS)) < 15 * MS
    assert len(console.painted("#lanes", "text", 0.3, 0.35)) >= 20

    before = console["#from"].input_value()
    mouse.wheel(0, -200)
    expect(console["#from"]).not_to_have_value(before)
    assert start < console.view[0] < console.view[1] <= end
    console["#from"].fill(format_time(SPLIT - 50))
    console["#to"].fill(format_time(SPLIT + 51))
    console.settle()
    console["#to"].press("Enter")
    console["#results tbody tr"].click()
    console.page.goto(console.copy_link())
    expect(console["#state .badge"]).to_have_text("Match")
    expect(console["#query"]).to_have_value(TWO_LEADERS)
    assert console.view == (SPLIT - 50, SPLIT + 51)
    expect(console["#in-view"]).not_to_be_checked()


def test_a_key_is_picked_from_its_row(console, server):
    console.open(server, LAGGING)
    console.says("#timeline-note", "pick a key")
    expect(console["#results tbody tr"]).to_have_count(1)
    assert console.cells("#results tbody tr") == [
        ["00:00:02.000000000Z", "00:00:03.500000000Z", "1.5 s", "/orders", "1", "4", "4"]
    ]
    console["#results .chip"].click()
    console.says("#key", "/orders")
    console.says("#state .facts", "lag = 4")
    assert console["#state tbody span"].all_text_contents() == ["5", "1", "5"]  # the two causes first
    console.says("#lanes .items", "lag")
    assert console.view == (T0 + 1250 * MS, T0 + 4250 * MS)
    console["#key"].click()
    console.says("#state", "1 matching key")


def test_integers_beyond_a_double_are_exact(console, server):
    console.open(server, "SELECT offset FROM big", at=format_time(END))
    expect(console["#results tbody td:last-child"]).to_have_text([str(HUGE - 3 + step) for step in range(4)])
    expect(console["#state tbody span"]).to_have_text(str(HUGE))
    highest = console.painted("#lanes", "series-0", 0, 0.2)
    assert abs(highest[0] - (T0 + 3000 * MS)) < 20 * MS
    console.page.mouse.move(*console.point(T0 + 1500 * MS))
    console.says("#tooltip", f"offset {HUGE - 2}")


def test_markup_and_escape_codes_stay_text(console, server):
    console.open(server, f"SELECT * FROM `{MARKUP}`", at=format_time(END), key=MARKUP)
    console.page.mouse.move(*console.point(T0 + 1000 * MS))
    for place in ("#nodes", "#variables", "#lanes", "#results thead", "#results tbody", "#state", "#tooltip"):
        console.says(place, MARKUP)
        console.says(place, SPELLED_ESCAPES)
    for place in ("#caveats", "#editor pre", "#key"):
        console.says(place, MARKUP)
    console["#query"].fill("SELECT ")
    console["#query"].press("Control+Space")
    console.says("#completions", MARKUP)
    console.run(f"SELECT `{MARKUP}!` FROM raft")
    console.says("#query-error", MARKUP)
    assert not re.search("[\x1b\x07\u202e]", console.page.content())
    assert console["img"].count() == 1
    assert console.page.evaluate("window.harmed") is None


def test_a_bad_link_says_so_and_back_returns_to_the_query_before(console, server):
    console.open(server, TWO_LEADERS, **{"from": "2026-02-30"})
    console.says("#query-error", '"from" is not a time')
    console.run("EXPLAIN SELECT term FROM raft")
    expect(console["#verdict"]).to_have_text("Plan")
    console.page.go_back()
    expect(console["#query"]).to_have_value(TWO_LEADERS)
    expect(console["#verdict"]).to_have_text("Match, incomplete")


def test_the_timeline_is_drawn_anew_in_the_dark(console, server):
    console.open(server, TWO_LEADERS)
    console["#theme"].click()
    expect(console["body"]).to_have_css("background-color", "rgb(14, 17, 23)")
    console.page.evaluate("new Promise(requestAnimationFrame)")
    assert console.painted("#ruler", "match")
    console["#theme"].click()


def test_an_answer_that_is_cut_short_is_not_taken_for_whole(console, server):
    console.open(server, "SELECT commit FROM raft AT NODES n1, n2")
    expect(console["#verdict"]).to_have_text("Complete")
    console.run("SELECT commit FROM raft")
    console.says("#row-count", "First 500 of")

    def without_end(route):
        route.fulfill(body=b"".join(route.fetch().body().splitlines(keepends=True)[:-1]))

    console.page.route("**/stream", without_end, times=1)
    console.run("SELECT term FROM raft WHEN MAX(term) > 5 AT NODES n1")
    expect(console["#verdict"]).to_have_text("Failed")
    console.says("#caveats", "before the answer was whole")


def test_the_routes_refuse_bad_input(server):
    good = {"query": TWO_LEADERS, "start": "2026-01-01", "end": "2026-01-02", "width": 100}
    flaws = [("start", "noon", "not a time"), ("end", "2025-01-01", "before"), ("end", "2250-01-01", "2200")]
    flaws += [("width", 10**6, "width"), ("width", 0, "width"), ("query", "SELECT x FROM rfat", "raft")]
    flaws += [("offset", -1, "offset"), ("pinned", "n1", "pinned")]
    for name, value, words in flaws:
        response = server.http.post("/api/console/timeline", json={**good, name: value})
        assert (response.status_code, words in response.json()["error"]) == (400, True), response.text
    widest = {**good, "start": "1950-01-01", "end": "2199-12-31", "query": f"{TWO_LEADERS} EPISODES"}
    assert server.http.post("/api/console/timeline", json=widest).json()["matches"]["count"] == 1
    endless = {**widest, "query": f"{TWO_LEADERS} EPISODES LASTING 100000d"}
    assert server.http.post("/api/console/timeline", json=endless).json()["matches"]["count"] == 0
