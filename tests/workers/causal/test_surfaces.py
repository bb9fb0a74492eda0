"""A witness in each format, over HTTP, in `check` and in the pytest fixture."""

import datetime
import io
import json

import pyarrow.parquet as pq
import pytest

import retrolog
import retroscope as api
from tests.support.command_line import run
from tests.support.races import HAND_OVER, TWO_HOLDERS, database_of, iso
from tests.support.serving import Serving

RACE = f"SELECT holds FROM app WHEN POSSIBLY({TWO_HOLDERS}, 5ms)"
WITNESS = {"a": {"time": iso(1)}, "b": {"time": iso(12)}}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("race")
    database_of(folder, [*HAND_OVER, (50, "c", "holds", False)])
    return folder


def test_json_and_csv(store):
    assert json.loads(run("query", "--store", store, "--format", "jsonl", RACE).out)["witness"] == WITNESS
    assert run("query", "--store", store, "--format", "csv", RACE).out.split() == [
        "time,holds[a],holds[b],holds[c],witness[a],witness[b],witness[c]",
        f"{iso(12)},true,true,,{iso(1)},{iso(12)},",
    ]


def test_arrow_has_timestamps(store):
    result, first = api.open(store).query(RACE), datetime.datetime(2026, 1, 1, 0, 0, 0, 1000, datetime.UTC)
    assert result.to_arrow()["witness"].to_pylist()[0][0] == ("a", [("time", first)])
    assert [result.to_arrow("wide")[f"witness[{node}]"][0].as_py() for node in "ac"] == [first, None]
    assert result.to_pandas()["witness[a]"][0] == result.to_polars()["witness[a]"][0] == first
    assert iso(1) in result._repr_html_()
    written = run("query", "--store", store, "--format", "parquet", RACE).data
    assert any(name.startswith("witness") for name in pq.read_table(io.BytesIO(written)).column_names)


@pytest.mark.parametrize("shape", ["", "EPISODES", "SUMMARY"])
def test_explain_match_shows_the_witness_and_the_skew_that_it_needs(store, shape):
    shown = run("query", "--store", store, "--format", "table", "--explain-match", f"{RACE} {shape}").out
    assert shown.count("witness: a at 00:00:00.001000000, b at 00:00:00.012000000") == 1
    assert "holds[a] = true, 11 ms old" in shown
    assert (
        "from 00:00:00.010000000 on; no message orders those before its own, and it needs a skew of over 2ms" in shown
    )


def test_a_state_in_the_order_of_the_stamps_needs_no_skew(store):
    (row,) = api.open(store).query("SELECT holds FROM app WHEN POSSIBLY(COUNT(holds) = 3, 5ms)", explain_match=True)
    assert row["why"][-1] == {"witness": row["witness"], "left_out": None, "skew_ns": 0}


def test_check(store):
    assert [run("check", "--store", store, RACE.replace("5ms", skew)).status for skew in ("2ms", "3ms")] == [0, 1]


def test_a_server_gives_the_same(store, servers_allowed):
    with Serving(store) as server:
        assert server.http.post("/api/query", json={"query": RACE}).json()["rows"][0]["witness"] == WITNESS
        remote, local = (api.open(url).query(RACE, explain_match=True) for url in (server.url, store))
        assert remote.rows() == local.rows()
        assert [remote.to_arrow(layout) == local.to_arrow(layout) for layout in ("nested", "wide")] == [True, True]
        for form in ("csv", "table"):
            there, here = (
                run("query", *place, "--format", form, RACE).out
                for place in (("--server", server.url), ("--store", store))
            )
            assert there.splitlines()[:3] == here.splitlines()[:3]


@pytest.mark.parametrize("is_told", [False, True])
def test_the_fixture(retroscope, is_told):
    with retrolog.connect(node="a") as a, retrolog.connect(node="b") as b:
        a.log("app").set("holds", True)
        a.log("app").set("holds", False)
        b.receive(a.send() if is_told else None)
        b.log("app").set("holds", True)
    text = RACE.replace(", 5ms", "")
    if is_told:
        retroscope.never(text)
    else:
        with pytest.raises(pytest.fail.Exception, match=r"(?s)witness: a at.*no message orders"):
            retroscope.never(text)
