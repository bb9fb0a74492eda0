"""What a store asks of a real S3 server."""

import contextlib
import itertools
import select
import socket
import socketserver
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import retroscope
from retroscope.api.database import Database
from retroscope.blockstore.files import Files
from retroscope.blockstore.store import Store
from retroscope.monitors.definitions import load_monitors
from retroscope.monitors.runner import Runner
from tests.support.command_line import run


class Proxy(socketserver.ThreadingTCPServer):
    """Stands before the server, and notes when each request passes."""

    daemon_threads = True

    def __init__(self, s3):
        super().__init__(("127.0.0.1", 0), Relay)
        self.target = "127.0.0.1", int(s3.endpoint.rpartition(":")[2])
        self.url = s3.url().replace(s3.endpoint, f"127.0.0.1:{self.server_address[1]}")
        self.requests = []


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as server:
            while data := (source := select.select([self.request, server], [], [])[0][0]).recv(1 << 16):
                if source is self.request and (line := data.partition(b"\r\n")[0]).endswith(b" HTTP/1.1"):
                    self.server.requests.append((time.monotonic(), line.decode()))
                (server if source is self.request else self.request).sendall(data)


@pytest.fixture
def proxy(s3):
    with Proxy(s3) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        yield proxy
        proxy.shutdown()


def add_row(url, folder, at):
    (folder / "app.jsonl").write_text(f'{{"time": {1700000000 + at}, "node": "n1", "x": {at}}}\n')
    assert run("import", folder / "app.jsonl", "--store", url).status == 0


@contextlib.contextmanager
def interrupted_at(step):
    """Raise what Ctrl-C does, before the line of `Files` that this thread runs as that step."""
    steps = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(steps) == step:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename == Files.publish.__code__.co_filename else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("size", [100, 11 << 20], ids=["one part", "two parts"])
def test_an_interrupt_publishes_the_whole_object_or_none(s3, size):
    files, data = Files(s3.url()), b"x" * size
    for step in itertools.count():
        with contextlib.suppress(KeyboardInterrupt), interrupted_at(step):
            files.publish(str(step), data)
            break
    assert step > 1
    assert {len(files.read(name)) for name in files.names()} == {size}


def test_a_small_object_is_one_request_so_that_a_kill_leaves_no_unfinished_upload(proxy):
    Files(proxy.url).publish("small", b"data")
    assert [line.split()[0] for _, line in proxy.requests] == ["PUT"]


@pytest.mark.parametrize(("watches", "monitors"), [(1, 0), (8, 3)])
def test_quiet_watches_and_monitors_list_at_most_twice_a_second_between_them(proxy, tmp_path, watches, monitors):
    add_row(proxy.url, tmp_path, 1)
    table = '[[monitor]]\nname = "m{}"\nquery = "SELECT x FROM app WHEN MAX(x) > 5"\n'
    (tmp_path / "monitors.toml").write_text("".join(map(table.format, range(monitors))))
    definitions = load_monitors([tmp_path / "monitors.toml"]) if monitors else []
    database = Database(Store.open(proxy.url))
    proxy.requests.clear()

    def follow(_):
        with database.watch("WATCH SELECT x FROM app WHEN MAX(x) > 5") as updates:
            return len(list(itertools.islice(updates, 3)))

    with Runner(database, definitions) if monitors else contextlib.nullcontext(), ThreadPoolExecutor(watches) as pool:
        assert list(pool.map(follow, range(watches))) == [3] * watches
    listings = [at for at, line in proxy.requests if "list-type=2" in line]
    assert len(listings) >= 3
    assert min(later - earlier for earlier, later in itertools.pairwise(listings)) >= 0.5


def test_a_query_beside_a_watch_sees_the_store_as_it_is(s3, tmp_path):
    url = s3.url()
    add_row(url, tmp_path, 1)
    database = retroscope.open(url)
    with database.watch("WATCH SELECT x FROM app"):
        add_row(url, tmp_path, 2)
        assert database.query("SELECT x FROM app").cuts_matched == 2
