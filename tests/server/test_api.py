"""A real `retroscope serve`, and the command line and Python API against it."""

import itertools
import json
import math
import socket

import httpx
import pytest

import retrolog
import retroscope
from retroscope.blockstore.store import Store
from tests.support.cases import CASES, FOLDER, TRACES
from tests.support.command_line import run
from tests.support.servers import free_ports, wait_for
from tests.support.serving import Serving
from tests.support.stored import commit_writes
from tests.support.stores import write

pytestmark = pytest.mark.usefixtures("servers_allowed")

ENDLESS = "SELECT x FROM log WHEN EXISTS a, b, c, d IN x : ({a * b * c} = {d + 0.5})"  # sets are not compiled
TOKEN = "test-only-token"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    assert run("import", *(FOLDER / trace for trace in TRACES), "--store", folder).status == 0
    extremes = [write(1, math.inf, variable="f"), write(1, 2**63 - 1, variable="i")]
    commit_writes(Store.open(folder), [*(write(time, time, f"n{time % 30}") for time in range(300)), *extremes])
    return folder


@pytest.fixture(scope="module")
def server(store):
    with Serving(store, "--max-rows", 100) as server:
        yield server
    assert (server.process.returncode, server.output.count("\n")) == (0, 1), server.output


@pytest.fixture(scope="module")
def guarded(store):
    with Serving(store, "--timeout", "1s", token=TOKEN) as server:
        yield server


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_cases(server, case):
    expected = {name: case[name] for name in ("rows", "cuts_examined", "cuts_matched")} | {
        "complete": True,
        "warnings": [],
    }
    assert server.http.post("/api/query", json={"query": case["query"]}).json() == expected
    assert json.loads(run("query", "--server", server.url, "--format", "json", case["query"]).out) == expected


@pytest.mark.parametrize(
    "text", ["SELECT f, i, MAX(i) * 4 AS big FROM log", "EXPLAIN SELECT vr1 FROM setd", CASES[12]["query"]]
)
def test_a_server_and_a_folder_give_the_same_result(server, store, text):
    remote, local = (
        retroscope.open(url).query(text, explain_match=True, context=2 * ("FROM setd" in text))
        for url in (server.url, store)
    )
    assert (remote.rows(), remote.to_arrow(), remote.complete) == (local.rows(), local.to_arrow(), True)


def test_check_and_info(server, store):
    assert run("check", "--server", server.url, "SELECT vr1 FROM setd WHEN MAX(vr1) > 999").status == 0
    assert run("check", "--server", server.url, "SELECT vr1 FROM setd").status == 1
    assert run("info", "--server", server.url).out == run("info", "--store", store).out


def test_a_bad_query_keeps_its_caret(server, store):
    text = "SELECT vr1\nFROM sted"
    for response in (
        server.http.post("/api/query", json={"query": text}),
        server.http.post("/api/stream", json={"query": text}),
    ):
        assert (response.status_code, response.json()["line"], response.json()["column"]) == (400, 2, 6)
    remote, local = run("query", "--server", server.url, text), run("query", "--store", store, text)
    assert (remote.status, remote.err) == (2, local.err)


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b'{"query": 5}', b'{"query": "x", "tiemout": 1}', b'{"query": "\\ud800"}', b"\xff"]
)
def test_a_bad_request_gets_a_reason(server, body):
    response = server.http.post("/api/query", content=body, headers={"content-type": "application/json"})
    assert (response.status_code, bool(response.json()["error"])) == (400, True)


@pytest.mark.parametrize("option", [{"max_rows": True}, {"timeout": "5"}, {"explain_match": "no"}, {"context": "1"}])
def test_an_option_of_the_wrong_type_is_not_guessed_at(server, option):
    response = server.http.post("/api/query", json={"query": "SELECT x FROM log"} | option)
    assert (response.status_code, response.json()["error"].partition(":")[0]) == (400, f"body.{min(option)}")


def test_the_document_lists_the_statuses_that_a_query_can_get(server):
    responses = server.http.get("/openapi.json").json()["paths"]["/api/query"]["post"]["responses"]
    assert responses.keys() == {"200", "400", "4XX", "503"}


def test_rows_past_the_limit_are_counted_and_the_answer_says_so(server):
    answer = server.http.post("/api/query", json={"query": "SELECT x FROM log"}).json()
    assert (len(answer["rows"]), answer["cuts_matched"], answer["complete"]) == (100, 300, False)
    result = retroscope.open(server.url).query("SELECT x FROM log")
    assert (result.complete, result.warnings) == (False, answer["warnings"])
    assert "only the first 100 rows" in result.warnings[0]


