"""A store behind `retroscope serve`, with the methods of a local one."""

from __future__ import annotations

import contextlib
import math
import os
import socket
import ssl
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import httpx
import msgspec
from httpx_sse import EventSource, ServerSentEvent

from retrolog.redaction import redact
from retrolog.urls import check_url
from retroscope.api.messages import Advance, End, Head, Problem, Rows, truncation_warning
from retroscope.api.results import Result
from retroscope.api.retiring import Retired
from retroscope.blockstore.files import StoreError
from retroscope.rql.catalog import Type
from retroscope.rql.columns import Column
from retroscope.rql.errors import QueryError
from retroscope.rql.tree import Span
from retroscope.workers import rows
from retroscope.workers.gaps import Missing
from retroscope.workers.live.updates import Update
from retroscope.workers.rows import Row

if TYPE_CHECKING:  # a question to a server loads no engine
    from retroscope.api.overview import Overview
    from retroscope.api.stream import Progress

_CONNECT_S = 10
_SILENT_WATCH_S = 60  # a watch sends an update each second, unless it is reading a long stretch of the past


class _Exchange:
    """One request, and its response as it arrives. Closing it makes the server cancel the work."""

    def __init__(self, url: str, token: str | None, path: str, text: str = "", body: Any = None) -> None:
        self._url, self._text = redact(url), text
        self.is_cancelled = False
        with self._guarded(), contextlib.ExitStack() as stack:
            # No proxy or login from the environment is used, and none from the URL: the token is the only one.
            server = httpx.URL(url).copy_with(userinfo=b"", query=None)
            client = httpx.Client(
                base_url=server,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=httpx.Timeout(_CONNECT_S, read=None if body else _SILENT_WATCH_S),
                verify=ssl.create_default_context()
                if server.scheme == "https"
                else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=False,
            )
            request = stack.enter_context(client).stream("POST" if body else "GET", path, json=body)
            self._response = stack.enter_context(request)
            if self._response.status_code != httpx.codes.OK:
                problem = msgspec.json.decode(self._response.read(), type=Problem)
                if self._response.status_code == httpx.codes.BAD_REQUEST:
                    raise self.error_of(problem)
                advice = "; set RETROSCOPE_TOKEN" if self._response.status_code == httpx.codes.UNAUTHORIZED else ""
                raise StoreError(f"{self._url}: {problem.error}{advice}")
            self.close = stack.pop_all().close

    def whole(self) -> bytes:
        with self._guarded():
            return self._response.read()

    def lines(self) -> Iterator[bytes]:
        """The reader stops at the line that it knows to be the last. `iter_lines` would also split a text at U+2028."""
        begun: list[bytes] = []
        with self._guarded():
            for chunk in self._response.iter_bytes():
                *ended, rest = chunk.split(b"\n")
                for line in ended:
                    yield b"".join([*begun, line])
                    begun.clear()
                begun.append(rest)
            raise ConnectionError("it ended the answer early")

    def events(self) -> Iterator[ServerSentEvent]:
        with self._guarded():
            yield from EventSource(self._response).iter_sse()
            raise ConnectionError("it ended the answer early")

    def decode(self, data: bytes | str, kind: Any) -> Any:
        with self._guarded():
            message = msgspec.json.decode(data, type=kind, strict=False)  # so that "Infinity" can be a float
        if isinstance(message, Problem):
            raise self.error_of(message)
        return message

    def error_of(self, problem: Problem) -> QueryError:
        return QueryError(problem.error, self._text, problem.span and Span(*problem.span))

    def cancel(self) -> None:
        self.is_cancelled = True
        with contextlib.suppress(OSError):
            # Closing the response would not wake a thread that is reading it.
            self._response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (
            OSError,
            ValueError,
            httpx.HTTPError,
            httpx.InvalidURL,
            httpx.StreamError,
            msgspec.DecodeError,
        ) as error:
            if self.is_cancelled:
                raise QueryError("the query was cancelled") from None
            raise StoreError(f"no answer from a Retroscope server at {self._url}: {error}") from None


def _with_infinities(row: Row, columns: Iterable[Column]) -> Row:
    """JSON spells an infinite float as text, which can be undone in a column that holds no text."""

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: restored(each) for name, each in value.items()}
        return float(value) if isinstance(value, str) else value

    for column in columns:
        if column.magnitude == math.inf and not column.types & (Type.TEXT | Type.OTHER) and column.name in row:
            row[column.name] = restored(row[column.name])
    return row


