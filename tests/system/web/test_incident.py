"""The web console in Chromium while things go wrong: to the nodes, to the values and to the server."""

import contextlib
import re
import signal
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

import retrolog
from retroscope.blockstore.ledger import Ledger, Run, Span
from retroscope.blockstore.store import Store
from retroscope.rql.times import parse_time
from tests.support.browser import Console
from tests.support.servers import free_ports, wait_for
from tests.support.serving import Serving
from tests.support.stored import commit_writes

TOO_HIGH = "SELECT x FROM t WHEN EXISTS v IN x : (v > 10)"
PEAKS = "SELECT MAX(x) AS top FROM t WHEN top > 10 EPISODES"
ROWS = "#results tbody tr"
FLUSH_S = 60
# One step, since a stall between the look and the click could hold an answer that is incomplete.
HOLD_A_MATCH = """() => {
  const isMatch = document.querySelector("#verdict").textContent === "Match";
  if (isMatch) document.querySelector("#live").click();
  return isMatch;
}"""
WRITER = """
import sys, time, retrolog
with retrolog.connect(sys.argv[1], node="n3") as node:
    while True:
        node.log("t").set("x", 1)
        time.sleep(0.1)
"""


class Cluster:
    """Two running nodes that have logged `x = 1`, and the options of a server that monitors them."""

    def __init__(self, folder, stack, url=None, monitored=TOO_HIGH):
        self.store = str(folder / "store")
        (monitors := folder / "monitors.toml").write_text(f"[[monitor]]\nname = 'too_high'\nquery = '{monitored}'\n")
        self.options = ["--monitors", monitors]
        (self.port,) = free_ports(1)  # a server that is started again must be where the page looks for it
        self.nodes = [stack.enter_context(retrolog.connect(url or self.store, node=name)) for name in ("n1", "n2")]
        for node in self.nodes:
            node.log("t").set("x", 1)
            assert node.flush(FLUSH_S)

    def write(self, *values):
        for value in values:
            self.nodes[1].log("t").set("x", value)
        assert self.nodes[1].flush(FLUSH_S)

    def serving(self, *options):
        return Serving(self.store, *self.options, *options, port=self.port)


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def go_live(console, server, query):
    console.open(server, query, live=1)
    is_green(console)


def is_green(console):
    expect(console["#verdict[data-tone=good]"]).to_have_text("No match")


def monitored_until(server):
    return parse_time(server.http.get("/api/monitors").json()[0]["watermark"])


def has_values(console, values):
    expect(console[f"{ROWS} td:last-child"]).to_have_text([str(value) for value in values])


def test_rows_outlast_a_restart_and_the_outage_is_filled_in(console, cluster):
    with cluster.serving() as server:
        go_live(console, server, f"{TOO_HIGH} LAST 2s")
        cluster.write(11, 1)
        cluster.write(12, 1)  # apart, so that there is room for a late event before it
        has_values(console, [12, 11])
    expect(console["#verdict"]).to_have_text("Not live")
    expect(console["#live"]).to_have_attribute("data-tone", "missing")
    cluster.write(55, 1)
    # A late event also lands between the first two rows.
    late = parse_time(console[f"{ROWS} td:first-child"].first.get_attribute("title")) - 1
    commit_writes(Store.open(cluster.store), [(late, "n2", "t", "x", None, 33)])
    time.sleep(2)  # so that LAST no longer reaches any of them
    with cluster.serving():
        has_values(console, [55, 12, 33, 11])
        expect(console["#verdict"]).to_have_text("Match")
        expect(console["#results .retracted"]).to_have_count(0)


def test_a_server_that_hangs_is_noticed_and_caught_up_with(console, cluster):
    with cluster.serving() as server:
        go_live(console, server, TOO_HIGH)
        console.says("#monitors .monitor", "ok")
        server.process.send_signal(signal.SIGSTOP)
        try:
            cluster.write(66)
            expect(console["#verdict"]).to_have_text("Not live")
            console.says("#offline", "has not answered")
            expect(console["[data-tone=good]"]).to_have_count(0)
        finally:
            server.process.send_signal(signal.SIGCONT)
        has_values(console, [66])
        expect(console["#offline"]).to_be_hidden()