@pytest.mark.parametrize("path", ["/api/query", "/api/stream"])
def test_a_disconnect_cancels_the_query(server, path):
    cancelled = server.metric("retroscope_query_seconds_count", outcome="cancelled")
    body = json.dumps({"query": ENDLESS})
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        wait_for(lambda: server.metric("retroscope_queries") == 1, "the query to start")
    wait_for(lambda: server.metric("retroscope_query_seconds_count", outcome="cancelled") > cancelled, "its end", 20)


def test_the_time_limit(guarded):
    response = guarded.http.post("/api/query", json={"query": ENDLESS})
    assert (response.status_code, response.json()["error"]) == (400, "the query ran past the server's limit of 1 s")
    with pytest.raises(retroscope.QueryError, match="server's limit"):
        retroscope.open(guarded.url, token=TOKEN).query(ENDLESS)


def test_watch_over_server_sent_events(server, store):
    with (
        retrolog.connect(store, node="live") as node,
        retroscope.open(server.url).watch("SELECT v FROM fresh") as watch,
    ):
        assert next(watch).warnings[0].startswith('waiting: unknown log "fresh"')
        node.log("fresh").set("v", "one\n\ndata: two")
        node.log("fresh").set("v", "three")
        rows = (row["v"] for update in watch for row in update.rows)
        assert list(itertools.islice(rows, 2)) == [{"live": "one\n\ndata: two"}, {"live": "three"}]
        assert server.metric("retroscope_watches") == 1
    wait_for(lambda: server.metric("retroscope_watches") == 0, "the watch to end")
    with pytest.raises(retroscope.QueryError, match="1:14"):
        retroscope.open(server.url).watch("SELECT v FROM")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://elsewhere.test"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "rebound.test", "origin": "http://rebound.test"}, 403),
        ({"host": "localhost:8470", "origin": "http://localhost:3000"}, 403),
        ({"host": "localhost:8470", "origin": "http://localhost:8470", "sec-fetch-site": "same-origin"}, 200),
    ],
)
def test_a_page_from_another_origin_cannot_use_it(server, headers, status):
    response = server.http.get("/api/catalog", headers=headers)
    assert (response.status_code, "access-control-allow-origin" in response.headers) == (status, False)


def test_a_token_guards_all_but_health(guarded, monkeypatch):
    wrong = {"authorization": "Bearer wrong"}
    paths = guarded.http.get("/openapi.json").json()["paths"]
    assert {"/api/query", "/api/stream", "/api/watch", "/api/catalog", "/metrics"} <= paths.keys()
    assert {path for path in paths if guarded.http.get(path, headers=wrong).status_code != 401} == {
        "/healthz",
        "/readyz",
    }
    monkeypatch.delenv("RETROSCOPE_TOKEN", raising=False)
    assert "set RETROSCOPE_TOKEN" in run("info", "--server", guarded.url).err
    monkeypatch.setenv("RETROSCOPE_TOKEN", TOKEN)
    assert run("info", "--server", guarded.url).status == 0


def test_a_long_request_is_refused(server):
    assert server.http.post("/api/query", json={"query": "x" * 2**20}).status_code == 413


def test_what_cannot_be_served_is_refused_before_it_listens(store, server, tmp_path, monkeypatch):
    monkeypatch.delenv("RETROSCOPE_TOKEN", raising=False)
    (tmp_path / "bad.toml").write_text("\n[[monitor]]\n")
    for options, message in [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--port", httpx.URL(server.url).port], "cannot listen"),
        (["--monitors", tmp_path / "bad.toml"], "bad.toml:2:"),
    ]:
        ran = run("serve", "--store", store, *options)
        assert (ran.status, message in ran.err) == (2, True)


def test_no_server_is_an_error_and_not_a_pass():
    ran = run("check", "--server", f"http://127.0.0.1:{free_ports(1)[0]}", "SELECT x FROM log")
    assert (ran.status, "no answer from a Retroscope server" in ran.err) == (2, True)


def test_a_server_that_dies_in_mid_answer_is_an_error(store):
    with Serving(store) as server, retroscope.open(server.url).stream(ENDLESS) as stream:
        server.process.kill()
        with pytest.raises(retroscope.StoreError):
            list(stream)
