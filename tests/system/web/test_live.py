"""The web console in Chromium, on running nodes and a server that wants a token."""

import re
import time

from playwright.sync_api import expect

import retrolog
from retroscope.blockstore.store import Store
from retroscope.rql.times import parse_time
from tests.support.servers import wait_for
from tests.support.serving import Serving
from tests.support.stored import commit_writes

FLUSH_S = 60
TOKEN = "a-token-for-this-test"
SPLIT_BRAIN = 'SELECT role FROM raft WHEN COUNT(n FOR n IN NODES IF role[n] = "leader") > 1'


def test_an_incident_from_the_token_to_the_loss_of_the_server(console, tmp_path):
    monitors = tmp_path / "monitors.toml"
    monitors.write_text(f"[[monitor]]\nname = 'split_brain'\ndescription = '<b>Two</b>'\nquery = '{SPLIT_BRAIN}'\n")
    store = str(tmp_path / "store")
    with retrolog.connect(store, node="a") as a, retrolog.connect(store, node="b") as b:
        a.log("raft").set("role", "leader")
        b.log("raft").set("role", "follower")
        assert a.flush(FLUSH_S) and b.flush(FLUSH_S)
        with Serving(store, "--monitors", monitors, token=TOKEN) as server:
            console.page.goto(server.url)
            console["#token"].fill("wrong")
            console["#token"].press("Enter")
            expect(console["#token-refused"]).to_be_visible()
            console["#token"].fill(TOKEN)
            console["#token"].press("Enter")
            expect(console["#nodes .detail"]).to_have_text(["live", "live"])

            console["#monitors .monitor"].click()
            expect(console["#query"]).to_have_value(SPLIT_BRAIN)
            console.run(f"{SPLIT_BRAIN} EPISODES")
            console.says("#totals", "up to")
            expect(console["#results tbody tr"]).to_have_count(0)
            assert console.link == {"q": f"{SPLIT_BRAIN} EPISODES", "live": "1"}

            b.log("raft").set("role", "leader")
            console.says("#results tbody", "still open")
            console.says("#ruler .names", "1 episode")
            console.says("#monitors .monitor", "violated")
            a.log("raft").set("role", "follower")
            expect(console["#results tbody"]).not_to_contain_text("still open")
            expect(console["#results tbody tr"]).to_have_count(1)

            console["#results tbody tr"].click()
            expect(console["#state tbody span"]).to_have_text(["leader", "leader"])
            held = console["#to"].input_value()
            console["#follow"].click()
            expect(console["#to"]).not_to_have_value(held)

            # It turns out that a had stepped down in time.
            start = parse_time(console["#results tbody td:first-child"].get_attribute("title"))
            commit_writes(Store.open(store), [(start - 1, "a", "raft", "role", None, "follower")])
            console.says("#revisions", "0 rows added and 1 retracted")
            expect(console["#results tbody tr"]).to_have_class(re.compile("retracted"))
            console.says("#ruler .names", "0 episodes")
            expect(console["#state .badge"]).to_have_text("No match")

        expect(console["#verdict"]).to_have_text("Not live")
        console.says("#caveats", "the live query has stopped")
        expect(console["#offline"]).to_have_text(re.compile("Out of date"))


def test_an_alerts_link_and_an_episodes_show_its_first_cut(console, tmp_path):
    query = "SELECT owner FROM locks PER KEY WHEN COUNT(owner) > 1 AT LIVE NODES"
    (monitors := tmp_path / "monitors.toml").write_text(f"[[monitor]]\nname = 'shared_lock'\nquery = '{query}'\n")
    store = str(tmp_path / "store")
    with retrolog.connect(store, node="a") as a, retrolog.connect(store, node="b") as b:
        a.log("locks").set("owner", "first", key="/quiet")
        assert a.flush(FLUSH_S) and b.flush(FLUSH_S)
        with Serving(store, "--monitors", monitors, token=TOKEN) as server:
            for key in "/a & b", "/later":
                a.log("locks").set("owner", "first", key=key)
                b.log("locks").set("owner", "second", key=key)
                b.log("locks").unset("owner", key=key)
                time.sleep(0.005)  # an alert's time is rounded to a millisecond, and must tell the two apart

            def both():
                found = server.http.get("/api/monitors/shared_lock/episodes").json()["recent"]
                return len(found) == 2 and found

            _, episode = wait_for(both, "the episodes")
            milliseconds = round(parse_time(episode["start"]) / 10**6)
            console.page.goto(f"{server.url}/?monitor=shared_lock&at={milliseconds}")
            console["#token"].fill(TOKEN)
            console["#token"].press("Enter")
            for link in None, episode["link"]:
                if link:
                    console.page.goto(link)
                expect(console["#query"]).to_have_value(query)
                console.says("#key", "/a & b")
                expect(console["#state tbody span"]).to_have_text(["first", "second"])
                assert parse_time(console.link["at"]) == parse_time(episode["start"])
            console.page.goto(f"{server.url}/?monitor=shared_lock")
            expect(console["#live"]).to_have_attribute("aria-pressed", "true")
            console.page.goto(f"{server.url}/?monitor=gone&at={milliseconds}")
            console.says("body", 'The link to the monitor "gone" was not followed')
