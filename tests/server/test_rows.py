"""How many rows an answer has, and all of them as a file."""

import asyncio
import csv
import io

import httpx
import pytest
from fastapi import FastAPI
from prometheus_client import CollectorRegistry

import retroscope
from retroscope.blockstore.store import Store
from retroscope.rql.errors import QueryError
from retroscope.server import downloads
from retroscope.server.service import Limits, Service
from tests.support.command_line import run
from tests.support.incident import TWO_LEADERS, store_incident
from tests.support.serving import Serving
from tests.support.stored import commit_writes
from tests.support.stores import write

pytestmark = pytest.mark.usefixtures("servers_allowed")

FORMULAS = ["=1+1", "+1", "-1+1", "@A1", "\x00=1"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    writes = [write(time, time, f"n{time % 3}") for time in range(9000)]
    writes += [write(time, time, key=f"k{time % 7}", variable="keyed") for time in range(50)]
    writes += [write(time, time if time < 8000 else "oops", variable="mixed") for time in range(8001)]
    writes += [write(at, text, key=text, variable="text") for at, text in enumerate(FORMULAS)]
    commit_writes(Store.open(folder, create=True), writes)
    return folder


@pytest.fixture(scope="module")
def server(store):
    with Serving(store, "--max-rows", 2) as server:
        yield server


def download(server, query, format_="csv"):
    return server.http.post("/api/download", json={"query": query, "format": format_})


@pytest.mark.parametrize(
    "query",
    [
        "SELECT x FROM log",
        "SELECT x FROM log WHEN MAX(x) < 0",
        "SELECT x FROM log WHEN MAX(x) % 3 = 0 LIMIT 70",
        "SELECT MAX(x) AS top FROM log ORDER BY top DESC",
        "SELECT x FROM log WHEN MAX(x) % 3 = 0 EPISODES",
        "SELECT MAX(x) AS top FROM log SUMMARY EVERY 100ns",
        "SELECT x FROM log WHEN ONCE(MAX(x) % 50 = 0, 5ns)",
        "SELECT keyed, x FROM log PER KEY WHEN MAX(keyed) > 10",
        "EXPLAIN SELECT x FROM log",
    ],
)
def test_a_stream_counts_the_rows_that_it_leaves_out(server, store, query):
    end = server.http.post("/api/stream", json={"query": query}).text.splitlines()[-1]
    assert f'"row_count":{len(list(retroscope.open(store).query(query)))},' in end


@pytest.mark.parametrize(("option", "nodes"), [("explain_match", ["n1"]), ("explain_all", ["n1", "n2"])])
def test_all_causes_are_named_on_request(server, option, nodes):
    query = "SELECT x FROM log WHEN MAX(x) = 5 AND EXISTS v IN x : (v > 3)"
    (row,) = server.http.post("/api/query", json={"query": query, option: True}).json()["rows"]
    assert [cause["node"] for cause in row["why"] if cause["name"] == "v"] == nodes


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
def test_a_download_is_the_command_lines_output_past_the_limit_on_rows(server, store, format_):
    response = download(server, "SELECT x FROM log", format_)
    printed = run("query", "--store", store, "--format", format_, "SELECT x FROM log").out
    assert response.text.splitlines() == printed.splitlines()
    assert int(response.headers["content-length"]) == len(response.content)
    assert (response.headers["retroscope-rows"], response.headers["retroscope-complete"]) == ("9000", "true")


@pytest.mark.parametrize("format_", ["csv", "jsonl", "parquet"])
def test_a_query_that_fails_late_gives_an_error_and_no_file(server, format_):
    response = download(server, 'SELECT mixed["a"] + 1 AS y FROM log', format_)
    assert (response.status_code, response.json()["line"]) == (400, 1)


def test_an_incomplete_answer_is_marked_and_the_token_is_needed(tmp_path):
    store_incident(tmp_path)
    with Serving(tmp_path, token="test-only-token") as server:
        headers = download(server, TWO_LEADERS, "jsonl").headers
        assert headers["retroscope-complete"] == "false"
        assert headers["content-disposition"] == 'attachment; filename="rows-INCOMPLETE.jsonl"'
        del server.http.headers["Authorization"]
        assert download(server, TWO_LEADERS).status_code == 401
        assert server.http.post("/api/console/complete", json={"before": "", "after": ""}).status_code == 401


def test_a_file_past_the_limit_is_refused(store, monkeypatch):
    monkeypatch.setattr(downloads, "MOST_FILE_BYTES", 100_000)
    app = FastAPI()
    app.include_router(downloads.routes(Service(retroscope.open(store), Limits(), CollectorRegistry())))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
    with pytest.raises(QueryError, match="past the limit of 100,000 bytes"):
        asyncio.run(client.post("/api/download", json={"query": "SELECT x FROM log", "format": "csv"}))


@pytest.mark.parametrize("shape", ["", "EPISODES", "ORDER BY key"])
def test_no_cell_of_a_csv_file_is_a_formula(server, store, shape):
    query = f'SELECT text, text["a"] AS `=own` FROM log PER KEY {shape}'
    for data in download(server, query).text, run("query", "--store", store, "--format", "csv", query).out:
        header, *rows = csv.reader(io.StringIO(data))
        assert header[-1] == "'=own"
        assert sorted(cell for row in rows for cell in row if "'" in cell) == sorted(
            f"'{each}" for each in FORMULAS * 3
        )
