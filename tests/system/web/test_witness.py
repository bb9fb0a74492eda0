"""A POSSIBLY match in the web console: its line on the timeline, its column in Rows and its values in State."""

import pytest
from playwright.sync_api import expect

from retroscope.blockstore.store import Store
from tests.support.incident import MARKUP
from tests.support.races import MS, TWO_HOLDERS, at, commit_run, iso, run_of
from tests.support.serving import Serving

RACE = f"SELECT holds FROM app WHEN POSSIBLY({TWO_HOLDERS}, 5ms)"
NODES = [f"n{number:02}" for number in range(50)]


def serving(folder, writes, messages=()):
    runs = {write[1]: run_of(write[1], last=10_000) for write in writes}
    commit_run(Store.open(folder, create=True), sorted(writes, key=lambda write: write[0]), messages, runs)
    return Serving(folder)


@pytest.fixture(scope="module")
def three(servers_allowed, tmp_path_factory):
    """a hands over to b by the clock, and b to c by a message. The keyed `owns` has the first hand-over too."""
    race = [(4990, "a", True), (5010, "a", False), (5012, "b", True), (5030, "b", False)]
    later = [(1, "c", False), (5033, "c", True), (9000, "c", False)]
    writes = [(time, node, "holds", value) for time, node, value in race + later]
    writes += [(time, node, "owns", value, "job") for time, node, value in race]
    with serving(tmp_path_factory.mktemp("three"), [*writes, (5, "a", "load", 3)], [(5031, "b", 5032, "c")]) as server:
        yield server


@pytest.fixture(scope="module")
def fifty(servers_allowed, tmp_path_factory):
    writes = [(4995 + number / 10, node, "holds", node == "n40") for number, node in enumerate([*NODES, MARKUP])]
    writes += [(5010, "n40", "holds", False), (5012, "n44", "holds", True), (9000, "n44", "holds", False)]
    with serving(tmp_path_factory.mktemp("fifty"), [(1, "n00", "holds", False), *writes]) as server:
        yield server


def witnessed(console):
    expect(console["#state .witness"]).to_be_visible()
    expect(console["#state"]).to_have_attribute("aria-busy", "false")
    console.settle()


def line_in(console, lane, lanes):
    """Return the times at which the line is in the middle of a lane. The shading of a match is much fainter."""
    middle = (lane + 0.5) / lanes
    return console.painted("#lanes", "match", middle - 0.1 / lanes, middle + 0.1 / lanes, faintest=200)


def assert_crosses(console, lane, lanes, time):
    start, end = console.view
    found = line_in(console, lane, lanes)
    assert found and all(abs(each - time) < (end - start) / 80 for each in found)


def assert_shows_the_race(console, lanes=3):
    witnessed(console)
    start, end = console.view
    assert start < at(4990) and at(5012) < end < start + 50 * MS
    assert_crosses(console, 0, lanes, at(4990))
    assert_crosses(console, 1, lanes, at(5012))


def test_a_row_shows_its_witness_in_every_panel(console, three):
    console.open(three, RACE)
    console.says("#verdict", "Match")
    assert console.cells("#results tbody tr") == [
        ["00:00:05.012000000Z", "true", "true", "false", "\u221222 ms", "at the cut", "\u22125.01 s"]
    ]
    assert line_in(console, 0, 3) == []
    console["#results tbody tr"].click()
    assert_shows_the_race(console)
    assert_crosses(console, 2, 3, console.view[0])  # c wrote long before, so an arrow at the edge stands for it
    console.page.mouse.move(*console.point(at(5000)))
    console.says("#tooltip", f"in the witness up to {iso(4990)}")

    console.says("#state .account", "from 00:00:05.010000000 on. No message orders those before its own")
    console.says("#state .account", "needs a skew of over 2 ms")
    assert console.cells("#state .witness tbody tr") == [
        ["a", "00:00:04.990000000", "true22 ms"],
        ["b", "00:00:05.012000000", "truenow"],
        ["c", "00:00:00.001000000", "false5.01 s"],
    ]
    expect(console["#state .witness .cause"]).to_have_count(2)
    assert console.cells("#state .stamps tbody tr")[0] == ["a", "false2 ms", "35.01 s"]
    expect(console["#state .stamps .cause"]).to_have_count(0)

    console.page.keyboard.press("ArrowRight")
    expect(console["#state .badge"]).to_have_text("No match")
    console.settle()
    assert line_in(console, 0, 3) == [] and console["#state .witness"].count() == 0
    console.page.keyboard.press("ArrowLeft")
    witnessed(console)
    assert_crosses(console, 1, 3, at(5012))
    console.page.keyboard.press("Escape")
    assert line_in(console, 1, 3) == []


@pytest.mark.parametrize("way", ["timeline", "episode", "link"])
def test_each_way_to_a_match_zooms_to_its_witness(console, three, way):
    console.open(three, f"{RACE} EPISODES", **({"at": iso(5012)} if way == "link" else {}))
    if way == "timeline":
        console.page.mouse.click(*console.point(at(5020)))
    elif way == "episode":
        console["#results tbody tr"].click()
    assert_shows_the_race(console)


def test_a_range_that_limits_the_rows_stays_until_the_user_zooms(console, three):
    console.open(three, RACE, **{"from": iso(0), "to": iso(8000)})
    console["#results tbody tr"].click()
    witnessed(console)
    assert console.view == (at(0), at(8000))
    console["#state .witness button"].click()
    assert_shows_the_race(console)


def test_a_click_picks_the_one_key_that_matches(console, three):
    console.open(three, RACE.replace("holds", "owns").replace("WHEN", "PER KEY WHEN") + " AT NODES a, b")
    console.page.mouse.click(*console.point(at(5020)))
    assert_shows_the_race(console, lanes=2)
    console.says("#key", "job")
    console["#key"].click()
    console.says("#state", "Pick a key to see its witness")
    console.settle()
    assert line_in(console, 0, 2) == []


def test_a_match_in_the_order_of_the_stamps_needs_no_skew(console, three):
    console.open(three, 'SELECT holds FROM app WHEN POSSIBLY(holds["a"], 5ms)', at=iso(4990))
    console.says("#state .account", "needs no skew")
    assert console["#state .stamps th"].all_text_contents()[:2] == ["node", "load"]


def test_of_fifty_nodes_those_that_match_are_brought_into_sight(console, fifty):
    console.open(fifty, RACE)
    expect(console["#results td.places"]).to_have_text("n44 at the cut, 49 more, n00 \u221217 ms")
    console["#results tbody tr"].click()
    witnessed(console)
    expect(console["#lanes .cause .node"]).to_have_text(["n40", "n44"])
    console.settle()
    for node, time in (("n00", 4995), ("n40", 4999), ("n44", 5012)):
        start, end = console.view
        found = console.painted("#lanes", "match", *console.middle_of(node), faintest=200)
        assert found and all(abs(each - at(time)) < (end - start) / 80 for each in found)
    for node in ("n40", "n44"):
        expect(console.lane(node)).to_be_in_viewport()
    names = console["#state .witness tbody th"].all_text_contents()
    assert names[:2] == ["n40", "n44"] and MARKUP in names
