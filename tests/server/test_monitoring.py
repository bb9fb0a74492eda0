"""Monitors and metrics of real servers, fed by real clients."""

import secrets
import subprocess

import httpx
import pytest

import retrolog
from tests.support.command_line import COMMAND
from tests.support.servers import free_ports, wait_for
from tests.support.serving import Serving

pytestmark = pytest.mark.usefixtures("servers_allowed")


@pytest.fixture
def monitors(tmp_path):
    path = tmp_path / "monitors.toml"
    path.write_text("""[[monitor]]\nname = "high"\nquery = 'SELECT MAX(x) AS `the "top"` FROM log WHEN MAX(x) > 5'""")
    return path


def spike(node, height):
    node.log("log").set("x", height)
    node.log("log").set("x", 0)


def episodes(server):
    return server.metric("retroscope_monitor_episodes_total", monitor="high")


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_restarted_server_has_missed_no_episode(tmp_path, monitors, stop):
    store = tmp_path / "store"
    with retrolog.connect(store, node="n1") as node:
        with Serving(store, "--monitors", monitors) as server:
            spike(node, 9)
            wait_for(lambda: episodes(server) == 1, "the first episode")
            assert server.metric("retroscope_monitor_value_peak", monitor="high", item='the "top"') == 9
            getattr(server.process, stop)()
        spike(node, 7)
        with Serving(store, "--monitors", monitors) as server:
            node.log("log").set("x", 8)
            wait_for(
                lambda: server.metric("retroscope_monitor_value", monitor="high", item='the "top"') == 8, "the last"
            )
            assert (episodes(server), server.metric("retroscope_monitor_violated", monitor="high")) == (3, 1)
            assert server.metric("retroscope_nodes", state="live") == 1
            assert server.http.get("/api/monitors").json()[0]["violated"]


def test_one_command_ingests_and_monitors(kafka, tmp_path, monitors):
    url = kafka.url(secrets.token_hex(4))
    with Serving(tmp_path / "store", "--monitors", monitors, "--from", url, "--partitions", 2) as server:
        wait_for(lambda: server.metric("retroscope_ingest_partitions") == 2, "the partitions")
        with retrolog.connect(url, node="n1") as node:
            spike(node, 9)
            wait_for(lambda: episodes(server) == 1, "the episode")
            wait_for(lambda: server.metric("retroscope_monitor_complete", monitor="high"), "complete input")
        # A monitor can read a commit before ingest has counted it.
        wait_for(lambda: server.metric("retroscope_ingest_events_total") == 2, "the count of events")
    assert server.process.returncode == 0, server.output


def test_a_standalone_ingest_serves_its_metrics(kafka, tmp_path):
    url, (port,) = kafka.url(secrets.token_hex(4)), free_ports(1)
    command = [*COMMAND, "ingest", "--from", url, "--store", tmp_path, "--partitions", "1", "--metrics-port", str(port)]

    def shows(line):
        try:
            return line in httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        except httpx.ConnectError:
            return False

    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: shows("retroscope_ingest_partitions 1.0"), "the partition")
            with retrolog.connect(url, node="n1") as node:
                spike(node, 9)
            wait_for(lambda: shows("retroscope_ingest_events_total 2.0"), "the events")
        finally:
            process.terminate()
    assert process.returncode == 0
