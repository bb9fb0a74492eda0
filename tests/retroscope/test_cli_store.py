"""`import`, `info` and `compact`, and the command as a whole."""

import json
import re
import subprocess
import sys
import time

import pytest

import retrolog
from tests.support.cases import FOLDER
from tests.support.command_line import run


def info(store):
    return json.loads(run("info", "--store", store, "--format", "json").out)


def rows(store, query):
    return json.loads(run("query", "--store", store, "--format", "json", query).out)["rows"]


def test_import_reports_what_it_stored_and_is_harmless_twice(tmp_path):
    trace = FOLDER / "setd.jsonl"
    assert run("import", trace, "--store", tmp_path).out.splitlines()[1:] == [
        "  time from 'time', node from 'node', no key field",
        "  3 nodes: n1, n2, n3",
        "  2 variables: client_connections, vr1",
    ]
    before = info(tmp_path)
    assert run("import", trace, "--store", tmp_path).out == f"{trace}: already in log setd, so nothing changed\n"
    assert info(tmp_path) == before


def test_import_takes_the_fields_that_it_is_given(tmp_path):
    trace = tmp_path / "trace.jsonl"
    trace.write_text('{"at": 1500, "e": {"id": "a", "shard": "s1", "term": 3}, "noise": 1}\n')
    options = "--log raft --time at --time-unit ms --node e.id --key e.shard --var term=e.term"
    assert run("import", trace, "--store", tmp_path / "store", *options.split()).status == 0
    assert rows(tmp_path / "store", "SELECT * FROM raft PER KEY") == [
        {"time": "1970-01-01T00:00:01.500000000Z", "key": "s1", "term": {"a": 3}}
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], r"bad\.csv.*3.*yesterday"),
        (["--var", "x"], "NAME=FIELD"),
        (["--var", "x=a", "--var", "x=b"], "two fields"),
        (["--time-unit", "days"], "days"),
        (["absent.csv"], r"absent\.csv"),
    ],
)
def test_a_failed_import_says_why_and_stores_nothing(tmp_path, options, message):
    (tmp_path / "bad.csv").write_text("time,node,x\n2026-01-01T00:00:00Z,a,1\nyesterday,a,2\n")
    ran = run("import", FOLDER / "setd.jsonl", tmp_path / "bad.csv", *options, "--store", tmp_path / "store")
    assert ran.status == 2 and re.fullmatch(f"error: .*{message}.*\n", ran.err)
    assert not (tmp_path / "store").exists()


def test_info_tells_what_is_there_and_what_is_not(tmp_path):
    with retrolog.connect(tmp_path, "a") as a, retrolog.connect(tmp_path, "b") as b:
        a.log("shop").update(stock=3, state="open")
        b.receive(a.send())
        b.log("shop").set("version", 1.5, key="/orders")
        b.log("shop").set("stock", object())
        assert a.close() and b.flush()
        found, text = info(tmp_path), run("info", "--store", tmp_path).out
    variables = {each["name"]: (each["types"], each["keyed"]) for each in found["logs"][0]["variables"]}
    assert variables == {"state": (["text"], False), "stock": (["int"], False), "version": (["float"], True)}
    assert [(node["name"], node["runs"][0]["state"]) for node in found["nodes"]] == [("a", "closed"), ("b", "live")]
    assert found["receipts"] == 1
    assert {(gap["cause"], gap["node"]) for gap in found["gaps"]} == {("value", "b"), ("pending", "b")}
    assert re.search(r"shop +version +float by key +1 +1", text) and re.search(r"b +1 live", text)
    # A heartbeat between the two commands moves the times.
    assert all(re.sub(r"\d", "", gap["description"]) in re.sub(r"\d", "", text) for gap in found["gaps"])


def import_hours_ago(folder, *hours):
    for age in hours:
        trace = folder / f"{age}.csv"
        trace.write_text(f"time,node,x\n{int(time.time()) - age * 3600},n{age},{age}\n")
        assert run("import", trace, "--log", "log", "--time-unit", "s", "--store", folder / "store").status == 0
    return folder / "store"


def test_compact_merges_blocks_and_changes_no_answer(tmp_path):
    store = import_hours_ago(tmp_path, 5, 3, 1)
    before = rows(store, "SELECT x FROM log")
    ran = run("compact", "--store", store)
    assert ran.status == 0 and ran.out.startswith("3 blocks before, 1 now\nkept 3 replaced files")
    assert "deleted" in run("compact", "--store", store, "--grace", "0s").out
    assert len(list((store / "blocks").iterdir())) == 1
    assert rows(store, "SELECT x FROM log") == before and len(before) == 3


def test_retention_drops_history_and_keeps_the_state(tmp_path):
    store = import_hours_ago(tmp_path, 5, 3, 1)
    ran = run("compact", "--store", store, "--retention", "2h")
    assert f"dropped the history before {info(store)['kept_from']}" in ran.out
    assert [row["x"] for row in rows(store, "SELECT x FROM log")] == [{"n5": 5, "n3": 3}, {"n5": 5, "n3": 3, "n1": 1}]


def test_retention_needs_a_unit(tmp_path):
    store = import_hours_ago(tmp_path, 5)
    assert run("compact", "--store", store, "--retention", "30").status == 2
    assert info(store)["kept_from"] is None


def test_compact_names_a_damaged_block_and_fails(tmp_path):
    store = import_hours_ago(tmp_path, 5, 3, 1)
    block = min((store / "blocks").iterdir())
    block.write_bytes(b"damaged")
    ran = run("compact", "--store", store)
    assert ran.status == 2 and block.name in ran.err and block.exists()


def test_no_command_or_an_unknown_one_is_a_failure():
    assert (run().status, run("chekc").status, run("--help").status) == (2, 2, 0)
    assert re.fullmatch(r"retroscope \d+\.\d+\.\d+\n", run("--version").out)


@pytest.mark.parametrize("module", ["retroscope.cli.app", "retroscope.demo.replica"])
def test_help_and_the_demos_replicas_load_nothing_heavy(module):
    code = f"import sys, {module}; print(*{{'numpy', 'pyarrow', 'llvmlite', 'lark', 'faust'}} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_command_line_loads_only_the_commands_of_the_bridges():
    code = "import sys, retroscope.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.split(".")[1] for name in loaded if "_bridge." in name} == {"cli"}
