"""A server on loopback that is asked for too much says so, and goes on answering."""

import contextlib
import http.client
import json
import os
import select
import threading
from collections import Counter
from unittest import mock

from prometheus_client import CollectorRegistry

from retroscope.api.database import Database
from retroscope.blockstore.store import Store
from retroscope.monitors.runner import Runner
from retroscope.server.app import is_public, make_app
from retroscope.server.guard import Listener
from retroscope.server.service import Limits, Service
from tests.limits.page import stated
from tests.support.command_line import run
from tests.support.servers import wait_for
from tests.support.stored import commit_writes
from tests.support.stores import counting, write

ALL = json.dumps({"query": "SELECT x FROM log"})


class Server:
    """It ends with the test's process."""

    def __init__(self, writes, **limits):
        self.database, registry = Database(Store.open("store", create=True)), CollectorRegistry()
        commit_writes(self.database.store, writes)
        app = make_app(Service(self.database, Limits(**limits), registry), Runner(self.database, ()), registry)
        listener = Listener("127.0.0.1", 0, None)
        self._address = listener.url.removeprefix("http://")
        threading.Thread(target=listener.server(app, is_public).run_until_stopped, daemon=True).start()

    def send(self, path, body=None, **headers):
        connection = http.client.HTTPConnection(self._address, timeout=120)
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json", **headers})
        return connection

    def ask(self, body, **headers):
        return answer_on(self.send("/api/query", body, **headers))


def answer_on(connection):
    with contextlib.closing(connection):
        response = connection.getresponse()
        return response.status, json.load(response)


def has_option(name):
    return f"  {name} " in run("serve", "--help").out


def test_time():
    assert has_option(stated("A query's time, waiting included"))
    server = Server([write(1, at, f"n{at}") for at in range(20)], seconds=0.2)
    slow = "SELECT x FROM log WHEN EXISTS a, b, c, d, e IN x : ({a * b * c * d} = {e + 0.5})"  # sets are not compiled
    status, answer = server.ask(json.dumps({"query": slow, "timeout": 10**9}))
    assert (status, answer["error"]) == (400, "the query ran past the server's limit of 0.2 s")


def test_rows():
    assert has_option(stated("Rows of an answer"))
    server = Server(counting(range(20_000)), rows=10)
    for cuts in 10, 11, 20_000:
        question = {"query": f"SELECT x FROM log WHEN MAX(x) < {cuts}", "max_rows": 10**9}
        _, answer = server.ask(json.dumps(question))
        assert (len(answer["rows"]), answer["cuts_matched"], answer["complete"]) == (10, cuts, cuts == 10)


def test_an_answer():
    """One long value stands at every cut, so the whole answer would take five gigabytes."""
    most = stated("An answer of `/api/query`")
    server = Server([write(0, "a" * 250_000, variable="text"), *counting(range(20_000))])
    status, answer = server.ask(json.dumps({"query": "SELECT text, x FROM log"}))
    assert (status, answer["error"]) == (400, f"the answer is past the limit of {most:,} bytes; use /api/stream")


def test_a_body():
    most, server = stated("A request's body, also at `learner serve`"), Server(counting([1]))
    for length in most + 1, 10**15:
        status, answer = server.ask(ALL, **{"Content-Length": length})
        assert (status, answer["error"]) == (413, f"the request is longer than the limit of {most:,} bytes")
    assert server.ask(ALL, **{"Transfer-Encoding": "chunked"})[0] == 411
    assert server.ask("[" * most)[0] == 400
    assert server.ask(ALL.ljust(most))[1]["cuts_matched"] == 1


def test_queries():
    (for_each_core, least), waiting = stated("Queries at once"), stated("Queries that wait")
    at_once, extra = max(for_each_core * os.cpu_count(), least), 100
    server, running, released = Server(counting([1])), [], threading.Event()
    stream = server.database.stream

    def held(*arguments, **options):
        running.append(arguments)
        released.wait()
        return stream(*arguments, **options)

    with mock.patch.object(server.database, "stream", held):
        connections = [server.send("/api/query", ALL) for _ in range(at_once + waiting + extra)]
        sockets = [connection.sock for connection in connections]
        wait_for(lambda: len(select.select(sockets, [], [], 0)[0]) >= extra, "the refusals")
        wait_for(lambda: len(running) >= at_once, "the first queries")
        assert len(running) == at_once
        released.set()
        answers = [answer_on(connection) for connection in connections]
    outcomes = Counter((status, answer.get("error")) for status, answer in answers)
    refusal = 503, f"the server already has its limit of {at_once + waiting} queries"
    assert outcomes == {(200, None): at_once + waiting, refusal: extra}


def test_watches():
    most, server, path = stated("Watches at once"), Server(counting([1])), "/api/watch?query=SELECT+x+FROM+log"
    with mock.patch("retroscope.workers.live.watch.POLL_S", 1):
        watches = [server.send(path).getresponse() for _ in range(most)]
        assert {watch.status for watch in watches} == {200}
        for _ in range(most):
            status, answer = answer_on(server.send(path))
            assert (status, answer["error"]) == (503, f"the server already has its limit of {most} watches")
        assert server.ask(ALL)[0] == 200


def test_live_pages():
    server = Server([write(0, 1)])

    def poll(ticket=None):
        body = json.dumps({"query": "SELECT x FROM log", "ticket": ticket, "judged_ms": 1000})
        with contextlib.closing(server.send("/api/console/live", body)) as connection:
            return json.load(connection.getresponse())

    tickets = [poll()["ticket"] for _ in range(stated("Live pages whose place the server keeps") + 1)]
    assert [poll(ticket)["is_anew"] for ticket in (tickets[1], tickets[1], tickets[0])] == [False, True, True]
