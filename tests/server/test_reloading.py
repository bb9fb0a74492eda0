"""Changing a server's monitors, and what becomes of their saved state."""

import signal

import pytest

import retrolog
import retroscope
from retroscope.blockstore import compaction
from retroscope.ingest.upkeep import Upkeep
from tests.support.command_line import run
from tests.support.live import SECOND, Feed
from tests.support.servers import wait_for
from tests.support.serving import Serving


def define(path, description="", **bounds):
    path.write_text(
        "".join(
            f"[[monitor]]\nname = '{name}'\ndescription = '{description}'\n"
            f"query = 'SELECT MAX(x) AS top FROM log WHEN top > {bound}'\n"
            for name, bound in bounds.items()
        )
    )
    return path


def statuses(server):
    return {each["name"]: each for each in server.http.get("/api/monitors").json()}


def counts(server):
    return {name: each["episodes"] for name, each in statuses(server).items()}


def saved(store):
    return sorted(path.name.partition("-")[0] for path in (store / "monitors").glob("*.json"))


def test_sighup_reloads_them_and_a_bad_file_changes_nothing(servers_allowed, tmp_path):
    store, file = tmp_path / "store", define(tmp_path / "m.toml", kept=5, changed=5, removed=5)
    with retrolog.connect(store, node="n1") as node, Serving(store, "--monitors", file) as server:

        def spike():
            node.log("log").set("x", 9)
            node.log("log").set("x", 0)

        def is_refused():
            return server.metric("retroscope_monitors_reload_refused")

        spike()
        wait_for(lambda: counts(server) == {"kept": 1, "changed": 1, "removed": 1}, "the first episode")
        assert (saved(store), is_refused()) == (["changed", "kept", "removed"], 0)

        file.write_text(file.read_text().replace("SELECT", "SELCT"))
        server.process.send_signal(signal.SIGHUP)
        wait_for(is_refused, "the refusal")
        wait_for(lambda: f"run on as they were: {file}:4" in server.output, "the reason")
        file.unlink()
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "No such file" in server.output, "the second reason")
        spike()
        wait_for(lambda: counts(server) == {"kept": 2, "changed": 2, "removed": 2}, "the second episode")

        define(file, "now described", kept=5, changed=6, added=5)
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda: not is_refused() and all(each["complete"] for each in statuses(server).values()), "the reload")
        assert (statuses(server)["kept"]["description"], statuses(server)["kept"]["violated_recently"]) == (
            "now described",
            True,
        )
        spike()
        wait_for(lambda: counts(server) == {"kept": 3, "changed": 1, "added": 1}, "the third episode")
        assert server.metric("retroscope_monitor_violated", monitor="removed") is None
    assert (server.process.returncode, saved(store)) == (0, ["added", "changed", "kept"])


def test_a_start_deletes_only_the_state_that_its_own_files_have_given_up(servers_allowed, tmp_path):
    store, own = tmp_path / "store", define(tmp_path / "own.toml", both=5, mine=5, removed=5)
    other = define(tmp_path / "other.toml", both=5, mine=7)

    def serve(*files):
        with Serving(store, *(word for file in files for word in ("--monitors", file))) as server:
            server.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "reloaded" in server.output, "the reload")
        return saved(store)

    assert serve(own) == serve() == ["both", "mine", "removed"]
    assert serve(other) == ["both", "mine", "mine", "removed"]
    assert serve(define(own, mine=6)) == ["both", "mine", "mine"]
    assert serve(define(other, mine=7)) == ["mine", "mine"]


def test_check_needs_no_store_and_no_port(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = define(tmp_path / "m.toml", one=1, two=2)
    ran = run("serve", "--check", "--monitors", file, "--host", "0.0.0.0", "--store", "store")
    assert (ran.status, ran.out) == (0, "2 monitors in 1 file, and no fault found\n")
    assert list(tmp_path.iterdir()) == [file]
    for words, reason in (
        (["--check", "--monitors", file, "--monitors", file], 'm.toml:2: there is already a monitor named "one"'),
        (["--check"], "give --monitors"),
        (["--monitors", file], "give --store"),
    ):
        ran = run("serve", *words)
        assert (ran.status, reason in ran.err) == (2, True), ran


def test_retention_works_on_a_folder(servers_allowed, tmp_path):
    store, file = tmp_path / "store", define(tmp_path / "m.toml", high=5)

    def recent(server):
        return server.http.get("/api/monitors/high/episodes").json()["recent"]

    with retrolog.connect(store, node="n1") as node:
        with Serving(store, "--monitors", file) as server:  # or retention could drop the episode before it is seen
            for value in 9, 1, 2:
                node.log("log").set("x", value)
            wait_for(lambda: recent(server), "the episode")
        with Serving(store, "--monitors", file, "--retention", "3s") as server:
            wait_for(lambda: server.metric("retroscope_store_events") == 1, "all but the last write to be dropped")
            assert retroscope.open(store).query("SELECT x FROM log LAST 1s").rows()[0]["x"] == {"n1": 2}
            (episode,) = recent(server)
            assert (episode["why"], counts(server)) == (None, {"high": 1})
    assert server.process.returncode == 0, server.output


def test_retention_that_loses_to_another_compaction_is_tried_again(tmp_path, monkeypatch):
    live = Feed(tmp_path)
    live.move(10, (1, 1))
    live.move(100, (2, 2))
    publish = compaction._publish

    def overtaken(*arguments):
        monkeypatch.undo()
        compaction.compact(live.store)
        publish(*arguments)

    monkeypatch.setattr(compaction, "_publish", overtaken)
    upkeep = Upkeep(live.store, 50 * SECOND)
    upkeep.run()
    assert live.store.snapshot().ledger.horizon is None
    upkeep.run()
    assert live.store.snapshot().ledger.horizon == pytest.approx(50 * SECOND, rel=0.11)