def test_more_live_tabs_than_the_browser_has_connections(browser, cluster):
    with cluster.serving() as server, browser.new_context(viewport={"width": 600, "height": 400}) as context:
        tabs = [Console(context.new_page()) for _ in range(7)]
        for tab in tabs:
            tab.open(server, TOO_HIGH, live=1)
        cluster.write(88)
        for tab in tabs:
            has_values(tab, [88])
            tab.says("#monitors .monitor", "violated")
            tab.says("#ruler .names", "1 episode")
            assert tab.problems == []


def test_an_open_episode_grows_and_is_held_when_live_is_turned_off(console, cluster):
    with cluster.serving() as server:
        go_live(console, server, PEAKS)
        cluster.write(20)
        has_values(console, [20])
        duration = console[f"{ROWS} td"].nth(2)
        expect(duration).not_to_have_text(duration.text_content())
        cluster.write(30)
        has_values(console, [30])
        cluster.write(1, 40, 1)
        has_values(console, [40, 30])
        expect(console["#results .open"]).to_have_count(0)

        wait_for(lambda: console.page.evaluate(HOLD_A_MATCH), "a complete answer")
        console.says("#totals", "held from")
        console["#zoom-in"].click()
        console.settle()
        has_values(console, [40, 30])
        expect(console["#verdict"]).to_have_text("Match")
        assert "live" not in console.link
        console.page.reload()
        has_values(console, [30, 40])


def test_a_monitor_leads_to_the_write_that_began_its_episode(console, cluster):
    with cluster.serving() as server:
        go_live(console, server, TOO_HIGH)
        console["#live"].click()
        cluster.write("oops")
        console.says("#monitors .reason", "the query failed")
        cluster.write(1)
        console.says("#monitors .monitor", "ok")
        cluster.write(*[11, 1] * 600)
        console.says("#monitors .monitor", "just violated")
        expect(console["#monitors .episode"]).to_have_count(3)
        cluster.write(42, 43)
        written = time.time_ns()
        wait_for(lambda: monitored_until(server) > written, "the monitor to pass both writes")
        console.says("#monitors .episode >> nth=0", "open")

        console["#monitors .monitor"].click()
        has_values(console, [42, 43])
        expect(console["#verdict"]).to_have_text("Match")
        expect(console["#state tbody th"]).to_have_text(["n2", "n1"])
        expect(console["#state .cause span"]).to_have_text("42")
        expect(console["#instant"]).to_have_text(console[f"{ROWS} td"].first.get_attribute("title"))

        console["#monitors .episode"].nth(1).click()
        expect(console["#state .cause span"]).to_have_text("11")


def test_an_episode_that_is_older_than_its_monitor_is_traced_back(console, tmp_path):
    with contextlib.ExitStack() as stack:
        commit_writes(
            Store.open(tmp_path / "store", create=True), [(began := time.time_ns() - 10**11, "n0", "t", "x", None, 42)]
        )
        with Cluster(tmp_path, stack, monitored=f"WATCH {TOO_HIGH}").serving() as server:
            console.open(server, "SELECT x FROM t")
            console.says("#monitors .monitor", "violated")
            console["#monitors .monitor"].click()
            expect(console["#state .cause span"]).to_have_text("42")
            assert parse_time(console["#instant"].text_content()) == began
            assert console.link.keys() == {"q", "from", "to", "at"}  # and not live, though the monitor says WATCH


