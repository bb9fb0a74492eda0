"""The web console in Chromium, on a store that changes under its answers."""

import time

import pytest
from playwright.sync_api import expect

from retroscope.blockstore.store import Store
from tests.support.races import at, commit_run, iso
from tests.support.serving import Serving
from tests.support.stored import commit_writes

TOO_HIGH = "SELECT x FROM app WHEN MAX(x) > 10"
GREEN = ".badge[data-tone=good]"


@pytest.fixture
def store(tmp_path):
    store = Store.open(tmp_path, create=True)
    commit_run(store, [(1, "a", "x", 1), (90, "a", "x", 2)])
    return store


@pytest.mark.parametrize("range_", [{}, {"from": iso(0), "to": iso(100)}], ids=["open", "fixed"])
def test_a_late_violation_leaves_nothing_green(console, store, tmp_path, range_):
    with Serving(tmp_path) as server:
        console.open(server, TOO_HIGH, at=iso(50), **range_)
        expect(console[GREEN]).to_have_text(["No match", "No match"])
        commit_writes(store, [(at(20), "a", "app", "x", None, 50)])
        console.says("#rows-note", "The store has changed since")
        expect(console["#state .cause span"]).to_have_text("50")
        console.says("#ruler .names", "1 episode")
        expect(console[GREEN]).to_have_count(0)
        console["#run"].click()
        expect(console["#verdict"]).to_have_text("Match")


def test_nothing_is_green_while_the_server_cannot_be_asked(console, server):
    console.open(server, "SELECT term FROM raft WHEN MAX(term) > 5", at=iso(50), **{"from": iso(0), "to": iso(100)})
    expect(console[GREEN]).to_have_count(2)
    console.page.route("**/api/**", lambda route: route.abort())
    try:
        expect(console[GREEN]).to_have_count(0)
    finally:
        console.page.unroute("**/api/**")
    expect(console[GREEN]).to_have_count(2)


@pytest.mark.parametrize(
    ("clauses", "verdict"),
    [
        ("SUMMARY EVERY 50000d", "Match"),
        ("EPISODES SUMMARY EVERY 50000d", "Match"),
        ("EPISODES LASTING 1s SUMMARY EVERY 50000d", "No row yet"),
        ("LIMIT 0", "Match"),
    ],
)
def test_a_live_match_that_has_no_row_is_not_called_no_match(console, server, clauses, verdict):
    console.open(server, f"WATCH SELECT term FROM raft WHEN MAX(term) = 2 AT NODES n1 LAST 30s {clauses}")
    expect(console["#verdict"]).to_have_text(verdict)
    expect(console["#row-count"]).to_have_text("0 rows")
    console.says("#rows-note", "WHEN held at 1 cut")


def test_a_late_event_retracts_more_live_rows_than_a_revision_lists(console, store, tmp_path):
    first = time.time_ns() - 60 * 10**9
    writes = [(first + 2 * step, "a", "big", "x", None, step) for step in range(1600)]
    commit_writes(store, [(first - 1, "a", "big", "armed", None, 1), *writes])
    with Serving(tmp_path) as server:
        console.open(server, "SELECT MAX(x) AS top FROM big WHEN MAX(armed) = 1 AND top >= 0 LAST 1h", live=1)
        expect(console["#row-count"]).to_have_text("Newest 500 of 1,600 rows")
        commit_writes(store, [(first + 5, "a", "big", "armed", None, 0)])
        expect(console["#results tbody td:last-child"]).to_have_text(["2", "1", "0"])
        expect(console["#row-count"]).to_have_text("3 rows")
        expect(console["#verdict"]).to_have_text("Match")
        console.says("#revisions", "1,597 retracted")


def test_a_click_in_the_sidebar_is_not_lost_when_its_list_changes(console, store, tmp_path):
    with Serving(tmp_path) as server:
        console.open(server, TOO_HIGH)
        console["#variables button"].hover()
        console.page.mouse.down()
        commit_writes(store, [(at(20), "a", "app", "y", None, 1)])
        # The first may be older than the write. The page has taken in the second once it asks for the third.
        for _ in range(3):
            console.page.wait_for_event("request", lambda request: request.url.endswith("/overview"))
        console.page.mouse.up()
        expect(console["#query"]).to_have_value("SELECT x FROM app")
        expect(console["#variables button .name"]).to_have_text(["x", "y"])
