"""A token on each request of an HTTP client, and a receipt for each response.

Both are for the origin that the caller named. Each redirected request is marked with that origin, and one that goes
anywhere else neither carries a token nor takes one.
"""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

from retrolog.carry.headers import NAME, receive
from retrolog.carry.proxy import Proxy, T
from retrolog.node import Node

_MARK = "retrolog_named"
_DEFAULT_PORTS = {"http": 80, "https": 443}


def _origin(url: object) -> tuple[str, str | None, int | None]:
    parts = urlsplit(str(url))
    return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme)


def _stays(named_url: object, url: object) -> bool:
    """Tell whether a request is for the named origin. As for `Authorization`, an upgrade to HTTPS counts as that."""
    if named_url is None:
        return True
    try:
        named, origin = _origin(named_url), _origin(url)
    except ValueError:  # the library refuses such a URL with an error of its own
        return False
    return origin == named or (named, origin) == (("http", named[1], 80), ("https", named[1], 443))


def _set_token(request: Any, node: Node, *, stays: bool) -> None:
    if stays:
        request.headers[NAME] = node.send()
    else:
        request.headers.pop(NAME, None)  # a redirect copies the headers of the request before it


def httpx(client: T, node: Node) -> T:
    """Hook into an `httpx.Client` or `httpx.AsyncClient`, and return it."""

    def named_url(request: Any) -> object:
        """Return the URL from which this request was redirected, if it was."""
        first, url = request.extensions.get(_MARK, (None, None))
        return None if first is None or first() is request else url

    def on_request(request: Any) -> None:
        if (named := named_url(request)) is None:
            # A redirect inherits the extensions.
            request.extensions[_MARK] = weakref.ref(request), request.url
        _set_token(request, node, stays=_stays(named, request.url))

    def on_response(response: Any) -> None:
        if _stays(named_url(response.request), response.request.url):
            receive(node, response.headers.get(NAME))

    hooked: Any = client
    is_async = inspect.iscoroutinefunction(hooked.send)
    # Nearest to the wire, since the client's own hooks may log, or raise for a status.
    hooked.event_hooks["request"].append(_awaitable(on_request) if is_async else on_request)
    hooked.event_hooks["response"].insert(0, _awaitable(on_response) if is_async else on_response)
    return client


def _awaitable(hook: Callable[[Any], None]) -> Callable[[Any], Awaitable[None]]:
    async def run(message: Any) -> None:
        hook(message)

    return run


def requests(session: T, node: Node) -> T:
    """Hook into a `requests.Session`, and return it. Its adapters stay as they are, also those mounted later."""
    hooked: Any = session
    get_adapter, rebuild_auth = hooked.get_adapter, hooked.rebuild_auth

    def on_redirect(prepared_request: Any, response: Any) -> None:
        setattr(prepared_request, _MARK, getattr(response.request, _MARK, None) or response.request.url)
        rebuild_auth(prepared_request, response)

    # A session has no hook for requests, and its hooks for responses give way to those of a single call.
    hooked.get_adapter = lambda url: _Adapter(get_adapter(url), node)
    hooked.rebuild_auth = on_redirect
    return session


class _Adapter(Proxy):
    _named_url: str | None = None

    def send(self, request: Any, *arguments: Any, **options: Any) -> Any:
        # Digest authentication sends a copy of the request, without the mark, through `response.connection`.
        self._named_url = getattr(request, _MARK, None) or self._named_url
        setattr(request, _MARK, self._named_url)
        stays = _stays(self._named_url, request.url)
        _set_token(request, self._node, stays=stays)
        response = self._wrapped.send(request, *arguments, **options)
        response.connection = self
        if stays:
            receive(self._node, response.headers.get(NAME))
        return response
