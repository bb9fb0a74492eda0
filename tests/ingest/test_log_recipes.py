"""The documented recipes that need no server."""

import pytest

import retroscope
from tests.support.command_line import run
from tests.support.pages import blocks
from tests.support.recipes import PAGE, recipe


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_zookeeper_in_its_stock_layout(tmp_path):
    line = blocks(PAGE, "text")[0]
    for number, state in enumerate(["LEADING", "FOLLOWING", "FOLLOWING"], 1):
        own = line.replace("myid=1", f"myid={number}")
        looking = own.replace("05,129", "04,000").replace("LEADING", "LOOKING")
        chatter = own.replace("LEADING", "FOLLOWING - LEADER ELECTION TOOK - 1129 MS")
        (tmp_path / f"zk{number}.log").write_text(looking + own.replace("LEADING", state) + chatter)
    assert run(*recipe("import", "zk1.log")).status == 0
    (episode,) = retroscope.open("S").query(recipe("query", "FROM zk")[-1]).rows()
    assert episode["state"] == dict.fromkeys("123", "LOOKING")
    assert (episode["start"], episode["end"]) == ("2026-01-31T15:04:04.000000000Z", "2026-01-31T15:04:05.129000000Z")


def test_jepsen(tmp_path):
    (tmp_path / "jepsen.log").write_text(blocks(PAGE, "text")[1])
    assert run(*recipe("import", "jepsen.log")).status == 0
    store = retroscope.open("S")
    (episode,) = store.query(recipe("query", "FROM jepsen")[-1]).rows()
    assert (episode["op"], episode["fault"]) == ({"0": "read", "1": "cas"}, {"nemesis": "start-partition"})
    assert (episode["start"], episode["end"]) == ("2026-01-31T15:04:07.300000000Z", "2026-01-31T15:04:11.300000000Z")
    assert list(store.query("SELECT value FROM jepsen").rows())[-1]["value"] == {"0": "3", "1": "[3 4]"}
