"""A monitor's episodes over HTTP."""

from urllib.parse import parse_qsl, urlsplit

import pytest

import retrolog
from retroscope.api.database import Database
from retroscope.blockstore.compaction import compact
from retroscope.monitors.causes import causes_of
from retroscope.monitors.definitions import Definition
from retroscope.monitors.monitor import Monitor
from retroscope.rql.times import parse_time
from retroscope.workers.control import Control
from tests.support.live import SECOND, Feed
from tests.support.servers import wait_for
from tests.support.serving import Serving

SHARED = "SELECT owner FROM locks PER KEY WHEN EXISTS a, b IN owner : (a != b) EPISODES"


def test_they_have_their_causes_and_links_and_survive_a_restart(servers_allowed, tmp_path):
    (monitors := tmp_path / "monitors.toml").write_text(f"[[monitor]]\nname = 'shared'\nquery = '{SHARED}'")
    store = tmp_path / "store"

    def episodes(server):
        found = server.http.get("/api/monitors/shared/episodes").json()
        return found["complete"] and (len(found["open"]), len(found["recent"])) == (1, 2) and found

    with retrolog.connect(store, node="n1") as one, retrolog.connect(store, node="n2") as two:
        with Serving(store, "--monitors", monitors) as server:
            for key in "first", "second", "third":
                one.log("locks").set("owner", 1, key=key)
                two.receive(one.send())
                two.log("locks").set("owner", float("inf"), key=key)
            for key in "first", "third":
                two.log("locks").unset("owner", key=key)
            before = wait_for(lambda: episodes(server), "the episodes")
            start = server.metric("retroscope_monitor_latest_start_seconds", monitor="shared")
            assert start == pytest.approx(parse_time(before["recent"][0]["start"]) / SECOND, abs=1e-6)
            refusal = server.http.get("/api/monitors/other/episodes")
            assert (refusal.status_code, "no monitor" in refusal.json()["error"]) == (404, True)
            stored = server.http.post("/api/query", json={"query": SHARED, "explain_match": True}).json()["rows"]
        with Serving(store, "--monitors", monitors) as server:
            after = wait_for(lambda: episodes(server), "the episodes again")
    for found in before, after:
        listed = [found["recent"][1], *found["open"], found["recent"][0]]
        for shown, row in zip(listed, stored, strict=True):
            link = dict(parse_qsl(urlsplit(shown.pop("link")).query))
            assert shown == {name: row[name] for name in ("key", "start", "end", "why")}
            assert [cause["node"] for cause in shown["why"]] == ["n1", "n2"]
            assert (link["q"], link["key"], link["at"]) == (SHARED, row["key"], row["start"])
            assert link["from"] < link["at"] <= link["to"]


@pytest.mark.parametrize(
    "ending",
    [
        "WHEN MAX(x) > 5 EPISODES",
        "WHEN MAX(x) > 5 EPISODES LASTING 2s",
        "WHEN MAX(x) > PREV(MAX(x)) EPISODES",
        "WHEN EXISTS v IN x : (v > 5 AND AGE(v) > 1s) AT LIVE NODES EPISODES",
        "PER KEY WHEN MAX(x) > 5 AND ONCE(MIN(x) < 1) EPISODES",
    ],
)
def test_the_causes_are_those_of_the_stored_query(tmp_path, ending):
    live, query = Feed(tmp_path), f"SELECT x FROM log {ending}"
    live.move(10, (1, 0, "a", "k"), (5, 6, "a", "k"))
    monitor = Monitor(Definition("it", query), live.store, Control(), None)
    monitor.advance(live.store.snapshot(), live.now)
    live.move(40, (14, 0, "a", "k"), (20, 7, "a", "k"), (25, 0, "a", "k"), (30, 8, "a", "k"))
    monitor.advance(live.store.snapshot(), live.now)
    found = monitor.findings

    def causes():
        return causes_of(live.store, live.store.snapshot(), query, found.opening, found.episodes, Control())

    ranged = query.replace("EPISODES", "ON TIME 10000 TO 40000 EPISODES")
    rows = Database(live.store, patience_s=0).query(ranged, explain_match=True).rows()
    assert causes() == [row["why"] for row in rows]
    assert len(rows) >= 2 and all(row["why"] for row in rows)
    compact(live.store, keep_from=22 * SECOND)
    assert causes()[:-1] == [None] * (len(rows) - 1)