class RemoteStream:
    """As `retroscope.api.stream.Stream`."""

    def __init__(self, exchange: _Exchange, progress: Progress | None) -> None:
        self._exchange = exchange
        self._progress = progress
        self._lines = exchange.lines()
        head: Head = exchange.decode(next(self._lines), Head | Problem)
        self.columns, self.nodes, self.is_explain, self.evidence = (
            head.columns,
            head.nodes,
            head.is_explain,
            head.evidence,
        )
        self.cuts_examined = self.cuts_matched = 0
        self.complete = self.matched = self.stopped_early = False
        self.warnings: list[str] = []
        self.gaps: list[Missing] = []
        self._wants_rows = True
        self._batches = self._read()
        self._rows = (row for batch in self._batches for row in batch.dicts())
        self.cancel = exchange.cancel

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def batches(self) -> Iterator[rows.Rows]:
        return self._batches

    def __enter__(self) -> RemoteStream:
        return self

    def __exit__(self, *_: object) -> None:
        self._exchange.close()

    def only_count(self) -> None:
        self._wants_rows = False
        for _ in self._batches:
            pass

    def _read(self) -> Iterator[rows.Rows]:
        count, names = 0, [*(column.name for column in self.columns), *self.evidence]
        while not isinstance(message := self._exchange.decode(next(self._lines), Rows | Advance | End | Problem), End):
            if isinstance(message, Rows):
                count += len(message.rows)
                yield rows.Rows.of([_with_infinities(row, self.columns) for row in message.rows], names)
            elif self._progress:
                self._progress(message.done, message.total)
        self.cuts_examined, self.cuts_matched = message.cuts_examined, message.cuts_matched
        self.matched, self.stopped_early = message.matched, message.stopped_early
        left_out = [truncation_warning(count)] * (message.truncated and self._wants_rows)
        self.warnings = message.warnings + left_out
        self.gaps = message.gaps + [Missing("truncated", None, None, None, each) for each in left_out]
        self.complete = not self.warnings


class RemoteWatch:
    """As `retroscope.workers.live.watch.Watch`. A lost connection raises `StoreError`."""

    def __init__(self, exchange: _Exchange) -> None:
        self._exchange = exchange
        self._updates = self._read()
        self.cancel = exchange.cancel

    def __iter__(self) -> Iterator[Update]:
        return self

    def __next__(self) -> Update:
        return next(self._updates)

    def __enter__(self) -> RemoteWatch:
        return self

    def __exit__(self, *_: object) -> None:
        self._exchange.close()

    def _read(self) -> Generator[Update]:
        exchange = self._exchange
        try:
            for event in exchange.events():
                update: Update = exchange.decode(event.data, Problem if event.event == "error" else Update)
                yield update
                if update.finished:
                    return
        except QueryError:
            if not exchange.is_cancelled:
                raise


class Server:
    """The server chooses the workers and the scheduler, and has limits of time and rows."""

    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            check_url(url)
        except ValueError as error:
            raise StoreError(f"cannot ask the server: {error}") from None
        self._url = url
        self._token = token or os.environ.get("RETROSCOPE_TOKEN")
        if not all(" " <= character <= "~" for character in self._token or ""):  # httpx would quote it
            raise StoreError("a token is one or more ASCII letters, digits and punctuation marks")

    def query(self, text: str, workers: int | None = None, **options: Any) -> Result:
        with self.stream(text, workers, **options) as stream:
            batches = list(stream.batches())
        return Result(stream, lambda: batches)

    def stream(
        self,
        text: str,
        workers: int | None = None,
        *,
        scheduler: str | None = None,
        timeout: float | None = None,
        explain_match: bool = False,
        context: int = 0,
        progress: Progress | None = None,
    ) -> RemoteStream:
        if scheduler is not None:
            raise QueryError("a server uses its own scheduler; give that to retroscope serve")
        question = {"query": text, "timeout": timeout, "explain_match": explain_match, "context": context}
        return RemoteStream(_Exchange(self._url, self._token, "/api/stream", text, question), progress)

    def watch(self, text: str) -> RemoteWatch:
        return RemoteWatch(_Exchange(self._url, self._token, f"/api/watch?{urlencode({'query': text})}", text))

    def retire(self, *names: str) -> list[Retired]:
        with contextlib.closing(_Exchange(self._url, self._token, "/api/retire", body={"nodes": names})) as exchange:
            found: list[Retired] = exchange.decode(exchange.whole(), list[Retired])
        return found

    def overview(self) -> Overview:
        from retroscope.api.overview import Overview

        with contextlib.closing(_Exchange(self._url, self._token, "/api/catalog")) as exchange:
            found: Overview = exchange.decode(exchange.whole(), Overview)
        return found
