"""The web console in Chromium: what is shown belongs to the query, range and instant that it is shown beside."""

import re

import pytest
from playwright.sync_api import expect

from retroscope.blockstore.store import Store
from retroscope.rql.times import format_time
from tests.support.incident import MS, SPLIT, T0, TWO_LEADERS
from tests.support.races import at, commit_run, iso, run_of
from tests.support.serving import Serving
from tests.support.stored import commit_writes

QUIET = "SELECT term FROM raft WHEN MAX(term) > 5 AT NODES n1"


@pytest.fixture(scope="module")
def small(servers_allowed, tmp_path_factory):
    store = Store.open(folder := tmp_path_factory.mktemp("small"), create=True)
    writes = [(0, "a", "x", 1), (0, "b", "x", 1), (3001, "a", "x", 50), (3002, "a", "x", 60), (9000, "b", "x", 1)]
    writes += [(1000, node, "owns", 1, key) for node in "ab" for key in ("j", "k")] + [(2000, "b", "owns", 9, "k")]
    writes += [(1000, "a", "term", 7)]
    runs = {"a": run_of("a", last=9000), "b": run_of("b", last=5000)}
    commit_run(store, sorted(writes, key=lambda write: write[0]), [(4000, "a", 5000, "b")], runs)
    commit_writes(store, [(at(1000), "a", "other", "term", None, 7)])
    with Serving(folder) as server:
        yield server


def test_no_verdict_stands_beside_another_query(console, server):
    console.open(server, QUIET, at=format_time(SPLIT))
    expect(console["#verdict"]).to_have_attribute("data-tone", "good")
    expect(console["#state .badge"]).to_have_text("No match")
    console["#query"].fill(TWO_LEADERS)
    expect(console["#verdict"]).to_have_text("Not run")
    expect(console["#state .badge"]).to_be_hidden()
    console["#query"].fill(QUIET)
    expect(console["#verdict"]).to_have_text("No match")

    waiting = []
    console.page.route("**/outline", lambda route: waiting.append(route))
    console["#examples button"].first.click()
    expect(console["#verdict"]).to_have_text("Searching")
    expect(console["#state .badge"]).to_have_count(0)
    expect(console["#totals"]).to_be_empty()
    console.page.unroute("**/outline")


def test_an_example_has_its_own_range(console, server):
    console.open(server, QUIET, **{"from": T0 // MS + 100, "to": T0 // MS + 200})
    expect(console["#in-view"]).to_be_checked()
    console["#examples button"].nth(1).click()
    expect(console["#verdict"]).to_have_text("Incomplete")  # its own range has the gap
    expect(console["#in-view"]).not_to_be_checked()
    console.settle()
    assert console.view[1] > SPLIT
    assert console.link.keys() == {"q"}


@pytest.mark.parametrize("is_run", [False, True])
def test_a_link_has_the_text_that_is_on_screen(console, server, is_run):
    console.open(server, QUIET)
    console.run("SELECT trem FROM raft") if is_run else console["#query"].fill("SELECT trem FROM raft")
    assert console.copy_link() == console.page.evaluate("location.href")
    assert console.link["q"] == "SELECT trem FROM raft"
    console.page.go_back()
    expect(console["#query"]).to_have_value(QUIET)


def test_a_bad_range_is_mended_at_either_end(console, server):
    console.open(server, QUIET)
    console["#from"].fill("2027-01-01")
    console["#from"].press("Enter")
    expect(console["#range input:invalid"]).to_have_count(1)
    console["#from"].fill(format_time(SPLIT))
    with console.page.expect_request("**/timeline") as asked:
        console["#from"].press("Enter")
    assert asked.value.post_data_json["start"] == format_time(SPLIT)
    expect(console["#range input:invalid"]).to_have_count(0)


def test_episodes_that_are_too_short_are_explained(console, small):
    console.open(small, "SELECT x FROM app WHEN MAX(x) > 10 EPISODES LASTING 1h")
    expect(console["#verdict"]).to_have_text("No match")
    console.says("#rows-note", "WHEN held at 3 cuts, but never for as long as LASTING asks")


def test_an_empty_store_says_how_to_fill_it(console, tmp_path):
    with Serving(tmp_path / "mistyped") as server:
        console.open(server)
        expect(console["#timeline-empty"]).to_have_text(re.compile("--store.*retroscope import.*retroscope demo"))
        assert "warning: there is no store there yet" in server.output


def test_state_between_cuts_is_what_on_time_gives(console, small):
    query = 'SELECT ONCE(x["a"] = 50, 1s) AS lately FROM app WHEN ALIVE("b")'
    for ms, verdict, lately in (3900, "Match", "true"), (4500, "Match", "false"), (5500, "No match", "false"):
        console.open(small, query, at=iso(ms))
        expect(console["#state .badge"]).to_have_text(verdict)
        console.says("#state .facts", f"lately = {lately}")


def test_a_slow_message_is_drawn_and_the_pointer_tells_of_no_later_value(console, small):
    console.open(small, "SELECT x FROM app", **{"from": iso(4100), "to": iso(4300)})
    console.says("#timeline-note", "1 message")
    crossed = console.painted("#lanes", "text")
    assert crossed[0] < at(4105) and crossed[-1] > at(4295)

    console.open(small, "SELECT x FROM app", **{"from": iso(-3_600_000), "to": iso(3_600_000)})
    x, y = console.point(at(3001))
    told = set()
    for pixels in range(-2, 4):
        console.page.mouse.move(x + pixels, y)
        told.add(console["#tooltip b"].text_content())
    assert told <= {"·", "1", "60", "1 to 60", "· or 1", "· or 1 to 60"}
    assert told & {"1 to 60", "· or 1 to 60"}


def test_a_key_without_per_key_and_two_variables_of_one_name(console, small):
    console.open(small, "SELECT owns FROM app WHEN MAX(owns) > 5", at=iso(2500), key="j")
    console.says("#state .facts", "Matchover all keys, as there is no PER KEY")
    expect(console["#state .cause"]).to_have_count(0)

    console.open(small, "SELECT app.term, other.term FROM app, other WHEN MAX(other.term) > 5", at=iso(2500))
    expect(console["#state .named"]).to_have_text(["app.term", "other.term"])
    expect(console["#state tbody td"].nth(1)).to_have_class(re.compile("cause"))
    expect(console["#state .cause"]).to_have_count(1)
    assert console["#lanes .track .name"].all_text_contents()[:2] == ["app.term", "other.term"]