@pytest.mark.parametrize("clauses", ["EPISODES LASTING 1h", "LAST 5s EPISODES LASTING 1h"])
def test_a_running_node_raises_no_banner_under_lasting(console, tmp_path, clauses):
    store = Store.open(tmp_path, create=True)
    with Serving(tmp_path) as server:
        # Its clock is ahead, so it has reported all that a stored query waits for, however this process stalls.
        ahead = (now := time.time_ns()) + 55 * 10**9
        run = Run("n1", now, (Span(0, 0, now - 1, ahead),), frozenset({"t"}), heard_at=ahead)
        commit_writes(store, [(now, "n1", "t", "x", None, 1)], Ledger({"run": run}))
        console.open(server, f"{TOO_HIGH} {clauses}")
        expect(console["#verdict"]).to_have_text("No match")
        expect(console["#nodes .detail"]).to_have_text("live")
        expect(console["#caveats"]).to_be_hidden()


def test_healthy_nodes_raise_no_banner_under_lasting_when_live(console, cluster):
    with cluster.serving() as server:
        go_live(console, server, f"{TOO_HIGH} LAST 5s EPISODES LASTING 1h")
        console.says("#totals", "up to")
        expect(console["#caveats"]).to_be_hidden()
        for node in cluster.nodes:
            assert node.close(FLUSH_S)
        console.says("#totals", "no node is running")
        expect(console["#verdict"]).to_have_attribute("data-tone", "none")


def test_a_gap_counts_only_while_it_is_in_view(console, cluster):
    @contextlib.contextmanager
    def writer():
        with subprocess.Popen([sys.executable, "-c", WRITER, cluster.store]) as process:
            try:
                yield
            finally:
                process.kill()

    with cluster.serving() as server:
        with writer():
            go_live(console, server, f"{TOO_HIGH} LAST 3s")
            console.says("#results thead", "n3")
        expect(console["#verdict"]).to_have_text("Incomplete")
        expect(console["#nodes [data-tone=missing]"]).to_have_text("n3silent")
        with writer():
            is_green(console)
            expect(console["#caveats"]).to_be_hidden()
            expect(console["#nodes [data-tone=good]"]).to_have_count(3)
            console.says("#totals", "1 gap since Live began")


def test_live_goes_on_past_values_of_the_wrong_type(console, cluster):
    with cluster.serving() as server:
        go_live(console, server, f"{TOO_HIGH} LAST 5m")
        cluster.write("oops")
        console.says("#revisions", "The query skipped from")
        expect(console["#verdict"]).to_have_text("Incomplete")
        cluster.write(1)
        console.says("#monitors .monitor", "ok")
        cluster.write(77)
        has_values(console, [77])
        expect(console["#verdict"]).to_have_text("Match, incomplete")
        expect(console["#live"]).to_have_attribute("data-tone", "good")
        console.says("#ruler .names", "1 episode")
        expect(console["#caveats"]).to_have_text(re.compile("the rows and the timeline.*skipped"))


def test_an_episode_that_runs_into_a_skip_is_not_left_open(console, cluster):
    with cluster.serving() as server:
        go_live(console, server, PEAKS)
        cluster.write(20)
        console.says(ROWS, "still open")
        cluster.write("oops")
        expect(console[f"{ROWS} td"].nth(1)).to_have_text("not known")


def test_a_store_that_kafka_feeds(console, kafka, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    url = kafka.create_topic()
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack, url)
        with cluster.serving("--from", url) as server:
            wait_for(lambda: server.http.get("/api/catalog").json()["events"] == 2, "both nodes to be ingested")
            go_live(console, server, PEAKS)
            expect(console["#caveats"]).to_be_hidden()
            cluster.write(20, 1)
            has_values(console, [20])
        expect(console["#verdict"]).to_have_text("Not live")
        cluster.write(42)
        with cluster.serving("--from", url):
            has_values(console, [42, 20])
            console.says("#monitors .episode >> nth=0", "open")
            console["#monitors .monitor"].click()
            expect(console["#state .cause span"]).to_have_text("42")
            expect(console["#verdict"]).to_have_text("Match")
