"""The web console in Chromium, on 250 nodes of which one lags."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.races import MS, at, iso
from tests.support.serving import Serving
from tests.support.straggler import FIRST_VERSION, LAGGING, STALL_MS, long_name, store_fleet

NODES = [long_name(number) for number in range(250)]
STRAGGLER = "…replica-237…"
LANES = "#lanes .node"


@pytest.fixture(scope="module")
def fleet(servers_allowed, tmp_path_factory):
    store_fleet(folder := tmp_path_factory.mktemp("fleet"), NODES, NODES[237])
    with Serving(folder) as server:
        yield server


def test_the_straggler_leads_the_lanes_the_state_and_the_rows(console, fleet):
    console.open(fleet, LAGGING.replace("SELECT", "SELECT version,") + " EPISODES")
    expect(console["#lanes .cause .node"]).to_have_text(["…replica-0…", STRAGGLER])
    expect(console.lane(STRAGGLER)).to_be_in_viewport()
    console.says("#results tbody tr:first-child", STRAGGLER)
    assert console[LANES].all_text_contents()[2:13] == [f"…replica-{number}…" for number in range(1, 12)]

    console.page.mouse.click(*console.point(at(6100)))
    expect(console["#state .causing th"]).to_have_text(["…replica-0…", STRAGGLER])
    expect(console["#state .cause span"]).to_have_text([str(FIRST_VERSION + 24), str(FIRST_VERSION + 16)])
    expect(console["#state .cause"].last).to_be_in_viewport(ratio=1)
    expect(console["#state tbody tr"]).to_have_count(len(NODES))
    console["#state tbody tr"].last.scroll_into_view_if_needed()
    expect(console["#state thead"]).to_be_in_viewport()

    expect(console["#nodes .name"]).to_have_count(len(NODES))
    assert console["#nodes .name"].all_text_contents()[:4] == ["…replica-0…", STRAGGLER, "…replica-1…", "…replica-2…"]
    expect(console["#examples button"].first).to_be_in_viewport()


def test_the_heat_map_shows_the_outlier_with_no_condition(console, fleet):
    console.open(fleet, "SELECT version FROM app")
    console.says("#lanes .fleet", f"furthest: {STRAGGLER}")
    expect(console[LANES].first).to_have_text(STRAGGLER)
    assert console["#lanes .scale"].first.locator("span").all_text_contents() == ["5,000,040", "5,000,000"]
    heat, lanes = console["#lanes .fleet"].bounding_box(), console["#lanes canvas"].bounding_box()
    strong = console.painted("#lanes", "below", 0, heat["height"] / lanes["height"], faintest=128)
    assert at(STALL_MS[0] + 1000) < strong[0] < strong[-1] < at(STALL_MS[1]) + 100 * MS
    console.page.mouse.move(console.point(at(6900))[0], heat["y"] + 96 * 45.5 / 48)
    console.says("#tooltip", "below the median")
    console.says("#tooltip", NODES[237])


def test_lanes_are_scrolled_paged_filtered_and_pinned_with_the_same_answer(console, fleet):
    console.open(fleet, f"{LAGGING} EPISODES", at=iso(6100))
    expect(console["#results tbody tr"]).to_have_count(1)
    expect(console["#state .causing"]).to_have_count(2)
    console.settle()
    rows, view = console.cells("#results tbody tr"), console.view
    console.page.mouse.move(*console.point(at(2000)))
    console.page.mouse.wheel(0, 600)
    expect(console.lane(STRAGGLER)).not_to_be_in_viewport()
    expect(console["#ruler"]).to_be_in_viewport()
    assert console.view == view

    console.says("#timeline-note", "lanes for 128 of 250 nodes")
    console["#pages button"].click()
    expect(console[LANES].last).to_have_text("…replica-249…")
    expect(console.lane(STRAGGLER)).to_be_in_viewport()
    console.lane("…replica-200…").get_by_role("button").click()
    console["#filter"].fill("REPLICA-19.")
    kept = ["…replica-0…", STRAGGLER, "…replica-200…", "…replica-19…"]
    for _ in range(2):
        expect(console[LANES]).to_have_text(kept)
        expect(console["#state tbody th"]).to_have_text(kept)
        expect(console["#results tbody tr"]).to_have_count(1)
        assert console.cells("#results tbody tr") == rows
        assert console.link["pin"] == NODES[200]
        console.page.reload()


def test_in_a_narrow_window_an_example_brings_its_answer_into_sight(console, fleet):
    size = console.page.viewport_size
    console.page.set_viewport_size({"width": 800, "height": 900})
    try:
        console.open(fleet, LAGGING)
        console["#examples button"].nth(1).click()
        expect(console["#query"]).to_have_value(re.compile("spread"))
        expect(console["#verdict"]).to_have_text("Match")
        expect(console["#verdict"]).to_be_in_viewport()
    finally:
        console.page.set_viewport_size(size)
