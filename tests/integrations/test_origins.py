"""A token goes only to the origin that the caller named, and none is taken from another."""

import asyncio
import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import httpx
import pytest
import requests

import retrolog
from retrolog import carry
from retrolog.tokens import make_token, parse_token

SECOND = 10**9
HTTPX = {"trust_env": False, "verify": False, "timeout": 60}


class Site(ThreadingHTTPServer):
    """Notes whether each request had a token, and answers with one that is ahead. `/?URL` redirects there."""

    def __init__(self, ahead_s):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.stamp = time.time_ns() + ahead_s * SECOND
        self.had_token = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.had_token.append("retrolog-token" in self.headers)
        target = unquote(self.path.partition("?")[2])
        challenges = self.path == "/digest" and "Authorization" not in self.headers
        self.send_response(307 if target else 401 if challenges else 200)
        self.send_header("Location", target)
        self.send_header("WWW-Authenticate", 'Digest realm="test", nonce="1"')
        self.send_header("retrolog-token", make_token(self.server.stamp, "0" * 16))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(ahead_s):
    with Site(ahead_s) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        try:
            yield site
        finally:
            site.shutdown()


@pytest.fixture
def named():
    with serving(1000) as site:
        yield site


@pytest.fixture
def stranger():
    with serving(2000) as site:
        yield site


@pytest.fixture
def node():
    return retrolog.connect("", "n1", max_skew_s=3000)


def clock(node):
    return parse_token(node.send())[0]


def with_httpx(node, *urls):
    with carry.httpx(httpx.Client(follow_redirects=True, **HTTPX), node) as client:
        for url in urls:
            client.get(url).raise_for_status()


def with_async_httpx(node, *urls):
    async def get():
        async with carry.httpx(httpx.AsyncClient(follow_redirects=True, **HTTPX), node) as client:
            for url in urls:
                (await client.get(url)).raise_for_status()

    asyncio.run(get())


def with_httpx_by_hand(node, *urls):
    with carry.httpx(httpx.Client(**HTTPX), node) as client:
        for url in urls:
            response = client.get(url)
            while response.next_request:
                response = client.send(response.next_request)


def with_requests(node, *urls, **options):
    with carry.requests(requests.Session(), node) as session:
        session.trust_env = False
        for url in urls:
            response = session.get(url, timeout=60, **options)
            while response.next:
                response = session.send(response.next, timeout=60, allow_redirects=False)
            response.raise_for_status()


def with_requests_by_hand(node, *urls):
    with_requests(node, *urls, allow_redirects=False)


each_client = pytest.mark.parametrize(
    "get", [with_httpx, with_async_httpx, with_httpx_by_hand, with_requests, with_requests_by_hand]
)


@each_client
def test_a_stranger_gets_no_token_and_gives_none_however_it_redirects(get, node, named, stranger):
    get(node, f"{named.url}?{stranger.url}?{stranger.url}?{named.url}?{named.url}")
    assert (named.had_token, stranger.had_token) == ([True] * 3, [False] * 2)
    assert named.stamp < clock(node) < stranger.stamp


@each_client
def test_each_call_names_its_own_origin(get, node, named, stranger):
    get(node, f"{named.url}?{stranger.url}", stranger.url)
    assert stranger.had_token == [False, True]
    assert clock(node) > stranger.stamp


def test_the_answer_to_a_strangers_challenge_has_no_token(node, named, stranger):
    with_requests(node, f"{named.url}?{stranger.url}digest", auth=requests.auth.HTTPDigestAuth("tester", "test-only"))
    assert stranger.had_token == [False, False]
    assert clock(node) < stranger.stamp


def test_a_request_that_the_caller_points_elsewhere_names_that_origin(node, named, stranger):
    with carry.httpx(httpx.Client(**HTTPX), node) as client:
        request = client.build_request("GET", named.url)
        client.send(request)
        request.url = httpx.URL(stranger.url)
        client.send(request)
    assert stranger.had_token == [True]


@pytest.mark.parametrize(
    ("first", "second", "carries"),
    [
        ("http://shop.test/", "http://SHOP.test:80/next", True),
        ("http://shop.test/", "https://shop.test/next", True),
        ("https://shop.test/", "http://shop.test/next", False),
        ("http://shop.test:8080/", "https://shop.test:8080/next", False),
        ("http://shop.test/", "http://cdn.shop.test/next", False),
    ],
)
def test_only_an_upgrade_to_https_keeps_the_origin(node, first, second, carries):
    def answer(request):
        return httpx.Response(200) if request.url.path == "/next" else httpx.Response(307, headers={"Location": second})

    with carry.httpx(httpx.Client(transport=httpx.MockTransport(answer), follow_redirects=True), node) as client:
        assert ("retrolog-token" in client.get(first).request.headers) == carries
