"""`retroscope demo --live`, as a new user runs it."""

import contextlib
import re
import shlex
import signal
import socket
from urllib.parse import parse_qs, urlsplit

import httpx
import psutil
import pytest

import retroscope
from retroscope.demo.folder import prepare
from tests.support.command_line import COMMAND, run
from tests.support.servers import wait_for
from tests.support.terminal import CTRL_C, Terminal

pytestmark = pytest.mark.usefixtures("servers_allowed")


@contextlib.contextmanager
def live_demo(folder, *options):
    command = [*COMMAND, "demo", "--live", "--port=0", *options]
    with Terminal(command, columns=200, lines=40, cwd=folder, XDG_STATE_HOME=folder) as terminal:
        try:
            terminal.wait_for("until Ctrl-C")
            yield terminal, re.search(r"Serving on (\S+)", terminal.text)[1]
        finally:
            terminal.process.terminate()  # unlike a kill, this stops its ingest too
            terminal.process.wait(60)


def states(url):
    return [run.state for node in retroscope.open(url).overview().nodes for run in node.runs]


def assert_it_has_the_race(url, link):
    answer = retroscope.open(url).query(parse_qs(urlsplit(link).query)["q"][0])
    assert answer.complete, answer.warnings
    assert answer.rows()[0]["witness"].keys() == {"w1", "w2"}


def test_it_serves_the_cluster_and_its_monitors_until_ctrl_c(tmp_path):
    store = tmp_path / "retroscope-demo"
    with live_demo(tmp_path) as (terminal, url), httpx.Client(trust_env=False, timeout=60) as http:

        def monitors():
            return {each["name"]: each for each in http.get(f"{url}/api/monitors").json()}

        wait_for(lambda: monitors()["setd_uneven_load"]["episodes"], "a large crowd")
        wait_for(lambda: monitors()["setd_stale_replica"]["episodes"], "a stale replica")
        assert monitors()["setd_follower_ahead"]["episodes"] == 0

        link, race, metrics = (line for line in terminal.lines if line.startswith("http://"))
        assert "<html" in http.get(link).text and "retroscope_monitor_violated{" in http.get(metrics).text
        assert retroscope.open(url).query(parse_qs(urlsplit(link).query)["q"][0]).cuts_matched
        assert_it_has_the_race(url, race)
        *_, watch = shlex.split(re.search(r"^retroscope query .*", terminal.text.replace("\\\n", ""), re.M)[0])
        with retroscope.open(url).watch(watch) as updates:
            assert next(row for update in updates for row in update.rows)["lag_max"] >= 2

        again = run("demo", "--store", store)
        assert again.status == 2 and "still running" in again.err

        terminal.type(CTRL_C)
        assert terminal.wait_for_exit() == 0 and "The store stays" in terminal.text
    assert states(store) == ["closed"] * 5
    assert any((store / "monitors").iterdir())
    prepare(str(store))
    assert not (store / "monitors").exists()


def test_through_kafka_it_leaves_nothing_running_when_its_terminal_closes(tmp_path, kafka):
    with live_demo(tmp_path, f"--kafka=kafka://{kafka.address}") as (terminal, url):
        wait_for(lambda: states(url).count("live") == 3, "the replicas to report")
        assert_it_has_the_race(url, next(line for line in terminal.lines if "?q=" in line and "POSSIBLY" in line))
        children = psutil.Process(terminal.process.pid).children()
        terminal.process.send_signal(signal.SIGHUP)
        assert terminal.wait_for_exit() == 0
    assert len(children) == 4 and not any(child.is_running() for child in children)
    assert states(tmp_path / "retroscope-demo") == ["closed"] * 5


def test_a_replica_that_dies_ends_the_demo_with_an_error(tmp_path):
    with live_demo(tmp_path) as (terminal, url):
        wait_for(lambda: states(url).count("live") == 3, "the replicas to report")
        psutil.Process(terminal.process.pid).children()[-1].kill()
        assert terminal.wait_for_exit() == 2 and "error: the demo's replica" in terminal.text


@pytest.mark.parametrize(("live", "reason"), [(["--live"], "cannot listen"), ([], "--port needs --live")])
def test_a_port_that_cannot_be_used_is_refused_before_the_store_is_touched(tmp_path, live, reason):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = run("demo", *live, "--port", taken.getsockname()[1], "--store", tmp_path / "store")
    assert ran.status == 2 and reason in ran.err and not (tmp_path / "store").exists()
